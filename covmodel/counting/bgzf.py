"""Read a BAM file's compressed blocks, and the header at their start. The SAM specification defines both."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from typing import NamedTuple

import deflate

MAX_BLOCK_BYTES = 2**16  # the most that a BGZF block may take, inflated or not
READ_BYTES = 2**18  # by judgement: many blocks for each call to the file system, and little waste at a jump
BGZF_MAGIC = b"\x1f\x8b\x08\x04"  # a gzip member with an extra field
SIZE_FIELD = b"BC\x02\x00"  # the name and the length of the extra field that holds the block's size
BLOCK_HEADER = struct.Struct("<4s8x4sH")  # BGZF_MAGIC, SIZE_FIELD, and the block's size less one
BLOCK_START = re.compile(BGZF_MAGIC + b".{8}" + SIZE_FIELD, re.DOTALL)
BAM_MAGIC = b"BAM\1"


class DamagedFileError(Exception):
    """A file is truncated or corrupt. The message is the cause alone, to which the caller adds the file's name."""


@dataclass(frozen=True)
class SamHeader:
    """The header of a BAM or CRAM file."""

    text: str
    lengths: dict[str, int]  # of the contigs, in their order


class Bookmark(NamedTuple):
    """A byte of a BAM file's inflated content."""

    block: int  # where its block begins in the file
    within: int  # that block's content


def find_block(bam: BufferedReader, offset: int) -> int:
    """Return where the first block from `offset` on begins, or where the file ends if there is none."""
    bam.seek(offset)
    data = bam.read(MAX_BLOCK_BYTES + BLOCK_HEADER.size)
    found = BLOCK_START.search(data)
    return offset + (found.start() if found else len(data))


def inflate(bam: BufferedReader, offset: int) -> Iterator[tuple[int, int, bytearray]]:
    """Yield where each block from the one at `offset` on begins and ends, and its content. libdeflate checks that."""
    buffer = memoryview(bytearray(READ_BYTES))
    while True:
        bam.seek(offset)
        data = buffer[: bam.readinto(buffer)]
        if not data:
            return
        at = 0
        while at + BLOCK_HEADER.size <= len(data):
            magic, field, last_byte = BLOCK_HEADER.unpack_from(data, at)
            if magic != BGZF_MAGIC or field != SIZE_FIELD or last_byte < BLOCK_HEADER.size:
                raise DamagedFileError("a block is not BGZF")
            end = at + last_byte + 1
            if end > len(data):
                break
            try:
                content = deflate.gzip_decompress(data[at:end], MAX_BLOCK_BYTES)
            except deflate.DeflateError:
                raise DamagedFileError("a block cannot be decompressed") from None
            yield offset + at, offset + end, content
            at = end
        if not at:
            raise DamagedFileError("it ends within a block")
        offset += at


class BamStart:
    """The start of a BAM file's inflated content: first `read_header`, and then `bookmark`."""

    def __init__(self, bam: BufferedReader) -> None:
        self._blocks = inflate(bam, 0)
        self._unread = bytearray()  # of the last block that was inflated
        self._block_end = Bookmark(block=0, within=0)

    def read_header(self) -> SamHeader | None:
        """Return the header, or None if the blocks hold another format than BAM."""
        if self._take(len(BAM_MAGIC)) != BAM_MAGIC:
            return None
        text = self._take_text()
        n_contigs = self._take_number()
        lengths = {}
        for _ in range(n_contigs):
            name = self._take_text()
            lengths[name] = self._take_number()
        if len(lengths) < n_contigs:
            raise DamagedFileError("its header repeats a contig")
        return SamHeader(text=text, lengths=lengths)

    def bookmark(self) -> Bookmark:
        """Return where the header ends, and the records begin."""
        return Bookmark(block=self._block_end.block, within=self._block_end.within - len(self._unread))

    def _take(self, n_bytes: int) -> bytearray:
        while len(self._unread) < n_bytes:
            offset, _, block = next(self._blocks, (0, 0, None))
            if block is None:
                raise DamagedFileError("it ends within its header")
            self._unread.extend(block)
            self._block_end = Bookmark(block=offset, within=len(block))
        taken = self._unread[:n_bytes]
        del self._unread[:n_bytes]
        return taken

    def _take_number(self) -> int:
        return int.from_bytes(self._take(4), "little")

    def _take_text(self) -> str:
        """Return some text that is preceded by its length."""
        text = self._take(self._take_number())
        return text.rstrip(b"\0").decode(errors="replace")
