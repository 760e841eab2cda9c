"""Explains the odd stretches among some targets, and fits their targets again to match.

The cells are on the run's device, and the targets' state on the host.
"""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.device import array_module, to_host
from covmodel.core.rows import row_sums
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.block_state import BlockState, NonNeutralCopies
from covmodel.fit.block_view import BlockView
from covmodel.fit.common import extents, guesses
from covmodel.fit.common.copy_priors import UNSURE, CopyPriors
from covmodel.fit.common.doubts import MIN_LOOSE_GAP, doubted_samples, site_doubts
from covmodel.fit.common.explanations import Explainer, Explanations
from covmodel.fit.common.groups import Groups
from covmodel.fit.common.screening import screen
from covmodel.fit.common.starts import SAME_BASELINE_STARTS, STARTS
from covmodel.fit.common.summing import Stretches, Summed, Summer
from covmodel.fit.common.typical import TypicalTargets
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.transitions import CommonCnvs

MIN_HELD_ADVANTAGE = 1.0  # in nats. By judgement: two starts that end at the same explanation differ by less.


@dataclass(frozen=True)
class Explained:
    """The new state of some targets, and the single samples that cannot be called at some of them."""

    state: BlockState
    no_calls: NoCalls


@dataclass(frozen=True)
class _Judged(Columns):
    """Stretches, with their sums and their best explanations."""

    places: Stretches
    summed: Summed
    found: Explanations


def explain_targets(
    view: BlockView, rows: np.ndarray, hiding_t: np.ndarray, typical: TypicalTargets, groups: Groups
) -> Explained:
    """Explain the stretches around the view's suspect targets, and around those where the factors may hide a CNV."""
    # The sites of a saved model stay as they are: it has seen more samples than a batch has.
    settled = view.properties.saved_common or CommonCnvs.none(len(rows))
    is_open_t = ~settled.inside_t
    linked_t = (np.diff(rows, prepend=-2) == 1) & (view.properties.stay_t > 0) & is_open_t & np.roll(is_open_t, 1)
    summer = Summer(view, typical)
    priors = CopyPriors(summer.design, view.shared.rates_c, most_ploidy=int(view.ploidy_ts.max()))
    explainer = Explainer(summer.design, priors, typical.depth_spread)

    varying = _varying_stretches(view, summer, view.state.may_be_common_t & is_open_t, linked_t)
    weight_kg, variance_g = groups.shifts(np.linalg.inv(typical.own_kk + typical.shared_kk))
    shift_tg = view.state.params.coefficient_tp[:, 1:] @ weight_kg
    moved = guesses.stretches_moved_by_factors(shift_tg, variance_g, hiding_t & is_open_t, linked_t)
    contested_t = (
        groups.contested_targets(view.state.copies, view.properties.region_t, view.shared.ploidy_rs) & is_open_t
    )
    contested = guesses.flagged_stretches(contested_t, linked_t)
    judged = _judge(Stretches.distinct([varying, moved, contested]), contested_t, view, summer, explainer, groups)
    if judged is None:
        return Explained(state=replace(view.state, common=settled), no_calls=NoCalls.none())

    # A stretch that was a site, and is one no longer, must lose that site's baseline too.
    was_common_j = judged.places.touch(view.state.common.inside_t)
    changes_j = judged.found.is_common_j | was_common_j | _has_new_copies(judged)
    # What an earlier search has found needs no change, but must hold its ground against other guesses of the ends.
    rivals = np.flatnonzero(changes_j | (judged.found.advantage_j > MIN_HELD_ADVANTAGE))
    winners = rivals[extents.without_overlaps(judged.places[rivals], judged.found.advantage_j[rivals])]
    changing = judged[winners[changes_j[winners]]]
    # The factor of a loose group could make almost any neighbour agree with its members.
    is_carrier_js = changing.found.copies_js != changing.summed.ploidy_js
    has_loose_carrier_j = (is_carrier_js & view.xp.asarray(groups.is_loose_s)).any(axis=1)
    is_firm_family_j = to_host((is_carrier_js.sum(axis=1) > 1) & ~has_loose_carrier_j)
    may_grow_j = changing.found.is_common_j | is_firm_family_j
    places, found = extents.grow(changing.places, changing.found, may_grow_j, summer, explainer, linked_t)
    state = _refit(view, places, found, summer, explainer, settled)

    # Where nothing changes, another explanation may still come close.
    unchanged = judged[~changes_j & ~judged.places.touch(np.isin(np.arange(len(rows)), places.targets))]
    places = Stretches.join([places, unchanged.places])
    final = _Judged(places=places, summed=summer(places), found=Explanations.join([found, unchanged.found]))
    doubt_j = site_doubts(final.summed, final.found, summer.design)
    np.maximum.at(state.common.doubt_t, places.targets, np.repeat(doubt_j, places.length_j))
    is_sure_t = np.isin(np.arange(len(rows)), places[final.found.advantage_j > MIN_LOOSE_GAP].targets)
    no_calls = [
        _sample_no_calls(final[doubt_j == Reason.NONE], rows, groups, np.ones_like(groups.is_loose_s)),
        # The ends of a loose group's event are as unsure as the event, so every guess of them counts.
        _sample_no_calls(judged[~judged.places.touch(is_sure_t)], rows, groups, groups.is_loose_s),
    ]
    return Explained(state=state, no_calls=NoCalls.join(no_calls))


def _varying_stretches(view: BlockView, summer: Summer, suspect_t: np.ndarray, linked_t: np.ndarray) -> Stretches:
    xp = view.xp
    design = summer.design
    counts_ts = view.cells.counts_ts.astype(F32)
    mean_ts = xp.maximum(summer.fitted_ts * view.ploidy_ts / 2, 1e-6)
    weight_ts = (
        (counts_ts >= 0) * design.trains_s / (1 / mean_ts + xp.outer(xp.asarray(summer.noise_t), design.noise_s))
    )
    return guesses.stretches_with_same_carriers(counts_ts / mean_ts, weight_ts, suspect_t, linked_t)


def _judge(
    guessed: Stretches, contested_t: np.ndarray, view: BlockView, summer: Summer, explainer: Explainer, groups: Groups
) -> _Judged | None:
    """Explain those of the guessed stretches that are worth it, if there are any."""
    if not len(guessed):
        return None
    summed = summer(guessed)
    varies_j, hides_j = screen(summed, groups, summer.design)
    varies_j |= guessed.touch(view.state.common.inside_t)
    hides_j = ~varies_j & (hides_j | ~guessed.touch(~contested_t))
    parts = []
    for tried_j, starts in ((varies_j, STARTS), (hides_j, SAME_BASELINE_STARTS)):
        if tried_j.any():
            tried = summed[tried_j]
            parts.append(_Judged(places=guessed[tried_j], summed=tried, found=explainer.best(tried, starts)))
    return _Judged.join(parts) if parts else None


def _has_new_copies(judged: _Judged) -> np.ndarray:
    """Tell which explanations give some training sample another copy number than the fit does."""
    copies_js = judged.found.copies_js
    is_new_js = (copies_js != UNSURE) & (abs(copies_js - judged.summed.copies_js) > 0.5)
    return to_host(row_sums(is_new_js * judged.summed.trains_js)) > 0


def _sample_no_calls(judged: _Judged, rows: np.ndarray, groups: Groups, chosen_s: np.ndarray) -> NoCalls:
    """Return the no-calls of those chosen samples about which the best explanations disagree."""
    xp = array_module(judged.found.gap_js)
    is_doubted_js = doubted_samples(judged.summed, judged.found, xp.asarray(groups.is_loose_s)) & xp.asarray(chosen_s)
    site, sample = np.divmod(to_host(xp.flatnonzero(is_doubted_js)), len(chosen_s))
    places = judged.places[site]
    return NoCalls.of(Reason.BIAS_OR_CNV, sample=sample, first=rows[places.first_j], stop=rows[places.stop_j - 1] + 1)


def _refit(
    view: BlockView, places: Stretches, found: Explanations, summer: Summer, explainer: Explainer, settled: CommonCnvs
) -> BlockState:
    """Return the view's state, with the targets of these stretches fitted to their explanations' copy numbers."""
    common = settled.apply(np.copy)
    inner = places.targets
    if not len(inner):
        return replace(view.state, common=common)
    site_t = np.repeat(np.arange(len(places)), places.length_j)
    xp = view.xp
    chance_tcs = found.chance_jcs[xp.asarray(site_t)]
    singles = summer(Stretches(first_j=inner, stop_j=inner + 1))
    mixture, _ = explainer.given_copies(singles, chance_tcs, found.leak_j[site_t])
    params = view.state.params.apply(np.copy)
    is_usable_t = view.properties.usable_t[inner]
    usable = inner[is_usable_t]
    params.coefficient_tp[usable] = summer.coefficients(inner, to_host(mixture.coefficient_jp))[is_usable_t]
    params.noise_t[usable] = to_host(mixture.noise_j)[is_usable_t]

    is_common_t = found.is_common_j[site_t]
    common.loss_t[inner] = found.loss_j[site_t]
    common.gain_t[inner] = found.gain_j[site_t]
    common.continues_t[inner] = is_common_t & (inner > places.first_j[site_t])
    # The targets of a site differ in their leaks, but only samples without a copy show that clearly.
    shows_leak_t = to_host(row_sums(chance_tcs[:, 0] * singles.trains_js)) > 0.5
    common.leak_t[inner] = is_common_t * np.where(shows_leak_t, to_host(mixture.leak_j), found.leak_j[site_t])

    # A sample with some other event keeps the copy number that its count shows.
    inner = xp.asarray(inner)
    shown_ts = (2 * view.cells.counts_ts[inner].astype(F32) / summer.fitted_ts[inner]).clip(0, N_STATES - 1)
    copies_ts = view.copies()
    copies_ts[inner] = xp.arange(N_STATES, dtype=F32) @ chance_tcs + (1 - chance_tcs.sum(axis=1)) * shown_ts
    copies = NonNeutralCopies.of(copies_ts, view.ploidy_ts).apply(to_host)
    return replace(view.state, params=params, copies=copies, common=common)
