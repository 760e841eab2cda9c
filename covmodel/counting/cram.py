"""Read spans of a CRAM file, a container at a time."""

from covmodel.counting.containers import UNPLACED, Containers, all_have_bases, count_records
from covmodel.counting.htslib import CramDecoder
from covmodel.counting.spans import Extent, ReadTaker, Span


class CramReader:
    """An open CRAM file. A span must begin where a container does, or at 0."""

    def __init__(self, containers: Containers, decoder: CramDecoder, needs_read_group: bool) -> None:
        self._containers = containers
        self._decoder = decoder
        self._needs_read_group = needs_read_group

    def read(self, span: Span, take: ReadTaker) -> Extent:
        """Give the mapped reads of a span to `take`."""
        content = self._decoder.block_content
        for container in self._containers.between(span.start, span.stop):
            blocks = self._containers.blocks(container)
            n_records = 0 if container.contig == UNPLACED else count_records(blocks, content)
            if not n_records:
                continue
            has_bases = all_have_bases(blocks, content)
            read_n = self._decoder.reads(container.offset, n_records, has_bases, self._needs_read_group)
            if not len(read_n):
                continue
            take(read_n)
            if read_n[-1]["first"] > span.until:
                return Extent(n_bytes=container.stop - span.start, is_whole=container.stop == span.stop)
        return Extent(n_bytes=span.stop - span.start, is_whole=True)
