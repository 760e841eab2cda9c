"""Take apart the containers of a CRAM file, far enough to check them and to tell what htslib must decode.

A container holds some thousands of records in blocks: its compression header, and then for each slice a header and a
block for each field. All constants come from the CRAM specification, versions 2.1 to 3.1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import deflate
import numpy as np

from covmodel.counting.bgzf import DamagedFileError

VERSION_AT = 4
FILE_DEFINITION_BYTES = 26  # the container of the SAM header follows
FIRST_VERSION_WITH_CHECKSUMS = 3
UNPLACED = -1  # the contig of a container whose records have none
HEAD_BYTES = 52  # the most that a container's header takes before its list of slices
NUMBER_BYTES = 5  # the most that a number takes
MAX_SLICES = 2**20  # by judgement: far past any real container, and a corrupt number cannot fill the memory

# The kinds of blocks
COMPRESSION_HEADER = 1
SLICE_HEADER = 2
FIELD_DATA = 4

# Each record's CRAM flags are the field CF. Its values are in a block of their own, or are listed in a Huffman code.
FLAGS_KEY = b"CF"
LACKS_BASES = 0x8
EXTERNAL_ENCODING = 1
HUFFMAN_ENCODING = 3

BlockReader = Callable[[int], bytes]  # returns the decompressed content of the block at an offset


class Block(NamedTuple):
    """Where a block lies in the file, and what it holds."""

    offset: int
    kind: int
    content_id: int


@dataclass(frozen=True)
class Container:
    """Where a container's header, its blocks and the next container begin."""

    offset: int
    blocks_offset: int
    stop: int
    contig: int


class _Cursor:
    """Takes values from the front of some bytes."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data = memoryview(data)
        self.at = at

    def take(self, n_bytes: int) -> memoryview:
        """Return the next bytes."""
        if not 0 <= n_bytes <= len(self._data) - self.at:
            raise DamagedFileError("a container is not valid CRAM")
        self.at += n_bytes
        return self._data[self.at - n_bytes : self.at]

    def fixed_number(self) -> int:
        """Return an unsigned number of four bytes."""
        return int.from_bytes(self.take(4), "little")

    def number(self) -> int:
        """Return a number in ITF8, whose first byte begins with a 1 bit for each byte that follows."""
        first = self.take(1)[0]
        if first < 0x80:
            return first
        n_more = min(_leading_ones(first), 4)
        rest = int.from_bytes(self.take(n_more))
        if n_more < 4:
            return (first & (0x7F >> n_more)) << (8 * n_more) | rest
        bits = (first & 0xF) << 28 | (rest >> 8) << 4 | rest & 0xF  # only half of the last byte is used
        return bits - (bits >> 31 << 32)

    def skip_long_number(self) -> None:
        """Pass a number in LTF8, which is like ITF8 with up to eight more bytes."""
        self.take(_leading_ones(self.take(1)[0]))

    def check_sum(self, start: int) -> None:
        """Pass a checksum, which must be that of the bytes from `start` up to it."""
        if deflate.crc32(self._data[start : self.at]) != self.fixed_number():
            raise DamagedFileError("a checksum is wrong")


def _leading_ones(byte: int) -> int:
    return 8 - (byte ^ 0xFF).bit_length()


class Containers:
    """The containers of an open CRAM file of `size` bytes."""

    def __init__(self, cram: IO[bytes], size: int) -> None:
        self._cram = cram
        self._size = size
        version = _Cursor(self._read(VERSION_AT, 1)).number()
        self._has_checksums = version >= FIRST_VERSION_WITH_CHECKSUMS

    def between(self, start: int, stop: int) -> Iterator[Container]:
        """Yield the containers of records from the one at `start`, or from the first, up to the one at `stop`."""
        offset = start or self._container_at(FILE_DEFINITION_BYTES).stop
        while offset < stop:
            container = self._container_at(offset)
            yield container
            offset = container.stop
        if offset != stop:
            raise DamagedFileError("it ends within a container")

    def blocks(self, container: Container) -> list[Block]:
        """Return a container's blocks, and check them all. htslib checks only those that it decodes."""
        n_bytes = container.stop - container.blocks_offset
        cursor = _Cursor(self._read(container.blocks_offset, n_bytes))
        blocks = []
        while cursor.at < n_bytes:
            start = cursor.at
            _method, kind = cursor.take(2)
            blocks.append(Block(offset=container.blocks_offset + start, kind=kind, content_id=cursor.number()))
            compressed_bytes = cursor.number()
            cursor.number()  # the size of its content
            cursor.take(compressed_bytes)
            if self._has_checksums:
                cursor.check_sum(start)
        if not blocks or blocks[0].kind != COMPRESSION_HEADER:
            raise DamagedFileError("a container is not valid CRAM")
        return blocks

    def _container_at(self, offset: int) -> Container:
        cursor = _Cursor(self._read(offset, HEAD_BYTES))
        n_bytes = cursor.fixed_number()
        contig = cursor.number()
        for _ in ("start", "span", "records"):
            cursor.number()
        for _ in ("earlier records", "bases"):
            cursor.skip_long_number()
        cursor.number()  # of blocks
        n_slices = cursor.number()
        if not 0 <= n_slices <= MAX_SLICES:
            raise DamagedFileError("a container is not valid CRAM")

        # The offset of each slice follows, and then the checksum.
        cursor = _Cursor(self._read(offset, cursor.at + NUMBER_BYTES * (n_slices + 1)), cursor.at)
        for _ in range(n_slices):
            cursor.number()
        if self._has_checksums:
            cursor.check_sum(0)
        blocks_offset = offset + cursor.at
        if blocks_offset + n_bytes > self._size:
            raise DamagedFileError("it ends within a container")
        return Container(offset=offset, blocks_offset=blocks_offset, stop=blocks_offset + n_bytes, contig=contig)

    def _read(self, offset: int, n_bytes: int) -> bytes:
        self._cram.seek(offset)
        return self._cram.read(n_bytes)


def count_records(blocks: list[Block], content: BlockReader) -> int:
    """Return how many records the slices of a container hold."""
    n_records = 0
    for block in blocks:
        if block.kind == SLICE_HEADER:
            cursor = _Cursor(content(block.offset))
            for _ in ("contig", "start", "span"):
                cursor.number()
            n_records += max(cursor.number(), 0)
    return n_records


def all_have_bases(blocks: list[Block], content: BlockReader) -> bool:
    """Tell whether it is plain from their CRAM flags that all records of a container have their bases."""
    encoding, parameters = _encoding_of_flags(content(blocks[0].offset))
    if encoding == HUFFMAN_ENCODING:
        n_values = parameters.number()
        return not any(parameters.number() & LACKS_BASES for _ in range(n_values))
    if encoding == EXTERNAL_ENCODING:
        # A number's lowest bits are those of its last byte. Any other bytes in the block can only add to the doubt.
        content_id = parameters.number()
        offsets = [block.offset for block in blocks if block.kind == FIELD_DATA and block.content_id == content_id]
        flags = b"".join(content(offset) for offset in offsets)
        return not (np.frombuffer(flags, np.uint8) & LACKS_BASES).any()
    return False


def _encoding_of_flags(compression_header: bytes) -> tuple[int, _Cursor]:
    """Return the kind of encoding that the CRAM flags have, and its parameters."""
    cursor = _Cursor(compression_header)
    cursor.take(cursor.number())  # the map of what was preserved
    cursor.number()  # the size of the map of encodings
    for _ in range(cursor.number()):
        key = cursor.take(len(FLAGS_KEY))
        encoding = cursor.number()
        parameters = cursor.take(cursor.number())
        if key == FLAGS_KEY:
            return encoding, _Cursor(bytes(parameters))
    raise DamagedFileError("a container has no CRAM flags")
