"""Match the sorted targets of different inputs, and carry annotations across."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.inputs.columns import COORDINATES
from covmodel.inputs.targets import (
    ANNOTATIONS,
    Source,
    annotation,
    check_zero_length,
    contig_names,
    coordinates,
    label,
    with_column,
)
from covmodel.inputs.values import Cells, first_true


def require_same_targets(targets: pa.Table, source: Source, first: pa.Table, first_source: Source) -> None:
    if _are_same(targets, first):
        return
    ours, theirs = _intervals(targets), _intervals(first)
    shared = min(len(ours), len(theirs))
    row = first_true((ours[:shared] != theirs[:shared]).any(axis=1).to_numpy())
    row = shared if row is None else row
    found, expected = (label(table, row) if row < len(table) else "no more targets" for table in (targets, first))
    where, other = (
        origin.at(table["line"][row].as_py()) if row < len(table) else origin.name
        for origin, table in ((source, targets), (first_source, first))
    )
    raise InputError(
        f"{where}: the targets differ between files. The first difference is {found} here, but {expected} in {other}. "
        + (_off_by_one(theirs, ours) or "Count every sample over the same targets.")
    )


def annotate(targets: pa.Table, source: Source, table: pa.Table, table_source: Source) -> pa.Table:
    """Targets with the table's fractions, and its names where they had none."""
    if not _are_same(targets, table):
        table = table.take(_matching_rows(targets, source, table, table_source))
    for role in set(ANNOTATIONS).intersection(table.column_names):
        ours, theirs = annotation(targets, role), table[role]
        targets = with_column(targets, role, fill_in(ours, theirs) if role == "name" else fill_in(theirs, ours))
    return targets


def fill_in(values: Cells, others: Cells) -> Cells:
    """The values of an annotation, or the others where those are unknown."""
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), others, values)
    # BED and interval_list have "." for no name.
    unnamed = pc.and_(pc.is_in(values, pa.array(["", "."])), pc.not_equal(others, ""))
    return pc.if_else(unnamed, others, values) if pc.any(unnamed).as_py() else values


def _are_same(targets: pa.Table, others: pa.Table) -> bool:
    pairs = zip(coordinates(targets), coordinates(others), strict=True)
    return all(np.array_equal(*pair) for pair in pairs) and contig_names(targets) == contig_names(others)


def _matching_rows(targets: pa.Table, source: Source, table: pa.Table, table_source: Source) -> np.ndarray:
    ours, theirs = _intervals(targets), _intervals(table)
    keys = list(COORDINATES)
    counted_empty = set(ours[ours["end"] < ours["start"]].itertuples(index=False))
    check_zero_length(table, table_source, lambda row: tuple(theirs.iloc[row]) in counted_empty)
    spans = theirs.reset_index().groupby(keys, sort=False)["index"].agg(["min", "max"])
    matched = ours.join(spans, on=keys)
    if (bad := first_true(matched["min"].isna().to_numpy())) is not None:
        raise InputError(
            f"{table_source.name}: it lacks the target {label(targets, bad)} of "
            f"{source.at(targets['line'][bad].as_py())}. "
            + (_off_by_one(ours, theirs) or "Give the table of the targets that were counted, with any padding.")
        )
    # Repeats of an interval pair off in order, so that each keeps a name of its own.
    rows = np.minimum(matched["min"] + ours.groupby(keys, sort=False).cumcount(), matched["max"])
    return np.asarray(rows, dtype=np.int64)


def _intervals(targets: pa.Table) -> pd.DataFrame:
    contig = targets["contig"].chunk(0)
    names = pa.array(map(canonical_contig, contig.dictionary.to_pylist()), pa.string())
    return with_column(targets.select(COORDINATES), "contig", names.take(contig.indices)).to_pandas(use_threads=False)


def _off_by_one(wanted: pd.DataFrame, offered: pd.DataFrame) -> str:
    known = pd.MultiIndex.from_frame(offered)
    for start, end in ((1, 0), (-1, 0), (1, 1), (-1, -1), (0, 1), (0, -1)):
        shifted = wanted.assign(start=wanted["start"] + start, end=wanted["end"] + end)
        if pd.MultiIndex.from_frame(shifted).isin(known).all():
            return "All targets are off by one, so one file is probably 0-based. Make both 1-based and inclusive."
    return ""
