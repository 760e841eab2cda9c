"""Cells to checked numbers. Files, DataFrames and arrays all pass through here."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.errors import InputError

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Describe = Callable[[int], str]  # from a cell's index to words such as "counts.tsv, line 9: start"

_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_GROUPED = r"[1-9]\d{0,2}([.,' \x{a0}\x{202f}]\d{3})+"
# A spreadsheet's 1.23E+08, with fewer digits than the number has. R's 1e+05 is exact.
_SHORTENED = "|".join(rf"\d[.,]?\d{{{decimals}}}E\+0?[{decimals + 1}-9]" for decimals in range(9))
_AMBIGUOUS = f"^({_GROUPED}|{_SHORTENED})$"
_UNKNOWN = ["", "na", "nan", "n/a", "#n/a", "null", "none", ".", "-"]
READ_LENGTH = 100  # assumed where a format has mean depths


def first_true(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def as_text(cells: Cells) -> Cells:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))


def as_numbers(cells: Cells, describe: Describe, fix: str, *, whole: bool) -> np.ndarray:
    """Float64, with NaN for an empty cell."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not whole:
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    text = as_text(cells)
    blank = pc.equal(text, "") if whole else pc.is_in(pc.utf8_lower(text), pa.array(_UNKNOWN))
    text = pc.if_else(blank, None, text)
    if not pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
        if whole and (bad := pc.index(pc.match_substring_regex(text, _AMBIGUOUS), True).as_py()) >= 0:
            raise InputError(
                f"{describe(bad)} is {text[bad].as_py()!r}, which may have a thousands separator, "
                "be a decimal such as a mean depth, or have been rounded. Write whole numbers in plain digits."
            )
        if (bad := pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()) >= 0:
            raise InputError(f"{describe(bad)} is {text[bad].as_py()[:40]!r}, not a number. {fix}")
        text = pc.replace_substring(text, ",", ".")
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_positions(cells: Cells, describe: Describe) -> np.ndarray:
    fix = f"Give a whole number from 1 to {limits.MAX_POSITION:,}."
    if cells.type == pa.int32() and not cells.null_count and (whole := cells.to_numpy()).min(initial=0) >= 0:
        return whole.astype(np.int64)
    values = as_numbers(cells, describe, fix, whole=True)
    valid = (values >= 0) & (values <= limits.MAX_POSITION) & (values == np.rint(values))
    if (bad := first_true(~valid)) is not None:
        shown = "empty" if np.isnan(values[bad]) else f"{values[bad]:.15g}"
        raise InputError(f"{describe(bad)} is {shown}, not a position. {fix}")
    return values.astype(np.int64)


def as_fractions(cells: Cells, describe: Describe) -> np.ndarray:
    fix = "Give a fraction from 0 to 1 (not a percentage), or leave it empty. If the column is a sample, rename it."
    values = as_numbers(cells, describe, fix, whole=False)
    if (bad := first_true((values < 0) | (values > 1))) is not None:
        raise InputError(f"{describe(bad)} is {values[bad]:.15g}. {fix}")
    return values


def as_counts(cells: pa.Table, describe: Callable[[int, int], str]) -> np.ndarray:
    """Int32 counts, rows x columns, with MISSING for an empty cell. `describe` takes a row and a column."""
    fix = "Give a read count, or an empty cell for a no-call. If the column is not a sample, remove it."
    return checked_counts(_as_matrix(cells, describe, fix, whole=True), describe)


def counts_from_depths(cells: pa.Table, length_t: np.ndarray, describe: Callable[[int, int], str]) -> np.ndarray:
    """The same from mean depths: about as many reads as touch the target."""
    depths_ts = _as_matrix(cells, describe, "Give a mean depth, or an empty cell for a no-call.", whole=False)
    counts_ts = np.rint(depths_ts * (length_t[:, None] + float(READ_LENGTH)) / READ_LENGTH)
    return checked_counts(np.where(depths_ts < 0, depths_ts, counts_ts), describe)


def lengths_of(targets: pa.Table) -> np.ndarray:
    return targets["end"].to_numpy() - targets["start"].to_numpy() + 1


def _as_matrix(cells: pa.Table, describe: Callable[[int, int], str], fix: str, *, whole: bool) -> np.ndarray:
    n_rows, n_columns = cells.shape
    types = set(cells.schema.types)
    if n_rows and all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
        (batch,) = cells.combine_chunks().to_batches()
        try:
            return batch.to_tensor().to_numpy()
        except pa.ArrowTypeError:  # there are empty cells
            return batch.to_tensor(null_to_nan=True).to_numpy()
    text = pa.chunked_array([part.cast(pa.string()) for c in cells.columns for part in c.chunks], pa.string())
    if n_columns > 1:
        text = text.take(np.arange(n_rows * n_columns).reshape(n_columns, n_rows).T.ravel())
    values = as_numbers(text, lambda index: describe(*divmod(index, n_columns)), fix, whole=whole)
    return values.reshape(n_rows, n_columns)


def checked_counts(values: np.ndarray, describe: Callable[[int, int], str]) -> np.ndarray:
    """The same for numbers, among which NaN is an empty cell."""
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0 and values.max(initial=0) <= limits.MAX_COUNT:
        return np.ascontiguousarray(values, dtype=np.int32)
    values = values.astype(np.float64, copy=False)
    empty = np.isnan(values)
    valid = empty | ((values >= 0) & (values <= limits.MAX_COUNT) & (values == np.rint(values)))
    if (bad := first_true(~valid)) is None:
        return np.where(empty, MISSING, values).astype(np.int32, order="C")
    value = values.flat[bad]
    if value < 0:
        cause = "which is negative. Supply raw read counts, with an empty cell for a no-call."
    elif value > limits.MAX_COUNT:
        cause = f"past the limit of {limits.MAX_COUNT:,}. Supply counts of reads, not sums of bases."
    else:
        cause = "not a whole number. Decimals are usually mean depths or normalized values. Supply raw read counts."
    raise InputError(f"{describe(*divmod(bad, values.shape[1]))} is {value:.15g}, {cause}")
