"""A block's part of the PCA start: read depth, the samples' covariance, then each target's parameters."""

import numpy as np

from covmodel.arrays import F32, Array
from covmodel.blocks.block import Block, tiles
from covmodel.blocks.device import array_module
from covmodel.calling.transitions import Sites
from covmodel.em.params import SampleParams, TargetParams
from covmodel.masks import Masks
from covmodel.pca.depth import depth_histograms, log_counts
from covmodel.pca.factors import standardized_contrasts
from covmodel.pca.loadings import Projection, take_dropouts
from covmodel.state import BlockState, Departures, Facts


def _residuals(counts_ts: Array, facts: Facts, samples: SampleParams, ploidy_rs: np.ndarray) -> Array:
    """Log counts less the covariates' part, of the samples that teach."""
    xp = array_module(counts_ts)
    residual_ts = log_counts(counts_ts, ploidy_rs, facts.region_t)
    residual_ts -= xp.asarray(facts.covariate_tb) @ xp.asarray(samples.covariate_sb).T
    return (
        residual_ts if samples.teaches_s.all() else residual_ts.take(xp.asarray(np.flatnonzero(samples.teaches_s)), 1)
    )


def measure_depth(block: Block, facts: Facts, *, masks: Masks) -> np.ndarray:
    log_ts = log_counts(block.load().counts_ts, masks.ploidy_rs, facts.region_t)
    return depth_histograms(log_ts, masks.log_depth_s, masks.good_s)


def measure_contrasts(block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray) -> Array:
    counts_ts, ploidy_rs = block.load().counts_ts, ploidy_rs.astype(F32)
    parts = (slice(max(tile.start - 1, 0), tile.stop) for tile in tiles(counts_ts))
    residuals = (_residuals(counts_ts[part], facts[part], samples, ploidy_rs) for part in parts)
    return np.concatenate([standardized_contrasts(residual_ts) for residual_ts in residuals])


def start_block(
    block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray, share_k: np.ndarray
) -> BlockState:
    counts_ts, ploidy_rs = block.load().counts_ts, ploidy_rs.astype(F32)
    xp, teaching = array_module(counts_ts), np.flatnonzero(samples.teaches_s)
    project, params, dropouts = (
        Projection(
            samples.design_sp[teaching],
            share_k,
            counts_ts,
        ),
        [],
        [],
    )
    for tile in tiles(counts_ts):
        residual_ts = _residuals(counts_ts[tile], facts[tile], samples, ploidy_rs)
        target, sample = take_dropouts(residual_ts)
        dropouts.append(Departures(target + tile.start, xp.asarray(teaching)[sample], xp.zeros(len(target), F32)))
        params.append(project(residual_ts))
    sites = Sites.none(len(counts_ts))
    return BlockState(TargetParams.join(params), Departures.join(dropouts), sites, xp.zeros(len(counts_ts), bool))
