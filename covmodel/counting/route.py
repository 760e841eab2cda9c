"""Choose the spans in which a file is read, and prove afterwards that they held every read that begins in a window.

An index only suggests where to jump. In a sorted file, the reads that a jump passes over begin between the read
before it and the read after it. So if no window lies between those two, nothing was missed, whatever the index says.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from covmodel.core.arrays import changes
from covmodel.counting.containers import Containers
from covmodel.counting.header import AlignmentFile, read_contig_keys
from covmodel.counting.index import Landmarks, read_landmarks
from covmodel.counting.paralogs import READ_MARGIN, ParalogWindows
from covmodel.counting.plan import Windows
from covmodel.counting.reads import Stretch
from covmodel.counting.spans import PAST_ALL_PLACES, Span
from covmodel.genome.intervals import CONTIG_SHIFT, contig_origins

SPAN_BYTES = 2**23  # by judgement: some 50 ms of work, beside which it costs nothing to find a span's ends
MIN_JUMP_BYTES = 2**16  # by judgement: a shorter jump costs more than it saves
MAX_SHARE_READ = 0.5  # of a file. By judgement: to skip less is not worth the checks that a whole read allows.


@dataclass(frozen=True)
class Jumps:
    """What is needed to judge a route that passes over most of a file."""

    first_n: np.ndarray  # the windows, as places in the file
    last_n: np.ndarray
    bytes_by_contig: np.ndarray  # about what the reads of each of the windows' contigs take in the file


@dataclass(frozen=True)
class Route:
    """The spans in which a file is read. Each starts where the last one stops, and the last one ends the file."""

    number_by_contig: np.ndarray  # the windows' number for each of the file's contigs
    paralogs: ParalogWindows
    spans: list[Span]
    n_bytes: int  # about what will be read
    jumps: Jumps | None = None  # None if every read is read

    def part(self, number: int, n_parts: int) -> list[Span]:
        """Return the spans of one of several workers. If there is little to read, the last workers get none."""
        n_busy = min(n_parts, math.ceil(self.n_bytes / SPAN_BYTES))
        return self.spans[len(self.spans) * number // n_busy : len(self.spans) * (number + 1) // n_busy]

    def is_proved_by(self, stretches: list[Stretch]) -> bool:
        """Tell whether what was read of the spans is sorted, and has every read that begins in a window."""
        if len(stretches) != len(self.spans):
            return False
        last_place = 0
        has_jumped = self.spans[0].start > 0
        for stretch in stretches:
            if stretch.n_reads:
                if stretch.first_place < last_place:
                    return False
                if has_jumped and self._has_window_between(last_place, stretch.first_place):
                    return False
                last_place = stretch.last_place
                has_jumped = False
            has_jumped = has_jumped or not stretch.is_whole
        return not has_jumped

    def _has_window_between(self, first_place: int, last_place: int) -> bool:
        assert self.jumps
        n_ended = np.searchsorted(self.jumps.last_n, first_place, "left")
        n_begun = np.searchsorted(self.jumps.first_n, last_place, "right")
        return bool(n_begun > n_ended)


def plain_route(file: AlignmentFile, windows: Windows) -> Route:
    """Return the route that reads a file from end to end in one span, and so assumes nothing."""
    return Route(
        number_by_contig=windows.numbers_of(read_contig_keys(file)),
        paralogs=ParalogWindows.of(file, windows.paralogs),
        spans=[Span(start=0, stop=file.stamp.size)],
        n_bytes=file.stamp.size,
    )


def quick_route(file: AlignmentFile, windows: Windows, may_jump: bool, is_shared: bool) -> Route:
    """Return a route that jumps from window to window if that pays, or else one whose spans workers can share."""
    plain = plain_route(file, windows)
    landmarks = read_landmarks(file)
    if landmarks and may_jump:
        route = _jumping_route(landmarks, windows, plain)
        if route.n_bytes <= MAX_SHARE_READ * file.stamp.size:
            return route
    edges = [0, *_cuts(file, landmarks, is_shared), file.stamp.size]
    spans = [Span(start=start, stop=stop) for start, stop in pairwise(edges)]
    return replace(plain, spans=spans)


def _cuts(file: AlignmentFile, landmarks: Landmarks | None, is_shared: bool) -> list[int]:
    """Return the offsets that cut a whole file into spans."""
    if not file.is_cram:
        # The check of the assay sees where chunks of reads end, so a BAM is cut alike on any number of workers.
        return list(range(SPAN_BYTES, file.stamp.size, SPAN_BYTES))
    if not is_shared:
        return []
    offset_i = landmarks.offset_i if landmarks else _container_offsets(file)
    return offset_i[changes(offset_i // SPAN_BYTES)][1:].tolist()


def _container_offsets(file: AlignmentFile) -> np.ndarray:
    with file.location.open("rb") as cram:
        containers = Containers(cram, file.stamp.size).between(0, file.stamp.size)
        return np.array([container.offset for container in containers], np.int64)


def _jumping_route(landmarks: Landmarks, windows: Windows, plain: Route) -> Route:
    """Return the route that reads the windows, and all after the last landmark, which the index may never have seen."""
    jumps = _jumps(landmarks, windows, plain.number_by_contig, plain.paralogs)
    until_n = np.append(jumps.last_n, PAST_ALL_PLACES)
    start_n = landmarks.before(np.append(jumps.first_n, PAST_ALL_PLACES))
    end_n = landmarks.after(until_n)

    skipped_n = (start_n - np.append(0, end_n[:-1])).clip(0)
    opens_span_n = (skipped_n >= MIN_JUMP_BYTES) | changes(start_n // SPAN_BYTES)
    starts = start_n[opens_span_n].tolist()
    stops = [*starts[1:], landmarks.file_bytes]
    untils = until_n[np.append(opens_span_n[1:], True)].tolist()
    return replace(
        plain,
        spans=[
            Span(start=start, stop=stop, until=until) for start, stop, until in zip(starts, stops, untils, strict=True)
        ],
        n_bytes=landmarks.file_bytes - int(skipped_n[opens_span_n].sum()),
        jumps=jumps,
    )


def _jumps(landmarks: Landmarks, windows: Windows, number_by_contig: np.ndarray, paralogs: ParalogWindows) -> Jumps:
    """Put the windows in the order of the file. Those of a contig that it has twice are there twice."""
    contig_i = np.flatnonzero(number_by_contig < len(windows.contigs))
    number_i = number_by_contig[contig_i]
    borders = np.searchsorted(windows.contig_t, np.arange(len(windows.contigs) + 1))
    firsts = [paralogs.first_w - READ_MARGIN]
    lasts = [paralogs.last_w]
    for contig, number in zip(contig_i.tolist(), number_i.tolist(), strict=True):
        rows = slice(borders[number], borders[number + 1])
        shift = (contig - number) << CONTIG_SHIFT
        firsts.append(windows.first_t[rows] + shift)
        lasts.append(windows.last_t[rows] + shift)
    bytes_i = landmarks.after(contig_origins(contig_i + 1)) - landmarks.before(contig_origins(contig_i) + 1)
    # The paralogues' windows overlap the targets'. Their ends, sorted apart, enclose the same places and do not nest.
    return Jumps(
        first_n=np.sort(np.concatenate(firsts)),
        last_n=np.sort(np.concatenate(lasts)),
        bytes_by_contig=np.bincount(number_i, weights=bytes_i, minlength=len(windows.contigs)),
    )
