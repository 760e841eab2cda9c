"""Explains the odd stretches among some targets on the host, and fits their targets again to match."""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, spans
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.block_state import BlockState, NonNeutralCopies
from covmodel.fit.block_view import BlockView
from covmodel.fit.common import extents
from covmodel.fit.common.doubts import doubted_samples, site_doubts
from covmodel.fit.common.explanations import COPIES, UNSURE, Explainer, Explanations
from covmodel.fit.common.extents import Stretches
from covmodel.fit.common.summing import Summer
from covmodel.fit.common.typical import TypicalTargets
from covmodel.hmm.transitions import CommonCnvs


@dataclass(frozen=True)
class Explained:
    """The new state of some targets, and the single samples that cannot be called at some of them."""

    state: BlockState
    no_calls: NoCalls


def explain_targets(view: BlockView, rows: np.ndarray, hiding_t: np.ndarray, typical: TypicalTargets) -> Explained:
    """Explain the stretches around the view's suspect targets, and around those where the factors may hide a CNV."""
    # The sites of a saved model stay as they are: it has seen more samples than a batch has.
    settled = view.properties.saved_common or CommonCnvs.none(len(rows))
    is_open_t = ~settled.inside_t
    linked_t = (np.diff(rows, prepend=-2) == 1) & (view.properties.stay_t > 0) & is_open_t & np.roll(is_open_t, 1)
    summer = Summer(view, typical)
    explainer = Explainer(view.regression, view.shared.rates_c, view.shared.tail_s, typical.depth_spread)
    guessed = _guess_stretches(
        view, summer, typical, view.state.may_be_common_t & is_open_t, hiding_t & is_open_t, linked_t
    )
    if not len(guessed.first_j):
        return Explained(state=replace(view.state, common=settled), no_calls=NoCalls.none())
    # A stretch that was a site, and is one no longer, must lose that site's baseline too.
    inside_before_t = np.r_[0, np.cumsum(view.state.common.inside_t)]
    was_common_j = inside_before_t[guessed.stop_j] > inside_before_t[guessed.first_j]
    summed = summer(guessed.first_j, guessed.stop_j)
    is_tried_j = was_common_j | explainer.is_worth_trying(summed)
    if not is_tried_j.any():
        return Explained(state=replace(view.state, common=settled), no_calls=NoCalls.none())
    guessed = guessed[is_tried_j]
    was_common_j = was_common_j[is_tried_j]
    summed = summed[is_tried_j]
    judged = explainer.best(summed)
    is_new_js = (
        (judged.copies_js != UNSURE) & (np.abs(judged.copies_js - summed.copies_js) > 0.5) & (summed.counts_js >= 0)
    )
    import os

    if os.environ.get("DBGN"):
        print("tried", is_tried_j.sum(), "of", len(is_tried_j))
    changes_j = judged.is_common_j | (is_new_js @ view.shared.samples.trains_s > 0) | was_common_j
    chosen = np.flatnonzero(changes_j)
    chosen = chosen[extents.without_overlaps(guessed[chosen], judged.advantage_j[chosen])]
    places, found = extents.grow(guessed[chosen], judged[chosen], summer, explainer, linked_t)
    state = _refit(view, places, found, summer, explainer, settled)

    # Where nothing changes, another explanation may still come close.
    every = Stretches.join([places, guessed[~changes_j]])
    explained = Explanations.join([found, judged[~changes_j]])
    kept = extents.without_overlaps(every, np.r_[np.full(len(places.first_j), np.inf), judged.advantage_j[~changes_j]])
    every = every[kept]
    explained = explained[kept]
    summed = summer(every.first_j, every.stop_j)
    doubt_j = site_doubts(summed, explained, view.regression)
    state.common.doubt_t[spans(every.first_j, every.stop_j)] = np.repeat(doubt_j, every.stop_j - every.first_j)
    import os

    if os.environ.get("DBG"):
        for j in np.flatnonzero(
            explained.is_common_j | (explained.advantage_j > 2) | (explained.gap_js.min(axis=1) < 3)
        ):
            e = explained
            print(
                f"{rows[every.first_j[j]]}+{every.stop_j[j] - every.first_j[j]} adv {e.advantage_j[j]:.1f} loss {e.loss_j[j]:.2f} gain {e.gain_j[j]:.2f} leak {e.leak_j[j]:.2f} n {e.chance_jcs[j].sum(axis=1).round().astype(int)} gap {e.gap_js[j].min():.1f} doubted {(e.gap_js[j] < 3).sum()} {Reason(doubt_j[j]).name}"
            )
    site, sample = np.nonzero(doubted_samples(summed, explained) & (doubt_j == Reason.NONE)[:, None])
    no_calls = NoCalls.of(
        Reason.BIAS_OR_CNV, sample=sample, first=rows[every.first_j[site]], stop=rows[every.stop_j[site] - 1] + 1
    )
    return Explained(state=state, no_calls=no_calls)


def _guess_stretches(
    view: BlockView,
    summer: Summer,
    typical: TypicalTargets,
    suspect_t: np.ndarray,
    hiding_t: np.ndarray,
    linked_t: np.ndarray,
) -> Stretches:
    samples = view.shared.samples
    counts_ts = view.cells.counts_ts
    mean_ts = (summer.fitted_ts * view.ploidy_ts / 2).clip(1e-6)
    weight_ts = (counts_ts >= 0) * samples.trains_s / (1 / mean_ts + summer.noise_t[:, None] * samples.noise_s)
    varying = extents.stretches_with_same_carriers(counts_ts / mean_ts, weight_ts, suspect_t, linked_t)

    factor_sk = samples.factor_sk[samples.trains_s > 0]
    variance_s = ((factor_sk @ (typical.own_kk + typical.shared_kk)) * factor_sk).sum(axis=1)
    shift_ts = view.params.coefficient_tp[:, 1:] @ factor_sk.T
    moved = extents.stretches_moved_by_factors(shift_ts, np.sqrt(variance_s + 1e-9), hiding_t, linked_t)
    return Stretches.of(varying + moved)


def _refit(
    view: BlockView, places: Stretches, found: Explanations, summer: Summer, explainer: Explainer, settled: CommonCnvs
) -> BlockState:
    """Return the view's state, with the targets of these stretches fitted to their explanations' copy numbers."""
    common = settled.apply(np.copy)
    inner = spans(places.first_j, places.stop_j)
    if not len(inner):
        return replace(view.state, common=common)
    site_t = np.repeat(np.arange(len(places.first_j)), places.stop_j - places.first_j)
    chance_tcs = found.chance_jcs[site_t]
    mixture, _ = explainer.given_copies(summer(inner, inner + 1), chance_tcs, found.leak_j[site_t])
    params = view.params.apply(np.copy)
    is_usable_t = view.properties.usable_t[inner]
    usable = inner[is_usable_t]
    params.coefficient_tp[usable] = summer.coefficients(inner, mixture.coefficient_jp)[is_usable_t]
    params.noise_t[usable] = mixture.noise_j[is_usable_t]

    is_common_t = found.is_common_j[site_t]
    common.loss_t[inner] = found.loss_j[site_t]
    common.gain_t[inner] = found.gain_j[site_t]
    common.continues_t[inner] = is_common_t & (inner > places.first_j[site_t])
    # A single target shows its leak less surely than its site does, and too small a leak would cut the calls.
    common.leak_t[inner] = is_common_t * np.maximum(mixture.leak_j, found.leak_j[site_t])

    # A sample with some other event keeps the copy number that its count shows.
    shown_ts = (2 * view.cells.counts_ts[inner] / summer.fitted_ts[inner]).clip(0, COPIES[-1])
    copies_ts = view.copies()
    copies_ts[inner] = np.einsum("tcs,c->ts", chance_tcs, COPIES) + (1 - chance_tcs.sum(axis=1)) * shown_ts
    copies = NonNeutralCopies.of(copies_ts.astype(F32), view.ploidy_ts)
    return replace(view.state, params=params, copies=copies, common=common)
