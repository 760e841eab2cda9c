"""Read a BAI, CSI or CRAI index, for hints of where in its file the reads of each place lie.

Nothing here is trusted: `route.py` proves from the reads themselves that none was missed. The layouts come from the
specifications of SAM, CSI and CRAM.
"""

import gzip
import io
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from covmodel.counting.bgzf import MAX_BLOCK_BYTES, find_block
from covmodel.counting.header import AlignmentFile
from covmodel.genome.intervals import CONTIG_SHIFT, contig_origins

LEAD_BYTES = MAX_BLOCK_BYTES  # derived: the block before a landmark's own begins no further back

BAI_MAGIC = b"BAI\1"
CSI_MAGIC = b"CSI\1"
WINDOW_SHIFT = 14  # a BAI has an offset for every 2 ** 14 bases
BLOCK_SHIFT = 16  # a virtual offset has that of its block above so many bits
CHUNK_BYTES = 16  # a bin lists chunks, of two virtual offsets each
LEVEL_SHIFT = 3  # a bin has 2 ** 3 bins below it
MAX_LEVELS = 10  # below the top bin, since a bin's number has 32 bits
NUMBER = struct.Struct("<I")
BAI_BIN = struct.Struct("<4xI")  # its number of chunks
CSI_HEAD = struct.Struct("<4xIII")  # the bits of the smallest bins' width, the levels, and the size of other data
CSI_BIN = struct.Struct("<IQI")  # its number, the offset of the first read that overlaps it, and its number of chunks
CRAI_COLUMNS = (0, 1, 3)  # a slice's contig, the position of its first read, and the offset of its container


@dataclass(frozen=True)
class Landmarks:
    """An index's claim that no read which begins at or past `place_i` lies before `offset_i`. Both are sorted."""

    place_i: np.ndarray  # with the contigs numbered as in the file
    offset_i: np.ndarray
    lead_bytes: int  # a span that starts so far before a landmark should open with a read that begins before its place
    file_bytes: int

    def before(self, place_n: np.ndarray) -> np.ndarray:
        """Return for each place the start of a span whose first read should begin before it, or else 0."""
        landmark_n = np.searchsorted(self.place_i, place_n, "right") - 1
        offset_n = self.offset_i[landmark_n.clip(0)] - self.lead_bytes
        return np.where(offset_n > self.offset_i[0], offset_n, 0)

    def after(self, place_n: np.ndarray) -> np.ndarray:
        """Return about where the reads end that begin up to each place."""
        landmark_n = np.searchsorted(self.place_i, place_n, "right")
        return np.append(self.offset_i, self.file_bytes)[landmark_n]


def read_landmarks(file: AlignmentFile) -> Landmarks | None:
    """Return the landmarks of a file's index, or None if it has none that can be read and that seems to be its own."""
    if file.index is None:
        return None
    try:
        data = file.index.read_bytes()
        if file.is_cram:
            place_i, offset_i = _crai_landmarks(gzip.decompress(data))
        elif data.startswith(BAI_MAGIC):
            place_i, offset_i = _bai_landmarks(data)
        else:
            place_i, offset_i = _csi_landmarks(gzip.decompress(data))
    except (OSError, EOFError, ValueError, OverflowError, struct.error, zlib.error):
        return None
    if not len(place_i) or offset_i.min() < 0 or not _fits(file, int(offset_i.max())):
        return None
    order = np.argsort(place_i, kind="stable")
    return Landmarks(
        place_i=place_i[order],
        offset_i=np.maximum.accumulate(offset_i[order]),
        lead_bytes=0 if file.is_cram else LEAD_BYTES,
        file_bytes=file.stamp.size,
    )


def _fits(file: AlignmentFile, last_offset: int) -> bool:
    """Tell whether an index's last offset can be one of this file. Those of a CRAM are checked as they are used."""
    if last_offset >= file.stamp.size:
        return False
    if file.is_cram:
        return True
    with file.location.open("rb") as bam:
        return find_block(bam, last_offset) == last_offset


def _bai_landmarks(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the first place of each window, and the offset of the first read that overlaps it."""
    places = []
    offsets = []
    (n_contigs,) = NUMBER.unpack_from(data, len(BAI_MAGIC))
    at = len(BAI_MAGIC) + NUMBER.size
    for contig in range(n_contigs):
        (n_bins,) = NUMBER.unpack_from(data, at)
        at += NUMBER.size
        for _ in range(n_bins):
            (n_chunks,) = BAI_BIN.unpack_from(data, at)
            at += BAI_BIN.size + CHUNK_BYTES * n_chunks
        (n_windows,) = NUMBER.unpack_from(data, at)
        virtual_i = np.frombuffer(data, "<i8", count=n_windows, offset=at + NUMBER.size)
        at += NUMBER.size + virtual_i.nbytes
        window_i = np.flatnonzero(virtual_i)  # some writers leave 0 for a window without reads
        places.append((contig << CONTIG_SHIFT) + (window_i << WINDOW_SHIFT) + 1)
        offsets.append(virtual_i[window_i] >> BLOCK_SHIFT)
    return np.concatenate(places), np.concatenate(offsets)


def _csi_landmarks(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the first place of each bin, and the offset of the first read that overlaps it."""
    min_shift, n_levels, n_other_bytes = CSI_HEAD.unpack_from(data)
    if not data.startswith(CSI_MAGIC) or n_levels > MAX_LEVELS or min_shift > CONTIG_SHIFT:
        raise ValueError("it is not a CSI index")
    bins = []
    at = CSI_HEAD.size + n_other_bytes
    (n_contigs,) = NUMBER.unpack_from(data, at)
    at += NUMBER.size
    for contig in range(n_contigs):
        (n_bins,) = NUMBER.unpack_from(data, at)
        at += NUMBER.size
        for _ in range(n_bins):
            number, virtual, n_chunks = CSI_BIN.unpack_from(data, at)
            at += CSI_BIN.size + CHUNK_BYTES * n_chunks
            if virtual:
                bins.append((contig, number, virtual >> BLOCK_SHIFT))
    contig_i, number_i, offset_i = np.array(bins, np.int64).reshape(-1, 3).T

    # Bins are numbered level by level. One with a number past the last level holds statistics.
    first_by_level = np.cumsum([0, *(1 << LEVEL_SHIFT * level for level in range(n_levels + 1))])
    level_i = np.searchsorted(first_by_level, number_i, "right") - 1
    is_bin_i = level_i <= n_levels
    level_i = level_i[is_bin_i]
    start_i = (number_i[is_bin_i] - first_by_level[level_i]) << (min_shift + LEVEL_SHIFT * (n_levels - level_i))
    return contig_origins(contig_i[is_bin_i]) + start_i + 1, offset_i[is_bin_i]


def _crai_landmarks(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the place just past the start of each slice's first read, and the offset of its container."""
    if not text.strip():
        raise ValueError("it lists no slice")
    contig_i, start_i, offset_i = np.loadtxt(io.BytesIO(text), np.int64, usecols=CRAI_COLUMNS, ndmin=2).T
    is_placed_i = contig_i >= 0
    return contig_origins(contig_i[is_placed_i]) + start_i[is_placed_i] + 1, offset_i[is_placed_i]
