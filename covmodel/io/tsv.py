"""Result tables as tab-separated text."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from covmodel.io.arrow_text import texts


def tsv_bytes(table: pd.DataFrame | pa.Table, *, header: bool = True) -> memoryview:
    """Return a table as tab-separated text, in which an unknown value is empty.

    A field is quoted only if it holds a quote, a tab or a line break, so that `cut` and `awk` see plain fields.
    """
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
        table = pa.table([_spelt_ahead(column) for column in table.columns], names=table.column_names)
    options = csv.WriteOptions(include_header=header, delimiter="\t", quoting_style="none", quoting_header="none")
    text = pa.BufferOutputStream()
    try:
        csv.write_csv(table, text, options)
    except pa.ArrowInvalid:  # some field needs quotes, and Arrow can only quote all text or none
        frame = table.to_pandas(integer_object_nulls=True)
        return memoryview(frame.to_csv(sep="\t", index=False, header=header, lineterminator="\n").encode())
    return memoryview(text.getvalue())


def _spelt_ahead(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return fractions and flags as text. That is faster, and spells them alike whether any field is quoted or not."""
    return texts(column) if pa.types.is_floating(column.type) or pa.types.is_boolean(column.type) else column


def read_tsv(source: Any, types: dict[str, pa.DataType]) -> pd.DataFrame:
    """Read a table that `tsv_bytes` made. The types of columns that `types` does not name are inferred."""
    table = csv.read_csv(
        source,
        parse_options=csv.ParseOptions(delimiter="\t"),
        convert_options=csv.ConvertOptions(column_types=types, null_values=[""]),
    )
    return table.to_pandas()
