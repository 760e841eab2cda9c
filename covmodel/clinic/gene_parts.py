"""The parts of a requested gene or region: which of its exons lies in which target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import overlaps
from covmodel.genome.loci import Locus
from covmodel.genome.regions import MAX_LOCUS_BASES
from covmodel.genome.target_names import exon_numbers
from covmodel.genome.transcripts import MAIN, PLUS_CLINICAL, kinds_of

NO_TARGET = -1


class Part(NamedTuple):
    """An annotation's exon with one of its targets, or a target that lies on no numbered exon of an annotation."""

    row: int  # the target's, or NO_TARGET
    place: Locus  # the annotation's exon, or else the target; its contig is canonical
    exon: int | None = None
    transcript: str | None = None  # of an annotation's exon
    needs_target: bool = True  # an untranslated exon does not


@dataclass(frozen=True)
class Request:
    """A gene or a region that was asked for, and where it lies."""

    parts: list[Part]  # those of the main transcript come first
    extents: list[Locus]  # with the introns; their contigs are canonical
    transcript: str | None = None  # the main one
    symbol: str | None = None  # of a gene, as the annotation or else the targets spell it


class _Exon(NamedTuple):
    place: Locus
    number: int
    transcript: str
    kind: str
    is_coding: bool
    rows: list[int]


def touch(one: Locus, other: Locus) -> bool:
    """Tell whether two places with canonical contigs share a base."""
    return one.contig == other.contig and one.start <= other.end and other.start <= one.end


class GeneFinder:
    """Finds a gene in the targets' names and in the annotation, so that what either of them misses is not lost."""

    def __init__(self, findings: Findings) -> None:
        self._genes = findings.genes
        self._targets = findings.targets
        self._target_columns = _arrays(findings.targets, ["contig", "start", "end", "name"])
        self._positions_by_gene = {}
        exons = findings.exons
        if exons is not None:
            self._positions_by_gene = exons.groupby(exons["gene"].str.upper()).indices
            names = ["gene", "contig", "start", "end", "exon", "transcript", "kind", "coding"]
            self._exon_columns = _arrays(exons.assign(kind=kinds_of(exons)), names)
            # The rows of all exons' targets, end to end, and where those of each exon begin.
            exon_n, self._row_n = overlaps(exons, findings.targets)
            self._first_pair = np.searchsorted(exon_n, np.arange(len(exons) + 1))

    def gene(self, name: str) -> Request | None:
        """Return a gene, or None if neither the annotation nor any target has its name."""
        named_rows = self._genes.rows_of(name).tolist()
        positions = self._positions_by_gene.get(name.upper())
        if positions is not None:
            request = self._annotated([self._exon(int(position)) for position in positions], named_rows)
            return replace(request, symbol=self._exon_columns["gene"][positions[0]])
        if not named_rows:
            return None
        spellings = self._genes.names[self._genes.code_t[named_rows[0]]].split(",")
        symbol = next((each for each in spellings if each.upper() == name.upper()), name)
        return replace(self._named(name, named_rows), symbol=symbol)

    def region(self, locus: Locus) -> Request:
        """Return a region, whose parts are the targets in it."""
        _, rows = overlaps(pd.DataFrame([locus]), self._targets)
        extent = locus._replace(contig=canonical_contig(locus.contig))
        return Request(parts=[self._target(row) for row in rows.tolist()], extents=[extent])

    def _named(self, name: str, rows: list[int]) -> Request:
        """Return a gene as the targets' names give it."""
        parts = []
        for row in rows:
            target = self._target(row)
            numbers = exon_numbers(self._target_columns["name"][row], name)
            parts.extend([target._replace(exon=number) for number in numbers] or [target])
        extents = _extents([(part.place.contig, part.place) for part in parts])
        # A name that recurs along a chromosome is not one gene, and what lies between is no intron.
        return Request(parts=parts, extents=[each for each in extents if each.end - each.start < MAX_LOCUS_BASES])

    def _annotated(self, exons: list[_Exon], named_rows: list[int]) -> Request:
        """Return a gene with all its transcripts, and with any other targets that are named for it."""
        extents = _extents([(exon.transcript, exon.place) for exon in exons])
        # A gene is also listed on Y if it is pseudoautosomal, and on alternative contigs, where it has no targets.
        contigs = {exon.place.contig for exon in exons if exon.rows} or {exons[0].place.contig}
        exons = [exon for exon in exons if exon.place.contig in contigs]
        main = [exon for exon in exons if exon.kind == MAIN]
        clinical = [exon for exon in exons if exon.kind == PLUS_CLINICAL]
        added = [exon for exon in clinical if not any(touch(exon.place, other.place) for other in main)]

        parts = []
        for exon in main + added:
            numbered = Part(
                row=NO_TARGET,
                place=exon.place,
                exon=exon.number,
                transcript=exon.transcript,
                needs_target=exon.is_coding,
            )
            parts.extend([numbered._replace(row=row) for row in exon.rows] or [numbered])
        other_rows = {row for exon in exons for row in exon.rows}.union(named_rows) - {part.row for part in parts}
        parts.extend(self._target(row) for row in sorted(other_rows))
        return Request(parts=parts, extents=extents, transcript=main[0].transcript)

    def _target(self, row: int) -> Part:
        return Part(row=row, place=_place(self._target_columns, row))

    def _exon(self, position: int) -> _Exon:
        columns = self._exon_columns
        return _Exon(
            place=_place(columns, position),
            number=int(columns["exon"][position]),
            transcript=columns["transcript"][position],
            kind=columns["kind"][position],
            is_coding=bool(columns["coding"][position]),
            rows=self._row_n[self._first_pair[position] : self._first_pair[position + 1]].tolist(),
        )


def _arrays(table: pd.DataFrame, names: list[str]) -> dict[str, np.ndarray]:
    """Return some columns as arrays, whose single values are far quicker to reach."""
    return {name: table[name].to_numpy() for name in names}


def _place(columns: dict[str, np.ndarray], i: int) -> Locus:
    return Locus(
        contig=canonical_contig(columns["contig"][i]), start=int(columns["start"][i]), end=int(columns["end"][i])
    )


def _extents(labelled: list[tuple[str, Locus]]) -> list[Locus]:
    """Return the extent of the places that share each label and contig."""
    extents: dict[tuple[str, str], Locus] = {}
    for label, place in labelled:
        known = extents.get((label, place.contig), place)
        extents[label, place.contig] = place._replace(
            start=min(known.start, place.start), end=max(known.end, place.end)
        )
    return list(extents.values())
