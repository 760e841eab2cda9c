"""The text of a VCF's lines: a record's fixed columns, and each sample's column with the tab before it."""

import re
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.data.genotypes import NO_CALL
from covmodel.data.no_calls import Reason
from covmodel.hmm.emissions import N_STATES
from covmodel.io.arrow_text import joined, texts
from covmodel.io.names import percent_encoded
from covmodel.vcf.breakpoints import NO_BOUND
from covmodel.vcf.contigs import ContigLengths, contig_name
from covmodel.vcf.header import FAMILY_FIELDS, FORMAT_FIELDS

_NOT_IN_INFO = re.compile(r"[\x00-\x20:;=%]")
# The columns of the calls that INFO lists, and their keys there. Calls have the middle two only with an annotation.
_LIST_KEYS = {"genes": "GENES", "transcripts": "TRANSCRIPTS", "exons": "EXONS", "caution": "CAUTION"}
_BOUNDS = ["outer_start", "inner_start", "inner_stop", "outer_stop"]
# The columns of the calls that follow GT, in the order of FORMAT. They have the last three only with a pedigree.
_CALL_FIELDS = ["cn", "cn_quality", "filter", "quality", "start_quality", "end_quality", "targets", "ratio", "fraction"]
_CALL_FIELDS += ["inheritance", "inheritance_quality", "inheritance_note"]
# All that `fixed_columns` and `carrier_columns` may read.
RECORD_COLUMNS = ["contig", "pos", "end", "site", "rank", "type", "quality", "carriers", "frequency", "inheritance"]
RECORD_COLUMNS += [*_BOUNDS, *_LIST_KEYS]
CALL_COLUMNS = ["ploidy", *_CALL_FIELDS]
MAX_ALLELES = 2  # Hail refuses a whole file for one genotype with more

# The circumstances of a sample that does not carry a record.
PLAIN = 0
OVERLAPPED = 1  # it has a PASS call there, in another record
FAILED = 2
_CIRCUMSTANCES = (PLAIN, OVERLAPPED, FAILED)

MAX_NONCARRIER_QUALITY = 99  # the customary ceiling of a genotype's quality, which also keeps the possible columns few
_COPY_NUMBERS = range(NO_CALL, N_STATES)
_QUALITIES = range(MAX_NONCARRIER_QUALITY + 1)


def fixed_columns(records: pd.DataFrame, lengths: ContigLengths) -> pa.Array:
    """Return each record's columns up to FORMAT."""
    kind = texts(records["type"])
    site = texts(records["site"])
    rank_j = records["rank"].to_numpy()
    length_j = (records["end"] - records["pos"]).to_numpy()
    change_j = np.where(records["type"] == "DEL", -length_j, length_j)
    info = [
        joined("END=", texts(records["end"]), ";SVLEN=", texts(change_j), ";SVTYPE=", kind, ";SVCLAIM=D;IMPRECISE"),
        *_bounds(records, lengths),
        joined(";SITE=", site, ";CARRIERS=", texts(records["carriers"]), ";FREQUENCY=", _field(records["frequency"])),
    ]
    records = records.assign(caution=records["caution"].str.replace(";", ","))
    info += [_info_lists(key, texts(records[column])) for column, key in _LIST_KEYS.items() if column in records]
    keys = ":".join(FORMAT_FIELDS | FAMILY_FIELDS if "inheritance" in records else FORMAT_FIELDS)
    return joined(
        joined(_each_distinct(contig_name, texts(records["contig"])), "\t", texts(records["pos"]), "\t"),
        joined(site, _only_where(rank_j > 0, joined(".", texts(rank_j + 1)))),
        joined("\tN\t<", kind, ">\t", _field(records["quality"]), "\tPASS\t"),
        *info,
        f"\t{keys}",
    )


def _bounds(records: pd.DataFrame, lengths: ContigLengths) -> list[pa.Array]:
    """Return the INFO entries of the bounds, each with the semicolon before it. One that a record lacks is empty."""
    contig_j, contigs = pd.factorize(records["contig"])
    contig_end_j = np.array([lengths[contig] or NO_BOUND for contig in contigs], np.int64)[contig_j]
    bounds = {name: records[name].to_numpy() for name in _BOUNDS}
    bounds["outer_stop"] = np.where(bounds["outer_stop"] == NO_BOUND, contig_end_j, bounds["outer_stop"])
    return [
        _only_where(base_j != NO_BOUND, joined(f";{name.upper()}=", texts(base_j))) for name, base_j in bounds.items()
    ]


def _info_lists(key: str, lists: pa.Array) -> pa.Array:
    """Return the INFO entry of each comma-separated list, with the semicolon before it. An empty list has none."""
    is_odd = pc.match_substring_regex(lists, _NOT_IN_INFO.pattern)
    encoded = _each_distinct(lambda items: percent_encoded(items, _NOT_IN_INFO), lists.filter(is_odd))
    entries = joined(f";{key}=", pc.replace_with_mask(lists, is_odd, encoded))
    return _only_where(pc.not_equal(lists, ""), entries)


def carrier_columns(calls: pd.DataFrame) -> pa.Array:
    """Return, for each PASS call, the column of the sample that carries it."""
    cn_n = calls["cn"].to_numpy(np.int64)
    base = int(cn_n.max(initial=0)) + 1
    both_n = calls["ploidy"].to_numpy(np.int64) * base + cn_n
    alleles = _each_distinct(lambda both: _alleles(*divmod(both, base)), pa.array(both_n))
    if "inheritance" in calls:
        # Results of 0.1.0 have no notes.
        notes = calls["inheritance_note"].str.replace(";", ",") if "inheritance_note" in calls else ""
        calls = calls.assign(inheritance_note=notes)
    return joined("\t", alleles, *(joined(":", _field(calls[name])) for name in _CALL_FIELDS if name in calls))


def _field(values: pd.Series) -> pa.Array:
    """Return the values as text, with a dot for one that is empty or unknown."""
    spelt = texts(values).fill_null("")
    return pc.if_else(pc.equal(spelt, ""), ".", spelt)


def _only_where(condition: Any, entries: pa.Array) -> pa.Array:
    return pc.if_else(condition, entries, "")


def _each_distinct(spell: Callable[[Any], str], values: pa.Array) -> pa.Array:
    """Return the text of each value. `spell` is called once for each distinct one."""
    coded = values.dictionary_encode()
    return texts([spell(value) for value in coded.dictionary.to_pylist()]).take(coded.indices)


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


@cache
def have_genotypes() -> np.ndarray:
    """Tell for each of `noncarrier_columns` whether the sample has a genotype, even one that the column hides."""
    has_genotype_c = np.repeat(np.array(_COPY_NUMBERS) != NO_CALL, len(_QUALITIES))
    return np.pad(np.tile(has_genotype_c, len(_CIRCUMSTANCES) * N_STATES), (0, len(Reason) * N_STATES))


def no_call_positions(reason_n: np.ndarray, ploidy_n: np.ndarray) -> np.ndarray:
    """Return the position in `noncarrier_columns` of the column of each genotype that lies in a no-call."""
    n_before = len(_CIRCUMSTANCES) * N_STATES * len(_COPY_NUMBERS) * len(_QUALITIES)
    return n_before + reason_n.astype(np.int32) * N_STATES + ploidy_n


def first_positions(circumstance: np.ndarray | int, ploidy: np.ndarray) -> np.ndarray:
    """Return the position in `noncarrier_columns` of the first column for each circumstance and ploidy."""
    return ((circumstance * N_STATES + ploidy.astype(np.int16)) * len(_COPY_NUMBERS) * len(_QUALITIES)).astype(np.int16)


def genotype_offsets(cn_js: np.ndarray, quality_js: np.ndarray) -> np.ndarray:
    """Return how far each genotype's column lies past the first for its circumstance and ploidy."""
    # There is one of these for every record and sample, so they are small integers, and are changed in place.
    offset_js = cn_js.astype(np.int16)
    offset_js -= NO_CALL
    offset_js *= len(_QUALITIES)
    offset_js += quality_js.astype(np.int16).clip(0, MAX_NONCARRIER_QUALITY)
    return offset_js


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
