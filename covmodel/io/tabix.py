"""The index of a VCF in blocked gzip, as the specifications of tabix and of CSI define it.

htslib can only index a file by reading all of it again, on one core. Whoever wrote the lines knows their addresses.

A contig is cut into *windows*, and a tree of *bins* lies over those, each with eight children. A line belongs to the
smallest bin that holds it. The index lists each bin's stretches of adjacent lines, and each window's first line.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from covmodel.core.arrays import changes, stretches
from covmodel.core.files import whole_file
from covmodel.io import bgzf

INDEX_SUFFIXES = (".tbi", ".csi")
WINDOW_SHIFT = 14
LEVEL_SHIFT = 3
TBI_DEPTH = 5  # levels below the root, which the format fixes
CSI_DEPTH = 6  # enough for any position
MAX_TABIX_POSITION = 2 ** (WINDOW_SHIFT + LEVEL_SHIFT * TBI_DEPTH) - 1
# The format is VCF, with the contig in column 1, the start in 2 and no column for the end. Comments start with #, and
# no other lines are skipped.
_VCF_LAYOUT = (2, 1, 2, 0, ord("#"), 0)


def write_index(
    vcf: Path, contigs: Sequence[str], contig_j: np.ndarray, pos_j: np.ndarray, end_j: np.ndarray, address_j: np.ndarray
) -> None:
    """Write the index of a sorted VCF: a .tbi, which more tools read, unless its positions need a .csi.

    `contigs` are those that have lines, in order, and `contig_j` points to them. `address_j` ends with that of the end.
    """
    is_csi = end_j.max(initial=0) > MAX_TABIX_POSITION
    names = b"".join(name.encode() + b"\0" for name in contigs)
    layout = _integers(*_VCF_LAYOUT, len(names)) + names
    if is_csi:
        parts = [b"CSI\1", _integers(WINDOW_SHIFT, CSI_DEPTH, len(layout)), layout, _integers(len(contigs))]
    else:
        parts = [b"TBI\1", _integers(len(contigs)), layout]

    first_window_j = (pos_j - 1) >> WINDOW_SHIFT
    last_window_j = (end_j - 1) >> WINDOW_SHIFT
    for low, high in zip(*stretches(changes(contig_j)), strict=True):
        parts += _index_contig(first_window_j[low:high], last_window_j[low:high], address_j[low : high + 1], is_csi)
    parts.append(struct.pack("<Q", 0))  # lines without a position
    with whole_file(Path(f"{vcf}.csi" if is_csi else f"{vcf}.tbi")) as file:
        bgzf.write_blocks(file, b"".join(parts))
        file.write(bgzf.END_OF_FILE)


def index_of(vcf: Path) -> Path:
    """Return the index file that lies beside a VCF."""
    for suffix in INDEX_SUFFIXES:
        index = Path(f"{vcf}{suffix}")
        if index.exists():
            return index
    raise FileNotFoundError(f"{vcf} has no index beside it")


def _index_contig(first_j: np.ndarray, last_j: np.ndarray, address_j: np.ndarray, is_csi: bool) -> list[bytes]:
    """Return the index of one contig's lines, given the first and last window of each. Axis i lists its bins."""
    depth = CSI_DEPTH if is_csi else TBI_DEPTH
    height_j = sum(first_j >> shift != last_j >> shift for shift in range(0, LEVEL_SHIFT * depth, LEVEL_SHIFT))
    shift_j = LEVEL_SHIFT * np.asarray(height_j)
    bin_j = _first_bin(depth - height_j) + (first_j >> shift_j)
    # A search from a window on can skip all lines before the first that reaches it.
    window_address_w = address_j[np.searchsorted(np.maximum.accumulate(last_j), np.arange(last_j.max() + 1))]

    starts, stops = stretches(changes(bin_j))
    by_bin = np.argsort(bin_j[starts], kind="stable")
    starts = starts[by_bin]
    stops = stops[by_bin]
    low_i, high_i = stretches(changes(bin_j[starts]))
    line_i = starts[low_i]
    # One more bin, past the last, holds the contig's first and last address and its number of lines.
    bin_i = np.append(bin_j[line_i], _first_bin(depth + 1) + 1)
    pairs_n2 = np.vstack([np.c_[address_j[starts], address_j[stops]], address_j[[0, -1]], [len(bin_j), 0]])
    heading = [bin_i, np.append(high_i - low_i, 2)]
    if is_csi:
        first_window_i = first_j[line_i] >> shift_j[line_i] << shift_j[line_i]
        heading.insert(1, _halves(np.append(window_address_w[first_window_i], 0)[:, None]))

    heading_in = np.column_stack(heading)
    words_n4 = _halves(pairs_n2)
    place_i = np.append(low_i, len(starts)) * words_n4.shape[1]
    words = np.insert(words_n4.ravel(), np.repeat(place_i, heading_in.shape[1]), heading_in.ravel())
    bins = [_integers(len(bin_i)), words.tobytes()]
    if is_csi:
        return bins
    return [*bins, _integers(len(window_address_w)), _halves(window_address_w).tobytes()]


def _first_bin(level: np.ndarray | int) -> np.ndarray | int:
    """Return the number of the first bin on a level. Bins are numbered level by level, from the root."""
    return ((1 << LEVEL_SHIFT * level) - 1) // ((1 << LEVEL_SHIFT) - 1)


def _halves(addresses: np.ndarray) -> np.ndarray:
    """Return each address as two words of 32 bits, so that it can stand in one array with smaller numbers."""
    return addresses.astype("<u8").view("<u4")


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)
