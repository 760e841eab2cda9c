"""The PASS calls as a VCF for each sample, as BED, and as IGV's segments."""

from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.export.selection import Selection
from covmodel.genome.target_index import TargetIndex
from covmodel.io import bgzf
from covmodel.io.arrow_text import joined
from covmodel.io.names import label
from covmodel.io.tsv import tsv_bytes
from covmodel.vcf import text
from covmodel.vcf.contigs import contig_lengths, contig_name, declared_contigs
from covmodel.vcf.header import header_bytes
from covmodel.vcf.index import RecordPlaces
from covmodel.vcf.records import find_records

BED_COLOURS = {"DEL": "200,30,30", "DUP": "30,80,200"}  # red and blue
MAX_BED_SCORE = 1000  # the format's limit
MIN_SEGMENT_RATIO = 1 / 32  # a ratio of 0 has no logarithm, so it is written as -5; by judgement


def write_vcfs(selection: Selection, folder: Path) -> None:
    """Write an indexed VCF for each sample into vcf/. Its records are those of the cohort's VCF that it carries."""
    findings = selection.findings
    genome = findings.run["genome"]
    lengths = contig_lengths(findings.targets, genome, findings.run.get("contig_lengths", {}))
    events = findings.events.assign(is_kept=findings.calls.index.isin(selection.passing.index))
    all_records, all_calls = find_records(events, findings.site_events, findings.targets)
    calls = all_calls[all_calls["is_kept"]]
    # Each call gets a copy of its record, with the call's own quality.
    records = all_records.iloc[calls["record"]].assign(quality=calls["quality"].to_numpy())
    pieces = [text.fixed_columns(records, lengths), text.carrier_columns(calls), "\n"]
    lines = [line.encode() for line in joined(*pieces).to_pylist()]
    lines_by_sample = calls.groupby("sample").indices

    (folder / "vcf").mkdir()
    for name, stem, status in zip(selection.names, selection.stems, selection.samples["status"], strict=True):
        own_lines = np.asarray(lines_by_sample.get(name, []), np.int64)
        places = RecordPlaces.of(records.iloc[own_lines])
        contigs = declared_contigs(lengths, places.contigs)
        start_j = np.cumsum([0, *(len(lines[i]) for i in own_lines)])[:-1]
        path = folder / "vcf" / f"{stem}.vcf.gz"
        with open(path, "wb") as file:
            # A failed sample has no records, and must not pass for a normal one.
            bgzf.write_blocks(file, header_bytes([name], contigs, genome, f"##sampleStatus={status}"))
            address_j = bgzf.write_lines(file, b"".join(lines[i] for i in own_lines), start_j)
            address_j = np.append(address_j, bgzf.next_address(file))
            file.write(bgzf.END_OF_FILE)
        places.write_index(path, address_j)


def write_bed(selection: Selection, folder: Path) -> None:
    """Write calls.bed, in genome order. It has BED's first nine columns, and then the sample and the type."""
    calls = selection.passing
    origin_j = TargetIndex(selection.findings.targets).origins(calls)
    calls = calls.iloc[np.lexsort((calls["end"], calls["start"], origin_j))]
    labels = [label(name) for name in calls["sample"].tolist()]
    columns = {
        "#chrom": [contig_name(name) for name in calls["contig"].tolist()],
        "chromStart": calls["start"] - 1,
        "chromEnd": calls["end"],
        "name": [f"{name}:CN{cn}" for name, cn in zip(labels, calls["cn"], strict=True)],
        "score": calls["quality"].clip(upper=MAX_BED_SCORE).round().astype(int),
        "strand": ".",
        "thickStart": calls["start"] - 1,
        "thickEnd": calls["end"],
        "itemRgb": calls["type"].map(BED_COLOURS),
        "sample": labels,
        "type": calls["type"],
    }
    (folder / "calls.bed").write_bytes(tsv_bytes(pd.DataFrame(columns)))


def write_seg(selection: Selection, folder: Path) -> None:
    """Write calls.seg, in which a segment's mean is the log2 of the call's copy ratio."""
    calls = selection.passing
    ratios = calls["ratio"].astype(float).clip(lower=MIN_SEGMENT_RATIO)
    columns = {
        "ID": [label(name) for name in calls["sample"].tolist()],
        "chrom": [contig_name(name) for name in calls["contig"].tolist()],
        "loc.start": calls["start"],
        "loc.end": calls["end"],
        "num.mark": calls["targets"],
        "seg.mean": np.log2(ratios).round(3),
    }
    (folder / "calls.seg").write_bytes(tsv_bytes(pd.DataFrame(columns)))
