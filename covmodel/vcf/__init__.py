"""Calls as VCF 4.4."""
