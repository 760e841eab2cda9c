"""The picture of one gene on a patient's page. It shows that gene's targets alone, in the order of its exons."""

import math
from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from covmodel.clinic.gene_parts import Request
from covmodel.clinic.patient import Patient
from covmodel.plots.style import INK, OUTER_BAND, QUIET, TYPE_COLOURS
from covmodel.report.cells import read_sample_cells

GENE_PLOT_INCHES = (7.1, 2.3)  # as wide as the page's text
PRINT_DOTS_PER_INCH = 200
MAX_TICKS = 30  # what fits in that width
MIN_BAND_SAMPLES = 10  # with fewer, the band would draw one other person's CNV


def gene_png(patient: Patient, gene: Request) -> bytes:
    """Return the picture of a gene as a PNG."""
    picture = BytesIO()
    gene_figure(patient, gene).savefig(picture, format="png", dpi=PRINT_DOTS_PER_INCH)
    return picture.getvalue()


def gene_figure(patient: Patient, gene: Request) -> Figure:
    """Draw the patient's copy ratios in a gene. The targets of each PASS call have the colour of its type."""
    # Where a target has several exons, the first wins, which is the main transcript's.
    part_by_row = {part.row: part for part in reversed(patient.targeted_parts(gene))}
    parts = sorted(part_by_row.values())
    rows = np.array([part.row for part in parts])
    x_t = np.arange(len(rows))
    cells = read_sample_cells(patient.findings, rows, patient.column)
    colour_t = np.full(len(rows), INK, object)
    for call in patient.calls_in(gene):
        colour_t[(rows >= call.rows.start) & (rows < call.rows.stop)] = TYPE_COLOURS[call.values["type"]]

    figure = Figure(figsize=GENE_PLOT_INCHES, layout="constrained")
    ax = figure.add_subplot()
    if np.count_nonzero(~patient.findings.failed_s) >= MIN_BAND_SAMPLES:
        low_t = cells.spread_tn[:, 0]
        high_t = cells.spread_tn[:, -1]
        ax.bar(x_t, high_t - low_t, width=1, bottom=low_t, color=OUTER_BAND, label="Middle 90% of the run's samples")
        ax.legend(loc="upper right", frameon=False, fontsize=7)
    ax.axhline(1, color=QUIET, linewidth=0.6)
    ax.scatter(x_t, cells.ratio_j, c=list(colour_t), s=22, zorder=3)
    _label_targets(ax, [part.exon if part.transcript == gene.transcript else None for part in parts])
    top = np.nanmax(cells.ratio_j, initial=1.7) + 0.3  # at least 2, with room for the legend
    ax.set(ylabel="Copy ratio", ylim=(-0.08, top))
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _label_targets(ax: Axes, exons: list[int | None]) -> None:
    """Label the targets by their exons, with the first on the left. If most have no exon number, count them instead."""
    numbers = {x: exon for x, exon in enumerate(exons) if exon is not None}
    is_numbered = len(numbers) > len(exons) / 2
    if not is_numbered:
        numbers = {x: x + 1 for x in range(len(exons))}
    ticks = list(numbers)[:: math.ceil(len(exons) / MAX_TICKS)]
    ax.set_xticks(ticks, [str(numbers[x]) for x in ticks], size=8)
    ax.set_xlabel("Exon" if is_numbered else "Target")
    ax.xaxis.set_inverted(numbers[min(numbers)] > numbers[max(numbers)])
