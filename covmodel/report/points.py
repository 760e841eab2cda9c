"""The points of all the page's plots. The workers read them, each from its own chunks of the evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import F32, Columns, Sized, spans
from covmodel.data.ratios import CopyRatios
from covmodel.report.cells import read_cells, rows_of_tasks
from covmodel.report.windows import Windows

# A quantile of the cohort's ratios takes one byte. Steps of 1/64 reach to just under 4, where the plots end.
SPREAD_STEPS = 64
NO_SPREAD = 255


@dataclass(frozen=True)
class _Plots(Columns):
    """Some plots, each with its sample, and with the place of its first point among those of all plots."""

    windows: Windows
    sample_j: np.ndarray
    offset_j: np.ndarray


@dataclass(frozen=True)
class _Points(Sized):
    """The points in some rows, on axis n, and the spread of the cohort in each of those rows that has a point."""

    place_n: np.ndarray  # among the points of all plots
    count_n: np.ndarray
    expected_n: np.ndarray
    spread_tn: np.ndarray


def read_points(pool: Pool, ratios: CopyRatios, windows: Windows, sample_j: np.ndarray, cohort: np.ndarray) -> Future:
    """Return the future of the plots' points, and of the spread of the samples in `cohort`, as the page has them."""
    plots = _Plots(windows=windows, sample_j=sample_j, offset_j=windows.points_j.cumsum() - windows.points_j)
    high_j = windows.low_j + windows.points_j * windows.step_j
    sent = pool.share(ratios)
    parts = []
    for rows in rows_of_tasks(ratios.store):
        own = plots[np.flatnonzero((windows.low_j < rows.stop) & (high_j > rows.start))]
        parts.append(pool.submit(_read_part, own, rows, cohort, ratios=sent))
    return pool.submit(_join, *parts)


def _read_part(plots: _Plots, rows: range, cohort: np.ndarray, *, ratios: CopyRatios) -> _Points:
    points_j = plots.windows.points_j
    row_n = plots.windows.rows()
    kept = np.flatnonzero((row_n >= rows.start) & (row_n < rows.stop))
    cells = read_cells(ratios, row_n[kept], np.repeat(plots.sample_j, points_j)[kept], cohort)
    steps_tn = np.rint(cells.spread_tn * SPREAD_STEPS).clip(0, NO_SPREAD - 1)
    return _Points(
        place_n=spans(plots.offset_j, plots.offset_j + points_j)[kept].astype(np.int32),
        count_n=cells.count_j,
        expected_n=cells.expected_j,
        spread_tn=np.nan_to_num(steps_tn, nan=NO_SPREAD).astype(np.uint8),
    )


def _join(*parts: _Points) -> dict[str, Any]:
    n_points = sum(len(part.place_n) for part in parts)
    count_n = np.empty(n_points, np.int32)
    expected_n = np.empty(n_points, F32)
    for part in parts:
        count_n[part.place_n] = part.count_n
        expected_n[part.place_n] = part.expected_n
    return {
        "count": count_n,
        "expected": expected_n,
        "spread": np.concatenate([part.spread_tn for part in parts]),
        "spread_steps": SPREAD_STEPS,
        "no_spread": NO_SPREAD,
    }
