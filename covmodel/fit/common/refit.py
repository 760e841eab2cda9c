"""Looks for common CNVs among some targets on the host, and fits the targets of those that it finds again."""

from dataclasses import replace

import numpy as np

from covmodel.core.arrays import F32, spans
from covmodel.em.cells import log_means
from covmodel.em.params import Cells, TargetParams
from covmodel.em.targets import Regression, update_targets
from covmodel.fit.block_state import BlockState, NonNeutralCopies
from covmodel.fit.block_view import BlockView
from covmodel.fit.common.mixtures import Mixtures, SummedStretches, find_common
from covmodel.fit.suspects import link_targets
from covmodel.hmm.transitions import CommonCnvs

# By judgement: the share of a target's noise that its neighbours have too, so that it does not average out.
SHARED_NOISE = 0.25
# By judgement: the targets start near their fit, and the sweeps go on from there.
REFIT_ROUNDS = 3
# A summed count must fit in an int32.
MAX_SUMMED_COUNT = 2e9


def with_common_sites(view: BlockView, rows: np.ndarray) -> BlockState:
    """Return the state of these rows of the cohort, with the common CNVs that are found in them."""
    shared = view.shared
    samples = shared.samples
    counts_ts = view.cells.counts_ts
    typical_t = shared.priors.typical_noise(view.params.coefficient_tp[:, 0])
    fitted_ts = view.with_mosaics(np.exp(log_means(view.cells, view.params, samples))) * (counts_ts >= 0)

    mean_ts = (fitted_ts * view.ploidy_ts / 2).clip(1e-6)
    weight_ts = (counts_ts >= 0) * samples.trains_s / (1 / mean_ts + typical_t[:, None] * samples.noise_s)
    linked_t = (np.diff(rows, prepend=-2) == 1) & (view.properties.stay_t > 0)
    linked = link_targets(counts_ts / mean_ts, weight_ts, view.state.may_be_common_t, linked_t)
    first_j, stop_j = np.array(linked or [(0, 1)]).T

    # The covariates' part is in the exposure of a summed stretch.
    summed = _sum_stretches(view, first_j, stop_j, fitted_ts, typical_t)
    without_covariates = replace(samples, covariate_sb=samples.covariate_sb[:, :0])
    regression = Regression(without_covariates, shared.priors, counts_ts)
    common, mixtures = find_common(summed, regression, shared.rates_c, shared.tail_s)
    shift_jp = mixtures.coefficient_jp - summed.coefficient_jp[common]
    return _with_mixtures(view, first_j[common], stop_j[common], mixtures, shift_jp, typical_t)


def _sum_stretches(
    view: BlockView, first_j: np.ndarray, stop_j: np.ndarray, fitted_ts: np.ndarray, typical_t: np.ndarray
) -> SummedStretches:
    """Return each stretch as one target. Its loadings and noise are means, weighted by its targets' mean counts."""
    members = spans(first_j, stop_j)
    n_targets_j = stop_j - first_j
    first_member_j = np.cumsum(n_targets_j) - n_targets_j

    def total(values_t: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values_t[members], first_member_j)

    size_t = fitted_ts.mean(axis=1) + F32(1e-9)
    size_j = total(size_t)
    coefficient_jp = total(view.params.coefficient_tp * size_t[:, None]) / size_j[:, None]
    coefficient_jp[:, 0] = np.log(size_j)

    fitted_js = total(fitted_ts)
    counts_js = total(view.cells.counts_ts.clip(0).astype(F32)).clip(0, MAX_SUMMED_COUNT)
    noise_if_independent_j = total(typical_t * size_t**2) / size_j**2
    noise_if_shared_j = total(typical_t * size_t) / size_j
    return SummedStretches(
        counts_js=np.where(fitted_js > 0, counts_js, -1).astype(np.int32),
        exposure_js=(fitted_js / np.exp(coefficient_jp @ view.regression.design_sp.T)).clip(1e-6),
        ploidy_js=view.ploidy_ts[first_j],
        coefficient_jp=coefficient_jp,
        noise_j=noise_if_independent_j + SHARED_NOISE * (noise_if_shared_j - noise_if_independent_j),
        n_targets_j=n_targets_j,
    )


def _with_mixtures(
    view: BlockView,
    first_j: np.ndarray,
    stop_j: np.ndarray,
    mixtures: Mixtures,
    shift_jp: np.ndarray,
    typical_t: np.ndarray,
) -> BlockState:
    """Return the state in which the targets of these stretches start again from their mixtures' copy numbers."""
    members = spans(first_j, stop_j)
    stretch_n = np.repeat(np.arange(len(first_j)), stop_j - first_j)
    common = CommonCnvs.none(len(typical_t))
    common.loss_t[members] = mixtures.loss_j[stretch_n]
    common.gain_t[members] = mixtures.gain_j[stretch_n]
    common.continues_t[members] = members > first_j[stretch_n]
    copies_ts = view.copies()
    copies_ts[members] = mixtures.copies_js[stretch_n]

    params = view.params.apply(np.copy)
    if len(members):
        cells = replace(view.cells, copies_ts=view.with_mosaics(copies_ts.copy()))[members]
        start = TargetParams(
            coefficient_tp=params.coefficient_tp[members] + shift_jp[stretch_n], noise_t=typical_t[members]
        )
        refitted = _refit(cells, start, view.regression)
        params.coefficient_tp[members] = refitted.coefficient_tp
        params.noise_t[members] = refitted.noise_t
    return BlockState(
        params=params,
        copies=NonNeutralCopies.of(copies_ts, view.ploidy_ts),
        common=common,
        suspect_t=view.state.suspect_t,
    )


def _refit(cells: Cells, params: TargetParams, regression: Regression) -> TargetParams:
    """Move each bias, in place, so that it predicts the target's total count. Return the targets fitted from there."""
    counted_ts = (cells.counts_ts >= 0) * regression.samples.trains_s
    mean_ts = np.exp(log_means(cells, params, regression.samples)) * cells.copies_ts / 2
    predicted_t = (mean_ts * counted_ts).sum(axis=1)
    observed_t = (cells.counts_ts * counted_ts).sum(axis=1)
    params.coefficient_tp[:, 0] += np.log((observed_t + 1) / (predicted_t + 1))
    for _ in range(REFIT_ROUNDS):
        params = update_targets(cells, params, regression).params
    return params
