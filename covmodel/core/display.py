"""The short HTML tables that Jupyter shows for a cohort, a workspace and a result."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MAX_LISTED = 6  # as many names as fit on a line
STYLE = 'style="text-align: left; vertical-align: top"'


def listed(names: Iterable[str]) -> str:
    """Return the first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(names[:MAX_LISTED]) or "none"
    if len(names) > MAX_LISTED:
        return f"{shown} and {len(names) - MAX_LISTED:,} more"
    return shown


def tally(column: "pd.Series") -> str:
    """Return how often a column has each of its commonest values."""
    return listed(f"{count:,} {value}" for value, count in column.value_counts().items())


def summary_table(title: str, rows: dict[str, str], notes: Iterable[str] = ()) -> str:
    """Return a table of headings and their texts. The texts stay text, whatever they hold."""
    note_rows = [("Note", note) for note in notes]
    lines = []
    for heading, text in [*rows.items(), *note_rows]:
        # Jupyter would typeset what lies between two dollar signs, unless an element parts them.
        safe = escape(text).replace("$", "<span>$</span>")
        lines.append(f"<tr><th {STYLE}>{heading}</th><td {STYLE}>{safe}</td></tr>")
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption><b>{title}</b></caption>{"".join(lines)}</table>'
