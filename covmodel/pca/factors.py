"""The first factors, from the eigenvectors of the training samples' covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.stats import MAD_TO_SD, row_quantile

# By judgement: a sweep's cost grows with the square of this, and EM drops the factors that are not needed.
MAX_FACTORS = 32
# By judgement: most of a target's residuals, and of a sample's, must be left over to tell a CNV from bias.
SAMPLES_PER_FACTOR = 3
TARGETS_PER_FACTOR = 12
# Bounds the size of a block's result, which is samples x samples in the exact method.
MAX_EXACT_SAMPLES = 500
# By judgement: the factors are only a start, and each pass reads all the contrasts.
SUBSPACE_PASSES = 4
# By judgement: contrasts are clipped at this many standard deviations, so that the ends of a CNV count little.
CONTRAST_CLIP = 3
# By judgement: added to a contrast's spread, so that a target which hardly varies is not blown up.
MIN_CONTRAST_SPREAD = 0.01
# By judgement: this takes most of a CNV out of the contrasts, and leaves some of a bias that changes slowly.
NEIGHBOUR_SHARE = F32(0.8)


@dataclass(frozen=True)
class Covariance(Sums):
    """Sums over the rows of some contrasts X, which are targets x samples."""

    product_sj: np.ndarray  # X'X, times a basis if there is one
    trace: float  # of X'X
    count: int  # of the rows that are not masked


# Given a basis or None, this sums `covariance` over all blocks.
CovariancePass = Callable[[np.ndarray | None], Covariance]


def standardized_contrasts(residual_ts: Array, linked_t: np.ndarray) -> Array:
    """Return each target's contrast with the one before it. One that is not linked to it keeps its own residual.

        contrast_t = residual_t - NEIGHBOUR_SHARE * residual_(t-1)

    Most bias changes from one target to the next and a CNV does not, so the factors do not start as CNVs. No contrast
    joins two loci, so the order of the contigs does not matter. Each row is standardized by its median and its robust
    spread, clipped and centred. A masked cell counts as the median.
    """
    xp = array_module(residual_ts)
    contrast_ts = residual_ts.copy()
    contrast_ts[1:] -= NEIGHBOUR_SHARE * residual_ts[:-1]
    unlinked = xp.asarray(np.flatnonzero(~linked_t))
    contrast_ts[unlinked] = residual_ts[unlinked]
    contrast_ts -= row_quantile(contrast_ts)[:, None]
    spread_t = MAD_TO_SD * row_quantile(contrast_ts, of_sizes=True) + MIN_CONTRAST_SPREAD
    deviate_ts = xp.where(xp.isnan(contrast_ts), F32(0), contrast_ts / spread_t[:, None])
    clipped_ts = deviate_ts.clip(-CONTRAST_CLIP, CONTRAST_CLIP)
    return clipped_ts - clipped_ts.mean(axis=1, keepdims=True)


def covariance(standardized_ts: Array, basis_sj: np.ndarray | None) -> Covariance:
    """Return a block's sums: the samples' whole Gram matrix, or only its product with a basis."""
    if basis_sj is None:
        values_ts = standardized_ts.astype(np.float64)
        product_sj = values_ts.T @ values_ts
    else:
        values_ts = standardized_ts
        product_sj = values_ts.T @ (values_ts @ array_module(values_ts).asarray(basis_sj, F32))
    square_t = (values_ts**2).sum(axis=1, dtype=np.float64)
    return Covariance(
        product_sj=to_host(product_sj).astype(np.float64), trace=float(square_t.sum()), count=int((square_t > 0).sum())
    )


def principal_factors(covariance_pass: CovariancePass, trains_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return factors of unit variance, and the share of each one's eigenvalue that is signal.

    As in probabilistic PCA, the noise is the mean of the eigenvalues that are left over:

        share_k = 1 - leftover / eigenvalue_k

    A projection on a factor, times the root of its share, is that model's loading (Bishop 2006, 12.45 and 12.46).
    The factors of a sample that does not train are 0.
    """
    n_training = int(trains_s.sum())
    rising_values, rising_vectors, total = _top_eigenpairs(covariance_pass, n_training)
    n_factors = min(MAX_FACTORS, (n_training - 1) // SAMPLES_PER_FACTOR, total.count // TARGETS_PER_FACTOR)
    value_k = rising_values[::-1][:n_factors]
    vector_sk = rising_vectors[:, ::-1][:, :n_factors]

    rank = min(n_training - 1, total.count)
    leftover = (total.trace - value_k.sum()) / max(rank - n_factors, 1)
    share_k = 1 - leftover / value_k.clip(1e-12)

    # An eigenvector's sign is arbitrary, and rounding must not choose it.
    sign_k = np.where((vector_sk**3).sum(axis=0) < 0, -1, 1)
    factor_sk = np.zeros((len(trains_s), n_factors), F32)
    factor_sk[trains_s] = vector_sk * sign_k * np.sqrt(n_training)
    has_signal_k = share_k > 0
    return factor_sk[:, has_signal_k], share_k[has_signal_k]


def _top_eigenpairs(covariance_pass: CovariancePass, n_samples: int) -> tuple[np.ndarray, np.ndarray, Covariance]:
    """Return the greatest eigenvalues in rising order, their eigenvectors, and the sums of the last pass.

    They are exact for few samples. For many, subspace iteration finds twice as many as are needed, which speeds the
    convergence of those that are.
    """
    if n_samples <= MAX_EXACT_SAMPLES:
        total = covariance_pass(None)
        values, vectors = np.linalg.eigh(total.product_sj)
        return values, vectors, total

    product_sj = np.random.default_rng(0).normal(size=(n_samples, 2 * MAX_FACTORS))
    for _ in range(SUBSPACE_PASSES):
        basis_sj = np.linalg.qr(product_sj)[0]
        total = covariance_pass(basis_sj)
        product_sj = total.product_sj
    values, vectors = np.linalg.eigh(basis_sj.T @ product_sj)
    return values, basis_sj @ vectors, total
