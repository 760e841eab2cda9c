"""Result tables as tab-separated text."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv


def tsv_bytes(table: pd.DataFrame | pa.Table, *, header: bool = True) -> memoryview:
    """Text is quoted only where it holds a quote, so that `cut` and `awk` see plain fields. Unknown is empty."""
    arrow = pa.Table.from_pandas(table, preserve_index=False, nthreads=1) if isinstance(table, pd.DataFrame) else table
    try:
        options = csv.WriteOptions(include_header=header, delimiter="\t", quoting_style="none", quoting_header="none")
        csv.write_csv(arrow, text := pa.BufferOutputStream(), options)
        return memoryview(text.getvalue())
    except pa.ArrowInvalid:  # Arrow can only quote all text or none
        frame = arrow.to_pandas(integer_object_nulls=True)
        return memoryview(frame.to_csv(sep="\t", index=False, header=header, lineterminator="\n").encode())


def read_tsv(source: Any, types: dict[str, pa.DataType]) -> pd.DataFrame:
    """Read a table that `tsv_bytes` made. The types of columns that `types` does not name are inferred."""
    options = csv.ConvertOptions(column_types=types, null_values=[""])
    return csv.read_csv(source, parse_options=csv.ParseOptions(delimiter="\t"), convert_options=options).to_pandas()
