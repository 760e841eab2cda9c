"""One patient's findings as a page to print and sign, and as JSON."""

import json
from base64 import b64encode
from collections import Counter
from html import escape
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from covmodel.clinic.patient import FOUND, INCOMPLETE, NEGATIVE, NOT_TARGETED, Patient
from covmodel.io.atomic import require_new_folder, whole_folder
from covmodel.plots.style import INK, OUTER, QUIET, TYPE_COLOURS
from covmodel.report.cells import read_cells

WORDS = {FOUND: "CNV found", INCOMPLETE: "Incomplete", NOT_TARGETED: "Not targeted", NEGATIVE: "Negative"}
ORIGINS = {"de_novo": "de novo", "either": "both parents carry it"}
MAX_PLOTS, MAX_TICKS, MAX_LISTED = 100, 30, 40
MIN_BAND_SAMPLES = 10  # with fewer, the band would draw one other person's CNV
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
MEANING = (
    "<b>Negative:</b> no CNV was called, and a one-copy deletion of any one of the gene's targets would have been "
    "called with a chance of 80% or more. <b>Incomplete:</b> none was called, but the listed exons have no target, too "
    "little power, or weak signs of a CNV. Read depth shows neither balanced changes nor those smaller than a target, "
    "and shows duplications less surely than deletions. Breakpoints lie at or beyond the stated ends. Confirm findings "
    "by another method. covmodel is not a certified medical device."
)


def write_patient(patient: Patient, findings: dict[str, Any], out: Path) -> None:
    require_new_folder(out)
    with whole_folder(out) as folder:
        (folder / "report.json").write_text(json.dumps(findings, indent=2, allow_nan=False) + "\n")
        (folder / "report.html").write_text(_page(patient, findings), encoding="utf-8")


def _table(headings: list[str], rows: list[str]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _cells(*values: object) -> str:
    return "".join(f"<td>{escape(str(value))}</td>" for value in values)


def _page(patient: Patient, findings: dict[str, Any]) -> str:
    genes = sorted(findings["genes"], key=lambda gene: list(WORDS).index(gene["result"]))
    counts, sample = Counter(gene["result"] for gene in genes), escape(findings["sample"])
    tally = ", ".join(f"{WORDS[result]}: {counts[result]:,}" for result in WORDS if counts[result])
    facts = _cells(findings["sex"], f"{findings['depth']:.0f}", findings["status"], findings["genome"] or "not known")
    rows = [
        f"<td><i>{escape(gene['gene'])}</i></td><td class='result {gene['result']}'>{WORDS[gene['result']]}</td>"
        + _cells(gene["transcript"] or "", _remark(gene, findings["failed"]))
        for gene in genes
    ]
    found = [gene for gene in genes if gene["result"] == FOUND]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>Copy number report: {sample}</title><style>{(files(__package__) / "page.css").read_text()}</style></head><body>
<h1>Copy number report: {sample}</h1>
{_table(["Sex, from the data", "Reads at a typical target", "Sample checks", "Genome"], [facts])}
{_warning(findings)}
<h2>Requested genes</h2><p>{tally}</p>
{_table(["Gene", "Result", "Transcript" if findings["genes_from"] == "annotation" else "", "Details"], rows)}
{"".join(_finding(patient, gene, with_plot=i < MAX_PLOTS) for i, gene in enumerate(found))}
<footer><p>{MEANING}</p>
<p>covmodel {escape(findings["covmodel"])}. Genes and exons from the {findings["genes_from"]}.<br>
Model {escape(findings["model"])}</p><p class="signature">Reviewed by, and date</p></footer></body></html>
"""


def _warning(findings: dict[str, Any]) -> str:
    if findings["failed"]:
        return "<p class='warning'>This sample failed its checks. No gene could be judged. Repeat the test.</p>"
    if "sex_mismatch" in findings["status"]:
        return "<p class='warning'>The data contradict the declared sex. The sample may have been swapped.</p>"
    if "duplicate" in findings["status"]:
        return "<p class='warning'>Another sample of the run has the same counts. Check whose these are.</p>"
    return ""


def _listed(exons: list[str]) -> str:
    more = f" and {len(exons) - MAX_LISTED:,} more, in report.json" if len(exons) > MAX_LISTED else ""
    kind = "target" if any(":" in exon for exon in exons) else "exon"
    is_one = len(exons) == 1 and (kind == "target" or "-" not in exons[0])
    return f"{kind}{'' if is_one else 's'} {', '.join(exons[:MAX_LISTED])}{more}" if exons else "an intron"


def _remark(gene: dict[str, Any], failed: bool) -> str:
    remarks = [
        f"{'Deletion' if call['type'] == 'DEL' else 'Duplication'} of {_listed(call['exons'])}."
        for call in gene["calls"]
    ]
    if gene["not_judged"]:
        remarks.append("The sample failed." if failed else f"Not judged: {_listed(gene['not_judged'])}.")
    return " ".join(remarks) or gene.get("note", "")


def _finding(patient: Patient, gene: dict[str, Any], with_plot: bool) -> str:
    rows, cautions = [], sorted({call["caution"] for call in gene["calls"] if call["caution"]})
    for call in gene["calls"]:
        copies = f"{'5 or more' if call['cn'] == 5 else call['cn']} (normal {call['ploidy']})"
        copies += f", in {call['fraction']:.0%} of cells" if call["fraction"] < 1 else ""
        origin = ORIGINS.get(call.get("inheritance"), call.get("inheritance") or "not tested")
        origin += f" (quality {call['inheritance_quality']:.0f})" if call.get("inheritance_quality") else ""
        place = f"{call['contig']}:{call['start']:,}-{call['end']:,}"
        rows.append(_cells(place, copies, f"{call['quality']:,.0f}", f"{call['frequency']:.1%}", origin))
    caution = f"<p class='warning'>Caution: {escape(', '.join(cautions))}</p>" if cautions else ""
    plot = (
        f"<img alt='Copy ratio of each target' src='data:image/png;base64,{_plot(patient, gene)}'>" if with_plot else ""
    )
    table = _table(["Whole event", "Copies", "Quality", "Frequency", "Inheritance"], rows)
    return f"<section><h2><i>{escape(gene['gene'])}</i></h2>{table}{caution}{plot}</section>"


def _plot(patient: Patient, gene: dict[str, Any]) -> str:
    """Of this gene's targets alone, in the order of its exons."""
    result, parts = patient.result, patient.parts(gene["gene"])
    parts = parts[parts["row"] >= 0].drop_duplicates("row").sort_values("row")
    rows, x_t = parts["row"].to_numpy(), np.arange(len(parts))
    cells = read_cells(result, rows, np.full(len(rows), patient.column), np.flatnonzero(~result.samples["failed"]))
    ratio_t = np.where(cells.count_j >= 0, cells.count_j / cells.expected_j, np.nan)
    figure = Figure(figsize=(7.1, 2.3), layout="constrained")
    ax, targets, colour_t = figure.add_subplot(), result.targets.iloc[rows], np.full(len(rows), INK, object)
    if (~result.samples["failed"]).sum() >= MIN_BAND_SAMPLES:
        low_t, high_t = cells.spread_tn[:, 0], cells.spread_tn[:, -1]
        ax.bar(x_t, high_t - low_t, 1, low_t, color=OUTER, label="Middle 90% of the run's samples")
        ax.legend(loc="upper right", frameon=False, fontsize=7)
    for call in gene["calls"]:
        colour_t[((targets["end"] >= call["start"]) & (targets["start"] <= call["end"])).to_numpy()] = TYPE_COLOURS[
            call["type"]
        ]
    ax.axhline(1, color=QUIET, linewidth=0.6)
    ax.scatter(x_t, ratio_t, c=list(colour_t), s=22, zorder=3)
    ticks, numbered = x_t[:: -(-len(x_t) // MAX_TICKS)], parts["exon"].notna().all()
    ax.set_xticks(ticks, [f"{n:.0f}" for n in (parts["exon"].to_numpy() if numbered else x_t + 1)[ticks]], size=8)
    ax.set(
        xlabel="Exon" if numbered else "Target",
        ylabel="Copy ratio",
        ylim=(-0.08, np.nanmax(ratio_t, initial=1.7) + 0.3),
    )
    ax.xaxis.set_inverted(bool(numbered and parts["exon"].iloc[0] > parts["exon"].iloc[-1]))
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := BytesIO(), format="png", dpi=200)
    return b64encode(picture.getvalue()).decode()
