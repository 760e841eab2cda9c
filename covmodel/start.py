"""The PCA start: read depth, the samples' factors, then each target's parameters."""

from dataclasses import replace

import numpy as np

from covmodel.arrays import F32, Array
from covmodel.blocks.block import Block
from covmodel.blocks.device import array_module, to_host
from covmodel.blockset import BlockSet
from covmodel.calling.transitions import Sites
from covmodel.em.params import SampleParams
from covmodel.masks import Masks
from covmodel.pca.depth import RATIO_BINS, depth_histograms, log_counts
from covmodel.pca.factors import Covariance, covariance, principal_factors, standardized_contrasts
from covmodel.pca.loadings import project_targets, take_dropouts
from covmodel.state import BlockState, Departures, Facts


def start_samples(
    blocks: BlockSet, overlapping: BlockSet, masks: Masks, twin_s: np.ndarray, n_covariates: int
) -> tuple[SampleParams, np.ndarray]:
    """The samples' parameters, and each factor's share of signal.

    The covariance is of contrasts between neighbours, so each `overlapping` block also has the row before its own.
    """
    n_samples, teaches_s = len(masks.good_s), masks.good_s.astype(F32)
    histogram = blocks.total(measure_depth, masks=masks)
    covariate_sb = np.zeros((n_samples, n_covariates), F32)
    covariate_sb[:, 0] = masks.log_depth_s + RATIO_BINS.median(histogram) * histogram.any(axis=1)
    samples = SampleParams(
        covariate_sb, np.zeros((n_samples, 0), F32), np.ones(n_samples, F32), teaches_s, teaches_s[twin_s]
    )

    def times_covariance(basis_sj: np.ndarray | None) -> Covariance:
        options = {"samples": samples, "ploidy_rs": masks.ploidy_rs, "basis_sj": basis_sj}
        return overlapping.total(
            measure_covariance, **{key: blocks.pool.share(value) for key, value in options.items()}
        )

    factor_sk, share_k = principal_factors(times_covariance, masks.good_s)
    return replace(samples, factor_sk=factor_sk[twin_s]), share_k


def _log_counts(block: Block, facts: Facts, ploidy_rs: np.ndarray) -> Array:
    xp = array_module(block.counts_ts)
    return log_counts(block.counts_ts, xp.asarray(ploidy_rs)[xp.asarray(facts.region_t)])


def _residuals(block: Block, facts: Facts, samples: SampleParams, ploidy_rs: np.ndarray) -> Array:
    """Log counts less the covariates' part, of the samples that teach."""
    xp = array_module(block.counts_ts)
    known_ts = xp.asarray(facts.covariate_tb) @ xp.asarray(samples.covariate_sb).T
    residual_ts = _log_counts(block, facts, ploidy_rs) - known_ts
    return residual_ts.take(xp.asarray(np.flatnonzero(samples.teaches_s)), 1)


def measure_depth(block: Block, facts: Facts, *, masks: Masks) -> np.ndarray:
    return depth_histograms(_log_counts(block, facts, masks.ploidy_rs), masks.log_depth_s, masks.good_s)


def measure_covariance(
    block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray, basis_sj: np.ndarray | None
) -> Covariance:
    return covariance(standardized_contrasts(_residuals(block, facts, samples, ploidy_rs)), basis_sj)


def start_block(
    block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray, share_k: np.ndarray
) -> BlockState:
    residual_ts = _residuals(block, facts, samples, ploidy_rs)
    target, sample = take_dropouts(residual_ts)
    departures = Departures(target, np.flatnonzero(samples.teaches_s)[sample], np.zeros(len(target), F32))
    params = project_targets(residual_ts, samples.design_sp[samples.teaches_s > 0], share_k).apply(to_host)
    return BlockState(params, departures, Sites.none(len(block.rows)), np.zeros(len(block.rows), bool))
