"""What a plot needs from the evidence: some cells, and the spread of the cohort's copy ratios at their targets."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from covmodel.core.arrays import F32, changes, stretches
from covmodel.core.kernels import compiled, exp, opaque
from covmodel.data.evidence import STEPS_PER_LOG, EvidenceStore
from covmodel.data.findings import Findings
from covmodel.data.ratios import CopyRatios
from covmodel.hmm.stretch_power import count_quantiles

SPREAD = np.array([0.05, 0.25, 0.75, 0.95])  # the quantiles that bound the middle 90% and the middle 50%
SPREAD_DEVIATES = np.array([NormalDist().inv_cdf(share) for share in SPREAD])
MIN_OTHERS = 10  # by judgement: with fewer, the outer band would draw one other person's CNV
LOG_STEP = F32(1 / STEPS_PER_LOG["log_expected"])
TASK_CELLS = 16_000_000  # by judgement: reading them takes far longer than a task takes to start


@dataclass(frozen=True)
class PlottedCells:
    """The cells that were asked for, on axis j, each with the spread of the other samples at its target."""

    count_j: np.ndarray  # negative where the cell is masked
    expected_j: np.ndarray  # at the sample's normal ploidy
    spread_jn: np.ndarray  # the quantiles in SPREAD
    is_modelled_j: np.ndarray  # whether those are the model's, for a lack of other samples

    @property
    def ratio_j(self) -> np.ndarray:
        """The cells' copy ratios, with NaN where they are masked."""
        masked_j = np.full(len(self.count_j), np.nan)
        return np.divide(self.count_j, self.expected_j, out=masked_j, where=self.count_j >= 0)


def read_sample_cells(findings: Findings, rows: np.ndarray, column: int) -> PlottedCells:
    """Return one sample's cells in some sorted rows, with the spread of all others that did not fail."""
    return read_cells(findings.copy_ratios, rows, np.full(len(rows), column), np.flatnonzero(~findings.failed_s))


def read_sample_power(findings: Findings, rows: np.ndarray, column: int) -> np.ndarray:
    """Return one sample's power in some sorted rows, in percent or as NO_COPY."""
    return findings.evidence.read_power(rows, np.array([column]))[:, 0]


def rows_of_tasks(evidence: EvidenceStore) -> list[range]:
    """Cut all rows into ranges of whole chunks, each of which is worth a task."""
    counts = evidence.array("counts")
    n_targets, n_samples = counts.shape
    n_rows = counts.chunk_rows * max(1, TASK_CELLS // (counts.chunk_rows * n_samples))
    return [range(low, min(low + n_rows, n_targets)) for low in range(0, n_targets, n_rows)]


def read_cells(ratios: CopyRatios, row_j: np.ndarray, sample_j: np.ndarray, cohort: np.ndarray) -> PlottedCells:
    """Return the cells at any pairs of a row and a sample, with the spread of the others in the sorted `cohort`.

    Each chunk of the evidence is read once, and only if one of the cells lies in it.
    """
    counts = ratios.store.array("counts")
    log_expected = ratios.store.array("log_expected")
    region_t = ratios.region_t
    normal_rs = ratios.normal_rs
    # The evidence holds the expectation at two copies.
    to_normal_rs = F32(2) / normal_rs.take(cohort, axis=1).clip(1).astype(F32)

    by_row = np.argsort(row_j.astype(np.int32))
    opens_row = changes(row_j[by_row])
    row_t = row_j[by_row][opens_row]
    place_in_row_t = np.cumsum(opens_row) - 1  # of each cell, in the order `by_row`

    count_j = np.empty(len(row_j), np.int32)
    log_steps_j = np.empty(len(row_j), F32)
    spread_jn = np.empty((len(row_j), len(SPREAD)), F32)
    place_in_cohort_s = np.full(counts.shape[1], -1)
    place_in_cohort_s[cohort] = np.arange(len(cohort))
    lows, highs = stretches(changes(row_t // counts.chunk_rows))
    for low, high in zip(lows, highs, strict=True):
        rows = row_t[low:high]
        counts_ts = counts.read(rows)
        log_steps_ts = log_expected.read(rows)

        in_chunk = slice(*np.searchsorted(place_in_row_t, [low, high]))
        cells = by_row[in_chunk]
        flat_index = (place_in_row_t[in_chunk] - low) * counts.shape[1] + sample_j[cells]
        count_j[cells] = counts_ts.take(flat_index)
        log_steps_j[cells] = log_steps_ts.take(flat_index)

        ratio_ts = to_normal_rs.take(region_t[rows], axis=0)
        _scale_by_ratios(ratio_ts, counts_ts, log_steps_ts, cohort.astype(np.uint32), np.empty((2, len(cohort)), F32))
        spread_jn[cells] = _spread_of_others(
            ratio_ts, place_in_row_t[in_chunk] - low, place_in_cohort_s[sample_j[cells]]
        )

    normal_j = normal_rs[region_t[row_j], sample_j].astype(F32)
    expected_j = np.exp(log_steps_j * LOG_STEP) * normal_j / F32(2)
    is_modelled_j = np.isnan(spread_jn[:, 0]) & (count_j >= 0) & (normal_j > 0)
    dispersion_n = ratios.store.cells(row_j[is_modelled_j], sample_j[is_modelled_j]).dispersion_n
    expected_n = expected_j[is_modelled_j]
    spread_jn[is_modelled_j] = count_quantiles(expected_n, dispersion_n, SPREAD_DEVIATES) / expected_n[:, None]
    return PlottedCells(count_j=count_j, expected_j=expected_j, spread_jn=spread_jn, is_modelled_j=is_modelled_j)


@compiled
def _scale_by_ratios(
    values_ts: np.ndarray, counts_ts: np.ndarray, log_steps_ts: np.ndarray, cohort: np.ndarray, picked_2s: np.ndarray
) -> None:
    """Multiply each value by the count over the expectation of one of the cohort's samples."""
    for row in range(values_ts.shape[0]):
        t = opaque(row)
        # The samples are picked first, so that the second loop vectorizes.
        for s in range(len(cohort)):
            picked_2s[0, s] = counts_ts[t, cohort[s]]
            picked_2s[1, s] = log_steps_ts[t, cohort[s]]
        for s in range(len(cohort)):
            values_ts[t, s] *= picked_2s[0, s] * exp(picked_2s[1, s] * -LOG_STEP)


def _spread_of_others(ratio_ts: np.ndarray, row_j: np.ndarray, own_j: np.ndarray) -> np.ndarray:
    """Return the quantiles of a row's unmasked ratios without one of them, or NaN if too few are left.

    `own_j` is the column that each leaves out, or -1. The rows are sorted in place.
    """
    n_columns = ratio_ts.shape[1]
    if n_columns < MIN_OTHERS:
        return np.full((len(row_j), len(SPREAD)), np.nan)
    # Masked cells are negative, so they sort first.
    ratio_j = ratio_ts[row_j, own_j]
    ratio_j = np.where((own_j >= 0) & (ratio_j >= 0), ratio_j, np.inf)
    n_masked_j1 = np.count_nonzero(ratio_ts < 0, axis=1)[row_j, None]
    n_others_j1 = n_columns - n_masked_j1 - np.isfinite(ratio_j)[:, None]
    ratio_ts.sort(axis=1)
    place_jn = row_j[:, None] * n_columns + n_masked_j1 + np.rint(SPREAD * (n_others_j1 - 1)).astype(np.int64)
    place_jn += ratio_ts.take(place_jn, mode="clip") >= ratio_j[:, None]
    return np.where(n_others_j1 >= MIN_OTHERS, ratio_ts.take(place_jn, mode="clip"), np.nan)
