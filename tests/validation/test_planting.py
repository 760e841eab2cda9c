"""Where events are planted, and what thinning does to the counts."""

import numpy as np
import pandas as pd
import pytest

from covmodel import cohort_from_array, read_cohort
from covmodel.blocks import store
from covmodel.blocks.pool import Pool
from covmodel.validation import thinning
from covmodel.validation.planting import choose_events
from tests.support.cohorts import Truth, layout


@pytest.fixture
def stripes_of_five_rows(monkeypatch):
    """Cut a matrix of two samples so finely that events cross stripes."""
    monkeypatch.setattr(store, "COMPRESSED_CHUNK_CELLS", 10)
    monkeypatch.setattr(thinning, "STRIPE_CELLS", 10)


def thin(cohort, kind, ploidy=2, threads=1):
    """Return all counts after an event was planted in the second sample, on its selected targets 4 to 6."""
    events = pd.DataFrame({"column": [1], "first": 4, "targets": 3, "ploidy": ploidy})
    with thinning.with_events(cohort, events, kind, np.random.default_rng(0), Pool(None, threads)) as thinned:
        assert thinned.store.shape == cohort.store.shape
        return thinned.widened().store.read(np.arange(20))


@pytest.mark.parametrize(
    ("kind", "ploidy", "inside", "outside"), [("DEL", 2, 0.5, 1), ("DEL", 1, 0.005, 1), ("DUP", 2, 1, 2 / 3)]
)
def test_thinning_leaves_the_events_share_of_reads(stripes_of_five_rows, kind, ploidy, inside, outside):
    counts_ts = np.full((20, 2), 100_000.0)
    counts_ts[15, 0] = np.nan
    with cohort_from_array(counts_ts, layout({"1": 20}), ["a", "b"]) as cohort:
        thinned_ts = thin(cohort, kind, ploidy)
    expected_ts = counts_ts * outside
    expected_ts[4:7, 1] = 100_000 * inside
    expected_ts[15, 0] = 0
    assert thinned_ts[15, 0] < 0
    np.testing.assert_allclose(thinned_ts.clip(0), expected_ts, atol=800)


def test_each_stripe_is_read_alone_and_draws_its_own_reads_on_any_thread(stripes_of_five_rows, monkeypatch):
    n_rows_read = []

    def count_rows(self, rows):
        n_rows_read.append(len(rows))
        return read(self, rows)

    with cohort_from_array(np.full((20, 2), 100_000), layout({"1": 20}), ["a", "b"]) as cohort:
        read = type(cohort.store).read
        monkeypatch.setattr(type(cohort.store), "read", count_rows)
        thinned_ts = thin(cohort, "DUP")
        assert n_rows_read[:4] == [5, 5, 5, 5]
        np.testing.assert_array_equal(thin(cohort, "DUP", threads=3), thinned_ts)
    assert (thinned_ts[10:15] != thinned_ts[15:]).any()


def test_events_count_their_places_among_the_selected_targets(stripes_of_five_rows, tmp_path):
    layout({"1": 8, "2": 12}).assign(a=1000, b=1000, c=5).to_csv(tmp_path / "counts.tsv", sep="\t", index=False)
    with read_cohort(tmp_path / "counts.tsv", regions=["2"], exclude_samples=["c"]) as cohort:
        thinned_ts = thin(cohort, "DEL")
    assert np.argwhere(thinned_ts != 1000).tolist() == [[12, 1], [13, 1], [14, 1]]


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
