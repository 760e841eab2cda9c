"""An assay's sensitivity, measured on its own samples."""
