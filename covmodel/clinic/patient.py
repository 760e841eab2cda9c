"""What can be said of one patient's requested genes. Nothing here may hold another sample or gene."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.calls.exons import exon_ranges, transcripts
from covmodel.data.evidence import NO_COPY
from covmodel.data.findings import Findings
from covmodel.errors import InputError
from covmodel.genome.genes import EXON_SUFFIX
from covmodel.genome.intervals import overlaps
from covmodel.io.paths import typed_lines
from covmodel.version import __version__

FOUND, NEGATIVE, INCOMPLETE, NOT_TARGETED = "cnv_found", "negative", "incomplete", "not_targeted"
WEAK_QUALITY = 3  # a filtered call that is more likely there than not
MAX_GENES = 30_000
HEADINGS = ("gene", "genes", "symbol", "gene_symbol", "gene symbol", "gene_name", "gene name", "hgnc_symbol")
SHOWN = ["contig", "start", "end", "type", "cn", "ploidy", "fraction", "quality", "frequency", "caution"]
DATE = re.compile(r"\d{1,2}-[A-Za-z]{3}(-\d+)?|[A-Za-z]{3}-\d{2}|\d{4}-\d\d-\d\d")


def read_genes(path: Path) -> list[str]:
    """Names on lines or between commas, or the column of a table that is headed `gene` or `symbol`."""
    rows = [[cell.strip(' "') for cell in re.split("[\t,;]", text)] for _, text in typed_lines(path)]
    for number, row in enumerate(rows):
        if columns := [i for i, cell in enumerate(row) if cell.lower() in HEADINGS]:
            rows = [cells[columns[0] : columns[0] + 1] for cells in rows[number + 1 :]]
            break
    names = [name for row in rows for cell in row for name in cell.split()]
    for name in filter(DATE.fullmatch, names):
        raise InputError(f"{path}: {name!r} looks like a gene that a spreadsheet turned into a date. Type it again.")
    return names


class Patient:
    def __init__(self, result: Findings, sample: str) -> None:
        exons = result.exons
        self.result, self.exons, self.column = result, exons, int(result.sample_columns(sample)[0])
        self.sample = result.samples.iloc[self.column]
        self.calls = result.calls[result.calls["sample"] == sample]
        power, n_targets = result.evidence.array("power"), len(result.targets)
        chunks = np.split(np.arange(n_targets), np.arange(power.chunk_rows, n_targets, power.chunk_rows))
        self._percent_t = np.concatenate([power.read(rows)[:, self.column].copy() for rows in chunks])
        self._is_doubted_t = (self._percent_t < CALLABLE_PERCENT) | self.sample["failed"]
        weak = self.calls[(self.calls["filter"] != "PASS") & (self.calls["quality"] >= WEAK_QUALITY)]
        self._is_doubted_t[overlaps(weak, result.targets)[1]] = True
        self._passing = self.calls[self.calls["filter"] == "PASS"]
        self._call_n, self._called_row_n = overlaps(self._passing, result.targets)
        if exons is None:
            parts = result.targets["name"].str.split(",").explode()
            whole = parts.str.replace(EXON_SUFFIX, "", regex=True).str.upper()
            fields = pd.concat([whole, whole.str.split(r"[_:|]").explode()])  # as in ref|BRCA1
            self._by_gene = fields.groupby(fields.to_numpy(object)).groups
        else:
            self._by_gene = exons.groupby(exons["gene"].str.upper()).groups
            self._exon_n, self._row_n = overlaps(exons, result.targets)

    def describe(self, genes: Iterable[str]) -> dict[str, Any]:
        names = list({name.upper(): name for name in genes}.values())
        if not 0 < len(names) <= MAX_GENES:
            raise InputError(f"{len(names):,} genes were asked for. Give 1 to {MAX_GENES:,}.")
        run = self.result.run
        return {
            **{name: str(self.sample[name]) for name in ("sample", "sex", "status")},
            "failed": bool(self.sample["failed"]),
            "depth": float(self.sample["depth"]),
            "covmodel": run["version"],
            "reported_by": __version__,
            "model": run["model"],
            "genome": run["genome"],
            "genes_from": "target names" if self.exons is None else "annotation",
            "genes": [self._gene(name) for name in names],
        }

    def parts(self, gene: str) -> pd.DataFrame:
        """A gene's pairs of `exon` and target `row`, which is -1 for a coding exon without one."""
        own = np.unique(self._by_gene.get(gene.upper(), np.zeros(0, int)))
        if self.exons is None:
            parts = pd.DataFrame(
                {"exon": [_exon_in(name, gene) for name in self.result.targets["name"].iloc[own]], "row": own}
            )
        else:
            pairs = slice(*np.searchsorted(self._exon_n, [own.min(), own.max() + 1])) if len(own) else slice(0)
            hits = pd.DataFrame({"place": self._exon_n[pairs], "row": self._row_n[pairs]})
            exons = self.exons.loc[own].reset_index(names="place").merge(hits, how="left")
            # A gene of the PARs is listed on Y too, where it has no targets.
            exons = exons[exons.groupby("contig")["row"].transform("count") > 0]
            parts = exons[exons["coding"] | exons["row"].notna()].fillna({"row": -1}).astype({"row": int})
        return parts[(parts["row"] < 0) | (self._percent_t[parts["row"]] != NO_COPY)]

    def _gene(self, gene: str) -> dict[str, Any]:
        parts, targets = self.parts(gene), self.result.targets
        rows = np.unique(parts["row"][parts["row"] >= 0])
        entry: dict[str, Any] = {
            "gene": gene,
            "result": NOT_TARGETED,
            "transcript": None,
            "calls": [],
            "not_judged": [],
        }
        if not len(rows):
            is_known = gene.upper() in self._by_gene
            return entry | {"note": "No target covers it in this sample." if is_known else "This name was not found."}
        own = targets.iloc[rows]
        if self.exons is not None:
            own = transcripts(self.exons.loc[self._by_gene[gene.upper()]])
            entry["transcript"] = parts["transcript"].iloc[0]
        calls = np.unique(overlaps(self._passing, own)[0])
        is_called = np.isin(parts["row"], self._called_row_n[np.isin(self._call_n, calls)])
        doubted = parts[((parts["row"] < 0) | self._is_doubted_t[parts["row"]]) & ~is_called]
        return entry | {
            "result": FOUND if len(calls) else INCOMPLETE if len(doubted) else NEGATIVE,
            "targets": len(rows),
            "calls": [self._call(number, parts) for number in calls],
            "not_judged": self._listed(doubted),
        }

    def _call(self, number: int, parts: pd.DataFrame) -> dict[str, Any]:
        call, rows = self._passing.iloc[[number]], self._called_row_n[self._call_n == number]
        inside = parts[parts["row"].isin(rows)] if self.exons is None else parts.iloc[overlaps(call, parts)[1]]
        shown = call[SHOWN + [name for name in call.columns if name.startswith("inheritance")]].astype(object)
        described = {str(name): value for name, value in shown.where(shown.notna(), None).iloc[0].items()}
        return described | {"exons": self._listed(inside)}

    def _listed(self, parts: pd.DataFrame) -> list[str]:
        """Exon numbers, or the coordinates of targets that have none."""
        numbered, unnumbered = parts["exon"].dropna(), self.result.targets.iloc[parts["row"][parts["exon"].isna()]]
        places = unnumbered[["contig", "start", "end"]].itertuples(index=False)
        ranges = exon_ranges(list(map(int, numbered))).split("+")
        return [*filter(None, ranges), *(f"{contig}:{start}-{end}" for contig, start, end in places)]


def _exon_in(name: str, gene: str) -> float:
    own = next((part for part in name.split(",") if gene.upper() in part.upper()), "")
    suffix = re.search(EXON_SUFFIX, own)
    return float(re.sub(r"\D", "", suffix[0])) if suffix else np.nan
