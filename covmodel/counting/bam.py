"""Read spans of a BAM file.

A Python loop over reads is too slow, and the htslib in pysam's wheels inflates at under half the speed of libdeflate.
So libdeflate inflates the blocks, and a compiled loop decodes them.
"""

from io import BufferedReader

import numpy as np

from covmodel.counting import decode
from covmodel.counting.bgzf import MAX_BLOCK_BYTES, BamStart, Bookmark, DamagedFileError, find_block, inflate
from covmodel.counting.spans import PAST_ALL_PLACES, Extent, ReadTaker, Span

CHUNK_READS = 16_384  # by judgement: NumPy's cost for each call is spread thin, and the arrays stay under a megabyte
MAX_BLOCK_READS = MAX_BLOCK_BYTES // decode.FIXED_BYTES + 1  # derived; the one more began in an earlier block
BYTE = np.dtype(np.uint8)  # NumPy takes this faster than the type
MAX_SEARCH_BYTES = 2**24  # for the start of a record. By judgement: several times the longest real read.


class BamReader:
    """An open BAM file. A span begins with the first record that is found in the blocks from its offset on.

    That search could err, but then the span before does not end with a whole record, which is an error.
    """

    def __init__(self, bam: BufferedReader, needs_read_group: bool, difference_i: np.ndarray) -> None:
        start = BamStart(bam)
        header = start.read_header()
        if header is None:
            raise DamagedFileError("it is no longer BAM")
        self._bam = bam
        self._n_contigs = len(header.lengths)
        self._needs_read_group = needs_read_group
        self._difference_i = difference_i
        self._first_record = start.bookmark()
        self._read_n = np.empty(CHUNK_READS + MAX_BLOCK_READS, decode.READ)

    def read(self, span: Span, take: ReadTaker) -> Extent:
        """Give the mapped reads of a span to `take`. Each block is decoded while it is still in the CPU's cache."""
        start = self._find_record(span.start)
        stop = self._find_record(span.stop)
        read_n = self._read_n
        n_reads = 0
        n_file_bytes = 0
        undecoded = bytearray()
        is_whole = True
        for offset, end, block in inflate(self._bam, start.block):
            n_file_bytes = end - start.block
            is_last = offset >= stop.block
            if is_last:
                if offset > stop.block:
                    raise DamagedFileError("its blocks overlap")
                del block[stop.within :]
            if offset == start.block:
                del block[: start.within]
            if undecoded:  # most blocks start with a record, and need no copy
                undecoded += block
                block = undecoded
            n_reads, n_bytes = decode.decode_records(
                np.frombuffer(block, BYTE), self._n_contigs, self._needs_read_group, self._difference_i, read_n, n_reads
            )
            if n_bytes == decode.BAD_RECORD:
                raise DamagedFileError("a record is not valid BAM")
            undecoded = block[n_bytes:] if n_bytes else block
            if is_last:
                break
            if span.until != PAST_ALL_PLACES and n_reads and read_n[n_reads - 1]["first"] > span.until:
                is_whole = False
                break
            if n_reads >= CHUNK_READS:
                take(read_n[:n_reads])
                n_reads = 0
        if is_whole and undecoded:
            raise DamagedFileError("it ends within a read")
        if n_reads:
            take(read_n[:n_reads])
        return Extent(n_bytes=n_file_bytes, is_whole=is_whole)

    def _find_record(self, offset: int) -> Bookmark:
        """Return where the span at `offset` begins, which is the end of the file if no record is left."""
        if offset <= self._first_record.block:
            return self._first_record
        for block_offset, _, block in inflate(self._bam, find_block(self._bam, offset)):
            within = decode.find_record(np.frombuffer(block, BYTE), self._n_contigs)
            if within != decode.NO_RECORD:
                return Bookmark(block=block_offset, within=within)
            if block_offset > offset + MAX_SEARCH_BYTES:
                raise DamagedFileError("no record is found")
        return Bookmark(block=self._bam.tell(), within=0)
