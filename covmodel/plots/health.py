"""The plots of a run's health, which also stand at the top of the report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogFormatter, MaxNLocator

from covmodel.data.findings import PASS, Findings
from covmodel.errors import InputError
from covmodel.plots.style import BLIND, INK, QUIET, TYPE_COLOURS, VERBATIM, given_or_new_axes
from covmodel.report.health import sample_health

HEALTH_PLOT_INCHES = (4.5, 3.5)
MAX_NAMED_SAMPLES = 10  # more names would cover the points
MARKERS: dict[str, dict[str, Any]] = {
    "passed": {"marker": "o", "color": "#5b7c99", "alpha": 0.6, "linewidths": 0, "s": 22},
    "flagged": {"marker": "^", "color": BLIND},
    "failed": {"marker": "x", "color": TYPE_COLOURS["DEL"]},
}
LABELS = {
    "factor1": "Factor 1",
    "factor2": "Factor 2",
    "depth": "Depth, reads per target",
    "noise": "Noise of the log ratios",
    "X": "Copies of X",
    "Y": "Copies of Y",
}


def plot_convergence(result: Findings, ax: Axes | None = None) -> Axes:
    """Draw how far each sweep moved the fit, against the tolerance.

    Parameters
    ----------
    result
        What the run found.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if "batches" in result.run:
        raise InputError("A merged result has no fit of its own. Draw the convergence of one of its batches.")
    ax = given_or_new_axes(ax, HEALTH_PLOT_INCHES)
    changes = np.array([sweep["change"] for sweep in result.run["sweeps"]], np.float64)
    ax.plot(np.arange(len(changes)) + 1, changes, "o-", color=INK, markersize=4)
    ax.axhline(result.run["options"]["tolerance"], color=QUIET, linestyle="--", label="tolerance")
    title = "Converged" if result.run["converged"] else "Not converged"
    ax.set(title=title, xlabel="Sweep", ylabel="Step, in units of noise", yscale="log")
    _label_plainly(ax.yaxis)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def plot_factors(result: Findings, ax: Axes | None = None) -> Axes:
    """Draw the samples on the two strongest bias factors. Samples that were processed alike form clusters.

    If the fit has only one factor, it is drawn against depth.

    Parameters
    ----------
    result
        What the run found.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    health = sample_health(result)
    y = "factor2" if health["factor2"].notna().any() else "depth"
    return _scatter(health, "factor1", y, "Bias factors", ax)


def plot_noise(result: Findings, ax: Axes | None = None) -> Axes:
    """Draw each sample's depth against its noise.

    Parameters
    ----------
    result
        What the run found.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _scatter(sample_health(result), "depth", "noise", "Depth against noise", ax)


def plot_sex(result: Findings, ax: Axes | None = None) -> Axes:
    """Draw each sample's measured copies of X against those of Y.

    If only one of the two was measured, it is drawn against depth.

    Parameters
    ----------
    result
        What the run found.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    health = sample_health(result)
    measured = [chromosome for chromosome in ("X", "Y") if health[chromosome].notna().any()]
    title = "Sex chromosomes"
    if len(measured) == 2:
        return _scatter(health, "X", "Y", title, ax)
    if measured:
        return _scatter(health, measured[0], "depth", title, ax)
    return _scatter(health, "depth", "X", title, ax)  # this has no points, and says so


def _scatter(health: pd.DataFrame, x: str, y: str, title: str, ax: Axes | None) -> Axes:
    """Draw two columns of `sample_health`, and name the samples that did not pass if they are few."""
    ax = given_or_new_axes(ax, HEALTH_PLOT_INCHES)
    ax.set(title=title, xlabel=LABELS[x], ylabel=LABELS[y])
    shown = health.dropna(subset=[x, y])
    if shown.empty:
        ax.text(0.5, 0.5, "Not measured in this run", ha="center", color=QUIET, transform=ax.transAxes)
        return ax

    if _suits_log_scale(shown[x]):
        ax.set_xscale("log")
        _label_plainly(ax.xaxis)
    if _suits_log_scale(shown[y]):
        ax.set_yscale("log")
        _label_plainly(ax.yaxis)

    standing_s = np.select([shown["failed"], shown["status"] != PASS], ["failed", "flagged"], "passed")
    for standing, style in MARKERS.items():
        samples = shown[standing_s == standing]
        if len(samples):
            ax.scatter(samples[x], samples[y], label=standing, **style)
    unusual = shown[standing_s != "passed"]
    if len(unusual) <= MAX_NAMED_SAMPLES:
        for name, x_value, y_value in unusual[["sample", x, y]].itertuples(index=False):
            text = ax.annotate(name, (x_value, y_value), (4, 4), textcoords="offset points", size=7, **VERBATIM)
            text.set_in_layout(False)  # or a long name would shrink the plot
    ax.legend(fontsize=8)
    return ax


def _suits_log_scale(column: pd.Series) -> bool:
    return column.name in ("depth", "noise") and bool((column > 0).all())


def _label_plainly(axis: Axis) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1.5, 0.4)))


class _PlainLogFormatter(LogFormatter):
    """Labels the same ticks as matplotlib does, but with 0.06 in place of 6e-02."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        is_labelled = bool(super().__call__(x, pos))
        return f"{x:g}" if is_labelled else ""
