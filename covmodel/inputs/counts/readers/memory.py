"""Counts in a DataFrame or an array. Messages number their rows from 0, as Python does."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.errors import InputError
from covmodel.inputs.columns import Columns, find_columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob, settle_targets
from covmodel.inputs.counts.numeric_rows import Rows, rows_at_a_time, spool_rows
from covmodel.inputs.counts.regular_columns import drop_regular_columns
from covmodel.inputs.targets import Source


def read_frame(frame: pd.DataFrame, job: ReadJob) -> Matrix:
    """Read a DataFrame that has the columns of a count matrix."""
    source = Source("The DataFrame", unit="row")
    columns = find_columns([str(name) for name in frame.columns], source.name)
    samples = columns.sample_names

    def counts_of(rows: slice) -> pa.Table:
        return _to_arrow(frame.iloc[rows, columns.samples])

    pieces = _pieces(frame, columns, len(samples), counts_of)
    matrix = spool_rows(pieces, job, source=source, columns=columns, samples=samples, n_rows=len(frame), first_row=0)
    matrix = drop_regular_columns(matrix.with_notes(columns.notes()))
    return settle_targets(matrix)


def read_array(counts_ts: np.ndarray, targets: pd.DataFrame, samples: list[str], job: ReadJob) -> Matrix:
    """Read an array of counts, which may be masked, with a table of its targets."""
    if counts_ts.shape != (len(targets), len(samples)):
        raise InputError(
            f"The array has shape {counts_ts.shape}, but there are {len(targets):,} targets and {len(samples):,} "
            "samples. Give a row for each target and a column for each sample."
        )
    source = Source("The array", unit="row")
    columns = find_columns([str(name) for name in targets.columns], "The targets")

    def counts_of(rows: slice) -> pa.Table | np.ndarray:
        some_ts = counts_ts[rows]
        if some_ts.dtype.kind not in "iuf":
            return _to_arrow(pd.DataFrame(some_ts))
        if np.ma.is_masked(some_ts):
            return np.ma.filled(some_ts.astype(float), np.nan)
        return np.asarray(some_ts)

    pieces = _pieces(targets, columns, len(samples), counts_of)
    matrix = spool_rows(pieces, job, source=source, columns=columns, samples=samples, n_rows=len(targets), first_row=0)
    return settle_targets(matrix)


def _pieces(
    targets: pd.DataFrame, columns: Columns, n_samples: int, counts_of: Callable[[slice], pa.Table | np.ndarray]
) -> Iterator[Rows]:
    step = rows_at_a_time(n_samples)
    for first in range(0, len(targets), step):
        rows = slice(first, first + step)
        entries = _to_arrow(targets.iloc[rows, list(columns.roles.values())])
        roles = dict(zip(columns.roles, entries.columns, strict=True))
        yield Rows(roles=roles, counts=counts_of(rows))


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Return a frame as an Arrow table. Columns that are not numbers become text, and so meet a file's checks."""
    arrays = []
    for _, column in frame.items():
        is_numeric = column.dtype.kind in "iuf"
        arrays.append(pa.array(column if is_numeric else column.astype("string")))
    return pa.table(arrays, names=[str(name) for name in frame.columns])
