"""Some rows of a cohort as blocks on the workers, and the ways to map and reduce over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from covmodel.blocks.block import is_wide, sample_groups
from covmodel.blocks.pool import Future, Pool
from covmodel.em.curvatures import NO_TERMS, Curvatures
from covmodel.em.params import TargetParams
from covmodel.em.samples import newton_steps
from covmodel.fit.block_state import BlockState, SharedParams
from covmodel.fit.block_tasks import SweepSums, project_block, sweep_block, transfer_block
from covmodel.fit.group_sums import GroupSums
from covmodel.fit.messages import block_messages

States: TypeAlias = Sequence[Future]  # the BlockState of each block, on its worker


@dataclass(frozen=True)
class Swept:
    """A sweep of all blocks. These are futures, so the workers may still be at it."""

    states: States
    windows: Sequence[Future]  # each block's WindowSums, if they were asked for
    sums: Future  # the total of the blocks' other sums, without the curvatures, or None if they have none
    steps: Sequence[Future] = ()  # the NewtonSteps of each group of samples, if there are sums


@dataclass(frozen=True, eq=False)
class BlockSet:
    """Blocks that never change. Their states are kept apart, and given to each method that needs them."""

    pool: Pool
    block_rows: list[np.ndarray]  # of the cohort
    blocks: list[Future]
    properties: list[Future]  # each block's TargetProperties
    linked_t: np.ndarray  # whether an event can carry on into each target from the one before it
    n_samples: int
    held_bytes: int  # of the blocks that stay in memory

    @property
    def rows(self) -> np.ndarray:
        """The cohort's rows in all blocks."""
        return np.concatenate(self.block_rows)

    def map(self, function: Callable[..., Any], *columns: Sequence[Future], **options: Any) -> list[Future]:
        """Submit `function(block, properties, *columns, **options)` for each block."""
        return self.pool.map(function, self.blocks, self.properties, *columns, **options)

    def total(self, function: Callable[..., Any], *columns: Sequence[Future], **options: Any) -> Any:
        """Return the sum of what `map` would give."""
        return self.pool.reduce(self.pool.lazy_map(function, self.blocks, self.properties, *columns, **options))

    def part_of(self, name: str, result: Future) -> Future:
        """Return the future of one field of a block's result."""
        return self._pick(attrgetter(name), result)

    def map_with_messages(
        self, function: Callable[..., Any], states: States, shared: SharedParams, **options: Any
    ) -> Iterator[Future]:
        """Submit `function(block, properties, state, forward, backward, shared=shared, **options)` for each block.

        `forward` and `backward` are the HMM's messages from the other blocks, or None where no event can cross.
        """
        pool = self.pool
        sent = pool.share(shared)
        columns = (self.blocks, self.properties, states)

        def transfers_of(numbers: list[int]) -> Iterator[Future]:
            own_columns = [[column[number] for number in numbers] for column in columns]
            return pool.lazy_map(transfer_block, *own_columns, shared=sent)

        block_links = np.split(self.linked_t, np.cumsum([len(rows) for rows in self.block_rows])[:-1])
        messages = block_messages(pool, block_links, transfers_of)
        rows = ((*inputs, *pair) for *inputs, pair in zip(*columns, messages, strict=True))
        return pool.map_rows(function, rows, [None] * len(states), shared=sent, **options)

    def sweep(
        self,
        states: States,
        shared: SharedParams,
        *,
        inertia: float = 0,
        with_sums: bool = False,
        with_windows: bool = False,
    ) -> Swept:
        """Update each block's targets and copy numbers, as `sweep_block` does."""
        pool = self.pool
        new_states: list[Future] = []
        windows: list[Future] = []
        by_group = GroupSums(pool, self.n_samples) if with_sums and is_wide(self.n_samples) else None

        def sums_of(swept: Future) -> Future:
            new_states.append(self.part_of("state", swept))
            if with_windows:
                windows.append(self.part_of("windows", swept))
            sums = pool.derive(attrgetter("sums"), swept)
            if by_group is None:
                return sums
            by_group.add(pool.derive(_curvatures_in, sums))
            return pool.submit(_without_curvatures, sums)

        swept = self.map_with_messages(
            sweep_block, states, shared, inertia=inertia, with_sums=with_sums, with_windows=with_windows
        )
        # Merges are queued between the blocks' tasks, so that few blocks' sums exist at a time.
        sums = pool.merged(map(sums_of, swept))
        if not with_sums:
            return Swept(states=new_states, windows=windows, sums=sums)
        curvatures = by_group.totals() if by_group else [pool.derive(_curvatures_in, sums)]
        steps = [
            pool.submit(newton_steps, shared.samples[group], own, self._pick(_scores_of_samples, sums, group))
            for group, own in zip(sample_groups(self.n_samples), curvatures, strict=True)
        ]
        return Swept(states=new_states, windows=windows, sums=pool.derive(_without_curvatures, sums), steps=steps)

    def project(self, shared: SharedParams) -> Swept:
        """Fit each block's targets to the samples' factors without the HMM, as `project_block` does."""
        sent = self.pool.share(shared)
        states = []
        windows = []
        for projected in self.pool.lazy_map(project_block, self.blocks, self.properties, shared=sent):
            states.append(self.part_of("state", projected))
            windows.append(self.part_of("windows", projected))
        return Swept(states=states, windows=windows, sums=None)

    def target_params(self, states: States) -> TargetParams:
        """Fetch the parameters of all targets from the workers."""
        return TargetParams.join(self.pool.gather(self.pool.derive_each(_host_params, states)))

    def may_be_common(self, states: States) -> np.ndarray:
        """Fetch from the workers which targets the search for common CNVs should look at."""
        return np.concatenate(self.pool.gather(self.pool.derive_each(attrgetter("may_be_common_t"), states)))

    def wait_for(self, states: States, progress: Callable[[float], None]) -> None:
        """Report the progress of the workers until they have about all the states."""
        self.pool.report_progress(states, progress)

    def _pick(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Return the future of a part of a result. Only in a wide cohort is it worth a task to free the rest."""
        pick = self.pool.submit if is_wide(self.n_samples) else self.pool.derive
        return pick(function, *arguments)


def _curvatures_in(sums: SweepSums) -> Curvatures:
    return sums.samples.curvatures


def _scores_of_samples(sums: SweepSums, samples: slice) -> np.ndarray:
    return sums.samples.score_us[:, samples].copy()


def _without_curvatures(sums: SweepSums) -> SweepSums:
    return replace(sums, samples=replace(sums.samples, curvatures=NO_TERMS))


def _host_params(state: BlockState) -> TargetParams:
    return state.on_host().params
