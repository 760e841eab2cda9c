"""Declared sex and parents, from a sample sheet or a PED file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from covmodel.errors import InputError
from covmodel.inputs.small_table import BLANKS, SmallTable, columns_named, quoted, read_small_table
from covmodel.io.grids import Row
from covmodel.io.text import FilePath

UNKNOWN_SEX = "unknown"
PARENT_COLUMNS = ["child", "father", "mother", "child_sex", "father_sex", "mother_sex"]

# The names that each column may have, as `heading_key` spells them. Of several, the one listed earlier is used.
SAMPLE_COLUMNS = (
    *("sample", "sampleid", "samplename", "samples", "iid", "individual", "individualid", "indid", "id", "name"),
    *("subject", "subjectid", "person", "personid", "patient", "patientid", "child", "kid", "proband"),
)
_SYNONYMS = {
    "sample": SAMPLE_COLUMNS,
    "sex": ("sex", "declaredsex", "reportedsex", "sexgenotype", "karyotype", "gender", "sexcode"),
    "father": ("father", "fatherid", "fathername", "paternalid", "paternal", "dad", "dadid"),
    "mother": ("mother", "motherid", "mothername", "maternalid", "maternal", "mom", "momid", "mum", "mumid"),
}
# These name a parent only beside a column for the other. Alone, they may stand for a patient or a barcode.
_SHORT_SYNONYMS = {"father": ("pat", "patid", "pid"), "mother": ("mat", "matid", "mid")}

# A PED file has six columns: family, sample, father, mother, sex and phenotype.
_PED_WIDTH = 6
_PED_COLUMNS = {"sample": 1, "father": 2, "mother": 3, "sex": 4}
_PED_CODE = re.compile(r"(?P<code>-?\d{1,9})([.,]0+)?")
_PED_SEXES = {"1": "XY", "2": "XX"}  # any other number is unknown
_PED_NAME = re.compile(r"\.(ped|fam)(\.(txt|csv|tsv|xlsx))?(\.gz)?$", re.IGNORECASE)

_NO_PARENT = (*BLANKS, "0", "0.0", "-9")
_NO_SEX = ("", "UNKNOWN", "U", "OTHER", "NA", "N/A", "#N/A", "<NA>", "NAN", "NONE", "NULL", "?", ".", "-")
_KARYOTYPES = {"F": "XX", "FEMALE": "XX", "M": "XY", "MALE": "XY", "XO": "X0", "45X": "X0", "45XO": "X0"}


@dataclass(frozen=True)
class DeclaredSex:
    """The sex of some samples, as the user gave it."""

    source: str  # as messages name it
    of_sample: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    """A sample sheet or PED file that has been read."""

    table: SmallTable  # each of its rows names a sample
    is_ped: bool  # whether 1 and 2 stand for male and female


def parse_sex(value: object, where: str) -> str:
    """Return the karyotype that a word such as `female` or `46,XY` stands for, or UNKNOWN_SEX."""
    if karyotype := _karyotype(str(value)):
        return karyotype
    cause = "a code that differs between tools" if str(value).strip().isdecimal() else "not a known sex"
    raise InputError(
        f"{where}: sex is {str(value)[:40]!r}, {cause}. Write F, M or a karyotype such as XXY, or leave it blank. "
        "Only a PED file may have 1 and 2."
    )


def sex_in(sheet: Sheet) -> DeclaredSex | None:
    """Return the sex that a sheet declares, or None if it has no such column."""
    table = sheet.table
    if "sex" not in table.columns:
        return None
    declared: dict[str, str] = {}
    for row in table.rows:
        sample = table.cell(row, "sample")
        written = table.cell(row, "sex")
        if sheet.is_ped:
            written = _without_ped_code(written)
        sex = parse_sex(written, f"{table.path}, line {row.line}")
        earlier = declared.setdefault(sample, sex)
        if earlier != sex:
            raise table.error(row, f"sample {sample!r} is {sex} here, but {earlier} further up. Keep one of the rows.")
    return DeclaredSex(source=table.path, of_sample=declared)


def read_parents(path: FilePath) -> pd.DataFrame:
    """Return the table of `parents_in` for a file."""
    return parents_in(read_sheet(path))


def parents_in(sheet: Sheet) -> pd.DataFrame:
    """Return `PARENT_COLUMNS` for each sample that has a parent. A missing parent is empty. Sexes are as declared."""
    table = sheet.table
    parents_of: dict[str, tuple[str, str]] = {}
    for row in table.rows if {"father", "mother"} & table.columns.keys() else []:
        child = table.cell(row, "sample")
        father = _parent(table.cell(row, "father"))
        mother = _parent(table.cell(row, "mother"))
        parents = (father, mother)
        earlier = parents_of.setdefault(child, parents)
        is_one_person = bool(father) and father == mother
        if child in parents or is_one_person or earlier != parents:
            raise table.error(row, f"the parents of {child!r} cannot be right. Give each person one row.")
    try:
        TopologicalSorter(parents_of).prepare()
    except CycleError as error:
        raise InputError(f"{table.path}: {error.args[1][0]!r} is their own ancestor. Correct the parents.") from None
    trios = [(child, *parents) for child, parents in parents_of.items() if any(parents)]
    declared = sex_in(sheet) if trios else None
    sex_of = declared.of_sample if declared else {}
    rows = [(*trio, *(sex_of.get(name, UNKNOWN_SEX) for name in trio)) for trio in trios]
    return pd.DataFrame(rows, columns=PARENT_COLUMNS, dtype=str)


def sample_table(
    names: Sequence[str], declared: DeclaredSex | None, stored: Mapping[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return `Cohort.samples`, and notes for the user. What is declared takes precedence over what stores hold."""
    sex_of = dict(stored)
    notes = []
    if declared is not None:
        sex_of.update(declared.of_sample)
        absent = [name for name in names if name not in sex_of]
        if absent:
            notes.append(
                f"{declared.source} lacks {len(absent):,} of the {len(names):,} samples ({_first_few(absent)}): "
                "no sex is declared for them."
            )
            # These may be the same samples, spelt another way.
            present = set(names)
            if unused := [name for name in declared.of_sample if name not in present]:
                notes.append(f"{declared.source} names samples that the counts lack: {_first_few(unused)}.")
    sex_s = [sex_of.get(name, UNKNOWN_SEX) for name in names]
    return pd.DataFrame({"sample": names, "declared_sex": sex_s}), notes


def read_sheet(path: FilePath) -> Sheet:
    """Read a sample sheet or a PED file. The columns of either are found by their header, if there is one."""
    named_as_ped = bool(_PED_NAME.search(str(path)))

    def is_ped_row(cells: list[str]) -> bool:
        has_code = len(cells) >= _PED_WIDTH and re.fullmatch(r"([012]|-9)(\.0)?", cells[_PED_COLUMNS["sex"]])
        return _has_ped_sex(cells) and bool(named_as_ped or has_code)

    table = read_small_table(path, _find_columns, "the columns sample and sex (or give a PED file)", is_ped_row)
    is_ped = named_as_ped or not table.headings or "father" in table.columns
    if is_ped:
        table = replace(table, rows=[row for row in table.rows if not row.is_comment])
    if not table.headings:
        table = _as_ped(table)
    return Sheet(table=_with_named_rows(table), is_ped=is_ped)


def _find_columns(cells: list[str]) -> dict[str, int]:
    """Return the meanings of a header's cells. A row of a PED file has none, whatever its people are called."""
    columns = columns_named(cells, _SYNONYMS)
    with_short_names = columns_named(cells, _SHORT_SYNONYMS) | columns
    if {"father", "mother"} <= with_short_names.keys():
        columns = with_short_names
    has_code = any(cell in ("0", *_PED_SEXES) for cell in cells[_PED_COLUMNS["sex"] : _PED_WIDTH])
    return columns if "sample" in columns and ("sex" in columns or not has_code) else {}


def _as_ped(table: SmallTable) -> SmallTable:
    """Return a table without a header as a PED file, or refuse it if its columns may mean something else."""
    above = [_split_at_spaces(row) for row in table.above if not row.is_comment]
    rows = [row for row in above if _has_ped_sex(row.cells)] + [_split_at_spaces(row) for row in table.rows]
    # Blank cells that only line the columns up leave every row with the same number of others.
    if all(len(row.filled) == len(rows[0].filled) >= _PED_WIDTH for row in rows):
        rows = [replace(row, cells=row.filled) for row in rows]
    faulty = [row for row in above if len(row.filled) >= _PED_COLUMNS["sex"] and not _has_ped_sex(row.cells)]
    faulty += [row for row in rows if not _has_ped_columns(row)]
    if faulty:
        raise table.error(
            faulty[0],
            f"{quoted(faulty[0])} is not a row of a PED file, and there is no header that names the column sample. "
            "Give family, sample, father, mother, sex and phenotype in that order, or add a header.",
        )
    return replace(table, columns=_PED_COLUMNS, rows=rows)


def _split_at_spaces(row: Row) -> Row:
    """Return a row cut at its spaces too if only that makes it one of a PED file, which may mix tabs and spaces."""
    words = " ".join(row.cells).split()
    return replace(row, cells=words) if _has_ped_sex(words) and not _has_ped_sex(row.cells) else row


def _has_ped_sex(cells: list[str]) -> bool:
    """Tell whether some cells have a sex, known or not, where a PED file has it."""
    column = _PED_COLUMNS["sex"]
    return len(cells) > column and _karyotype(_without_ped_code(cells[column])) is not None


def _has_ped_columns(row: Row) -> bool:
    """Tell whether a row reaches PED's column of sex. In one without the family, a father of 0 is in the sample's."""
    return len(row.cells) > _PED_COLUMNS["sex"] and row.cells[_PED_COLUMNS["sample"]] != "0"


def _with_named_rows(table: SmallTable) -> SmallTable:
    """Return a table with a note in place of the rows that name no sample."""
    unnamed = [str(row.line) for row in table.rows if not table.cell(row, "sample")]
    if not unnamed:
        return table
    note = f"{table.path} has rows that name no sample, and were left out: line {_first_few(unnamed)}."
    return replace(table, rows=[row for row in table.rows if table.cell(row, "sample")], notes=[*table.notes, note])


def _karyotype(written: str) -> str | None:
    """Return the karyotype for some text, UNKNOWN_SEX if it says that sex is unknown, or None if it is no sex."""
    text = re.sub(r"[\s,]", "", written).upper().removeprefix("SEX_")
    if text in _NO_SEX:
        return UNKNOWN_SEX
    if text in _KARYOTYPES:
        return _KARYOTYPES[text]
    match = re.fullmatch(r"(4\d)?(?P<chromosomes>X0|X[XY]{1,4})", text)
    if match is None:
        return None
    chromosomes = match["chromosomes"]
    return chromosomes if chromosomes == "X0" else "".join(sorted(chromosomes))


def _without_ped_code(written: str) -> str:
    """Return the karyotype for one of PED's numbers, and any other text as it is."""
    match = _PED_CODE.fullmatch(written)
    return _PED_SEXES.get(str(int(match["code"])), UNKNOWN_SEX) if match else written


def _parent(written: str) -> str:
    return "" if written.casefold() in _NO_PARENT else written


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
