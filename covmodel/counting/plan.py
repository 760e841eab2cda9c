"""Plan the rows of the count matrix, and the window of the genome that each takes its reads from.

A *place* is one number for a contig and a position, on the axis of `genome/intervals.py`.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core import limits
from covmodel.core.arrays import changes, spans
from covmodel.counting.header import Contig, Contigs
from covmodel.counting.options import Recipe
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, contig_among, contig_rank, spelt_like
from covmodel.genome.intervals import CONTIG_SHIFT, IntervalIndex, contig_origins
from covmodel.genome.paralogs import Group
from covmodel.io.text import FilePath

# A target stays whole up to the length of so many pieces. By judgement: an ordinary exon with its flanks then does.
UNCUT_PIECES = 2


def contig_numbers(place_n: np.ndarray) -> np.ndarray:
    """Return the number of each place's contig."""
    return place_n >> CONTIG_SHIFT


def positions(place_n: np.ndarray) -> np.ndarray:
    """Return each place's position within its contig."""
    return place_n - contig_origins(contig_numbers(place_n))


@dataclass(frozen=True)
class Windows:
    """The first and the last place of each target's window. Windows are sorted, and only amplicons overlap."""

    contigs: tuple[str, ...]  # the canonical names of those that hold targets, by their numbers
    lengths: np.ndarray  # of those contigs
    first_t: np.ndarray
    last_t: np.ndarray
    paralogs: tuple[Group, ...] = ()  # whose reads are also counted apart

    def __len__(self) -> int:
        return len(self.first_t)

    @property
    def contig_t(self) -> np.ndarray:
        """The number of each window's contig."""
        return contig_numbers(self.first_t)

    @property
    def width_t(self) -> np.ndarray:
        """The number of bases in each window."""
        return self.last_t - self.first_t + 1

    def numbers_of(self, keys: list[str]) -> np.ndarray:
        """Return the number of each of some contigs. All those without targets share one more number."""
        number_by_key = {key: number for number, key in enumerate(self.contigs)}
        return np.array([number_by_key.get(key, len(self.contigs)) for key in keys], np.int64)


@dataclass(frozen=True)
class Plan:
    """The rows of a count matrix."""

    targets: pd.DataFrame  # contig, start, end, name and perhaps gc; unpadded, and spelt as in the first BAM or CRAM
    windows: Windows
    n_uncut: int  # the targets after merging, before any were cut into bins or pieces

    def take(self, is_kept_t: np.ndarray) -> "Plan":
        """Return the plan of some of the rows."""
        windows = replace(self.windows, first_t=self.windows.first_t[is_kept_t], last_t=self.windows.last_t[is_kept_t])
        return replace(self, targets=self.targets[is_kept_t], windows=windows)


@dataclass(frozen=True)
class _Rows:
    """Named intervals from place to place, in the order of the genome."""

    first_t: np.ndarray
    last_t: np.ndarray
    name_t: np.ndarray


def make_plan(
    intervals: pd.DataFrame | None, source: FilePath | None, contigs: Contigs, bam: Path, recipe: Recipe
) -> Plan:
    """Sort, merge, cut and pad the user's intervals as the recipe says. Without any, whole chromosomes are cut.

    The intervals were read from `source`, and the contigs from `bam`. Messages name both.
    """
    if intervals is None:
        intervals = _whole_chromosomes(contigs)
    targeted, contig_t = _targeted_contigs(intervals, contigs)
    _require_within_contigs(intervals, targeted, contig_t, source, bam)

    given = _sorted_rows(intervals, contig_t)
    rows = _merged(given, only_equal=recipe.assay == "amplicon")
    n_uncut = len(rows.first_t)
    if recipe.piece_size:
        is_called_t = (np.array(list(targeted)) != "MT")[contig_numbers(rows.first_t)]
        rows = _cut_into_pieces(rows, is_called_t, recipe.piece_size, given)
    if recipe.bin_size:
        rows = _cut_into_bins(rows, recipe.bin_size)

    spellings = np.array([contig.name for contig in targeted.values()], object)
    targets = pd.DataFrame(
        {
            "contig": spellings[contig_numbers(rows.first_t)],
            "start": positions(rows.first_t),
            "end": positions(rows.last_t),
            "name": rows.name_t,
        }
    )
    windows = Windows(
        contigs=tuple(targeted),
        lengths=np.array([contig.length for contig in targeted.values()], np.int64),
        first_t=rows.first_t,
        last_t=rows.last_t,
    )
    if recipe.padding:
        windows = _padded(windows, recipe.padding)
    return Plan(targets=targets, windows=windows, n_uncut=n_uncut)


def _whole_chromosomes(contigs: Contigs) -> pd.DataFrame:
    """Return an interval for each chromosome. If no contig is named 1, names tell nothing, and all contigs count."""
    keys = list(contigs)
    if "1" in contigs:
        keys = [key for key in keys if key.isdecimal() or key in ("X", "Y")]
    return pd.DataFrame({"contig": keys, "start": 1, "end": [contigs[key].length for key in keys], "name": ""})


def _targeted_contigs(intervals: pd.DataFrame, contigs: Contigs) -> tuple[Contigs, np.ndarray]:
    """Return the contigs that hold intervals, in the order of the genome, and each interval's number among them."""
    spelling_t, spellings = pd.factorize(intervals["contig"])
    keys = [contig_among(name, contigs) for name in spellings]
    spelling_by_key = dict(zip(keys, spellings, strict=True))
    targeted = {}
    for key in sorted(spelling_by_key, key=contig_rank):
        # A contig that the reads' genome lacks has no known end.
        targeted[key] = contigs.get(key, Contig(name=spelling_by_key[key], length=limits.MAX_POSITION))
        if canonical_contig(targeted[key].name) != key:  # such as 23 for X
            targeted[key] = replace(targeted[key], name=spelt_like(key, targeted[key].name))
    number_by_key = {key: number for number, key in enumerate(targeted)}
    numbers = np.array([number_by_key[key] for key in keys], np.int64)
    return targeted, numbers[spelling_t]


def _require_within_contigs(
    intervals: pd.DataFrame, targeted: Contigs, contig_t: np.ndarray, source: FilePath | None, bam: Path
) -> None:
    """Refuse intervals that end past their contig, but for the mitochondrion, whose length varies within a build."""
    lengths = [limits.MAX_POSITION if key == "MT" else contig.length for key, contig in targeted.items()]
    length_t = np.array(lengths, np.int64)[contig_t]
    beyond = np.flatnonzero(intervals["end"].to_numpy() > length_t)
    if len(beyond):
        target = intervals.iloc[beyond[0]]
        raise InputError(
            f"{source}: the target {target['contig']}:{target['start']}-{target['end']} lies past the end of that "
            f"contig, which has {length_t[beyond[0]]:,} bases in {bam} (such targets: {len(beyond):,}). "
            "The targets are probably of another genome build. Give those of the build that the reads were aligned to."
        )


def _sorted_rows(intervals: pd.DataFrame, contig_t: np.ndarray) -> _Rows:
    """Sort by start, end and name, so that the order of the user's file does not matter."""
    origin_t = contig_origins(contig_t)
    first_t = origin_t + intervals["start"].to_numpy(np.int64)
    last_t = origin_t + intervals["end"].to_numpy(np.int64)
    name_t = intervals["name"].to_numpy(object)
    name_rank_t, _ = pd.factorize(name_t, sort=True)
    order = np.lexsort((name_rank_t, last_t, first_t))
    return _Rows(first_t=first_t[order], last_t=last_t[order], name_t=name_t[order])


def _merged(rows: _Rows, only_equal: bool) -> _Rows:
    """Merge the rows that overlap, or only those that are equal, under all their names. Abutting rows stay apart."""
    if only_equal:
        starts_group_t = changes(rows.first_t, rows.last_t)
    else:
        reach_t = np.maximum.accumulate(rows.last_t)
        starts_group_t = np.r_[True, rows.first_t[1:] > reach_t[:-1]]
    group_starts = np.flatnonzero(starts_group_t)
    return _Rows(
        first_t=rows.first_t[group_starts],
        last_t=np.maximum.reduceat(rows.last_t, group_starts),
        name_t=_joined_names(np.cumsum(starts_group_t) - 1, rows.name_t),
    )


def _joined_names(row_n: np.ndarray, name_n: np.ndarray) -> np.ndarray:
    """Return each row's distinct names between commas. `row_n` has each name's row, in order and without gaps."""
    n_rows = row_n[-1] + 1
    if n_rows == len(row_n):
        return name_n
    named = pd.DataFrame({"row": row_n, "name": name_n})
    named = named[~named["name"].isin(["", "."])].drop_duplicates()
    offsets = np.searchsorted(named["row"], np.arange(n_rows + 1))
    lists = pa.ListArray.from_arrays(offsets, pa.array(named["name"].to_numpy(object), pa.string()))
    return pc.binary_join(lists, ",").to_numpy(zero_copy_only=False)


def _cut_into_pieces(rows: _Rows, may_cut_t: np.ndarray, size: int, given: _Rows) -> _Rows:
    """Cut long rows into equal pieces of at most `size` bases, and name each after the `given` rows it overlaps.

    An event inside a long target changes too few of its reads to be seen.
    """
    length_t = rows.last_t - rows.first_t + 1
    n_pieces_t = np.where(may_cut_t & (length_t > UNCUT_PIECES * size), (length_t - 1) // size + 1, 1)
    if n_pieces_t.max() == 1:
        return rows
    _require_few_enough(n_pieces_t, "Pieces", size, "--piece-size")
    row_n = np.repeat(np.arange(len(n_pieces_t)), n_pieces_t)
    piece_n = spans(np.zeros_like(n_pieces_t), n_pieces_t)
    first_n = rows.first_t[row_n] + length_t[row_n] * piece_n // n_pieces_t[row_n]
    last_n = rows.first_t[row_n] + length_t[row_n] * (piece_n + 1) // n_pieces_t[row_n] - 1
    piece_i, given_i = IntervalIndex(given.first_t, given.last_t).pairs(first_n, last_n)
    return _Rows(first_t=first_n, last_t=last_n, name_t=_joined_names(piece_i, given.name_t[given_i]))


def _require_few_enough(n_parts_t: np.ndarray, kind: str, size: int, option: str) -> None:
    if n_parts_t.sum() > limits.MAX_TARGETS:
        raise InputError(
            f"{kind} of {size:,} bases make {n_parts_t.sum():,} targets, past the limit of {limits.MAX_TARGETS:,}. "
            f"Give a larger {option}."
        )


def _cut_into_bins(rows: _Rows, size: int) -> _Rows:
    """Cut each row into bins of `size` bases, of which the last may be shorter."""
    n_bins_t = (rows.last_t - rows.first_t) // size + 1
    _require_few_enough(n_bins_t, "Bins", size, "--bin-size")
    row_n = np.repeat(np.arange(len(n_bins_t)), n_bins_t)
    bin_in_row_n = spans(np.zeros_like(n_bins_t), n_bins_t)
    first_n = rows.first_t[row_n] + size * bin_in_row_n
    last_n = np.minimum(first_n + size - 1, rows.last_t[row_n])
    return _Rows(first_t=first_n, last_t=last_n, name_t=rows.name_t[row_n])


def _padded(windows: Windows, padding: int) -> Windows:
    """Widen the windows, but not past a contig's ends or halfway to a neighbour, so that no base is in two."""
    origin_t = contig_origins(windows.contig_t)
    contig_end_t = origin_t + windows.lengths[windows.contig_t]
    first_t = np.maximum(windows.first_t - padding, origin_t + 1)
    last_t = np.minimum(windows.last_t + padding, contig_end_t)
    last_t = np.maximum(last_t, windows.last_t)  # a mitochondrial target may itself pass the end

    left = np.flatnonzero(last_t[:-1] >= first_t[1:])
    right = left + 1
    last_t[left] = (windows.last_t[left] + windows.first_t[right]) // 2
    first_t[right] = last_t[left] + 1
    return replace(windows, first_t=first_t, last_t=last_t)
