"""A lab's table of the CNVs that its samples are known to have."""

import pandas as pd

from covmodel.core import limits
from covmodel.inputs.columns import column_key
from covmodel.inputs.sample_sheet import SAMPLE_COLUMNS
from covmodel.io.table import open_table
from covmodel.io.text import FilePath

# The names that each column may have, as `column_key` spells them.
_SYNONYMS = {
    "sample": SAMPLE_COLUMNS,
    "contig": ("contig", "chr", "chrom", "chromosome"),
    "start": ("start", "begin"),
    "end": ("end", "stop"),
    "type": ("type", "svtype", "cnvtype"),
}
_TYPES = {"DEL": "DEL", "DELETION": "DEL", "LOSS": "DEL", "DUP": "DUP", "DUPLICATION": "DUP", "GAIN": "DUP"}


def read_known_events(path: FilePath) -> pd.DataFrame:
    """Return the columns `sample`, `contig`, `start`, `end` and `type`, which is DEL or DUP."""
    events = []
    with open_table(path, _is_header, "sample, contig, start, end and type") as table:
        columns = _find_columns(table.names)
        for line, row in table.records():
            # A spreadsheet may write a position as 100.0.
            start = row[columns["start"]].removesuffix(".0")
            end = row[columns["end"]].removesuffix(".0")
            kind = _TYPES.get(row[columns["type"]].upper())
            if kind is None or not _is_interval(start, end):
                raise table.file.error(line, "give a start and an end in whole bases, and the type DEL or DUP.")
            events.append((row[columns["sample"]], row[columns["contig"]], int(start), int(end), kind))
    return pd.DataFrame(events, columns=list(_SYNONYMS))


def _find_columns(names: list[str]) -> dict[str, int]:
    """Return the first column for each of `_SYNONYMS` that the header has."""
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        for meaning, synonyms in _SYNONYMS.items():
            if column_key(name) in synonyms:
                columns.setdefault(meaning, index)
    return columns


def _is_header(names: list[str]) -> bool:
    return len(_find_columns(names)) == len(_SYNONYMS)


def _is_interval(start: str, end: str) -> bool:
    return start.isdecimal() and end.isdecimal() and int(start) <= int(end) <= limits.MAX_POSITION
