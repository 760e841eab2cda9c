"""A lab's table of the CNVs that its samples are known to have."""

import pandas as pd

from covmodel.core.log import get_logger
from covmodel.inputs.sample_sheet import SAMPLE_COLUMNS
from covmodel.inputs.small_table import columns_named, parse_position, read_small_table
from covmodel.io.text import FilePath

logger = get_logger(__name__)

# The names that each column may have, as `heading_key` spells them. Of several, the one listed earlier is used.
_SYNONYMS = {
    "sample": SAMPLE_COLUMNS,
    "contig": ("contig", "chr", "chrom", "chromosome"),
    "start": ("start", "begin"),
    "end": ("end", "stop"),
    "type": ("svtype", "cnvtype", "type"),
}
_TYPES = {"DEL": "DEL", "DELETION": "DEL", "LOSS": "DEL", "DUP": "DUP", "DUPLICATION": "DUP", "GAIN": "DUP"}


def read_known_events(path: FilePath) -> pd.DataFrame:
    """Return the columns `sample`, `contig`, `start`, `end` and `type`, which is DEL or DUP."""
    table = read_small_table(path, _find_columns, "sample, contig, start, end and type")
    for note in table.notes:
        logger.warning("%s: %s", table.path, note)
    for row in table.above:
        if not row.is_comment and any(_kind(cell) for cell in row.cells):
            raise table.error(row, "this event lies above the header. Move the header to the top.")
    events = []
    for row in table.rows:
        sample = table.cell(row, "sample")
        contig = table.cell(row, "contig")
        start = parse_position(table.cell(row, "start"))
        end = parse_position(table.cell(row, "end"))
        kind = _kind(table.cell(row, "type"))
        if kind is None or start is None or end is None or end < start:
            raise table.error(row, "give a start and an end in whole bases, and the type DEL or DUP.")
        if not sample or not contig:
            raise table.error(row, "give the sample and the contig in each row, even if they are those of the last.")
        events.append((sample, contig, start, end, kind))
    return pd.DataFrame(events, columns=list(_SYNONYMS))


def _find_columns(cells: list[str]) -> dict[str, int]:
    """Return the meanings of a header's cells. It must have them all."""
    columns = columns_named(cells, _SYNONYMS)
    return columns if len(columns) == len(_SYNONYMS) else {}


def _kind(cell: str) -> str | None:
    return _TYPES.get(cell.strip("<>").upper())
