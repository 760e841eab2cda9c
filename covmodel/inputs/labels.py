"""The samples' technical labels, such as their sequencing runs and barcodes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from covmodel.errors import InputError
from covmodel.inputs.columns import column_key
from covmodel.inputs.sample_sheet import Sheet
from covmodel.inputs.small_table import BLANKS, SmallTable

LabelValues: TypeAlias = Mapping[str, Mapping[Any, Any]]  # by the label's heading, and then by the sample's name

MAX_LABELS = 20  # by judgement: each further label makes the test of all the others stricter


def split_labels(labels: str | Iterable[str] | None) -> list[str]:
    """Return the columns that --labels names, which may have commas between them."""
    given = [labels] if isinstance(labels, str) else list(labels or [])
    names = [name.strip() for text in given for name in text.split(",") if name.strip()]
    if given and not names:
        raise InputError("--labels names no column. Name some, as in run,barcode, or leave the option out.")
    return names


def labels_in(sheet: Sheet, names: list[str]) -> LabelValues:
    """Return the values in some columns of a sheet. Letter case and punctuation do not matter in their names."""
    table = sheet.table
    values = {}
    for name in names:
        column = _find_column(table, name)
        of_sample: dict[str, str] = {}
        for row in table.rows:
            sample = table.cell(row, "sample")
            value = _tidied(row.cells[column])
            earlier = of_sample.setdefault(sample, value)
            if earlier.casefold() != value.casefold():
                raise table.error(
                    row, f"sample {sample!r} has the {name} {value!r} here, but {earlier!r} further up. Keep one row."
                )
        values[table.headings[column]] = of_sample
    return values


def label_table(samples: Sequence[str], values: LabelValues) -> tuple[pd.DataFrame, list[str]]:
    """Return `Cohort.labels`, and notes for the user."""
    if len(values) > MAX_LABELS:
        raise InputError(f"{len(values)} labels were given. Give at most {MAX_LABELS}.")
    columns: dict[str, list[str]] = {}
    notes = []
    for heading, of_sample in values.items():
        word = _safe_word(heading, taken=list(columns))
        texts = {str(sample): _tidied(value) for sample, value in of_sample.items()}
        columns[word] = _spelt_alike([texts.get(sample, "") for sample in samples])
        if n_blank := columns[word].count(""):
            notes.append(
                f"Samples without the label {heading!r}, whose calls are not checked against it: "
                f"{n_blank:,} of {len(samples):,}."
            )
    return pd.DataFrame(columns, dtype=str), notes


def _find_column(table: SmallTable, name: str) -> int:
    """Return the one column with this very heading, or else the one whose heading differs only in its spelling."""
    path = table.path
    if not table.headings:
        raise InputError(f"--labels: {path} has no header, and so no column {name!r}. Give a table that has one.")
    exact = [column for column, heading in enumerate(table.headings) if heading == name]
    alike = [column for column, heading in enumerate(table.headings) if column_key(heading) == column_key(name)]
    found = exact or alike
    if not found:
        headings = ", ".join(filter(None, table.headings))
        raise InputError(f"--labels: {path} has no column {name!r}. Choose from {headings}.")
    if len(found) > 1:
        raise InputError(f"--labels: {path} has {len(found)} columns called {name!r}. Rename all but one.")
    return found[0]


def _tidied(value: object) -> str:
    """Return a value as one line of text, which is empty for any of the usual ways to write that it is unknown."""
    text = " ".join(str(value).split())
    return "" if text.casefold() in BLANKS else text


def _spelt_alike(values: list[str]) -> list[str]:
    """Return the values with one spelling, the first, for all that differ only in letter case."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(value.casefold(), value) for value in values]


def _safe_word(heading: str, taken: list[str]) -> str:
    """Return a new word for a heading, in the letters, digits and underscores that any format can hold."""
    stem = "_".join(re.findall(r"[a-z0-9]+", str(heading).casefold())) or "label"
    word = stem
    number = 1
    while word in taken:
        number += 1
        word = f"{stem}_{number}"
    return word
