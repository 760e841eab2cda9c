"""Blocked gzip, as the SAM specification defines it, and the index of a VCF in that format.

Each block stands alone, so workers can compress parts of a file, and the parts can simply be joined.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from isal import isal_zlib

BLOCK_BYTES = 0xFF00  # of text; a block must fit in 64 KiB even if the text does not compress
MAX_TABIX_POSITION = 2**29 - 1  # the limit of the .tbi format
INDEX_SUFFIXES = (".tbi", ".csi")

# A gzip header with one extra field, BC. The field's value follows: the size of the whole block, less one.
_GZIP_HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
_BLOCK_SIZE = struct.Struct("<H")
_FOOTER = struct.Struct("<2I")  # the text's checksum and length
END_OF_FILE = _GZIP_HEADER + b"\x1b\0\x03\0" + bytes(8)  # an empty block


def write_blocks(file: BinaryIO, text: Any) -> None:
    """Compress bytes, or any buffer of them, and append the blocks to a file. The caller adds `END_OF_FILE`."""
    view = memoryview(text)
    for low in range(0, len(view), BLOCK_BYTES):
        plain = view[low : low + BLOCK_BYTES]
        deflated = isal_zlib.compress(plain, level=1, wbits=-15)
        size = len(_GZIP_HEADER) + _BLOCK_SIZE.size + len(deflated) + _FOOTER.size
        footer = _FOOTER.pack(isal_zlib.crc32(plain), len(plain))
        file.write(_GZIP_HEADER + _BLOCK_SIZE.pack(size - 1) + deflated + footer)


def index_vcf(path: Path, last_position: int) -> None:
    """Write the index of a sorted VCF whose records all end at or before `last_position`.

    The index is a .tbi, which more tools read, unless the positions are so large that they need a .csi.
    """
    import pysam  # here, so that commands which only read a result do not wait for it

    # htslib could take a relative path with a colon in it for a URL.
    pysam.tabix_index(str(path.absolute()), preset="vcf", force=True, csi=last_position > MAX_TABIX_POSITION)


def index_of(path: Path) -> Path:
    """Return the index file that lies beside a VCF."""
    for suffix in INDEX_SUFFIXES:
        index = Path(f"{path}{suffix}")
        if index.exists():
            return index
    raise FileNotFoundError(f"{path} has no index beside it")
