"""The evidence as a lazy xarray Dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from covmodel.data.cohort import ScratchFolder
from covmodel.data.findings import Findings
from covmodel.data.ratios import read_counts, read_power


@dataclass(frozen=True, eq=False)
class _Matrix:
    """What Dask needs of an array."""

    read: Callable[[np.ndarray], np.ndarray]
    shape: tuple[int, int]
    dtype: np.dtype
    scratch: ScratchFolder | None  # an unsaved result's files must last as long as the Dataset
    ndim = 2

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        return self.read(np.arange(*index[0].indices(self.shape[0])))[:, index[1]]


def dataset(result: Findings) -> xr.Dataset:
    store, targets, samples = result.evidence, result.targets, result.samples
    failed_s, chunks = samples["failed"].to_numpy(), (store.array("counts").chunk_rows, len(samples))

    def variable(read: Callable[[np.ndarray], np.ndarray], dtype: str, meaning: str) -> xr.Variable:
        matrix = _Matrix(read, (len(targets), len(samples)), np.dtype(dtype), result.scratch)
        lazy = da.from_array(matrix, chunks, name=False, getitem=_chunk, meta=np.empty((0, 0), dtype))
        return xr.Variable(("target", "sample"), lazy, {"long_name": meaning})

    variables = {
        "counts": variable(partial(read_counts, store), "f8", "reads"),
        "expected": variable(result.copy_ratios.expected, "f4", "expected reads at the normal ploidy"),
        "copy_ratio": variable(result.copy_ratios.read, "f4", "copy ratio"),
        "power": variable(partial(read_power, store, failed_s), "f8", "chance of seeing a one-copy deletion"),
    }
    coordinates = {name: ("target", targets[name].to_numpy()) for name in ("contig", "start", "end", "name")}
    coordinates |= {name: ("sample", samples[name].to_numpy()) for name in ("sample", "sex", "failed")}
    return xr.Dataset(variables, {"target": np.arange(len(targets)), **coordinates})


def _chunk(matrix: _Matrix, index: tuple[slice, slice]) -> np.ndarray:
    """Dask would merge a user's index into its own getter, and `_Matrix` takes only forward slices."""
    return matrix[index]
