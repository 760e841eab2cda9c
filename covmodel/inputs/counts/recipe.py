"""The line above a count matrix in which `covmodel count` records how it counted."""

import json
from typing import Any

from covmodel.errors import InputError
from covmodel.io.fields import split_line
from covmodel.io.table import Table

RECIPE_PREFIX = "#covmodel-recipe"
# These share the recipe's line, so that a matrix has one line above its header. They are no rule of counting.
LENGTHS_KEY = "contig_lengths"
PARALOGS_KEY = "paralogs"


def recipe_line(recipe: dict[str, Any]) -> bytes:
    """Return the line that records a recipe."""
    return f"{RECIPE_PREFIX} {json.dumps(recipe)}\n".encode()


def find_recipe(table: Table) -> dict[str, Any] | None:
    """Return the recipe above a table's header, or None if it has none."""
    for line in table.preamble:
        is_quoted = line.startswith('"')  # by a spreadsheet
        text = split_line(line, table.delimiter)[0] if is_quoted else line
        if text.startswith(RECIPE_PREFIX):
            return _parse_recipe(text.removeprefix(RECIPE_PREFIX).lstrip(), table.file.path)
    return None


def _parse_recipe(text: str, path: str) -> dict[str, Any]:
    try:
        # Unlike `json.loads`, this allows the delimiters that a spreadsheet adds at the end.
        recipe, _ = json.JSONDecoder().raw_decode(text)
    except ValueError:
        recipe = None
    if not isinstance(recipe, dict):
        raise InputError(f"{path}: the {RECIPE_PREFIX} line is damaged. Copy it from the file as it was counted.")
    return recipe
