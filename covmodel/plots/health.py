"""The run's health: the plots at the top of the report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogFormatter, MaxNLocator

from covmodel.data.findings import Findings
from covmodel.plots.style import BLIND, INK, QUIET, TYPE_COLOURS, VERBATIM, axes
from covmodel.report.health import sample_health

SIZE = (4.5, 3.5)
MAX_NAMED = 10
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
    """How far each sweep moved the fit, against the tolerance."""
    ax, change = axes(ax, SIZE), np.array([sweep["change"] for sweep in result.run["sweeps"]], np.float64)
    ax.plot(np.arange(len(change)) + 1, change, "o-", color=INK, markersize=4)
    ax.axhline(result.run["options"]["tolerance"], color=QUIET, linestyle="--", label="tolerance")
    title = "Converged" if result.run["converged"] else "Not converged"
    ax.set(title=title, xlabel="Sweep", ylabel="Step, in units of noise", yscale="log")
    _label_plainly(ax.yaxis)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def plot_factors(result: Findings, ax: Axes | None = None) -> Axes:
    """The samples on the two strongest bias factors. Batches show as clusters."""
    health = sample_health(result)
    return _scatter(health, "factor1", "factor2" if health["factor2"].notna().any() else "depth", "Bias factors", ax)


def plot_noise(result: Findings, ax: Axes | None = None) -> Axes:
    """Each sample's depth against its noise."""
    return _scatter(sample_health(result), "depth", "noise", "Depth against noise", ax)


def plot_sex(result: Findings, ax: Axes | None = None) -> Axes:
    """The measured copies of X against Y, or of the one that was measured against depth."""
    health = sample_health(result)
    x, y = [*(name for name in "XY" if health[name].notna().any()), "depth", "X"][:2]
    return _scatter(health, x, y, "Sex chromosomes", ax)


def _scatter(health: pd.DataFrame, x: str, y: str, title: str, ax: Axes | None) -> Axes:
    ax, shown = axes(ax, SIZE), health.dropna(subset=[x, y])
    ax.set(title=title, xlabel=LABELS[x], ylabel=LABELS[y])
    if shown.empty:
        ax.text(0.5, 0.5, "Not measured in this run", ha="center", color=QUIET, transform=ax.transAxes)
        return ax
    for name, set_scale, axis in ((x, ax.set_xscale, ax.xaxis), (y, ax.set_yscale, ax.yaxis)):
        if name in ("depth", "noise") and (shown[name] > 0).all():
            set_scale("log")
            _label_plainly(axis)
    standing = np.select([shown["failed"], shown["status"] != "PASS"], ["failed", "flagged"], "passed")
    for kind, style in MARKERS.items():
        if len(some := shown[standing == kind]):
            ax.scatter(some[x], some[y], label=kind, **style)
    if len(odd := shown[standing != "passed"]) <= MAX_NAMED:
        for name, *place in odd[["sample", x, y]].itertuples(index=False):
            text = ax.annotate(name, (place[0], place[1]), (4, 4), textcoords="offset points", size=7, **VERBATIM)
            text.set_in_layout(False)
    ax.legend(fontsize=8)
    return ax


def _label_plainly(axis: Axis) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1.5, 0.4)))


class _PlainLogFormatter(LogFormatter):
    """0.06 in place of 6e-02."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"
