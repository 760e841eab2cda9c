"""Genome builds, contigs, genes and intervals."""
