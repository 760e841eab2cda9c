"""Whole columns of text at once. Arrow takes a tenth of the time that Python needs for one value after another."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()  # as pandas holds it


def texts(values: Any) -> pa.Array:
    """Return texts or numbers as one array of text. A number has its shortest spelling, and NaN is null."""
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if not pa.types.is_floating(array.type):
        return array.cast(TEXT)
    # Fractions are slow to spell. Those of a result are rounded, so few are distinct.
    coded = array.dictionary_encode()
    return coded.dictionary.cast(TEXT).take(coded.indices)


def joined(*pieces: str | pa.Array) -> pa.Array:
    """Return each row's pieces end to end, or null if one of them is. A plain string is a piece of every row."""
    columns = [pa.scalar(piece, TEXT) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*columns)  # the last is its separator


def positions(names: pd.Series, among: pd.Series) -> np.ndarray:
    """Return where each name stands among some distinct ones, or -1 if it is not there."""
    return pc.index_in(texts(names), value_set=texts(among)).fill_null(-1).to_numpy().astype(np.int64)
