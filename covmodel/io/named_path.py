"""The path of an input, in a form that can be sent to a worker with another current folder, or on another host."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class NamedPath:
    """A path that opens by its absolute form, and prints as the user gave it."""

    name: str
    absolute: str
    stamp: tuple[int, int] | None  # the size and the time of the last change, or None for a pipe or a missing file

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Self:
        """Return the path as this process sees it."""
        name = os.fspath(path)
        absolute = os.fspath(Path(name).absolute())
        return cls(name=name, absolute=absolute, stamp=_stamp(absolute))

    @property
    def size(self) -> int:
        """The size in bytes, or 0 if it is unknown."""
        return self.stamp[0] if self.stamp else 0

    def is_seen(self) -> bool:
        """Tell whether this process can read the same file. Another host may have its own under that path."""
        return self.stamp is not None and _stamp(self.absolute) == self.stamp and os.access(self.absolute, os.R_OK)

    def __fspath__(self) -> str:
        return self.absolute

    def __str__(self) -> str:
        return self.name


def name_of(path: str | os.PathLike[str]) -> str:
    """Return any path as messages show it."""
    return path.name if isinstance(path, NamedPath) else os.fspath(path)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        return None
    return status.st_size, status.st_mtime_ns
