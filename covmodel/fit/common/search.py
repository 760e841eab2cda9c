"""Sends the targets that may hold a common CNV to tasks of their own, since a stretch of them may cross blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from covmodel.blocks.block import MAX_BLOCK_CELLS, Block, HeldBlock
from covmodel.blocks.pool import Future
from covmodel.core.arrays import Sized, stretches
from covmodel.core.device import is_on_gpu, to_device, to_host
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.block_state import BlockState, SharedParams, TargetProperties
from covmodel.fit.block_view import BlockView
from covmodel.fit.blockset import BlockSet, States
from covmodel.fit.common.groups import Groups
from covmodel.fit.common.refit import explain_targets
from covmodel.fit.common.typical import TypicalTargets
from covmodel.fit.problem import Problem

MARGIN = 4  # targets on each side of an odd one, over which its site may grow. Tuned for speed.
# Tuned for speed: a task has a few thousand array operations whatever its size, and on a GPU those are all its cost.
MIN_TASK_CELLS = 400_000
WANTED_TASKS = 4
# A stretch with more cells is cut, which bounds a task's memory. So many samples show a site in each of its parts.
MAX_STRETCH_CELLS = 16_000_000


@dataclass(frozen=True)
class Excerpt(Sized):
    """Some of a block's targets, on the host, from where any worker can fetch them."""

    block: HeldBlock
    properties: TargetProperties
    state: BlockState
    device: str = "cpu"  # that the block was on

    def take(self, chosen_t: np.ndarray) -> Self:
        """Return the targets that a mask picks."""
        return replace(
            self, block=self.block[chosen_t], properties=self.properties[chosen_t], state=self.state.take(chosen_t)
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the targets of several excerpts, one after another."""
        return cls(
            block=HeldBlock.join([part.block for part in parts]),
            properties=TargetProperties.join([part.properties for part in parts]),
            state=BlockState.join([part.state for part in parts]),
            device=parts[0].device,
        )


@dataclass(frozen=True)
class Patch(Sized):
    """The new state of some of the cohort's rows."""

    rows: np.ndarray
    state: BlockState
    no_calls: NoCalls


def explain_stretches(
    problem: Problem, blocks: BlockSet, states: States, shared: SharedParams
) -> tuple[States, SharedParams]:
    """Explain the blocks' odd stretches. Return their new states, and the shared parameters with the new no-calls."""
    shared = replace(shared, no_calls=shared.no_calls.replacing(Reason.BIAS_OR_CNV, NoCalls.none()))
    if not shared.samples.trains_s.any():
        return states, shared
    pool = blocks.pool
    rows = blocks.rows
    usable_t = problem.usable_t[rows]
    params = blocks.target_params(states)
    suspect_t = blocks.may_be_common(states)
    covariates = replace(problem.covariates, values_tb=problem.covariates.values_tb[rows])
    typical = TypicalTargets.of(
        params, shared.priors, shared.samples, covariates, usable_t & ~suspect_t, blocks.linked_t
    )
    saved_samples_p = np.zeros(1 + shared.n_factors)
    if problem.against:
        saved_samples_p[: 1 + problem.model.n_factors] = shared.priors.kept * problem.model.training.weight
    groups = Groups.of(shared.samples, typical, saved_samples_p)
    hiding_t = groups.hiding_targets(params.coefficient_tp[:, 1:], usable_t, blocks.linked_t, typical)
    seed_t = suspect_t | hiding_t
    if groups.is_loose_s.any():
        options = {"groups": pool.share(groups), "ploidy_rs": pool.share(shared.ploidy_rs)}
        contested = pool.derive_each(_contested, blocks.properties, states, **options)
        seed_t |= np.concatenate(pool.gather(contested))
    chosen_t = np.convolve(seed_t, np.ones(2 * MARGIN + 1))[MARGIN:][: len(rows)] > 0
    chosen = np.flatnonzero(chosen_t)
    if not len(chosen):
        return states, shared
    block_sizes = [len(rows) for rows in blocks.block_rows]
    chosen_by_block = np.split(chosen_t, np.cumsum(block_sizes)[:-1])
    inputs = zip(blocks.blocks, blocks.properties, states, chosen_by_block, strict=True)
    excerpts = {j: pool.submit(_excerpt, *own) for j, own in enumerate(inputs) if chosen_by_block[j].any()}

    # A task takes whole stretches of linked targets.
    n_samples = len(shared.tail_s)
    starts, stops = stretches((np.diff(chosen, prepend=-2) > 1) | ~blocks.linked_t[chosen])
    place_in_stretch = np.arange(len(chosen)) - np.repeat(starts, stops - starts)
    starts, stops = stretches(place_in_stretch % (1 + MAX_STRETCH_CELLS // n_samples) == 0)
    task_cells = np.clip(len(chosen) * n_samples // WANTED_TASKS, MIN_TASK_CELLS, MAX_BLOCK_CELLS)
    task_of_stretch = starts * n_samples // task_cells
    block_t = np.repeat(np.arange(len(block_sizes)), block_sizes)
    sent = {"shared": pool.share(shared), "typical": pool.share(typical), "groups": pool.share(groups)}
    no_calls = []
    patches: list[list[Future]] = [[] for _ in block_sizes]
    for own in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(task_of_stretch)) + 1):
        first = chosen[starts[own[0]]]
        last = chosen[stops[own[-1]] - 1]
        reached = [j for j in range(block_t[first], block_t[last] + 1) if j in excerpts]
        own_rows = slice(first, last + 1)
        hiding = rows[own_rows][hiding_t[own_rows]]
        parts = [excerpts[j] for j in reached]
        patch = pool.submit(_search, rows[first], rows[last], hiding, *parts, **sent)
        no_calls.append(pool.derive(attrgetter("no_calls"), patch))
        for j in reached:
            patches[j].append(patch)
    new_states = [
        pool.submit(_patched, block_rows, state, *own_patches) if own_patches else state
        for block_rows, state, own_patches in zip(blocks.block_rows, states, patches, strict=True)
    ]
    found = NoCalls.join(pool.gather(no_calls))
    return new_states, replace(shared, no_calls=shared.no_calls.replacing(Reason.BIAS_OR_CNV, found))


def _contested(properties: TargetProperties, state: BlockState, *, groups: Groups, ploidy_rs: np.ndarray) -> np.ndarray:
    return groups.contested_targets(state.copies.apply(to_host), properties.region_t, ploidy_rs)


def _excerpt(block: Block, properties: TargetProperties, state: BlockState, chosen_t: np.ndarray) -> Excerpt:
    held = block[chosen_t].load()
    return Excerpt(
        block=held.apply(to_host),
        properties=properties[chosen_t],
        state=state.on_host().take(chosen_t),
        device="gpu" if is_on_gpu(held.counts_ts) else "cpu",
    )


def _search(
    first_row: int,
    last_row: int,
    hiding: np.ndarray,
    *excerpts: Excerpt,
    shared: SharedParams,
    typical: TypicalTargets,
    groups: Groups,
) -> Patch:
    """Search the rows of these excerpts from `first_row` to `last_row`."""
    joined = Excerpt.join(excerpts)
    part = joined.take((joined.block.rows >= first_row) & (joined.block.rows <= last_row))
    rows = part.block.rows
    block = HeldBlock(rows=rows, counts_ts=to_device(part.block.counts_ts, part.device))
    view = BlockView(block, part.properties, part.state, shared)
    explained = explain_targets(view, rows, np.isin(rows, hiding), typical, groups)
    return Patch(rows=rows, state=explained.state, no_calls=explained.no_calls)


def _patched(rows: np.ndarray, state: BlockState, *patches: Patch) -> BlockState:
    """Return a block's state with the patches' in place of its own, at the rows that they have."""
    patched_rows = np.concatenate([patch.rows for patch in patches])
    is_patched_t = np.isin(rows, patched_rows)
    kept = state.on_host().take(~is_patched_t)
    new = BlockState.join([patch.state for patch in patches]).take(np.isin(patched_rows, rows))
    return BlockState.join([kept, new]).moved_to(np.argsort(is_patched_t, kind="stable"))
