"""The messages between blocks are those of one chain through all of them."""

import numpy as np
import pytest

from covmodel.blocks.pool import Pool
from covmodel.fit.messages import block_messages
from covmodel.hmm.transfer import pass_backward, pass_forward

N_BLOCKS = 30


@pytest.mark.parametrize("cut_share", [0, 0.1, 0.5, 1])
def test_messages_are_those_of_a_plain_chain(cut_share):
    rng = np.random.default_rng(0)
    links = rng.random((N_BLOCKS, 3)) >= cut_share
    links[0, 0] = False
    whole = rng.random((N_BLOCKS, 5, 6, 6)) ** 8
    rank_one = whole[..., :1] * whole[..., :1, :]
    transfers = np.where(links.all(axis=1)[:, None, None, None], whole, rank_one)

    forward = [None] * N_BLOCKS
    backward = [None] * N_BLOCKS
    for right in np.flatnonzero(links[:, 0]):
        forward[right] = pass_forward(transfers[right - 1], forward[right - 1])
    for right in np.flatnonzero(links[:, 0])[::-1]:
        backward[right - 1] = pass_backward(transfers[right], backward[right])

    pool = Pool(None, 2)
    asked = []

    def transfers_of(numbers):
        for number in numbers:
            asked.append(number)
            yield pool.submit(np.array, transfers[number])

    for number, pair in enumerate(block_messages(pool, list(links), transfers_of)):
        for future, expected in zip(pair, (forward[number], backward[number]), strict=True):
            assert (future is None) == (expected is None)
            if expected is not None:
                np.testing.assert_allclose(future.result(), expected, rtol=1e-12)
        if cut_share == 0.5:
            assert max(asked, default=0) < number + 5
    assert number == N_BLOCKS - 1
