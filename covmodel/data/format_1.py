"""Whether the tables of a result of format 1 are still whole, and in order. It kept no checksums and no copies.

The evidence is found by a sample's and a target's row, so each table is held against the files that repeat it.
"""

import gzip
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import PASS
from covmodel.data.model import Model

FIXED_VCF_COLUMNS = 9


def require_last_line(path: Path) -> None:
    """Raise ValueError if a table ends within a line, whose last field would still be read."""
    if not path.read_bytes().endswith(b"\n"):
        raise ValueError("its last line is cut short")


def require_samples(samples: pd.DataFrame, vcf: Path) -> None:
    """Raise ValueError unless the samples are the VCF's, in its order."""
    with gzip.open(vcf, "rt", encoding="utf-8", newline="\n") as file:
        header = next((line for line in file if line.startswith("#CHROM")), "")
    names = header.removesuffix("\n").split("\t")[FIXED_VCF_COLUMNS:]
    if [unquote(name) for name in names] != samples["sample"].tolist():
        raise ValueError(f"its samples are not those of {vcf.name}, in that order")


def require_targets(targets: pd.DataFrame, evidence: EvidenceStore, model: Model, *, has_models_names: bool) -> None:
    """Raise ValueError unless there is a target for each row of the evidence, and they are in the model's order."""
    # A search of an iterator goes on from the last match. The model has more targets if regions were selected.
    known = zip(model.targets.start_t.tolist(), model.targets.end_t.tolist(), strict=True)
    is_in_order = all(place in known for place in zip(targets["start"].tolist(), targets["end"].tolist(), strict=True))
    if not is_in_order or len(targets) != evidence.array("counts").shape[0]:
        raise ValueError("its targets are not those of the evidence, in that order")
    if has_models_names and not np.array_equal(targets["name"].to_numpy(object), model.targets.name_t):
        raise ValueError("its names are not those of the model")


def require_rows_of(samples: pd.DataFrame, table: pd.DataFrame) -> None:
    """Raise ValueError unless a table has equally many rows for each sample, in the samples' order."""
    expected = samples["sample"].repeat(len(table) // len(samples))
    if table["sample"].tolist() != expected.tolist():
        raise ValueError("its rows are not those of the samples, in their order")


def require_calls(calls: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Raise ValueError unless each sample has as many PASS calls as its row says."""
    n_passing_s = calls.loc[calls["filter"] == PASS, "sample"].value_counts().reindex(samples["sample"], fill_value=0)
    if not calls["sample"].isin(samples["sample"]).all() or n_passing_s.tolist() != samples["calls"].tolist():
        raise ValueError("its calls are not those that samples.tsv counts")


def require_sites(sites: pd.DataFrame, calls: pd.DataFrame) -> None:
    """Raise ValueError unless the sites are those of the PASS calls."""
    if sorted(sites["site"]) != sorted(set(calls.loc[calls["filter"] == PASS, "site"])):
        raise ValueError("its sites are not those of calls.tsv")


def require_exons(exons: pd.DataFrame, calls: pd.DataFrame) -> None:
    """Raise ValueError unless the calls' transcripts are there, and each transcript has its exons in order."""
    by_transcript = exons.groupby(["gene", "transcript", "contig"])
    is_whole = by_transcript["exon"].max().equals(by_transcript.size())
    is_in_order = not (by_transcript["start"].diff() < 0).any()
    called = {name for names in calls["transcripts"].unique() for name in names.split(",") if name}
    known = {name for names in exons["transcript"].unique() for name in names.split(",")}
    if not (is_whole and is_in_order and called <= known):
        raise ValueError("it lacks some exons, or has them in another order")
