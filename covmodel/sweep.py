"""One block's part of an EM sweep. These are pure functions, so any worker may run them again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from covmodel import layout
from covmodel.arrays import F32, Array, Sized, Sums
from covmodel.blocks.block import MIN_TILE_TARGETS, Block, sample_tiles, tiles
from covmodel.blocks.device import array_module, to_host
from covmodel.calling import hmm
from covmodel.calling.common import suspect_targets
from covmodel.calling.emissions import Evidence, likelihoods
from covmodel.calling.outliers import plain_copies
from covmodel.calling.ploidy import WindowSums
from covmodel.calling.tails import Misfits
from covmodel.calling.transitions import tally_draws
from covmodel.em.params import TargetParams
from covmodel.em.priors import PriorSums, prior_sums
from covmodel.em.samples import SampleSums, sample_gain, sample_sums
from covmodel.em.targets import TargetFit
from covmodel.start import start_block
from covmodel.state import BlockState, BlockView, Departures, Facts, Shared

SUMMED_TARGETS = 128  # at least, in a tile that gives sums for each sample, so that adding those costs little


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
class Swept(Sized):
    state: BlockState
    windows: WindowSums
    sums: Learned | Scores | None


def fit_targets(
    view: BlockView, each_tile: Callable[[slice, TargetFit], None] | None = None, least: int = MIN_TILE_TARGETS
) -> tuple[TargetParams, Evidence]:
    """Update the targets given the copy numbers, and predict each cell from the others."""
    xp, counts_ts = view.xp, view.cells.counts_ts
    evidence, params = Evidence(counts_ts, xp.empty(counts_ts.shape, F32), xp.empty(counts_ts.shape, F32)), []
    for tile in tiles(counts_ts, least):
        fit = view.fit(tile)
        evidence.expected_ts[tile], evidence.dispersion_ts[tile] = fit.expected_ts, fit.dispersion_ts
        params.append(fit.params)
        if each_tile:
            each_tile(tile, fit)
    return TargetParams.join(params), evidence


def window_sums(view: BlockView, evidence: Evidence, window_t: np.ndarray) -> WindowSums:
    region_t = view.facts.region_t
    counted_t = (region_t >= layout.X) & ~view.state.sites.inside_t
    return WindowSums.of(evidence, view.shared.normal_ploidy_rs, region_t, window_t, counted_t)


def transfer_block(block: Block, facts: Facts, state: BlockState, *, shared: Shared) -> np.ndarray:
    """The HMM's transfer matrix in the coming sweep. It needs that sweep's fit only near the block's ends."""
    view = BlockView(block.load(), facts, state, shared)

    def likelihoods_of(targets: slice) -> Array:
        fit = view.fit(targets)
        evidence = Evidence(
            view.cells.counts_ts[targets], view.with_mosaics(fit.expected_ts, targets), fit.dispersion_ts
        )
        return likelihoods(evidence, shared.tail_s)[0]

    return hmm.transfer_matrix(likelihoods_of, view.chain()[0])


@dataclass(frozen=True)
class DecodedTile:
    samples: slice
    evidence: Evidence
    ploidy_ts: Array
    chain: hmm.Chain
    decoded: hmm.Decoded
    best_ts: Array  # the log likelihood that the HMM's are relative to


def decode_tiles(
    view: BlockView, evidence: Evidence, chain: hmm.Chain, *messages_cs: np.ndarray | None
) -> Iterator[DecodedTile]:
    for samples in sample_tiles(evidence.counts_ts):

        def own(values: Array, samples: slice = samples) -> Array:
            return None if values is None else array_module(values).ascontiguousarray(values[..., samples])

        part, links = evidence.apply(own), replace(chain, prior_jcs=own(chain.prior_jcs))
        likelihood_tcs, best_ts = likelihoods(part, view.shared.tail_s[samples])
        decoded = hmm.decode(likelihood_tcs, links, *map(own, messages_cs))
        yield DecodedTile(samples, part, own(view.ploidy_ts), links, decoded, best_ts)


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
    view = BlockView(block.load(), facts, state, shared)
    xp, earlier = view.xp, shared.earlier.apply(view.xp.asarray)
    totals: list[Any] = []

    def add_sums(tile: slice, fit: TargetFit) -> None:
        cells, old, teaches_t = view.cells[tile], view.params[tile], view.teaches_t[tile]
        sums = sample_sums(cells, fit, old, earlier, teaches_t, view.regression), prior_sums(fit, teaches_t)
        totals[:] = map(add, totals, sums) if totals else sums

    params, evidence = fit_targets(view, add_sums, SUMMED_TARGETS) if learn else fit_targets(view)
    windows = window_sums(view, evidence, facts.window_t)
    view.with_mosaics(evidence.expected_ts)

    chain, ploidy_js, is_rare_j = view.chain()
    scored_s = shared.samples.teaches_s if shared.samples.teaches_s.any() else np.ones_like(shared.tail_s)
    copies_ts, scores, misfits = xp.empty_like(view.ploidy_ts), [], []
    for tile in decode_tiles(view, evidence, chain, forward_cs, backward_cs):
        copies_ts[:, tile.samples] = tile.decoded.copies_ts
        scores.append(_scores(tile, scored_s[tile.samples], ploidy_js[:, tile.samples], is_rare_j))
        if learn:
            misfits.append(Misfits.of(tile.evidence, tile.ploidy_ts, tile.decoded.copies_ts))
    if inertia:
        copies_ts += F32(inertia) * (view.copies() - copies_ts)
    suspect_t = suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors)
    new, total = (
        BlockState(params, Departures.of(copies_ts, view.ploidy_ts), state.sites, suspect_t),
        reduce(add, scores),
    )
    return Swept(new, windows, Learned(totals[0], totals[1], Misfits.join(misfits), total) if learn else total)


def _scores(tile: DecodedTile, teaches_s: np.ndarray, ploidy_js: np.ndarray, is_rare_j: np.ndarray) -> Scores:
    log_fit_ts = array_module(tile.best_ts).log(tile.decoded.fit_ts) + tile.best_ts
    return Scores(
        float(to_host(log_fit_ts.sum(axis=0)).astype(np.float64) @ teaches_s),
        int(to_host((tile.evidence.counts_ts >= 0).sum(axis=0, dtype=np.int32)) @ teaches_s.astype(np.int64)),
        tally_draws(to_host(tile.decoded.draws_jcs), ploidy_js, is_rare_j[:, None] & (teaches_s > 0)),
    )


def start_from_samples(block: Block, facts: Facts, *, shared: Shared) -> BlockState:
    share_k = np.ones(shared.samples.factor_sk.shape[1])
    return start_block(block, facts, samples=shared.samples, ploidy_rs=shared.ploidy_rs, share_k=share_k)


def settle_block(block: Block, facts: Facts, *, shared: Shared) -> Swept:
    """Start the targets and update them once, without the HMM. Among many samples, a rare CNV barely pulls on them."""
    held = block.load()
    view = BlockView(held, facts, start_from_samples(held, facts, shared=shared), shared)
    params, evidence = fit_targets(view)
    windows = window_sums(view, evidence, facts.window_t)
    view.with_mosaics(evidence.expected_ts)
    suspect_t = suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors)
    departures = Departures.of(plain_copies(evidence, view.ploidy_ts), view.ploidy_ts)
    return Swept(BlockState(params, departures, view.state.sites, suspect_t), windows, None)


def block_windows(block: Block, facts: Facts, state: BlockState, *, shared: Shared) -> WindowSums:
    view = BlockView(block.load(), facts, state, shared)
    return window_sums(view, fit_targets(view)[1], facts.window_t)


def trial_gain(
    block: Block, facts: Facts, old: BlockState, new: BlockState, *, shared: Shared, step_su: np.ndarray
) -> np.ndarray:
    """The objective behind a sweep's sample sums: new targets, and the copy numbers that the sweep began with."""
    view = BlockView(block.load(), facts, replace(old, params=new.params), shared)
    parts = ((view.cells[tile], view.params[tile], view.teaches_t[tile]) for tile in tiles(view.ploidy_ts))
    return reduce(add, (sample_gain(*part, shared.samples, step_su) for part in parts))
