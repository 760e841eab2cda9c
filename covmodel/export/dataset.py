"""The evidence as a lazy xarray Dataset."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from covmodel.data.cohort import ScratchFolder
from covmodel.data.findings import Findings
from covmodel.data.ratios import read_counts, read_power

RowReader = Callable[[np.ndarray, np.ndarray], np.ndarray]  # takes the rows and the columns

MAX_CHUNKS_ACROSS = 8  # by judgement: with more, one sample would be quicker to read, but Dask's graph slow to make


@dataclass(frozen=True, eq=False)
class _LazyMatrix:
    """A matrix of targets by samples that is read on demand. It has just what Dask needs of an array."""

    read_rows: RowReader
    shape: tuple[int, int]
    dtype: np.dtype
    scratch: ScratchFolder | None  # an unsaved result's files must last as long as the Dataset
    ndim = 2

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        rows, columns = index
        return self.read_rows(np.arange(*rows.indices(self.shape[0])), np.arange(*columns.indices(self.shape[1])))


def dataset(findings: Findings) -> xr.Dataset:
    """Return the counts, expected counts, copy ratios and power, each by target and sample."""
    store = findings.evidence
    ratios = findings.copy_ratios
    counts_reader = partial(read_counts, store)
    power_reader = partial(read_power, store, findings.failed_s)
    variables = {
        "counts": _variable(findings, counts_reader, "float64", "reads"),
        "expected": _variable(findings, ratios.expected, "float32", "expected reads at the normal ploidy"),
        "copy_ratio": _variable(findings, ratios.read, "float32", "copy ratio"),
        "power": _variable(findings, power_reader, "float64", "chance of seeing a one-copy deletion"),
    }
    coordinates = {"target": ("target", np.arange(len(findings.targets)))}
    for name in ("contig", "start", "end", "name"):
        coordinates[name] = ("target", findings.targets[name].to_numpy())
    for name in ("sample", "sex", "failed"):
        coordinates[name] = ("sample", findings.samples[name].to_numpy())
    return xr.Dataset(variables, coordinates)


def _variable(findings: Findings, read_rows: RowReader, dtype: str, long_name: str) -> xr.Variable:
    n_samples = len(findings.samples)
    matrix = _LazyMatrix(
        read_rows=read_rows,
        shape=(len(findings.targets), n_samples),
        dtype=np.dtype(dtype),
        scratch=findings.scratch,
    )
    counts = findings.evidence.array("counts")
    tiles_across = math.ceil(n_samples / counts.tile_samples / MAX_CHUNKS_ACROSS)
    chunk_shape = (counts.chunk_rows, tiles_across * counts.tile_samples)
    lazy = da.from_array(matrix, chunk_shape, name=False, getitem=_read_chunk, meta=np.empty((0, 0), dtype))
    return xr.Variable(("target", "sample"), lazy, {"long_name": long_name})


def _read_chunk(matrix: _LazyMatrix, index: tuple[slice, slice]) -> np.ndarray:
    """Return one chunk. Dask would merge a user's index into its own getter, but the matrix takes only plain slices."""
    return matrix[index]
