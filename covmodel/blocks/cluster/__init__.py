"""Dask clusters: starting or joining one, TLS, and checking and watching its workers.

The names here are those that the scripts in cluster/ import, and so do users' copies of them.
"""

from covmodel.blocks.cluster.connection import connect
from covmodel.blocks.cluster.local import NO_HTTP_PAGES, private_cluster, signals_blocked
from covmodel.blocks.cluster.quiet import quiet_dask
from covmodel.blocks.cluster.workers import NO_MORE_WORKERS

__all__ = ["NO_HTTP_PAGES", "NO_MORE_WORKERS", "connect", "private_cluster", "quiet_dask", "signals_blocked"]
