"""A lab's table of the CNVs that its samples are known to have."""

import pandas as pd

from covmodel.inputs.columns import column_key
from covmodel.inputs.sample_sheet import is_sample_column
from covmodel.io.table import open_table
from covmodel.io.text import FilePath

COLUMNS = {
    "contig": ("contig", "chr", "chrom", "chromosome"),
    "start": ("start", "begin"),
    "end": ("end", "stop"),
    "type": ("type", "svtype", "cnvtype"),
}
TYPES = dict.fromkeys(("DEL", "DELETION", "LOSS"), "DEL") | dict.fromkeys(("DUP", "DUPLICATION", "GAIN"), "DUP")


def _places(names: list[str]) -> list[int]:
    matches = [
        map(is_sample_column, names),
        *([column_key(name) in keys for name in names] for keys in COLUMNS.values()),
    ]
    return [next((i for i, is_it in enumerate(match) if is_it), -1) for match in matches]


def read_known_events(path: FilePath) -> pd.DataFrame:
    rows = []
    with open_table(path, lambda names: min(_places(names)) >= 0, "sample, contig, start, end and type") as table:
        places = _places(table.names)
        for line, row in table.records():
            sample, contig, start, end, kind = (row[place] for place in places)
            start, end = (text.removesuffix(".0") for text in (start, end))
            if (
                not (start.isdecimal() and end.isdecimal() and int(start) <= int(end) < 2**31)
                or kind.upper() not in TYPES
            ):
                raise table.file.error(line, "give a start and an end in whole bases, and the type DEL or DUP.")
            rows.append((sample, contig, int(start), int(end), TYPES[kind.upper()]))
    return pd.DataFrame(rows, columns=["sample", *COLUMNS])
