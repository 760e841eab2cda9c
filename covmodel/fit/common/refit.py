"""Looks for common CNVs among some targets on the host, and fits the targets of those that it finds again."""

from dataclasses import replace

import numpy as np

from covmodel.core.arrays import F32, spans
from covmodel.em.cells import log_means
from covmodel.em.params import TargetParams
from covmodel.em.targets import Regression, update_targets
from covmodel.fit.block_state import BlockState, NonNeutralCopies
from covmodel.fit.block_view import BlockView
from covmodel.fit.common.mixtures import SHARED_NOISE, Mixtures, Summed, find_common, link_targets
from covmodel.hmm.transitions import CommonCnvs

REFIT_ROUNDS = 3


def with_common_sites(view: BlockView, rows: np.ndarray) -> BlockState:
    shared, counts_ts = view.shared, view.cells.counts_ts
    samples, typical_t = shared.samples, shared.priors.typical_noise(view.params.coefficient_tp[:, 0])
    fitted_ts = view.with_mosaics(np.exp(log_means(view.cells, view.params, samples))) * (counts_ts >= 0)
    mean_ts = (fitted_ts * view.ploidy_ts / 2).clip(1e-6)
    weight_ts = (counts_ts >= 0) * samples.trains_s / (1 / mean_ts + typical_t[:, None] * samples.noise_s)
    linked_t = (np.diff(rows, prepend=-2) == 1) & (view.properties.stay_t > 0)
    linked = link_targets(counts_ts / mean_ts, weight_ts, view.state.may_be_common_t, linked_t)
    first_j, stop_j = np.array(linked or [(0, 1)]).T

    summed = _sum_sites(view, first_j, stop_j, fitted_ts, typical_t)
    plain = Regression(replace(samples, covariate_sb=samples.covariate_sb[:, :0]), shared.priors, counts_ts)
    common, mixtures = find_common(summed, plain, shared.rates_c, shared.tail_s)
    shift_jp = mixtures.coefficient_jp - summed.coefficient_jp[common]
    return _refit(view, first_j[common], stop_j[common], mixtures, shift_jp, typical_t)


def _sum_sites(
    view: BlockView, first_j: np.ndarray, stop_j: np.ndarray, fitted_ts: np.ndarray, typical_t: np.ndarray
) -> Summed:
    inner, targets_j = spans(first_j, stop_j), stop_j - first_j

    def by_site(values_t: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values_t[inner], np.cumsum(targets_j) - targets_j)

    size_t = fitted_ts.mean(axis=1) + F32(1e-9)
    size_j, fitted_js = by_site(size_t), by_site(fitted_ts)
    coefficient_jp = by_site(view.params.coefficient_tp * size_t[:, None]) / size_j[:, None]
    coefficient_jp[:, 0] = np.log(size_j)
    averaged_j = by_site(typical_t * size_t**2) / size_j**2
    return Summed(
        np.where(fitted_js > 0, by_site(view.cells.counts_ts.clip(0).astype(F32)).clip(0, 2e9), -1).astype(np.int32),
        (fitted_js / np.exp(coefficient_jp @ view.regression.design_sp.T)).clip(1e-6),
        view.ploidy_ts[first_j],
        coefficient_jp,
        averaged_j + SHARED_NOISE * (by_site(typical_t * size_t) / size_j - averaged_j),
        targets_j,
    )


def _refit(
    view: BlockView,
    first_j: np.ndarray,
    stop_j: np.ndarray,
    mixtures: Mixtures,
    shift_jp: np.ndarray,
    typical_t: np.ndarray,
) -> BlockState:
    """The targets of the sites start again from the mixtures' copy numbers."""
    inner, site_t = spans(first_j, stop_j), np.repeat(np.arange(len(first_j)), stop_j - first_j)
    sites, copies_ts, fitted = CommonCnvs.none(len(typical_t)), view.copies(), view.params.apply(np.copy)
    sites.loss_t[inner], sites.gain_t[inner] = mixtures.loss_j[site_t], mixtures.gain_j[site_t]
    sites.continues_t[inner] = inner > first_j[site_t]
    copies_ts[inner] = mixtures.copies_js[site_t]
    if len(inner):
        cells, samples = replace(view.cells, copies_ts=view.with_mosaics(copies_ts.copy()))[inner], view.shared.samples
        params = TargetParams(fitted.coefficient_tp[inner] + shift_jp[site_t], typical_t[inner])
        counted_ts = (cells.counts_ts >= 0) * samples.trains_s
        predicted_t = (np.exp(log_means(cells, params, samples)) * cells.copies_ts / 2 * counted_ts).sum(1)
        params.coefficient_tp[:, 0] += np.log(((cells.counts_ts * counted_ts).sum(axis=1) + 1) / (predicted_t + 1))
        for _ in range(REFIT_ROUNDS):
            params = update_targets(cells, params, view.regression).params
        fitted.coefficient_tp[inner], fitted.noise_t[inner] = params.coefficient_tp, params.noise_t
    return BlockState(fitted, NonNeutralCopies.of(copies_ts, view.ploidy_ts), sites, view.state.suspect_t)
