"""Plant CNVs at random, and match them with calls."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from covmodel.genome.intervals import overlaps

# All of these are set by judgement.
MAX_EVENTS = 5_000_000  # in a cohort, by default, since the truth is held in memory
MIN_EVENTS_PER_SAMPLE = 2  # by default, so that a small panel has some to find
MAX_EVENT_BINS = 1000  # a megabase
MAX_EVENT_EXONS = 10  # longer events are easy to find
EVENT_MARGIN = 10  # neutral targets between two events of a sample, so that they are called apart
COPY_CHANGE_CHANCES = {-2: 0.05, -1: 0.45, 1: 0.45, 2: 0.05}

PloidyAt = Callable[[np.ndarray, np.ndarray], np.ndarray]  # is given the rows and the columns of some cells


def plant_events(
    stretch_t: np.ndarray, ploidy_at: PloidyAt, n_samples: int, per_sample: int, tiled: bool, rng: np.random.Generator
) -> pd.DataFrame:
    """Choose events that each stay within one stretch of targets, such as a gene, and lie apart within a sample.

    Parameters
    ----------
    stretch_t
        The number of each target's stretch, which never falls from one target to the next.
    ploidy_at
        Gives the normal copy number of some cells. An event that would start where it is 0 is dropped.
    n_samples
        The number of samples.
    per_sample
        The number of events that are tried in each sample.
    tiled
        Whether the targets are bins, whose events are longer than those of exons.
    rng
        The source of random numbers.

    Returns
    -------
    DataFrame
        A row for each event, sorted by sample and place: its sample's `column`, its `first` row, its number of
        `targets`, its `cn` and its `type`.
    """
    column_n = np.repeat(np.arange(n_samples), per_sample)
    n_events = len(column_n)
    first_n = rng.integers(len(stretch_t), size=n_events)
    length_n = _draw_lengths(n_events, tiled, rng)

    # An event that would leave its stretch is moved back, and shortened if that is not enough.
    stretch_first_n = np.searchsorted(stretch_t, stretch_t[first_n])
    stretch_stop_n = np.searchsorted(stretch_t, stretch_t[first_n], side="right")
    length_n = np.minimum(length_n, stretch_stop_n - stretch_first_n)
    first_n = np.minimum(first_n, stretch_stop_n - length_n)

    ploidy_n = ploidy_at(first_n, column_n)
    change_n = rng.choice(list(COPY_CHANGE_CHANCES), n_events, p=list(COPY_CHANGE_CHANCES.values()))
    cn_n = np.maximum(ploidy_n + change_n, 0)
    type_n = np.where(cn_n < ploidy_n, "DEL", "DUP")
    events = pd.DataFrame({"column": column_n, "first": first_n, "targets": length_n, "cn": cn_n, "type": type_n})
    return _spaced_out(events[ploidy_n > 0])


def _draw_lengths(n_events: int, tiled: bool, rng: np.random.Generator) -> np.ndarray:
    """Return numbers of targets, which are uniform for exons, and uniform in the logarithm for bins."""
    if tiled:
        return np.rint(MAX_EVENT_BINS ** rng.random(n_events)).astype(int)
    return rng.integers(1, MAX_EVENT_EXONS + 1, n_events)


def _spaced_out(events: pd.DataFrame) -> pd.DataFrame:
    """Sort the events, and drop each one that comes too near to an earlier one of its sample."""
    events = events.sort_values(["column", "first"])
    stop = events["first"] + events["targets"]
    reach = stop.groupby(events["column"]).cummax()
    earlier_reach = reach.groupby(events["column"]).shift(fill_value=-EVENT_MARGIN)
    return events[events["first"] >= earlier_reach + EVENT_MARGIN].reset_index(drop=True)


class PlantedEvents:
    """The events that `plant_events` chose, indexed so that those in some rows are found quickly."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        by_first = table.sort_values("first")
        self._column_n = by_first["column"].to_numpy(int)
        self._first_n = by_first["first"].to_numpy(int)
        self._stop_n = self._first_n + by_first["targets"].to_numpy(int)
        self._cn_n = by_first["cn"].to_numpy(int)

    def apply(self, copies_ts: np.ndarray, rows: range) -> None:
        """Write the events' copy numbers into `copies_ts`, which holds the given rows."""
        low = np.searchsorted(self._first_n, rows.start - MAX_EVENT_BINS)  # no event is longer
        high = np.searchsorted(self._first_n, rows.stop)
        for event in low + np.flatnonzero(self._stop_n[low:high] > rows.start):
            first = max(self._first_n[event] - rows.start, 0)
            stop = self._stop_n[event] - rows.start
            copies_ts[first:stop, self._column_n[event]] = self._cn_n[event]


def overlapping(truth: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each true event and each call of its sample and type that shares a base with it.

    The columns `event` and `call` hold their labels in the two tables' indexes. The other columns of both follow, and
    a call's has the suffix `_called` if the event has one of that name.
    """
    event_n, call_n = overlaps(truth, calls, same=("sample", "type"))
    paired_events = truth.iloc[event_n].reset_index(names="event")
    paired_calls = calls.iloc[call_n].reset_index(names="call").drop(columns=["sample", "contig", "type"])
    return paired_events.merge(paired_calls, left_index=True, right_index=True, suffixes=("", "_called"))
