"""The PCA start."""
