"""The first look at a cohort, before any fit: depth, sex, kits and masks. Start at `survey_cohort`, in survey.py."""
