"""A text file, plain or gzipped, as a stream of whole lines with a checksum."""

import codecs
import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from covmodel.core import limits
from covmodel.errors import InputError

FilePath = str | os.PathLike[str]
CHUNK_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Chunk:
    """Whole lines, each ended by one line feed."""

    data: bytes
    first_line: int
    n_lines: int


class _HashedFile(io.RawIOBase):
    """Hashes as it reads, so that a file is read once and may be a pipe."""

    def __init__(self, file: io.FileIO) -> None:
        self.file, self.sha256, self.position = file, hashlib.sha256(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self.file.readinto(buffer) or 0
        self.sha256.update(memoryview(buffer)[:size])
        self.position += size
        return size


class TextFile:
    def __init__(self, path: FilePath) -> None:
        self.path = os.fspath(path)
        self.chunk_bytes = CHUNK_BYTES
        try:
            self._raw = _HashedFile(io.FileIO(self.path))
        except OSError as error:
            raise InputError(f"{self.path}: cannot be opened ({error.strerror}). Give a readable file.") from None
        self._size = os.fstat(self._raw.file.fileno()).st_size

    def close(self) -> None:
        self._raw.file.close()

    @property
    def checksum(self) -> str:
        """Of the whole file, once `chunks` is exhausted."""
        return self._raw.sha256.hexdigest()

    @property
    def bytes_read(self) -> int:
        return self._raw.position

    @property
    def fraction_read(self) -> float:
        return min(1.0, self._raw.position / self._size) if self._size else 0.0

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def chunks(self) -> Iterator[Chunk]:
        line = 1
        try:
            for data in self._whole_lines():
                if line == 1:
                    data = data.removeprefix(codecs.BOM_UTF8)
                if b"\r" in data:
                    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                if (nul := data.find(b"\0")) >= 0:
                    raise self.error(
                        line + data.count(b"\n", 0, nul),
                        "this is a binary or UTF-16 file, not UTF-8 text. Save the table as CSV or TSV in UTF-8.",
                    )
                if not data.endswith(b"\n"):
                    data += b"\n"
                if data.find(b"\n") > limits.MAX_LINE_BYTES:
                    raise self.error(
                        line, f"the line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes. Split the table."
                    )
                # Unlike bytes.count, this lets other threads run.
                n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                yield Chunk(data, line, n_lines)
                line += n_lines
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise self.error(
                line, f"the gzip data is truncated or corrupt from here on ({error}). Copy or make the file again."
            ) from None
        except OSError as error:
            raise self.error(line, f"reading failed ({error.strerror}). Check the file and its disk.") from None

    def _whole_lines(self) -> Iterator[bytes]:
        file = io.BufferedReader(self._raw)
        stream = igzip.IGzipFile(fileobj=file, mode="rb") if file.peek(2)[:2] == b"\x1f\x8b" else file
        rest = b""
        while len(rest) <= limits.MAX_LINE_BYTES and (block := stream.read(self.chunk_bytes)):
            # A final carriage return may be the first half of a CRLF.
            cut = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if cut:
                yield b"".join((rest, memoryview(block)[:cut]))
                rest = b""
            rest += block[cut:]
        if rest:
            yield rest

    def decode(self, data: bytes, line: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise self.error(line, "this is not UTF-8 text. Save the table as CSV or TSV in UTF-8.") from None
