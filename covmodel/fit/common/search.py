"""Sends the targets that may hold a common CNV to tasks of their own, since a stretch of them may cross blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.blocks.block import Block, HeldBlock
from covmodel.blocks.pool import Future
from covmodel.core.arrays import Sized, stretches
from covmodel.core.device import to_host
from covmodel.fit.block_state import BlockState, SharedParams, TargetProperties
from covmodel.fit.block_view import BlockView
from covmodel.fit.blockset import BlockSet, States
from covmodel.fit.common.refit import with_common_sites
from covmodel.fit.suspects import MAX_SKIPPED

TASK_CELLS = 200_000  # tuned for speed: enough for a task's array operations to outweigh their overhead


@dataclass(frozen=True)
class Excerpt(Sized):
    """Some of a block's targets, on the host."""

    block: HeldBlock
    properties: TargetProperties
    state: BlockState

    def take(self, chosen_t: np.ndarray) -> Self:
        """Return the targets that a mask picks."""
        return type(self)(
            block=self.block[chosen_t], properties=self.properties[chosen_t], state=self.state.take(chosen_t)
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the targets of several excerpts, one after another."""
        return cls(
            block=HeldBlock.join([part.block for part in parts]),
            properties=TargetProperties.join([part.properties for part in parts]),
            state=BlockState.join([part.state for part in parts]),
        )


@dataclass(frozen=True)
class Patch(Sized):
    """The new state of some of the cohort's rows."""

    rows: np.ndarray
    state: BlockState


def with_common_cnvs(blocks: BlockSet, states: States, shared: SharedParams, seed_t: np.ndarray) -> States:
    """Search at and around the seed targets, and return the blocks' states with the common CNVs that were found."""
    pool = blocks.pool
    chosen_t = np.convolve(seed_t, np.ones(2 * MAX_SKIPPED + 1))[MAX_SKIPPED:][: len(seed_t)] > 0
    chosen = np.flatnonzero(chosen_t)
    if not len(chosen):
        return states
    block_sizes = [len(rows) for rows in blocks.block_rows]
    excerpts = blocks.map(_excerpt, states, np.split(chosen_t, np.cumsum(block_sizes)[:-1]))

    # A task takes whole stretches of linked targets.
    starts, stops = stretches((np.diff(chosen, prepend=-2) > 1) | ~blocks.linked_t[chosen])
    task_of_stretch = starts * len(shared.tail_s) // TASK_CELLS
    block_t = np.repeat(np.arange(len(block_sizes)), block_sizes)
    rows = blocks.rows
    sent = pool.share(shared)
    patches: list[list[Future]] = [[] for _ in block_sizes]
    for own in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(task_of_stretch)) + 1):
        first = chosen[starts[own[0]]]
        last = chosen[stops[own[-1]] - 1]
        reached = range(block_t[first], block_t[last] + 1)
        patch = pool.submit(_search, rows[first], rows[last], *(excerpts[j] for j in reached), shared=sent)
        for j in reached:
            patches[j].append(patch)
    return [
        pool.submit(_patched, block_rows, state, *own_patches) if own_patches else state
        for block_rows, state, own_patches in zip(blocks.block_rows, states, patches, strict=True)
    ]


def _excerpt(block: Block, properties: TargetProperties, state: BlockState, chosen_t: np.ndarray) -> Excerpt:
    return Excerpt(
        block=block[chosen_t].load().apply(to_host),
        properties=properties[chosen_t],
        state=state.on_host().take(chosen_t),
    )


def _search(first_row: int, last_row: int, *excerpts: Excerpt, shared: SharedParams) -> Patch:
    """Search the rows of these excerpts from `first_row` to `last_row`."""
    joined = Excerpt.join(excerpts)
    part = joined.take((joined.block.rows >= first_row) & (joined.block.rows <= last_row))
    view = BlockView(part.block, part.properties, part.state, shared)
    return Patch(rows=part.block.rows, state=with_common_sites(view, part.block.rows))


def _patched(rows: np.ndarray, state: BlockState, *patches: Patch) -> BlockState:
    """Return a block's state with the patches' in place of its own, at the rows that they have."""
    patched_rows = np.concatenate([patch.rows for patch in patches])
    is_patched_t = np.isin(rows, patched_rows)
    kept = state.on_host().take(~is_patched_t)
    new = BlockState.join([patch.state for patch in patches]).take(np.isin(patched_rows, rows))
    return BlockState.join([kept, new]).moved_to(np.argsort(is_patched_t, kind="stable"))
