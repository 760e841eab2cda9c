"""The search for common CNVs."""
