"""The tasks that pass the HMM's messages across the borders of blocks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.hmm.transfer import pass_backward, pass_forward


def block_messages(
    pool: Pool, block_links: Sequence[np.ndarray], transfers_of: Callable[[list[int]], Iterator[Future]]
) -> Iterator[tuple[Future, Future]]:
    """Yield the messages that enter each block from its left and from its right, or None where no event can cross.

    `block_links` tells which of each block's targets are linked to the one before them, and `transfers_of` submits the
    transfers across the blocks with some numbers. Each is drawn as late as possible, so that few exist at a time.
    """
    follows = [*(linked_t[0] for linked_t in block_links), False]
    # A message that leaves any other block does not depend on the one that enters it.
    conducts = [linked_t.all() for linked_t in block_links]
    linked = [number for number in range(len(block_links)) if follows[number] or follows[number + 1]]
    undrawn = zip(linked, transfers_of(linked), strict=True)
    transfers: dict[int, Future] = {}
    backward: dict[int, Future] = {}

    def transfer(number: int) -> Future:
        while number not in transfers:
            transfers.update([next(undrawn)])
        return transfers[number]

    def leaving(function: Callable[..., np.ndarray], number: int, entering: Future) -> Future:
        if entering is None or not conducts[number]:
            return pool.derive(function, transfer(number), None)
        return pool.submit(function, transfer(number), entering)

    forward = None
    for number in range(len(block_links)):
        if follows[number + 1] and number not in backward:
            last = number + 1
            while conducts[last] and follows[last + 1]:
                last += 1
            for right in range(last, number, -1):
                backward[right - 1] = leaving(pass_backward, right, backward.get(right))
        next_forward = leaving(pass_forward, number, forward) if follows[number + 1] else None
        transfers.pop(number, None)
        yield forward, backward.pop(number, None)
        forward = next_forward
