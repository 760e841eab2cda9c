"""Parse one large table in spans, a task for each.

A span does not know its lines' numbers, so it names no fault. At any, one reader goes through the file, and names it.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from covmodel.blocks.runner import Runner
from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.inputs.counts.binary_files import checksum_of
from covmodel.inputs.counts.matrix import NeedsOneReader, ReadJob
from covmodel.inputs.counts.row_parser import ParsedChunk, RowParser
from covmodel.inputs.targets import with_column
from covmodel.io.named_path import NamedPath
from covmodel.io.table import Table
from covmodel.io.text import Chunk
from covmodel.io.text_span import TextSpan

# By judgement: a task's cost is negligible beside that of the least, and a task holds its span in memory.
MIN_SPAN_BYTES = 2**22
MAX_SPAN_BYTES = 2**26


@dataclass(frozen=True)
class _ParsedSpan:
    """The chunks of a span, whose lines are numbered from `first_line`."""

    chunks: list[ParsedChunk]
    first_line: int
    n_lines: int


@dataclass(frozen=True)
class _SpanReader:
    """What all tasks of one file need."""

    path: NamedPath
    parser: RowParser
    folder: Path
    chunk_bytes: int
    first_row_line: int

    def run(self, span: range | None) -> _ParsedSpan | str | None:
        """Parse a span, or without one, take the file's checksum. Return None at any fault."""
        if not self.path.is_seen():
            return None
        try:
            return checksum_of(self.path) if span is None else self._parse(span)
        except InputError:
            return None

    def _parse(self, span: range) -> _ParsedSpan | None:
        text = TextSpan(self.path, span)
        text.chunk_bytes = self.chunk_bytes
        first_row_line = self.first_row_line if span.start == 0 else text.first_line
        next_line = text.first_line
        chunks = []
        for chunk in text.chunks():
            next_line += chunk.n_lines
            if next_line > limits.MAX_TARGETS:
                return None
            if next_line > first_row_line:
                chunks.append(self.parser.parse(_from_line(chunk, first_row_line), self.folder))
        if next_line < first_row_line:  # the lines above the rows go on in the next span
            return None
        return _ParsedSpan(chunks=chunks, first_line=text.first_line, n_lines=next_line - text.first_line)


def parse_in_spans(table: Table, parser: RowParser, job: ReadJob, runner: Runner) -> tuple[list[ParsedChunk], str]:
    """Return the parsed rows of an open table, and its file's checksum."""
    path = table.file.location
    first_chunk = next(table.chunks, None)
    if first_chunk is None or not isinstance(path, NamedPath):
        raise NeedsOneReader
    reader = _SpanReader(
        path=path,
        parser=parser,
        folder=job.folder,
        chunk_bytes=table.file.chunk_bytes,
        first_row_line=first_chunk.first_line,
    )
    span_bytes = int(np.clip(path.size // runner.n_tasks + 1, MIN_SPAN_BYTES, MAX_SPAN_BYTES))
    spans = [range(start, min(start + span_bytes, path.size)) for start in range(0, path.size, span_bytes)]
    checksum = ""
    chunks = []
    next_line = 1
    # The checksum can only be taken serially, so its task starts first.
    with closing(runner.map(reader.run, [None, *spans])) as results:
        for n_done, result in enumerate(results):
            if result is None or next_line > limits.MAX_TARGETS:
                raise NeedsOneReader
            if isinstance(result, str):
                checksum = result
                continue
            chunks += [_renumbered(chunk, next_line - result.first_line) for chunk in result.chunks]
            next_line += result.n_lines
            job.progress(n_done / len(spans))
    if next_line > limits.MAX_TARGETS:
        raise NeedsOneReader
    return chunks, checksum


def _from_line(chunk: Chunk, line: int) -> Chunk:
    """Return the lines of a chunk from one on."""
    n_skipped = line - chunk.first_line
    if n_skipped <= 0:
        return chunk
    *_, rest = chunk.data.split(b"\n", n_skipped)
    return Chunk(data=rest, first_line=line, n_lines=chunk.n_lines - n_skipped)


def _renumbered(chunk: ParsedChunk, shift: int) -> ParsedChunk:
    return replace(chunk, targets=with_column(chunk.targets, "line", chunk.targets["line"].to_numpy() + shift))
