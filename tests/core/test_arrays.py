"""Stretches and spans of arrays, and records whose fields are arrays."""

from dataclasses import dataclass

import numpy as np
import pytest

from covmodel.core.arrays import Columns, changes, spans, stretches


@dataclass(frozen=True)
class Table(Columns):
    number: np.ndarray
    absent: np.ndarray | None = None


def test_spans_join_the_ranges_and_pass_over_empty_ones():
    assert spans(np.array([2, 5, 7]), np.array([4, 5, 10])).tolist() == [2, 3, 7, 8, 9]


@pytest.mark.parametrize(
    ("opens", "starts", "stops"), [([], [], []), ([0, 0, 1], [0, 2], [2, 3]), ([1, 1], [0, 1], [1, 2])]
)
def test_the_first_element_always_opens_a_stretch(opens, starts, stops):
    found_starts, found_stops = stretches(np.array(opens, bool))
    assert found_starts.tolist() == starts
    assert found_stops.tolist() == stops


def test_a_change_in_any_key_counts():
    assert changes(np.array([1, 1, 1, 2]), np.array([5, 5, 6, 6])).tolist() == [True, False, True, True]


def test_columns_are_cut_and_joined_together():
    table = Table(number=np.arange(5))
    joined = Table.join([table[3:], table[:1]])
    assert joined.number.tolist() == [3, 4, 0]
    assert joined.absent is None
