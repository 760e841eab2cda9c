"""Overlap, against a comparison of every pair."""

import numpy as np
import pandas as pd
import pytest

from covmodel.genome.intervals import IntervalIndex, overlaps
from covmodel.genome.target_index import TargetIndex


def random_intervals(rng, size, contigs):
    start = rng.integers(1, 300, size)
    end = start + rng.choice([0, 3, 20, 150], size)
    return pd.DataFrame(
        {"contig": rng.choice(contigs, size), "start": start, "end": end, "sample": rng.choice(["a", "b"], size)}
    )


@pytest.mark.parametrize("same", [(), ("sample",)])
@pytest.mark.parametrize(("seed", "n_left", "n_right"), [(0, 40, 60), (1, 60, 5), (2, 0, 5), (3, 5, 0)])
def test_pairs_are_those_that_share_a_base_however_contigs_are_spelt(seed, n_left, n_right, same):
    rng = np.random.default_rng(seed)
    left = random_intervals(rng, n_left, ["1", "X", "7"])
    right = random_intervals(rng, n_right, ["chr1", "chrX", "chr2"])
    expected = [
        (a.Index, b.Index)
        for a in left.itertuples()
        for b in right.sort_values("start", kind="stable").itertuples()
        if f"chr{a.contig}" == b.contig and a.start <= b.end and b.start <= a.end and (not same or a.sample == b.sample)
    ]
    assert list(zip(*overlaps(left, right, same), strict=True)) == expected


def test_a_query_touches_an_interval_only_if_they_share_a_base():
    index = IntervalIndex(np.array([30, 10, 12]), np.array([40, 20, 13]))
    bases = np.arange(1, 50)
    assert bases[index.touches(bases, bases)].tolist() == [*range(10, 21), *range(30, 41)]


def test_an_interval_covers_the_targets_whose_middle_it_holds_or_else_those_that_it_touches():
    index = TargetIndex(pd.DataFrame({"contig": "1", "start": [100, 300, 500], "end": [200, 400, 600]}))
    first, stop = index.rows(pd.DataFrame({"contig": "chr1", "start": [190, 190, 210], "end": [510, 310, 290]}))
    assert list(zip(first, stop, strict=True)) == [(1, 2), (0, 2), (1, 1)]
