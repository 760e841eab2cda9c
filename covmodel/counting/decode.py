"""A compiled loop that takes from BAM records the few fields that counting needs.

All constants but `MAX_RECORD_BYTES` come from the SAM specification.
"""

import numpy as np

from covmodel.core.kernels import compiled, scalar

# The rows of the array that `decode_records` fills. It has a column for each read.
CONTIG, FIRST, LAST, FLAG, MAPQ, IS_WELL_FORMED = range(6)
N_FIELDS = 6
BAD_RECORD = -1
MAX_RECORD_BYTES = 2**28  # by judgement: far past any real read, and a corrupt size cannot fill the memory

# Bits of a read's flag
UNMAPPED = 0x4
REVERSE = 0x10
SECONDARY = 0x100
DUPLICATE = 0x400

# Where a record's fields lie. It starts with the size of its remainder.
SIZE_BYTES = 4
CONTIG_AT = 4
POSITION_AT = 8
NAME_LENGTH_AT = 12
MAPQ_AT = 13
CIGAR_LENGTH_AT = 16
FLAG_AT = 18
N_BASES_AT = 20
FIXED_BYTES = 36  # the name, the CIGAR, the bases, the qualities and the tags follow

# A step of a CIGAR has its operator in the lowest four bits, and its length above them.
CIGAR_STEP_BYTES = 4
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


@scalar
def _uint16(data: np.ndarray, at: int) -> np.int64:
    # An unsigned index spares the test for a negative one.
    low = np.int64(data[np.uintp(at)])
    high = np.int64(data[np.uintp(at + 1)])
    return low | (high << 8)


@scalar
def _uint32(data: np.ndarray, at: int) -> np.int64:
    return _uint16(data, at) | (_uint16(data, at + 2) << 16)


@scalar
def _int32(data: np.ndarray, at: int) -> np.int64:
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
def _has_read_group(data: np.ndarray, at: int, end: int) -> bool:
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
def _measure_cigar(data: np.ndarray, start: int, stop: int) -> tuple[int, int, int]:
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


@compiled
def decode_records(
    data: np.ndarray, n_contigs: int, needs_read_group: bool, fields_in: np.ndarray, n_reads: int
) -> tuple[int, int]:
    """Append the mapped reads among the whole records in `data` to the `n_reads` that `fields_in` holds.

    Return the new number of reads and the number of bytes that were used, or `BAD_RECORD` in place of the latter.
    """
    at = 0
    while at + FIXED_BYTES <= len(data):
        end = at + SIZE_BYTES + _int32(data, at)
        contig = _int32(data, at + CONTIG_AT)
        first = _int32(data, at + POSITION_AT) + 1
        flag = _uint16(data, at + FLAG_AT)
        n_bases = _int32(data, at + N_BASES_AT)
        cigar_at = at + FIXED_BYTES + data[at + NAME_LENGTH_AT]
        bases_at = cigar_at + CIGAR_STEP_BYTES * _uint16(data, at + CIGAR_LENGTH_AT)
        tags_at = bases_at + (n_bases + 1) // 2 + n_bases  # a base takes half a byte, and its quality a byte
        if n_bases < 0 or not tags_at <= end <= at + MAX_RECORD_BYTES or contig >= n_contigs:
            return n_reads, BAD_RECORD
        if end > len(data):
            break

        if contig >= 0 and first > 0 and not flag & UNMAPPED:
            in_reference, in_read, n_skips = _measure_cigar(data, cigar_at, bases_at)
            is_well_formed = in_reference > 0 and n_bases > 0 and in_read == n_bases and n_skips == 0
            if is_well_formed and needs_read_group:
                is_well_formed = _has_read_group(data, tags_at, end)
            fields_in[CONTIG, n_reads] = contig
            fields_in[FIRST, n_reads] = first
            fields_in[LAST, n_reads] = first + in_reference - 1
            fields_in[FLAG, n_reads] = flag
            fields_in[MAPQ, n_reads] = data[at + MAPQ_AT]
            fields_in[IS_WELL_FORMED, n_reads] = is_well_formed
            n_reads += 1
        at = end
    return n_reads, at
