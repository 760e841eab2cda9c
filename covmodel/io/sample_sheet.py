"""Declared sex, from a sample sheet or a mapping."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from covmodel.errors import InputError
from covmodel.io.columns import column_key
from covmodel.io.table import open_table
from covmodel.io.text import FilePath

UNKNOWN = "unknown"
_SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "samples", "iid", "individual", "individualid", "id", "name")
_SEX_COLUMNS = ("sex", "declaredsex", "reportedsex", "sexgenotype", "karyotype", "gender")
_WORDS = {
    **dict.fromkeys(("F", "FEMALE"), "XX"),
    **dict.fromkeys(("M", "MALE"), "XY"),
    **dict.fromkeys(("XO", "45X", "45XO"), "X0"),
    **dict.fromkeys(("", "UNKNOWN", "U", "NA", "N/A", "#N/A", "<NA>", "NAN", "NONE", "NULL", "?", ".", "-"), UNKNOWN),
}


def parse_sex(value: object, where: str) -> str:
    text = re.sub(r"[\s,]", "", str(value)).upper().removeprefix("SEX_")
    if text in _WORDS:
        return _WORDS[text]
    if karyotype := re.fullmatch(r"(?:4\d)?(X0|X[XY]{1,4})", text):
        return "X0" if karyotype[1] == "X0" else "".join(sorted(karyotype[1]))
    cause = "a code that differs between tools" if text.isdecimal() else "not a known sex"
    raise InputError(
        f"{where}: sex is {str(value)[:40]!r}, {cause}. Write F, M or a karyotype such as XXY, or leave it blank."
    )


def read_sample_sheet(path: FilePath) -> tuple[dict[str, str] | None, str]:
    """Each sample's sex (None if the sheet has no such column), and the file's checksum."""
    with open_table(path, _is_header, "the columns sample and sex") as table:
        sample_column, sex_column = _find(table.names, _SAMPLE_COLUMNS), _find(table.names, _SEX_COLUMNS)
        records = list(table.records())
    if sample_column is None or sex_column is None:
        return None, table.file.checksum
    declared: dict[str, str] = {}
    for line, row in records:
        sample = row[sample_column]
        sex = parse_sex(row[sex_column], f"{table.file.path}, line {line}")
        if sample and declared.setdefault(sample, sex) != sex:
            raise table.file.error(
                line, f"sample {sample!r} is {sex} here, but {declared[sample]} further up. Keep one of the rows."
            )
    return declared, table.file.checksum


def declare_sex(names: Sequence[str], sex: Mapping[str, str] | None, source: str) -> tuple[pd.DataFrame, list[str]]:
    """The cohort's table of samples, and notes for the user."""
    samples = pd.DataFrame({"sample": names, "declared_sex": [(sex or {}).get(name, UNKNOWN) for name in names]})
    absent = [] if sex is None else [name for name in names if name not in sex]
    if not absent:
        return samples, []
    shown = ", ".join(absent[:3]) + (", ..." if len(absent) > 3 else "")
    return samples, [
        f"{source} lacks {len(absent):,} of the {len(names):,} samples ({shown}): no sex is declared for them."
    ]


def _find(names: list[str], synonyms: tuple[str, ...]) -> int | None:
    keys = list(map(column_key, names))
    return next((keys.index(synonym) for synonym in synonyms if synonym in keys), None)


def _is_header(names: list[str]) -> bool:
    # A lone "Samples" is a title.
    lone_title = [column_key(name) for name in names if name] == ["samples"]
    return _find(names, _SAMPLE_COLUMNS) is not None and not lone_title
