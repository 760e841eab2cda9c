"""A BAM file's compressed blocks, and the header at their start."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import deflate

BLOCK_BYTES = 2**16
BLOCK_HEADER = struct.Struct("<4s8x4sH")
MAGIC = b"\x1f\x8b\x08\x04"


class Damage(Exception):
    """Its message is the cause."""


class BamHeader(NamedTuple):
    text: str
    lengths: dict[str, int]  # of the contigs, in their order
    rest: bytearray  # of the block that it ends in


def inflate(bam: IO[bytes]) -> Iterator[bytearray]:
    """BGZF blocks are gzip members that state their size. libdeflate checks each one's checksum."""
    while head := bam.read(BLOCK_HEADER.size):
        magic, field, size = BLOCK_HEADER.unpack(head.ljust(BLOCK_HEADER.size))
        if magic != MAGIC or field != b"BC\x02\x00" or size < BLOCK_HEADER.size:
            raise Damage("a block is not BGZF")
        try:
            yield deflate.gzip_decompress(head + bam.read(size + 1 - len(head)), BLOCK_BYTES)
        except deflate.DeflateError:
            raise Damage("a block cannot be decompressed") from None


def split_header(blocks: Iterator[bytearray]) -> BamHeader | None:
    """None if the blocks hold another format."""
    pending = bytearray()

    def take(n_bytes: int) -> bytearray:
        while len(pending) < n_bytes:
            if (block := next(blocks, None)) is None:
                raise Damage("it ends within its header")
            pending.extend(block)
        taken, pending[:n_bytes] = pending[:n_bytes], b""
        return taken

    def number() -> int:
        return int.from_bytes(take(4), "little")

    def text() -> str:
        return take(number()).rstrip(b"\0").decode(errors="replace")

    if take(4) != b"BAM\1":
        return None
    lines, contigs = text(), [(text(), number()) for _ in range(number())]
    if len(lengths := dict(contigs)) < len(contigs):
        raise Damage("its header repeats a contig")
    return BamHeader(lines, lengths, pending)
