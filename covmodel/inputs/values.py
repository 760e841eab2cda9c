"""From a table's entries to checked numbers. Files, DataFrames and arrays all pass through here.

A function that may refuse an entry takes `describe`, which gives the words that name the entry in a message.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.errors import InputError

Values: TypeAlias = pa.Array | pa.ChunkedArray
DescribeRow: TypeAlias = Callable[[int], str]  # from a row to words such as "counts.tsv, line 9: start"
DescribeCell: TypeAlias = Callable[[int, int], str]  # the same from a row and a column of counts

# The read length that turns a mean depth into a count. The formats do not give it, and 100 is a common one.
ASSUMED_READ_LENGTH = 100
DEPTH_NOTE = f"mean depths became counts as depth x (length + {ASSUMED_READ_LENGTH}) / {ASSUMED_READ_LENGTH}."

_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_GROUPED = r"[1-9]\d{0,2}([.,' \x{a0}\x{202f}]\d{3})+"
# A spreadsheet's 1.23E+08, with fewer digits than the number has. R's 1e+05 is exact.
_SHORTENED = "|".join(rf"\d[.,]?\d{{{decimals}}}E\+0?[{decimals + 1}-9]" for decimals in range(9))
_AMBIGUOUS = f"^({_GROUPED}|{_SHORTENED})$"
# What R, NumPy, pandas and spreadsheets write for a missing number, in lower case.
MISSING_WORDS = ["", "na", "nan", "<na>", "n/a", "#n/a"]
_UNKNOWN_WORDS = [*MISSING_WORDS, "null", "none", ".", "-"]  # as a count, a dash may be a spreadsheet's zero


def first_true(mask: np.ndarray | Values) -> int | None:
    """Return the first place where a mask holds, or None if there is none. A matrix is taken row by row."""
    if isinstance(mask, np.ndarray):
        return int(mask.argmax()) if mask.any() else None
    index = pc.index(mask, True).as_py()
    return index if index >= 0 else None


def as_text(values: Values) -> Values:
    """Return the values as text without padding. A null becomes empty text."""
    return pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))


def as_positions(values: Values, describe: DescribeRow) -> np.ndarray:
    """Return positions on a contig as int64. They may be 0, since a BED's starts pass through here."""
    if values.type == pa.int32() and not values.null_count:
        integers = values.to_numpy()
        if integers.min(initial=0) >= 0:
            return integers.astype(np.int64)
    fix = f"Give a whole number from 1 to {limits.MAX_POSITION:,}."
    numbers = _as_numbers(values, describe, fix, whole=True)
    bad = first_true(~_is_whole_up_to(numbers, limits.MAX_POSITION))
    if bad is not None:
        shown = "empty" if np.isnan(numbers[bad]) else f"{numbers[bad]:.15g}"
        raise InputError(f"{describe(bad)} is {shown}, not a position. {fix}")
    return numbers.astype(np.int64)


def as_fractions(values: Values, describe: DescribeRow) -> np.ndarray:
    """Return numbers from 0 to 1, with NaN where the value is unknown."""
    fix = "Give a fraction from 0 to 1 (not a percentage), or leave it empty. If the column is a sample, rename it."
    numbers = _as_numbers(values, describe, fix, whole=False)
    bad = first_true((numbers < 0) | (numbers > 1))
    if bad is not None:
        raise InputError(f"{describe(bad)} is {numbers[bad]:.15g}. {fix}")
    return numbers


def as_counts(cells: pa.Table | np.ndarray, describe: DescribeCell) -> np.ndarray:
    """Return int32 counts of the same shape, with MISSING where a cell is empty, NA or NaN."""
    if isinstance(cells, pa.Table):
        fix = "Give a read count, or an empty cell for a no-call. If the column is not a sample, remove it."
        cells = _as_matrix(cells, describe, fix, whole=True)
    if cells.dtype.kind in "iu" and cells.min(initial=0) >= 0 and cells.max(initial=0) <= limits.MAX_COUNT:
        return np.ascontiguousarray(cells, dtype=np.int32)
    numbers_ts = cells.astype(np.float64, copy=False)
    is_empty_ts = np.isnan(numbers_ts)
    is_valid_ts = is_empty_ts | _is_whole_up_to(numbers_ts, limits.MAX_COUNT)
    bad = first_true(~is_valid_ts)
    if bad is not None:
        row, column = divmod(bad, numbers_ts.shape[1])
        number = numbers_ts[row, column]
        raise InputError(f"{describe(row, column)} is {number:.15g}, {_why_not_a_count(number)}")
    return np.where(is_empty_ts, MISSING, numbers_ts).astype(np.int32, order="C")


def counts_from_depths(cells: pa.Table, length_t: np.ndarray, describe: DescribeCell) -> np.ndarray:
    """Return about as many reads as touch each target, given its mean depth and its length."""
    depths_ts = _as_matrix(cells, describe, "Give a mean depth, or an empty cell for a no-call.", whole=False)
    counts_ts = np.rint(depths_ts * (length_t[:, None] + float(ASSUMED_READ_LENGTH)) / ASSUMED_READ_LENGTH)
    # A negative depth stays as it was written, so that it is refused even if it would round to 0.
    return as_counts(np.where(depths_ts < 0, depths_ts, counts_ts), describe)


def _why_not_a_count(number: float) -> str:
    if number < 0:
        return "which is negative. Supply raw read counts, with an empty cell for a no-call."
    if number > limits.MAX_COUNT:
        return f"past the limit of {limits.MAX_COUNT:,}. Supply counts of reads, not sums of bases."
    return (
        "not a whole number. Decimals are usually mean depths or normalized values. Supply raw read counts, "
        "or name the file *.cov if it is ClinCNV's table of mean depths."
    )


def _is_whole_up_to(numbers: np.ndarray, limit: int) -> np.ndarray:
    return (numbers >= 0) & (numbers <= limit) & (numbers == np.rint(numbers))


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as_numbers(values: Values, describe: DescribeRow, fix: str, *, whole: bool) -> np.ndarray:
    """Return float64, with NaN for an entry that is empty, or a word such as NA."""
    if _is_numeric(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not whole:
        with suppress(pa.ArrowInvalid):  # plainly written decimals need none of the checks below
            return values.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    text = as_text(values)
    is_empty = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS if whole else _UNKNOWN_WORDS))
    text = pc.if_else(is_empty, None, text)
    has_only_digits = pc.all(pc.ascii_is_decimal(text), min_count=0).as_py()
    if not has_only_digits:
        if whole:
            _refuse_ambiguous(text, describe)
        bad = first_true(pc.invert(pc.match_substring_regex(text, _NUMBER)))
        if bad is not None:
            raise InputError(f"{describe(bad)} is {text[bad].as_py()[:40]!r}, not a number. {fix}")
        text = pc.replace_substring(text, ",", ".")
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _refuse_ambiguous(text: Values, describe: DescribeRow) -> None:
    """Refuse whole numbers that a spreadsheet may have grouped or rounded."""
    bad = first_true(pc.match_substring_regex(text, _AMBIGUOUS))
    if bad is not None:
        raise InputError(
            f"{describe(bad)} is {text[bad].as_py()!r}, which may have a thousands separator, "
            "be a decimal such as a mean depth, or have been rounded. Write whole numbers in plain digits."
        )


def _as_matrix(cells: pa.Table, describe: DescribeCell, fix: str, *, whole: bool) -> np.ndarray:
    """Return a table's numbers as one array, with NaN for an empty cell."""
    n_rows, n_columns = cells.shape
    if n_rows and all(map(_is_numeric, set(cells.schema.types))):
        (batch,) = cells.combine_chunks().to_batches()
        try:
            return batch.to_tensor().to_numpy()
        except pa.ArrowTypeError:  # there are empty cells
            return batch.to_tensor(null_to_nan=True).to_numpy()
    # All columns are checked as one, since Arrow has a fixed cost for each call.
    pieces = [piece.cast(pa.string()) for column in cells.columns for piece in column.chunks]
    text = pa.chunked_array(pieces, pa.string())
    if n_columns > 1:
        # Row by row, the first fault that is found is the first in the file.
        row_by_row = np.arange(n_rows * n_columns).reshape(n_columns, n_rows).T.ravel()
        text = text.take(row_by_row)
    numbers = _as_numbers(text, lambda index: describe(*divmod(index, n_columns)), fix, whole=whole)
    return numbers.reshape(n_rows, n_columns)
