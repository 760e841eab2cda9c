"""What keeps a call or a sample from passing, and what calls for caution.

Each function gives its reasons by name, as one flag for each row. To add a reason, add an entry here, and describe
it in `covmodel.data.columns` or in the docs that it links to.
"""

from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from covmodel.calls.events import Events
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.power import PASS_QUALITY

Reasons: TypeAlias = dict[str, np.ndarray]

# Both are the defaults of GATK's FilterIntervals.
MIN_MAPPABILITY = 0.9
MAX_DUPLICATED = 0.5
# A sample fails with more PASS calls than this ratio to the typical sample's, plus this margin. Both are by judgement.
# The margin is for small panels, where the typical sample has none.
MANY_CALLS_RATIO = 4
MANY_CALLS_MARGIN = 15


def call_filters(events: Events, failed_s: np.ndarray) -> Reasons:
    """Return the reasons in the column `filter` of calls.tsv. A call with none of them is PASS."""
    return {
        "low_quality": events.quality < PASS_QUALITY,
        "failed_sample": failed_s[events.sample],
    }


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


def target_cautions(targets: pd.DataFrame) -> Reasons:
    """Return the reasons why a target's depth can mislead."""
    return {
        "low_mappability": (targets["mappability"] < MIN_MAPPABILITY).to_numpy(),
        "duplicated_in_genome": (targets["duplicated"] > MAX_DUPLICATED).to_numpy(),
    }


def has_any(reasons: Reasons) -> np.ndarray:
    """Tell for each row whether any of the reasons holds."""
    return np.logical_or.reduce(list(reasons.values()))


def spell_out(reasons: Reasons, otherwise: str) -> ExtensionArray:
    """Return for each row the names of its reasons, joined by semicolons, or `otherwise` if it has none."""
    code = np.sum([flag * 2**bit for bit, flag in enumerate(reasons.values())], axis=0)
    place, codes = pd.factorize(code)
    texts = [";".join(name for bit, name in enumerate(reasons) if each >> bit & 1) or otherwise for each in codes]
    return pd.Series([*texts, otherwise]).array.take(place)  # the last keeps the type of a column without rows
