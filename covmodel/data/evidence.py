"""Each cell's count and prediction, on disk. Any sample can be genotyped anywhere from these, without a new fit."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from covmodel.blocks.store import MatrixStore
from covmodel.core.arrays import F32, Array, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, compiled, exp, lanes, log, rows
from covmodel.hmm.emissions import Evidence

# These three are part of the stored format.
ARRAY_TYPES = {"counts": "int32", "log_expected": "int16", "log_dispersion": "int16", "power": "int8"}
# Natural logs are stored in whole steps, of 0.1% for an expected count and 1.6% for a dispersion.
STEPS_PER_LOG = {"log_expected": 1024, "log_dispersion": 64}
NO_COPY = -1  # in place of the power, where a sample has no copy to lose


@Kernel
def _to_log_steps(values_ts: Array, steps_per_log: Array, steps_ts: Array) -> None:
    """Write the log of each value into `steps_ts`, rounded to the nearest step."""
    scale = steps_per_log[0]
    for t in rows(values_ts.shape[0]):
        for s in lanes(values_ts.shape[1]):
            steps = log(values_ts[t, s]) * scale
            steps_ts[t, s] = np.int32(steps + (F32(0.5) if steps > 0 else F32(-0.5)))


@compiled
def _from_log_steps(steps_n: np.ndarray, step: F32, values_n: np.ndarray) -> None:
    """Write the value that each number of steps stands for into `values_n`."""
    for i in range(len(steps_n)):
        values_n[i] = exp(F32(steps_n[i]) * step)


@dataclass(frozen=True)
class EvidenceStore:
    """A Zarr group of arrays of whole numbers, each targets x samples.

    `counts` is negative where a cell is masked. `log_expected` and `log_dispersion` are the model's prediction at two
    copies. `power` is the chance, in percent, that a deletion of the target would be called.
    """

    path: Path

    @classmethod
    def create(
        cls, path: Path, chunk_rows: int, region_t: np.ndarray, ploidy_rs: np.ndarray, tail_s: np.ndarray
    ) -> Self:
        """Make a new folder with the baseline, and with arrays that have no rows written yet."""
        path.mkdir()
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"steps_per_log": STEPS_PER_LOG}}
        (path / "zarr.json").write_text(json.dumps(group))
        for name, dtype in ARRAY_TYPES.items():
            MatrixStore.create(path / name, (len(region_t), len(tail_s)), chunk_rows, dtype)
        np.savez(path / "baseline.npz", region_t=region_t.astype(np.int32), ploidy_rs=ploidy_rs, tail_s=tail_s)
        return cls(path)

    def array(self, name: str) -> MatrixStore:
        """Return one of the arrays in `ARRAY_TYPES`."""
        return self._arrays[name]

    @cached_property
    def _arrays(self) -> dict[str, MatrixStore]:
        return {name: MatrixStore.open(self.path / name) for name in ARRAY_TYPES}

    def baseline(self, name: str) -> np.ndarray:
        """Read `region_t`, `ploidy_rs` or `tail_s`, which say what the samples were called against."""
        with np.load(self.path / "baseline.npz") as arrays:
            return arrays[name]

    def write(self, first_row: int, evidence: Evidence) -> None:
        """Write the counts and predictions of adjacent rows, from any device."""
        self.array("counts").write(first_row, to_host(evidence.counts_ts))
        self._write_logs("log_expected", first_row, evidence.expected_ts)
        self._write_logs("log_dispersion", first_row, evidence.dispersion_ts)

    def _write_logs(self, name: str, first_row: int, values_ts: Array) -> None:
        xp = array_module(values_ts)
        steps_ts = xp.empty(values_ts.shape, np.int16)
        _to_log_steps(values_ts, xp.full(1, STEPS_PER_LOG[name], F32), steps_ts)
        self.array(name).write(first_row, to_host(steps_ts))

    def read(self, rows: np.ndarray, index: Any = slice(None)) -> Evidence:
        """Read the given sorted rows, or only the cells that `index` picks from them."""
        return Evidence(
            counts_ts=self.array("counts").read(rows)[index],
            expected_ts=self._read_logs("log_expected", rows, index),
            dispersion_ts=self._read_logs("log_dispersion", rows, index),
        )

    def _read_logs(self, name: str, rows: np.ndarray, index: Any) -> np.ndarray:
        steps = np.ascontiguousarray(self.array(name).read(rows)[index])
        values = np.empty(steps.shape, F32)
        _from_log_steps(steps.ravel(), F32(1 / STEPS_PER_LOG[name]), values.ravel())
        return values

    def cells(self, row_n: np.ndarray, sample_n: np.ndarray) -> Evidence:
        """Read single cells in any order, one chunk at a time. Return them as evidence of one row."""
        order = np.argsort(row_n, kind="stable")
        chunk_n = row_n[order] // self.array("counts").chunk_rows
        starts, stops = stretches(changes(chunk_n))
        parts = []
        for start, stop in zip(starts, stops, strict=True):
            in_chunk = order[start:stop]
            rows, row_of_cell = np.unique(row_n[in_chunk], return_inverse=True)
            parts.append(self.read(rows, (row_of_cell, sample_n[in_chunk])))
        given_order = np.argsort(order)
        return Evidence.join(parts)[given_order[None]]
