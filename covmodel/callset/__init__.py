"""One call set from the results of many batches: their sites, the genotypes at those, and their quality control."""
