"""The targets that each call's plot shows."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import Columns, spans, stretches

MAX_PLOT_POINTS = 1500  # a longer call shows every nth target
FLANK, LEAST_FLANK, GENE_FLANK = 8, 5, 30


@dataclass(frozen=True)
class Windows(Columns):
    low_j: np.ndarray
    step_j: np.ndarray
    points_j: np.ndarray

    def rows(self) -> np.ndarray:
        place = spans(np.zeros_like(self.points_j), self.points_j)
        return np.repeat(self.low_j, self.points_j) + place * np.repeat(self.step_j, self.points_j)


def choose_windows(
    first_j: np.ndarray, stop_j: np.ndarray, passes_j: np.ndarray, gene_t: np.ndarray, stretch_t: np.ndarray, room: int
) -> Windows:
    """For as many calls, from the first, as fit in `room` points.

    `gene_t` marks the targets that open a gene, and `stretch_t` those that open a contig or a region of another ploidy.
    """
    gene_low, gene_high = _enclosing(gene_t, first_j, stop_j)
    lowest, highest = _enclosing(stretch_t, first_j, stop_j)

    def around(low_j: np.ndarray, high_j: np.ndarray) -> Windows:
        margin_j = (stop_j - first_j) // 4
        low_j, high_j = np.minimum(low_j, first_j - margin_j), np.maximum(high_j, stop_j + margin_j)
        low_j, high_j = np.maximum(low_j, lowest), np.minimum(high_j, highest)
        step_j = -((low_j - high_j) // MAX_PLOT_POINTS)
        return Windows(low_j, step_j, -((low_j - high_j) // step_j))

    reach_j = np.where(passes_j, GENE_FLANK, FLANK)
    windows = around(
        gene_low.clip(first_j - reach_j, first_j - FLANK), gene_high.clip(stop_j + FLANK, stop_j + reach_j)
    )
    if windows.points_j.sum() > room:
        windows = around(first_j - LEAST_FLANK, stop_j + LEAST_FLANK)
    return windows[windows.points_j.cumsum() <= room]


def _enclosing(opens_t: np.ndarray, first_j: np.ndarray, stop_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts, stops = stretches(opens_t)
    return starts[np.searchsorted(starts, first_j, side="right") - 1], stops[np.searchsorted(stops, stop_j)]
