"""The EM updates."""
