"""Targets: check them, put them in genome order, and match those of different inputs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel import limits
from covmodel.contigs import canonical_contig, contig_rank
from covmodel.errors import InputError
from covmodel.io.columns import COORDINATES, FRACTIONS, Columns
from covmodel.io.table import Table
from covmodel.io.text import Chunk
from covmodel.io.values import Describe, as_fractions, as_positions, as_text, first_true

ANNOTATIONS = ("name", *FRACTIONS)
# ASCII, as in SAM, and neither a spreadsheet's summary row nor a mistyped "chrX.", which would pass for an autosome.
_CONTIG = re.compile(r"(?!(grand ?)?totals?$|(sum|mean|median|average)$)[ -~]*[!-~](?<![.,])", re.ASCII | re.IGNORECASE)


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
    """The table's chunks, up to the limit on targets."""
    for chunk in table.chunks:
        check_target_count(chunk.first_line + chunk.n_lines - 1 - table.header_line, Source(table.file.path))
        yield chunk


def parse_targets(cells: pa.Table, lines: np.ndarray, columns: Columns, source: Source) -> pa.Table:
    """Coordinates (1-based), annotations and the `line` of each row."""

    def describe(role: str) -> Describe:
        return lambda row: f"{source.at(lines[row])}: {columns.names[columns.roles[role]]}"

    given = {role: cells[index] for role, index in columns.roles.items()}
    contig = as_text(given["contig"])
    for spelling in contig.unique().to_pylist():
        if not _CONTIG.fullmatch(spelling):
            raise InputError(
                f"{describe('contig')(contig.index(spelling).as_py())} is {repr(spelling) if spelling else 'empty'}, "
                "not a contig's name. Spell it as the reference does, or remove the row if it is not a target."
            )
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
    # A quoted tab would break the tables that the name is written to.
    name = pc.replace_substring_regex(as_text(given.get("name", pa.nulls(len(lines)))), r"[\t\r\n]", " ")
    fractions = {
        role: as_fractions(given[role], describe(role)) if role in given else np.full(len(lines), np.nan)
        for role in FRACTIONS
    }
    return pa.table({"contig": contig, "start": first_base, "end": end, "name": name, **fractions, "line": lines})


def sort_targets(
    parts: list[pa.Table], source: Source, fingerprint: Callable[[np.ndarray], np.ndarray] | None = None
) -> pd.DataFrame:
    """Rows in genome order. Equal intervals go by annotation, then by the `fingerprint` of their lines' counts."""
    if not sum(map(len, parts)):
        raise InputError(f"{source.name}: there are no targets. Add a row for each target below the header.")
    targets = pa.concat_tables(parts).to_pandas(use_threads=False)
    codes, spellings = pd.factorize(targets["contig"])
    # One spelling for each contig, even if the file mixes them.
    spelling = {canonical_contig(name): name for name in sorted(spellings)}
    ranks = {name: rank for rank, name in enumerate(sorted(spelling, key=lambda name: (contig_rank(name), name)))}
    if len(spelling) < len(spellings):
        targets["contig"] = targets["contig"].map({name: spelling[canonical_contig(name)] for name in spellings})
    rank = np.array([ranks[canonical_contig(name)] for name in spellings], dtype=np.int64)[codes]
    position, end = rank << 32 | targets["start"].to_numpy(), targets["end"].to_numpy()
    order = np.lexsort((end, position))
    repeats = np.flatnonzero((np.diff(position[order]) == 0) & (np.diff(end[order]) == 0))
    if len(repeats):
        tied = np.union1d(repeats, repeats + 1)
        ties = targets.take(order[tied]).assign(position=position[order[tied]])
        ties["fingerprint"] = fingerprint(ties["line"].to_numpy()) if fingerprint else 0
        order[tied] = ties.sort_values(["position", "end", *ANNOTATIONS, "fingerprint"]).index
    return targets.take(order).reset_index(drop=True)


def check_zero_length(targets: pd.DataFrame, source: Source, is_excused: Callable[[pd.Series], bool]) -> list[str]:
    """Refuses intervals of no length, but for the excused ones, of which it gives a note.

    Published exon lists hold a few (ExomeDepth's does). Without reads they are harmless, and masked like any other.
    """
    empty = targets[targets["end"] < targets["start"]]
    for row, (_, target) in enumerate(empty.iterrows()):
        if not is_excused(target):
            raise InputError(
                f"{source.at(target['line'])}: the interval {_label(empty, row)} has zero length. "
                "Correct its start and end, or remove the row."
            )
    if empty.empty:
        return []
    return [f"{source.name}: targets with zero length and no reads: {len(empty):,}, the first at {_label(empty, 0)}."]


def require_same_targets(targets: pd.DataFrame, source: Source, first: pd.DataFrame, first_source: Source) -> None:
    """Both are sorted."""
    ours, theirs = _intervals(targets), _intervals(first)
    shared = min(len(ours), len(theirs))
    row = first_true((ours[:shared] != theirs[:shared]).any(axis=1).to_numpy())
    if row is None and len(ours) == len(theirs):
        return
    row = shared if row is None else row
    found, expected = (_label(frame, row) if row < len(frame) else "no more targets" for frame in (targets, first))
    where, other = (
        origin.at(frame["line"].iloc[row]) if row < len(frame) else origin.name
        for origin, frame in ((source, targets), (first_source, first))
    )
    raise InputError(
        f"{where}: the targets differ between files. The first difference is {found} here, but {expected} in {other}. "
        + (_off_by_one(theirs, ours) or "Count every sample over the same targets.")
    )


def annotate(targets: pd.DataFrame, source: Source, table: pd.DataFrame, table_source: Source) -> pd.DataFrame:
    """Targets with the table's fractions, and its names where they had none. Both are sorted."""
    ours, theirs = _intervals(targets), _intervals(table)
    keys = list(COORDINATES)
    counted_empty = set(ours[ours["end"] < ours["start"]].itertuples(index=False))
    check_zero_length(
        table, table_source, lambda row: (canonical_contig(row.contig), row.start, row.end) in counted_empty
    )
    spans = theirs.reset_index().groupby(keys, sort=False)["index"].agg(["min", "max"])
    matched = ours.join(spans, on=keys)
    if (bad := first_true(matched["min"].isna().to_numpy())) is not None:
        raise InputError(
            f"{table_source.name}: it lacks the target {_label(targets, bad)} of "
            f"{source.at(targets['line'].iloc[bad])}. "
            + (_off_by_one(ours, theirs) or "Give the table of the targets that were counted.")
        )
    # Repeats of an interval pair off in order, so that each keeps a name of its own.
    rows = np.minimum(matched["min"] + ours.groupby(keys, sort=False).cumcount(), matched["max"])
    found = table.take(rows.astype(np.int64)).reset_index(drop=True)
    return fill_annotations(targets.assign(**{role: found[role].fillna(targets[role]) for role in FRACTIONS}), found)


def fill_annotations(targets: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Fills in what `targets` lacks from the same rows of `other`."""
    return targets.assign(
        name=targets["name"].where(targets["name"] != "", other["name"]),
        **{role: targets[role].fillna(other[role]) for role in FRACTIONS},
    )


def _intervals(targets: pd.DataFrame) -> pd.DataFrame:
    codes, spellings = pd.factorize(targets["contig"])
    return targets[list(COORDINATES)].assign(contig=spellings.map(canonical_contig).take(codes))


def _label(targets: pd.DataFrame, row: int) -> str:
    return "{}:{}-{}".format(*targets.iloc[row][list(COORDINATES)])


def _off_by_one(wanted: pd.DataFrame, offered: pd.DataFrame) -> str:
    known = pd.MultiIndex.from_frame(offered)
    for start, end in ((1, 0), (-1, 0), (1, 1), (-1, -1), (0, 1), (0, -1)):
        shifted = wanted.assign(start=wanted["start"] + start, end=wanted["end"] + end)
        if pd.MultiIndex.from_frame(shifted).isin(known).all():
            return "All targets are off by one, so one file is probably 0-based. Make both 1-based and inclusive."
    return ""
