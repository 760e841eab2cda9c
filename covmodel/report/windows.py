"""The targets that each call's plot shows."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import Columns, spans, stretches

MAX_PLOT_POINTS = 1500  # about one for each pixel; a longer call shows every nth target
# The targets on each side of a call, by judgement.
USUAL_FLANK = 8
MAX_FLANK_WITHIN_GENE = 30  # a PASS call shows the rest of its gene, up to this
CRAMPED_FLANK = 5  # where the page has no room for the above


@dataclass(frozen=True)
class Windows(Columns):
    """For each plot, its first row of the targets, the step from one of its rows to the next, and their number."""

    low_j: np.ndarray
    step_j: np.ndarray
    points_j: np.ndarray

    def rows(self) -> np.ndarray:
        """Return the rows of all plots, end to end."""
        place_in_plot = spans(np.zeros_like(self.points_j), self.points_j)
        return np.repeat(self.low_j, self.points_j) + place_in_plot * np.repeat(self.step_j, self.points_j)

    def distinct_rows(self, n_targets: int) -> np.ndarray:
        """Return the sorted rows that any plot shows. Only a plot that skips rows has to list its own."""
        whole = self[self.step_j == 1]
        opened_t = np.bincount(whole.low_j, minlength=n_targets + 1)
        closed_t = np.bincount(whole.low_j + whole.points_j, minlength=n_targets + 1)
        is_shown_t = np.cumsum(opened_t - closed_t) > 0
        is_shown_t[self[self.step_j > 1].rows()] = True
        return np.flatnonzero(is_shown_t)


def choose_windows(
    first_j: np.ndarray,
    stop_j: np.ndarray,
    passes_j: np.ndarray,
    opens_gene_t: np.ndarray,
    opens_region_t: np.ndarray,
    max_points: int,
) -> Windows:
    """Return the windows of as many calls, from the first, as fit in `max_points`.

    `opens_region_t` marks the targets that open a contig or a region of another ploidy. No window crosses those.
    """
    gene_first_j, gene_stop_j = _enclosing_stretches(opens_gene_t, first_j, stop_j)
    region_first_j, region_stop_j = _enclosing_stretches(opens_region_t, first_j, stop_j)

    def windows_between(low_j: np.ndarray, high_j: np.ndarray) -> Windows:
        # A long call gets at least a quarter of its length on each side.
        margin_j = (stop_j - first_j) // 4
        low_j = np.maximum(np.minimum(low_j, first_j - margin_j), region_first_j)
        high_j = np.minimum(np.maximum(high_j, stop_j + margin_j), region_stop_j)
        step_j = _divide_rounding_up(high_j - low_j, MAX_PLOT_POINTS)
        return Windows(low_j=low_j, step_j=step_j, points_j=_divide_rounding_up(high_j - low_j, step_j))

    max_flank_j = np.where(passes_j, MAX_FLANK_WITHIN_GENE, USUAL_FLANK)
    windows = windows_between(
        gene_first_j.clip(first_j - max_flank_j, first_j - USUAL_FLANK),
        gene_stop_j.clip(stop_j + USUAL_FLANK, stop_j + max_flank_j),
    )
    if windows.points_j.sum() > max_points:
        windows = windows_between(first_j - CRAMPED_FLANK, stop_j + CRAMPED_FLANK)
    return windows[windows.points_j.cumsum() <= max_points]


def _enclosing_stretches(opens_t: np.ndarray, first_j: np.ndarray, stop_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each range of rows, widened to whole stretches."""
    starts, stops = stretches(opens_t)
    return starts[np.searchsorted(starts, first_j, side="right") - 1], stops[np.searchsorted(stops, stop_j)]


def _divide_rounding_up(dividend: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    return (dividend + divisor - 1) // divisor
