"""HGNC's table of approved symbols, with their previous symbols and aliases."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from covmodel.data.columns import ALIASES
from covmodel.errors import InputError
from covmodel.inputs.small_table import columns_named
from covmodel.io.table import open_table
from covmodel.io.text import FilePath

# As in HGNC's complete set, and in its custom downloads. The first two kinds of other name are in order of merit.
_SYNONYMS = {
    "previous": ("prevsymbol", "previoussymbols", "previoussymbol"),
    "alias": ("aliassymbol", "aliassymbols"),
    "symbol": ("symbol", "approvedsymbol"),
    "status": ("status",),
}


@dataclass(frozen=True)
class Aliases:
    """One file that has been read. All names are in upper case."""

    path: str
    checksum: str
    meanings: dict[str, set[str]]  # the approved symbols that each name may stand for

    def among(self, known: Collection[str]) -> pd.DataFrame:
        """Return aliases.tsv: for each other name, the genes that it may mean, spelt as some known genes are.

        A name that may mean several genes keeps them all, even those that are not known, so that it stays ambiguous.
        """
        spelling = {name.upper(): name for name in known}
        known_as: dict[str, list[str]] = defaultdict(list)
        for name, symbols in self.meanings.items():
            if name in spelling and len(symbols) == 1:
                known_as[min(symbols)].append(spelling[name])
        rows = []
        for name, symbols in self.meanings.items():
            if name not in spelling and not known_as.keys().isdisjoint(symbols):
                for symbol in sorted(symbols):
                    genes = [spelling[symbol]] if symbol in spelling else known_as.get(symbol, [symbol])
                    rows += [(name, gene) for gene in genes]
        pairs = pd.DataFrame(sorted(rows), columns=["name", "gene"], dtype=str)
        return ALIASES.build(name=pairs["name"], gene=pairs["gene"])


def read_aliases(path: FilePath) -> Aliases:
    """Read the table. An approved symbol means only its own gene, and a previous one outweighs an alias."""
    by_kind: dict[str, dict[str, set[str]]] = {kind: defaultdict(set) for kind in ("alias", "previous", "symbol")}
    with open_table(path, lambda cells: bool(_find_columns(cells)), "symbol, prev_symbol and alias_symbol") as table:
        columns = _find_columns(table.names)
        for chunk in table.chunks:
            for _, row in table.rows(chunk):
                cells = {meaning: row[column].strip('"').upper() for meaning, column in columns.items()}
                if "WITHDRAWN" not in cells.pop("status", ""):
                    for kind, cell in cells.items():
                        for name in filter(None, re.split(r"\s*[|,]\s*", cell)):
                            by_kind[kind][name].add(cells["symbol"])
    if not by_kind["symbol"]:
        raise InputError(f"{table.path}: it lists no gene. Download it again.")
    meanings = {name: symbols for own in by_kind.values() for name, symbols in own.items()}
    return Aliases(path=table.path, checksum=table.file.checksum, meanings=meanings)


def _find_columns(cells: list[str]) -> dict[str, int]:
    columns = columns_named(cells, _SYNONYMS)
    return columns if "symbol" in columns and columns.keys() & {"previous", "alias"} else {}
