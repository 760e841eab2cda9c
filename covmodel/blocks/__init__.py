"""Blocks of targets: how they are cut and stored, and map and reduce over them on threads or on a cluster."""
