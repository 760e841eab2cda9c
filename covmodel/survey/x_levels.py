"""The depth of each sample's X, and how much of it may be bias.

A sample's *level* is its median log ratio on X, where two copies have about 0. Bias moves whole genes, and all genes
that are rich in GC alike, so it can move a level as far as sex does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, changes, stretches
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.data.model import Model
from covmodel.survey.kits import DROPOUT_SHARE, LEAST_EXPECTED_READS

# All of these are by judgement.
COVERED_SHARE = 0.08  # of the autosomes' typical count; a target below that has only stray reads
MIN_X_LOCI = 3  # with fewer, X has "few genes", which one CNV could cover
GENE_TARGETS = 12  # so many adjacent autosomal targets stand in for a gene
MAX_GENES = 48  # of those, which bounds the reading of a large cohort
MIN_GENES = 8  # a small panel is cut into shorter ones
MAX_FACTORS = 12
SAMPLES_PER_FACTOR = 3
TARGETS_PER_FACTOR = 6
MAX_PCA_SAMPLES = 256
LEAST_TARGET_SD = 0.05
MAX_DEVIATE = 4  # so that a CNV becomes neither a factor nor a loading
CLIPPED_DEVIATE = 2  # in the regression on a saved model's loadings
REGRESSION_ROUNDS = 8
WAVE_VARIANCE = 4  # neighbouring targets err together, so a level varies this much more than if each did alone


@dataclass(frozen=True)
class XRatios:
    """The log ratios of the covered targets on X. A cell without reads says nothing of sex, and is NaN."""

    log_ts: np.ndarray
    locus_t: np.ndarray

    @property
    def loci(self) -> list[np.ndarray]:
        """The ratios of each locus."""
        return [self.log_ts[first:stop] for first, stop in zip(*stretches(changes(self.locus_t)), strict=True)]

    @property
    def has_few_genes(self) -> bool:
        """Whether the targets are too few to stand for the whole chromosome."""
        return len(self.loci) < MIN_X_LOCI

    def levels(self) -> np.ndarray:
        """Return each sample's level, or NaN. Loci weigh alike, so that the CNV of a large gene does not set it."""
        if self.has_few_genes:
            return sample_quantiles(self.log_ts)
        return sample_quantiles(np.array([sample_quantiles(log_ts) for log_ts in self.loci]))


@dataclass(frozen=True)
class GeneBias:
    """How the levels of autosomal genes vary among the samples. Those on X vary likewise, apart from sex."""

    factor_sk: np.ndarray  # with mean 0 and variance 1
    variance_k: np.ndarray  # of a gene's loading
    noise_s: np.ndarray  # the variance of a gene's level that the factors leave

    @classmethod
    def of(cls, depth_ts: np.ndarray, good_s: np.ndarray, typical_count: float) -> Self:
        """Learn the bias from the relative depths of `gene_rows`."""
        median_t = row_quantile(depth_ts[:, good_s])
        is_covered_t = median_t >= min(COVERED_SHARE * typical_count, median_t.max())
        log_ts = np.nan_to_num(log_ratios(depth_ts[is_covered_t], median_t[is_covered_t]))
        factor_sk = _principal_factors(log_ts, good_s)

        n_genes = max(len(log_ts) // GENE_TARGETS, min(len(log_ts), MIN_GENES))
        level_gs = np.array([sample_quantiles(gene_ts) for gene_ts in np.array_split(log_ts, n_genes)])
        level_gs -= level_gs[:, good_s].mean(axis=1, keepdims=True)
        n_good = good_s.sum()
        loading_gk = level_gs[:, good_s] @ factor_sk[good_s] / n_good
        spread_s = MAD_TO_SD * sample_quantiles(np.abs(level_gs - loading_gk @ factor_sk.T))
        # A few genes tell a sample's own noise poorly, so none is taken to be quieter than the typical one.
        noise_s = np.maximum(spread_s, np.median(spread_s[good_s])) ** 2
        return cls(
            factor_sk=factor_sk,
            variance_k=(loading_gk**2).mean(axis=0),
            noise_s=noise_s * n_good / max(n_good - factor_sk.shape[1] - 1, 1),
        )


def gene_rows(chosen_t: np.ndarray) -> np.ndarray:
    """Return the rows of the chosen targets: all of them, or evenly spaced stretches of the size of a gene."""
    rows = np.flatnonzero(chosen_t)
    if len(rows) <= MAX_GENES * GENE_TARGETS:
        return rows
    first_g = np.linspace(0, len(rows) - GENE_TARGETS, MAX_GENES).astype(np.int64)
    return rows[(first_g[:, None] + np.arange(GENE_TARGETS)).ravel()]


def sample_quantiles(values_ts: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """Return a quantile of each sample's values, or NaN if it has none."""
    return np.where(np.isnan(values_ts).all(axis=0), np.nan, row_quantile(values_ts.T, quantile))


def log_ratios(depth_ts: np.ndarray, typical_t: np.ndarray) -> np.ndarray:
    """Return the logs of relative depths over each target's typical one, or NaN at a dropout."""
    typical_t1 = typical_t[:, None].astype(F32)
    log_ts = np.log((depth_ts + F32(0.5)) / (typical_t1 + F32(0.5)))
    log_ts[(depth_ts < DROPOUT_SHARE * typical_t1) & (typical_t1 >= LEAST_EXPECTED_READS)] = np.nan
    return log_ts


def ratios_in_cohort(
    depth_ts: np.ndarray, locus_t: np.ndarray, good_s: np.ndarray, typical_count: float, bias: GeneBias
) -> XRatios | None:
    """Return X's ratios to the autosomes' typical count, or None if no target is covered.

    Whatever sets one target apart from the others on X is removed: its own depth, and its own response to the factors.
    What all of them share remains, since that may be sex.
    """
    median_t = row_quantile(depth_ts[:, good_s])
    is_covered_t = median_t > COVERED_SHARE * typical_count
    if not is_covered_t.any():
        return None
    median_t = median_t[is_covered_t]
    locus_t = locus_t[is_covered_t]
    log_ts = log_ratios(depth_ts[is_covered_t], median_t)

    apart_ts = log_ts - XRatios(log_ts=log_ts, locus_t=locus_t).levels()
    offset_t = row_quantile(apart_ts[:, good_s])
    apart_ts = np.nan_to_num(apart_ts[:, good_s] - offset_t[:, None])
    reach_t1 = MAX_DEVIATE * _spreads(apart_ts)
    apart_ts = apart_ts.clip(-reach_t1, reach_t1)
    good_factor_sk = bias.factor_sk[good_s]
    loading_tk = apart_ts @ good_factor_sk / len(good_factor_sk)
    log_ts -= offset_t[:, None] + loading_tk @ bias.factor_sk.T
    # A sample's own part in the loadings is put back, so that it does not explain its CNV away.
    log_ts[:, good_s] += apart_ts * (good_factor_sk**2).sum(axis=1) / len(good_factor_sk)
    log_ts += np.median(np.log((median_t + 0.5) / (typical_count + 0.5)) + offset_t)
    return XRatios(log_ts=log_ts, locus_t=locus_t)


@dataclass(frozen=True)
class SavedBias:
    """What a saved model knows of some autosomal targets, and after those of some on X."""

    autosomal_rows: np.ndarray
    x_rows: np.ndarray
    x_locus_t: np.ndarray
    typical_t: np.ndarray  # the count at two copies
    noise_t: np.ndarray
    design_tu: np.ndarray  # the effect of each of a sample's unknowns, whose prior is standard normal

    @classmethod
    def of(cls, model: Model, autosomal_rows: np.ndarray, x_rows: np.ndarray, x_locus_t: np.ndarray) -> Self:
        """Take those rows from a model. The first unknown is the level of X, and the second the depth."""
        rows = np.r_[autosomal_rows, x_rows]
        is_x_t = np.arange(len(rows)) >= len(autosomal_rows)
        covariate_tb = model.covariates.values_tb[rows] * np.r_[1, model.typical.covariate_spread_b[1:]]
        return cls(
            autosomal_rows=autosomal_rows,
            x_rows=x_rows,
            x_locus_t=x_locus_t,
            typical_t=np.exp(model.typical_log_t[rows]),
            noise_t=model.params.noise_t[rows],
            design_tu=np.c_[is_x_t, covariate_tb, model.loading_tk[rows]].astype(np.float64),
        )

    def remove_from(self, depth_ts: np.ndarray) -> tuple[XRatios, np.ndarray]:
        """Return X's ratios without each sample's bias, which a robust regression finds, and its level's variance."""
        sd_t1 = np.sqrt(self.noise_t + 1 / self.typical_t)[:, None]
        design_tu = self.design_tu / sd_t1
        covariance_uu = np.linalg.inv(design_tu.T @ design_tu + np.eye(design_tu.shape[1]))
        log_ts = log_ratios(depth_ts, self.typical_t)

        unknown_us = np.zeros((design_tu.shape[1], depth_ts.shape[1]))
        for _ in range(REGRESSION_ROUNDS):
            fitted_ts = design_tu @ unknown_us
            deviate_ts = log_ts / sd_t1 - fitted_ts
            spread_s = np.fmax(MAD_TO_SD * sample_quantiles(np.abs(deviate_ts)), 1)
            clipped_ts = np.nan_to_num(deviate_ts).clip(-CLIPPED_DEVIATE * spread_s, CLIPPED_DEVIATE * spread_s)
            unknown_us = covariance_uu @ (design_tu.T @ (fitted_ts + clipped_ts))

        on_x = slice(len(self.autosomal_rows), None)
        ratios = XRatios(log_ts=log_ts[on_x] - self.design_tu[on_x, 1:] @ unknown_us[1:], locus_t=self.x_locus_t)
        return ratios, WAVE_VARIANCE * covariance_uu[0, 0] * spread_s**2


def _spreads(log_ts: np.ndarray) -> np.ndarray:
    """Return the robust standard deviation of each target's log ratios around 0, as a column."""
    return np.maximum(MAD_TO_SD * row_quantile(np.abs(log_ts)), LEAST_TARGET_SD)[:, None]


def _principal_factors(log_ts: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    """Return each sample's place on the main axes of the log ratios, which are white over the good samples."""
    good = np.flatnonzero(good_s)
    deviate_ts = (log_ts / _spreads(log_ts[:, good])).clip(-MAX_DEVIATE, MAX_DEVIATE)
    deviate_ts -= deviate_ts[:, good].mean(axis=1, keepdims=True)

    n_factors = min(MAX_FACTORS, len(good) // SAMPLES_PER_FACTOR, len(log_ts) // TARGETS_PER_FACTOR)
    some_tj = deviate_ts[:, good[:: 1 + len(good) // MAX_PCA_SAMPLES]]
    _, axes_jj = np.linalg.eigh((some_tj.T @ some_tj).astype(np.float64))
    loading_tk = some_tj @ axes_jj[:, ::-1][:, :n_factors].astype(F32)
    factor_sk = (deviate_ts.T @ loading_tk).astype(np.float64)

    variance_k, turn_kk = np.linalg.eigh(factor_sk[good].T @ factor_sk[good] / len(good))
    varies_k = variance_k > 1e-6
    return factor_sk @ turn_kk[:, varies_k] / np.sqrt(variance_k[varies_k])
