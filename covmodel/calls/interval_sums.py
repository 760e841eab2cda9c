"""One sample's evidence, summed over an interval."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import Columns, spans
from covmodel.data.evidence import EvidenceStore
from covmodel.data.waves import read_waves
from covmodel.hmm.emissions import N_STATES


@dataclass(frozen=True)
class IntervalSums(Columns):
    """Sums over the unmasked targets of each interval."""

    likelihood_nc: np.ndarray  # the log likelihood of each copy number, divided by the inflation of the sample's waves
    count: np.ndarray
    expected: np.ndarray  # at two copies
    targets: np.ndarray


def interval_sums(sample: np.ndarray, first: np.ndarray, stop: np.ndarray, *, store: EvidenceStore) -> IntervalSums:
    """Return the sums of each given sample over its own range of rows."""
    interval_of_cell = np.repeat(np.arange(len(first)), stop - first)
    totals = np.zeros((len(first), N_STATES + 3))
    if len(interval_of_cell):
        sample_of_cell = sample[interval_of_cell]
        cells = store.cells(spans(first, stop), sample_of_cell)
        logs_nc = cells.log_likelihoods(store.baseline("tail_s")[sample_of_cell])
        counted = cells.count_n >= 0
        np.add.at(
            totals, interval_of_cell, np.c_[logs_nc, cells.count_n * counted, cells.expected_n * counted, counted]
        )
    count, expected, targets = totals[:, N_STATES:].T
    likelihood_nc = totals[:, :N_STATES] / read_waves(store).inflation(sample, targets)[:, None]
    return IntervalSums(likelihood_nc=likelihood_nc, count=count, expected=expected, targets=targets.astype(np.int64))
