"""The text of a VCF's lines: a record's fixed columns, and each sample's column with the tab before it."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covmodel.data.genotypes import NO_CALL
from covmodel.data.no_calls import Reason
from covmodel.hmm.emissions import N_STATES
from covmodel.io.names import percent_encoded
from covmodel.vcf.header import FORMAT_FIELDS, contig_name

_NOT_IN_INFO = re.compile(r"[\0-\x20:;=%]")
_FORMAT_KEYS = ":".join(FORMAT_FIELDS)

# The circumstances of a sample that does not carry a record.
PLAIN = 0
OVERLAPPED = 1  # it has a PASS call there, in another record
FAILED = 2
_CIRCUMSTANCES = (PLAIN, OVERLAPPED, FAILED)

MAX_NONCARRIER_QUALITY = 99  # the customary ceiling of a genotype's quality, which also keeps the possible columns few
_COPY_NUMBERS = range(NO_CALL, N_STATES)
_QUALITIES = range(MAX_NONCARRIER_QUALITY + 1)


class FixedColumns(NamedTuple):
    """A record's columns up to FORMAT, with a gap for its frequency, which is known only after genotyping."""

    before: str
    after: str

    def with_frequency(self, frequency: float) -> str:
        """Return the whole text."""
        return f"{self.before}{frequency:g}{self.after}"


def fixed_columns(records: pd.DataFrame) -> list[FixedColumns]:
    """Return the fixed columns of each record."""
    names = ["contig", "pos", "id", "type", "quality", "end", "cipos", "ciend", "site", "carriers", "genes", "caution"]
    return [_fixed_columns(record) for record in _rows(records[names])]


def _fixed_columns(record: Any) -> FixedColumns:
    before = (
        f"{contig_name(record.contig)}\t{record.pos}\t{record.id}\tN\t<{record.type}>\t{record.quality:.10g}\tPASS\t"
        f"END={record.end};SVLEN={record.end - record.pos};SVTYPE={record.type};SVCLAIM=D;IMPRECISE;"
        f"CIPOS={record.cipos};CIEND={record.ciend};SITE={record.site};CARRIERS={record.carriers};FREQUENCY="
    )
    after = ""
    if record.genes:
        after += f";GENES={percent_encoded(record.genes, _NOT_IN_INFO)}"
    if record.caution:
        after += f";CAUTION={record.caution.replace(';', ',')}"
    return FixedColumns(before=before, after=f"{after}\t{_FORMAT_KEYS}")


def carrier_columns(calls: pd.DataFrame) -> list[str]:
    """Return, for each PASS call, the column of the sample that carries it."""
    names = ["ploidy", "cn", "cn_quality", "quality", "start_quality", "end_quality", "targets", "ratio", "fraction"]
    return [_carrier_column(call) for call in _rows(calls[names])]


def _carrier_column(call: Any) -> str:
    column = (
        f"\t{_alleles(call.ploidy, call.cn)}:{call.cn}:{call.cn_quality:.10g}:PASS:{call.quality:.10g}:"
        f"{call.start_quality:.10g}:{call.end_quality:.10g}:{call.targets}:{call.ratio:g}:{call.fraction:g}"
    )
    return column.replace("nan", ".")


@cache
def _alleles(ploidy: int, cn: int) -> str:
    """Return the simplest genotype that gives a call's copy number."""
    if cn < ploidy:
        alleles = "0" * cn + "1" * (ploidy - cn)
    elif cn == ploidy + 1:
        alleles = "0" * (ploidy - 1) + "1"
    else:
        # Two extra copies may lie on one chromosome or on two, so the other alleles are unknown.
        alleles = "." * (ploidy - 1) + "1"
    return "/".join(alleles)


def noncarrier_columns() -> list[str]:
    """Return every column that a sample can have in a record that it does not carry."""
    columns: list[str] = []
    for circumstance, ploidy, cn in product(_CIRCUMSTANCES, range(N_STATES), _COPY_NUMBERS):
        pattern = "\t" + _noncarrier_pattern(circumstance, ploidy, cn)
        columns.extend(pattern.replace("?", str(quality)) for quality in _QUALITIES)
    for reason, ploidy in product(Reason, range(N_STATES)):
        columns.append(f"\t{_missing_alleles(ploidy)}:.:.:{reason.word}")
    return columns


def no_call_positions(reason_n: np.ndarray, ploidy_n: np.ndarray) -> np.ndarray:
    """Return the position in `noncarrier_columns` of the column of each genotype that lies in a no-call."""
    n_before = len(_CIRCUMSTANCES) * N_STATES * len(_COPY_NUMBERS) * len(_QUALITIES)
    return n_before + reason_n.astype(np.int32) * N_STATES + ploidy_n


def noncarrier_positions(
    circumstance_js: np.ndarray, ploidy_js: np.ndarray, cn_js: np.ndarray, quality_js: np.ndarray
) -> np.ndarray:
    """Return the position in `noncarrier_columns` of each genotype's column."""
    # There is one of these for every record and sample, so they are small integers, and are changed in place.
    position_js = circumstance_js.astype(np.int16)
    position_js *= N_STATES
    position_js += ploidy_js
    position_js *= len(_COPY_NUMBERS)
    position_js += cn_js - NO_CALL
    position_js *= len(_QUALITIES)
    position_js += quality_js.astype(np.int16).clip(max=MAX_NONCARRIER_QUALITY)
    return position_js


def _noncarrier_pattern(circumstance: int, ploidy: int, cn: int) -> str:
    """Return a column with `?` for its quality. Fields at the end are left out, as the format allows."""
    missing = _missing_alleles(ploidy)
    if circumstance == FAILED:
        return f"{missing}:.:.:failed_sample"
    if circumstance == OVERLAPPED:
        if cn in (NO_CALL, ploidy):
            return f"{missing}:.:.:other_call"
        return f"{missing}:{cn}:?:other_call"
    if cn == NO_CALL or ploidy == 0:
        return missing
    if cn != ploidy:
        return f"{missing}:{cn}:?:uncalled"
    reference = "/".join("0" * ploidy)
    return f"{reference}:{cn}:?"


def _missing_alleles(ploidy: int) -> str:
    return "/".join("." * max(ploidy, 1))


def _rows(table: pd.DataFrame) -> Iterable[Any]:
    """Return a table's rows as named tuples. Converting whole columns first is faster than taking single values."""
    return table.astype(object).itertuples(index=False)
