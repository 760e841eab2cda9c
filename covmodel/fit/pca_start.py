"""The start of a fit without a saved model: read depths, then factors by PCA, then each target by projection."""

from dataclasses import replace

import numpy as np

from covmodel.core.arrays import F32
from covmodel.em.params import Priors, SampleParams
from covmodel.em.priors import noise_histogram, noise_trend
from covmodel.fit.block_state import SharedParams
from covmodel.fit.pca_tasks import measure_contrasts, measure_depth, start_block
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState
from covmodel.fit.updates import withhold_local_targets
from covmodel.hmm.tails import START_TAIL, max_tail
from covmodel.hmm.transitions import START_RATES
from covmodel.pca.depth import RATIO_BINS
from covmodel.pca.factors import Covariance, covariance, principal_factors
from covmodel.survey.masks import Masks


def start_from_pca(problem: Problem, set_aside_s: np.ndarray | None = None) -> FitState:
    """Return a first state, in which the samples that are set aside have no part."""
    blocks = problem.learning_blocks
    masks = problem.survey.masks
    if set_aside_s is not None:
        masks = replace(masks, good_s=masks.good_s & ~set_aside_s)

    samples = _with_depths(problem, masks)
    samples, signal_share_k = _with_factors(problem, masks, samples)
    states = blocks.map(
        start_block, samples=problem.pool.share(samples), ploidy_rs=masks.ploidy_rs, signal_share_k=signal_share_k
    )

    params = blocks.target_params(states)[problem.usable_t[blocks.rows]]
    variance_k = (params.coefficient_tp[:, 1:].astype(np.float64) ** 2).mean(axis=0)
    trend_bias, trend_noise = noise_trend(noise_histogram(params.coefficient_tp[:, 0], params.noise_t))
    shared = SharedParams.first(
        samples=samples,
        priors=Priors(precision_k=1 / (variance_k + 1e-8), trend_bias=trend_bias, trend_noise=trend_noise),
        ploidy_rs=masks.ploidy_rs,
        rates_c=START_RATES,
        response=1.0,
        tail_s=min(START_TAIL, max_tail(samples.trains_s.sum())) * np.ones_like(samples.noise_s),
    )
    return withhold_local_targets(problem, FitState.first(shared, states))


def _with_depths(problem: Problem, masks: Masks) -> SampleParams:
    """Return the samples' parameters with their read depths, measured again now that ploidies and masks are known."""
    histogram = problem.learning_blocks.total(measure_depth, masks=masks)
    covariate_sb = np.zeros((problem.n_samples, len(problem.covariates.names)), F32)
    covariate_sb[:, 0] = masks.log_depth_s + RATIO_BINS.median(histogram) * histogram.any(axis=1)
    trains_s = masks.good_s.astype(F32)
    return SampleParams(
        covariate_sb=covariate_sb,
        factor_sk=np.zeros((problem.n_samples, 0), F32),
        noise_s=np.ones(problem.n_samples, F32),
        widening_s=np.ones(problem.n_samples, F32),
        trains_s=trains_s,
        seen_s=trains_s[problem.survey.twin_s],
    )


def _with_factors(problem: Problem, masks: Masks, samples: SampleParams) -> tuple[SampleParams, np.ndarray]:
    """Return the samples' parameters with their first factors, and the share of each factor that is signal."""
    pool = problem.pool
    # The covariance is of contrasts between neighbours, so each block also needs the row before its own.
    blocks = problem.loader.load(problem.usable_learning_rows, overlap=1)
    contrasts = blocks.map(
        measure_contrasts, samples=pool.share(samples), ploidy_rs=pool.share(masks.ploidy_rs), first_row=blocks.rows[0]
    )

    def times_covariance(basis_sj: np.ndarray | None) -> Covariance:
        return pool.reduce(pool.lazy_map(covariance, contrasts, basis_sj=pool.share(basis_sj)))

    factor_sk, signal_share_k = principal_factors(times_covariance, masks.good_s)
    return replace(samples, factor_sk=factor_sk[problem.survey.twin_s]), signal_share_k
