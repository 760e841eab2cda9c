"""The model in plain dense float64, one target or sample at a time, for the tests to compare with.

The constants are written out and not imported, so that a test fails if one of them changes by accident.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, xlogy
from scipy.stats import nbinom

from covmodel.em.params import Cells, Priors, SampleParams, TargetParams

F32 = np.float32
N_STATES = 6


class Problem(NamedTuple):
    """All that an EM update takes."""

    cells: Cells
    targets: TargetParams
    samples: SampleParams
    priors: Priors


def random_problem(seed, n_targets=37, n_samples=23, n_factors=3, offset=0.03):
    """Return a problem with masked cells and CNVs, whose coefficients are about `offset` from the truth.

    Samples 1 and 2 do not train, but sample 2 counts as seen.
    """
    rng = np.random.default_rng(seed)
    sample_s = np.arange(n_samples)
    samples = SampleParams(
        covariate_sb=rng.normal(0, 0.2, (n_samples, 2)).astype(F32),
        factor_sk=rng.normal(size=(n_samples, n_factors)).astype(F32),
        noise_s=rng.lognormal(0, 0.3, n_samples).astype(F32),
        widening_s=np.linspace(1, 2, n_samples, dtype=F32),
        trains_s=((sample_s != 1) & (sample_s != 2)).astype(F32),
        seen_s=(sample_s != 1).astype(F32),
    )

    bias_t = rng.normal(5, 1, n_targets)
    loading_tk = rng.normal(0, 0.1, (n_targets, n_factors))
    coefficient_tp = np.c_[bias_t, loading_tk]
    covariate_tb = np.c_[np.ones(n_targets), rng.normal(size=n_targets)]
    copies_ts = rng.choice([0, 1, 2, 2.4, 3], (n_targets, n_samples), p=[0.02, 0.04, 0.88, 0.02, 0.04])
    mean_ts = np.exp(coefficient_tp @ samples.design_sp.T + covariate_tb @ samples.covariate_sb.T) * copies_ts / 2
    counts_ts = rng.poisson(mean_ts * rng.gamma(150, 1 / 150, mean_ts.shape)).astype(np.int32)
    counts_ts[rng.random(counts_ts.shape) < 0.05] = -1
    cells = Cells(counts_ts=counts_ts, copies_ts=copies_ts.astype(F32), covariate_tb=covariate_tb.astype(F32))

    start_tp = coefficient_tp + rng.normal(0, offset, coefficient_tp.shape)
    targets = TargetParams(coefficient_tp=start_tp.astype(F32), noise_t=rng.lognormal(-5, 0.5, n_targets).astype(F32))
    priors = Priors(
        precision_k=rng.uniform(50, 150, n_factors),
        trend_bias=np.array([3.0, 7.0]),
        trend_noise=np.array([0.01, 0.004]),
    )
    return Problem(cells=cells, targets=targets, samples=samples, priors=priors)


class Around(NamedTuple):
    """Some cells' likelihoods around their current means. See covmodel.em.cells."""

    log_mean: np.ndarray  # at two copies
    mean: np.ndarray
    dispersion: np.ndarray
    weight: np.ndarray
    residual: np.ndarray  # clipped

    def at(self, index):
        """Return the cells that an index picks, such as a target's row."""
        return Around(*(values[index] for values in self))


def design(samples):
    """Return the design matrix of every target's regression."""
    return np.c_[np.ones(len(samples.noise_s)), samples.factor_sk]


def clipped_residual(counts, mean, variance):
    """Return count / mean - 1, clipped as EM does."""
    limit = np.minimum(2.5 * np.sqrt(variance), 1.5)
    return np.clip(counts / mean - 1, -limit, limit)


def linearize(cells, coefficient_tp, noise_t, samples):
    """Return the likelihoods of all cells around the means that these parameters give."""
    log_mean_ts = coefficient_tp @ design(samples).T + cells.covariate_tb.astype(float) @ samples.covariate_sb.T
    mean_ts = np.exp(log_mean_ts) * np.maximum(cells.copies_ts, 0.01) / 2
    dispersion_ts = np.outer(noise_t.astype(float), samples.noise_s)
    variance_ts = 1 / mean_ts + dispersion_ts
    is_counted_ts = (cells.counts_ts >= 0) & (cells.copies_ts > 0.2)
    return Around(
        log_mean=log_mean_ts,
        mean=mean_ts,
        dispersion=dispersion_ts,
        weight=is_counted_ts / variance_ts,
        residual=clipped_residual(cells.counts_ts, mean_ts, variance_ts),
    )


def likelihood_gain(around, shift):
    """Return the rise in the log likelihood of each clipped count, when its log mean moves by `shift`."""
    count = around.mean * (1 + around.residual)
    size = 1 / around.dispersion
    growth = np.log((size + around.mean * np.exp(shift)) / (size + around.mean))
    return (around.weight > 0) * (count * shift - (count + size) * growth)


def loading_precisions(coefficient_p, priors):
    """Return the prior precision of one target's bias and loadings."""
    n_factors = len(priors.precision_k)
    distance = coefficient_p[1:] ** 2 @ priors.precision_k
    weight = (8 + n_factors) / (8 + max(distance, n_factors))
    return np.r_[0, weight * priors.precision_k]


def target_step(around, coefficient_p, samples, priors):
    """Return one target's full Fisher scoring step, and its posterior covariance."""
    design_sp = design(samples)
    precision_p = loading_precisions(coefficient_p, priors)
    weight_s = around.weight * samples.trains_s
    covariance_pp = np.linalg.inv(design_sp.T @ (weight_s[:, None] * design_sp) + np.diag(precision_p + 1e-3))
    score_p = design_sp.T @ (weight_s * around.residual) - precision_p * coefficient_p
    return covariance_pp @ score_p, covariance_pp


def log_likelihoods(counts_ts, expected_ts, dispersion_ts, tail_s):
    """Return the HMM's emissions as targets x copy numbers x samples, from SciPy's negative binomial."""
    n_targets, n_samples = counts_ts.shape
    ratio_tcs = np.empty((n_targets, N_STATES, n_samples))
    ratio_tcs[:] = np.arange(N_STATES)[:, None] / 2
    ratio_tcs[:, 0] = np.clip(counts_ts / expected_ts, 0.001, 0.03)

    reads = np.clip(counts_ts, 0, None)[:, None]
    size = 1 / dispersion_ts[:, None].astype(float)
    fitted = nbinom.logpmf(reads, size, size / (size + expected_ts[:, None] * ratio_tcs))
    # A perfect fit has mean = reads. It is written out, so that it holds for no reads too.
    log_binomial = nbinom.logpmf(reads, size, 0.5) - (size + reads) * np.log(0.5)
    perfect = log_binomial + size * np.log(size / (size + reads)) + xlogy(reads, reads / (size + reads))
    deviance = 2 * (perfect - fitted)
    return -(tail_s + 1) / 2 * np.log1p(deviance / tail_s) * (counts_ts >= 0)[:, None]


class DenseChain(NamedTuple):
    """One sample's HMM, solved with full transition matrices."""

    log_likelihood_tc: np.ndarray
    stay_t: np.ndarray
    prior_tc: np.ndarray

    def transition(self, t):
        """Return the chances of the transitions into a target, as from x to."""
        stay = float(self.stay_t[t])
        return stay * np.eye(N_STATES) + (1 - stay) * self.prior_tc[t].astype(float)

    def log_total(self, allowed_tc=True):
        """Return the log of the sum over all paths that keep to the allowed states."""
        logs_tc = np.where(allowed_tc, self.log_likelihood_tc, -np.inf)
        belief_c = np.log(self.prior_tc[0].astype(float)) + logs_tc[0]
        for t in range(1, len(logs_tc)):
            belief_c = np.logaddexp.reduce(belief_c[:, None] + np.log(self.transition(t)), axis=0) + logs_tc[t]
        return logsumexp(belief_c)

    def log_chance(self, targets, allowed_c):
        """Return the log posterior chance that some targets all have allowed states."""
        allowed_tc = np.ones(self.log_likelihood_tc.shape, bool)
        allowed_tc[targets] = allowed_c
        return self.log_total(allowed_tc) - self.log_total()

    def posterior(self):
        """Return the posterior chances as targets x copy numbers."""
        likelihood_tc = np.exp(self.log_likelihood_tc - self.log_likelihood_tc.max(axis=1, keepdims=True))
        n_targets = len(likelihood_tc)

        forward_tc = np.zeros(likelihood_tc.shape)
        for t in range(n_targets):
            before_c = forward_tc[t - 1] @ self.transition(t) if t else self.prior_tc[0]
            forward_tc[t] = before_c * likelihood_tc[t]
            forward_tc[t] /= forward_tc[t].sum()

        backward_tc = np.ones(likelihood_tc.shape)
        for t in range(n_targets - 1, 0, -1):
            backward_tc[t - 1] = self.transition(t) @ (likelihood_tc[t] * backward_tc[t])
            backward_tc[t - 1] /= backward_tc[t - 1].sum()

        joint_tc = forward_tc * backward_tc
        return joint_tc / joint_tc.sum(axis=1, keepdims=True)
