"""One block's part of an EM sweep. These are pure functions, so any worker may run them again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from covmodel import layout
from covmodel.arrays import F32, Array, Sums
from covmodel.blocks.block import Block, tiles
from covmodel.blocks.device import to_host
from covmodel.calling import hmm
from covmodel.calling.common import suspect_targets
from covmodel.calling.emissions import Evidence, likelihoods
from covmodel.calling.ploidy import WindowSums
from covmodel.calling.tails import Misfits
from covmodel.calling.transitions import tally_draws
from covmodel.em.params import TargetParams
from covmodel.em.priors import PriorSums, prior_sums
from covmodel.em.samples import SampleSums, sample_gain, sample_sums
from covmodel.em.targets import TargetFit, update_targets
from covmodel.state import BlockState, BlockView, Departures, Facts, Shared


@dataclass(frozen=True)
class Scores(Sums):
    log_likelihood: float  # of the leave-one-out predictions, relative to a perfect fit
    cells: int
    draws_c: np.ndarray


@dataclass(frozen=True)
class Learned(Sums):
    """A block's evidence about the shared parameters."""

    samples: SampleSums
    priors: PriorSums
    misfits: Misfits
    scores: Scores


@dataclass(frozen=True)
class Swept:
    state: BlockState
    sums: Learned | Scores
    windows: WindowSums


def fit_targets(
    view: BlockView, each_tile: Callable[[slice, TargetFit], None] | None = None
) -> tuple[TargetParams, Evidence]:
    """Update the targets given the copy numbers, and predict each cell from the others."""
    xp, counts_ts = view.xp, view.cells.counts_ts
    evidence, params = Evidence(counts_ts, xp.empty(counts_ts.shape, F32), xp.empty(counts_ts.shape, F32)), []
    for tile in tiles(counts_ts):
        fit = update_targets(view.cells[tile], view.params[tile], view.regression)
        evidence.expected_ts[tile], evidence.dispersion_ts[tile] = fit.expected_ts, fit.dispersion_ts
        params.append(fit.params.apply(to_host))
        if each_tile:
            each_tile(tile, fit)
    return TargetParams.join(params), evidence


def window_sums(view: BlockView, evidence: Evidence) -> WindowSums:
    xp, facts = view.xp, view.facts
    normal_ts = xp.asarray(view.shared.normal_ploidy_rs.astype(F32))[xp.asarray(facts.region_t)]
    counted_t = (facts.region_t >= layout.X) & ~view.state.sites.inside_t
    return WindowSums.of(evidence, normal_ts, facts.window_t, xp.asarray(counted_t.astype(F32)))


def transfer_block(block: Block, facts: Facts, state: BlockState, *, shared: Shared) -> np.ndarray:
    """The HMM's transfer matrix in the coming sweep. It needs that sweep's fit only near the block's ends."""
    view = BlockView(block, facts, state, shared)

    def likelihoods_of(targets: slice) -> Array:
        fit = update_targets(view.cells[targets], view.params[targets], view.regression)
        evidence = Evidence(block.counts_ts[targets], view.with_mosaics(fit.expected_ts, targets), fit.dispersion_ts)
        return likelihoods(evidence, shared.tail_s)[0]

    return hmm.transfer_matrix(likelihoods_of, view.chain()[0])


def sweep_block(
    block: Block,
    facts: Facts,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: Shared,
    learn: bool,
    inertia: float = 0,
) -> Swept:
    """Update the targets, then the copy numbers, of which the old ones keep the share `inertia`."""
    view = BlockView(block, facts, state, shared)
    earlier = shared.earlier.apply(view.xp.asarray)
    totals: list[Any] = []

    def add_sums(tile: slice, fit: TargetFit) -> None:
        cells, old, teaches_t = view.cells[tile], view.params[tile], view.teaches_t[tile]
        sums = sample_sums(cells, fit, old, earlier, teaches_t, view.regression), prior_sums(fit, teaches_t)
        totals[:] = map(add, totals, sums) if totals else sums

    params, evidence = fit_targets(view, add_sums if learn else None)
    windows = window_sums(view, evidence)
    view.with_mosaics(evidence.expected_ts)

    chain, ploidy_js, is_rare_j = view.chain()
    likelihood_tcs, best_ts = likelihoods(evidence, shared.tail_s)
    decoded = hmm.decode(likelihood_tcs, chain, forward_cs, backward_cs)
    teaches_s = shared.samples.teaches_s
    scores = Scores(
        float(to_host((view.xp.log(decoded.fit_ts) + best_ts).sum(axis=0, dtype=np.float64)) @ teaches_s),
        int(to_host((evidence.counts_ts >= 0).sum(axis=0)) @ teaches_s.astype(np.int64)),
        tally_draws(to_host(decoded.draws_jcs), ploidy_js, is_rare_j[:, None] & (teaches_s > 0)),
    )
    copies_ts = decoded.copies_ts + inertia * (view.copies() - decoded.copies_ts) if inertia else decoded.copies_ts
    suspect_t = suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors)
    new = BlockState(params, Departures.of(copies_ts, view.ploidy_ts), state.sites, suspect_t)
    if not learn:
        return Swept(new, scores, windows)
    return Swept(
        new, Learned(totals[0], totals[1], Misfits.of(evidence, view.ploidy_ts, decoded.copies_ts), scores), windows
    )


def trial_gain(
    block: Block, facts: Facts, old: BlockState, new: BlockState, *, shared: Shared, step_su: np.ndarray
) -> np.ndarray:
    """The objective behind a sweep's sample sums: new targets, and the copy numbers that the sweep began with."""
    view = BlockView(block, facts, replace(old, params=new.params), shared)
    return sample_gain(view.cells, view.params, view.teaches_t, shared.samples, step_su)
