"""The scan for stretches whose depth is off."""

from functools import reduce
from operator import add

import numpy as np
import pytest

from covmodel.core.arrays import F32
from covmodel.hmm.places import Places
from covmodel.hmm.scan import PartialScan, Scanned
from covmodel.hmm.waves import Waves
from tests.support.chains import even_evidence

N_TARGETS = 300
MOSAICS = Places.of(np.array([0, 1, 2]), np.array([55, 140, 288]), np.array([75, 152, 300]))


@pytest.fixture(scope="module")
def cells():
    """Three mosaics, and a deletion in a fourth sample that the HMM has found."""
    copies_ts = np.full((N_TARGETS, 4), 2, F32)
    copies_ts[100:120, 3] = 1
    true_ts = copies_ts.copy()
    for sample, first, stop in zip(MOSAICS.sample, MOSAICS.first, MOSAICS.stop, strict=True):
        true_ts[first:stop, sample] = 1.6
    evidence = even_evidence(np.random.default_rng(0).poisson(100 * true_ts), 200, 1e-4)
    return Scanned(
        rows=np.arange(N_TARGETS), evidence=evidence, ploidy_ts=np.full_like(copies_ts, 2), copies_ts=copies_ts
    )


def hits(cells, size):
    blocks = [PartialScan.of(cells[first : first + size], Waves.none(4)) for first in range(0, N_TARGETS, size)]
    pairs = [reduce(add, blocks[first : first + 2]) for first in range(0, len(blocks), 2)]
    return reduce(add, pairs).closed().merged()


def test_hits_cover_the_mosaics_and_leave_what_the_hmm_found(cells):
    found = hits(cells, N_TARGETS)
    assert (MOSAICS.share_within(found) > 0.8).all()
    assert set(found.sample) == {0, 1, 2}


@pytest.mark.parametrize("size", [1, 7, 32, 50, 64, 100])
def test_hits_do_not_depend_on_the_blocks(cells, size):
    np.testing.assert_equal(vars(hits(cells, size)), vars(hits(cells, N_TARGETS)))
