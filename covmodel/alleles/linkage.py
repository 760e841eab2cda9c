"""The likelihoods of neighbouring sites, and the stretches of the genome that they divide into.

Neighbours are inherited together, and share their artefacts. So the sites of one *bin* are not independent: the share
of them that has some property is drawn from a beta distribution, and each bin has its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covmodel.alleles.sites import contigs_of
from covmodel.core.arrays import Columns, changes, stretches
from covmodel.core.kernels import compiled

# All of these are by judgement.
BIN_BASES = 100_000  # about the reach of linkage disequilibrium
SWITCH_COST = 7.0  # nats, between two states


class Beta(NamedTuple):
    """A beta distribution of the share of sites that have some property."""

    a: float
    b: float

    def log_likelihoods(self, hits_j: np.ndarray, sites_j: np.ndarray) -> np.ndarray:
        """Return the log chance that given sites of each bin have the property, and the others do not."""
        steps = np.arange(sites_j.max(initial=0))

        def log_rising(start: float, count_j: np.ndarray) -> np.ndarray:
            return np.r_[0, np.cumsum(np.log(start + steps))][count_j]

        return log_rising(self.a, hits_j) + log_rising(self.b, sites_j - hits_j) - log_rising(self.a + self.b, sites_j)


# The share of a bin's sites that are heterozygous, with two different copies and without. They are by judgement, with
# the means of real exomes: about 60%, and 3% from errors and the reads of similar genes.
OUTBRED_HETS = Beta(0.9, 0.6)
FALSE_HETS = Beta(0.5, 16)


@dataclass(frozen=True)
class Stretches(Columns):
    """Stretches of the genome that are each in one state."""

    state: np.ndarray
    first: np.ndarray  # the place of the first site
    last: np.ndarray
    sites: np.ndarray
    hits: np.ndarray
    log_odds: np.ndarray  # against the best other state


def find_stretches(place_i: np.ndarray, is_hit_i: np.ndarray, states: tuple[Beta, ...], max_gap: int) -> Stretches:
    """Divide some sorted sites into their likeliest stretches, with no longer gap. The first state is usual."""
    low_j, high_j = stretches(changes(place_i // BIN_BASES))
    hits_before = np.r_[0, np.cumsum(is_hit_i)]
    hits_j = hits_before[high_j] - hits_before[low_j]
    log_jh = np.column_stack([state.log_likelihoods(hits_j, high_j - low_j) for state in states])
    opens_j = changes(contigs_of(place_i[low_j])) | (place_i[low_j] - place_i[low_j - 1] > max_gap)
    state_j = np.zeros(len(low_j), np.int64)
    _viterbi(log_jh, opens_j, state_j)

    first, stop = stretches(opens_j | changes(state_j))
    before_jh = np.vstack([np.zeros(len(states)), np.cumsum(log_jh, axis=0)])
    total_nh = before_jh[stop] - before_jh[first]
    is_own_nh = state_j[first, None] == np.arange(len(states))
    low = low_j[first]
    high = high_j[stop - 1]
    return Stretches(
        state=state_j[first],
        first=place_i[low],
        last=place_i[high - 1],
        sites=high - low,
        hits=hits_before[high] - hits_before[low],
        log_odds=total_nh[is_own_nh] - np.where(is_own_nh, -np.inf, total_nh).max(axis=1),
    )


@compiled
def _viterbi(log_jh: np.ndarray, opens_j: np.ndarray, state_j: np.ndarray) -> None:
    """Write the likeliest path into `state_j`. It starts from the first state at each bin that opens a chain."""
    n_bins, n_states = log_jh.shape
    score_jh = np.empty((n_bins, n_states))
    best_j = np.zeros(n_bins, np.int64)
    for j in range(n_bins):
        for h in range(n_states):
            if opens_j[j]:
                before = -SWITCH_COST if h else 0.0
            else:
                before = max(score_jh[j - 1, h], score_jh[j - 1, best_j[j - 1]] - SWITCH_COST)
            score_jh[j, h] = before + log_jh[j, h]
            if score_jh[j, h] > score_jh[j, best_j[j]]:
                best_j[j] = h
    for j in range(n_bins - 1, -1, -1):
        state_j[j] = best_j[j]
        goes_on = j + 1 < n_bins and not opens_j[j + 1]
        if goes_on and score_jh[j, state_j[j + 1]] >= score_jh[j, best_j[j]] - SWITCH_COST:
            state_j[j] = state_j[j + 1]
