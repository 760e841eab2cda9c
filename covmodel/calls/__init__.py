"""From a finished fit to calls and their tables."""
