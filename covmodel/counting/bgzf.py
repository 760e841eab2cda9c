"""Read a BAM file's compressed blocks, and the header at their start. The SAM specification defines both."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import deflate

MAX_BLOCK_BYTES = 2**16  # the most that a BGZF block may inflate to
BGZF_MAGIC = b"\x1f\x8b\x08\x04"  # a gzip member with an extra field
SIZE_FIELD = b"BC\x02\x00"  # the name and the length of the extra field that holds the block's size
BLOCK_HEADER = struct.Struct("<4s8x4sH")  # BGZF_MAGIC, SIZE_FIELD, and the block's size less one
BAM_MAGIC = b"BAM\1"


class DamagedFileError(Exception):
    """A file is truncated or corrupt. The message is the cause alone, to which the caller adds the file's name."""


@dataclass(frozen=True)
class SamHeader:
    """The header of a BAM or CRAM file."""

    text: str
    lengths: dict[str, int]  # of the contigs, in their order


def inflate(bam: IO[bytes]) -> Iterator[bytearray]:
    """Yield the content of each BGZF block. libdeflate checks its checksum."""
    while head := bam.read(BLOCK_HEADER.size):
        magic, field, last_byte = BLOCK_HEADER.unpack(head.ljust(BLOCK_HEADER.size))
        if magic != BGZF_MAGIC or field != SIZE_FIELD or last_byte < BLOCK_HEADER.size:
            raise DamagedFileError("a block is not BGZF")
        block = head + bam.read(last_byte + 1 - len(head))
        try:
            content = deflate.gzip_decompress(block, MAX_BLOCK_BYTES)
        except deflate.DeflateError:
            raise DamagedFileError("a block cannot be decompressed") from None
        yield content


class BamStream:
    """The inflated content of a BAM file: first `read_header`, and then `record_bytes`."""

    def __init__(self, bam: IO[bytes]) -> None:
        self._blocks = inflate(bam)
        self._unread = bytearray()  # of the blocks that were inflated for the header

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

    def record_bytes(self) -> Iterator[bytearray]:
        """Yield all that follows the header, a block at a time. A record may span blocks."""
        yield self._unread
        yield from self._blocks

    def _take(self, n_bytes: int) -> bytearray:
        while len(self._unread) < n_bytes:
            block = next(self._blocks, None)
            if block is None:
                raise DamagedFileError("it ends within its header")
            self._unread.extend(block)
        taken = self._unread[:n_bytes]
        del self._unread[:n_bytes]
        return taken

    def _take_number(self) -> int:
        return int.from_bytes(self._take(4), "little")

    def _take_text(self) -> str:
        """Return some text that is preceded by its length."""
        text = self._take(self._take_number())
        return text.rstrip(b"\0").decode(errors="replace")
