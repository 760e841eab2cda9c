"""The page's data as one run of base64, in which no name can be taken for markup. page/data.js reverses it."""

import json
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from isal import isal_zlib

ALIGNMENT = 8  # a typed array starts at a multiple of its item size


def columns(table: pd.DataFrame) -> dict[str, Any]:
    """Numbers as arrays, and text as its distinct values with a code for each row."""
    packed: dict[str, Any] = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            packed[str(name)] = column.to_numpy()
        elif column.isna().all():  # what a column of empty fields is read back as
            packed[str(name)] = np.full(len(column), np.nan)
        else:
            codes, values = pd.factorize(column)
            packed[str(name)] = {"codes": codes, "values": values.tolist()}
    return packed


def texts(column: pd.Series) -> dict[str, np.ndarray]:
    """Many distinct texts, as UTF-8 that the page decodes only when it shows one."""
    parts = pa.table({"text": column})["text"].cast(pa.large_string()).chunks
    _, offsets, letters = pa.concat_arrays([pa.array([], pa.large_string()), *parts]).buffers()
    return {"offsets": np.frombuffer(offsets, np.int64), "letters": np.frombuffer(letters, np.uint8)}


def pack(content: dict[str, Any]) -> bytes:
    """Deflated: the length of a JSON text, that text, and then the arrays that it points to."""
    buffers: list[bytes] = []

    def point_to(array: np.ndarray) -> dict[str, Any]:
        array = _narrowed(array)
        pointer = {"dtype": array.dtype.name, "offset": sum(map(len, buffers)), "length": array.size}
        buffers.extend([array.tobytes(), bytes(-array.nbytes % ALIGNMENT)])
        return pointer

    text = json.dumps(content, default=point_to, allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    return b64encode(isal_zlib.compress(b"".join([len(text).to_bytes(ALIGNMENT, "little"), text, *buffers]), 1))


def _narrowed(array: np.ndarray) -> np.ndarray:
    """JavaScript has no arrays of booleans, and its 64-bit integers do not mix with other numbers."""
    if array.dtype.kind == "f" or array.dtype == np.uint8:
        return array
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    fitting = (
        kind for kind in (np.int8, np.int16, np.int32) if np.iinfo(kind).min <= low <= high <= np.iinfo(kind).max
    )
    return array.astype(next(fitting, np.float64))
