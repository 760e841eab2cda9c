"""Targets while they are being read, and their genome order.

Until the cohort is made they are an Arrow table. It has `contig` (as a dictionary), `start` and `end` (1-based), the
`line` of each row in its file, and those of ANNOTATIONS that the file has. `target_parsing.py` makes such tables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, contig_rank
from covmodel.genome.intervals import contig_origins
from covmodel.inputs.columns import COORDINATES, FRACTIONS
from covmodel.inputs.values import Values

ANNOTATIONS = ("name", *FRACTIONS)


@dataclass(frozen=True)
class Source:
    """An input, as messages name it."""

    name: str
    unit: str = "line"  # what its `line` counts

    def at(self, line: int) -> str:
        """Return the words for a place in the input, such as "counts.tsv, line 9"."""
        return f"{self.name}, {self.unit} {line}"

    def at_target(self, targets: pa.Table, row: int) -> str:
        """Return the words for the place from which one of the targets was read."""
        return self.at(targets["line"][row].as_py())


def sort_targets(parts: list[pa.Table], source: Source) -> pa.Table:
    """Return one table with its rows, and its dictionary of contigs, in genome order.

    The list `parts` is emptied, to free its memory.
    """
    if not sum(map(len, parts)):
        raise InputError(f"{source.name}: there are no targets. Add a row for each target below the header.")
    contigs, contig_t = _number_contigs(parts)
    targets = pa.concat_tables(part.drop_columns("contig") for part in parts).combine_chunks()
    parts.clear()
    targets = targets.add_column(0, "contig", pa.DictionaryArray.from_arrays(contig_t, contigs, safe=False))
    place_t = contig_origins(contig_t) + targets["start"].to_numpy()
    end_t = targets["end"].to_numpy()
    if _is_in_order(place_t, end_t):
        return targets
    # This sort takes linear time in the usual case, where only whole contigs are out of order.
    order = np.argsort(place_t, kind="stable")
    if not _is_in_order(place_t[order], end_t[order]):
        order = np.lexsort((end_t, place_t))
    return targets.take(order)


def _is_in_order(place_t: np.ndarray, end_t: np.ndarray) -> bool:
    starts_later = place_t[1:] > place_t[:-1]
    starts_alike = place_t[1:] == place_t[:-1]
    ends_no_sooner = end_t[1:] >= end_t[:-1]
    return bool((starts_later | (starts_alike & ends_no_sooner)).all())


def _number_contigs(parts: list[pa.Table]) -> tuple[pa.Array, np.ndarray]:
    """Return the contigs of all parts in genome order, and each row's index among them."""
    pieces = [piece for part in parts for piece in part["contig"].chunks]
    dictionaries = [piece.dictionary.to_pylist() for piece in pieces]
    contigs, number_of_spelling = _order_contigs(frozenset().union(*dictionaries))
    numbered = []
    for piece, spellings in zip(pieces, dictionaries, strict=True):
        numbers = np.array([number_of_spelling[spelling] for spelling in spellings], np.int32)
        numbered.append(numbers[piece.indices.to_numpy()])
    return contigs, np.concatenate(numbered)


@lru_cache(maxsize=4)  # the many files of one cohort have the same contigs
def _order_contigs(spellings: frozenset[str]) -> tuple[pa.Array, dict[str, int]]:
    """Return one spelling for each contig, even if the file mixes them, and each spelling's index among those."""
    chosen = {canonical_contig(spelling): spelling for spelling in sorted(spellings)}
    ordered = sorted(chosen, key=lambda contig: (contig_rank(contig), contig))
    number_of_contig = {contig: number for number, contig in enumerate(ordered)}
    number_of_spelling = {spelling: number_of_contig[canonical_contig(spelling)] for spelling in spellings}
    return pa.array([chosen[contig] for contig in ordered]), number_of_spelling


def order_repeats(targets: pa.Table, key: Callable[[np.ndarray], np.ndarray] | None = None) -> np.ndarray | None:
    """Return an order of sorted targets in which equal intervals go by annotation, and then by the `key` of their rows.

    Return None if no interval is repeated.
    """
    equals_next = np.logical_and.reduce([values[1:] == values[:-1] for values in coordinates(targets)])
    if not equals_next.any():
        return None
    before_repeat = np.flatnonzero(equals_next)
    tied = np.union1d(before_repeat, before_repeat + 1)
    interval_t = np.cumsum(np.append(True, ~equals_next))
    sort_keys = {"interval": interval_t[tied]}
    for role in ANNOTATIONS:
        if role in targets.column_names:
            sort_keys[role] = targets[role].take(tied)
    if key is not None:
        sort_keys["key"] = key(tied)
    tied_order = pc.sort_indices(pa.table(sort_keys), [(name, "ascending") for name in sort_keys])
    order = np.arange(len(targets))
    order[tied] = tied[tied_order.to_numpy()]
    return order


def check_zero_length(targets: pa.Table, source: Source, is_excused: Callable[[int], bool]) -> list[str]:
    """Refuse intervals of no length, but for the rows that are excused. Return a note on those, if there are any.

    Published exon lists hold a few (ExomeDepth's does). Without reads they are harmless, and masked like any other.
    """
    rows = np.flatnonzero(lengths_of(targets) <= 0).tolist()
    for row in rows:
        if not is_excused(row):
            raise InputError(
                f"{source.at_target(targets, row)}: the interval {locus_of(targets, row)} has zero length. "
                "Correct its start and end, or remove the row."
            )
    if not rows:
        return []
    return [f"targets with zero length and no reads: {len(rows):,}, the first at {locus_of(targets, rows[0])}."]


def coordinates(targets: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sorted target's index among `contig_names`, its start and its end."""
    contig_t = targets["contig"].chunk(0).indices.to_numpy()
    return contig_t, targets["start"].to_numpy(), targets["end"].to_numpy()


def contig_names(targets: pa.Table) -> list[str]:
    """Return the canonical names of the contigs of sorted targets."""
    spellings = targets["contig"].chunk(0).dictionary.to_pylist()
    return [canonical_contig(spelling) for spelling in spellings]


def lengths_of(targets: pa.Table) -> np.ndarray:
    """Return the number of bases in each target."""
    return targets["end"].to_numpy() - targets["start"].to_numpy() + 1


def locus_of(targets: pa.Table, row: int) -> str:
    """Return one target as `contig:start-end`."""
    contig, start, end = (targets[role][row].as_py() for role in COORDINATES)
    return f"{contig}:{start}-{end}"


def annotation_of(targets: pa.Table, role: str) -> Values:
    """Return the column of one annotation. If the targets lack it, return one that is unknown throughout."""
    if role in targets.column_names:
        return targets[role]
    unknown = "" if role == "name" else np.nan
    return pa.repeat(unknown, len(targets))


def with_column(targets: pa.Table, role: str, values: Values | np.ndarray) -> pa.Table:
    """Return the targets with one column added or replaced."""
    columns = {name: targets[name] for name in targets.column_names}
    columns[role] = values
    return pa.table(columns)


def to_frame(targets: pa.Table) -> pd.DataFrame:
    """Return the targets with the columns of `Cohort.targets`."""
    # Arrow's own memory is read-only, and users may edit the frame.
    columns = {
        "contig": targets["contig"].cast(pa.string()).to_pandas(),
        "start": np.require(targets["start"], requirements="W"),
        "end": np.require(targets["end"], requirements="W"),
        "name": annotation_of(targets, "name").to_pandas(),
    }
    for role in FRACTIONS:
        is_given = role in targets.column_names
        columns[role] = np.require(targets[role], requirements="W") if is_given else np.full(len(targets), np.nan)
    return pd.DataFrame(columns, copy=False)
