"""Hands a cluster that a script has started to a command of covmodel, which does the rest with all its options."""

import dask.config
from distributed.deploy import Cluster

from covmodel import cli

COMMANDS = ("run", "call", "update", "validate", "count", "store")  # those that can use a cluster


def run_on(cluster: Cluster, arguments: list[str]) -> None:
    """Run a command on the cluster, and exit with its status. It is `run` unless the first argument names another."""
    if not arguments or arguments[0] not in COMMANDS:
        arguments = ["run", *arguments]
    command, *options = arguments
    # Through Dask's configuration, the run's own key is handed over without a file or a command line.
    keys = cluster.security.get_tls_config_for_role("client")
    settings = {
        "distributed.comm.tls.ca-file": keys["ca_file"],
        "distributed.comm.tls.client.cert": keys["cert"],
        "distributed.comm.tls.client.key": keys["key"],
    }
    with dask.config.set(settings):
        cli.main([command, "--scheduler", cluster.scheduler_address, *options])
