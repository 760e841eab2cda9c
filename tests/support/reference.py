"""The model in plain dense float64, one target or sample at a time, for the tests to compare with."""

import numpy as np
from scipy.special import logsumexp, xlogy
from scipy.stats import nbinom

from covmodel.em.params import Cells, Priors, SampleParams, TargetParams

F32 = np.float32


def random_problem(seed, n_targets=37, n_samples=23, n_factors=3, offset=0.03):
    """Cells, targets, samples and priors, with masked cells, CNVs and samples that do not teach."""
    rng = np.random.default_rng(seed)
    teaches = (np.arange(n_samples) != 1) & (np.arange(n_samples) != 2)
    samples = SampleParams(
        rng.normal(0, 0.2, (n_samples, 2)),
        rng.normal(size=(n_samples, n_factors)),
        rng.lognormal(0, 0.3, n_samples),
        teaches,
        teaches | (np.arange(n_samples) == 2),
    ).apply(lambda column: column.astype(F32))
    coefficients = np.c_[rng.normal(5, 1, n_targets), rng.normal(0, 0.1, (n_targets, n_factors))]
    covariates = np.c_[np.ones(n_targets), rng.normal(size=n_targets)]
    copies = rng.choice([0, 1, 2, 2.4, 3], (n_targets, n_samples), p=[0.02, 0.04, 0.88, 0.02, 0.04])
    mean = np.exp(coefficients @ samples.design_sp.T + covariates @ samples.covariate_sb.T) * copies / 2
    counts = rng.poisson(mean * rng.gamma(150, 1 / 150, mean.shape)).astype(np.int32)
    counts[rng.random(counts.shape) < 0.05] = -1
    start = coefficients + rng.normal(0, offset, coefficients.shape)
    targets = TargetParams(start.astype(F32), rng.lognormal(-5, 0.5, n_targets).astype(F32))
    priors = Priors(rng.uniform(50, 150, n_factors), np.array([3.0, 7.0]), np.array([0.01, 0.004]))
    return Cells(counts, copies.astype(F32), covariates.astype(F32)), targets, samples, priors


def design(samples):
    return np.c_[np.ones(len(samples.noise_s)), samples.factor_sk]


def linearize(cells, coefficients, noise_t, samples):
    """Log means at two copies, means, dispersions, weights and clipped residuals."""
    log_mean = coefficients @ design(samples).T + cells.covariate_tb.astype(float) @ samples.covariate_sb.T
    mean = np.exp(log_mean) * np.maximum(cells.copies_ts, 0.01) / 2
    dispersion = np.outer(noise_t.astype(float), samples.noise_s)
    variance = 1 / mean + dispersion
    limit = np.minimum(2.5 * np.sqrt(variance), 1.5)
    weight = ((cells.counts_ts >= 0) & (cells.copies_ts > 0.2)) / variance
    return log_mean, mean, dispersion, weight, np.clip(cells.counts_ts / mean - 1, -limit, limit)


def likelihood_gain(mean, dispersion, weight, residual, shift):
    """Of the clipped counts, when the log means move by `shift`."""
    count, size = mean * (1 + residual), 1 / dispersion
    return (weight > 0) * (count * shift - (count + size) * np.log((size + mean * np.exp(shift)) / (size + mean)))


def loading_precisions(coefficients, priors):
    distance, n_factors = coefficients[1:] ** 2 @ priors.precision_k, len(priors.precision_k)
    return np.r_[0, priors.precision_k * (8 + n_factors) / (8 + max(distance, n_factors))]


def target_step(weight_s, residual_s, coefficients, samples, priors):
    """One target's full Newton step, and its posterior covariance."""
    x, precision = design(samples), loading_precisions(coefficients, priors)
    weight_s = weight_s * samples.trains_s
    covariance = np.linalg.inv(x.T @ (weight_s[:, None] * x) + np.diag(precision + 1e-3))
    return covariance @ (x.T @ (weight_s * residual_s) - precision * coefficients), covariance


def log_likelihoods(counts, expected, dispersion, tail):
    """Targets x copy numbers x samples, from SciPy's negative binomial."""
    reads = np.clip(counts, 0, None)[:, None]
    ratio = np.broadcast_to(np.arange(6)[:, None] / 2, (len(counts), 6, counts.shape[1])).copy()
    ratio[:, 0] = np.clip(counts / expected, 0.001, 0.03)
    size = 1 / dispersion[:, None].astype(float)
    fitted = nbinom.logpmf(reads, size, size / (size + expected[:, None] * ratio))
    height = nbinom.logpmf(reads, size, 0.5) - (size + reads) * np.log(0.5)
    perfect = height + size * np.log(size / (size + reads)) + xlogy(reads, reads / (size + reads))
    return -(tail + 1) / 2 * np.log1p(2 * (perfect - fitted) / tail) * (counts >= 0)[:, None]


def log_total(log_likelihood_tc, stay_t, prior_tc):
    """Log of the sum over all paths, by full transition matrices."""
    belief = np.log(prior_tc[0].astype(float))
    for t, log_likelihood in enumerate(log_likelihood_tc):
        if t:
            transition = float(stay_t[t]) * np.eye(6) + (1 - float(stay_t[t])) * prior_tc[t].astype(float)
            belief = logsumexp(belief[:, None] + np.log(transition), axis=0)
        belief = belief + log_likelihood
    return logsumexp(belief)


def log_chance(allowed_tc, log_likelihood_tc, stay_t, prior_tc):
    """That the path keeps to the allowed states."""
    kept = np.where(allowed_tc, log_likelihood_tc, -np.inf)
    return log_total(kept, stay_t, prior_tc) - log_total(log_likelihood_tc, stay_t, prior_tc)


def posterior(log_likelihood_tc, stay_t, prior_tc):
    likelihood = np.exp(log_likelihood_tc - log_likelihood_tc.max(axis=1, keepdims=True))
    transitions = [
        float(stay) * np.eye(6) + (1 - float(stay)) * prior for stay, prior in zip(stay_t, prior_tc, strict=True)
    ]
    forward, backward = np.zeros(likelihood.shape), np.ones(likelihood.shape)
    for t in range(len(likelihood)):
        forward[t] = (forward[t - 1] @ transitions[t] if t else prior_tc[0]) * likelihood[t]
        forward[t] /= forward[t].sum()
    for t in range(len(likelihood) - 1, 0, -1):
        backward[t - 1] = transitions[t] @ (likelihood[t] * backward[t])
        backward[t - 1] /= backward[t - 1].sum()
    return forward * backward / (forward * backward).sum(axis=1, keepdims=True)
