"""Which pieces of a long event are joined, and what the joined segment holds."""

import numpy as np
import pytest

from covmodel.calls.interval_sums import IntervalSums
from covmodel.calls.merging import merge_segments
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.segments import Segments

N_TARGETS = 1000
STRONG = 50.0
WEAK = 4.0


def piece(first, stop, *, cn=1, quality=STRONG, sample=0):
    """Return a segment of a diploid sample. Its border qualities are its rows, so that they can be traced."""
    n_targets = stop - first
    return Segments(
        sample=np.array([sample]),
        first=np.array([first]),
        stop=np.array([stop]),
        ploidy=np.array([2]),
        cn=np.array([cn]),
        targets=np.array([n_targets]),
        count=np.array([50.0 * cn * n_targets]),
        expected=np.array([100.0 * n_targets]),
        quality=np.array([quality]),
        start_quality=np.array([float(first)]),
        end_quality=np.array([float(stop)]),
        prior_nc=np.zeros((1, N_STATES)),
        likelihood_nc=np.where(np.arange(N_STATES) == cn, 0.0, -n_targets)[None],
    )


def merge(pieces, *, against=0.0, chain_break=N_TARGETS, desert=N_TARGETS):
    """Merge pieces on targets 1 kb apart, with 5 Mb before the row `desert`. Gaps look normal by `against` nats."""
    rows = np.arange(N_TARGETS)
    start_t = 1000 * rows + 5_000_000 * (rows >= desert)

    def measure_gaps(sample, first, stop):
        likelihood_nc = np.full((len(sample), N_STATES), -against)
        likelihood_nc[:, 2] = 0
        n_targets = stop - first
        return IntervalSums(
            likelihood_nc=likelihood_nc, count=70.0 * n_targets, expected=100.0 * n_targets, targets=n_targets
        )

    return merge_segments(Segments.join(pieces), rows >= chain_break, start_t, start_t + 100, measure_gaps)


def extents(segments):
    return list(zip(segments.first, segments.stop, strict=True))


def test_joined_segment_sums_its_pieces_and_gaps():
    merged = merge([piece(10, 20), piece(22, 30, quality=30.0), piece(33, 40, quality=20.0)], against=1.0)
    assert extents(merged) == [(10, 40)]
    assert merged.targets[0] == 30
    assert merged.count[0] == 25 * 50 + 5 * 70
    assert merged.expected[0] == 30 * 100
    assert merged.quality[0] == STRONG + 30 + 20
    assert merged.start_quality[0] == 10
    assert merged.end_quality[0] == 40
    assert list(merged.likelihood_nc[0, 1:3]) == [-2, -25]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        pytest.param(piece(22, 32), {"against": 6.0}, id="a normal gap"),
        pytest.param(piece(31, 41), {}, id="a long gap"),
        pytest.param(piece(22, 32), {"chain_break": 21}, id="another chromosome"),
        pytest.param(piece(22, 32, sample=1), {}, id="another sample"),
        pytest.param(piece(22, 32, cn=0), {}, id="another copy number"),
        pytest.param(piece(22, 25, quality=WEAK), {}, id="a short weak piece"),
    ],
)
def test_pieces_stay_apart(right, options):
    assert len(extents(merge([piece(10, 20), right], **options))) == 2


@pytest.mark.parametrize(
    ("right", "options"),
    [
        pytest.param(piece(22, 32), {"against": 5.9}, id="a gap that barely objects"),
        pytest.param(piece(30, 40), {}, id="the longest gap"),
        pytest.param(piece(22, 32, quality=WEAK), {}, id="a long weak piece"),
        pytest.param(piece(22, 25, quality=WEAK), {"against": -7.0}, id="a weak piece that the gap supports"),
    ],
)
def test_pieces_are_joined(right, options):
    assert extents(merge([piece(10, 20), right], **options)) == [(10, right.stop[0])]


def test_only_a_tiny_gap_is_bridged_whatever_its_depth():
    assert extents(merge([piece(0, 50), piece(52, 102)], against=100.0)) == [(0, 102)]
    assert extents(merge([piece(0, 50), piece(53, 103)], against=100.0)) == [(0, 50), (53, 103)]


def test_only_a_long_event_crosses_a_gene_desert():
    assert extents(merge([piece(10, 20), piece(20, 23)], desert=20)) == [(10, 23)]
    assert extents(merge([piece(17, 20), piece(20, 23)], desert=20)) == [(17, 20), (20, 23)]


def test_one_join_allows_the_next():
    far_apart = [piece(22, 26), piece(36, 40)]
    assert len(extents(merge(far_apart))) == 2
    assert extents(merge([piece(0, 20), *far_apart])) == [(0, 40)]


def test_piece_of_another_copy_number_parts_an_event_only_if_it_is_confident():
    ends = [piece(10, 20), piece(24, 34)]
    assert extents(merge([*ends, piece(21, 23, cn=0, quality=WEAK)])) == [(10, 34)]
    assert extents(merge([*ends, piece(21, 23, cn=0)])) == [(10, 20), (21, 23), (24, 34)]


@pytest.mark.parametrize("seed", range(3))
def test_events_that_are_cut_at_random_and_shuffled_come_back_whole(seed):
    rng = np.random.default_rng(seed)
    events = [(sample, first, first + 200) for sample in range(4) for first in (50, 600)]
    pieces = []
    for sample, first, stop in events:
        holes = np.sort(rng.choice(np.arange(first + 10, stop - 10, 10), 6, replace=False))
        for low, high in zip([first, *(holes + rng.integers(0, 4, 6))], [*holes, stop], strict=True):
            pieces.append(piece(low, high, sample=sample))
    merged = merge([pieces[i] for i in rng.permutation(len(pieces))])
    assert list(zip(merged.sample, merged.first, merged.stop, strict=True)) == events
    assert (merged.targets == 200).all()
