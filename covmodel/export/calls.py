"""The PASS calls as a VCF for each sample, as BED, and as IGV's segments."""

from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.export.selection import Selection
from covmodel.genome.target_index import TargetIndex
from covmodel.io import bgzf
from covmodel.io.names import label
from covmodel.io.tsv import tsv_bytes
from covmodel.vcf import text
from covmodel.vcf.cohort import index_records
from covmodel.vcf.records import contig_lengths, find_records

COLOURS = {"DEL": "200,30,30", "DUP": "30,80,200"}
MAX_BED_SCORE = 1000
LEAST_RATIO = 1 / 32  # no copies would have no logarithm


def write_vcfs(selection: Selection, folder: Path) -> None:
    result, genome = selection.result, selection.result.model.genome
    lengths = contig_lengths(result.targets, genome)
    records, calls = find_records(result.events, result.site_events, result.targets, lengths)
    chosen = calls[calls["sample"].isin(selection.names)]
    records = records.iloc[chosen["record"]].assign(quality=chosen["quality"].to_numpy())
    words = zip(text.fixed_columns(records), records["frequency"], text.call_columns(chosen), strict=True)
    lines = [f"{before}{frequency:g}{after}{call}\n".encode() for (before, after), frequency, call in words]
    own_lines = chosen.groupby("sample").indices
    (folder / "vcf").mkdir()
    for name, stem, status in zip(
        selection.names, selection.stems, result.samples["status"].iloc[selection.columns], strict=True
    ):
        own, path = np.asarray(own_lines.get(name, []), np.int64), folder / "vcf" / f"{stem}.vcf.gz"
        with open(path, "wb") as file:
            # A failed sample has no records, and must not pass for a normal one.
            bgzf.write_blocks(file, text.header([name], lengths, genome, f"##sampleStatus={status}"))
            offsets = bgzf.write_blocks(
                file, b"".join(lines[i] for i in own), np.cumsum([0, *(len(lines[i]) for i in own)])
            )
            file.write(bgzf.END_OF_FILE)
        index_records(path, records.iloc[own], offsets)


def write_bed(selection: Selection, folder: Path) -> None:
    calls = selection.passing
    calls = calls.iloc[np.lexsort((calls["end"], calls["start"], TargetIndex(selection.result.targets).origins(calls)))]
    labels = [label(name) for name in calls["sample"].tolist()]
    columns = {
        "#chrom": [text.contig_name(name) for name in calls["contig"].tolist()],
        "chromStart": calls["start"] - 1,
        "chromEnd": calls["end"],
        "name": [f"{name}:CN{cn}" for name, cn in zip(labels, calls["cn"], strict=True)],
        "score": calls["quality"].clip(upper=MAX_BED_SCORE).round().astype(int),
        "strand": ".",
        "thickStart": calls["start"] - 1,
        "thickEnd": calls["end"],
        "itemRgb": calls["type"].map(COLOURS),
        "sample": labels,
        "type": calls["type"],
    }
    (folder / "calls.bed").write_bytes(tsv_bytes(pd.DataFrame(columns)))


def write_seg(selection: Selection, folder: Path) -> None:
    calls = selection.passing
    columns = {
        "ID": [label(name) for name in calls["sample"].tolist()],
        "chrom": [text.contig_name(name) for name in calls["contig"].tolist()],
        "loc.start": calls["start"],
        "loc.end": calls["end"],
        "num.mark": calls["targets"],
        "seg.mean": np.log2(calls["ratio"].astype(float).clip(lower=LEAST_RATIO)).round(3),
    }
    (folder / "calls.seg").write_bytes(tsv_bytes(pd.DataFrame(columns)))
