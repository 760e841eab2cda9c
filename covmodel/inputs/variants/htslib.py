"""A VCF or BCF file that htslib holds open. The names and numbers here are those of its hts.h and vcf.h."""

import ctypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from ctypes import c_char_p, c_int, c_size_t

import numpy as np

from covmodel.alleles.sites import BASE_BITS, NO_NUMBER, POSITION_BITS, SITE, contig_number
from covmodel.errors import InputError
from covmodel.genome.contigs import contig_among
from covmodel.inputs.variants import decode
from covmodel.io.htslib import Address, htslib_function, quiet_htslib
from covmodel.io.named_path import NamedPath

BATCH_ENTRIES = 2**20  # by judgement: 24 MB, and enough for each sample's share of them to be worth a write
VCF_FORMAT = 8
LACKS_END_MARK = 0  # of a BGZF file


class _Text(ctypes.Structure):
    """A `kstring_t`."""

    _fields_ = (("length", c_size_t), ("size", c_size_t), ("letters", Address))


_hts_open = htslib_function("hts_open", Address, c_char_p, c_char_p)
_hts_close = htslib_function("hts_close", c_int, Address)
_hts_check_eof = htslib_function("hts_check_EOF", c_int, Address)
_hts_get_format = htslib_function("hts_get_format", ctypes.POINTER(c_int), Address)  # its category, then its format
_hts_free = htslib_function("hts_free", None, Address)
_hdr_read = htslib_function("bcf_hdr_read", Address, Address)
_hdr_destroy = htslib_function("bcf_hdr_destroy", None, Address)
_hdr_format = htslib_function("bcf_hdr_format", c_int, Address, c_int, ctypes.POINTER(_Text))
_hdr_set_samples = htslib_function("bcf_hdr_set_samples", c_int, Address, c_char_p, c_int)
_hdr_seqnames = htslib_function("bcf_hdr_seqnames", Address, Address, ctypes.POINTER(c_int))
_init = htslib_function("bcf_init", Address)
_destroy = htslib_function("bcf_destroy", None, Address)
_FUNCTIONS = (
    htslib_function("bcf_read", c_int, Address, Address, Address),
    htslib_function("hts_getline", c_int, Address, c_int, Address),
    htslib_function("vcf_parse", c_int, Address, Address, Address),
    htslib_function("bcf_unpack", c_int, Address, c_int),
    htslib_function("bcf_has_filter", c_int, Address, Address, Address),
    htslib_function("bcf_get_format_values", c_int, Address, Address, Address, Address, Address, c_int),
)
_TAGS = [ctypes.create_string_buffer(tag) for tag in decode.TAGS]


class VariantFile:
    """A file that stays open until `stack` is closed.

    Attributes
    ----------
    header
        The text of its header.
    """

    def __init__(self, path: NamedPath, stack: ExitStack) -> None:
        self._path = path
        self._stack = stack
        if not path.is_seen() or os.path.isdir(path):
            raise InputError(f"{path}: cannot be opened. Give a readable file, not a pipe, that all workers can see.")
        stack.enter_context(quiet_htslib())
        self._file = _hts_open(os.fsencode(path), b"r")  # the path is absolute, so htslib never takes it for a URL
        self._require(self._file)
        stack.callback(_hts_close, self._file)
        self._header = _hdr_read(self._file)
        self._require(self._header)
        stack.callback(_hdr_destroy, self._header)
        if _hts_check_eof(self._file) == LACKS_END_MARK:
            raise InputError(f"{path}: the file is truncated. Copy or make it again.")
        self.header = self._format_header()

    @property
    def samples(self) -> list[str]:
        """The names of the samples that are read."""
        return self.header.rstrip("\n").rpartition("\n")[2].split("\t")[9:]

    @property
    def contig_lengths(self) -> dict[str, int]:
        """The lengths that the header gives, by the contigs' own names."""
        lengths = {}
        for line in re.findall(r"^##contig=<(.*)>$", self.header, re.MULTILINE):
            fields = dict(re.findall(r"(\w+)=([^,]*)", line))
            if fields.get("length", "").isdecimal() and int(fields["length"]):
                lengths[fields.get("ID", "")] = int(fields["length"])
        return lengths

    def keep_samples(self, names: Sequence[str]) -> None:
        """Spare htslib the parsing of other samples, unless its syntax for a list cannot spell these names."""
        if not any("," in name or name.startswith(("^", "-")) for name in names):
            self._require(_hdr_set_samples(self._header, ",".join(names).encode(), 0) >= 0)
            self.header = self._format_header()

    def batches(self, in_family_s: np.ndarray, contigs: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some sites at a time, each with its position in `samples`. `contigs` are the cohort's, canonical."""
        record = _init()
        self._stack.callback(_destroy, record)
        record_i = np.frombuffer(
            memoryview((ctypes.c_char * decode.RECORD.itemsize).from_address(record)), decode.RECORD
        )
        tag_f = np.array([ctypes.addressof(tag) for tag in _TAGS], np.intp)
        buffer_f = np.zeros(len(tag_f), np.intp)
        size_f = np.zeros(len(tag_f), np.int32)
        is_text = _hts_get_format(self._file)[1] == VCF_FORMAT
        line_3 = np.zeros(3, np.intp)
        self._stack.callback(lambda: [_hts_free(int(address)) for address in (*buffer_f, line_3[decode.LETTERS])])
        entry_n = np.empty(max(BATCH_ENTRIES, 2 * decode.MAX_ALLELES * len(in_family_s)), decode.ENTRY)
        handles = (self._file, self._header, record)
        n_before = 0
        status = decode.MORE
        while status == decode.MORE:
            n_entries, n_records, status = decode.decode_records(
                _FUNCTIONS, handles, is_text, line_3, record_i, tag_f, buffer_f, size_f, in_family_s, entry_n
            )
            n_before += n_records
            if status == decode.BAD_RECORD:
                raise InputError(
                    f"{self._path}: record {n_before + 1:,} is malformed, or the file is damaged there. "
                    "`bcftools view` shows how."
                )
            yield self._sites_of(entry_n[:n_entries], contigs)

    def _sites_of(self, entry_n: np.ndarray, contigs: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        number_n = self._contig_numbers(entry_n["rid"], contigs)
        is_kept_n = (number_n != NO_NUMBER) & (entry_n["key"] >> (BASE_BITS + POSITION_BITS) == 0)
        site_n = np.zeros(len(entry_n), SITE)
        site_n["key"] = entry_n["key"] + (number_n << (POSITION_BITS + BASE_BITS))
        for name in ("ref_reads", "alt_reads", "genotype"):
            site_n[name] = entry_n[name]
        return site_n.compress(is_kept_n), entry_n["sample"][is_kept_n]

    def _contig_numbers(self, rid_n: np.ndarray, contigs: Sequence[str]) -> np.ndarray:
        """Return our number for each of htslib's. It adds the contigs that a header lacks as it meets them."""
        n_names = c_int()
        address = _hdr_seqnames(self._header, n_names)
        names = ctypes.cast(address, ctypes.POINTER(c_char_p))
        number_r = np.full(n_names.value, NO_NUMBER, np.int64)
        for rid in np.flatnonzero(np.bincount(rid_n)).tolist():
            number_r[rid] = contig_number(contig_among(names[rid].decode(errors="replace"), contigs))
        _hts_free(address)
        return number_r[rid_n]

    def _format_header(self) -> str:
        text = _Text()
        self._require(_hdr_format(self._header, 0, text) == 0)
        letters = ctypes.string_at(text.letters, text.length)
        _hts_free(text.letters)
        return letters.decode(errors="replace")

    def _require(self, has_worked: int) -> None:
        if not has_worked:
            raise InputError(f"{self._path}: this is no VCF or BCF file, or its header is damaged or repeats a sample.")
