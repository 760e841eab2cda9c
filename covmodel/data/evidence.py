"""Each cell's count and prediction, on disk. Any sample can be genotyped anywhere from these, without a new fit."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.blocks.store import MatrixStore
from covmodel.core.arrays import F32, Array, changes, stretches
from covmodel.core.device import array_module, to_device, to_host
from covmodel.core.kernels import Kernel, exp, lanes, log
from covmodel.data.allele_store import AlleleStore
from covmodel.data.no_calls import NoCalls
from covmodel.errors import InputError
from covmodel.hmm.emissions import CellEvidence, Evidence
from covmodel.io.records import read_record, write_record

# These three are part of the stored format.
ARRAY_TYPES = {"counts": "int32", "log_expected": "int16", "log_dispersion": "int16", "power": "int8"}
# Natural logs are stored in whole steps, of 0.1% for an expected count and 1.6% for a dispersion.
STEPS_PER_LOG = {"log_expected": 1024, "log_dispersion": 64}
NO_COPY = -1  # in place of the power, where a sample has no copy to lose
# Logs are rounded to this many steps, and the two bits that are then always 0 take no room. Measured: a genotype's
# quality moves by 0.7% in the root mean square, and one genotype in 4,000 crosses the least quality.
ROUNDED_STEPS = 4
# Measured: these keep a cell within 4.3 bytes. Counts would save the least by a shuffle of bits, which is slower.
SHUFFLES = {"counts": "shuffle", "log_expected": "bitshuffle", "log_dispersion": "bitshuffle", "power": "bitshuffle"}
ALLELES_NAME = "alleles"
BASELINE_NAME = "baseline.npz"
LEAKS_NAME = "leaks.npz"
NO_CALLS_NAME = "no_calls.npz"
WAVES_NAME = "waves.npz"


@Kernel
def _to_log_steps(values_n: Array, steps_per_log: F32, steps_n: Array) -> None:
    """Write the log of each value into `steps_n`, as the nearest multiple of ROUNDED_STEPS."""
    scale = steps_per_log / F32(ROUNDED_STEPS)
    for n in lanes(len(values_n)):
        steps_n[n] = np.int32(np.floor(log(values_n[n]) * scale + F32(0.5)) * F32(ROUNDED_STEPS))


@Kernel
def _from_log_steps(steps_n: Array, step: F32, values_n: Array) -> None:
    """Write the value that each number of steps stands for into `values_n`."""
    for n in lanes(len(steps_n)):
        values_n[n] = exp(F32(steps_n[n]) * step)


@dataclass(frozen=True)
class _Leaks:
    """The leak of each stretch of targets that have the same one."""

    first_j: np.ndarray
    leak_j: np.ndarray

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self.leak_j[np.searchsorted(self.first_j, rows, side="right") - 1]


@dataclass(frozen=True)
class EvidenceStore:
    """A Zarr group of arrays of whole numbers, each targets x samples.

    `counts` is negative where a cell is masked. `log_expected` and `log_dispersion` are the model's prediction at two
    copies. `power` is the chance, in percent, that a deletion of the target would be called.
    """

    path: Path
    written_at: int | None = None  # tells a saved result's evidence from that of a run which has replaced it

    @classmethod
    def open(cls, path: Path) -> Self:
        """Return the evidence of a saved result."""
        return cls(path=path, written_at=(path / BASELINE_NAME).stat().st_mtime_ns)

    @classmethod
    def create(
        cls, path: Path, chunk_rows: int, region_t: np.ndarray, ploidy_rs: np.ndarray, tail_s: np.ndarray
    ) -> Self:
        """Make a new folder with the baseline, and with arrays that have no rows written yet."""
        path.mkdir()
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"steps_per_log": STEPS_PER_LOG}}
        (path / "zarr.json").write_text(json.dumps(group))
        shape = (len(region_t), len(tail_s))
        for name, dtype in ARRAY_TYPES.items():
            MatrixStore.create_tiled(path / name, shape, chunk_rows, dtype=dtype, shuffle=SHUFFLES[name])
        np.savez(path / BASELINE_NAME, region_t=region_t.astype(np.int32), ploidy_rs=ploidy_rs, tail_s=tail_s)
        return cls(path)

    def require_same(self) -> None:
        """Refuse to read on from a folder that has been replaced, since its columns may be other patients."""
        if self.written_at is None:
            return
        baseline = self.path / BASELINE_NAME
        if not baseline.exists() or baseline.stat().st_mtime_ns != self.written_at:
            raise InputError(f"{self.path.parent} was replaced or moved while it was in use. Open it again.")

    def array(self, name: str) -> MatrixStore:
        """Return one of the arrays in `ARRAY_TYPES`."""
        self.require_same()
        return self._arrays[name]

    @cached_property
    def _arrays(self) -> dict[str, MatrixStore]:
        return {name: MatrixStore.open(self.path / name) for name in ARRAY_TYPES}

    def baseline(self, name: str) -> np.ndarray:
        """Read `region_t`, `ploidy_rs` or `tail_s`, which say what the samples were called against."""
        self.require_same()
        with np.load(self.path / BASELINE_NAME) as arrays:
            return arrays[name]

    def own_files(self) -> list[Path]:
        """Return the files that a copy of the folder must have. A user's files among them would pass for covmodel's."""
        names = ("zarr.json", BASELINE_NAME, LEAKS_NAME, NO_CALLS_NAME, WAVES_NAME)
        files = [self.path / name for name in names if (self.path / name).exists()]  # format 1 lacks the last three
        for name in ARRAY_TYPES:
            files += [self.path / name / "zarr.json", *(self.path / name).glob("c.*.0")]
        return [*files, *(self.path / ALLELES_NAME).glob("[0-9]*.npz")]

    def write(self, first_row: int, evidence: Evidence) -> None:
        """Write the counts and predictions of adjacent rows, from any device."""
        self.array("counts").write(first_row, to_host(evidence.counts_ts))
        self._write_logs("log_expected", first_row, evidence.expected_ts)
        self._write_logs("log_dispersion", first_row, evidence.dispersion_ts)

    def _write_logs(self, name: str, first_row: int, values_ts: Array) -> None:
        steps_ts = array_module(values_ts).empty(values_ts.shape, np.int16)
        _to_log_steps(values_ts.ravel(), F32(STEPS_PER_LOG[name]), steps_ts.ravel())
        self.array(name).write(first_row, to_host(steps_ts))

    def read(self, rows: np.ndarray, columns: np.ndarray | None = None, device: str = "cpu") -> Evidence:
        """Read some sorted rows onto a device, in some sorted columns or else all."""

        def stored(name: str) -> Array:
            return to_device(self.array(name).read(rows, columns), device)

        return Evidence(
            counts_ts=stored("counts"),
            expected_ts=_from_logs("log_expected", stored("log_expected")),
            dispersion_ts=_from_logs("log_dispersion", stored("log_dispersion")),
            leak_t=to_device(self._leaks.at(rows), device),
        )

    def cells(self, row_n: np.ndarray, sample_n: np.ndarray) -> CellEvidence:
        """Read single cells in any order. Only the tiles that hold one are decoded, each once."""
        counts = self.array("counts")
        stored_n = {name: np.empty(len(row_n), dtype) for name, dtype in ARRAY_TYPES.items() if name != "power"}
        group_n = row_n // counts.chunk_rows * np.int64(counts.shape[1]) + sample_n // counts.tile_samples
        order = np.argsort(group_n, kind="stable")
        for start, stop in zip(*stretches(changes(group_n[order])), strict=True):
            own = order[start:stop]
            rows, row_of_cell = _distinct(row_n[own])
            first_column = sample_n[own].min()
            columns = np.arange(first_column, sample_n[own].max() + 1)
            place_of_cell = row_of_cell * len(columns) + sample_n[own] - first_column
            for name, values_n in stored_n.items():
                values_n[own] = self.array(name).read(rows, columns).take(place_of_cell)
        return CellEvidence(
            count_n=stored_n["counts"],
            expected_n=_from_logs("log_expected", stored_n["log_expected"]),
            dispersion_n=_from_logs("log_dispersion", stored_n["log_dispersion"]),
            leak_n=self._leaks.at(row_n),
        )

    def read_power(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Read the power of some sorted rows, in some sorted columns or else all. It is in percent, 0 in a no-call."""
        power = self.array("power")
        percent_ts = power.read(rows, columns)
        is_forbidden_ts = self.no_calls.cells(rows, np.arange(power.shape[1]) if columns is None else columns)
        percent_ts[is_forbidden_ts & (percent_ts != NO_COPY)] = 0
        return percent_ts

    def write_leaks(self, leak_t: np.ndarray) -> None:
        """Write each target's leak. That must be done before any evidence is read."""
        first, _ = stretches(changes(leak_t))
        write_record(self.path / LEAKS_NAME, _Leaks(first_j=first, leak_j=leak_t[first]))

    def write_no_calls(self, no_calls: NoCalls) -> None:
        """Write the no-calls. That must be done before any genotype or power is read."""
        write_record(self.path / NO_CALLS_NAME, no_calls)

    @cached_property
    def no_calls(self) -> NoCalls:
        """Where samples cannot be called. A result of format 1 has none."""
        self.require_same()
        path = self.path / NO_CALLS_NAME
        return read_record(path, NoCalls) if path.exists() else NoCalls.none()

    @property
    def alleles(self) -> AlleleStore | None:
        """The small variants on the targets, if the run had any."""
        self.require_same()
        return AlleleStore(self.path / ALLELES_NAME) if (self.path / ALLELES_NAME).is_dir() else None

    @cached_property
    def _leaks(self) -> _Leaks:
        path = self.path / LEAKS_NAME
        if not path.exists():  # in a result of format 1
            return _Leaks(first_j=np.zeros(1, np.int64), leak_j=np.zeros(1, F32))
        return read_record(path, _Leaks)


def _from_logs(name: str, steps: Array) -> Array:
    """Return the values that the steps of one of the arrays stand for."""
    values = array_module(steps).empty(steps.shape, F32)
    _from_log_steps(steps.ravel(), F32(1 / STEPS_PER_LOG[name]), values.ravel())
    return values


def _distinct(row_n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct rows of some cells in one chunk, and each cell's position in those, without a sort."""
    first_row = row_n.min()
    is_used_t = np.bincount(row_n - first_row) > 0
    return first_row + np.flatnonzero(is_used_t), (np.cumsum(is_used_t) - 1)[row_n - first_row]
