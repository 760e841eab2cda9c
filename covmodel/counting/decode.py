"""Compiled loops that take from BAM records, and from those of htslib, the few fields that counting needs.

All constants without a reason come from the SAM specification.
"""

from typing import Any, TypeAlias

import numba
import numpy as np

from covmodel.core.kernels import compiled, pointer_to, scalar
from covmodel.genome.intervals import CONTIG_SHIFT

# A mapped read. `first` and `last` are the places of its outer aligned bases, with contigs numbered as in its file.
# It is well formed if it is aligned, is not spliced, and has its bases and any read group that it needs.
# `vote` is the slot of the paralogue whose bases it has, or NO_VOTE. See `counting/paralogs.py`.
READ = np.dtype(
    [("first", "i8"), ("last", "i8"), ("flag", "u2"), ("mapq", "u1"), ("is_well_formed", "?"), ("vote", "i4")],
    align=True,
)
# A base that tells paralogues apart: its place, the slot of its part's first member, a bit for each pair of members
# that have the same base there, and each member's base by its code in a record.
DIFFERENCE = np.dtype([("place", "i8"), ("slot", "i4"), ("same_pairs", "u1"), ("bases", "u1", 3)], align=True)
NO_BASE = 255  # for a member that the group does not have
NO_VOTE = -1
MIN_BASE_QUALITY = 10  # by judgement: it leaves out the bases that the sequencer itself gives up on
Bytes: TypeAlias = Any  # what `_bytes_at` returns

BAD_RECORD = -1
NO_RECORD = -1
AS_IN_CIGAR = -1  # stands for the number of a read's bases, if they are known to be stored but were not decoded
MAX_RECORD_BYTES = 2**28  # by judgement: far past any real read, and a corrupt size cannot fill the memory

# Bits of a read's flag
UNMAPPED = 0x4
REVERSE = 0x10
SECONDARY = 0x100
DUPLICATE = 0x400
SUPPLEMENTARY = 0x800

# Where a record's fields lie. It starts with the size of its remainder.
SIZE_BYTES = 4
CONTIG_AT = 4
POSITION_AT = 8
NAME_LENGTH_AT = 12
MAPQ_AT = 13
CIGAR_LENGTH_AT = 16
FLAG_AT = 18
N_BASES_AT = 20
MATE_CONTIG_AT = 24
FIXED_BYTES = 36  # the name, the CIGAR, the bases, the qualities and the tags follow
FIRST_NAME_LETTER, LAST_NAME_LETTER = b"!~"

# A step of a CIGAR has its operator in the lowest four bits, and its length above them.
CIGAR_STEP_BYTES = 4
MAX_CIGAR_STEPS = 65_535  # BAM hides a longer CIGAR behind one that skips, so the same read of a CRAM is left out too
CIGAR_OPERATORS = "MIDNSHP=X"
SKIP = CIGAR_OPERATORS.index("N")
CONSUMES_REFERENCE = sum(1 << CIGAR_OPERATORS.index(operator) for operator in "MDN=X")
CONSUMES_READ = sum(1 << CIGAR_OPERATORS.index(operator) for operator in "MIS=X")

# A tag has a name of two letters, a letter for its type, and a value.
TAG_HEAD_BYTES = 3
ARRAY_HEAD_BYTES = 5  # the type of the elements, and their number
LETTER_R, LETTER_G = b"RG"
TEXT_TYPE, HEX_TYPE, ARRAY_TYPE = b"ZHB"
INT32_TYPE, UINT32_TYPE, FLOAT_TYPE, INT16_TYPE, UINT16_TYPE = b"iIfsS"


_bytes_at = pointer_to(numba.uint8)


@scalar
def _uint16(data: Bytes, at: int) -> np.int64:
    return np.int64(data[at]) | (np.int64(data[at + 1]) << 8)


@scalar
def _uint32(data: Bytes, at: int) -> np.int64:
    return _uint16(data, at) | (_uint16(data, at + 2) << 16)


@scalar
def _int32(data: Bytes, at: int) -> np.int64:
    return np.int64(np.int32(_uint32(data, at)))


@scalar
def _value_bytes(value_type: int) -> int:
    """Return the size of a tag's value that is one number or one character."""
    if value_type in (INT32_TYPE, UINT32_TYPE, FLOAT_TYPE):
        return 4
    if value_type in (INT16_TYPE, UINT16_TYPE):
        return 2
    return 1


@scalar
def _has_read_group(data: Bytes, at: int, end: int) -> bool:
    """Tell whether RG is among the tags that lie from `at` to `end`."""
    while at + TAG_HEAD_BYTES < end:
        if data[at] == LETTER_R and data[at + 1] == LETTER_G:
            return True
        value_type = data[at + 2]
        at += TAG_HEAD_BYTES
        if value_type in (TEXT_TYPE, HEX_TYPE):  # these end with a NUL
            while at < end and data[at] != 0:
                at += 1
            at += 1
        elif value_type == ARRAY_TYPE and at + ARRAY_HEAD_BYTES <= end:
            n_elements = max(0, _int32(data, at + 1))
            at += ARRAY_HEAD_BYTES + n_elements * _value_bytes(data[at])
        else:
            at += _value_bytes(value_type)
    return False


@scalar
def _measure_cigar(data: Bytes, start: int, stop: int) -> tuple[int, int, int]:
    """Return how many bases a CIGAR covers in the reference and in the read, and how often it skips an intron."""
    in_reference = 0
    in_read = 0
    n_skips = 0
    for at in range(start, stop, CIGAR_STEP_BYTES):
        length = _uint32(data, at) >> 4
        operator = data[at] & 0xF
        in_reference += length * ((CONSUMES_REFERENCE >> operator) & 1)
        in_read += length * ((CONSUMES_READ >> operator) & 1)
        n_skips += operator == SKIP
    return in_reference, in_read, n_skips


@scalar
def _set_alignment(
    read: Any, data: Bytes, cigar_at: int, n_steps: int, n_bases: int, tags_at: int, end: int, needs_read_group: bool
) -> None:
    """Fill in the rest of a read that has its `first`, from the CIGAR and the tags in `data`. It has no vote yet."""
    in_reference, in_read, n_skips = _measure_cigar(data, cigar_at, cigar_at + CIGAR_STEP_BYTES * n_steps)
    has_bases = in_read > 0 and (n_bases == in_read or n_bases == AS_IN_CIGAR)  # noqa: SIM109
    is_well_formed = has_bases and in_reference > 0 and n_skips == 0 and n_steps <= MAX_CIGAR_STEPS
    if is_well_formed and needs_read_group:
        is_well_formed = _has_read_group(data, tags_at, end)
    read["last"] = read["first"] + in_reference - 1
    read["is_well_formed"] = is_well_formed
    read["vote"] = NO_VOTE


@scalar
def _index_in_read(data: Bytes, cigar_at: int, n_steps: int, offset: int) -> int:
    """Return which of a read's bases is aligned so far past its first aligned one, or -1 if it lacks that base."""
    index = 0
    for at in range(cigar_at, cigar_at + CIGAR_STEP_BYTES * n_steps, CIGAR_STEP_BYTES):
        length = _uint32(data, at) >> 4
        in_reference = (CONSUMES_REFERENCE >> (data[at] & 0xF)) & 1
        in_read = (CONSUMES_READ >> (data[at] & 0xF)) & 1
        if in_reference and offset < length:
            return index + offset if in_read else -1
        offset -= length * in_reference
        index += length * in_read
    return -1


@scalar
def _vote(read: Any, data: Bytes, cigar_at: int, n_steps: int, n_bases: int, difference_i: np.ndarray) -> int:
    """Return the slot of the one member that has most of a well formed read's bases at the differences, or NO_VOTE.

    Those differences must tell all members apart. Otherwise some members would get votes more easily than others.
    """
    i = 0
    high = len(difference_i)
    while i < high:
        middle = (i + high) // 2
        if difference_i[middle]["place"] < read["first"]:
            i = middle + 1
        else:
            high = middle

    bases_at = cigar_at + CIGAR_STEP_BYTES * n_steps
    qualities_at = bases_at + (n_bases + 1) // 2
    slot = NO_VOTE
    same_pairs = 0xFF
    n_first = n_second = n_third = 0
    while i < len(difference_i) and difference_i[i]["place"] <= read["last"]:
        difference = difference_i[i]
        index = _index_in_read(data, cigar_at, n_steps, difference["place"] - read["first"])
        if index >= 0 and data[qualities_at + index] >= MIN_BASE_QUALITY:
            base = (data[bases_at + index // 2] >> (0 if index % 2 else 4)) & 0xF
            n_first += base == difference["bases"][0]
            n_second += base == difference["bases"][1]
            n_third += base == difference["bases"][2]
            same_pairs &= difference["same_pairs"]
            slot = int(difference["slot"]) if slot == NO_VOTE else slot
        i += 1

    most = max(n_first, max(n_second, n_third))
    if same_pairs or not most or (n_first == most) + (n_second == most) + (n_third == most) > 1:
        return NO_VOTE
    return slot + (n_second == most) + 2 * (n_third == most)


@scalar
def _voting_range(difference_i: np.ndarray) -> tuple[int, int]:
    """Return the places of the first and the last difference. Without any, no read reaches into the range."""
    if not len(difference_i):
        return 0, 0
    return difference_i[0]["place"], difference_i[len(difference_i) - 1]["place"]


@scalar
def _tags_start(cigar_at: int, n_steps: int, n_bases: int) -> int:
    """Return where a record's tags begin. A base takes half a byte, and its quality a byte."""
    return cigar_at + CIGAR_STEP_BYTES * n_steps + (n_bases + 1) // 2 + n_bases


@scalar
def _is_valid(data: Bytes, at: int, n_contigs: int) -> bool:
    """Tell whether the fixed fields of the BAM record at `at` fit one another and the header."""
    size = SIZE_BYTES + _int32(data, at)
    n_bases = _int32(data, at + N_BASES_AT)
    tags_at = _tags_start(FIXED_BYTES + data[at + NAME_LENGTH_AT], _uint16(data, at + CIGAR_LENGTH_AT), n_bases)
    return n_bases >= 0 and tags_at <= size <= MAX_RECORD_BYTES and _int32(data, at + CONTIG_AT) < n_contigs


@compiled
def decode_records(
    byte_i: np.ndarray,
    n_contigs: int,
    needs_read_group: bool,
    difference_i: np.ndarray,
    read_n: np.ndarray,
    n_reads: int,
) -> tuple[int, int]:
    """Append the mapped reads among the whole BAM records in `byte_i` to the `n_reads` that `read_n` holds.

    Return the new number of reads and the number of bytes that were used, or `BAD_RECORD` in place of the latter.
    """
    data = _bytes_at(byte_i.ctypes.data)
    first_difference, last_difference = _voting_range(difference_i)
    at = 0
    while at + FIXED_BYTES <= len(byte_i):
        if not _is_valid(data, at, n_contigs):
            return n_reads, BAD_RECORD
        end = at + SIZE_BYTES + _int32(data, at)
        if end > len(byte_i):
            break

        contig = _int32(data, at + CONTIG_AT)
        position = _int32(data, at + POSITION_AT) + 1
        flag = _uint16(data, at + FLAG_AT)
        if contig >= 0 and position > 0 and not flag & UNMAPPED:
            cigar_at = at + FIXED_BYTES + data[at + NAME_LENGTH_AT]
            n_steps = _uint16(data, at + CIGAR_LENGTH_AT)
            n_bases = _int32(data, at + N_BASES_AT)
            tags_at = _tags_start(cigar_at, n_steps, n_bases)
            read = read_n[n_reads]
            read["first"] = (contig << CONTIG_SHIFT) + position
            read["flag"] = flag
            read["mapq"] = data[at + MAPQ_AT]
            _set_alignment(read, data, cigar_at, n_steps, n_bases, tags_at, end, needs_read_group)
            if read["first"] <= last_difference and read["last"] >= first_difference and read["is_well_formed"]:
                read["vote"] = _vote(read, data, cigar_at, n_steps, n_bases, difference_i)
            n_reads += 1
        at = end
    return n_reads, at


@scalar
def _is_name(data: Bytes, at: int, nul_at: int) -> bool:
    """Tell whether a read's name lies from `at` up to a NUL at `nul_at`."""
    if nul_at <= at or data[nul_at] != 0:
        return False
    while FIRST_NAME_LETTER <= data[at] <= LAST_NAME_LETTER:
        at += 1
    return at == nul_at


@compiled
def find_record(byte_i: np.ndarray, n_contigs: int) -> int:
    """Return where the first BAM record begins in `byte_i`, to judge by its fixed fields and name, or `NO_RECORD`."""
    data = _bytes_at(byte_i.ctypes.data)
    for at in range(len(byte_i) - FIXED_BYTES):
        name_at = at + FIXED_BYTES
        has_contigs = _int32(data, at + CONTIG_AT) >= -1 and -1 <= _int32(data, at + MATE_CONTIG_AT) < n_contigs
        nul_at = name_at + data[at + NAME_LENGTH_AT] - 1
        if has_contigs and nul_at < len(byte_i) and _is_valid(data, at, n_contigs) and _is_name(data, name_at, nul_at):
            return at
    return NO_RECORD


@compiled
def decode_with_htslib(
    read_record: Any,
    handles: tuple[int, int, int],
    record_i: np.ndarray,
    n_records: int,
    all_have_bases: bool,
    needs_read_group: bool,
    difference_i: np.ndarray,
    read_n: np.ndarray,
) -> int:
    """Put the mapped reads among a file's next `n_records` in `read_n`, and return their number, or `BAD_RECORD`.

    `read_record` is htslib's `sam_read1`, and `handles` are its arguments. It fills the one record of `record_i`.
    """
    n_reads = 0
    for _ in range(n_records):
        if read_record(handles[0], handles[1], handles[2]) < 0:
            return BAD_RECORD
        record = record_i[0]
        if record["tid"] >= 0 and record["pos"] >= 0 and not record["flag"] & UNMAPPED:
            cigar_at = np.int64(record["l_qname"])
            n_steps = np.int64(record["n_cigar"])
            n_decoded = np.int64(record["l_qseq"])
            n_bases = AS_IN_CIGAR if all_have_bases else n_decoded
            tags_at = _tags_start(cigar_at, n_steps, n_decoded)
            end = np.int64(record["l_data"])
            read = read_n[n_reads]
            read["first"] = (np.int64(record["tid"]) << CONTIG_SHIFT) + record["pos"] + 1
            read["flag"] = record["flag"]
            read["mapq"] = record["qual"]
            data = _bytes_at(record["data"])
            _set_alignment(read, data, cigar_at, n_steps, n_bases, tags_at, end, needs_read_group)
            if len(difference_i) and read["is_well_formed"]:
                read["vote"] = _vote(read, data, cigar_at, n_steps, n_bases, difference_i)
            n_reads += 1
    return n_reads
