"""Some rows of a cohort, as blocks on the workers, with the state that each block keeps between sweeps."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.calling.hmm import pass_backward, pass_forward
from covmodel.em.params import TargetParams
from covmodel.state import BlockState, Facts, Shared
from covmodel.sweep import block_windows, settle_block, sweep_block, transfer_block


class BlockSet:
    def __init__(self, pool: Pool, rows: list[np.ndarray], facts: list[Facts]) -> None:
        self.pool, self.rows, self.held_bytes = pool, rows, 0
        self.blocks: list[Future] = []
        self.facts = [pool.share(part, home) for part, home in zip(facts, pool.homes(), strict=False)]
        self.joined = [bool(part.stay_t[0] > 0) for part in facts]  # to the block before
        self.linked_t = np.concatenate([part.stay_t > 0 for part in facts])  # to the target before
        self.states: list[Future] = []

    def map(self, function: Callable[..., Any], *columns: list[Future], **options: Any) -> list[Future]:
        return self.pool.map(function, self.blocks, self.facts, *columns, **options)

    def total(self, function: Callable[..., Any], *columns: list[Future], **options: Any) -> Any:
        return self.pool.reduce(self.pool.lazy_map(function, self.blocks, self.facts, *columns, **options))

    def gather_states(self, name: str, progress: Callable[[float], None] = lambda _: None) -> list[Any]:
        return self.pool.follow(self.pool.map(_from_state, self.states, name=name), progress)

    def target_params(self) -> TargetParams:
        return TargetParams.join(self.gather_states("params"))

    def em_sweep(self, shared: Shared, with_windows: bool, **options: Any) -> tuple[list[Future], list[Future], Future]:
        """The blocks' new states, their window sums if they are wanted, and the total of their other sums."""
        states: list[Future] = []
        windows: list[Future] = []

        def sums_of(swept: Future) -> Future:
            states.append(self.pool.submit(attrgetter("state"), swept))
            if with_windows:
                windows.append(self.pool.submit(attrgetter("windows"), swept))
            return self.pool.submit(attrgetter("sums"), swept)

        # Merges are queued between the sweeps, so that few blocks' sums exist at a time.
        return states, windows, self.pool.merged(map(sums_of, self.sweep(sweep_block, shared, **options)))

    def settle(self, shared: Shared) -> tuple[list[Future], list[Future]]:
        """The blocks' first states given the samples' parameters, and their window sums."""
        settled = self.map(settle_block, shared=self.pool.share(shared))
        return self.pool.map(attrgetter("state"), settled), self.pool.map(attrgetter("windows"), settled)

    def window_sums(self, shared: Shared) -> list[Future]:
        return self.map(block_windows, self.states, shared=self.pool.share(shared))

    def sweep(self, function: Callable[..., Any], shared: Shared, **options: Any) -> Iterator[Future]:
        """Map `function(block, facts, state, forward, backward)`, with the HMM's messages from the other blocks."""
        pool, count, sent = self.pool, len(self.blocks), self.pool.share(shared)
        joined = [*self.joined, False]
        transfers = [
            pool.submit(transfer_block, *parts, shared=sent) if joined[i] or joined[i + 1] else None
            for i, parts in enumerate(zip(self.blocks, self.facts, self.states, strict=True))
        ]
        forward: list[Future] = [None] * count
        backward: list[Future] = [None] * count
        for left, right in zip(range(count - 1), range(count - 1, 0, -1), strict=True):
            if joined[left + 1]:
                forward[left + 1] = pool.submit(pass_forward, transfers[left], forward[left])
            if joined[right]:
                backward[right - 1] = pool.submit(pass_backward, transfers[right], backward[right])
        return pool.lazy_map(function, self.blocks, self.facts, self.states, forward, backward, shared=sent, **options)


def _from_state(state: BlockState, name: str) -> Any:
    return getattr(state.on_host(), name)
