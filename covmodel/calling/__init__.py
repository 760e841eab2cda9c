"""Ploidy, the copy-number HMM and segments."""
