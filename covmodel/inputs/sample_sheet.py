"""Declared sex, from a sample sheet, a PED file or a mapping."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from covmodel.errors import InputError
from covmodel.inputs.columns import column_key
from covmodel.io.table import Table, open_table
from covmodel.io.text import FilePath

UNKNOWN = "unknown"
_SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "samples", "iid", "individual", "individualid", "id", "name")
_SEX_COLUMNS = ("sex", "declaredsex", "reportedsex", "sexgenotype", "karyotype", "gender")
_FATHER_COLUMNS = ("father", "fatherid", "paternalid", "paternal", "pat", "patid", "dad", "dadid")
_MOTHER_COLUMNS = ("mother", "motherid", "maternalid", "maternal", "mat", "matid", "mom", "momid", "mum")
_NO_PARENT = ("", "0", "0.0", ".", "-", "-9", "NA")
_PED_CODES = {"1": "XY", "2": "XX"}  # any other number is unknown
_PED_NAME = re.compile(r"\.(ped|fam)(\.txt)?(\.gz)?$", re.IGNORECASE)
_WORDS = {
    **dict.fromkeys(("F", "FEMALE"), "XX"),
    **dict.fromkeys(("M", "MALE"), "XY"),
    **dict.fromkeys(("XO", "45X", "45XO"), "X0"),
    **dict.fromkeys(
        ("", "UNKNOWN", "U", "OTHER", "NA", "N/A", "#N/A", "<NA>", "NAN", "NONE", "NULL", "?", ".", "-"), UNKNOWN
    ),
}


def parse_sex(value: object, where: str) -> str:
    text = re.sub(r"[\s,]", "", str(value)).upper().removeprefix("SEX_")
    if text in _WORDS:
        return _WORDS[text]
    if karyotype := re.fullmatch(r"(?:4\d)?(X0|X[XY]{1,4})", text):
        return "X0" if karyotype[1] == "X0" else "".join(sorted(karyotype[1]))
    cause = "a code that differs between tools" if text.isdecimal() else "not a known sex"
    raise InputError(
        f"{where}: sex is {str(value)[:40]!r}, {cause}. Write F, M or a karyotype such as XXY, or leave it blank. "
        "Only a PED file may have 1 and 2."
    )


def _read_sheet(path: FilePath) -> tuple[Table, bool, list[tuple[int, list[str]]]]:
    """The table, whether it is a PED file, and its rows."""
    ped_name = bool(_PED_NAME.search(str(path)))

    def is_header(names: list[str]) -> bool:
        return _is_header(names) and not (ped_name and names[0].startswith("#"))

    def is_ped_row(cells: list[str]) -> bool:
        return (
            len(cells) >= 5
            if ped_name
            else len(cells) >= 6 and all(cells[:6]) and bool(re.fullmatch(r"[012](\.0)?", cells[4]))
        )

    with open_table(path, is_header, "the columns sample and sex (or give a PED file)", is_ped_row) as table:
        ped = ped_name or not table.has_header or _find(table.names, _FATHER_COLUMNS) is not None
        return table, ped, [(line, row) for line, row in table.records() if not (ped and row[0].startswith("#"))]


def read_parents(path: FilePath) -> pd.DataFrame:
    """Child, father and mother, for each sample that has a parent. A missing parent is empty."""
    table, _, records = _read_sheet(path)
    named = [_find(table.names, synonyms) for synonyms in (_SAMPLE_COLUMNS, _FATHER_COLUMNS, _MOTHER_COLUMNS)]
    columns = [column for column in named if column is not None] if table.has_header else [1, 2, 3]
    parents: dict[str, tuple[str, ...]] = {}
    for line, row in records if len(columns) == 3 else ():
        child, *own = (row[column] for column in columns)
        found = tuple("" if name.upper() in _NO_PARENT else name for name in own)
        if child in found or (found[0] and found[0] == found[1]) or parents.setdefault(child, found) != found:
            raise table.file.error(line, f"the parents of {child!r} cannot be right. Give each person one row.")
    rows = [(child, *found) for child, found in parents.items() if any(found)]
    return pd.DataFrame(rows, columns=["child", "father", "mother"], dtype=str)


def read_sample_sheet(path: FilePath) -> tuple[dict[str, str] | None, str]:
    """Each sample's sex (None if the sheet has no such column), and the file's checksum."""
    table, ped, records = _read_sheet(path)
    named = _find(table.names, _SAMPLE_COLUMNS), _find(table.names, _SEX_COLUMNS)
    sample_column, sex_column = named if table.has_header else (1, 4)
    if sample_column is None or sex_column is None:
        return None, table.file.checksum
    declared: dict[str, str] = {}
    for line, row in records:
        sample, value = row[sample_column], row[sex_column]
        if ped and (code := re.fullmatch(r"(-?\d+)([.,]0+)?", value)):
            value = _PED_CODES.get(code[1], UNKNOWN)
        sex = parse_sex(value, f"{table.file.path}, line {line}")
        if sample and declared.setdefault(sample, sex) != sex:
            raise table.file.error(
                line, f"sample {sample!r} is {sex} here, but {declared[sample]} further up. Keep one of the rows."
            )
    return declared, table.file.checksum


def declare_sex(
    names: Sequence[str], sex: Mapping[str, str] | None, source: str, stored: Mapping[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """The cohort's table of samples, and notes for the user. `sex` takes precedence over what stores declare."""
    declared = {**stored, **(sex or {})}
    samples = pd.DataFrame({"sample": names, "declared_sex": [declared.get(name, UNKNOWN) for name in names]})
    absent = [] if sex is None else [name for name in names if name not in declared]
    if not absent:
        return samples, []
    shown = ", ".join(absent[:3]) + (", ..." if len(absent) > 3 else "")
    return samples, [
        f"{source} lacks {len(absent):,} of the {len(names):,} samples ({shown}): no sex is declared for them."
    ]


def is_sample_column(name: str) -> bool:
    return column_key(name) in _SAMPLE_COLUMNS


def _find(names: list[str], synonyms: tuple[str, ...]) -> int | None:
    keys = list(map(column_key, names))
    return next((keys.index(synonym) for synonym in synonyms if synonym in keys), None)


def _is_header(names: list[str]) -> bool:
    # A lone "Samples" is a title.
    lone_title = [column_key(name) for name in names if name] == ["samples"]
    return _find(names, _SAMPLE_COLUMNS) is not None and not lone_title
