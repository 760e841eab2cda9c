"""Restarts of the targets that may hold a common CNV. A run of them may cross blocks, so it gets a task of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.arrays import Sized, runs
from covmodel.blocks.block import Block, HeldBlock
from covmodel.blocks.device import to_host
from covmodel.blocks.pool import Future
from covmodel.blockset import BlockSet
from covmodel.calling.common import MAX_SKIPPED
from covmodel.sites import with_common_sites
from covmodel.state import BlockState, BlockView, Facts, Shared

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


def restart_sites(blocks: BlockSet, shared: Shared, seed_t: np.ndarray) -> None:
    pool, rows = blocks.pool, np.concatenate(blocks.rows)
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
    return part.block.rows, with_common_sites(BlockView(part.block, part.facts, part.state, shared), part.block.rows)
