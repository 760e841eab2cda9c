"""The copy number of every sample over given intervals, so that "normal" is a statement and not a gap."""

from dataclasses import dataclass

import numpy as np

from covmodel.arrays import Columns
from covmodel.blocks.pool import Pool
from covmodel.calling.segments import PHRED
from covmodel.evidence import EvidenceStore

MIN_QUALITY = 10.0
BATCH_CELLS = 100_000
MAX_QUALITY = 999.0


@dataclass(frozen=True)
class Genotypes(Columns):
    cn_js: np.ndarray  # -1 for a no-call
    quality_js: np.ndarray
    ploidy_js: np.ndarray
    ratio_js: np.ndarray
    targets_js: np.ndarray


def genotype(first_j: np.ndarray, stop_j: np.ndarray, *, store: EvidenceStore, failed_s: np.ndarray) -> Genotypes:
    """All copy numbers are equally likely beforehand. Under the HMM's prior, no evidence would read as normal."""
    sums, region_t = store.sums(first_j, stop_j), store.baseline("region_t")
    ploidy_js = store.baseline("ploidy_rs")[region_t[first_j.clip(0, len(region_t) - 1)]]
    cn_js = sums.likelihood_jcs.argmax(axis=1)
    behind_jcs = sums.likelihood_jcs - sums.likelihood_jcs.max(axis=1, keepdims=True)
    np.put_along_axis(behind_jcs, cn_js[:, None], -np.inf, axis=1)
    second_js = behind_jcs.max(axis=1)
    log_odds_js = second_js + np.log(np.exp((behind_jcs - second_js[:, None]).clip(-50)).sum(axis=1))
    quality_js = np.minimum(PHRED * (np.log1p(np.exp(log_odds_js.clip(-50))) - log_odds_js), MAX_QUALITY)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio_js = sums.count_js / (sums.expected_js * ploidy_js / 2)
    called_js = (quality_js >= MIN_QUALITY) & ~failed_s
    return Genotypes(np.where(called_js, cn_js, -1), quality_js, ploidy_js, ratio_js, sums.targets_js.astype(np.int32))


def batches(n_intervals: int, n_samples: int) -> list[slice]:
    size = max(1, BATCH_CELLS // n_samples)
    return [slice(first, first + size) for first in range(0, max(n_intervals, 1), size)]


def _count_callable(
    first_j: np.ndarray, stop_j: np.ndarray, carriers: np.ndarray, *, store: EvidenceStore, failed_s: np.ndarray
) -> np.ndarray:
    callable_js = genotype(first_j, stop_j, store=store, failed_s=failed_s).cn_js >= 0
    callable_js[carriers[0], carriers[1]] = True
    return callable_js.sum(axis=1)


def count_callable(
    pool: Pool,
    store: EvidenceStore,
    first_j: np.ndarray,
    stop_j: np.ndarray,
    carriers: np.ndarray,
    failed_s: np.ndarray,
) -> np.ndarray:
    """For each site, the samples with a genotype or a call there. `carriers` holds sites and samples, in two rows."""
    parts = []
    for batch in batches(len(first_j), len(failed_s)):
        own = carriers[:, (carriers[0] >= batch.start) & (carriers[0] < batch.stop)] - [[batch.start], [0]]
        parts.append(pool.submit(_count_callable, first_j[batch], stop_j[batch], own, store=store, failed_s=failed_s))
    return np.concatenate(pool.gather(parts))
