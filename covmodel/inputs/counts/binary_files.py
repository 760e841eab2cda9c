"""What the readers of binary formats share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from covmodel.errors import InputError


def starts_with(path: Path, signature: bytes) -> bool:
    """Tell whether a file starts with these bytes. A pipe is left unread, since it can be read only once."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def checksums_of(path: Path) -> dict[str, str]:
    """Return a file's SHA-256, as `Provenance.checksums` holds it."""
    with path.open("rb") as file:
        return {os.fspath(path): hashlib.file_digest(file, "sha256").hexdigest()}


@contextmanager
def refusing_damage(path: Path, format_name: str, faults: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn the exceptions that a library raises on a damaged file into a message for the user."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: this is not a whole {format_name} file ({cause}). Copy or make it again.") from None
