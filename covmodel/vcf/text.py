"""The text of a VCF's lines: a record's fixed columns, and each sample's column with the tab before it."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from covmodel.data.genotypes import NO_CALL
from covmodel.data.no_calls import Reason
from covmodel.hmm.emissions import N_STATES
from covmodel.io.names import percent_encoded
from covmodel.vcf.breakpoints import NO_BOUND
from covmodel.vcf.contigs import ContigLengths, contig_name
from covmodel.vcf.header import FAMILY_FIELDS, FORMAT_FIELDS

_NOT_IN_INFO = re.compile(r"[\0-\x20:;=%]")
# The columns of the calls that INFO lists, and their keys there. Calls have the middle two only with an annotation.
_LIST_KEYS = {"genes": "GENES", "transcripts": "TRANSCRIPTS", "exons": "EXONS", "caution": "CAUTION"}
MAX_ALLELES = 2  # Hail refuses a whole file for one genotype with more

# The circumstances of a sample that does not carry a record.
PLAIN = 0
OVERLAPPED = 1  # it has a PASS call there, in another record
FAILED = 2
_CIRCUMSTANCES = (PLAIN, OVERLAPPED, FAILED)

MAX_NONCARRIER_QUALITY = 99  # the customary ceiling of a genotype's quality, which also keeps the possible columns few
_COPY_NUMBERS = range(NO_CALL, N_STATES)
_QUALITIES = range(MAX_NONCARRIER_QUALITY + 1)


def fixed_columns(records: pd.DataFrame, lengths: ContigLengths) -> list[str]:
    """Return each record's columns up to FORMAT."""
    names = ["contig", "pos", "id", "type", "quality", "end", "site", "carriers", "frequency"]
    names += ["outer_start", "inner_start", "inner_stop", "outer_stop"]
    keys = ":".join(FORMAT_FIELDS | FAMILY_FIELDS if "inheritance" in records else FORMAT_FIELDS)
    records = records.assign(caution=records["caution"].str.replace(";", ","))
    lists = [_info_lists(key, records[column]) for column, key in _LIST_KEYS.items() if column in records]
    pieces = zip(_rows(records[names]), *lists, strict=True)
    return [f"{_up_to_lists(record, lengths)}{''.join(own_lists)}\t{keys}" for record, *own_lists in pieces]


def _up_to_lists(record: Any, lengths: ContigLengths) -> str:
    """Return a record's text as far as the lists in INFO."""
    change = record.pos - record.end if record.type == "DEL" else record.end - record.pos
    return (
        f"{contig_name(record.contig)}\t{record.pos}\t{record.id}\tN\t<{record.type}>\t{record.quality:.10g}\tPASS\t"
        f"END={record.end};SVLEN={change};SVTYPE={record.type};SVCLAIM=D;IMPRECISE;{_bounds(record, lengths)};"
        f"SITE={record.site};CARRIERS={record.carriers};FREQUENCY={record.frequency:g}"
    )


def _bounds(record: Any, lengths: ContigLengths) -> str:
    """Return the INFO entries of those bounds that a record has."""
    entries = f"OUTER_START={record.outer_start}"
    if record.inner_start != NO_BOUND:
        entries += f";INNER_START={record.inner_start};INNER_STOP={record.inner_stop}"
    outer_stop = lengths[record.contig] if record.outer_stop == NO_BOUND else record.outer_stop
    if outer_stop:
        entries += f";OUTER_STOP={outer_stop}"
    return entries


def _info_lists(key: str, lists: pd.Series) -> list[str]:
    """Return the INFO entry of each comma-separated list, with the semicolon before it. An empty list has none."""
    return [f";{key}={percent_encoded(items, _NOT_IN_INFO)}" if items else "" for items in lists.tolist()]


def carrier_columns(calls: pd.DataFrame) -> list[str]:
    """Return, for each PASS call, the column of the sample that carries it."""
    names = ["ploidy", "cn", "cn_quality", "quality", "start_quality", "end_quality", "targets", "ratio", "fraction"]
    columns = [_carrier_column(call) for call in _rows(calls[names])]
    if "inheritance" not in calls:
        return columns
    origins = [origin or "." for origin in calls["inheritance"].tolist()]
    qualities = [f"{quality:g}".replace("nan", ".") for quality in calls["inheritance_quality"].tolist()]
    # Results of 0.1.0 have no notes.
    notes = [note.replace(";", ",") or "." for note in calls.get("inheritance_note", [""] * len(calls))]
    return [":".join(fields) for fields in zip(columns, origins, qualities, notes, strict=True)]


def _carrier_column(call: Any) -> str:
    column = (
        f"\t{_alleles(call.ploidy, call.cn)}:{call.cn}:{call.cn_quality:.10g}:PASS:{call.quality:.10g}:"
        f"{call.start_quality:.10g}:{call.end_quality:.10g}:{call.targets}:{call.ratio:g}:{call.fraction:g}"
    )
    return column.replace("nan", ".")


@cache
def _alleles(ploidy: int, cn: int) -> str:
    """Return the simplest genotype for a call's copy number. Among three copies or more, it shows only two."""
    n_others = min(ploidy, MAX_ALLELES) - 1
    if cn == 0:
        alleles = "1" * n_others + "1"
    elif cn <= ploidy + 1:
        alleles = "0" * n_others + "1"
    else:
        # Two extra copies may lie on one chromosome or on two, so the other allele is unknown.
        alleles = "." * n_others + "1"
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
    reference = "/".join("0" * min(ploidy, MAX_ALLELES))
    return f"{reference}:{cn}:?"


def _missing_alleles(ploidy: int) -> str:
    return "/".join("." * min(max(ploidy, 1), MAX_ALLELES))


def _rows(table: pd.DataFrame) -> Iterable[Any]:
    """Return a table's rows as named tuples. Converting whole columns first is faster than taking single values."""
    return table.astype(object).itertuples(index=False)
