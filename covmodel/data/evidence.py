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

ARRAYS = {"counts": "int32", "log_expected": "int16", "log_dispersion": "int16", "power": "int8"}
STEPS_PER_LOG = {"log_expected": 1024, "log_dispersion": 64}
NO_COPY = -1  # in place of the power, where a sample has no copy to lose


@Kernel
def _quantize(values_ts: Array, steps_per_log: Array, steps_ts: Array) -> None:
    scale = steps_per_log[0]
    for t in rows(values_ts.shape[0]):
        for s in lanes(values_ts.shape[1]):
            steps = log(values_ts[t, s]) * scale
            steps_ts[t, s] = np.int32(steps + (F32(0.5) if steps > 0 else F32(-0.5)))


@compiled
def _expand(steps_n: np.ndarray, step: F32, values_n: np.ndarray) -> None:
    for i in range(len(steps_n)):
        values_n[i] = exp(F32(steps_n[i]) * step)


@dataclass(frozen=True)
class EvidenceStore:
    """A Zarr group of targets x samples arrays of whole numbers."""

    path: Path

    @classmethod
    def create(
        cls, path: Path, chunk_rows: int, region_t: np.ndarray, ploidy_rs: np.ndarray, tail_s: np.ndarray
    ) -> Self:
        path.mkdir()
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"steps_per_log": STEPS_PER_LOG}}
        (path / "zarr.json").write_text(json.dumps(group))
        for name, dtype in ARRAYS.items():
            MatrixStore.create(path / name, (len(region_t), len(tail_s)), chunk_rows, dtype)
        np.savez(path / "baseline.npz", region_t=region_t.astype(np.int32), ploidy_rs=ploidy_rs, tail_s=tail_s)
        return cls(path)

    def array(self, name: str) -> MatrixStore:
        return self._arrays[name]

    @cached_property
    def _arrays(self) -> dict[str, MatrixStore]:
        return {name: MatrixStore.open(self.path / name) for name in ARRAYS}

    def baseline(self, name: str) -> np.ndarray:
        with np.load(self.path / "baseline.npz") as arrays:
            return arrays[name]

    def write(self, first_row: int, evidence: Evidence) -> None:
        self.array("counts").write(first_row, to_host(evidence.counts_ts))
        for name, values_ts in zip(STEPS_PER_LOG, (evidence.expected_ts, evidence.dispersion_ts), strict=True):
            xp = array_module(values_ts)
            steps_ts = xp.empty(values_ts.shape, np.int16)
            _quantize(values_ts, xp.full(1, STEPS_PER_LOG[name], F32), steps_ts)
            self.array(name).write(first_row, to_host(steps_ts))

    def read(self, rows: np.ndarray, index: Any = slice(None)) -> Evidence:
        """The given sorted rows, or only the cells that `index` picks from them."""
        values = []
        for name, steps_per_log in STEPS_PER_LOG.items():
            steps = np.ascontiguousarray(self.array(name).read(rows)[index])
            values.append(np.empty(steps.shape, F32))
            _expand(steps.ravel(), F32(1 / steps_per_log), values[-1].ravel())
        return Evidence(self.array("counts").read(rows)[index], *values)

    def cells(self, row_n: np.ndarray, sample_n: np.ndarray) -> Evidence:
        """Single cells in any order, as one row of evidence."""
        order = np.argsort(row_n, kind="stable")
        parts = []
        for low, high in zip(*stretches(changes(row_n[order] // self.array("counts").chunk_rows)), strict=True):
            rows, place = np.unique(row_n[order[low:high]], return_inverse=True)
            parts.append(self.read(rows, (place, sample_n[order[low:high]])))
        return Evidence.join(parts)[np.argsort(order)[None]]
