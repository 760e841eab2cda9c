"""What can be said of the genes that were requested for one patient. None of it may name another sample or gene."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.calls.exons import exon_ranges
from covmodel.clinic.doubts import DOUBTS, NO_DOUBT, NOT_COVERED, target_doubts
from covmodel.clinic.gene_parts import NO_TARGET, gene_source
from covmodel.core.arrays import spans
from covmodel.data.evidence import NO_COPY
from covmodel.data.findings import PASS, Findings
from covmodel.data.no_call_lookup import reasons_of_targets
from covmodel.data.no_calls import Reason
from covmodel.errors import InputError
from covmodel.io.paths import typed_lines
from covmodel.report.cells import read_sample_power
from covmodel.version import __version__

# The results that a gene can have.
FOUND = "cnv_found"
NEGATIVE = "negative"
INCOMPLETE = "incomplete"
NOT_TARGETED = "not_targeted"

MIN_DOUBTING_QUALITY = 3  # a filtered call of this quality is as likely real as not, so its targets are not negative
MAX_GENES = 30_000  # more than a genome has protein-coding genes
REPORTED_COLUMNS = ["contig", "start", "end", "type", "cn", "ploidy", "fraction", "quality", "frequency", "caution"]
GENE_HEADINGS = ("gene", "genes", "symbol", "gene_symbol", "gene symbol", "gene_name", "gene name", "hgnc_symbol")
_DATE = re.compile(r"\d{1,2}-[A-Za-z]{3}(-\d+)?|[A-Za-z]{3}-\d{2}|\d{4}-\d\d-\d\d")  # such as 2-Sep, for SEPT2


def read_genes(path: Path) -> list[str]:
    """Return the genes in a file: all its names, or only those of a column with a heading like `gene` or `symbol`."""
    rows = []
    for _, line in typed_lines(path):
        rows.append([field.strip(' "') for field in re.split("[\t,;]", line)])
    names = " ".join(_gene_fields(rows)).split()
    for name in names:
        if _DATE.fullmatch(name):
            raise InputError(
                f"{path}: {name!r} looks like a gene that a spreadsheet turned into a date. Type it again."
            )
    return names


def _gene_fields(rows: list[list[str]]) -> list[str]:
    """Return the fields under the first heading of genes, or all fields if there is no such heading."""
    for number, row in enumerate(rows):
        for column, field in enumerate(row):
            if field.lower() in GENE_HEADINGS:
                return [later[column] for later in rows[number + 1 :] if column < len(later)]
    return [field for row in rows for field in row]


class Patient:
    """One sample of a run, whose genes can be judged.

    Attributes
    ----------
    findings
        What the run found.
    column
        The patient's position among the run's samples.
    """

    def __init__(self, findings: Findings, sample: str) -> None:
        self.findings = findings
        self.column = int(findings.sample_columns(sample)[0])
        self._sample = findings.samples.iloc[self.column]
        self._genes = gene_source(findings)

        calls = findings.events[findings.events["sample"] == sample]
        self._passing = calls[calls["filter"] == PASS]
        doubting = calls[(calls["filter"] != PASS) & (calls["quality"] >= MIN_DOUBTING_QUALITY)]
        percent_t = read_sample_power(findings, np.arange(len(findings.targets)), self.column)
        reason_t = reasons_of_targets(findings.evidence.no_calls, self.column, len(percent_t))
        # In a no-call, it is not even sure that the patient should have no copy.
        self._has_copy_t = (percent_t != NO_COPY) | (reason_t != Reason.NONE)
        self._doubt_t = target_doubts(percent_t, reason_t, _rows_of(doubting), self._sample["failed"])

    def describe(self, genes: Iterable[str]) -> dict[str, Any]:
        """Return the content of report.json for some genes. A gene that is named twice, in any case, appears once."""
        names = list({name.upper(): name for name in genes}.values())
        if not 0 < len(names) <= MAX_GENES:
            raise InputError(f"{len(names):,} genes were asked for. Give 1 to {MAX_GENES:,}.")
        run = self.findings.run
        return {
            "sample": str(self._sample["sample"]),
            "sex": str(self._sample["sex"]),
            "status": str(self._sample["status"]),
            "failed": bool(self._sample["failed"]),
            "depth": float(self._sample["depth"]),
            "covmodel": run["version"],
            "reported_by": __version__,
            "model": run["model"],
            "genome": run["genome"],
            "genes_from": self._genes.source,
            "genes": [self._describe_gene(name) for name in names],
        }

    def parts(self, gene: str) -> pd.DataFrame:
        """Return a gene's pairs of an `exon` and a target's `row`, without targets that the patient has no copy of."""
        parts = self._genes.parts(gene)
        return parts[(parts["row"] == NO_TARGET) | self._has_copy_t[parts["row"]]]

    def calls_in(self, gene: str, parts: pd.DataFrame) -> pd.DataFrame:
        """Return the patient's PASS calls in a gene that has these parts, with their `first` and `stop` rows."""
        return self._passing.iloc[self._genes.calls_in(gene, parts, self._passing)]

    def _describe_gene(self, gene: str) -> dict[str, Any]:
        parts = self.parts(gene)
        has_target = parts["row"] != NO_TARGET
        entry: dict[str, Any] = {
            "gene": gene,
            "result": NOT_TARGETED,
            "transcript": None,
            "calls": [],
            "not_judged": [],
            "why_not_judged": [],
        }
        if not has_target.any():
            note = "No target covers it in this sample." if self._genes.knows(gene) else "This name was not found."
            return entry | {"note": note}

        calls = self.calls_in(gene, parts)
        is_called = parts["row"].isin(_rows_of(calls))
        doubts = np.where(has_target, self._doubt_t[parts["row"]], NOT_COVERED)
        not_judged = parts.assign(doubt=doubts)[(doubts != NO_DOUBT) & ~is_called]
        if len(calls):
            result = FOUND
        elif len(not_judged):
            result = INCOMPLETE
        else:
            result = NEGATIVE
        return entry | {
            "result": result,
            "transcript": self._genes.transcript(parts),
            "targets": parts["row"][has_target].nunique(),
            "calls": [self._describe_call(calls.iloc[[i]], parts) for i in range(len(calls))],
            "not_judged": self._list_parts(not_judged),
            "why_not_judged": self._explain(not_judged),
        }

    def _explain(self, not_judged: pd.DataFrame) -> list[dict[str, Any]]:
        """Return each reason that some parts were not judged for, with its words and its exons."""
        explained = []
        for doubt, description in DOUBTS.items():
            own = not_judged[not_judged["doubt"] == doubt]
            if len(own):
                explained.append({"reason": doubt, "description": description, "exons": self._list_parts(own)})
        return explained

    def _describe_call(self, call: pd.DataFrame, parts: pd.DataFrame) -> dict[str, Any]:
        """Return a call, given as a table of one row, with the exons that it takes in of one gene."""
        inheritance_columns = [name for name in call.columns if name.startswith("inheritance")]
        values = call[REPORTED_COLUMNS + inheritance_columns].astype(object).iloc[0]
        described = {str(name): None if pd.isna(value) else value for name, value in values.items()}
        return described | {"exons": self._list_parts(self._genes.parts_in(parts, call))}

    def _list_parts(self, parts: pd.DataFrame) -> list[str]:
        """Return the parts' exons as ranges like 2-4, followed by the coordinates of targets without a number."""
        numbers = [int(number) for number in parts["exon"].dropna()]
        listed = exon_ranges(numbers).split("+") if numbers else []
        unnumbered = self.findings.targets.iloc[parts["row"][parts["exon"].isna()]]
        for contig, start, end in unnumbered[["contig", "start", "end"]].itertuples(index=False):
            listed.append(f"{contig}:{start}-{end}")
        return listed


def _rows_of(calls: pd.DataFrame) -> np.ndarray:
    """Return the rows of all targets that some calls were found on."""
    return spans(calls["first"].to_numpy(), calls["stop"].to_numpy())
