"""Read counts from BAM and CRAM files."""
