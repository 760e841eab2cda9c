"""What the cohort's targets are like as a rule. The explanations of an odd stretch are judged against this."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Sized
from covmodel.core.stats import MAD_TO_SD
from covmodel.em.covariates import Covariates
from covmodel.em.params import Priors, SampleParams, TargetParams

# By judgement: loadings are clipped at this many standard deviations, so that CNVs in them do not seem typical.
CLIP_DEVIATIONS = 2.0
# Bounds on the share of a loading's variance that neighbours have in common. By judgement: it is never quite 0 or 1.
MIN_CORRELATION = 0.05
MAX_CORRELATION = 0.9
MIN_DEPTH_SPREAD = 0.1  # by judgement: no assay's depth is known from GC and length to better than 10%
MAX_TARGETS = 4096  # more would not change the estimates


@dataclass(frozen=True)
class TypicalTargets(Sized):
    """The prior of a stretch's mean loadings, and of its depth at two copies."""

    own_kk: np.ndarray  # the covariance of the part of the loadings that is each target's own
    shared_kk: np.ndarray  # that of the part that neighbours share, such as the effect of GC
    depth_b: np.ndarray  # the weights of the covariates in a target's typical log count
    depth_spread: float

    @classmethod
    def of(
        cls,
        params: TargetParams,
        priors: Priors,
        samples: SampleParams,
        covariates: Covariates,
        plain_t: np.ndarray,
        linked_t: np.ndarray,
    ) -> Self:
        """Measure the plain targets: those that are usable, and seem to hold no common CNV."""
        pairs = _spread(np.flatnonzero(plain_t & np.roll(plain_t, 1) & linked_t))
        deviation_k = 1 / np.sqrt(priors.precision_k)
        correlation_kk = _correlation(params.coefficient_tp[pairs - 1, 1:], params.coefficient_tp[pairs, 1:])
        shared_kk = correlation_kk * np.outer(deviation_k, deviation_k)

        plain = _spread(np.flatnonzero(plain_t))
        values_tb = covariates.values_tb[plain].astype(np.float64)
        depth_t = typical_log_counts(params.coefficient_tp[plain, 0], values_tb, samples)
        # The covariate `level` is the depth itself.
        depth_b, depth_spread = _robust_fit(values_tb * [name != "level" for name in covariates.names], depth_t)
        return cls(
            own_kk=np.diag(deviation_k**2) - shared_kk,
            shared_kk=shared_kk,
            depth_b=depth_b,
            depth_spread=depth_spread,
        )

    def covariance_of_mean(self, n_targets_j: np.ndarray) -> np.ndarray:
        """Return the covariance of the mean loadings of stretches with these numbers of targets."""
        return self.shared_kk + self.own_kk / n_targets_j[:, None, None]

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return axes along which the loadings are independent, as columns, and the shared variance along each.

        Each target's own variance is 1 along all of them. So the mean of n targets has the shared one plus 1 / n.
        """
        whitening_kk = np.linalg.inv(np.linalg.cholesky(self.own_kk.astype(np.float64))).T
        shared_k, turn_kk = np.linalg.eigh(whitening_kk.T @ self.shared_kk @ whitening_kk)
        return whitening_kk @ turn_kk, shared_k


def typical_log_counts(bias_t: np.ndarray, covariate_tb: np.ndarray, samples: SampleParams) -> np.ndarray:
    """Return the log count at two copies of a sample with the cohort's mean covariate weights."""
    return bias_t + covariate_tb @ samples.covariate_sb[samples.trains_s > 0].mean(axis=0)


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // MAX_TARGETS]


def _correlation(left_nk: np.ndarray, right_nk: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix of correlations between the loadings of neighbours."""
    n_pairs, n_factors = left_nk.shape
    if n_pairs <= n_factors or not n_factors:
        return np.eye(n_factors) * MAX_CORRELATION
    both_2nk = np.stack([left_nk, right_nk]).astype(np.float64)
    limit_k = CLIP_DEVIATIONS * MAD_TO_SD * np.median(np.abs(both_2nk), axis=(0, 1))
    both_2nk = both_2nk.clip(-limit_k, limit_k)
    both_2nk /= np.sqrt((both_2nk**2).mean(axis=(0, 1))).clip(1e-12)
    product_kk = both_2nk[0].T @ both_2nk[1] / n_pairs
    value_k, vector_kk = np.linalg.eigh((product_kk + product_kk.T) / 2)
    return (vector_kk * value_k.clip(MIN_CORRELATION, MAX_CORRELATION)) @ vector_kk.T


def _robust_fit(values_tb: np.ndarray, depth_t: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights of a regression that outliers hardly move, and the spread of its residuals."""
    if not len(depth_t):
        return np.zeros(values_tb.shape[1]), np.inf
    centre = np.median(depth_t)
    limit = CLIP_DEVIATIONS * MAD_TO_SD * np.median(np.abs(depth_t - centre))
    weight_b = np.linalg.lstsq(values_tb, depth_t.clip(centre - limit, centre + limit))[0]
    spread = MAD_TO_SD * np.median(np.abs(depth_t - values_tb @ weight_b))
    return weight_b, max(float(spread), MIN_DEPTH_SPREAD)
