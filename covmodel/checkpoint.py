"""Saves a fit now and then, so that another driver can go on with it and reach the same result.

Workers write their blocks' states into a new folder. One rename of the driver's file then makes that folder current.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from covmodel.blocks.workers import edition
from covmodel.errors import CovmodelError
from covmodel.fitting import Fit, Sweep
from covmodel.io.checkpoint_folder import HEAD, STATES, check_checkpoint_folder
from covmodel.io.records import Record, read_record, write_record
from covmodel.state import BlockState, Shared

CARRIED = ("starts", "sweeps", "full_passes", "change")


@dataclass(frozen=True)
class Head:
    text: str  # JSON
    shared: Shared
    noise_s: np.ndarray
    set_aside_s: np.ndarray


@dataclass(frozen=True)
class _Text:
    """The part of a head that every version can read."""

    text: str


class Checkpoint:
    def __init__(
        self, folder: str | os.PathLike[str], interval_seconds: float, identify: Callable[[], dict[str, Any]]
    ) -> None:
        self.folder, self._interval = Path(folder).absolute(), interval_seconds
        self._identify, self._saved_at = identify, time.monotonic()
        self._resumed = ""  # Dask reads these states again if it loses a worker, so they must stay
        check_checkpoint_folder(self.folder)

    def find(self) -> dict[str, Any] | None:
        """What was saved, if anything. A checkpoint of other inputs or options is refused."""
        if not (self.folder / HEAD).exists():
            return None
        saved = json.loads(_read(self.folder / HEAD, _Text, self.folder).text)
        if differing := [name for name, value in self._identity().items() if saved["identity"].get(name) != value]:
            raise CovmodelError(
                f"The checkpoint {self.folder} is of another run: these differ: {', '.join(differing)}. "
                "Give the same inputs and options as then, or delete that folder to start afresh."
            )
        return saved

    def restore(self, fit: Fit, saved: dict[str, Any]) -> None:
        head, self._resumed = _read(self.folder / HEAD, Head, self.folder), saved["states"]
        fit.shared, fit.noise_s, fit.set_aside_s = head.shared, head.noise_s, head.set_aside_s
        fit.trace = [Sweep(**sweep) for sweep in saved["trace"]]
        for name in CARRIED:
            setattr(fit, name, saved[name])
        for name, blocks in fit.block_sets().items():
            paths = [self.folder / self._resumed / f"{name}-{i}.npz" for i in range(len(blocks.rows))]
            blocks.states = fit.pool.map(_read_state, paths, folder=self.folder)

    def save_if_due(self, fit: Fit) -> None:
        if time.monotonic() - self._saved_at < self._interval:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it describes patients' samples
        states = self.folder / STATES.replace("*", uuid4().hex)
        states.mkdir()
        fit.pool.gather(
            fit.pool.submit(_write_state, states / f"{name}-{i}.npz", state)
            for name, blocks in fit.block_sets().items()
            for i, state in enumerate(blocks.states)
        )
        saved = {
            "identity": self._identity(),
            "states": states.name,
            "block_sizes": list(fit.loader.sizes.items()),
            "trace": [asdict(sweep) for sweep in fit.trace],
            **{name: getattr(fit, name) for name in CARRIED},
        }
        write_record(self.folder / HEAD, Head(json.dumps(saved), fit.shared, fit.noise_s, fit.set_aside_s))
        for earlier in self.folder.glob(STATES):
            if earlier.name not in (states.name, self._resumed):
                shutil.rmtree(earlier, ignore_errors=True)
        self._saved_at = time.monotonic()

    def _identity(self) -> dict[str, Any]:
        return self._identify() | {"the version of covmodel": edition()}


def _write_state(path: Path, state: BlockState) -> None:
    write_record(path, state.on_host())


def _read_state(path: Path, folder: Path) -> BlockState:
    return _read(path, BlockState, folder)


def _read(path: Path, kind: type[Record], folder: Path) -> Record:
    try:
        return read_record(path, kind)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise CovmodelError(f"The checkpoint {folder} is damaged ({error}). Delete it to start afresh.") from None
