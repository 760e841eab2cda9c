"""Each cell's count and prediction, on disk. Any sample can be genotyped anywhere from these, without a new fit."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.arrays import F32, Columns, spans
from covmodel.blocks.kernels import compiled
from covmodel.blocks.store import MatrixStore
from covmodel.calling.emissions import N_STATES, Evidence, log_likelihoods

ARRAYS = ("counts", "log_expected", "log_dispersion", "power")
STEPS_PER_LOG = {"log_expected": 1024, "log_dispersion": 64}
NO_COPY = -1  # in place of the power, where a sample has no copy to lose


@dataclass(frozen=True)
class IntervalSums(Columns):
    """Over the unmasked targets of each interval j."""

    likelihood_jcs: np.ndarray
    count_js: np.ndarray
    expected_js: np.ndarray  # at two copies
    targets_js: np.ndarray


@dataclass(frozen=True)
class EvidenceStore:
    """A Zarr group of targets x samples arrays of whole numbers, with one chunk for each block."""

    path: Path

    @classmethod
    def create(
        cls, path: Path, block_targets: int, region_t: np.ndarray, ploidy_rs: np.ndarray, tail_s: np.ndarray
    ) -> Self:
        path.mkdir()
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"steps_per_log": STEPS_PER_LOG}}
        (path / "zarr.json").write_text(json.dumps(group))
        for name in ARRAYS:
            MatrixStore.create(path / name, (len(region_t), len(tail_s)), block_targets)
        np.savez(path / "baseline.npz", region_t=region_t.astype(np.int32), ploidy_rs=ploidy_rs, tail_s=tail_s)
        return cls(path)

    def array(self, name: str) -> MatrixStore:
        return MatrixStore.open(self.path / name)

    def baseline(self, name: str) -> np.ndarray:
        with np.load(self.path / "baseline.npz") as arrays:
            return arrays[name]

    def write(self, first_row: int, evidence: Evidence, percent_ts: np.ndarray) -> None:
        self.array("counts").write(first_row, evidence.counts_ts)
        self.array("power").write(first_row, percent_ts)
        for name, values_ts in zip(STEPS_PER_LOG, (evidence.expected_ts, evidence.dispersion_ts), strict=True):
            self.array(name).write(first_row, np.rint(np.log(values_ts) * F32(STEPS_PER_LOG[name])))

    def read(self, rows: np.ndarray) -> Evidence:
        logs = (self.array(name).read(rows).astype(F32) / F32(steps) for name, steps in STEPS_PER_LOG.items())
        return Evidence(self.array("counts").read(rows), *map(np.exp, logs))

    def sums(self, first_j: np.ndarray, stop_j: np.ndarray) -> IntervalSums:
        tail_s, size = self.baseline("tail_s"), self.array("counts").chunk_rows
        totals_jcs = np.zeros((len(first_j), N_STATES + 3, len(tail_s)), F32)
        for chunk in np.unique(spans(first_j // size, -(-stop_j // size))):
            low_j, high_j = first_j.clip(chunk * size), stop_j.clip(None, (chunk + 1) * size)
            touched = np.flatnonzero(high_j > low_j)
            rows = np.unique(spans(low_j[touched], high_j[touched]))
            evidence = self.read(rows)
            counted_ts = (evidence.counts_ts >= 0).astype(F32)
            plain = evidence.counts_ts.astype(F32) * counted_ts, evidence.expected_ts * counted_ts, counted_ts
            cells_tcs = np.concatenate([log_likelihoods(evidence, tail_s), np.stack(plain, axis=1)], axis=1)
            _add_ranges(cells_tcs, touched, *np.searchsorted(rows, [low_j[touched], high_j[touched]]), totals_jcs)
        return IntervalSums(totals_jcs[:, :N_STATES], *totals_jcs[:, N_STATES:].transpose(1, 0, 2))


@compiled
def _add_ranges(
    cells_tcs: np.ndarray, j: np.ndarray, low: np.ndarray, high: np.ndarray, totals_jcs: np.ndarray
) -> None:
    for i in range(len(j)):
        total = totals_jcs[j[i]].reshape(-1)
        for t in range(low[i], high[i]):
            cell = cells_tcs[t].reshape(-1)
            for index in range(len(total)):
                total[index] += cell[index]
