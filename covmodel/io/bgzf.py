"""Blocked gzip and its tabix or CSI index, as the SAM, tabix and CSI specifications define them.

Blocks stand alone, so workers compress parts that are then joined, and the index needs no second pass over the text.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from covmodel.core.arrays import changes, stretches

BLOCK_BYTES = 0xFF00  # a block must fit in 64 KiB even if it does not compress
OFFSET_BITS = 16  # a virtual offset is a block's place in the file, then this many bits for a place in its text
_GZIP_HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
END_OF_FILE = _GZIP_HEADER + b"\x1b\0\x03\0" + bytes(8)
INDEX_SUFFIXES = (".tbi", ".csi")
WINDOW_BITS, TABIX_LEVELS = 14, 5
_VCF_LAYOUT = struct.pack("<6i", 2, 1, 2, 0, ord("#"), 0)  # the format, three columns, the comment mark, lines to skip


def write_blocks(file: BinaryIO, text: Any, marks: Any = ()) -> np.ndarray:
    """Append some bytes, and give the virtual offsets of the places in them that `marks` lists."""
    view, starts = memoryview(text), [file.tell()]
    for low in range(0, len(view), BLOCK_BYTES):
        plain = view[low : low + BLOCK_BYTES]
        packed = isal_zlib.compress(plain, level=1, wbits=-15)
        size = len(_GZIP_HEADER) + 2 + len(packed) + 8
        footer = struct.pack("<2I", isal_zlib.crc32(plain), len(plain))
        file.write(_GZIP_HEADER + struct.pack("<H", size - 1) + packed + footer)
        starts.append(starts[-1] + size)
    block, within = np.divmod(np.asarray(marks, np.int64), BLOCK_BYTES)
    return np.array(starts)[block] << OFFSET_BITS | within


def index_of(path: Path) -> Path:
    return next(index for suffix in INDEX_SUFFIXES if (index := Path(f"{path}{suffix}")).exists())


def write_index(path: Path, contig_j: np.ndarray, pos_j: np.ndarray, end_j: np.ndarray, offsets: np.ndarray) -> None:
    """Index a VCF's sorted records. `offsets` has each one's start, then the last one's end.

    More tools read tabix's format, but it ends at 2^29 bases.
    """
    is_csi = int(end_j.max(initial=0)) >= 1 << WINDOW_BITS + 3 * TABIX_LEVELS
    starts, stops = stretches(changes(contig_j))
    names = b"".join(name.encode() + b"\0" for name in contig_j[starts])
    layout, count = _VCF_LAYOUT + struct.pack("<i", len(names)) + names, struct.pack("<i", len(starts))
    if is_csi:
        parts = [b"CSI\1", struct.pack("<3i", WINDOW_BITS, TABIX_LEVELS + 1, len(layout)), layout, count]
    else:
        parts = [b"TBI\1", count, layout]
    for low, high in zip(starts, stops, strict=True):
        windows = ((base_j[low:high] - 1) >> WINDOW_BITS for base_j in (pos_j, end_j))
        parts += _contig_index(*windows, offsets=offsets[low : high + 1], is_csi=is_csi)
    with open(f"{path}{INDEX_SUFFIXES[is_csi]}", "wb") as file:
        write_blocks(file, b"".join(parts))
        file.write(END_OF_FILE)


def _contig_index(first_j: np.ndarray, last_j: np.ndarray, *, offsets: np.ndarray, is_csi: bool) -> list[bytes]:
    """From each record's first and last window. A bin gets one chunk, from its first record to its last."""
    levels, n_records = TABIX_LEVELS + is_csi, len(first_j)
    # For each window, where to find the first record that reaches it or lies beyond.
    reach_j = np.maximum.accumulate(last_j)
    entry_w = np.repeat(offsets[:-1], np.diff(reach_j, prepend=-1))
    shift_j = 3 * sum(first_j >> 3 * up != last_j >> 3 * up for up in range(levels))
    bin_j = ((1 << 3 * levels - shift_j) - 1) // 7 + (first_j >> shift_j)
    order = np.argsort(bin_j, kind="stable")
    starts, stops = stretches(changes(bin_j[order]))
    heads, tails = order[starts], order[stops - 1]

    fields = [("bin", "<u4"), *[("entry", "<u8")] * is_csi, ("chunks", "<i4"), ("start", "<u8"), ("stop", "<u8")]
    bins = np.zeros(len(heads) + 1, fields)
    bins["bin"][:-1], bins["chunks"][:-1] = bin_j[heads], 1
    bins["start"][:-1], bins["stop"][:-1] = offsets[heads], offsets[tails + 1]
    if is_csi:
        bins["entry"][:-1] = entry_w[(first_j >> shift_j << shift_j)[heads]]
    # A bin past the real ones holds the contig's extent, then its number of records in place of a second chunk.
    bins[-1] = ((8 ** (levels + 1) - 1) // 7 + 1, *[0] * is_csi, 2, offsets[0], offsets[-1])
    parts = [struct.pack("<i", len(bins)), bins.tobytes(), struct.pack("<2Q", n_records, 0)]
    return parts if is_csi else [*parts, struct.pack("<i", len(entry_w)), entry_w.astype("<u8").tobytes()]
