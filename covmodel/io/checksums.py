"""Checksums by which a result knows its own files again. They show accidents and edits, and not forgery."""

import os
import re
from pathlib import Path

from isal import isal_zlib

# The chunks of the evidence are many and large, and each holds its own checksum.
CHUNK = re.compile(r"evidence/(\w+/c\.\d+\.0|alleles/\d+\.npz)")
READ_BYTES = 2**18  # by judgement: it stays in the CPU's cache


def checksum(path: Path) -> str:
    """Return the CRC-32 of a file."""
    crc = 0
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(READ_BYTES):
            crc = isal_zlib.crc32(piece, crc)
    return f"{crc:08x}"


def entries(folder: Path) -> dict[str, Path]:
    """Return all files and folders within a folder, at any depth, by their paths from it."""
    return {name: folder / name for name in _names(folder)}


def checked_files(folder: Path) -> dict[str, Path]:
    """Return the files of a result whose checksums it lists, which is all but the chunks."""
    paths = {name: folder / name for name in _names(folder) if not CHUNK.fullmatch(name)}
    return {name: path for name, path in paths.items() if path.is_file()}


def _names(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder):
        above = Path(parent).relative_to(folder).parts
        names += [(*above, name) for name in folders + files]
    return ["/".join(parts) for parts in sorted(names)]
