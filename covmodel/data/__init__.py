"""The records that the stages hand on: a cohort, a model, the evidence and the findings."""
