"""Machine code on disk, shared safely by jobs that start at once.

Numba numbers a function's files and lists them in an index. Two jobs that compile it for different types or CPUs
can take the same number, and then every later job runs the wrong code. Here a file is named by what it holds.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from covmodel.core.code_digest import code_digest
from covmodel.core.files import whole_file


@dataclass(frozen=True)
class _Files:
    stem: Path
    function: Callable[..., Any]

    @cached_property
    def stamp(self) -> tuple[str, str]:
        """The compiler's version, and all the source that it reads. Numba alone looks at one file."""
        return numba.__version__, code_digest(self.function)

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError), open(self._path(key), "rb") as file:
            if pickle.load(file) == self.stamp:
                return pickle.load(file)
        return None

    def save(self, key: Any, code: Any) -> None:
        with whole_file(self._path(key)) as file:
            file.write(pickle.dumps(self.stamp) + dumps(code))

    def _path(self, key: Any) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), function)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk costs the next job time, and this one nothing
            super().save_overload(signature, code)


def cached(dispatcher: Any) -> Any:
    """Keep a compiled function's code beside its source, or else in the user's cache folder, or else not at all."""
    with suppress(RuntimeError):  # no folder can be written
        dispatcher._cache = _Cache(dispatcher.__wrapped__)
    return dispatcher
