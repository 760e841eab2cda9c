"""Checksums by which a result knows its own files again. They show accidents and edits, and not forgery."""

import re
import zlib
from pathlib import Path

# The chunks of the evidence are many and large, and each holds its own checksum.
CHUNK = re.compile(r"evidence/\w+/c\.\d+\.0")
READ_BYTES = 2**20


def checksum(path: Path) -> str:
    """Return the CRC-32 of a file."""
    crc = 0
    with open(path, "rb") as file:
        while piece := file.read(READ_BYTES):
            crc = zlib.crc32(piece, crc)
    return f"{crc:08x}"


def entries(folder: Path) -> dict[str, Path]:
    """Return all files and folders within a folder, at any depth, by their paths from it."""
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}


def list_checksums(folder: Path) -> dict[str, str]:
    """Return the checksum of each file of a result, but for the chunks."""
    return {
        name: checksum(path) for name, path in entries(folder).items() if not CHUNK.fullmatch(name) and path.is_file()
    }
