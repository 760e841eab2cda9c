"""Declared sex and parents, from a sample sheet or a PED file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from covmodel.errors import InputError
from covmodel.inputs.columns import column_key
from covmodel.io.table import open_table
from covmodel.io.text import FilePath, TextFile

UNKNOWN_SEX = "unknown"

# The names that each column may have, as `column_key` spells them. Of several, the one listed earlier is used.
SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "samples", "iid", "individual", "individualid", "id", "name")
_SYNONYMS = {
    "sample": SAMPLE_COLUMNS,
    "sex": ("sex", "declaredsex", "reportedsex", "sexgenotype", "karyotype", "gender"),
    "father": ("father", "fatherid", "paternalid", "paternal", "pat", "patid", "dad", "dadid"),
    "mother": ("mother", "motherid", "maternalid", "maternal", "mat", "matid", "mom", "momid", "mum"),
}

# A PED file has six columns: family, sample, father, mother, sex and phenotype.
_PED_WIDTH = 6
_PED_COLUMNS = {"sample": 1, "father": 2, "mother": 3, "sex": 4}
_PED_SEXES = {"1": "XY", "2": "XX"}  # any other number is unknown
_PED_NAME = re.compile(r"\.(ped|fam)(\.txt)?(\.gz)?$", re.IGNORECASE)

_NO_PARENT = ("", "0", "0.0", ".", "-", "-9", "NA")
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

    file: TextFile
    is_ped: bool  # whether 1 and 2 stand for male and female
    headings: list[str]  # or none, if it has no header
    columns: dict[str, int]  # for those of `_SYNONYMS` that it has
    rows: list[tuple[int, list[str]]]  # each with its line


def parse_sex(value: object, where: str) -> str:
    """Return the karyotype that a word such as `female` or `46,XY` stands for, or UNKNOWN_SEX."""
    text = re.sub(r"[\s,]", "", str(value)).upper().removeprefix("SEX_")
    if text in _NO_SEX:
        return UNKNOWN_SEX
    if text in _KARYOTYPES:
        return _KARYOTYPES[text]
    match = re.fullmatch(r"(4\d)?(?P<chromosomes>X0|X[XY]{1,4})", text)
    if match:
        chromosomes = match["chromosomes"]
        return chromosomes if chromosomes == "X0" else "".join(sorted(chromosomes))
    cause = "a code that differs between tools" if text.isdecimal() else "not a known sex"
    raise InputError(
        f"{where}: sex is {str(value)[:40]!r}, {cause}. Write F, M or a karyotype such as XXY, or leave it blank. "
        "Only a PED file may have 1 and 2."
    )


def sex_in(sheet: Sheet) -> DeclaredSex | None:
    """Return the sex that a sheet declares, or None if it has no such column."""
    if "sex" not in sheet.columns:
        return None
    declared: dict[str, str] = {}
    for line, row in sheet.rows:
        sample = row[sheet.columns["sample"]]
        written = row[sheet.columns["sex"]]
        if sheet.is_ped:
            written = _without_ped_code(written)
        sex = parse_sex(written, f"{sheet.file.path}, line {line}")
        if not sample:
            continue
        earlier = declared.setdefault(sample, sex)
        if earlier != sex:
            raise sheet.file.error(
                line, f"sample {sample!r} is {sex} here, but {earlier} further up. Keep one of the rows."
            )
    return DeclaredSex(source=str(sheet.file.path), of_sample=declared)


def read_parents(path: FilePath) -> pd.DataFrame:
    """Return `child`, `father` and `mother` for each sample that has a parent. A missing parent is empty."""
    sheet = read_sheet(path)
    has_parents = "father" in sheet.columns and "mother" in sheet.columns
    rows = sheet.rows if has_parents else []
    parents_of: dict[str, tuple[str, str]] = {}
    for line, row in rows:
        child = row[sheet.columns["sample"]]
        father = _parent(row[sheet.columns["father"]])
        mother = _parent(row[sheet.columns["mother"]])
        parents = (father, mother)
        earlier = parents_of.setdefault(child, parents)
        is_one_person = bool(father) and father == mother
        if child in parents or is_one_person or earlier != parents:
            raise sheet.file.error(line, f"the parents of {child!r} cannot be right. Give each person one row.")
    families = [(child, *parents) for child, parents in parents_of.items() if any(parents)]
    return pd.DataFrame(families, columns=["child", "father", "mother"], dtype=str)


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
            shown = ", ".join(absent[:3]) + (", ..." if len(absent) > 3 else "")
            notes.append(
                f"{declared.source} lacks {len(absent):,} of the {len(names):,} samples ({shown}): "
                "no sex is declared for them."
            )
    sex_s = [sex_of.get(name, UNKNOWN_SEX) for name in names]
    return pd.DataFrame({"sample": names, "declared_sex": sex_s}), notes


def read_sheet(path: FilePath) -> Sheet:
    """Read a sample sheet or a PED file."""
    named_as_ped = bool(_PED_NAME.search(str(path)))

    def is_header(names: list[str]) -> bool:
        is_comment = named_as_ped and names[0].startswith("#")
        is_title = [column_key(name) for name in names if name] == ["samples"]
        return "sample" in _find_columns(names) and not is_comment and not is_title

    def is_ped_row(cells: list[str]) -> bool:
        if named_as_ped:
            return len(cells) > _PED_COLUMNS["sex"]
        is_full = len(cells) >= _PED_WIDTH and all(cells[:_PED_WIDTH])
        return is_full and bool(re.fullmatch(r"[012](\.0)?", cells[_PED_COLUMNS["sex"]]))

    with open_table(path, is_header, "the columns sample and sex (or give a PED file)", is_ped_row) as table:
        rows = list(table.records())
    columns = _find_columns(table.names) if table.has_header else _PED_COLUMNS
    is_ped = named_as_ped or "father" in columns
    if is_ped:
        rows = [(line, row) for line, row in rows if not row[0].startswith("#")]
    headings = list(table.names) if table.has_header else []
    return Sheet(file=table.file, is_ped=is_ped, headings=headings, columns=columns, rows=rows)


def _find_columns(names: list[str]) -> dict[str, int]:
    """Return the column for each of `_SYNONYMS` that the header has."""
    keys = [column_key(name) for name in names]
    columns = {}
    for meaning, synonyms in _SYNONYMS.items():
        present = [synonym for synonym in synonyms if synonym in keys]
        if present:
            columns[meaning] = keys.index(present[0])
    return columns


def _without_ped_code(written: str) -> str:
    """Return the karyotype for one of PED's numbers, and any other text as it is."""
    match = re.fullmatch(r"(?P<code>-?\d+)([.,]0+)?", written)
    return _PED_SEXES.get(match["code"], UNKNOWN_SEX) if match else written


def _parent(written: str) -> str:
    return "" if written.upper() in _NO_PARENT else written
