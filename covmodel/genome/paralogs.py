"""Groups of near-identical genes, such as SMN1 and SMN2, whose reads an aligner cannot keep apart.

A group's *members* are its genes. A *part* is a stretch that all members have, such as one exon. A *difference* is a
base that tells members apart. Axis j lists parts, i differences and m members.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from covmodel.genome.regions import Coordinates

MAX_MEMBERS = 3  # the genotypes of four would take 36 times as long as those of three
MAX_PART_BASES = 1500  # by judgement: longer than nearly all exons, and it holds a genome's bin
MIN_PART_BASES = 30  # by judgement: less is the overhang of a target, and no target of its own
NEAR_BASES = 100  # by judgement: many reads of a part reach a difference that lies this near


class Part(NamedTuple):
    """The first and the last base of one stretch in each member."""

    starts: tuple[int, ...]
    ends: tuple[int, ...]


class Difference(NamedTuple):
    """The position of one base in each member, and the letters there, as the first member's strand reads."""

    positions: tuple[int, ...]
    bases: str


class PartRows(NamedTuple):
    """The targets that lie in a group's parts, in genome order."""

    row: np.ndarray
    part: np.ndarray
    member: np.ndarray


@dataclass(frozen=True)
class Group:
    """Some near-identical genes. Its parts and differences are in the order of the first."""

    name: str
    genes: tuple[str, ...]
    contigs: tuple[str, ...]  # canonical
    is_reverse: tuple[bool, ...]  # whether each member lies on the other strand than the first
    parts: tuple[Part, ...]
    differences: tuple[Difference, ...]
    is_smn: bool = False  # SMN1 and SMN2 are defined by their one difference here, and are typed at its exon

    @classmethod
    def of_json(cls, values: dict[str, Any]) -> Self:
        """Return the group that `to_json` described. Raise ValueError, TypeError or KeyError if that is damaged."""
        group = cls(
            name=str(values["name"]),
            genes=tuple(map(str, values["genes"])),
            contigs=tuple(map(str, values["contigs"])),
            is_reverse=tuple(map(bool, values["is_reverse"])),
            parts=tuple(Part(tuple(map(int, starts)), tuple(map(int, ends))) for starts, ends in values["parts"]),
            differences=tuple(Difference(tuple(map(int, at)), str(bases)) for at, bases in values["differences"]),
            is_smn=bool(values["is_smn"]),
        )
        by_member = [group.contigs, group.is_reverse, *sum(group.parts + group.differences, ())]
        is_whole = group.parts and {len(each) for each in by_member} == {len(group.genes)}
        if not (is_whole and 2 <= len(group.genes) <= MAX_MEMBERS):
            raise ValueError("a group of paralogues is not whole")
        return group

    def to_json(self) -> dict[str, Any]:
        """Return the group as matrices, stores and models keep it."""
        return asdict(self)

    @property
    def start_jm(self) -> np.ndarray:
        """The first base of each part in each member."""
        return np.array([part.starts for part in self.parts], np.int64)

    @property
    def end_jm(self) -> np.ndarray:
        """The last base of each part in each member."""
        return np.array([part.ends for part in self.parts], np.int64)

    @property
    def part_i(self) -> np.ndarray:
        """The part that is nearest to each difference."""
        return self._distances().argmin(axis=1)

    @property
    def has_difference_j(self) -> np.ndarray:
        """Whether the reads of each part can tell the members apart."""
        return np.isin(np.arange(len(self.parts)), self.part_i)

    def overlaps(self, other: "Group") -> bool:
        """Tell whether two groups share a name, or a stretch of the genome."""
        return self.name == other.name or any(
            contig == other_contig and start <= other_end and other_start <= end
            for contig, start, end in self._extents()
            for other_contig, other_start, other_end in other._extents()
        )

    def on_targets(self, places: Coordinates) -> Self | None:
        """Return the group cut down to what is targeted in any member, or None if that cannot be typed."""
        parts = [piece for part in self.parts for piece in self._targeted_pieces(part, places)]
        if not parts:
            return None
        targeted = replace(self, parts=tuple(parts))
        return targeted.with_parts(np.unique(targeted.rows_in(places).part))

    def with_parts(self, kept: np.ndarray) -> Self | None:
        """Return the group with some of its parts and their differences, or None if those cannot be typed."""
        if not len(kept):
            return None
        group = replace(self, parts=tuple(self.parts[j] for j in kept))
        is_near_i = group._distances().min(axis=1) <= NEAR_BASES
        differences = tuple(difference for difference, near in zip(self.differences, is_near_i, strict=True) if near)
        if self.is_smn and not differences:
            return None
        return replace(group, differences=differences)

    def rows_in(self, places: Coordinates) -> PartRows:
        """Return the targets of which at least half lies in parts, each with the part that holds most of it."""
        found = []
        for member, (contig, start, end) in enumerate(self._extents()):
            rows = _rows_between(places, contig, start, end)
            shared_nj = np.minimum(places.end_t[rows, None], self.end_jm[:, member]) + 1
            shared_nj = (shared_nj - np.maximum(places.start_t[rows, None], self.start_jm[:, member])).clip(0)
            is_inside = 2 * shared_nj.sum(axis=1) > places.end_t[rows] - places.start_t[rows]
            found.append(np.column_stack([rows, shared_nj.argmax(axis=1), np.full(len(rows), member)])[is_inside])
        table = np.concatenate(found)
        return PartRows(*table[np.argsort(table[:, 0], kind="stable")].T)

    def _extents(self) -> Iterator[tuple[str, int, int]]:
        return zip(self.contigs, self.start_jm.min(axis=0).tolist(), self.end_jm.max(axis=0).tolist(), strict=True)

    def _distances(self) -> np.ndarray:
        """Return how far each difference lies from each part."""
        position_i1 = np.array([difference.positions[0] for difference in self.differences], np.int64)[:, None]
        return np.maximum(self.start_jm[:, 0] - position_i1, position_i1 - self.end_jm[:, 0]).clip(0)

    def _targeted_pieces(self, part: Part, places: Coordinates) -> Iterator[Part]:
        """Yield the stretches of a part that have a target in any member. An *offset* counts from the part's start."""
        length = part.ends[0] - part.starts[0] + 1
        offsets = []
        for contig, is_reverse, start, end in zip(self.contigs, self.is_reverse, *part, strict=True):
            for row in _rows_between(places, contig, start, end):
                ends = places.start_t[row], places.end_t[row]
                first, last = sorted(int(end - base if is_reverse else base - start) for base in ends)
                offsets.append((max(first, 0), min(last, length - 1)))
        for first, last in _merged(offsets):
            if last - first + 1 >= MIN_PART_BASES:
                n_pieces = (last - first) // MAX_PART_BASES + 1
                borders = np.linspace(first, last + 1, n_pieces + 1).astype(int).tolist()
                yield from (self._piece(part, borders[n], borders[n + 1] - 1) for n in range(n_pieces))

    def _piece(self, part: Part, first: int, last: int) -> Part:
        """Return the stretch of a part between two offsets."""
        members = list(zip(self.is_reverse, *part, strict=True))
        return Part(
            starts=tuple(end - last if is_reverse else start + first for is_reverse, start, end in members),
            ends=tuple(end - first if is_reverse else start + last for is_reverse, start, end in members),
        )


def _smn(in_smn1: int, in_smn2: int) -> Group:
    """Return SMN1 and SMN2, given where exon 7's base c.840 lies. Their exons keep that distance within five bases."""
    before = 27_500  # from c.840 to a little beyond either end of the gene
    after = 1_500
    return Group(
        name="SMN",
        genes=("SMN1", "SMN2"),
        contigs=("5", "5"),
        is_reverse=(False, False),
        parts=(Part(starts=(in_smn1 - before, in_smn2 - before), ends=(in_smn1 + after, in_smn2 + after)),),
        differences=(Difference(positions=(in_smn1, in_smn2), bases="CT"),),
        is_smn=True,
    )


BUILT_IN = {"GRCh37": _smn(70_247_773, 69_372_353), "GRCh38": _smn(70_951_946, 70_076_526)}


def without_overlaps(groups: Iterable[Group]) -> list[Group]:
    """Return the groups, but for any that overlaps an earlier one."""
    kept: list[Group] = []
    for group in groups:
        if not any(group.overlaps(earlier) for earlier in kept):
            kept.append(group)
    return kept


def _rows_between(places: Coordinates, contig: str, start: int, end: int) -> np.ndarray:
    """Return the targets that share a base with an interval."""
    if contig not in places.names:
        return np.zeros(0, np.int64)
    rows = places.rows_on(contig)
    return rows.start + np.flatnonzero((places.start_t[rows] <= end) & (places.end_t[rows] >= start))


def _merged(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return some intervals in order, with those joined that overlap."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(intervals):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return merged
