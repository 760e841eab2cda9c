"""ClinGen's lists of dosage-sensitive genes and regions, as its tables or its BED files."""

import os
import re
from dataclasses import dataclass

import pandas as pd

from covmodel.errors import InputError
from covmodel.genome.builds import build_named_in
from covmodel.genome.loci import Locus, parse_locus
from covmodel.inputs.small_table import SmallTable, columns_named, parse_position, read_small_table
from covmodel.io.grids import Row
from covmodel.io.text import FilePath

SUFFICIENT_EVIDENCE = 3  # ClinGen's score. Its 30 and 40 mean recessive, and unlikely to be sensitive.
COLUMNS = ["name", "contig", "start", "end", "type", "is_region"]

_SYNONYMS = {
    "gene": ("genesymbol",),
    "region": ("iscaregionname", "regionname"),
    "locus": ("genomiclocation",),
    "DEL": ("haploinsufficiencyscore",),
    "DUP": ("triplosensitivityscore",),
}
_TYPE_WORDS = {"DEL": "haplo", "DUP": "triplo"}
_EXPECTED = "Genomic Location and Haploinsufficiency Score, as in ClinGen's curation lists"


@dataclass(frozen=True)
class DosageList:
    """One file that has been read."""

    path: str
    checksum: str
    genome: str | None
    sensitive: pd.DataFrame  # with COLUMNS: a row for each gene or region, and each type of CNV that it cannot bear


def read_dosage(path: FilePath) -> DosageList:
    """Return the genes and regions of a list for which the evidence is sufficient."""
    table = read_small_table(path, _find_columns, _EXPECTED, _is_bed_row)
    if not table.rows:
        raise InputError(f"{table.path}: it lists no gene or region. Download it again.")
    titles = [" ".join(row.cells) for row in table.above] + [os.path.basename(table.path)]
    rows = _rows_of_table(table) if table.columns else _rows_of_bed(table, titles)
    sensitive = pd.DataFrame(rows, columns=COLUMNS).astype({"start": int, "end": int, "is_region": bool})
    return DosageList(path=table.path, checksum=table.checksum, genome=build_named_in(titles), sensitive=sensitive)


def _rows_of_table(table: SmallTable) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for row in table.rows:
        name = table.cell(row, "gene") or table.cell(row, "region")
        locus = parse_locus(table.cell(row, "locus"))
        # ClinGen writes "tbd" for what it has not placed on a build.
        if locus is None and re.search(r"\d", table.cell(row, "locus")):
            raise table.error(row, "give the location like chr1:100-200.")
        for kind in _TYPE_WORDS:
            if locus and _is_sufficient(table.cell(row, kind)):
                rows.append((name, *locus, kind, "region" in table.columns))
    return rows


def _rows_of_bed(table: SmallTable, titles: list[str]) -> list[tuple[object, ...]]:
    """Read a BED file, whose track line or name says what it scores."""
    for title in titles:
        kinds = [kind for kind, word in _TYPE_WORDS.items() if word in title.lower()]
        if len(kinds) == 1:
            break
    else:
        raise InputError(
            f"{table.path}: neither its track line nor its name says whether it scores haploinsufficiency or "
            "triplosensitivity. Put one of those words in its name."
        )
    rows: list[tuple[object, ...]] = []
    for row in table.rows:
        locus = _bed_locus(table, row)
        name, score = row.cells[3:5]
        if _is_sufficient(score):
            rows.append((name, *locus, kinds[0], "region" in title.lower() or name.startswith("ISCA-")))
    return rows


def _bed_locus(table: SmallTable, row: Row) -> Locus:
    if not _is_bed_row(row.cells):
        raise table.error(row, "give a contig, a start, an end, a name and a score.")
    return Locus(
        contig=row.cells[0], start=(parse_position(row.cells[1]) or 0) + 1, end=parse_position(row.cells[2]) or 0
    )


def _is_sufficient(score: str) -> bool:
    """Tell whether a score is 3, with whatever decimals a spreadsheet has given it. Some scores are words."""
    return bool(pd.to_numeric(score.replace(",", "."), errors="coerce") == SUFFICIENT_EVIDENCE)


def _find_columns(cells: list[str]) -> dict[str, int]:
    columns = columns_named(cells, _SYNONYMS)
    is_whole = "locus" in columns and columns.keys() & {"gene", "region"} and columns.keys() & _TYPE_WORDS.keys()
    return columns if is_whole else {}


def _is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 5 and all(parse_position(cell) is not None for cell in cells[1:3])
