"""Targets: check them, and put them in genome order.

Until the cohort is made they are an Arrow table of contig (a dictionary), start, end (1-based), the `line` of each
row in its file, and those annotations that the file has.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, contig_rank
from covmodel.inputs.columns import COORDINATES, FRACTIONS, Columns
from covmodel.inputs.values import Cells, Describe, as_fractions, as_positions, as_text, first_true
from covmodel.io.table import Table
from covmodel.io.text import Chunk, TextFile

ANNOTATIONS = ("name", *FRACTIONS)
LOCUS = re.compile(r"(?P<contig>[^\s,]+):(?P<start>\d+)(?:-(?P<end>\d+))?", re.ASCII)
SUMMARY_ROW = re.compile(r"(grand ?)?totals?|sum|mean|median|average", re.IGNORECASE)
# Much as in SAM. A summary row, a missing value or a mistyped "chrX." would pass for an autosome.
_CONTIG = re.compile(
    rf"(?!({SUMMARY_ROW.pattern}|nan?|n/a|none|null|inf|[\d.]+e\+\d+)$)\w[!#-:=?-~]*(?<![.,])", re.ASCII | re.IGNORECASE
)
_DECIMAL_CONTIG = re.compile(r"^(\d+)[.,]0+$")  # a column of numbers, written as 1.0
PROJECTED_AFTER_BYTES = 2**20


@dataclass(frozen=True)
class Source:
    """An input, as messages name it."""

    name: str
    unit: str = "line"

    def at(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def check_target_count(n_targets: int, source: Source) -> None:
    if n_targets > limits.MAX_TARGETS:
        raise InputError(f"{source.name}: it is past the limit of {limits.MAX_TARGETS:,} targets. Use wider bins.")


def target_chunks(table: Table) -> Iterator[Chunk]:
    """The table's chunks, up to the limit on targets. If it looks set to pass that, its lines are counted first."""
    file, counted = table.file, False

    def check(chunk: Chunk) -> int:
        check_target_count(n_rows := chunk.first_line + chunk.n_lines - 1 - table.header_line, Source(file.path))
        return n_rows

    for chunk in table.chunks:
        looks_long = check(chunk) > limits.MAX_TARGETS * file.fraction_read > 0
        if looks_long and not counted and file.bytes_read > PROJECTED_AFTER_BYTES:
            with closing(TextFile(file.path)) as again:
                counted = bool(max(map(check, again.chunks())))
        yield chunk


def parse_targets(given: Mapping[str, Cells], lines: np.ndarray, columns: Columns, source: Source) -> pa.Table:
    """Checks the cells that are given for each of the columns' roles."""

    def describe(role: str) -> Describe:
        label = columns.names[columns.roles[role]] if role in columns.roles else f"the target's {role}"
        return lambda row: f"{source.at(lines[row])}: {label}"

    if "locus" in given:
        given = {**given, **_split_loci(as_text(given["locus"]), describe("locus"))}
    contig = _as_contigs(given["contig"], describe("contig"))
    start, end = (as_positions(given[role], describe(role)) for role in ("start", "end"))
    first_base = start + columns.zero_based
    for row in np.flatnonzero(first_base == 0).tolist():
        # Panels that are otherwise 1-based add the whole mitochondrion as chrM:0-16571.
        if canonical_contig(contig[row].as_py()) != "MT":
            raise InputError(f"{describe('start')(row)} is 0, but coordinates are 1-based. Add 1 to BED-style starts.")
        first_base[row] = 1
    if (bad := first_true(end < first_base - 1)) is not None:
        raise InputError(
            f"{source.at(lines[bad])}: the interval {contig[bad].as_py()}:{start[bad]}-{end[bad]} is reversed. "
            "Correct its start and end, or remove the row."
        )
    parsed = {"contig": contig, "start": first_base, "end": end, "line": lines}
    if "name" in given:
        name = as_text(given["name"])
        plain = pc.all(pc.ascii_is_printable(name), min_count=0).as_py()
        # A quoted tab would break the tables that the name is written to.
        parsed["name"] = name if plain else pc.replace_substring_regex(name, r"[\t\r\n]", " ")
    return pa.table(parsed | {role: as_fractions(given[role], describe(role)) for role in FRACTIONS if role in given})


def role_cells(cells: pa.Table, columns: Columns) -> dict[str, Cells]:
    return {role: cells[str(index)] for role, index in columns.roles.items()}


def _split_loci(loci: Cells, describe: Describe) -> dict[str, Cells]:
    parts = pc.extract_regex(loci, f"^{LOCUS.pattern}$")
    if (bad := pc.index(parts.is_null(), True).as_py()) >= 0:
        raise InputError(f"{describe(bad)} is {loci[bad].as_py()[:60]!r}. Write an interval as contig:start-end.")
    contig, start, end = (pc.struct_field(parts, role) for role in COORDINATES)
    return {"contig": contig, "start": start, "end": pc.if_else(pc.equal(end, ""), start, end)}


def _as_contigs(cells: Cells, describe: Describe) -> pa.DictionaryArray:
    text = cells if cells.type == pa.string() and not cells.null_count else as_text(cells)
    coded = text.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    spellings = [_DECIMAL_CONTIG.sub(r"\1", spelling.strip()) for spelling in coded.dictionary.to_pylist()]
    for code, spelling in enumerate(spellings):
        if ";" in spelling:
            fix = "It looks like several features in one row. Give each its own: featureCounts does so with -f."
        elif not _CONTIG.fullmatch(spelling):
            fix = "Spell it as the reference does, or remove the row if it is not a target."
        else:
            continue
        shown = repr(spelling[:60]) if spelling else "empty"
        raise InputError(f"{describe(coded.indices.index(code).as_py())} is {shown}, not a contig's name. {fix}")
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(spellings, pa.string()), safe=False)


def sort_targets(parts: list[pa.Table], source: Source) -> pa.Table:
    """Rows in genome order, and the contigs' dictionary too. `parts` is emptied, to free its memory."""
    if not sum(map(len, parts)):
        raise InputError(f"{source.name}: there are no targets. Add a row for each target below the header.")
    coded = [chunk for part in parts for chunk in part["contig"].chunks]
    spellings = [chunk.dictionary.to_pylist() for chunk in coded]
    contigs, ranks = _rank_contigs(frozenset().union(*spellings))
    rank = np.concatenate(
        [
            np.array([ranks[name] for name in names], np.int32)[chunk.indices.to_numpy()]
            for chunk, names in zip(coded, spellings, strict=True)
        ]
    )
    targets = pa.concat_tables(part.drop_columns("contig") for part in parts).combine_chunks()
    parts.clear()
    del coded
    targets = targets.add_column(0, "contig", pa.DictionaryArray.from_arrays(rank, contigs, safe=False))
    position, end = rank.astype(np.int64) << 32 | targets["start"].to_numpy(), targets["end"].to_numpy()
    if _in_order(position, end):
        return targets
    order = np.argsort(position, kind="stable")  # linear where only whole contigs are out of order
    return targets.take(order if _in_order(position[order], end[order]) else np.lexsort((end, position)))


def _in_order(position: np.ndarray, end: np.ndarray) -> bool:
    return bool(((position[1:] > position[:-1]) | ((position[1:] == position[:-1]) & (end[1:] >= end[:-1]))).all())


@lru_cache(maxsize=4)
def _rank_contigs(spellings: frozenset[str]) -> tuple[pa.Array, dict[str, int]]:
    """One spelling for each contig, even if the file mixes them, and each spelling's place among those."""
    spelling = {canonical_contig(name): name for name in sorted(spellings)}
    ranks = {name: rank for rank, name in enumerate(sorted(spelling, key=lambda name: (contig_rank(name), name)))}
    return pa.array([spelling[name] for name in ranks]), {name: ranks[canonical_contig(name)] for name in spellings}


def coordinates(targets: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of sorted targets: each one's index among `contig_names`, start and end."""
    return targets["contig"].chunk(0).indices.to_numpy(), targets["start"].to_numpy(), targets["end"].to_numpy()


def contig_names(targets: pa.Table) -> list[str]:
    """Canonical."""
    return list(map(canonical_contig, targets["contig"].chunk(0).dictionary.to_pylist()))


def order_repeats(targets: pa.Table, key: Callable[[np.ndarray], np.ndarray] | None = None) -> np.ndarray | None:
    """The order in which equal intervals go by annotation, then by the `key` of their rows. None if there are none."""
    repeats = np.logical_and.reduce([values[1:] == values[:-1] for values in coordinates(targets)])
    if not repeats.any():
        return None
    tied = np.union1d(np.flatnonzero(repeats), np.flatnonzero(repeats) + 1)
    ties = {"interval": np.cumsum(np.append(True, ~repeats))[tied]}
    ties |= {role: targets[role].take(tied) for role in ANNOTATIONS if role in targets.column_names}
    ties |= {"key": key(tied)} if key else {}
    order = np.arange(len(targets))
    order[tied] = tied[pc.sort_indices(pa.table(ties), [(name, "ascending") for name in ties]).to_numpy()]
    return order


def check_zero_length(targets: pa.Table, source: Source, is_excused: Callable[[int], bool]) -> list[str]:
    """Refuses intervals of no length, but for the excused rows, of which it gives a note.

    Published exon lists hold a few (ExomeDepth's does). Without reads they are harmless, and masked like any other.
    """
    empty = np.flatnonzero(targets["end"].to_numpy() < targets["start"].to_numpy()).tolist()
    for row in empty:
        if not is_excused(row):
            raise InputError(
                f"{source.at(targets['line'][row].as_py())}: the interval {label(targets, row)} has zero length. "
                "Correct its start and end, or remove the row."
            )
    if not empty:
        return []
    return [f"targets with zero length and no reads: {len(empty):,}, the first at {label(targets, empty[0])}."]


def label(targets: pa.Table, row: int) -> str:
    return "{}:{}-{}".format(*(targets[role][row].as_py() for role in COORDINATES))


def annotation(targets: pa.Table, role: str) -> Cells:
    """The column, or else one that is all unknown."""
    if role in targets.column_names:
        return targets[role]
    return pa.repeat("" if role == "name" else np.nan, len(targets))


def with_column(targets: pa.Table, role: str, values: Cells | np.ndarray) -> pa.Table:
    return pa.table({name: targets[name] for name in targets.column_names} | {role: values})


def to_frame(targets: pa.Table) -> pd.DataFrame:
    """As `Cohort.targets`."""
    text = {"contig": targets["contig"].cast(pa.string()), "name": annotation(targets, "name")}
    columns = {
        role: text[role].to_pandas() if role in text else np.require(annotation(targets, role), requirements="W")
        for role in (*COORDINATES, *ANNOTATIONS)
    }
    return pd.DataFrame(columns, copy=False)
