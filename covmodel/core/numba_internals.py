"""Keeps machine code on disk, which Numba's own cache does unsafely. Like `numba_pipeline`, it uses private API.

Numba renews a function's machine code only when the function's own file changes. Here it is renewed when anything
that the function calls or reads does.

Numba also numbers a function's files and lists them in an index. Two jobs that compile it at once for different types
or CPUs can take the same number, and then every later job runs the wrong code. Here a file is named by what it holds.
"""

import hashlib
import pickle
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import numba
import numpy as np

from covmodel.core.code_digest import code_digest
from covmodel.core.files import whole_file
from covmodel.core.precompile import note_missing
from covmodel.errors import DependencyError

TESTED_VERSION = "0.68"


def changed(missing: str) -> DependencyError:
    """Return the error for a part of Numba that is not as it was."""
    return DependencyError.for_private_api("numba", numba.__version__, TESTED_VERSION, missing)


try:
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps
except ImportError as error:
    raise changed(str(error)) from error


def require(owner: Any, *paths: str) -> None:
    """Check that some attributes exist. To replace one that Numba does not read would fail without a sign."""
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError as error:
            raise changed(f"{type(owner).__name__}.{path}") from error


@dataclass(frozen=True)
class _CodeFiles:
    """The files of one function's machine code. Each has a key, which stands for the argument types and the CPU."""

    stem: Path
    dispatcher: Any

    @cached_property
    def stamp(self) -> tuple[str, str, str]:
        """The libraries' versions and the code's digest. It is taken late, when all that the code calls is defined."""
        return numba.__version__, np.__version__, code_digest(self.dispatcher)

    def load(self, key: Any) -> Any:
        """Return the machine code, or None if its file is absent, damaged or stale."""
        with suppress(OSError, EOFError, pickle.UnpicklingError), open(self._path(key), "rb") as file:
            if pickle.load(file) == self.stamp:
                return pickle.load(file)
        return None

    def save(self, key: Any, code: Any) -> None:
        """Write the machine code after its stamp."""
        with whole_file(self._path(key)) as file:
            file.write(pickle.dumps(self.stamp) + dumps(code))

    def _path(self, key: Any) -> Path:
        key_digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(f"{self.stem}.{key_digest}.nbc")


class _Cache(FunctionCache):
    """Numba's cache of one function, with `_CodeFiles` in place of its index."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._function = dispatcher.py_func
        require(self, "cache_path", "_impl.filename_base", "_cache_file.load", "_cache_file.save", "_load_overload")
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _CodeFiles(stem=stem, dispatcher=dispatcher)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load any saved machine code. Numba's own method first loads all that compiling needs, and SciPy too."""
        rtsys.initialize(context)
        code = self._load_overload(signature, context)
        if code is None:
            note_missing(self._function)
        return code

    def save_overload(self, signature: Any, code: Any) -> None:
        """Save the machine code if that is possible. A full disk costs the next job time, and this one nothing."""
        with suppress(OSError):
            super().save_overload(signature, code)


def cached(dispatcher: Any) -> Any:
    """Keep a compiled function's code beside its source, or else in the user's cache folder, or else not at all."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    require(dispatcher, "_cache.save_overload", "targetoptions")
    with suppress(RuntimeError):  # Numba found no folder that can be written
        dispatcher._cache = _Cache(dispatcher)
    return dispatcher
