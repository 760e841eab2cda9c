"""The first look at a cohort, before any fit: depth, sex, kits and masks."""
