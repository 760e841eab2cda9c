"""A text file, plain or gzipped, as a stream of whole lines with a checksum."""

import codecs
import hashlib
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.io.named_path import name_of

FilePath = str | os.PathLike[str]

GZIP_MAGIC = b"\x1f\x8b"  # the first bytes of any gzip file (RFC 1952)
CHUNK_BYTES = 2 * 2**20  # by judgement: Python's cost for a chunk is negligible, and many chunks fit in memory


@dataclass(frozen=True)
class Chunk:
    """Whole lines, each ended by one line feed."""

    data: bytes
    first_line: int  # its number in the file, from 1
    n_lines: int


class _HashedFile(io.RawIOBase):
    """A file that is hashed as it is read, so that it is read once and may be a pipe."""

    def __init__(self, file: io.FileIO) -> None:
        self.file = file
        self.sha256 = hashlib.sha256()
        self.position = 0

    def readable(self) -> bool:
        """Tell `io` that this stream can be read."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Read into a buffer, hash what came, and return its size."""
        size = self.file.readinto(buffer) or 0
        self.sha256.update(memoryview(buffer)[:size])
        self.position += size
        return size


class Text(ABC):
    """UTF-8 text that is read once, in chunks of about `chunk_bytes`. A reader may change that on the way."""

    def __init__(self, path: FilePath) -> None:
        self.location = path
        self.path = name_of(path)
        self.chunk_bytes = CHUNK_BYTES
        self.first_line = 1

    def error(self, line: int, message: str) -> InputError:
        """Return an error that names this file and a line of it."""
        return line_error(self.path, line, message)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the file's lines, decompressed, and with a line feed in place of any other line ending."""
        line = self.first_line
        try:
            for data in self._whole_lines():
                chunk = self._make_chunk(data, line)
                yield chunk
                line += chunk.n_lines
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise self.error(
                line, f"the gzip data is truncated or corrupt from here on ({error}). Copy or make the file again."
            ) from None
        except OSError as error:
            raise self.error(line, f"reading failed ({error.strerror}). Check the file and its disk.") from None

    @abstractmethod
    def _read_pieces(self) -> Iterator[bytes]:
        """Yield the text's bytes, decompressed and cut anywhere."""

    def _whole_lines(self) -> Iterator[bytes]:
        """Yield the text's bytes, cut at the ends of lines. A line that is past the limit is the last."""
        unfinished_line = b""
        for piece in self._read_pieces():
            cut = _end_of_last_line(piece)
            if cut:
                yield b"".join((unfinished_line, memoryview(piece)[:cut]))
                unfinished_line = b""
            unfinished_line += piece[cut:]
            if len(unfinished_line) > limits.MAX_LINE_BYTES:
                break
        if unfinished_line:
            yield unfinished_line

    def _make_chunk(self, data: bytes, first_line: int) -> Chunk:
        """Check that some lines are text, and end each with one line feed."""
        if first_line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        first_nul = data.find(b"\0")
        if first_nul >= 0:
            raise self.error(
                first_line + data.count(b"\n", 0, first_nul),
                "this is a binary or UTF-16 file, not UTF-8 text. Save the table as CSV or TSV in UTF-8.",
            )
        if not data.endswith(b"\n"):
            data += b"\n"
        if data.find(b"\n") > limits.MAX_LINE_BYTES:
            raise self.error(
                first_line, f"the line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes. Split the table."
            )
        # Unlike bytes.count, this lets other threads run.
        n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        return Chunk(data=data, first_line=first_line, n_lines=n_lines)


class TextFile(Text):
    """A whole file, which may be a pipe."""

    def __init__(self, path: FilePath) -> None:
        super().__init__(path)
        try:
            self._raw = _HashedFile(io.FileIO(path))
        except OSError as error:
            raise InputError(f"{self.path}: cannot be opened ({error.strerror}). Give a readable file.") from None
        self._size = os.fstat(self._raw.file.fileno()).st_size

    def close(self) -> None:
        """Close the file."""
        self._raw.file.close()

    @property
    def checksum(self) -> str:
        """The SHA-256 of the bytes read so far, which is the file's once `chunks` is exhausted."""
        return self._raw.sha256.hexdigest()

    @property
    def bytes_read(self) -> int:
        """The number of bytes read so far, before any decompression."""
        return self._raw.position

    @property
    def fraction_read(self) -> float:
        """The share of the file that has been read, or 0 if its size is unknown, as a pipe's is."""
        if not self._size:
            return 0.0
        return min(1.0, self.bytes_read / self._size)

    def _read_pieces(self) -> Iterator[bytes]:
        file = io.BufferedReader(self._raw)
        is_gzip = file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        stream = igzip.IGzipFile(fileobj=file, mode="rb") if is_gzip else file
        while piece := stream.read(self.chunk_bytes):
            yield piece


def line_error(name: str, line: int, message: str) -> InputError:
    """Return an error that names a file and a line of it."""
    return InputError(f"{name}, line {line}: {message}")


def decode_line(name: str, data: bytes, line: int) -> str:
    """Return some bytes of a file's line as text."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise line_error(name, line, "this is not UTF-8 text. Save the table as CSV or TSV in UTF-8.") from None


def _end_of_last_line(piece: bytes) -> int:
    """Return the offset just after the last line ending, or 0 if there is none."""
    last = piece.rfind(b"\n")
    if last < 0:
        # A carriage return at the very end may be the first half of a CRLF.
        last = piece.rfind(b"\r", 0, -1)
    return last + 1
