"""Hands a cluster that a script has started to `covmodel run`, which does the rest with all its options."""

import dask.config
from distributed.deploy import Cluster

from covmodel import cli


def run_on(cluster: Cluster, arguments: list[str]) -> None:
    """Run `covmodel run` with the given arguments on the cluster, and exit with its status."""
    # Through Dask's configuration, the run's own key is handed over without a file or a command line.
    keys = cluster.security.get_tls_config_for_role("client")
    settings = {
        "distributed.comm.tls.ca-file": keys["ca_file"],
        "distributed.comm.tls.client.cert": keys["cert"],
        "distributed.comm.tls.client.key": keys["key"],
    }
    with dask.config.set(settings):
        cli.main(["run", "--scheduler", cluster.scheduler_address, *arguments])
