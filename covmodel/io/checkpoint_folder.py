"""The names in a checkpoint's folder. Nothing else there is ever deleted."""

import shutil
from contextlib import suppress
from pathlib import Path

from covmodel.core.files import UNFINISHED
from covmodel.errors import CovmodelError

HEAD, STATES = "checkpoint.npz", "states-*"


def _own(folder: Path) -> list[Path]:
    return [path for pattern in (HEAD, STATES, UNFINISHED) for path in folder.glob(pattern)]


def check_checkpoint_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and set(folder.iterdir()) == set(_own(folder))):
        raise CovmodelError(f"{folder} is where this run keeps its checkpoint, and holds something else. Move it.")


def remove_checkpoint(folder: Path) -> None:
    """The head goes first, so that what an interruption leaves is no checkpoint."""
    for path in _own(folder):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
    with suppress(OSError):
        folder.rmdir()
