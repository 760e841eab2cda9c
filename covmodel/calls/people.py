"""Which samples are one person's: the same counts twice, or one library that was sequenced several times.

Two libraries of one person differ as much as two people do, so the counts cannot show those.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from covmodel.blocks.block import cut, spread_stretches
from covmodel.core.arrays import F32
from covmodel.fit.finished import FinishedFit

# All of these are by judgement.
MAX_PARTS = 8  # of one library, as on the lanes of a flow cell. A larger group is several people.
COMPARED_TARGETS = 1024
MIN_LOG_ODDS = 2.0  # of one library against two; low, because a wrong match only keeps a site out of a model
MAX_SQUARED_DEVIATE = 25.0  # so that one target cannot decide
PAIRS_AT_ONCE = 256


class People:
    """Tells apart the people among a fit's samples. `noise_t` is the variance that libraries have beyond counting."""

    def __init__(self, fit: FinishedFit, noise_t: np.ndarray) -> None:
        self._fit = fit
        usable = np.flatnonzero(fit.problem.usable_t)
        self._rows = usable[spread_stretches(len(usable), COMPARED_TARGETS)]
        self._noise_t = noise_t[self._rows]

    def within(self, group_n: np.ndarray, sample_n: np.ndarray) -> np.ndarray:
        """Return a person's number for each member of some groups. A group of one person has only one number."""
        person_n = self._fit.survey.twin_s[sample_n]
        by_group = pd.Series(person_n).groupby(group_n)
        first_n = by_group.transform("min").to_numpy()
        doubtful = np.flatnonzero((person_n != first_n) & (by_group.transform("nunique").to_numpy() <= MAX_PARTS))
        if len(doubtful):
            pairs, pair = np.unique(np.c_[first_n[doubtful], person_n[doubtful]], axis=0, return_inverse=True)
            parts = [self._log_odds(*pairs[some].T) for some in cut(np.arange(len(pairs)), PAIRS_AT_ONCE)]
            same = doubtful[np.concatenate(parts)[pair.ravel()] > MIN_LOG_ODDS]
            person_n[same] = first_n[same]
        return person_n

    def count(self, group_n: np.ndarray, sample_n: np.ndarray, n_groups: int) -> np.ndarray:
        """Return the number of people in each group."""
        members = np.unique(np.c_[group_n, self.within(group_n, sample_n)], axis=0)
        return np.bincount(members[:, 0], minlength=n_groups)

    @cached_property
    def _counts_st(self) -> np.ndarray:
        return np.ascontiguousarray(self._fit.problem.cohort.store.read(self._rows).T, F32)

    def _log_odds(self, one_j: np.ndarray, other_j: np.ndarray) -> np.ndarray:
        """Return the log odds that each pair of samples is one library.

        One library's reads at a target fall to the two samples as a binomial does. Two libraries each add the target's
        noise, even if their factors are the same, which multiplies that variance by 1 + 2 * noise * variance.
        """
        one_jt = self._counts_st[one_j]
        other_jt = self._counts_st[other_j]
        is_known_jt = (one_jt >= 0) & (other_jt >= 0)
        one_jt *= is_known_jt
        total_jt = one_jt + other_jt * is_known_jt
        share_j1 = one_jt.sum(axis=1, keepdims=True) / total_jt.sum(axis=1, keepdims=True).clip(1)
        variance_jt = total_jt * share_j1 * (1 - share_j1)
        square_jt = ((one_jt - share_j1 * total_jt) ** 2 / variance_jt.clip(1e-6)).clip(max=MAX_SQUARED_DEVIATE)
        inflation_jt = 1 + 2 * self._noise_t * variance_jt
        return (np.log(inflation_jt) - square_jt * (1 - 1 / inflation_jt)).sum(axis=1) / 2
