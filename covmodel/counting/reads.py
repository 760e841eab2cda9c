"""Stream a file's mapped reads as arrays.

A Python loop over reads is too slow, and the htslib in pysam's wheels inflates at under half the speed of libdeflate.
So libdeflate inflates a BAM, and a compiled loop decodes it. htslib turns a CRAM into a BAM for the same loop.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from covmodel.counting import decode
from covmodel.counting.bgzf import MAX_BLOCK_BYTES, BamStream, DamagedFileError
from covmodel.counting.header import AlignmentFile, contig_keys, damage_error
from covmodel.counting.htslib import cram_as_bam

CHUNK_READS = 16_384  # by judgement: NumPy's cost for each call is spread thin, and the arrays stay under a megabyte
READ_BUFFER_BYTES = 2**20  # by judgement: many blocks for each call to the file system
MAX_BLOCK_READS = MAX_BLOCK_BYTES // decode.FIXED_BYTES + 1  # derived; the one more began in an earlier block


@dataclass(frozen=True)
class Reads:
    """A chunk of mapped reads, which are the axis `n`."""

    contig_n: np.ndarray  # the contig's number in the file's header
    first_n: np.ndarray  # the first aligned base, from 1
    last_n: np.ndarray
    mapq_n: np.ndarray
    is_reverse_n: np.ndarray
    is_secondary_n: np.ndarray
    is_duplicate_n: np.ndarray
    is_well_formed_n: np.ndarray  # it is aligned, is not spliced, and has its bases and any read group that it needs


@contextmanager
def open_reads(file: AlignmentFile) -> Iterator[tuple[list[str], Iterator[Reads]]]:
    """Yield the canonical names of a file's contigs, and its reads in order. A chunk lasts until the next is read."""
    try:
        with ExitStack() as stack:
            bam: IO[bytes] = stack.enter_context(file.location.open("rb", buffering=READ_BUFFER_BYTES))
            if file.is_cram:
                bam = stack.enter_context(cram_as_bam(bam))
            stream = BamStream(bam)
            header = stream.read_header()
            if header is None:
                raise DamagedFileError("it is no longer BAM")
            yield contig_keys(header.lengths), _chunks(stream, len(header.lengths), file.has_read_groups)
    except DamagedFileError as error:
        raise damage_error(file.path, error) from None


def _chunks(stream: BamStream, n_contigs: int, needs_read_group: bool) -> Iterator[Reads]:
    """Decode each block while it is still in the CPU's cache, and yield the reads once they fill a chunk."""
    fields_in = np.empty((decode.N_FIELDS, CHUNK_READS + MAX_BLOCK_READS), np.int64)
    n_reads = 0
    undecoded = bytearray()
    for block in stream.record_bytes():
        if undecoded:
            undecoded += block
        else:
            undecoded = block  # most blocks start with a record, and need no copy
        # The view has no name, because a bytearray cannot be resized while one lives.
        n_reads, n_bytes = decode.decode_records(
            np.frombuffer(undecoded, np.uint8), n_contigs, needs_read_group, fields_in, n_reads
        )
        if n_bytes == decode.BAD_RECORD:
            raise DamagedFileError("a record is not valid BAM")
        del undecoded[:n_bytes]
        if n_reads >= CHUNK_READS:
            yield _as_reads(fields_in[:, :n_reads])
            n_reads = 0
    if undecoded:
        raise DamagedFileError("it ends within a read")
    if n_reads:
        yield _as_reads(fields_in[:, :n_reads])


def _as_reads(fields_in: np.ndarray) -> Reads:
    flag_n = fields_in[decode.FLAG]
    return Reads(
        contig_n=fields_in[decode.CONTIG],
        first_n=fields_in[decode.FIRST],
        last_n=fields_in[decode.LAST],
        mapq_n=fields_in[decode.MAPQ],
        is_reverse_n=(flag_n & decode.REVERSE) != 0,
        is_secondary_n=(flag_n & decode.SECONDARY) != 0,
        is_duplicate_n=(flag_n & decode.DUPLICATE) != 0,
        is_well_formed_n=fields_in[decode.IS_WELL_FORMED] != 0,
    )
