"""What the scripts that start a cluster share: `covmodel run` does the rest, with all its options."""

import sys

import dask.config
from distributed.deploy import Cluster

from covmodel import cli


def run_on(cluster: Cluster, arguments: list[str]) -> None:
    # Through Dask's configuration, the run's own key is handed over without a file or a command line.
    keys = cluster.security.get_tls_config_for_role("client")
    settings = {"ca-file": keys["ca_file"], "client.cert": keys["cert"], "client.key": keys["key"]}
    with dask.config.set({f"distributed.comm.tls.{name}": text for name, text in settings.items()}):
        sys.argv = ["covmodel", "run", "--scheduler", cluster.scheduler_address, *arguments]
        cli.main()
