"""The statuses of samples, by name, as one flag for each sample. Describe a new one in docs/interpreting.md."""

import numpy as np

from covmodel.calls.filters import Reasons, has_any
from covmodel.fit.finished import FinishedFit

# A sample fails with more PASS calls than this ratio to the typical sample's, plus this margin. Both are by judgement.
# The margin is for small panels, where the typical sample has none.
MANY_CALLS_RATIO = 4
MANY_CALLS_MARGIN = 15


def sample_failures(fit: FinishedFit, confident_calls_s: np.ndarray) -> Reasons:
    """Return the statuses that fail a sample."""
    survey = fit.survey
    failures = {
        "empty": survey.masks.empty_s,
        "low_depth": survey.low_depth_s,
        "noisy": fit.noisy_s & ~survey.low_depth_s,
    }
    sound_s = ~has_any(failures)
    typical = fit.problem.model.typical.calls if fit.problem.against else np.median(confident_calls_s[sound_s])
    failures["many_calls"] = sound_s & (confident_calls_s > MANY_CALLS_RATIO * typical + MANY_CALLS_MARGIN)
    return failures


def sample_warnings(fit: FinishedFit, failed_s: np.ndarray) -> Reasons:
    """Return the statuses that do not fail a sample."""
    survey = fit.survey
    each_s = np.arange(len(failed_s))
    broad = fit.shared.broad
    region_sizes = np.bincount(survey.region_t)[survey.region_t[broad.first]]
    is_whole_mosaic = broad.is_mosaic & (broad.stop - broad.first == region_sizes)
    return {
        "duplicate": (survey.twin_s != each_s) & ~survey.masks.empty_s,
        "sex_mismatch": survey.sex.mismatch_s & ~survey.masks.empty_s,
        "fractional_ploidy": np.isin(each_s, broad.sample[is_whole_mosaic]) & ~failed_s,
    }
