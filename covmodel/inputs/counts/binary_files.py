"""What the readers of binary formats share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

from covmodel.errors import InputError
from covmodel.io.text import FilePath


def starts_with(path: FilePath, signature: bytes) -> bool:
    """Tell whether a file starts with these bytes. A pipe is left unread, since it can be read only once."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(signature)) == signature


def checksum_of(path: FilePath) -> str:
    """Return a file's SHA-256."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def refusing_damage(path: FilePath, format_name: str, faults: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn the exceptions that a library raises on a damaged file into a message for the user."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: this is not a whole {format_name} file ({cause}). Copy or make it again.") from None
