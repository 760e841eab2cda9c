"""What a call does to each of its genes: which part of the gene it takes in, and whether it keeps the reading frame."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from covmodel.genome.transcripts import MAIN, OTHER, PLUS_CLINICAL, kinds_of

WHOLE_GENE = "whole_gene"
FIRST_EXON = "first_exon"
LAST_EXON = "last_exon"
INSIDE_GENE = "inside_gene"
NON_CODING = "non_coding"
IN_FRAME = "in"
OUT_OF_FRAME = "out"
CODON_BASES = 3
# By judgement: a kit may leave this many of an exon's coding bases out. With more outside it, a call may end there.
MAX_UNCOVERED_BASES = 30


class Exon(NamedTuple):
    """What the consequences need of a row of exons.tsv."""

    number: int
    is_coding: bool
    coding_start: int  # both are 0 if it has no coding bases, or if those are not known
    coding_end: int
    is_measured: bool  # whether it has a target that is not masked


@dataclass(frozen=True)
class Consequence:
    """One call's effect on one transcript."""

    part: str
    frame: str = ""


class Transcripts:
    """The exons of a table, by transcript. Those that add to another transcript may lack some of theirs."""

    def __init__(self, exons: pd.DataFrame) -> None:
        has_cds = exons["coding_end"].to_numpy() > 0 if "coding_end" in exons else np.zeros(len(exons), bool)
        columns = [
            exons["exon"].tolist(),
            # An annotation that has any CDS says of each transcript whether it has one.
            (has_cds if has_cds.any() else exons["coding"]).tolist(),
            *(exons[name].tolist() if name in exons else [0] * len(exons) for name in ("coding_start", "coding_end")),
            exons["is_measured"].tolist(),
        ]
        self.exons = list(map(Exon, *columns))
        self._keys = list(zip(*(exons[name].tolist() for name in ("gene", "contig", "transcript")), strict=True))
        self._kinds = kinds_of(exons).tolist()
        self._by_key: dict[tuple[str, str, str], list[Exon]] = defaultdict(list)
        for key, exon in zip(self._keys, self.exons, strict=True):
            self._by_key[key].append(exon)

    def consequence(self, touched: list[int], start: int, end: int) -> Consequence:
        """Return the effect of a call that touches some of one gene's rows of the table, on its best transcript."""
        main = [row for row in touched if self._kinds[row] == MAIN]
        found = Consequence(NON_CODING)
        if main:
            found = _on_transcript(self._by_key[self._keys[main[0]]], [self.exons[row] for row in main], start, end)
        is_other_coding = any(
            self.exons[row].is_coding for row in touched if self._kinds[row] in (PLUS_CLINICAL, OTHER)
        )
        return Consequence(INSIDE_GENE) if found.part == NON_CODING and is_other_coding else found


def _on_transcript(exons: list[Exon], touched: list[Exon], start: int, end: int) -> Consequence:
    coding = {exon.number: exon for exon in exons if exon.is_coding}
    # A call may take in only the untranslated part of a coding exon.
    taken = [exon for exon in touched if exon.is_coding and (not exon.coding_end or _covered(exon, start, end) > 0)]
    numbers = {exon.number for exon in taken}
    if not taken:
        is_first = bool(coding) and any(exon.number == 1 for exon in touched)
        return Consequence(FIRST_EXON if is_first else NON_CODING)
    is_partial = any(_length(exon) - _covered(exon, start, end) > MAX_UNCOVERED_BASES for exon in taken)
    if numbers == coding.keys() and (len(numbers) > 1 or not is_partial):
        return Consequence(WHOLE_GENE)
    if min(coding) in numbers and len(coding) > 1:
        return Consequence(FIRST_EXON)
    if max(coding) in numbers and len(coding) > 1:
        return Consequence(LAST_EXON)

    # The event may well go on through a neighbour that was not measured.
    neighbours = [coding.get(min(numbers) - 1), coding.get(max(numbers) + 1)]
    if is_partial or not taken[0].coding_end or not all(exon and exon.is_measured for exon in neighbours):
        return Consequence(INSIDE_GENE)
    return Consequence(INSIDE_GENE, OUT_OF_FRAME if sum(map(_length, taken)) % CODON_BASES else IN_FRAME)


def _length(exon: Exon) -> int:
    return exon.coding_end - exon.coding_start + 1


def _covered(exon: Exon, start: int, end: int) -> int:
    """Return how many of an exon's coding bases lie in an interval."""
    return max(min(exon.coding_end, end) - max(exon.coding_start, start) + 1, 0)
