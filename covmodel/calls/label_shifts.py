"""Whether the samples that share a technical label have a shifted depth at one place.

A *shift* is a sample's log copy ratio there, with the sign that makes it positive for the calls in question. The test
is on ranks, so it holds in any noise, and at a site where a real CNV is common.
"""

import math

import numpy as np

# These are by judgement.
FAMILY_SIZE = 4  # so many samples may share both a label and a real CNV, as relatives or replicates
CARRIER_SHARE = 0.5  # a sample with this share of the calls' shift may carry their CNV
MIN_WITNESSES = 2  # one other sample is no pattern
EXPLAINED_SHARE = 0.25  # a label's effect varies between samples, so it explains a call of up to four times its size
MIN_SHIFT = 0.05  # a smaller effect makes no call, however many samples show it


def witnesses(shift_m: np.ndarray, call_shift: float) -> np.ndarray:
    """Return the shifts of a label's samples, largest first, without a caller and those who may be its relatives.

    Relatives have a CNV in full or not at all. So a weak shift always counts, and only strong ones are left out.
    """
    n_carriers = np.count_nonzero(shift_m >= CARRIER_SHARE * call_shift)
    n_left_out = np.clip(n_carriers, 1, FAMILY_SIZE)
    return np.sort(shift_m)[::-1][n_left_out:]


def shared_shift(witness_m: np.ndarray) -> float:
    """Return the shift that over half of the witnesses reach, or 0 if they are too few to show one."""
    if len(witness_m) < MIN_WITNESSES:
        return 0.0
    return float(witness_m[len(witness_m) // 2])


def explains(shift: float, call_shift: np.ndarray | float) -> np.ndarray:
    """Tell whether a shift that a label's samples share is large enough to have made each call."""
    return np.asarray(shift >= np.maximum(EXPLAINED_SHARE * call_shift, MIN_SHIFT))


def chance_of_shared_shift(witness_m: np.ndarray, rest_n: np.ndarray) -> float:
    """Return the chance that the witnesses' median would rank so high among the rest, if the label had no effect.

    It is the chance of drawing so many witnesses among the samples that reach their shift: a hypergeometric tail.
    """
    n_high_witnesses = len(witness_m) // 2 + 1
    n_high = n_high_witnesses + int(np.count_nonzero(rest_n >= shared_shift(witness_m)))
    log_ways = _log_choose(len(witness_m) + len(rest_n), n_high)
    chance = 0.0
    for drawn in range(n_high_witnesses, min(len(witness_m), n_high) + 1):
        chance += math.exp(_log_choose(len(witness_m), drawn) + _log_choose(len(rest_n), n_high - drawn) - log_ways)
    return chance


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
