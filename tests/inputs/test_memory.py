"""Cohorts from a DataFrame or an array."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.inputs.cohort import cohort_from_array, cohort_from_frame, read_cohort
from tests.support.inputs import HEADER, contents, counts_of, write_file

ROWS = st.tuples(
    st.sampled_from(["1", "10", "X"]),
    st.integers(1, 2),
    st.integers(2, 3),
    st.sampled_from(["", "a"]),
    *[st.integers(0, 2) | st.just(limits.MAX_COUNT)] * 2,
)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(ROWS, min_size=1, max_size=30), st.randoms(use_true_random=False))
def test_rows_survive_and_neither_order_nor_source_matters(tmp_path_factory, rows, random):
    frame = pd.DataFrame(rows, columns=HEADER.split())
    shuffled = "".join("\t".join(map(str, row)) + "\n" for row in random.sample(rows, len(rows)))
    path = write_file(tmp_path_factory.mktemp("rows"), HEADER + shuffled)
    expected = contents(read_cohort(path))
    targets, _, counts = expected
    assert sorted((*target, *row) for target, row in zip(targets, counts, strict=True)) == sorted(rows)
    assert contents(cohort_from_frame(frame)) == expected
    assert contents(cohort_from_array(frame[["A", "B"]].to_numpy(), frame.iloc[:, :4], ["A", "B"])) == expected


def test_frame_with_annotations_no_calls_and_sex():
    frame = pd.DataFrame(
        {"contig": [2, 1], "start": [1.0, 5.0], "end": 9, "gc": [0.3, None], 7: [1.0, np.nan], "B": pd.array([None, 4])}
    )
    cohort = cohort_from_frame(frame, sex={7: "female", "B": None})
    assert contents(cohort) == ([["1", 5, 9, ""], ["2", 1, 9, ""]], ["7", "B"], [[MISSING, 4], [1, MISSING]])
    np.testing.assert_array_equal(cohort.targets["gc"], [np.nan, 0.3])
    assert cohort.samples["declared_sex"].tolist() == ["XX", "unknown"]


@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "negative"), (2.5, "whole"), (np.inf, "limit"), (2**40, "limit"), ("x", "not a number")]
)
def test_frames_and_arrays_are_checked_like_files(value, cause):
    targets = pd.DataFrame({"contig": "1", "start": [1, 5], "end": 9})
    with pytest.raises(InputError, match=f"DataFrame, row 1: the count of sample 'B'.*{cause}"):
        cohort_from_frame(targets.assign(A=1, B=[2, value]))
    with pytest.raises(InputError, match=f"array, row 1: the count of sample 'B'.*{cause}"):
        cohort_from_array(np.array([[1, 2], [1, value]]), targets, ["A", "B"])


def test_array_shape_names_and_mask():
    targets = pd.DataFrame({"contig": "1", "start": [1, 5], "end": 9})
    masked = np.ma.masked_equal([[1, 2], [3, 4]], 3)
    assert counts_of(cohort_from_array(masked, targets, ["gc", "end"])).tolist() == [[1, 2], [MISSING, 4]]
    with pytest.raises(InputError, match=r"shape \(2, 2\)"):
        cohort_from_array(masked, targets, ["A"])
    with pytest.raises(InputError, match="repeated"):
        cohort_from_array(masked, targets, ["A", "A"])
    with pytest.raises(InputError, match="no targets"):
        cohort_from_array(masked[:0], targets[:0], ["A", "B"])
