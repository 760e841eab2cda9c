"""The compiled loop that takes each sample's single-base variants from the records that htslib has parsed."""

from typing import Any

import numba
import numpy as np

from covmodel.alleles.sites import BASE_BITS, HOM_ALT, HOM_REF, MAX_HOM_SHARE, MIN_READS, UNKNOWN
from covmodel.core.kernels import compiled, pointer_to, scalar

# The start of htslib's `bcf1_t`. The quality is read as a whole number, which is in the same order for positive floats.
RECORD = np.dtype(
    [
        ("pos", "i8"),
        ("rlen", "i8"),
        ("rid", "i4"),
        ("quality_bits", "i4"),
        ("n_info", "u2"),
        ("n_allele", "u2"),
        ("n_fmt_and_sample", "u4"),
        ("shared_and_indiv", "uintp", 6),
        ("sizes", "i4", 7),
        ("flt", "uintp"),
        ("id", "uintp"),
        ("als", "uintp"),
        ("allele", "uintp"),
    ],
    align=True,
)
# One sample's site. `key` has no contig yet.
ENTRY = np.dtype(
    [("key", "i8"), ("rid", "i4"), ("sample", "i4"), ("ref_reads", "u2"), ("alt_reads", "u2"), ("genotype", "i1")],
    align=True,
)
# The fields that are asked of htslib. freebayes once gave the reads as RO and AO.
TAGS = (b"GT", b"AD", b"RO", b"AO", b"PASS")
GT, AD, RO, AO, PASS = range(5)
MORE, END, BAD_RECORD = range(3)
MAX_ALLELES = 3  # of one base, besides the reference's

UNPACK_ALLELES_AND_FILTER = 3
INTEGERS = 1
END_OF_VALUES = -(2**31) + 1
END_OF_FILE = -1
END_OF_LINE = 2
MAX_STORED_READS = 2**16 - 1
# By judgement: freebayes lists many thousands of sites that it does not believe in. A missing quality passes.
MIN_QUALITY_BITS = int(np.float32(10).view(np.int32))
A, C, G, T, TAB, DOT = b"ACGT\t."
TABS_BEFORE_INFO = 7
LENGTH, SIZE, LETTERS = range(3)  # the fields of a `kstring_t`
UPPER_CASE = 0xDF

_bytes_at = pointer_to(numba.uint8)
_integers_at = pointer_to(numba.int32)
_addresses_at = pointer_to(numba.uintp)


@scalar
def _base_code(address: int) -> int:
    """Return the code of an allele that is one base, and else -1."""
    letters = _bytes_at(address)
    letter = letters[0] & UPPER_CASE
    if letter == 0 or letters[1] != 0:
        return -1
    return (letter == A) + 2 * (letter == C) + 3 * (letter == G) + 4 * (letter == T) - 1


@scalar
def _genotype(values: Any, at: int, ploidy: int, allele: int) -> int:
    """Return the copies of an allele in a sample's GT, or UNKNOWN if that is missing or has a third allele."""
    n_alleles = 0
    n_own = 0
    for value_at in range(at, at + ploidy):
        if values[value_at] != END_OF_VALUES:
            index = (values[value_at] >> 1) - 1
            if index != 0 and index != allele:
                return UNKNOWN
            n_alleles += 1
            n_own += index == allele
    if not n_alleles:
        return UNKNOWN
    return HOM_ALT if n_own == n_alleles else min(n_own, 1)


@scalar
def _drop_info(line_3: np.ndarray) -> None:
    """Put a dot in place of a line's INFO, which would take htslib longer than all the rest."""
    letters = _bytes_at(line_3[LETTERS])
    length = line_3[LENGTH]
    n_tabs = 0
    info_at = 0
    at = 0
    while at < length and n_tabs <= TABS_BEFORE_INFO:
        if letters[at] == TAB:
            n_tabs += 1
            info_at = at + 1 if n_tabs == TABS_BEFORE_INFO else info_at
        at += 1
    n_dropped = at - info_at - 2
    if n_tabs > TABS_BEFORE_INFO and n_dropped > 0:
        letters[info_at] = DOT
        for source in range(at - 1, length + 1):  # with the NUL that ends it
            letters[source - n_dropped] = letters[source]
        line_3[LENGTH] = length - n_dropped


@scalar
def _read_text(get_line: Any, parse: Any, handles: tuple[int, int, int], line_3: np.ndarray) -> int:
    """Do what htslib's `bcf_read` does, for text, but pass over INFO and empty lines."""
    status = 0
    while status == 0:
        status = get_line(handles[0], END_OF_LINE, line_3.ctypes.data)
    if status < 0:
        return status
    _drop_info(line_3)
    return END_OF_FILE - 1 if parse(line_3.ctypes.data, handles[1], handles[2]) < 0 else 0


@compiled
def decode_records(
    functions: tuple[Any, Any, Any, Any, Any, Any],
    handles: tuple[int, int, int],
    is_text: bool,
    line_3: np.ndarray,
    record_i: np.ndarray,
    tag_f: np.ndarray,
    buffer_f: np.ndarray,
    size_f: np.ndarray,
    in_family_s: np.ndarray,
    entry_n: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `entry_n` from the next records. Return how many entries and records there were, and why it stopped.

    `functions` are htslib's, and `handles` its file, header and record, which `record_i` shows. Axis f lists `TAGS`,
    whose buffers htslib keeps. Only a member of a family needs an entry where its genotype is unknown.
    """
    read, get_line, parse, unpack, has_filter, get_values = functions
    file, header, address = handles
    n_samples = len(in_family_s)
    n_entries = 0
    n_records = 0
    width_f = np.zeros(PASS, np.int64)
    while n_entries + MAX_ALLELES * n_samples <= len(entry_n):
        status = _read_text(get_line, parse, handles, line_3) if is_text else read(file, header, address)
        if status < 0:
            return n_entries, n_records, END if status == END_OF_FILE else BAD_RECORD
        record = record_i[0]
        if record["n_fmt_and_sample"] >> 8 != n_samples or unpack(address, UNPACK_ALLELES_AND_FILTER) < 0:
            return n_entries, n_records, BAD_RECORD
        n_records += 1
        alleles = _addresses_at(record["allele"])
        if record["n_allele"] < 2 or record["quality_bits"] < MIN_QUALITY_BITS or _base_code(alleles[0]) < 0:
            continue
        if has_filter(header, address, tag_f[PASS]) != 1:
            continue

        width_f[:] = 0
        for f in range(PASS):
            if f <= AD or not width_f[AD]:
                n_values = get_values(
                    header, address, tag_f[f], buffer_f[f:].ctypes.data, size_f[f:].ctypes.data, INTEGERS
                )
                width_f[f] = max(n_values, 0) // n_samples
        ref_field, alt_field = (AD, AD) if width_f[AD] else (RO, AO)
        seen_bases = 1 << _base_code(alleles[0])
        for allele in range(1, record["n_allele"] if width_f[GT] else 0):
            base = _base_code(alleles[allele])
            if base < 0 or seen_bases >> base & 1:
                continue
            seen_bases |= 1 << base
            alt_at = allele - (alt_field == AO)
            has_reads = width_f[ref_field] > 0 and alt_at < width_f[alt_field]
            for s in range(n_samples):
                genotype = _genotype(_integers_at(buffer_f[GT]), s * width_f[GT], width_f[GT], allele)
                if genotype <= HOM_REF and not in_family_s[s]:
                    continue
                n_ref = _integers_at(buffer_f[ref_field])[s * width_f[ref_field]] if has_reads else -1
                n_alt = _integers_at(buffer_f[alt_field])[s * width_f[alt_field] + alt_at] if has_reads else -1
                is_counted = n_ref >= 0 and n_alt >= 0
                if genotype == HOM_REF:
                    if not is_counted or (n_ref >= MIN_READS and n_alt <= MAX_HOM_SHARE * (n_ref + n_alt)):
                        continue
                    genotype = UNKNOWN
                scale = min(1.0, MAX_STORED_READS / max(n_ref, n_alt, 1)) if is_counted else 0.0
                entry = entry_n[n_entries]
                entry["key"] = ((record["pos"] + 1) << BASE_BITS) + base
                entry["rid"] = record["rid"]
                entry["sample"] = s
                entry["ref_reads"] = int(n_ref * scale)
                entry["alt_reads"] = int(n_alt * scale)
                entry["genotype"] = genotype
                n_entries += 1
    return n_entries, n_records, MORE
