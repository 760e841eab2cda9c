"""Two exact tests of a site: whether its batches agree, and whether its deletions are in Hardy-Weinberg equilibrium."""

import numpy as np
import pandas as pd

from covmodel.calls.filters import spell_out

DIFFERS_BY_BATCH = "differs_by_batch"
NOT_IN_HWE = "not_in_hwe"
# By judgement: a call set has some thousands of recurrent sites, of which hardly any is then flagged by chance.
MAX_FLAGGED_P = 1e-4
MIN_TESTED_CARRIERS = 3  # fewer may be a parent and a child


def batch_p_values(carriers_bj: np.ndarray, callable_bj: np.ndarray) -> np.ndarray:
    """Return for each site the p-value of the batch that is furthest from the rest, corrected for their number.

    If carriers fall to the batches at random, a batch's are hypergeometric. Its terms shrink ever faster along a tail,
    so a geometric series bounds the tail from above. The value is NaN unless two batches can be called.
    """
    n_carriers_j = carriers_bj.sum(axis=0, dtype=np.int64)
    n_people_j = callable_bj.sum(axis=0, dtype=np.int64)
    n_others_j = n_people_j - n_carriers_j
    log_factorial = _log_factorials(n_people_j.max(initial=0))

    def log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    least_j = np.ones(len(n_people_j))
    for carriers_j, callable_j in zip(carriers_bj, callable_bj, strict=True):
        carriers_j = carriers_j.astype(np.int64)
        others_j = callable_j - carriers_j
        log_term_j = log_choose(n_carriers_j, carriers_j) + log_choose(n_others_j, others_j)
        term_j = np.exp(log_term_j - log_choose(n_people_j, callable_j))
        upwards_j = (n_carriers_j - carriers_j) * others_j / ((carriers_j + 1) * (n_others_j - others_j + 1))
        downwards_j = carriers_j * (n_others_j - others_j) / ((n_carriers_j - carriers_j + 1) * (others_j + 1))
        least_j = np.minimum(least_j, term_j / (1 - np.minimum(upwards_j, downwards_j)).clip(1e-300))
    n_batches_j = np.count_nonzero(callable_bj, axis=0)
    return np.where(n_batches_j > 1, np.minimum(2 * n_batches_j * least_j, 1), np.nan)


def hwe_p_values(homozygotes_j: np.ndarray, heterozygotes_j: np.ndarray, n_people_j: np.ndarray) -> np.ndarray:
    """Return the p-values of the exact test (Wigginton, Cutler and Abecasis 2005)."""
    log_factorial = _log_factorials(n_people_j.max(initial=0))
    triples, place_j = np.unique(np.c_[homozygotes_j, heterozygotes_j, n_people_j], axis=0, return_inverse=True)
    p_values = []
    for n_homozygotes, n_heterozygotes, n_people in triples.tolist():
        n_alleles = 2 * n_homozygotes + n_heterozygotes
        hets = np.arange(n_alleles % 2, min(n_alleles, 2 * n_people - n_alleles) + 1, 2)
        homs = (n_alleles - hets) // 2
        logs = hets * np.log(2) - log_factorial[hets] - log_factorial[homs] - log_factorial[n_people - hets - homs]
        chances = np.exp(logs - logs.max())
        is_as_unlikely = logs <= logs[n_heterozygotes // 2] + 1e-7
        p_values.append(chances[is_as_unlikely].sum() / chances.sum())
    return np.array(p_values, np.float64)[place_j.ravel()]


def with_tests(sites: pd.DataFrame, batch_p_j: np.ndarray, hwe_p_j: np.ndarray) -> pd.DataFrame:
    """Return the sites with their p-values and flags."""
    flags = {DIFFERS_BY_BATCH: batch_p_j < MAX_FLAGGED_P, NOT_IN_HWE: hwe_p_j < MAX_FLAGGED_P}
    return sites.assign(batch_p=_rounded(batch_p_j), hwe_p=_rounded(hwe_p_j), flag=spell_out(flags, ""))


def _log_factorials(largest: int) -> np.ndarray:
    return np.r_[0, np.cumsum(np.log(np.arange(1, largest + 1)))]


def _rounded(p_j: np.ndarray) -> np.ndarray:
    tested = np.flatnonzero(~np.isnan(p_j))
    rounded_j = p_j.copy()
    rounded_j[tested] = [float(f"{p:.3g}") for p in p_j[tested].tolist()]
    return rounded_j
