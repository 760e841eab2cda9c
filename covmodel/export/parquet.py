"""The calls, sites and samples as Parquet, whose columns have their types. A contig named 1 stays text there."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from covmodel.data.columns import CALLS, SAMPLES, SITES
from covmodel.export.selection import Selection


def write_parquet(selection: Selection, folder: Path) -> None:
    """Write calls.parquet, sites.parquet and samples.parquet."""
    sites = selection.findings.sites
    sites = sites[sites["site"].isin(selection.calls["site"])]
    for table, frame in ((CALLS, selection.calls), (SITES, sites), (SAMPLES, selection.samples)):
        typed = pa.Table.from_pandas(frame, table.arrow_types(frame), preserve_index=False)
        pq.write_table(typed.replace_schema_metadata(), folder / f"{table.name}.parquet")
