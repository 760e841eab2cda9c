"""Match the sorted targets of different inputs, and carry annotations across."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.errors import InputError
from covmodel.genome.contigs import contig_among
from covmodel.genome.intervals import overlaps
from covmodel.inputs.columns import COORDINATES, FRACTIONS
from covmodel.inputs.targets import (
    Source,
    annotation_of,
    check_zero_length,
    contig_names,
    coordinates,
    locus_of,
    with_column,
)
from covmodel.inputs.values import Values, first_true

# The shifts of start and end by which 0-based and 1-based files may differ.
_SHIFTS_BY_ONE = ((1, 0), (-1, 0), (1, 1), (-1, -1), (0, 1), (0, -1))
_OFF_BY_ONE = "All targets are off by one, so one file is probably 0-based. Make both 1-based and inclusive."


def require_same_targets(targets: pa.Table, source: Source, first: pa.Table, first_source: Source) -> None:
    """Refuse targets that are not those of the first input, and show the first difference."""
    if _are_same(targets, first):
        return
    ours = _intervals(targets)
    theirs = _intervals(first)
    n_shared = min(len(ours), len(theirs))
    differs = (ours[:n_shared] != theirs[:n_shared]).any(axis=1).to_numpy()
    row = int(differs.argmax()) if differs.any() else n_shared
    found, where = _describe_target(targets, source, row)
    expected, first_where = _describe_target(first, first_source, row)
    fix = _OFF_BY_ONE if _is_off_by_one(theirs, ours) else "Count every sample over the same targets."
    raise InputError(
        f"{where}: the targets differ between files. "
        f"The first difference is {found} here, but {expected} in {first_where}. {fix}"
    )


def annotate(
    targets: pa.Table, source: Source, table: pa.Table, table_source: Source, needed_t: np.ndarray, *, has_pieces: bool
) -> pa.Table:
    """Return the targets with the fractions of a target table, and with its names where they had none.

    The table may lack the targets that are not needed. With `has_pieces`, a target may be a piece of one of its rows.
    """
    if not _are_same(targets, table):
        table = table.take(_matching_rows(targets, source, table, table_source, needed_t, has_pieces))
        if has_pieces and "gc" in table.column_names and "gc" in targets.column_names:
            # A piece's own GC content is truer than that of the whole target.
            is_piece_t = pc.or_(*(pc.not_equal(table[role], targets[role]) for role in ("start", "end")))
            own_t = fill_in(targets["gc"], table["gc"])
            table = with_column(table, "gc", pc.if_else(is_piece_t, own_t, table["gc"]))
    if "name" in table.column_names:
        targets = with_column(targets, "name", fill_in(annotation_of(targets, "name"), table["name"].fill_null("")))
    for role in FRACTIONS:
        if role in table.column_names:
            targets = with_column(targets, role, fill_in(table[role].fill_null(np.nan), annotation_of(targets, role)))
    return targets


def fill_in(values: Values, others: Values) -> Values:
    """Return the values of an annotation, with the others in the place of those that are unknown."""
    if pa.types.is_floating(values.type):
        takes_other = pc.and_not(pc.is_null(values, nan_is_null=True), pc.is_null(others, nan_is_null=True))
    else:
        is_unnamed = pc.is_in(values, pa.array(["", "."]))  # BED and interval_list have "." for no name
        takes_other = pc.and_(is_unnamed, pc.not_equal(others, ""))
    if not pc.any(takes_other).as_py():
        return values
    return pc.if_else(takes_other, others, values)


def _are_same(targets: pa.Table, others: pa.Table) -> bool:
    for ours, theirs in zip(coordinates(targets), coordinates(others), strict=True):
        if not np.array_equal(ours, theirs):
            return False
    return contig_names(targets) == contig_names(others)


def _describe_target(targets: pa.Table, source: Source, row: int) -> tuple[str, str]:
    """Return the words for a target and for its place in the input. The row may lie past the last target."""
    if row >= len(targets):
        return "no more targets", source.name
    return locus_of(targets, row), source.at_target(targets, row)


def _matching_rows(
    targets: pa.Table, source: Source, table: pa.Table, table_source: Source, needed_t: np.ndarray, has_pieces: bool
) -> pa.Array:
    """Return the row of the table that has each target's coordinates, or null if it has none."""
    ours = _intervals(targets)
    theirs = _intervals(table, known=set(contig_names(targets)))
    keys = list(COORDINATES)
    # The table may hold an interval of no length if the counts do, since that has been checked there.
    counted_empty = set(ours[ours["end"] < ours["start"]].itertuples(index=False))
    check_zero_length(table, table_source, is_excused=lambda row: tuple(theirs.iloc[row]) in counted_empty)
    rows_of_interval = theirs.reset_index().groupby(keys, sort=False)["index"].agg(first_row="min", last_row="max")
    matched = ours.join(rows_of_interval, on=keys)
    if has_pieces:
        whole_rows = _rows_that_hold(ours, theirs)
        matched = matched.fillna({"first_row": whole_rows, "last_row": whole_rows})
    bad = first_true(matched["first_row"].isna().to_numpy() & needed_t)
    if bad is not None:
        fix = "Give the table of the targets that were counted, with any padding."
        if _is_off_by_one(ours[needed_t], theirs):
            fix = _OFF_BY_ONE
        raise InputError(
            f"{table_source.name}: it lacks the target {locus_of(targets, bad)} of "
            f"{source.at_target(targets, bad)}. {fix}"
        )
    # Repeats of an interval pair off in order, so that each keeps a name of its own.
    earlier_repeats = ours.groupby(keys, sort=False).cumcount()
    rows = np.minimum(matched["first_row"] + earlier_repeats, matched["last_row"])
    return pa.array(rows, pa.int64(), from_pandas=True)


def _rows_that_hold(pieces: pd.DataFrame, wholes: pd.DataFrame) -> pd.Series:
    """Return the first row of `wholes` that each piece lies within, by the rows of those pieces that have one."""
    piece_n, whole_n = overlaps(pieces, wholes)
    starts_within_n = pieces["start"].to_numpy()[piece_n] >= wholes["start"].to_numpy()[whole_n]
    ends_within_n = pieces["end"].to_numpy()[piece_n] <= wholes["end"].to_numpy()[whole_n]
    rows = pd.Series(whole_n, index=piece_n)[starts_within_n & ends_within_n]
    return rows[~rows.index.duplicated()]


def _intervals(targets: pa.Table, known: set[str] | None = None) -> pd.DataFrame:
    """Return the targets' coordinates with canonical names for their contigs, or with those among the `known`."""
    keys = contig_names(targets)
    if known is not None:
        keys = [contig_among(key, known) for key in keys]
    names = pa.array(keys, pa.string())
    contigs = names.take(targets["contig"].chunk(0).indices)
    return with_column(targets.select(COORDINATES), "contig", contigs).to_pandas(use_threads=False)


def _is_off_by_one(wanted: pd.DataFrame, offered: pd.DataFrame) -> bool:
    """Tell whether all wanted intervals are among the offered ones once they are shifted by one base."""
    known = pd.MultiIndex.from_frame(offered)
    for start_shift, end_shift in _SHIFTS_BY_ONE:
        shifted = wanted.assign(start=wanted["start"] + start_shift, end=wanted["end"] + end_shift)
        if pd.MultiIndex.from_frame(shifted).isin(known).all():
            return True
    return False
