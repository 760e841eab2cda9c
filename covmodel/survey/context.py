"""The targets that are fitted when the user has selected some.

A sample's depth, sex and factors cannot be told from one gene or one chromosome, whose CNV would pass for them. So
other targets of the input are fitted too. They are the selection's *context*, and nothing is reported on them.
"""

import numpy as np

from covmodel.blocks.block import spread_stretches
from covmodel.data.cohort import InputTargets
from covmodel.genome.regions import Coordinates

# All are by judgement. A few thousand targets fix a sample's parameters, and more would only slow a genome's run.
AUTOSOMAL_CONTEXT = 8000
SEX_CHROMOSOME_CONTEXT = 1000
CONTEXT_PER_SELECTED = 4  # so that even a CNV of the whole selection is a small part of the fit
MAX_CONTIG_SHARE = 0.25  # targets with more on one contig cannot stand for those that were excluded


def choose_fitted(given: InputTargets, is_known_t: np.ndarray | bool = True) -> np.ndarray:
    """Tell for each target of the input whether it is fitted. Only those that a saved model knows can be context."""
    places = Coordinates(given.targets)
    n_autosomal = max(AUTOSOMAL_CONTEXT, CONTEXT_PER_SELECTED * int(given.is_selected_t.sum()))
    kinds = [
        (places.is_autosomal, n_autosomal),
        (places.is_x, SEX_CHROMOSOME_CONTEXT),
        (places.is_y, SEX_CHROMOSOME_CONTEXT),
    ]
    is_fitted_t = given.is_selected_t.copy()
    for is_of_kind_t, wanted in kinds:
        is_allowed_t = _without_excluded(is_of_kind_t, given.is_excluded_t, places.contig_t)
        rows = np.flatnonzero(is_allowed_t & is_known_t & ~given.is_selected_t)
        is_fitted_t[rows[spread_stretches(len(rows), wanted)]] = True
    return is_fitted_t


def _without_excluded(chosen_t: np.ndarray, is_excluded_t: np.ndarray, contig_t: np.ndarray) -> np.ndarray:
    """Return the chosen targets without the excluded ones, which may be bad, unless too little would be left."""
    is_left_t = chosen_t & ~is_excluded_t
    n_left = is_left_t.sum()
    is_spread = np.bincount(contig_t[is_left_t], minlength=1).max() < MAX_CONTIG_SHARE * n_left
    return is_left_t if is_spread or 2 * n_left >= chosen_t.sum() else chosen_t
