"""A clinic's questions of a result: this patient, this family, this assay."""
