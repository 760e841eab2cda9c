"""Where events are planted, and what thinning does to the counts."""

import numpy as np
import pandas as pd
import pytest

from covmodel import cohort_from_array
from covmodel.validation.planting import choose_events, with_events
from tests.support.cohorts import Truth, layout


@pytest.mark.parametrize(
    ("kind", "ploidy", "inside", "outside"), [("DEL", 2, 0.5, 1), ("DEL", 1, 0.005, 1), ("DUP", 2, 1, 2 / 3)]
)
def test_thinning_leaves_the_events_share_of_reads(kind, ploidy, inside, outside):
    counts_ts = np.full((20, 2), 100_000)
    counts_ts[15, 0] = -1
    events = pd.DataFrame({"column": [1], "first": 4, "targets": 3, "ploidy": ploidy})
    with (
        cohort_from_array(counts_ts.clip(0), layout({"1": 20}), ["a", "b"]) as cohort,
        with_events(cohort, counts_ts, events, kind, np.random.default_rng(0)) as thinned,
    ):
        thinned_ts = thinned.store.read(np.arange(20))
    expected_ts = counts_ts * float(outside)
    expected_ts[4:7, 1] = 100_000 * inside
    expected_ts[15, 0] = 0
    assert thinned_ts[15, 0] < 0
    np.testing.assert_allclose(thinned_ts.clip(0), expected_ts, atol=800)


def test_events_avoid_unused_samples_own_cnvs_and_copies_that_cannot_be_doubled():
    truth = Truth({"1": 200, "2": 200, "X": 200}, 20)
    truth.copies[:100, 2] = 1
    result = truth.run()
    is_used_s = np.arange(20) > 0
    rng = np.random.default_rng(0)
    events = pd.concat([choose_events(result, is_used_s, "DUP", rng) for _ in range(20)])
    assert set(events["sample"]) == set(truth.names[1:])
    assert events.query("sample == 's2'")["first"].min() >= 100
    assert set(events.query("contig == 'X'")["column"] % 2) == {0}  # the women
    last = events["first"] + events["targets"] - 1
    assert (events["first"] // 10 == last // 10).all()  # within one gene
