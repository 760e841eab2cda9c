"""A block's part of the PCA start: read depth, the samples' covariance, then each target's parameters."""

import numpy as np

from covmodel.blocks.block import Block, tiles
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.em.params import SampleParams, TargetParams
from covmodel.fit.block_state import BlockState, NonNeutralCopies, SharedParams, TargetProperties
from covmodel.hmm.transitions import CommonCnvs
from covmodel.pca.depth import depth_histograms, log_counts
from covmodel.pca.factors import standardized_contrasts
from covmodel.pca.loadings import Projection, take_dropouts
from covmodel.survey.masks import Masks


def measure_depth(block: Block, properties: TargetProperties, *, masks: Masks) -> np.ndarray:
    """Return, for each sample, a histogram of its log ratios in a block."""
    log_ts = log_counts(block.load().counts_ts, masks.ploidy_rs, properties.region_t)
    return depth_histograms(log_ts, masks.log_depth_s, masks.good_s)


def measure_contrasts(
    block: Block, properties: TargetProperties, *, samples: SampleParams, ploidy_rs: np.ndarray, first_row: int
) -> Array:
    """Return the contrast of each of a block's targets with the one before it, for the training samples.

    Every block but the one that starts at `first_row` begins with the last target of the block before it.
    """
    counts_ts = block.load().counts_ts
    ploidy_rs = ploidy_rs.astype(F32)
    contrasts = []
    for tile in tiles(counts_ts):
        part = slice(max(tile.start - 1, 0), tile.stop)
        residual_ts = _residuals(counts_ts[part], properties[part], samples, ploidy_rs)
        contrast_ts = standardized_contrasts(residual_ts, properties.stay_t[part] > 0)
        is_first = block.rows[tile.start] == first_row
        contrasts.append(contrast_ts if is_first else contrast_ts[1:])
    return np.concatenate(contrasts)


def start_block(
    block: Block,
    properties: TargetProperties,
    *,
    samples: SampleParams,
    ploidy_rs: np.ndarray,
    signal_share_k: np.ndarray,
) -> BlockState:
    """Return a block's first state. Its targets are projected on the factors, and its dropouts have no copy."""
    counts_ts = block.load().counts_ts
    ploidy_rs = ploidy_rs.astype(F32)
    xp = array_module(counts_ts)
    training = np.flatnonzero(samples.trains_s)
    project = Projection(samples.design_sp[training], signal_share_k, counts_ts)
    params = []
    dropouts = []
    for tile in tiles(counts_ts):
        residual_ts = _residuals(counts_ts[tile], properties[tile], samples, ploidy_rs)
        target, sample = take_dropouts(residual_ts)
        dropouts.append(
            NonNeutralCopies(
                target=target + tile.start, sample=xp.asarray(training)[sample], copies=xp.zeros(len(target), F32)
            )
        )
        params.append(project(residual_ts))
    return BlockState(
        params=TargetParams.join(params),
        copies=NonNeutralCopies.join(dropouts),
        common=CommonCnvs.none(len(counts_ts)),
        suspect_t=xp.zeros(len(counts_ts), bool),
    )


def start_from_samples(block: Block, properties: TargetProperties, *, shared: SharedParams) -> BlockState:
    """Return a block's first state given factors that EM has fitted, whose loadings need no shrinking."""
    return start_block(
        block, properties, samples=shared.samples, ploidy_rs=shared.ploidy_rs, signal_share_k=np.ones(shared.n_factors)
    )


def _residuals(counts_ts: Array, properties: TargetProperties, samples: SampleParams, ploidy_rs: np.ndarray) -> Array:
    """Return the training samples' log counts, less the covariates' part."""
    xp = array_module(counts_ts)
    residual_ts = log_counts(counts_ts, ploidy_rs, properties.region_t)
    residual_ts -= xp.asarray(properties.covariate_tb) @ xp.asarray(samples.covariate_sb).T
    if samples.trains_s.all():
        return residual_ts
    return residual_ts.take(xp.asarray(np.flatnonzero(samples.trains_s)), axis=1)
