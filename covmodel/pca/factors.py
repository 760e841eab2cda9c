"""The first factors, from the eigenvectors of the samples' covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.stats import MAD_TO_SD, row_quantile

MAX_FACTORS = 32
SAMPLES_PER_FACTOR = 3
TARGETS_PER_FACTOR = 12
MAX_EXACT_SAMPLES = 500
SUBSPACE_PASSES = 4
CLIP = 3
MIN_SPREAD = 0.01
NEIGHBOUR_SHARE = F32(0.8)


@dataclass(frozen=True)
class Covariance(Sums):
    product_sj: np.ndarray
    trace: float
    count: int  # of the rows that are not masked


def standardized_contrasts(residual_ts: Array) -> Array:
    """Each target less a share of the one before, over their robust spread and clipped, with 0 where masked.

    Most bias changes from one target to the next and a CNV does not, so the factors do not start as CNVs.
    """
    xp = array_module(residual_ts)
    contrast_ts = residual_ts[1:] - NEIGHBOUR_SHARE * residual_ts[:-1]
    contrast_ts -= row_quantile(contrast_ts)[:, None]
    spread_t = MAD_TO_SD * row_quantile(xp.abs(contrast_ts)) + MIN_SPREAD
    contrast_ts = xp.where(xp.isnan(contrast_ts), F32(0), contrast_ts / spread_t[:, None]).clip(-CLIP, CLIP)
    return contrast_ts - contrast_ts.mean(axis=1, keepdims=True)


def covariance(standardized_ts: Array, basis_sj: np.ndarray | None) -> Covariance:
    """The samples' Gram matrix, times the basis if there is one."""
    if basis_sj is None:
        values_ts = right_tj = standardized_ts.astype(np.float64)
    else:
        values_ts, right_tj = standardized_ts, standardized_ts @ array_module(standardized_ts).asarray(basis_sj, F32)
    square_t = (values_ts**2).sum(axis=1, dtype=np.float64)
    return Covariance(
        to_host(values_ts.T @ right_tj).astype(np.float64), float(square_t.sum()), int((square_t > 0).sum())
    )


def _top_eigenpairs(
    times_covariance: Callable[[np.ndarray | None], Covariance], n_samples: int
) -> tuple[np.ndarray, np.ndarray, Covariance]:
    """In rising order. Exact for few samples, and by subspace iteration where samples squared would be too much."""
    if n_samples <= MAX_EXACT_SAMPLES:
        total = times_covariance(None)
        values, vectors = np.linalg.eigh(total.product_sj)
        return values, vectors, total
    product_sj = np.random.default_rng(0).normal(size=(n_samples, 2 * MAX_FACTORS))
    for _ in range(SUBSPACE_PASSES):
        basis_sj = np.linalg.qr(product_sj)[0]
        total = times_covariance(basis_sj)
        product_sj = total.product_sj
    values, vectors = np.linalg.eigh(basis_sj.T @ product_sj)
    return values, basis_sj @ vectors, total


def principal_factors(
    times_covariance: Callable[[np.ndarray | None], Covariance], trains_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Factors of unit variance, and for each the share of its eigenvalue that stands above the leftover variance.

    That share turns a projection into the loading of probabilistic PCA (Bishop 2006, 12.45 and 12.46).
    """
    n_samples = int(trains_s.sum())
    values, vectors, total = _top_eigenpairs(times_covariance, n_samples)
    n_factors = min(MAX_FACTORS, (n_samples - 1) // SAMPLES_PER_FACTOR, total.count // TARGETS_PER_FACTOR)
    values, vectors = values[::-1][:n_factors], vectors[:, ::-1][:, :n_factors]
    leftover = (total.trace - values.sum()) / max(min(n_samples - 1, total.count) - n_factors, 1)
    share_k = 1 - leftover / values.clip(1e-12)
    factor_sk = np.zeros((len(trains_s), n_factors), F32)
    # An eigenvector's sign is arbitrary, and rounding must not choose it.
    factor_sk[trains_s] = vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1) * np.sqrt(n_samples)
    return factor_sk[:, share_k > 0], share_k[share_k > 0]
