"""The data that the page holds. The scripts in page/ read it by these same keys.

A function that a limit can cut short also returns sentences that tell the reader what was left out.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Future, Pool
from covmodel.calls.homozygosity import ROH
from covmodel.calls.inheritance import NOTES
from covmodel.core.arrays import changes, stretches
from covmodel.data.columns import LABEL_PREFIX
from covmodel.data.findings import PASS, Findings
from covmodel.genome.target_names import EXON_NUMBER, FIELD_BORDER
from covmodel.genome.transcripts import transcripts
from covmodel.inputs.reviews import FORMAT_VERSION
from covmodel.io.arrow_text import positions
from covmodel.report.alleles import read_allele_points
from covmodel.report.blind_spots import blind_spot_content
from covmodel.report.health import sample_health
from covmodel.report.limits import Limits
from covmodel.report.no_calls import no_call_content
from covmodel.report.packing import pack_columns, pack_texts
from covmodel.report.paralogs import paralog_content
from covmodel.report.points import read_points
from covmodel.report.windows import choose_windows
from covmodel.review.priority import frequencies_in_others
from covmodel.review.sources import Sources, with_sources
from covmodel.review.verdicts import run_name

RANKING = "Calls of high priority come first, then PASS calls from the rarest on, and then the highest quality."


@dataclass(frozen=True)
class PageContent:
    """The page's data, as plain values, arrays and tables, and the futures of what comes from the evidence."""

    values: dict[str, Any]
    points: Future  # of the rest of `plots`
    blind_spots: Future | None  # of `blind`
    alleles: Future | None


def page_content(findings: Findings, no_call_table: pd.DataFrame, limits: Limits, pool: Pool) -> PageContent:
    """Return the page's data."""
    searched_genes = _searched_genes(findings)
    if "priority" not in findings.calls:  # in a result of release 0.1.0
        findings = with_sources(findings, Sources())
    findings = findings.with_annotated_names()
    blind_spots, omitted_blind_spots = blind_spot_content(findings, limits, pool)
    calls, omitted_calls = _ranked_calls(findings, limits)
    calls, omitted_genes = _limit_gene_lists(calls, limits)
    plots, points, alleles, omitted_plots = _plots(findings, calls, limits, pool)
    plotted_rows = plots.pop("rows")
    no_calls, omitted_no_calls = no_call_content(findings, no_call_table, limits)
    paralogs, omitted_paralogs = paralog_content(findings, limits)
    homozygosity, omitted_stretches = _homozygosity(findings, limits)
    omitted = [omitted_calls, omitted_genes, omitted_plots, omitted_blind_spots, omitted_no_calls, omitted_paralogs]
    omitted.append(omitted_stretches)
    sweeps = pd.DataFrame(findings.run["sweeps"], columns=["change", "factors"], dtype=np.float64)
    values = {
        "run": _run(findings.run),
        "totals": _totals(findings),
        "sweeps": sweeps,
        "samples": _samples(findings, calls),
        "ploidy": findings.evidence.baseline("ploidy_rs"),
        "inheritance_notes": NOTES,
        "label_prefix": LABEL_PREFIX,
        "exon_number": EXON_NUMBER,
        "field_border": FIELD_BORDER,
        "calls": calls,
        "plots": plots,
        "targets": _targets(findings, plotted_rows, limits),
        "genes": _genes(findings, plotted_rows, limits),
        "annotated": searched_genes,
        "aliases": findings.aliases,
        "review": {"run": run_name(findings), "format": FORMAT_VERSION},
        "noCalls": no_calls,
        "paralogs": paralogs,
        "homozygosity": homozygosity,
        "omitted": [sentence for sentences in omitted for sentence in sentences],
    }
    return PageContent(values=values, points=points, blind_spots=blind_spots, alleles=alleles)


def _run(run: dict[str, Any]) -> dict[str, Any]:
    shown = {name: run[name] for name in ("version", "genome", "factors", "converged", "notes")}
    shown["tolerance"] = run["options"]["tolerance"]
    shown["inputs"] = [Path(path).name for path in run["inputs"]]
    return shown


def _totals(findings: Findings) -> dict[str, Any]:
    return {
        "batches": findings.samples["batch"].nunique() if "batch" in findings.samples else 0,
        "targets": len(findings.targets),
        "calls": len(findings.calls),
        "passing": int((findings.calls["filter"] == PASS).sum()),
        "statuses": findings.targets["status"].value_counts().to_dict(),
    }


def _sample_positions(findings: Findings, names: pd.Series) -> np.ndarray:
    return positions(names, findings.samples["sample"])


def _samples(findings: Findings, shown_calls: pd.DataFrame) -> pd.DataFrame:
    """Return the samples, each with the number of its calls that the page lacks."""
    n_samples = len(findings.samples)
    n_calls_s = np.bincount(_sample_positions(findings, findings.calls["sample"]), minlength=n_samples)
    n_shown_s = np.bincount(shown_calls["sample"], minlength=n_samples)
    samples = sample_health(findings).assign(left_out=n_calls_s - n_shown_s)
    if "batch" in samples:
        # As a label, it can colour the plots.
        label = f"{LABEL_PREFIX}batch"
        samples[f"{LABEL_PREFIX}merged_batch" if label in samples else label] = samples["batch"]
    return samples


def _ranked_calls(findings: Findings, limits: Limits) -> tuple[pd.DataFrame, list[str]]:
    """Return the calls that fit, in the order of RANKING, with their rows and with a position for their `sample`."""
    calls = findings.events.assign(in_others=frequencies_in_others(findings).astype(np.float32))
    passes_j = (calls["filter"] == PASS).to_numpy()
    frequency_j = calls["frequency"].to_numpy(np.float64)
    quality_j = calls["quality"].to_numpy(np.float64)
    order = np.lexsort((-quality_j, np.where(passes_j, frequency_j, np.inf), (calls["priority"] != "high").to_numpy()))
    kept = calls.iloc[order[: limits.calls]].reset_index(drop=True)
    dropped = order[limits.calls :]
    omitted = []
    if len(dropped):
        omitted.append(f"The table lacks {_count_in_words(passes_j[dropped])}. {RANKING} calls.tsv has them all.")
    return kept.assign(sample=_sample_positions(findings, kept["sample"])), omitted


def _limit_gene_lists(calls: pd.DataFrame, limits: Limits) -> tuple[pd.DataFrame, list[str]]:
    """Return the calls without the longest lists of genes, if not all fit. The column `unlisted` marks those calls."""
    length_j = calls["genes"].str.len().to_numpy(np.int64)
    by_length = np.argsort(length_j)
    is_unlisted_j = np.empty(len(calls), bool)
    is_unlisted_j[by_length] = length_j[by_length].cumsum() > limits.gene_characters
    omitted = []
    if is_unlisted_j.any():
        omitted.append(
            f"The genes of the longest calls ({is_unlisted_j.sum():,} in all) are not listed, so every search by "
            "gene shows those calls. calls.tsv has their genes."
        )
    by_gene = [name for name in ("genes", "transcripts", "exons", "consequence", "frame") if name in calls]
    kept = {name: calls[name].where(~is_unlisted_j, "") for name in by_gene}
    return calls.assign(**kept, unlisted=is_unlisted_j), omitted


def _plots(
    findings: Findings, calls: pd.DataFrame, limits: Limits, pool: Pool
) -> tuple[dict[str, Any], Future, Future | None, list[str]]:
    """Return the layout of the plots of as many calls as fit, and the futures of their points and their alleles."""
    region_t = findings.copy_ratios.region_t
    contig_t, _ = pd.factorize(findings.targets["contig"])
    first_j = calls["first"].to_numpy()
    passes_j = (calls["filter"] == PASS).to_numpy()
    max_points = limits.points
    if len(findings.targets) > limits.rows:
        # The page then lists only the plotted targets, and those must fit too.
        max_points = min(max_points, limits.rows)
    windows = choose_windows(
        first_j=first_j,
        stop_j=calls["stop"].to_numpy(),
        passes_j=passes_j,
        opens_gene_t=findings.genes.opens_t,
        opens_region_t=changes(contig_t, region_t),
        max_points=max_points,
    )
    n_drawn = len(windows.low_j)
    omitted = []
    if n_drawn < len(calls):
        lacking = _count_in_words(passes_j[n_drawn:])
        omitted.append(f"The table has no plot for {lacking}. {RANKING} Each shows the command for it.")

    sample_j = calls["sample"].to_numpy()[:n_drawn]
    cohort = _band_samples(findings, limits)
    parent_j2 = findings.parent_columns()[sample_j]
    parent_j2[findings.failed_s[parent_j2]] = -1
    points = read_points(pool, findings.copy_ratios, windows, sample_j, parent_j2, cohort)
    plots = {
        "low": windows.low_j,
        "step": windows.step_j,
        "offset": np.r_[0, windows.points_j.cumsum()],
        "normal": findings.copy_ratios.normal_rs[region_t[first_j[:n_drawn]], sample_j],
        "rows": windows.distinct_rows(len(region_t)),
        "cohort": len(cohort),
    }
    store = findings.evidence.alleles
    return plots, points, read_allele_points(pool, store, windows, sample_j) if store else None, omitted


def _band_samples(findings: Findings, limits: Limits) -> np.ndarray:
    """Return the samples from which the plots' bands are drawn, evenly spaced among those that did not fail."""
    usable = np.flatnonzero(~findings.failed_s)
    n_chosen = min(len(usable), limits.spread_samples)
    return usable[np.linspace(0, len(usable) - 1, n_chosen).round().astype(np.int64)]


def _targets(findings: Findings, plotted_rows: np.ndarray, limits: Limits) -> dict[str, Any]:
    """Return all targets if they fit, and else those that the plots show."""
    all_fit = len(findings.targets) <= limits.rows
    listed = findings.targets if all_fit else findings.targets.iloc[plotted_rows]
    return {
        "rows": None if all_fit else plotted_rows,
        "start": listed["start"].to_numpy(),
        "length": (listed["end"] - listed["start"]).to_numpy() + 1,
        "names": pack_texts(listed["name"]),
    }


def _genes(findings: Findings, plotted_rows: np.ndarray, limits: Limits) -> dict[str, Any]:
    """Return all genes if they fit, and else those that the plots show."""
    targets = findings.targets
    first_j, stop_j = stretches(findings.genes.opens_t)
    genes = targets[["contig", "start"]].iloc[first_j]
    genes = genes.assign(
        end=np.maximum.reduceat(targets["end"].to_numpy(), first_j),
        first=first_j,
        stop=stop_j,
        region=findings.copy_ratios.region_t[first_j],
    )
    all_fit = len(genes) <= limits.rows
    if not all_fit:
        genes = genes.iloc[np.unique(np.searchsorted(stop_j, plotted_rows, side="right"))]
    names = findings.genes.names[findings.genes.code_t[genes["first"].to_numpy()]]
    return pack_columns(genes) | {"names": names.tolist(), "all": all_fit}


def _searched_genes(findings: Findings) -> dict[str, Any]:
    """Return where the annotation's genes lie, and those of the targets' own names, which it replaces on the page."""
    columns = ["gene", "contig", "start", "end"]
    if findings.exons is None:
        return {name: [] for name in columns}
    annotated = transcripts(findings.exons)[columns]
    first_j, stop_j = stretches(findings.genes.opens_t)
    named = findings.targets[["contig", "start"]].iloc[first_j]
    named = named.assign(
        gene=pd.array(findings.genes.names[findings.genes.code_t[first_j]], str),
        end=np.maximum.reduceat(findings.targets["end"].to_numpy(), first_j),
    )
    # A name that only one target has is mostly a serial number.
    named = named[(stop_j - first_j > 1) & (named["gene"] != "") & ~named["gene"].isin(annotated["gene"])]
    return pack_columns(pd.concat([annotated, named[columns]]))


def _homozygosity(findings: Findings, limits: Limits) -> tuple[pd.DataFrame | None, list[str]]:
    """Return the rows of homozygosity.tsv that fit: the disomies, and then the longest runs."""
    table = findings.homozygosity
    if table is None:
        return None, []
    kept = table.iloc[np.lexsort((table["start"] - table["end"], table["kind"] == ROH))[: limits.calls]]
    omitted = []
    if len(kept) < len(table):
        omitted.append(f"The {len(table) - len(kept):,} shortest runs of homozygosity are only in homozygosity.tsv.")
    return kept.assign(sample=_sample_positions(findings, kept["sample"])), omitted


def _count_in_words(passes_j: np.ndarray) -> str:
    """Return words such as "3 PASS and 40 filtered calls"."""
    counts = {"PASS": passes_j.sum(), "filtered": (~passes_j).sum()}
    phrases = [f"{count:,} {kind}" for kind, count in counts.items() if count]
    return " and ".join(phrases) + " calls"
