"""Germline copy-number calls from the read counts of a cohort."""
