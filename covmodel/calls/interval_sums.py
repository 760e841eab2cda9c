"""One sample's evidence, summed over an interval."""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.pool import Pool
from covmodel.core.arrays import Columns, changes, spans, stretches
from covmodel.data.evidence import EvidenceStore
from covmodel.data.waves import read_waves
from covmodel.hmm.emissions import N_STATES

# Both bound a task, and are by judgement.
CHUNKS_PER_TASK = 8
CELLS_PER_TASK = 500_000


@dataclass(frozen=True)
class IntervalSums(Columns):
    """Sums over the unmasked targets of each interval."""

    likelihood_nc: np.ndarray  # the log likelihood of each copy number, divided by the inflation of the sample's waves
    count: np.ndarray
    expected: np.ndarray  # at two copies
    targets: np.ndarray


def pooled_interval_sums(
    pool: Pool, sample: np.ndarray, first: np.ndarray, stop: np.ndarray, *, store: EvidenceStore
) -> IntervalSums:
    """Return the `interval_sums` of one or more intervals. Each worker takes some that lie near one another."""
    order = np.argsort(first, kind="stable")
    chunk_n = first[order] // store.array("counts").chunk_rows
    lows, _ = stretches(changes(chunk_n // CHUNKS_PER_TASK, np.cumsum((stop - first)[order]) // CELLS_PER_TASK))
    tasks = [
        pool.submit(interval_sums, sample[own], first[own], stop[own], store=store) for own in np.split(order, lows[1:])
    ]
    return IntervalSums.join(pool.gather(tasks))[np.argsort(order)]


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
