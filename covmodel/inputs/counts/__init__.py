"""Readers of count matrices, in each format, and the joining of several."""
