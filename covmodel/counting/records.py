"""A file's alignments as columns, by the filters of GATK CollectReadCounts.

A Python loop over reads is too slow, and the htslib in pysam's wheels inflates at under half the speed of libdeflate.
So libdeflate inflates a BAM, and a compiled loop takes the few fields that counting needs. htslib turns a CRAM into
an uncompressed BAM for the same loop.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from covmodel.core.kernels import compiled, scalar
from covmodel.counting.bgzf import BLOCK_BYTES, Damage, inflate, split_header
from covmodel.counting.header import AlignmentFile, damaged

UNMAPPED, REVERSE, SECONDARY, DUPLICATE = 0x4, 0x10, 0x100, 0x400
BATCH_READS = 16_384
MAX_RECORD_BYTES = 2**28
FIXED_BYTES = 36  # of a record, up to its name
# FLAG, RNAME, POS, MAPQ, CIGAR, QUAL (which tells whether bases are stored) and RG. Without SEQ and TLEN, htslib
# does not look for the reference.
CRAM_FIELDS = 0x2 | 0x4 | 0x8 | 0x10 | 0x20 | 0x400 | 0x1000
CRAM_TO_BAM = f"""
import os, pysam, sys
try:
    pysam.view("-u", "--no-PG", "--input-fmt-option=required_fields={CRAM_FIELDS}", "-o", f"/dev/fd/{{os.dup(1)}}", "-",
               catch_stdout=False)
except pysam.SamtoolsError:
    sys.exit(1)
"""


class Reads(NamedTuple):
    """Mapped reads."""

    contig: np.ndarray  # its place in the header
    first: np.ndarray  # aligned bases, 1-based and inclusive
    last: np.ndarray
    flag: np.ndarray
    mapq: np.ndarray
    is_well_formed: np.ndarray


@contextmanager
def open_reads(file: AlignmentFile) -> Iterator[tuple[list[str], Iterator[Reads]]]:
    """The names of the contigs, and batches of reads in the file's order."""
    with file.location.open("rb", buffering=2**20) as raw:
        try:
            with _as_bam(raw, file.is_cram) as bam:
                if (header := split_header(blocks := inflate(bam))) is None:
                    raise Damage("it is no longer BAM")
                yield list(header.lengths), _batches(header.rest, blocks, len(header.lengths), file.has_read_groups)
        except Damage as error:
            raise damaged(file.path, error) from None


@contextmanager
def _as_bam(raw: IO[bytes], is_cram: bool) -> Iterator[IO[bytes]]:
    """A process of its own keeps htslib's crashes, its hold on the GIL and its settings apart from ours."""
    if not is_cram:
        yield raw
        return
    nowhere = os.path.join(os.devnull, "%s")  # should htslib want a reference after all, it asks no server
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-c", CRAM_TO_BAM],
            stdin=raw,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"REF_PATH": nowhere, "REF_CACHE": nowhere},
        ) as htslib,
    ):
        assert htslib.stdout
        try:
            yield htslib.stdout
        except Damage:
            htslib.stdout.close()
            if not htslib.wait():
                raise
        except BaseException:
            htslib.kill()
            raise
        if status := htslib.wait():
            log.seek(0)
            lines = log.read(10_000).decode(errors="replace").splitlines()
            raise Damage(lines[0] if lines else f"htslib ended with status {status}")


def _batches(rest: bytearray, blocks: Iterator[bytearray], n_contigs: int, needs_group: bool) -> Iterator[Reads]:
    """Each block is decoded while it is still in the cache. A batch lasts only until the next."""
    columns = np.empty((len(Reads._fields), BATCH_READS + BLOCK_BYTES // FIXED_BYTES + 1), np.int64)
    n_reads, pending = 0, bytearray()
    for block in chain([rest], blocks):
        if pending:
            pending += block
        else:
            pending = block
        n_reads, used = _decode(np.frombuffer(pending, np.uint8), n_contigs, needs_group, columns, n_reads)
        if used < 0:
            raise Damage("a record is not valid BAM")
        del pending[:used]
        if n_reads >= BATCH_READS:
            yield Reads(*columns[:, :n_reads])
            n_reads = 0
    if pending:
        raise Damage("it ends within a read")
    if n_reads:
        yield Reads(*columns[:, :n_reads])


@scalar
def _uint16(data: np.ndarray, at: int) -> np.int64:
    return np.int64(data[np.uintp(at)]) | np.int64(data[np.uintp(at + 1)]) << 8


@scalar
def _int32(data: np.ndarray, at: int) -> np.int64:
    return np.int64(np.int32(_uint16(data, at) | _uint16(data, at + 2) << 16))


@scalar
def _width(kind: int) -> int:
    """Bytes of a tag's value of type i, I or f; s or S; A, c or C."""
    return 4 if kind | 32 == 105 or kind == 102 else 2 if kind | 32 == 115 else 1


@scalar
def _has_read_group(data: np.ndarray, at: int, end: int) -> bool:
    while at + 3 < end:
        if data[at] == 82 and data[at + 1] == 71:  # RG
            return True
        kind, at = data[at + 2], at + 3
        if kind == 90 or kind == 72:  # Z and H end with a NUL
            while at < end and data[at]:
                at += 1
            at += 1
        elif kind == 66 and at + 5 <= end:  # B is an array
            at += 5 + _width(data[at]) * max(0, _int32(data, at + 1))
        else:
            at += _width(kind)
    return False


@compiled
def _decode(data: np.ndarray, n_contigs: int, needs_group: bool, columns: np.ndarray, n_reads: int) -> tuple[int, int]:
    """Adds the whole records of `data` to `columns`. Gives the reads now, and the bytes used or -1 at a bad record."""
    at = 0
    while at + FIXED_BYTES <= len(data):
        end = at + 4 + _int32(data, at)
        contig, first, flag = _int32(data, at + 4), _int32(data, at + 8) + 1, _uint16(data, at + 18)
        cigar, n_bases = at + FIXED_BYTES + data[at + 12], _int32(data, at + 20)
        bases = cigar + 4 * _uint16(data, at + 16)
        tags = bases + (n_bases + 1) // 2 + n_bases
        if n_bases < 0 or not tags <= end <= at + MAX_RECORD_BYTES or contig >= n_contigs:
            return n_reads, -1
        if end > len(data):
            break
        if contig >= 0 and first > 0 and not flag & UNMAPPED:
            span = in_read = skips = 0
            for step in range(cigar, bases, 4):
                length, operator = (_int32(data, step) & 0xFFFFFFFF) >> 4, data[step] & 15
                # A bit for each of X=PHSNDIM.
                span += length * (0b110001101 >> operator & 1)
                in_read += length * (0b110010011 >> operator & 1)
                skips += operator == 3
            is_well_formed = span > 0 and n_bases > 0 and in_read == n_bases and not skips
            columns[0, n_reads], columns[1, n_reads], columns[2, n_reads] = contig, first, first + span - 1
            columns[3, n_reads], columns[4, n_reads] = flag, data[at + 13]
            columns[5, n_reads] = is_well_formed and (not needs_group or _has_read_group(data, tags, end))
            n_reads += 1
        at = end
    return n_reads, at
