"""Calls as VCF 4.3, the newest version that htsjdk and the tools built on it read."""
