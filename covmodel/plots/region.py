"""One sample's copy ratios over a gene or a region, against the cohort's spread."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.core.arrays import changes, stretches
from covmodel.data.evidence import NO_COPY
from covmodel.data.findings import Findings
from covmodel.genome.genes import EXON_SUFFIX, Genes
from covmodel.plots.places import find_rows, genes_in
from covmodel.plots.style import BLIND, INK, INNER, OUTER, QUIET, TYPE_COLOURS, VERBATIM, axes
from covmodel.report.cells import read_cells

SIZE = (11, 4.8)
MAX_RATIO = 4  # higher points are drawn as arrows at the top
DENSE_POINTS = 150
MAX_BAND_STEPS = 1500  # more are finer than a pixel, and are averaged
MAX_TITLED_CALLS, MAX_TITLE_NAME = 2, 60
WIDE_GAP = 1_000_000  # bases between neighbours, which the even spacing would hide
LETTER_INCHES = 0.075
GOLDEN_RATIO = (1 + 5**0.5) / 2


def plot_region(result: Findings, sample: str, place: str, ax: Axes | None = None) -> Axes:
    """`place` is a gene, a contig, or a region like `chr17:41,196,312-41,277,500`. Targets are evenly spaced."""
    column, rows = int(result.sample_columns(sample)[0]), find_rows(result.targets, place, result.exons)
    targets, failed_s = result.targets.iloc[rows].reset_index(drop=True), result.samples["failed"].to_numpy()
    cells = read_cells(result, rows, np.full(len(rows), column), np.flatnonzero(~failed_s))
    ratio_t = np.divide(cells.count_j, cells.expected_j, out=np.full(len(rows), np.nan), where=cells.count_j >= 0)
    own = result.calls[(result.calls["sample"] == sample) & (result.calls["contig"] == targets["contig"].iloc[0])]
    first_j, stop_j = (result.call_rows.loc[own.index, name].to_numpy() - rows[0] for name in ("first", "stop"))
    calls = own.assign(first=first_j.clip(0), stop=stop_j.clip(None, len(rows)))[(stop_j > 0) & (first_j < len(rows))]

    ax = axes(ax, SIZE)
    top = float(np.clip(np.nanmax(ratio_t, initial=0) + 0.15, 2, MAX_RATIO + 0.15))
    ax.set(xlim=(-0.5, len(rows) - 0.5), ylim=(-0.2 * top, top), yticks=np.arange(0, top + 1e-6, 0.5))
    ax.set_ylabel("Copy ratio (observed / expected)")
    _draw_cohort(ax, cells.spread_tn, (~failed_s).sum())
    _draw_sample(ax, ratio_t, calls)
    _draw_genes(ax, targets, blind_t := _blind(result, rows, column))
    if len(rows) <= DENSE_POINTS:
        _draw_gaps(ax, targets)
    normal = np.unique(result.copy_ratios.normal_rs[result.copy_ratios.region_t[rows], column]).tolist()
    if len(normal) == 1 and (ploidy := normal[0]):
        copies = ax.secondary_yaxis(
            "right", functions=(lambda y: np.multiply(y, ploidy), lambda y: np.divide(y, ploidy))
        )
        copies.set_ticks(np.arange(int(top * ploidy) + 1))
        copies.set_ylabel(f"Copies (normal is {ploidy})")
    extent = f"{targets['contig'].iloc[0]}:{targets['start'].min():,}-{targets['end'].max():,}"
    ax.set_xlabel(f"{len(rows):,} targets in {extent}, evenly spaced", **VERBATIM)
    verdict = "No copy in this sample" if normal == [0] else _verdict(result.samples.iloc[column], calls, blind_t)
    name = sample if len(sample) <= MAX_TITLE_NAME else sample[:MAX_TITLE_NAME] + "…"
    ax.set_title(f"{name}: {place.strip()}\n{verdict}", loc="left", size=10, **VERBATIM)
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(
        entries.values(), entries, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=5, frameon=False, fontsize=8
    )
    return ax


def _blind(result: Findings, rows: np.ndarray, column: int) -> np.ndarray:
    power = result.evidence.array("power")
    parts = np.split(rows, stretches(changes(rows // power.chunk_rows))[0][1:])
    percent_t = np.concatenate([power.read(part)[:, column].copy() for part in parts])
    return (percent_t != NO_COPY) & ((percent_t < CALLABLE_PERCENT) | result.samples["failed"].iloc[column])


def _verdict(sample: pd.Series, calls: pd.DataFrame, blind_t: np.ndarray) -> str:
    if sample["failed"]:
        return f"FAILED SAMPLE ({sample['status']}): neither a call nor the lack of one can be trusted"
    passing = calls[calls["filter"] == "PASS"]
    texts = [
        f"{call['type']} at {call['start']:,}-{call['end']:,}, "
        + f"{call['ploidy']} → {'≥5' if call['cn'] == 5 else call['cn']} copies"
        + (f" in {call['fraction']:.0%} of cells" if call["fraction"] < 1 else "")
        + f", quality {call['quality']:,.0f}"
        for call in passing.head(MAX_TITLED_CALLS).to_dict("records")
    ]
    verdict = f"{len(passing):,} PASS calls" if len(passing) > MAX_TITLED_CALLS else "; ".join(texts) or "No PASS call"
    if passing.empty and blind_t.any():
        verdict += f", but {blind_t.sum():,} of these targets are blind spots"
    return verdict + ("" if sample["status"] == "PASS" else f" (sample flagged: {sample['status']})")


def _draw_cohort(ax: Axes, spread_tn: np.ndarray, n_samples: int) -> None:
    size = -(-len(spread_tn) // MAX_BAND_STEPS)
    steps = pd.DataFrame(spread_tn).groupby(np.arange(len(spread_tn)) // size).mean().to_numpy()
    edges = np.minimum(np.arange(len(steps) + 1) * size, len(spread_tn)) - 0.5
    for low, high, colour, share in ((0, 3, OUTER, 90), (1, 2, INNER, 50)):
        bounds = np.repeat(edges, 2)[1:-1], np.repeat(steps[:, low], 2), np.repeat(steps[:, high], 2)
        ax.fill_between(*bounds, color=colour, linewidth=0, label=f"Middle {share}% of {n_samples:,} samples")
    ax.axhline(1, color=QUIET, linewidth=0.6)


def _draw_sample(ax: Axes, ratio_t: np.ndarray, calls: pd.DataFrame) -> None:
    x_t, y_t, dense = np.arange(len(ratio_t)), ratio_t.clip(None, MAX_RATIO), len(ratio_t) > DENSE_POINTS
    type_t = np.full(len(ratio_t), "", object)
    for call in calls.sort_values("targets", ascending=False).to_dict("records"):
        ends, colour, passes = (
            (call["first"] - 0.5, call["stop"] - 0.5),
            TYPE_COLOURS[call["type"]],
            call["filter"] == "PASS",
        )
        label = f"{call['type']}, {'PASS' if passes else 'filtered'}"
        ax.plot(ends, [min(call["ratio"], MAX_RATIO)] * 2, "--" if passes else ":", color=colour, label=label, zorder=4)
        if passes:
            ax.axvspan(*ends, 0.13, color=colour, alpha=0.09, linewidth=0, zorder=0)
            type_t[call["first"] : call["stop"]] = call["type"]
    style: dict[str, Any] = {"markersize": 2, "alpha": 0.45, "rasterized": True} if dense else {"markersize": 6}
    for kind, colour in {"": INK, **TYPE_COLOURS}.items():
        shown_t = (type_t == kind) & (ratio_t <= MAX_RATIO)
        ax.plot(
            x_t[shown_t], y_t[shown_t], "o", color=colour, markeredgewidth=0, zorder=3, gid=f"ratios{kind}", **style
        )
    if dense:
        median_t = pd.Series(y_t).rolling(len(y_t) // 80 * 2 + 1, center=True, min_periods=1).median()
        ax.plot(x_t, median_t, color=INK, linewidth=1.2, label="Running median", zorder=5)
    else:
        ax.plot(x_t, y_t, color=INK, alpha=0.35, linewidth=0.8)
    for chosen_t, y, marker, label in (
        (ratio_t > MAX_RATIO, MAX_RATIO, "^", "Above the scale"),
        (np.isnan(ratio_t), -0.07, "x", "Masked"),
    ):
        if chosen_t.any():
            ax.plot(x_t[chosen_t], np.full(chosen_t.sum(), y), marker, color=QUIET, markersize=4, label=label)


def _draw_gaps(ax: Axes, targets: pd.DataFrame) -> None:
    gap_t = targets["start"].to_numpy()[1:] - targets["end"].to_numpy()[:-1]
    style: dict[str, Any] = {"size": 7, "color": QUIET, "rotation": 90, "ha": "right", "va": "top"}
    for t in np.flatnonzero(gap_t >= WIDE_GAP).tolist():
        ax.axvline(t + 0.5, 0.13, color=QUIET, linestyle="--", linewidth=0.6)
        ax.text(t + 0.5, 0.98, f"{gap_t[t] / 1e6:.1f} Mb gap", transform=ax.get_xaxis_transform(), **style)


def _draw_genes(ax: Axes, targets: pd.DataFrame, blind_t: np.ndarray) -> None:
    """Under the ratios: a mark for each target, the genes' names, and exon numbers as ticks."""
    n_targets, genes, track = len(targets), Genes(targets), ax.get_xaxis_transform()
    starts, stops = stretches(genes.opens_t)
    x_t, dense = np.arange(n_targets), n_targets > DENSE_POINTS
    slot = ax.bbox.width / ax.figure.dpi / n_targets  # in inches
    marks: dict[str, Any] = {"transform": track, "rasterized": dense, "markersize": 6 if dense else min(50 * slot, 8)}
    if not dense:
        ax.hlines(np.full(len(starts), 0.095), starts, stops - 1, color=QUIET, linewidth=0.8, transform=track)
    ax.plot(
        x_t[~blind_t], np.full((~blind_t).sum(), 0.11 if dense else 0.095), "|" if dense else "s", color=QUIET, **marks
    )
    if blind_t.any():
        y_t = np.full(blind_t.sum(), 0.08 if dense else 0.095)
        ax.plot(
            x_t[blind_t], y_t, "|" if dense else "s", color=BLIND, markerfacecolor="white", label="Blind spot", **marks
        )
    # The largest genes choose their places first, and those of one size in an order that spreads them out.
    taken: list[tuple[float, float]] = []
    for g in np.lexsort((np.arange(len(starts)) * GOLDEN_RATIO % 1, starts - stops))[:DENSE_POINTS]:
        name = ", ".join(genes_in(genes.names[genes.code_t[starts[g]]]))
        half = (len(name) + 1) * LETTER_INCHES / slot / 2
        x = min(max((starts[g] + stops[g] - 1) / 2, half - 0.5), n_targets - 0.5 - half)
        if name and all(abs(x - other) >= half + reach for other, reach in taken):
            taken.append((x, half))
            ax.text(x, 0.02, name, ha="center", size=8, style="italic", transform=track, clip_on=True, **VERBATIM)
    if dense:
        ticks = np.linspace(0, n_targets - 1, 6).round().astype(np.int64)
        ax.set_xticks(ticks, [f"{start:,}" for start in targets["start"].iloc[ticks]], size=8)
    else:
        numbers = [_exon_number(name) for name in targets["name"]]
        ticks = np.flatnonzero(numbers)[:: int(np.ceil((max(map(len, numbers)) + 0.5) * LETTER_INCHES / slot))]
        ax.set_xticks(ticks, [numbers[tick] for tick in ticks], size=8)


def _exon_number(name: str) -> str:
    suffix = None if "," in name else re.search(EXON_SUFFIX, name)
    return re.sub(r"\D", "", suffix[0]) if suffix else ""
