"""The reads that one copy gives in each part, in all members together.

    log(reads_sj / total copies_sj) = log_depth_s + design_sp . coefficient_jp + noise

It is the model of any other target, but for a Gaussian in place of the negative binomial. A share of the noise is the
same in all parts of a sample, or many parts would make a slight wave look like a whole copy.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.paralogs.observed import Observed

TAIL = 8  # by judgement: degrees of freedom of a part's noise
# The priors are by judgement.
BIAS_VARIANCE = 100.0  # of the log count of one copy, which is unknown
LOADING_WIDENING = 4.0  # of the variance of a typical target's loadings: duplicated genes are more biased than most
FIRST_NOISE = 0.07**2
FIRST_SHARED = 0.4
SHARED_RANGE = (0.2, 0.7)
PRIOR_SAMPLES = 3.0  # that the first noise, and its shared part, are worth
MIN_NOISE = 0.02**2
MAX_DEVIATE = 3.0  # for the shared part of the noise, so that one wrong genotype cannot set it
MAX_LEVERAGE = 0.99  # as in covmodel.em.predictions
ROUNDS = 4  # of reweighting. Tuned for speed, since EM repeats the fit.
STRAY_COPIES = 0.1  # by judgement: without any copy, up to this many may seem to be there
NO_KNOWLEDGE = 100.0  # the variance of a prediction that is to say nothing


@dataclass(frozen=True)
class Predicted(Columns):
    """What the other samples predict."""

    log_reads_sj: np.ndarray  # of one copy
    variance_sj: np.ndarray  # beyond that of counting


@dataclass(frozen=True)
class Totals:
    """The posterior of the regressions."""

    coefficient_jp: np.ndarray
    covariance_jpp: np.ndarray
    noise_j: np.ndarray
    shared: float  # the share of the noise that all parts have in common
    n_samples: float  # that it is worth

    @classmethod
    def first(cls, n_parts: int, n_covariates: int, precision_k: np.ndarray) -> Self:
        """Return the prior, for covariates that have a variance of 1 over the targets."""
        variance_p = np.r_[BIAS_VARIANCE, np.ones(n_covariates), LOADING_WIDENING / precision_k]
        return cls(
            coefficient_jp=np.zeros((n_parts, len(variance_p))),
            covariance_jpp=np.tile(np.diag(variance_p), (n_parts, 1, 1)),
            noise_j=np.full(n_parts, FIRST_NOISE),
            shared=FIRST_SHARED,
            n_samples=0.0,
        )

    def as_prior(self, first: Self, kept: float) -> Self:
        """Return the prior of an update, which forgets all but the share `kept`. `first` may have more factors."""
        old = slice(self.coefficient_jp.shape[1])
        precision_jpp = np.linalg.inv(first.covariance_jpp)
        precision_jpp[:, old, old] += kept * (np.linalg.inv(self.covariance_jpp) - precision_jpp[:, old, old])
        coefficient_jp = first.coefficient_jp.copy()
        coefficient_jp[:, old] = self.coefficient_jp
        covariance_jpp = np.linalg.inv(precision_jpp)
        return replace(
            self, coefficient_jp=coefficient_jp, covariance_jpp=covariance_jpp, n_samples=kept * self.n_samples
        )

    def rebased(self, change_pp: np.ndarray) -> Self:
        """Return the same regressions after the factors' basis has changed. The matrix acts on bias and loadings."""
        n_covariates = self.coefficient_jp.shape[1] - len(change_pp)
        whole_pp = np.zeros((len(change_pp) + n_covariates, change_pp.shape[1] + n_covariates))
        covariates = 1 + np.arange(n_covariates)
        whole_pp[covariates, covariates] = 1
        rows, columns = (np.delete(np.arange(size), covariates) for size in whole_pp.shape)
        whole_pp[np.ix_(rows, columns)] = change_pp
        covariance_jpp = whole_pp.T @ self.covariance_jpp @ whole_pp
        return replace(self, coefficient_jp=self.coefficient_jp @ whole_pp, covariance_jpp=covariance_jpp)

    def predict(self, observed: Observed) -> Predicted:
        """Return the predictions for samples that were not in the fit."""
        log_reads_sj = observed.log_depth_s[:, None] + observed.design_sp @ self.coefficient_jp.T
        variance_sj = np.outer(observed.noise_s, self.noise_j) + self.uncertainty_sj(observed)
        return Predicted(log_reads_sj=log_reads_sj, variance_sj=variance_sj)

    def uncertainty_sj(self, observed: Observed) -> np.ndarray:
        """Return the posterior variance of each sample's log mean."""
        return ((observed.design_sp @ self.covariance_jpp) * observed.design_sp).sum(axis=2).T


def fit_totals(
    prior: Totals, observed: Observed, copies_sj: np.ndarray, trust_sj: np.ndarray
) -> tuple[Totals, Predicted]:
    """Fit the regressions to samples whose total copies are right with the chance `trust_sj`.

    Return the posterior, and for each sample what a fit without it predicts. Outliers are weighed as under Student's t.
    """
    design_sp = observed.design_sp
    value_sj = np.log((observed.total_sj + 0.5) / copies_sj.clip(1)) - observed.log_depth_s[:, None]
    trust_sj = trust_sj * observed.is_counted_sj * (copies_sj > 0)
    counting_sj = 1 / (observed.total_sj + 0.5)
    precision_jpp = np.linalg.inv(prior.covariance_jpp)
    pull_jp = np.einsum("jpq,jq->jp", precision_jpp, prior.coefficient_jp)

    totals = prior
    robust_sj = np.ones(value_sj.shape)
    for _ in range(ROUNDS):
        noise_sj = np.outer(observed.noise_s, totals.noise_j)
        weight_sj = trust_sj * robust_sj / (counting_sj + noise_sj)
        covariance_jpp = np.linalg.inv(precision_jpp + (design_sp.T * weight_sj.T[:, None]) @ design_sp)
        coefficient_jp = np.einsum("jpq,jq->jp", covariance_jpp, pull_jp + (weight_sj * value_sj).T @ design_sp)
        totals = replace(totals, coefficient_jp=coefficient_jp, covariance_jpp=covariance_jpp)

        # The formulas for leaving one out are those of weighted least squares.
        uncertainty_sj = totals.uncertainty_sj(observed)
        inflation_sj = 1 / (1 - np.minimum(weight_sj * uncertainty_sj, MAX_LEVERAGE))
        residual_sj = (value_sj - design_sp @ coefficient_jp.T) * inflation_sj
        uncertainty_sj *= inflation_sj
        variance_sj = counting_sj + noise_sj + uncertainty_sj
        robust_sj = (TAIL + 1) / (TAIL + residual_sj**2 / variance_sj)
        excess_sj = (robust_sj * residual_sj**2 - counting_sj - uncertainty_sj) / observed.noise_s[:, None]
        totals = _with_noise(totals, prior, excess_sj, trust_sj * (observed.noise_s[:, None] / variance_sj) ** 2)

    deviate_sj = trust_sj * (residual_sj / np.sqrt(variance_sj)).clip(-MAX_DEVIATE, MAX_DEVIATE)
    n_samples = prior.n_samples + float((trust_sj > 0).any(axis=1).sum())
    predicted = Predicted(
        log_reads_sj=observed.log_depth_s[:, None] + value_sj - residual_sj,
        variance_sj=np.outer(observed.noise_s, totals.noise_j) + uncertainty_sj,
    )
    return replace(totals, shared=_shared_noise(prior, deviate_sj), n_samples=n_samples), predicted


def _with_noise(totals: Totals, prior: Totals, excess_sj: np.ndarray, information_sj: np.ndarray) -> Totals:
    """Return the regressions with the mean of the prior's noise and of the samples' own estimates of it."""
    before_j = (prior.n_samples + PRIOR_SAMPLES) / np.maximum(totals.noise_j, prior.noise_j) ** 2
    noise_j = (before_j * prior.noise_j + (information_sj * excess_sj).sum(axis=0)) / (before_j + information_sj.sum(0))
    return replace(totals, noise_j=noise_j.clip(MIN_NOISE))


def _shared_noise(prior: Totals, deviate_sj: np.ndarray) -> float:
    """Return the mean of the prior's share and of the correlation between the parts."""
    n_samples, n_parts = deviate_sj.shape
    square = (deviate_sj**2).sum()
    if n_parts == 1 or not square:
        return prior.shared
    correlation = ((deviate_sj.sum(axis=1) ** 2).sum() - square) / ((n_parts - 1) * square)
    pooled = np.average([prior.shared, correlation], weights=[prior.n_samples + PRIOR_SAMPLES, n_samples])
    return float(np.clip(pooled, *SHARED_RANGE))


def log_likelihoods(
    observed: Observed, log_reads_snj: np.ndarray, variance_sj: np.ndarray, copies_sjg: np.ndarray
) -> np.ndarray:
    """Return samples x predictions x parts x genotypes, given each genotype's total copies."""
    mean_snjg = np.exp(log_reads_snj, dtype=np.float32)[..., None] * copies_sjg.clip(STRAY_COPIES)[:, None] + 0.5
    reads_s1j1 = (observed.total_sj + 0.5).astype(np.float32)[:, None, :, None]
    residual_snjg = np.log(reads_s1j1 / mean_snjg)
    residual_snjg[..., 0].clip(0, out=residual_snjg[..., 0])  # the first genotype has no copy
    variance_snjg = 2 / (mean_snjg + reads_s1j1) + variance_sj.astype(np.float32)[:, None, :, None]
    log_snjg = -(TAIL + 1) / 2 * np.log1p(residual_snjg**2 / (TAIL * variance_snjg))
    return log_snjg * (observed.is_counted_sj & (variance_sj < NO_KNOWLEDGE / 4))[:, None, :, None]
