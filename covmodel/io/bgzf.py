"""Blocked gzip, as the SAM specification defines it.

Each block stands alone, so workers can compress parts of a file, and the parts can simply be joined. An index finds a
byte of the text by its *address*: where its block starts in the file, shifted left, plus its place in that block.
"""

import struct
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

BLOCK_BYTES = 0xFF00  # of text; a block must fit in 64 KiB even if the text does not compress
ADDRESS_SHIFT = 16

# A gzip header with one extra field, BC. The field's value follows: the size of the whole block, less one.
_GZIP_HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
_BLOCK_SIZE = struct.Struct("<H")
_FOOTER = struct.Struct("<2I")  # the text's checksum and length
END_OF_FILE = _GZIP_HEADER + b"\x1b\0\x03\0" + bytes(8)  # an empty block


def write_blocks(file: BinaryIO, text: Any) -> list[int]:
    """Compress bytes, or any buffer of them, append the blocks to a file, and return their sizes.

    The caller adds `END_OF_FILE`.
    """
    view = memoryview(text)
    sizes = []
    for low in range(0, len(view), BLOCK_BYTES):
        plain = view[low : low + BLOCK_BYTES]
        deflated = isal_zlib.compress(plain, level=1, wbits=-15)
        size = len(_GZIP_HEADER) + _BLOCK_SIZE.size + len(deflated) + _FOOTER.size
        footer = _FOOTER.pack(isal_zlib.crc32(plain), len(plain))
        file.write(_GZIP_HEADER + _BLOCK_SIZE.pack(size - 1) + deflated + footer)
        sizes.append(size)
    return sizes


def write_lines(file: BinaryIO, text: Any, start_j: np.ndarray) -> np.ndarray:
    """Write text like `write_blocks`, and return the addresses of the lines that start at some places in it."""
    block_starts = np.cumsum([file.tell(), *write_blocks(file, text)])
    block_j, place_j = np.divmod(start_j, BLOCK_BYTES)
    return (block_starts[block_j] << ADDRESS_SHIFT) + place_j


def next_address(file: BinaryIO) -> int:
    """Return the address of whatever is written next."""
    return file.tell() << ADDRESS_SHIFT
