"""Which samples are one person's: the same counts twice, or one library that was sequenced several times.

Two libraries of one person differ as much as two people do, so only their small variants can show those.
"""

from functools import cached_property

import numpy as np

from covmodel.blocks.block import cut, spread_stretches
from covmodel.blocks.pool import Future
from covmodel.core.arrays import F32, changes
from covmodel.data.cohort import Counts
from covmodel.fit.finished import FinishedFit

# All of these are by judgement.
MAX_PARTS = 8  # of one library, as on the lanes of a flow cell. A larger group is several people.
COMPARED_TARGETS = 1024
MIN_LOG_ODDS = 2.0  # of one library against two; low, because a wrong match only keeps a site out of a model
MAX_SQUARED_DEVIATE = 25.0  # so that one target cannot decide
PAIRS_AT_ONCE = 64  # so that their arrays stay in the CPU's cache
PAIRS_PER_TASK = 4096


class People:
    """Tells apart the people among a fit's samples. `noise_t` is the variance that libraries have beyond counting."""

    def __init__(self, fit: FinishedFit, noise_t: np.ndarray) -> None:
        self._fit = fit
        usable = np.flatnonzero(fit.problem.usable_t)
        self._rows = usable[spread_stretches(len(usable), COMPARED_TARGETS)]
        self._noise_t = noise_t[self._rows]

    def within(self, group_n: np.ndarray, sample_n: np.ndarray) -> np.ndarray:
        """Return a person's number for each member of some groups. A group of one person has only one number."""
        person_n = self._fit.survey.person_s[sample_n]
        n_samples = len(self._fit.survey.twin_s)
        members, member_n = np.unique(group_n.astype(np.int64) * n_samples + person_n, return_inverse=True)
        group_i, person_i = np.divmod(members, n_samples)
        first_i = person_i[np.searchsorted(group_i, group_i)]
        doubtful = np.flatnonzero((person_i != first_i) & (np.bincount(group_i)[group_i] <= MAX_PARTS))
        if len(doubtful):
            pairs, pair = np.unique(first_i[doubtful] * n_samples + person_i[doubtful], return_inverse=True)
            same = doubtful[self._are_one_library(np.column_stack(np.divmod(pairs, n_samples)))[pair]]
            person_i[same] = first_i[same]
        return person_i[member_n]

    def count(self, group_n: np.ndarray, sample_n: np.ndarray, n_groups: int) -> np.ndarray:
        """Return the number of people in each group."""
        n_samples = len(self._fit.survey.twin_s)
        members = np.sort(group_n.astype(np.int64) * n_samples + self.within(group_n, sample_n))
        return np.bincount(members[changes(members)] // n_samples, minlength=n_groups)

    @cached_property
    def _counts_st(self) -> Future:
        return self._fit.problem.pool.submit(_read_by_sample, self._fit.problem.cohort.store, self._rows)

    def _are_one_library(self, pair_j2: np.ndarray) -> np.ndarray:
        """Have the workers compare some pairs of samples."""
        pool = self._fit.problem.pool
        tasks = pool.map(_compare, cut(pair_j2, PAIRS_PER_TASK), counts_st=self._counts_st, noise_t=self._noise_t)
        return np.concatenate(pool.gather(tasks))


def _read_by_sample(store: Counts, rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(store.read(rows).T, F32)


def _compare(pair_j2: np.ndarray, *, counts_st: np.ndarray, noise_t: np.ndarray) -> np.ndarray:
    parts = [_log_odds(counts_st[own[:, 0]], counts_st[own[:, 1]], noise_t) for own in cut(pair_j2, PAIRS_AT_ONCE)]
    return np.concatenate(parts) > MIN_LOG_ODDS


def _log_odds(one_jt: np.ndarray, other_jt: np.ndarray, noise_t: np.ndarray) -> np.ndarray:
    """Return the log odds that each pair of samples is one library.

    One library's reads at a target fall to the two samples as a binomial does. Two libraries each add the target's
    noise, even if their factors are the same, which multiplies that variance by 1 + 2 * noise * variance.
    """
    is_known_jt = (one_jt >= 0) & (other_jt >= 0)
    one_jt = one_jt * is_known_jt
    total_jt = one_jt + other_jt * is_known_jt
    share_j1 = one_jt.sum(axis=1, keepdims=True) / total_jt.sum(axis=1, keepdims=True).clip(1)
    variance_jt = total_jt * share_j1 * (1 - share_j1)
    square_jt = ((one_jt - share_j1 * total_jt) ** 2 / variance_jt.clip(1e-6)).clip(max=MAX_SQUARED_DEVIATE)
    inflation_jt = 1 + 2 * noise_t * variance_jt
    return (np.log(inflation_jt) - square_jt * (1 - 1 / inflation_jt)).sum(axis=1) / 2
