"""The points of all the page's plots. The workers read them, each from its own chunks of the evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import Columns, spans
from covmodel.data.ratios import CopyRatios
from covmodel.report.cells import MIN_OTHERS, read_cells, rows_of_tasks
from covmodel.report.windows import Windows

# A quantile of the cohort's ratios takes one byte. Steps of 1/64 reach to just under 4, where the plots end.
SPREAD_STEPS = 64
NO_SPREAD = 255


@dataclass(frozen=True)
class _Plots(Columns):
    """Some plots, each with its sample, and with the place of its first point among those of all plots."""

    windows: Windows
    sample_j: np.ndarray
    parent_j2: np.ndarray
    offset_j: np.ndarray


@dataclass(frozen=True)
class _Points(Columns):
    """The points in some rows, on axis n, each with the spread of the other samples there."""

    place_n: np.ndarray  # among the points of all plots
    count_n: np.ndarray
    expected_n: np.ndarray
    spread_n4: np.ndarray
    parent_n2: np.ndarray  # the ratios of the father and the mother, in the same steps


def read_points(
    pool: Pool, ratios: CopyRatios, windows: Windows, sample_j: np.ndarray, parent_j2: np.ndarray, cohort: np.ndarray
) -> Future:
    """Return the future of the plots' points, and of the spread of the samples in `cohort`, as the page has them."""
    plots = _Plots(
        windows=windows, sample_j=sample_j, parent_j2=parent_j2, offset_j=windows.points_j.cumsum() - windows.points_j
    )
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
    parent_n2 = np.repeat(plots.parent_j2, points_j, axis=0)[kept]
    point, role = np.nonzero(parent_n2 >= 0)
    ratio_n2 = np.full(parent_n2.shape, np.nan, np.float32)
    if len(point):
        ratio_n2[point, role] = read_cells(ratios, row_n[kept][point], parent_n2[point, role], cohort[:0]).ratio_j
    return _Points(
        place_n=spans(plots.offset_j, plots.offset_j + points_j)[kept].astype(np.int32),
        count_n=cells.count_j,
        expected_n=cells.expected_j,
        spread_n4=_as_bytes(cells.spread_jn),
        parent_n2=_as_bytes(ratio_n2),
    )


def _as_bytes(ratios: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.rint(ratios * SPREAD_STEPS).clip(0, NO_SPREAD - 1), nan=NO_SPREAD).astype(np.uint8)


def _join(*parts: _Points) -> dict[str, Any]:
    points = _Points.join(parts)
    order = np.empty(len(points.place_n), np.int32)
    order[points.place_n] = np.arange(len(order))
    points = points.apply(lambda column: column.take(order, axis=0))
    return {
        "count": points.count_n,
        "expected": points.expected_n,
        "spread": points.spread_n4,
        "parents": points.parent_n2 if (points.parent_n2 != NO_SPREAD).any() else None,
        "spread_steps": SPREAD_STEPS,
        "no_spread": NO_SPREAD,
        "min_others": MIN_OTHERS,
    }
