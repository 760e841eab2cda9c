"""One sample's copy ratios over a gene or a region, against the cohort's spread."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.core.arrays import changes, stretches
from covmodel.data.evidence import NO_COPY
from covmodel.data.findings import PASS, Findings
from covmodel.data.no_call_lookup import reasons_of_targets
from covmodel.data.no_calls import Reason
from covmodel.data.one_batch import on_own_kit
from covmodel.errors import InputError
from covmodel.genome.annotated_names import annotated_names
from covmodel.plots.gene_track import TRACK_TOP, draw_gene_track
from covmodel.plots.places import find_rows
from covmodel.plots.style import BLIND, INK, INNER_BAND, OUTER_BAND, QUIET, TYPE_COLOURS, VERBATIM, given_or_new_axes
from covmodel.plots.title import region_title
from covmodel.report.alleles import AlleleShares, read_shares
from covmodel.report.cells import MIN_OTHERS, read_sample_cells, read_sample_power

# These were chosen by eye.
SIZE = (11, 4.8)  # inches
MAX_PLOTTED_RATIO = 4  # higher points are drawn as arrows at the top
ALLELE_BOX = (0, -0.42, 1, 0.28)  # left, bottom, width and height, in those of the plot
PARENT_STYLES = (("Father", "s", "#009e73"), ("Mother", "D", "#cc79a7"))
HEADROOM = 0.15  # above the highest point
MASKED_RATIO = -0.07  # masked targets are marked just under the scale
MAX_SPARSE_TARGETS = 150  # a plot with more is dense: it has small points and a running median
MAX_BAND_STEPS = 1500  # more would be finer than a pixel, and are averaged
WIDE_GAP_BASES = 1_000_000  # a gap between targets that is marked, because their even spacing would hide it


def plot_region(result: Findings, sample: str, place: str, ax: Axes | None = None, *, parents: bool = False) -> Axes:
    """Draw one sample's copy ratios and calls at a place, against the cohort's spread. Targets are evenly spaced.

    Parameters
    ----------
    result
        What the run found.
    sample
        The sample's name.
    place
        A gene, a contig, or a region like `chr17:41,196,312-41,277,500`.
    ax
        The axes to draw on. By default, those of a new figure.
    parents
        Whether to draw the copy ratios of the sample's parents too.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If the result has no such sample, or no target at that place.
    """
    column = int(result.sample_columns(sample)[0])
    result = on_own_kit(result, column)
    rows = find_rows(result, place)
    targets = result.targets.iloc[rows].reset_index(drop=True)
    if result.exons is not None:
        targets["name"] = annotated_names(targets, result.exons)
    cells = read_sample_cells(result, rows, column)
    calls = _calls_in(result, sample, rows)
    is_blind_t = _blind_spots(result, rows, column)
    reason_t = reasons_of_targets(result.evidence.no_calls, column, len(result.targets))[rows]
    ratios = result.copy_ratios
    ploidies = np.unique(ratios.normal_rs[ratios.region_t[rows], column]).tolist()
    is_dense = len(rows) > MAX_SPARSE_TARGETS

    ax = given_or_new_axes(ax, SIZE)
    top = _set_scales(ax, cells.ratio_j)
    n_others = int(np.delete(~result.failed_s, column).sum())
    _draw_cohort(
        ax, cells.spread_jn, f"{n_others:,} other samples" if n_others >= MIN_OTHERS else "what the model expects"
    )
    if parents:
        _draw_parents(ax, result, rows, column)
    _draw_no_calls(ax, reason_t)
    called_type_t = _draw_calls(ax, calls, len(rows))
    _draw_ratios(ax, cells.ratio_j, called_type_t, is_dense)
    draw_gene_track(ax, targets, is_blind_t, is_dense)
    if not is_dense:
        _draw_gaps(ax, targets)
    if len(ploidies) == 1 and ploidies[0] > 0:
        _add_axis_of_copies(ax, ploidies[0], top)

    extent = f"{targets['contig'].iloc[0]}:{targets['start'].min():,}-{targets['end'].max():,}"
    ax.set_xlabel(f"{len(rows):,} targets in {extent}, evenly spaced", **VERBATIM)
    title = region_title(result.samples.iloc[column], place, calls, is_blind_t, reason_t, has_copies=any(ploidies))
    ax.set_title(title, loc="left", size=10, **VERBATIM)
    store = result.evidence.alleles
    if store:
        _draw_alleles(ax, read_shares(store, column), rows, called_type_t)
    _add_legend(ax, under=ALLELE_BOX[1] - 0.02 if store else -0.14)
    return ax


def _calls_in(findings: Findings, sample: str, rows: np.ndarray) -> pd.DataFrame:
    """Return a sample's calls that hold any of some adjacent rows, with `first` and `stop` counted among those."""
    calls = findings.events[findings.events["sample"] == sample]
    first_j = (calls["first"] - rows[0]).clip(lower=0)
    stop_j = (calls["stop"] - rows[0]).clip(upper=len(rows))
    return calls.assign(first=first_j, stop=stop_j)[first_j < stop_j]


def _blind_spots(findings: Findings, rows: np.ndarray, column: int) -> np.ndarray:
    """Tell for each row whether a sample has a copy there whose loss could have been missed."""
    percent_t = read_sample_power(findings, rows, column)
    could_miss_t = (percent_t < CALLABLE_PERCENT) | findings.failed_s[column]
    return could_miss_t & (percent_t != NO_COPY)


def _set_scales(ax: Axes, ratio_t: np.ndarray) -> float:
    """Set both scales, with room for the genes under the ratios, and return the top of the ratios' scale."""
    highest = np.nanmax(ratio_t, initial=0)
    top = float(np.clip(highest + HEADROOM, 2, MAX_PLOTTED_RATIO + HEADROOM))
    ax.set(xlim=(-0.5, len(ratio_t) - 0.5), ylim=(-0.2 * top, top), yticks=np.arange(0, top + 1e-6, 0.5))
    ax.set_ylabel("Copy ratio (observed / expected)")
    return top


def _draw_cohort(ax: Axes, spread_tn: np.ndarray, cohort: str) -> None:
    """Draw the cohort's spread as two bands of steps."""
    n_targets = len(spread_tn)
    step_targets = math.ceil(n_targets / MAX_BAND_STEPS)
    steps = pd.DataFrame(spread_tn).groupby(np.arange(n_targets) // step_targets).mean().to_numpy()
    edges = np.minimum(np.arange(len(steps) + 1) * step_targets, n_targets) - 0.5
    # Each step has a point at its left edge and one at its right.
    x = np.repeat(edges, 2)[1:-1]
    outer_low, inner_low, inner_high, outer_high = np.repeat(steps, 2, axis=0).T
    ax.fill_between(x, outer_low, outer_high, color=OUTER_BAND, linewidth=0, label=f"Middle 90% of {cohort}")
    ax.fill_between(x, inner_low, inner_high, color=INNER_BAND, linewidth=0, label=f"Middle 50% of {cohort}")
    ax.axhline(1, color=QUIET, linewidth=0.6)


def _draw_parents(ax: Axes, findings: Findings, rows: np.ndarray, column: int) -> None:
    parent_2 = findings.parent_columns()[column]
    if (parent_2 < 0).all():
        raise InputError("No parent of that sample is in the result. Give the run a pedigree, with --samples.")
    for parent, (role, marker, colour) in zip(parent_2.tolist(), PARENT_STYLES, strict=True):
        if parent >= 0:
            ratio_t = findings.copy_ratios.read(rows, np.array([parent]))[:, 0].clip(max=MAX_PLOTTED_RATIO)
            label = f"{role} (failed)" if findings.failed_s[parent] else role
            ax.plot(
                ratio_t, marker=marker, markersize=4, markerfacecolor="none", color=colour, linewidth=0.6, label=label
            )


def _draw_no_calls(ax: Axes, reason_t: np.ndarray) -> None:
    """Shade each stretch where the sample cannot be called, with its reason in the legend."""
    for first, stop in zip(*stretches(changes(reason_t)), strict=True):
        reason = Reason(reason_t[first])
        if reason != Reason.NONE:
            label = f"No-call: {reason.word}"
            ax.axvspan(first - 0.5, stop - 0.5, TRACK_TOP, color=BLIND, alpha=0.15, linewidth=0, zorder=0, label=label)


def _draw_calls(ax: Axes, calls: pd.DataFrame, n_targets: int) -> np.ndarray:
    """Draw each call as a line at its ratio. Return the type of each target's PASS call, or "" if it has none."""
    called_type_t = np.full(n_targets, "", object)
    # A call inside another comes later, and so decides the type of its targets.
    for call in calls.sort_values("targets", ascending=False).to_dict("records"):
        left = call["first"] - 0.5
        right = call["stop"] - 0.5
        height = min(call["ratio"], MAX_PLOTTED_RATIO)
        colour = TYPE_COLOURS[call["type"]]
        if call["filter"] == PASS:
            ax.plot([left, right], [height, height], "--", color=colour, label=f"{call['type']}, PASS", zorder=4)
            ax.axvspan(left, right, TRACK_TOP, color=colour, alpha=0.09, linewidth=0, zorder=0)
            called_type_t[call["first"] : call["stop"]] = call["type"]
        else:
            ax.plot([left, right], [height, height], ":", color=colour, label=f"{call['type']}, filtered", zorder=4)
    return called_type_t


def _draw_ratios(ax: Axes, ratio_t: np.ndarray, called_type_t: np.ndarray, is_dense: bool) -> None:
    """Draw the sample's points, each in the colour of its call, and a line through them."""
    x_t = np.arange(len(ratio_t))
    y_t = ratio_t.clip(max=MAX_PLOTTED_RATIO)
    style: dict[str, Any] = {"markersize": 6, "markeredgewidth": 0, "zorder": 3}
    if is_dense:
        style.update(markersize=2, alpha=0.45, rasterized=True)
    for call_type, colour in {"": INK, **TYPE_COLOURS}.items():
        is_shown_t = (called_type_t == call_type) & (ratio_t <= MAX_PLOTTED_RATIO)
        ax.plot(x_t[is_shown_t], y_t[is_shown_t], "o", color=colour, gid=f"ratios{call_type}", **style)

    if is_dense:
        window = len(y_t) // 80 * 2 + 1  # an odd number, and about a fortieth of the plot
        median_t = pd.Series(y_t).rolling(window, center=True, min_periods=1).median()
        ax.plot(x_t, median_t, color=INK, linewidth=1.2, label="Running median", zorder=5)
    else:
        ax.plot(x_t, y_t, color=INK, alpha=0.35, linewidth=0.8)
    _draw_off_scale(ax, x_t[ratio_t > MAX_PLOTTED_RATIO], MAX_PLOTTED_RATIO, "^", "Above the scale")
    _draw_off_scale(ax, x_t[np.isnan(ratio_t)], MASKED_RATIO, "x", "Masked")


def _draw_alleles(ax: Axes, shares: AlleleShares, rows: np.ndarray, called_type_t: np.ndarray) -> None:
    """Draw each small variant's share of alternative reads, on axes of their own under the plot."""
    shown = shares[np.isin(shares.row_i, rows)]
    x_i = np.searchsorted(rows, shown.row_i)
    under = ax.inset_axes(ALLELE_BOX, xlim=ax.get_xlim(), ylim=(-0.08, 1.08), xticks=[], yticks=[0, 0.5, 1])
    under.set_ylabel("Allele\nfraction")
    for share, line in ((1 / 3, ":"), (1 / 2, "-"), (2 / 3, ":")):
        under.axhline(share, color=QUIET, linestyle=line, linewidth=0.6)
    size = 2 if len(x_i) > MAX_SPARSE_TARGETS else 4
    for call_type, colour in {"": INK, **TYPE_COLOURS}.items():
        own = called_type_t[x_i] == call_type
        under.plot(x_i[own], shown.share_i[own], "o", color=colour, markersize=size, markeredgewidth=0, rasterized=True)


def _draw_off_scale(ax: Axes, x: np.ndarray, height: float, marker: str, label: str) -> None:
    if len(x):
        ax.plot(x, np.full(len(x), height), marker, color=QUIET, markersize=4, label=label)


def _draw_gaps(ax: Axes, targets: pd.DataFrame) -> None:
    gap_t = targets["start"].to_numpy()[1:] - targets["end"].to_numpy()[:-1]
    style: dict[str, Any] = {"size": 7, "color": QUIET, "rotation": 90, "ha": "right", "va": "top"}
    for t in np.flatnonzero(gap_t >= WIDE_GAP_BASES).tolist():
        ax.axvline(t + 0.5, TRACK_TOP, color=QUIET, linestyle="--", linewidth=0.6)
        ax.text(t + 0.5, 0.98, f"{gap_t[t] / 1e6:.1f} Mb gap", transform=ax.get_xaxis_transform(), **style)


def _add_axis_of_copies(ax: Axes, ploidy: int, top: float) -> None:
    def to_copies(ratio: Any) -> Any:
        return np.multiply(ratio, ploidy)

    def to_ratio(copies: Any) -> Any:
        return np.divide(copies, ploidy)

    axis = ax.secondary_yaxis("right", functions=(to_copies, to_ratio))
    axis.set_ticks(np.arange(int(top * ploidy) + 1))
    axis.set_ylabel(f"Copies (normal is {ploidy})")


def _add_legend(ax: Axes, under: float) -> None:
    """Put a legend under the plot, with one entry for each label, however many calls share it."""
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    ax.legend(
        entries.values(), entries, loc="upper center", bbox_to_anchor=(0.5, under), ncols=5, frameon=False, fontsize=8
    )
