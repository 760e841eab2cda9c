"""Dask clusters: starting or joining one, TLS, and watching its workers."""

from covmodel.blocks.cluster.connection import NO_HTTP_PAGES, connect, private_cluster, quiet_dask

__all__ = ["NO_HTTP_PAGES", "connect", "private_cluster", "quiet_dask"]
