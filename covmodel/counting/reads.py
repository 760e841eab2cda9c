"""Stream the mapped reads of some spans of a file as arrays, and keep a record of what was seen."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from covmodel.counting.bam import BamReader
from covmodel.counting.bgzf import DamagedFileError
from covmodel.counting.containers import Containers
from covmodel.counting.header import AlignmentFile, damage_error
from covmodel.counting.spans import ReadTaker, Span, SpanReader
from covmodel.errors import InputError


@dataclass
class Stretch:
    """What was read of one span. It has no places if it had no mapped read."""

    first_place: int = 0  # where its first read begins
    last_place: int = 0  # where its last read begins
    n_reads: int = 0
    n_bytes: int = 0
    is_whole: bool = False


def read_spans(file: AlignmentFile, spans: Iterable[Span], difference_i: np.ndarray, take: ReadTaker) -> list[Stretch]:
    """Give the mapped reads of the spans to `take`, and return what was read of each. Refuse an unsorted span.

    The reads vote at `difference_i`, which is of `decode.DIFFERENCE`.
    """
    try:
        with ExitStack() as stack:
            reader = _open_reader(file, difference_i, stack)
            return [_read_span(file, reader, span, take) for span in spans]
    except DamagedFileError as error:
        raise damage_error(file.path, error) from None


def _open_reader(file: AlignmentFile, difference_i: np.ndarray, stack: ExitStack) -> SpanReader:
    opened = stack.enter_context(file.location.open("rb"))
    if not file.is_cram:
        return BamReader(opened, file.has_read_groups, difference_i)

    # BAM files need not wait for pysam.
    from covmodel.counting.cram import CramReader
    from covmodel.counting.htslib import CramDecoder

    decoder = CramDecoder(file.location, file.reference, difference_i, stack)
    return CramReader(Containers(opened, file.stamp.size), decoder, file.has_read_groups)


def _read_span(file: AlignmentFile, reader: SpanReader, span: Span, take: ReadTaker) -> Stretch:
    stretch = Stretch()

    def note_and_take(read_n: np.ndarray) -> None:
        place_n = read_n["first"]
        if place_n[0] < stretch.last_place or (place_n[1:] < place_n[:-1]).any():
            raise InputError(f"{file.path}: its reads are not sorted by position. Sort it with `samtools sort`.")
        stretch.first_place = stretch.first_place or int(place_n[0])
        stretch.last_place = int(place_n[-1])
        stretch.n_reads += len(read_n)
        take(read_n)

    stretch.n_bytes, stretch.is_whole = reader.read(span, note_and_take)
    return stretch
