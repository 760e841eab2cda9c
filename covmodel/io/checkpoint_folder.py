"""The names in a checkpoint's folder. Nothing else there is ever deleted."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from covmodel.core.files import UNFINISHED
from covmodel.errors import CovmodelError

HEAD = "checkpoint.npz"  # a folder holds a checkpoint if, and only if, it has this file
STATES = "states-*"  # the folders of the blocks' states
_OWN_STATES = re.compile(STATES.replace("*", "[0-9a-f]{32}"))


def check_checkpoint_folder(folder: Path) -> None:
    """Refuse a place for a checkpoint that holds anything which covmodel did not write."""
    if not folder.exists():
        return
    if not folder.is_dir() or set(folder.iterdir()) != set(_own_paths(folder)):
        raise CovmodelError(f"{folder} is where this run keeps its checkpoint, and holds something else. Move it.")


def remove_checkpoint(folder: Path) -> None:
    """Delete a checkpoint's files, and its folder if that leaves it empty."""
    for path in _own_paths(folder):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _own_paths(folder: Path) -> list[Path]:
    """List what a checkpoint wrote. The head comes first, so that a removal that is cut short leaves no checkpoint."""
    states = [path for path in folder.glob(STATES) if _OWN_STATES.fullmatch(path.name)]
    return [*folder.glob(HEAD), *states, *folder.glob(UNFINISHED)]
