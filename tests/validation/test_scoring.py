"""The tables of a validation, on calls that are written out here."""

from types import SimpleNamespace

import pandas as pd
import pytest
from scipy.stats import binomtest

from covmodel.validation import scoring


def result_with(calls, statuses=("PASS", "PASS")):
    """Return a stand-in for a result of the samples a and b. A call is a sample, a start and a copy number."""
    table = pd.DataFrame(calls, columns=["sample", "start", "cn"])
    table = table.assign(contig="1", end=table["start"] + 99, type="DEL", quality=50.0, genes="", filter="PASS")
    return SimpleNamespace(calls=table, samples=pd.DataFrame({"sample": ["a", "b"], "status": statuses}))


@pytest.mark.parametrize(("n_found", "n_events"), [(0, 7), (3, 10), (40, 40), (1, 1)])
def test_the_interval_is_wilsons(n_found, n_events):
    low, high = scoring.wilson_interval(pd.Series([n_found / n_events]), pd.Series([n_events]))
    expected = binomtest(n_found, n_events).proportion_ci(method="wilson")
    assert low.item() == pytest.approx(expected.low, abs=1e-4)
    assert high.item() == pytest.approx(expected.high, abs=1e-4)


def test_sensitivity_is_counted_by_size_and_gene():
    planted = pd.DataFrame(
        {"type": "DEL", "targets": [1, 3, 4, 10], "gene": ["A", "A", "B", ""], "found": [False, True, False, True]}
    )
    table = scoring.sensitivity_table(planted, known=None)
    assert table[["by", "group", "events", "found"]].to_numpy().tolist() == [
        ["all", "", 4, 2],
        ["targets", "1", 1, 0],
        ["targets", "3 to 4", 2, 1],
        ["targets", "5 to 10", 1, 1],
        ["gene", "A", 2, 1],
        ["gene", "B", 1, 0],
    ]


def test_replicates_agree_where_their_calls_overlap():
    result = result_with([("a", 100, 1), ("a", 500, 1), ("b", 199, 1), ("b", 600, 1)])
    (row,) = scoring.replicate_table(result, [("a", "b")]).itertuples()
    assert (row.calls, row.in_both, row.agreement) == (4, 2, 0.5)


def test_every_kind_of_change_is_listed():
    before = result_with([("a", 100, 1), ("a", 500, 1), ("a", 900, 1)])
    after = result_with([("a", 110, 1), ("a", 500, 0), ("b", 900, 1)], statuses=("PASS", "noisy"))
    table = scoring.change_table(before, after)
    assert list(table["change"]) == ["lost", "gained", "other copy number", "status: PASS to noisy"]
    assert list(table["sample"]) == ["a", "b", "a", "b"]
    assert list(table["start"].dropna()) == [900, 900, 500]
