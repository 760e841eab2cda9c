"""Decode CRAM files with htslib. The names, numbers and structures here are those of its hts.h, sam.h and cram.h."""

import ctypes
import os
from contextlib import ExitStack
from ctypes import c_char_p, c_int, c_int64, c_size_t
from pathlib import Path
from typing import Any

import numpy as np
import pysam

from covmodel.counting import decode
from covmodel.counting.bgzf import DamagedFileError, SamHeader
from covmodel.io.htslib import Address, htslib_function, quiet_htslib

CRAM_OPT_REQUIRED_FIELDS = 18
# The fields that htslib is to decode. Without SEQ and TLEN, it never looks for the reference.
NEEDED_FIELDS = sum({"FLAG": 0x2, "RNAME": 0x4, "POS": 0x8, "MAPQ": 0x10, "CIGAR": 0x20, "RG": 0x1000}.values())
QUALITIES = 0x400  # only with these does htslib tell whether a read's bases are stored, and they triple its work
BASES = 0x200  # these need the reference

# The start of `bam1_t`, which holds a record.
RECORD = np.dtype(
    [
        ("pos", "i8"),
        ("tid", "i4"),
        ("bin", "u2"),
        ("qual", "u1"),
        ("l_extranul", "u1"),
        ("flag", "u2"),
        ("l_qname", "u2"),
        ("n_cigar", "u4"),
        ("l_qseq", "i4"),
        ("mtid", "i4"),
        ("mpos", "i8"),
        ("isize", "i8"),
        ("id", "u8"),
        ("data", "uintp"),
        ("l_data", "i4"),
    ],
    align=True,
)


class _HtsFile(ctypes.Structure):
    """The start of `htsFile`, which is an open file of any format."""

    _fields_ = (
        ("other_bits", ctypes.c_uint32, 3),
        ("is_cram", ctypes.c_uint32, 1),
        ("lineno", c_int64),
        ("line", c_size_t * 3),
        ("fn", Address),
        ("fn_aux", Address),
        ("cram", Address),
    )


_hts_open = htslib_function("hts_open", Address, c_char_p, c_char_p)
_hts_close = htslib_function("hts_close", c_int, Address)
_hts_set_opt = htslib_function("hts_set_opt", c_int, Address, c_int)  # a value follows these
_hts_set_fai_filename = htslib_function("hts_set_fai_filename", c_int, Address, c_char_p)
_sam_hdr_read = htslib_function("sam_hdr_read", Address, Address)
_sam_hdr_destroy = htslib_function("sam_hdr_destroy", None, Address)
_sam_read1 = htslib_function("sam_read1", c_int, Address, Address, Address)
_bam_init1 = htslib_function("bam_init1", Address)
_bam_destroy1 = htslib_function("bam_destroy1", None, Address)
_cram_seek = htslib_function("cram_seek", c_int, Address, c_int64, c_int)
_cram_read_block = htslib_function("cram_read_block", Address, Address)
_cram_uncompress_block = htslib_function("cram_uncompress_block", c_int, Address)
_cram_block_get_data = htslib_function("cram_block_get_data", Address, Address)
_cram_block_get_uncomp_size = htslib_function("cram_block_get_uncomp_size", c_int, Address)
_cram_free_block = htslib_function("cram_free_block", None, Address)


def read_cram_header(location: Path) -> SamHeader:
    """Return the header of a CRAM file."""
    try:
        with quiet_htslib(), pysam.AlignmentFile(str(location), check_sq=False) as cram:
            lengths = dict(zip(cram.references, cram.lengths, strict=True))
            return SamHeader(text=str(cram.header), lengths=lengths)
    except (OSError, ValueError):
        raise DamagedFileError("its header cannot be read") from None


class CramDecoder:
    """A CRAM file that htslib holds open until `stack` is closed.

    Its reads vote at `difference_i`. If there are any, `reference` must have all its contigs, so that htslib looks for
    none elsewhere.
    """

    def __init__(self, location: Path, reference: Path | None, difference_i: np.ndarray, stack: ExitStack) -> None:
        stack.enter_context(quiet_htslib())
        self._file = _owned(_hts_open(os.fsencode(location), b"r"), _hts_close, stack)
        opened = _HtsFile.from_address(self._file)
        _require(bool(opened.is_cram))
        self._cram = opened.cram
        self._difference_i = difference_i
        if len(difference_i):
            assert reference is not None
            _require(_hts_set_fai_filename(self._file, os.fsencode(reference)) == 0)
        header = _owned(_sam_hdr_read(self._file), _sam_hdr_destroy, stack)
        record = _owned(_bam_init1(), _bam_destroy1, stack)
        self._handles = (self._file, header, record)
        record_bytes = (ctypes.c_char * RECORD.itemsize).from_address(record)
        self._record_i = np.frombuffer(memoryview(record_bytes), RECORD)

    def block_content(self, offset: int) -> bytes:
        """Return the decompressed content of the block at `offset`."""
        _require(_cram_seek(self._cram, offset, os.SEEK_SET) == 0)
        with ExitStack() as stack:
            block = _owned(_cram_read_block(self._cram), _cram_free_block, stack)
            _require(_cram_uncompress_block(block) == 0)
            return ctypes.string_at(_cram_block_get_data(block), _cram_block_get_uncomp_size(block))

    def reads(self, offset: int, n_records: int, all_have_bases: bool, needs_read_group: bool) -> np.ndarray:
        """Return the mapped reads of the container at `offset`. htslib can leave it only after all its `n_records`."""
        fields = NEEDED_FIELDS if all_have_bases else NEEDED_FIELDS | QUALITIES
        no_differences = self._difference_i[:0]
        read_n = self._decode(offset, n_records, fields, needs_read_group, no_differences)
        if self._may_vote(read_n):
            return self._decode(offset, n_records, fields | QUALITIES | BASES, needs_read_group, self._difference_i)
        return read_n

    def _decode(
        self, offset: int, n_records: int, fields: int, needs_read_group: bool, difference_i: np.ndarray
    ) -> np.ndarray:
        _require(_hts_set_opt(self._file, CRAM_OPT_REQUIRED_FIELDS, c_int(fields)) == 0)
        _require(_cram_seek(self._cram, offset, os.SEEK_SET) == 0)
        read_n = np.empty(n_records, decode.READ)
        all_have_bases = not fields & QUALITIES
        n_reads = decode.decode_with_htslib(
            _sam_read1, self._handles, self._record_i, n_records, all_have_bases, needs_read_group, difference_i, read_n
        )
        _require(n_reads != decode.BAD_RECORD)
        return read_n[:n_reads]

    def _may_vote(self, read_n: np.ndarray) -> bool:
        """Tell whether a difference lies among some reads, so that their bases are worth decoding."""
        place_i = self._difference_i["place"]
        if not len(place_i) or not len(read_n):
            return False
        return bool(((place_i >= read_n["first"].min()) & (place_i <= read_n["last"].max())).any())


def _owned(address: int, free: Any, stack: ExitStack) -> int:
    """Return the address of something that htslib has just made, and have `stack` free it."""
    _require(address != 0)
    stack.callback(free, address)
    return address


def _require(has_worked: bool) -> None:
    if not has_worked:
        raise DamagedFileError("htslib cannot decode it")
