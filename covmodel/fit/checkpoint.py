"""Saves a fit's state now and then, so that another driver can go on with it and reach the same result.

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

from covmodel.blocks.cluster.workers import source_version
from covmodel.core.log import get_logger
from covmodel.errors import CovmodelError
from covmodel.fit.block_state import BlockState, SharedParams
from covmodel.fit.blockset import States
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState, Position, Sweep
from covmodel.io.checkpoint_folder import HEAD, STATES, check_checkpoint_folder
from covmodel.io.records import Record, read_record, write_record

logger = get_logger(__name__)


@dataclass(frozen=True)
class _Summary:
    """The part of the driver's file that every version can read."""

    text: str  # JSON


@dataclass(frozen=True)
class _Head(_Summary):
    """The driver's file."""

    shared: SharedParams
    noise_s: np.ndarray
    set_aside_s: np.ndarray


class Checkpoint:
    """A folder that holds the latest state of one fit. `identify` gives all that decides the fit's result."""

    def __init__(
        self, folder: str | os.PathLike[str], interval_seconds: float, identify: Callable[[], dict[str, Any]]
    ) -> None:
        self.folder = Path(folder).absolute()
        self._interval = interval_seconds
        self._identify = identify
        self._saved_at = time.monotonic()
        self._resumed_from = ""  # Dask reads these states again if it loses a worker, so they must stay
        check_checkpoint_folder(self.folder)

    def block_sizes(self) -> dict[int, int]:
        """Return how the saved fit cut its blocks, if there is one. One of other inputs or options is refused."""
        summary = self._summary()
        return dict(summary["block_sizes"]) if summary else {}

    def restore(self, problem: Problem) -> FitState | None:
        """Return the saved state, if there is one."""
        summary = self._summary()
        if summary is None:
            return None
        head = _read(self.folder / HEAD, _Head, self.folder)
        self._resumed_from = summary["states"]

        def read_states(name: str) -> States:
            paths = [self.folder / self._resumed_from / f"{name}-{i}.npz" for i in range(summary["blocks"][name])]
            return problem.pool.map(_read_state, paths, folder=self.folder)

        logger.info("Going on from the checkpoint after sweep %d.", len(summary["trace"]))
        return FitState(
            position=Position(**summary["position"]),
            shared=head.shared,
            learning_states=read_states("learning"),
            all_states=read_states("all"),
            noise_s=head.noise_s,
            set_aside_s=head.set_aside_s,
            trace=tuple(Sweep(**sweep) for sweep in summary["trace"]),
        )

    def save_if_due(self, problem: Problem, state: FitState) -> None:
        """Save the state, unless one was saved less than the interval ago."""
        if time.monotonic() - self._saved_at < self._interval:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it describes patients' samples
        current = self.folder / STATES.replace("*", uuid4().hex)
        current.mkdir()
        block_states = {"learning": state.learning_states, "all": state.all_states}
        problem.pool.gather(
            problem.pool.submit(_write_state, current / f"{name}-{i}.npz", block_state)
            for name, states in block_states.items()
            for i, block_state in enumerate(states)
        )
        summary = {
            "identity": self._identity(),
            "states": current.name,
            "blocks": {name: len(states) for name, states in block_states.items()},
            "block_sizes": list(problem.loader.sizes.items()),
            "position": asdict(state.position),
            "trace": [asdict(sweep) for sweep in state.trace],
        }
        head = _Head(
            text=json.dumps(summary), shared=state.shared, noise_s=state.noise_s, set_aside_s=state.set_aside_s
        )
        write_record(self.folder / HEAD, head)
        for earlier in self.folder.glob(STATES):
            if earlier.name not in (current.name, self._resumed_from):
                shutil.rmtree(earlier, ignore_errors=True)
        self._saved_at = time.monotonic()
        logger.info("Saved a checkpoint.")

    def _summary(self) -> dict[str, Any] | None:
        if not (self.folder / HEAD).exists():
            return None
        summary = json.loads(_read(self.folder / HEAD, _Summary, self.folder).text)
        differing = [name for name, value in self._identity().items() if summary["identity"].get(name) != value]
        if differing:
            raise CovmodelError(
                f"The checkpoint {self.folder} is of another run: these differ: {', '.join(differing)}. "
                "Give the same inputs and options as then, or delete that folder to start afresh."
            )
        return summary

    def _identity(self) -> dict[str, Any]:
        return self._identify() | {"the version of covmodel": source_version()}


def _write_state(path: Path, state: BlockState) -> None:
    write_record(path, state.on_host())


def _read_state(path: Path, folder: Path) -> BlockState:
    return _read(path, BlockState, folder)


def _read(path: Path, kind: type[Record], folder: Path) -> Record:
    try:
        return read_record(path, kind)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise CovmodelError(f"The checkpoint {folder} is damaged ({error}). Delete it to start afresh.") from None
