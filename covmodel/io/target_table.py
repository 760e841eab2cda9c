"""The table of names, GC content and other annotations that `--targets` gives."""

import pandas as pd

from covmodel.io.columns import find_columns, names_coordinates
from covmodel.io.table import open_table
from covmodel.io.targets import Source, parse_targets, sort_targets, target_chunks
from covmodel.io.text import FilePath


def read_target_table(path: FilePath) -> tuple[pd.DataFrame, str, list[str]]:
    """The sorted targets, the file's checksum, and notes for the user."""
    with open_table(path, names_coordinates, "contig, start and end") as table:
        source = Source(table.file.path)
        columns = find_columns(table.names, source.at(table.header_line))
        parts = [parse_targets(*table.cells(chunk), columns, source) for chunk in target_chunks(table)]
    notes = []
    if columns.samples and "gc" not in columns.roles:
        unused = ", ".join(table.names[index] for index in columns.samples[:5])
        notes.append(f"{source.name}: there is no gc column, and columns such as these were not used: {unused}.")
    return sort_targets(parts, source), table.file.checksum, notes
