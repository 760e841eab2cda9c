"""The PCA start, as the driver sees it."""

from dataclasses import replace

import numpy as np

from covmodel.arrays import F32
from covmodel.blockset import BlockSet
from covmodel.calling.ploidy import BroadEvents
from covmodel.calling.tails import START_TAIL, most_degrees
from covmodel.calling.transitions import START_RATES
from covmodel.em.params import Priors, SampleParams
from covmodel.em.priors import noise_histogram, noise_trend
from covmodel.masks import Masks
from covmodel.pca.depth import RATIO_BINS
from covmodel.pca.factors import Covariance, covariance, principal_factors
from covmodel.start import measure_contrasts, measure_depth, start_block
from covmodel.state import Shared


def start_fit(
    blocks: BlockSet, overlapping: BlockSet, masks: Masks, twin_s: np.ndarray, n_covariates: int, usable_t: np.ndarray
) -> Shared:
    """The first shared parameters. It also gives `blocks` their first states."""
    ploidy_rs, rows = masks.ploidy_rs, np.concatenate(blocks.rows)
    samples, share_k = _start_samples(blocks, overlapping, masks, twin_s, n_covariates)
    blocks.states = blocks.map(start_block, samples=blocks.pool.share(samples), ploidy_rs=ploidy_rs, share_k=share_k)
    params = blocks.target_params()[usable_t[rows]]
    variance_k = (params.coefficient_tp[:, 1:].astype(np.float64) ** 2).mean(axis=0)
    priors = Priors(1 / (variance_k + 1e-8), *noise_trend(noise_histogram(params.coefficient_tp[:, 0], params.noise_t)))
    tail_s = min(START_TAIL, most_degrees(samples.teaches_s.sum())) * np.ones_like(samples.noise_s)
    return Shared(samples, samples, priors, ploidy_rs, BroadEvents.of([]), ploidy_rs, START_RATES, tail_s, rows[:0])


def _start_samples(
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

    pool = blocks.pool
    contrasts = overlapping.map(measure_contrasts, samples=pool.share(samples), ploidy_rs=pool.share(masks.ploidy_rs))

    def times_covariance(basis_sj: np.ndarray | None) -> Covariance:
        return pool.reduce(pool.lazy_map(covariance, contrasts, basis_sj=pool.share(basis_sj)))

    factor_sk, share_k = principal_factors(times_covariance, masks.good_s)
    return replace(samples, factor_sk=factor_sk[twin_s]), share_k
