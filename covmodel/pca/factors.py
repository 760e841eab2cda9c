"""The first factors, from the eigenvectors of the samples' covariance."""

from dataclasses import dataclass

import numpy as np

from covmodel.arrays import F32, Array, Sums
from covmodel.blocks.device import array_module, to_host
from covmodel.stats import MAD_TO_SD, row_quantile

MAX_FACTORS = 32
SAMPLES_PER_FACTOR = 3
TARGETS_PER_FACTOR = 12
CLIP = 3
MIN_SPREAD = 0.01
NEIGHBOUR_SHARE = F32(0.8)


@dataclass(frozen=True)
class Covariance(Sums):
    gram_ss: np.ndarray
    count: int


def standardized_contrasts(residual_ts: Array) -> Array:
    """Each target less a share of the one before, over their robust spread and clipped, with 0 where masked.

    Most bias changes from one target to the next and a CNV does not, so the factors do not start as CNVs.
    """
    xp = array_module(residual_ts)
    contrast_ts = residual_ts[1:] - NEIGHBOUR_SHARE * residual_ts[:-1]
    contrast_ts -= row_quantile(contrast_ts)[:, None]
    spread_t = MAD_TO_SD * row_quantile(xp.abs(contrast_ts)) + MIN_SPREAD
    contrast_ts = xp.nan_to_num(contrast_ts / spread_t[:, None]).clip(-CLIP, CLIP)
    return contrast_ts - contrast_ts.mean(axis=1, keepdims=True)


def covariance(standardized_ts: Array) -> Covariance:
    values_ts = standardized_ts.astype(np.float64)
    return Covariance(to_host(values_ts.T @ values_ts), int(values_ts.any(axis=1).sum()))


def factor_count(n_samples: int, n_targets: int) -> int:
    return min(MAX_FACTORS, (n_samples - 1) // SAMPLES_PER_FACTOR, n_targets // TARGETS_PER_FACTOR)


def principal_factors(total: Covariance, teaches_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factors of unit variance, and for each the share of its eigenvalue that stands above the leftover variance.

    That share turns a projection into the loading of probabilistic PCA (Bishop 2006, 12.45 and 12.46).
    """
    n_samples = len(total.gram_ss)
    n_factors = factor_count(n_samples, total.count)
    values, vectors = np.linalg.eigh(total.gram_ss)
    values, vectors = values[::-1], vectors[:, ::-1][:, :n_factors]
    leftover = values[n_factors:].sum() / max(min(n_samples - 1, total.count) - n_factors, 1)
    share_k = 1 - leftover / values[:n_factors].clip(1e-12)
    # An eigenvector's sign is arbitrary, and rounding must not choose it.
    vectors = vectors * np.sign((vectors**3).sum(axis=0) + 1e-300)
    factor_sk = np.zeros((len(teaches_s), n_factors), F32)
    factor_sk[teaches_s] = vectors * np.sqrt(n_samples)
    return factor_sk[:, share_k > 0], share_k[share_k > 0]
