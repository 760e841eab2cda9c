"""The strip under a region's copy ratios: a mark for each target, the genes' names, and the exons' numbers."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from covmodel.core.arrays import stretches
from covmodel.genome.genes import Genes
from covmodel.genome.target_names import exon_number
from covmodel.plots.style import BLIND, QUIET, VERBATIM

# Heights are shares of the axes. All sizes here were chosen by eye.
TRACK_TOP = 0.13
MARK_HEIGHT = 0.095
DENSE_MARK_HEIGHT = 0.11
DENSE_BLIND_HEIGHT = 0.08  # a row of their own, or the other marks would hide them
NAME_HEIGHT = 0.02
LETTER_INCHES = 0.075  # the width of a letter of 8 points
MAX_NAMED_GENES = 150  # more names than can fit; it bounds the work for a whole contig
N_POSITION_TICKS = 6
GOLDEN_RATIO = (1 + 5**0.5) / 2


def draw_gene_track(ax: Axes, targets: pd.DataFrame, is_blind_t: np.ndarray, is_dense: bool) -> None:
    """Draw the strip. A dense plot has too many targets for exon numbers, and gets positions as its ticks."""
    genes = Genes(targets)
    target_inches = ax.bbox.width / ax.figure.dpi / len(targets)
    _draw_marks(ax, genes, is_blind_t, is_dense, target_inches)
    _draw_names(ax, genes, target_inches)
    if is_dense:
        ticks = np.linspace(0, len(targets) - 1, N_POSITION_TICKS).round().astype(np.int64)
        ax.set_xticks(ticks, [f"{start:,}" for start in targets["start"].iloc[ticks]], size=8)
    else:
        _draw_exon_numbers(ax, targets, target_inches)


def _draw_marks(ax: Axes, genes: Genes, is_blind_t: np.ndarray, is_dense: bool, target_inches: float) -> None:
    """Draw a mark for each target, which is hollow for a blind spot. A line joins the marks of one gene."""
    style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "rasterized": is_dense, "linestyle": "none"}
    if is_dense:
        style.update(marker="|", markersize=6)
        height = DENSE_MARK_HEIGHT
        blind_height = DENSE_BLIND_HEIGHT
    else:
        style.update(marker="s", markersize=min(50 * target_inches, 8))
        height = MARK_HEIGHT
        blind_height = MARK_HEIGHT
        starts, stops = stretches(genes.opens_t)
        heights = np.full(len(starts), height)
        ax.hlines(heights, starts, stops - 1, color=QUIET, linewidth=0.8, transform=ax.get_xaxis_transform())
    seen = np.flatnonzero(~is_blind_t)
    ax.plot(seen, np.full(len(seen), height), color=QUIET, **style)
    blind = np.flatnonzero(is_blind_t)
    if len(blind):
        ax.plot(
            blind, np.full(len(blind), blind_height), color=BLIND, markerfacecolor="white", label="Blind spot", **style
        )


def _draw_names(ax: Axes, genes: Genes, target_inches: float) -> None:
    """Write the names of as many genes as fit without touching."""
    n_targets = len(genes.code_t)
    starts, stops = stretches(genes.opens_t)
    # The largest genes choose their places first. Among those of one size, multiples of the golden ratio give an
    # order that spreads the names over the plot.
    scattered = np.arange(len(starts)) * GOLDEN_RATIO % 1
    order = np.lexsort((scattered, starts - stops))
    track = ax.get_xaxis_transform()
    taken: list[tuple[float, float]] = []
    for gene in order[:MAX_NAMED_GENES]:
        name = genes.names[genes.code_t[starts[gene]]].replace(",", ", ")
        half_width = (len(name) + 1) * LETTER_INCHES / target_inches / 2
        middle = (starts[gene] + stops[gene] - 1) / 2
        x = min(max(middle, half_width - 0.5), n_targets - 0.5 - half_width)
        is_free = all(abs(x - other_x) >= half_width + other_half for other_x, other_half in taken)
        if name and is_free:
            taken.append((x, half_width))
            ax.text(
                x, NAME_HEIGHT, name, ha="center", size=8, style="italic", transform=track, clip_on=True, **VERBATIM
            )


def _draw_exon_numbers(ax: Axes, targets: pd.DataFrame, target_inches: float) -> None:
    """Label the targets that have an exon number, or every nth of them if the labels would touch."""
    labels = {}
    for x, name in enumerate(targets["name"]):
        number = exon_number(name)
        if number is not None:
            labels[x] = str(number)
    n_letters = max(map(len, labels.values()), default=0)
    step = math.ceil((n_letters + 0.5) * LETTER_INCHES / target_inches)
    ticks = list(labels)[::step]
    ax.set_xticks(ticks, [labels[x] for x in ticks], size=8)
