"""Parts of a text file that can be read apart. The file must be plain or in BGZF, since other gzip has no way in."""

import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from isal import igzip

from covmodel.core import limits
from covmodel.io.text import GZIP_MAGIC, FilePath, Text

# As the SAM specification gives it: a gzip header with any time, flags and system, and the one extra field BC.
_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00", re.DOTALL)
_HEADER_BYTES = 16
_MAX_BLOCK_BYTES = 2**16


def has_spans(path: FilePath) -> bool:
    """Tell whether a regular file is plain or in BGZF."""
    with open(path, "rb") as file:
        start = file.read(_HEADER_BYTES)
    return not start.startswith(GZIP_MAGIC) or bool(_BGZF_HEADER.match(start))


class TextSpan(Text):
    """The lines that follow a line feed within some bytes of a file. The first span also has the first line.

    So spans that cover a file have each of its lines once. A span cannot know how many lines come before it, and
    numbers its own from `first_line`.
    """

    def __init__(self, path: FilePath, span: range) -> None:
        super().__init__(path)
        self._span = span
        if span.start > 0:
            self.first_line = 2  # only line 1 may have a byte-order mark

    def _read_pieces(self) -> Iterator[bytes]:
        with open(self.location, "rb") as file:
            is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
            start = _next_block(file, self._span.start) if is_gzip else self._span.start
            stop = _next_block(file, self._span.stop) if is_gzip else self._span.stop
            file.seek(start)
            # Bytes that only looked like the start of a block would show here as truncated gzip.
            own = _as_text(io.BytesIO(file.read(stop - start)), is_gzip)
            if self._span.start > 0 and not own.readline().endswith(b"\n"):
                return
            while piece := own.read(self.chunk_bytes):
                yield piece
            last_line = _as_text(file, is_gzip).readline(limits.MAX_LINE_BYTES)
            if len(last_line) == limits.MAX_LINE_BYTES:
                raise EOFError("no line feed follows")
            yield last_line


def _as_text(stream: BinaryIO, is_gzip: bool) -> BinaryIO | igzip.IGzipFile:
    return igzip.IGzipFile(fileobj=stream, mode="rb") if is_gzip else stream


def _next_block(file: BinaryIO, offset: int) -> int:
    """Return the offset of the first BGZF block from here on, or the file's size if it ends before one starts."""
    file.seek(offset)
    window = file.read(_MAX_BLOCK_BYTES + _HEADER_BYTES)
    header = _BGZF_HEADER.search(window)
    if header:
        return offset + header.start()
    if len(window) > _MAX_BLOCK_BYTES:
        raise EOFError("no block of BGZF follows")
    return os.fstat(file.fileno()).st_size
