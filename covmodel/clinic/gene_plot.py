"""What the picture of one gene on a patient's page shows: that gene's targets alone, in the order of its exons.

templates/gene.svg draws it. A page may have a hundred pictures, which would take Matplotlib many seconds.
"""

import math
from dataclasses import dataclass

import numpy as np

from covmodel.clinic.gene_parts import Request
from covmodel.clinic.patient import Patient
from covmodel.report.alleles import read_shares
from covmodel.report.cells import read_sample_cells

MAX_LABELS = 30  # what fits in the page's width
MAX_RATIO_TICKS = 7  # and in the picture's height
LEAST_TOP_RATIO = 2.0
HEADROOM = 0.15  # above the highest point


@dataclass(frozen=True)
class PlottedTarget:
    """One target in a gene's picture."""

    ratio: float | None  # the patient's copy ratio, unless the cell is masked
    call_type: str | None  # of the PASS call that was found on it
    band: tuple[float, float] | None  # the middle 90% of the other samples
    label: int | None
    allele_share: float | None  # at one of its small variants


@dataclass(frozen=True)
class GenePlot:
    """The picture of a gene."""

    targets: list[PlottedTarget]  # from left to right
    axis_title: str
    band_title: str
    top: float  # the copy ratio at the upper edge
    ratio_ticks: list[float]


def gene_plot(patient: Patient, gene: Request) -> GenePlot:
    """Return the picture of the patient's copy ratios in a gene."""
    # Where a target has several exons, the first wins, which is the main transcript's.
    part_by_row = {part.row: part for part in reversed(patient.targeted_parts(gene))}
    parts = sorted(part_by_row.values())
    rows = np.array([part.row for part in parts])
    cells = read_sample_cells(patient.findings, rows, patient.column)
    type_t = np.full(len(rows), None, object)
    for call in patient.calls_in(gene):
        type_t[(rows >= call.rows.start) & (rows < call.rows.stop)] = call.values["type"]

    # If most targets have no exon number, they are counted instead.
    exons = [part.exon if part.transcript == gene.transcript else None for part in parts]
    numbers = {t: exon for t, exon in enumerate(exons) if exon is not None}
    is_numbered = len(numbers) > len(parts) / 2
    if not is_numbered:
        numbers = {t: t + 1 for t in range(len(parts))}
    labels = dict(list(numbers.items())[:: math.ceil(len(parts) / MAX_LABELS)])

    store = patient.findings.evidence.alleles
    share_t = read_shares(store, patient.column).at(rows) if store else np.full(len(rows), np.nan)
    targets = []
    for t, (ratio, spread) in enumerate(zip(cells.ratio_j.tolist(), cells.spread_jn.tolist(), strict=True)):
        target = PlottedTarget(
            ratio=None if math.isnan(ratio) else ratio,
            call_type=type_t[t],
            band=(spread[0], spread[-1]) if not math.isnan(spread[0]) else None,
            label=labels.get(t),
            allele_share=None if math.isnan(share_t[t]) else float(share_t[t]),
        )
        targets.append(target)
    if numbers[min(numbers)] > numbers[max(numbers)]:
        targets.reverse()

    top = float(np.nanmax(cells.ratio_j, initial=LEAST_TOP_RATIO - HEADROOM)) + HEADROOM
    half_steps = math.ceil(2 * top / MAX_RATIO_TICKS)
    return GenePlot(
        targets=targets,
        axis_title="Exon" if is_numbered else "Target",
        band_title="what the model expects" if cells.is_modelled_j.all() else "the other samples",
        top=top,
        ratio_ticks=np.arange(0, top + 1e-6, half_steps / 2).tolist(),
    )
