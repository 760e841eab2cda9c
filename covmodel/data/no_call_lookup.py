"""What the writers ask of a cohort's no-calls."""

import numpy as np

from covmodel.core.arrays import spans
from covmodel.data.no_calls import EVERY_SAMPLE, NoCalls, Reason


def on_one_axis(sample: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return places on an axis where each sample's rows follow those of the sample before it."""
    return (np.asarray(sample, np.int64) << 32) + row


def touches(no_calls: NoCalls, sample: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Tell for each sample's stretch whether any of it lies in a no-call. The arguments broadcast."""
    firsts = np.sort(on_one_axis(no_calls.sample, no_calls.first))
    stops = np.sort(on_one_axis(no_calls.sample, no_calls.stop))

    def count_overlapping(owner: np.ndarray) -> np.ndarray:
        begun = np.searchsorted(firsts, on_one_axis(owner, stop))
        ended = np.searchsorted(stops, on_one_axis(owner, first), side="right")
        return begun - ended

    return (count_overlapping(sample) + count_overlapping(np.array(EVERY_SAMPLE)) > 0) & (stop > first)


def reasons_of_targets(no_calls: NoCalls, sample: int, n_targets: int) -> np.ndarray:
    """Return for each target why one sample has no call there, or `Reason.NONE`."""
    own = no_calls[np.isin(no_calls.sample, [sample, EVERY_SAMPLE])]
    reason_t = np.full(n_targets, Reason.NONE, np.int8)
    reason_t[spans(own.first, own.stop)] = np.repeat(own.reason, own.stop - own.first)
    return reason_t


def reasons_of_intervals(no_calls: NoCalls, first_j: np.ndarray, stop_j: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return for each interval, and each sample in `columns`, the reason of the no-calls that hold half of it."""
    reason_js = np.full((len(first_j), len(columns)), Reason.NONE, np.int8)
    for reason, own in no_calls.by_reason().items():
        of_anyone = NoCalls.of(reason, sample=EVERY_SAMPLE, first=own.first, stop=own.stop)
        near = np.flatnonzero(touches(of_anyone, np.array(EVERY_SAMPLE), first_j, stop_j))
        is_covered_js = own.covers(columns, first_j[near, None], stop_j[near, None])
        reason_js[near] = np.where(is_covered_js, np.int8(reason), reason_js[near])
    return reason_js
