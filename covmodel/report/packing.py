"""The page's data as one string of base64, in which no name can be taken for markup. page/data.js unpacks it."""

import json
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from isal import isal_zlib

from covmodel.io.arrow_text import texts

ALIGNMENT = 8  # bytes; JavaScript needs a typed array to start at a multiple of its item's size


def pack_columns(table: pd.DataFrame) -> dict[str, Any]:
    """Return a table's columns: numbers as arrays, and text as its distinct values with a code for each row."""
    packed: dict[str, Any] = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            packed[str(name)] = column.to_numpy()
        elif column.isna().all():  # a column of empty fields is read back like this
            packed[str(name)] = np.full(len(column), np.nan)
        else:
            codes, values = pd.factorize(column)
            packed[str(name)] = {"codes": codes, "values": values.tolist()}
    return packed


def pack_texts(column: pd.Series) -> dict[str, np.ndarray]:
    """Return many distinct texts as UTF-8 bytes and their offsets. The page decodes one only when it shows it."""
    _, offsets, letters = pa.concat_arrays([texts([]), texts(column)]).buffers()  # a copy starts at its first text
    return {"offsets": np.frombuffer(offsets, np.int64), "letters": np.frombuffer(letters, np.uint8)}


def pack(content: dict[str, Any]) -> bytes:
    """Return the content, deflated and in base64.

    It holds the length of a JSON text, that text, and then the bytes of the arrays that the text points to.
    """
    buffers: list[Any] = []
    n_bytes = 0

    def point_to(value: np.ndarray | pd.DataFrame) -> dict[str, Any]:
        nonlocal n_bytes
        if isinstance(value, pd.DataFrame):
            return pack_columns(value)
        array = _narrowed(value)
        offset = n_bytes
        padding = bytes(-array.nbytes % ALIGNMENT)
        buffers.extend([np.ascontiguousarray(array).ravel().view(np.uint8), padding])
        n_bytes += array.nbytes + len(padding)
        return {"dtype": array.dtype.name, "offset": offset, "length": array.size}

    text = json.dumps(content, default=point_to, allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    length = len(text).to_bytes(ALIGNMENT, "little")
    deflated = isal_zlib.compress(b"".join([length, text, *buffers]), level=1)
    return b64encode(deflated)


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return whole numbers and booleans in the smallest type that holds them and that suits JavaScript.

    JavaScript has no arrays of booleans, and its 64-bit integers do not mix with other numbers.
    """
    if array.dtype.kind == "f" or array.dtype == np.uint8:
        return array
    lowest = int(array.min(initial=0))
    highest = int(array.max(initial=0))
    for dtype in (np.int8, np.int16, np.int32):
        if np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max:
            return array.astype(dtype)
    return array.astype(np.float64)
