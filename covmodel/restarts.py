"""Restarts of the targets that may hold a common CNV. A run of them may cross blocks, so it gets a task of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.arrays import F32, Sized, runs, spans
from covmodel.blocks.block import Block, HeldBlock
from covmodel.blocks.device import to_host
from covmodel.blocks.pool import Future
from covmodel.blockset import BlockSet
from covmodel.calling.common import MAX_SKIPPED, SHARED_NOISE, Summed, find_common, link_targets
from covmodel.calling.transitions import Sites
from covmodel.em.cells import log_means
from covmodel.em.params import TargetParams
from covmodel.em.targets import Regression, update_targets
from covmodel.state import BlockState, BlockView, Departures, Facts, Shared

REFIT_ROUNDS = 3
TASK_CELLS = 200_000


@dataclass(frozen=True)
class Excerpt(Sized):
    """Some of a block's targets, on the host."""

    block: HeldBlock
    facts: Facts
    state: BlockState

    def take(self, chosen_t: np.ndarray) -> Self:
        return type(self)(self.block[chosen_t], self.facts[chosen_t], self.state.take(chosen_t))

    @classmethod
    def join(cls, parts: tuple[Self, ...]) -> Self:
        blocks, facts, states = zip(*((part.block, part.facts, part.state) for part in parts), strict=True)
        return cls(HeldBlock.join(blocks), Facts.join(facts), BlockState.join(states))


def restart_sites(blocks: BlockSet, shared: Shared) -> None:
    pool, rows = blocks.pool, np.concatenate(blocks.rows)
    seed_t = np.concatenate(blocks.gather_states("doubtful_t"))
    chosen_t = np.convolve(seed_t, np.ones(2 * MAX_SKIPPED + 1))[MAX_SKIPPED:][: len(seed_t)] > 0
    places = np.flatnonzero(chosen_t)
    if not len(places):
        return
    starts, stops = runs((np.diff(places, prepend=-2) > 1) | ~blocks.linked_t[places])
    block_t = np.repeat(np.arange(len(blocks.rows)), [len(part) for part in blocks.rows])
    first_block, last_block = block_t[places[starts]], block_t[places[stops - 1]]
    excerpts = blocks.map(_excerpt, blocks.states, np.split(chosen_t, np.flatnonzero(np.diff(block_t)) + 1))

    sent = pool.share(shared)
    patches: list[list[Future]] = [[] for _ in blocks.rows]
    # Each task has enough rows for its array operations to outweigh their overhead.
    task = starts * len(shared.tail_s) // TASK_CELLS
    for own in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(task)) + 1):
        span, reach = (
            rows[places[[starts[own[0]], stops[own[-1]] - 1]]],
            range(first_block[own[0]], last_block[own[-1]] + 1),
        )
        patch = pool.submit(_restart, span, *(excerpts[j] for j in reach), shared=sent)
        for j in reach:
            patches[j].append(patch)
    blocks.states = [
        pool.submit(_patched, part, state, *own) if own else state
        for part, state, own in zip(blocks.rows, blocks.states, patches, strict=True)
    ]


def _excerpt(block: Block, facts: Facts, state: BlockState, chosen_t: np.ndarray) -> Excerpt:
    return Excerpt(block[chosen_t].load().apply(to_host), facts[chosen_t], state.on_host().take(chosen_t))


def _patched(rows: np.ndarray, state: BlockState, *patches: tuple[np.ndarray, BlockState]) -> BlockState:
    new_rows = np.concatenate([patch[0] for patch in patches])
    new = BlockState.join([patch[1] for patch in patches]).take(np.isin(new_rows, rows))
    is_new_t = np.isin(rows, new_rows)
    both, place_t = BlockState.join([state.on_host().take(~is_new_t), new]), np.argsort(is_new_t, kind="stable")
    order_t = np.argsort(place_t)
    departures = replace(both.departures, target=place_t[both.departures.target])
    return BlockState(both.params[order_t], departures, both.sites[order_t], both.suspect_t[order_t])


def _restart(span: np.ndarray, *excerpts: Excerpt, shared: Shared) -> tuple[np.ndarray, BlockState]:
    """The rows from `span[0]` to `span[1]` of these excerpts, and their new state."""
    joined = Excerpt.join(excerpts)
    part = joined.take((joined.block.rows >= span[0]) & (joined.block.rows <= span[1]))
    rows, state, samples = part.block.rows, part.state, shared.samples
    view = BlockView(part.block, part.facts, state, shared)
    side = view.regression
    counts_ts, coefficient_tp = part.block.counts_ts, state.params.coefficient_tp.copy()
    fitted_ts = view.with_mosaics(np.exp(log_means(view.cells, state.params, samples))) * (counts_ts >= 0)
    typical_t = shared.priors.typical_noise(coefficient_tp[:, 0])

    mean_ts = (fitted_ts * view.ploidy_ts / 2).clip(1e-6)
    weight_ts = (counts_ts >= 0) * samples.teaches_s / (1 / mean_ts + typical_t[:, None] * samples.noise_s)
    linked_t = (np.diff(rows, prepend=-2) == 1) & (part.facts.stay_t > 0)
    first_j, stop_j = np.array(link_targets(counts_ts / mean_ts, weight_ts, state.doubtful_t, linked_t) or [(0, 1)]).T
    inner, site_t = spans(first_j, stop_j), np.repeat(np.arange(len(first_j)), stop_j - first_j)

    def by_site(values_t: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values_t[inner], np.cumsum(stop_j - first_j) - (stop_j - first_j))

    size_t = fitted_ts.mean(axis=1) + F32(1e-9)
    size_j, fitted_js = by_site(size_t), by_site(fitted_ts)
    coefficient_jp = by_site(coefficient_tp * size_t[:, None]) / size_j[:, None]
    coefficient_jp[:, 0] = np.log(size_j)
    averaged_j = by_site(typical_t * size_t**2) / size_j**2
    summed = Summed(
        np.where(fitted_js > 0, by_site(counts_ts.clip(0).astype(F32)).clip(0, 2e9), -1).astype(np.int32),
        (fitted_js / np.exp(coefficient_jp @ side.design_sp.T)).clip(1e-6),
        view.ploidy_ts[first_j],
        coefficient_jp,
        averaged_j + SHARED_NOISE * (by_site(typical_t * size_t) / size_j - averaged_j),
        stop_j - first_j,
    )
    plain = Regression(replace(samples, covariate_sb=samples.covariate_sb[:, :0]), shared.priors, counts_ts)
    common, mixtures = find_common(summed, plain, shared.rates, shared.tail_s)

    # The targets of the sites start again from the mixtures' copy numbers.
    first_j, stop_j, coefficient_jp = first_j[common], stop_j[common], coefficient_jp[common]
    inner, site_t = spans(first_j, stop_j), np.repeat(np.arange(len(common)), stop_j - first_j)
    sites, noise_t = Sites.none(len(rows)), state.params.noise_t.copy()
    sites.loss_t[inner], sites.gain_t[inner] = mixtures.loss_j[site_t], mixtures.gain_j[site_t]
    sites.continues_t[inner] = inner > first_j[site_t]
    copies_ts = view.copies()
    copies_ts[inner] = mixtures.copies_js[site_t]
    if len(inner):
        cells = replace(view.cells, copies_ts=view.with_mosaics(copies_ts.copy()))[inner]
        params = TargetParams(
            coefficient_tp[inner] + (mixtures.coefficient_jp - coefficient_jp)[site_t], typical_t[inner]
        )
        counted_ts = (cells.counts_ts >= 0) * samples.teaches_s
        predicted_t = (np.exp(log_means(cells, params, samples)) * cells.copies_ts / 2 * counted_ts).sum(1)
        params.coefficient_tp[:, 0] += np.log(((cells.counts_ts * counted_ts).sum(axis=1) + 1) / (predicted_t + 1))
        for _ in range(REFIT_ROUNDS):
            params = update_targets(cells, params, side).params
        coefficient_tp[inner], noise_t[inner] = params.coefficient_tp, params.noise_t
    departures = Departures.of(copies_ts, view.ploidy_ts)
    return rows, BlockState(TargetParams(coefficient_tp, noise_t), departures, sites, state.suspect_t)
