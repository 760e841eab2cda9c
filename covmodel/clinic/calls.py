"""A patient's PASS calls, as a report describes them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covmodel.clinic.gene_parts import Part, Request, touch
from covmodel.data.findings import Findings
from covmodel.genome.accessions import refseq_accession
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.loci import Locus
from covmodel.hmm.power import PASS_QUALITY
from covmodel.vcf.breakpoints import MOSAIC_SLACK_TARGETS

NEARBY_TARGETS = 100  # by judgement: more than can overlap a call without being in it
REPORTED_COLUMNS = ["contig", "start", "end", "type", "cn", "ploidy", "fraction", "quality", "frequency", "caution"]
# These are reported if the calls have them. None names another sample, or another gene.
OPTIONAL_COLUMNS = [
    *("inheritance", "inheritance_quality", "inheritance_note", "parent_of_origin", "allele_support", "het_sites"),
    *(
        "priority",
        "priority_reasons",
        "population_frequency",
        "verdict",
        "verdict_note",
        "reviewer",
        "earlier_verdicts",
    ),
]


@dataclass(frozen=True)
class Call:
    """One of a patient's PASS calls."""

    place: Locus  # its contig is canonical
    rows: range  # of the targets that it was found on
    values: dict[str, Any]  # what is reported of it in any gene
    effects: dict[str, tuple[str, str]]  # its consequence and its frame in each of the annotation's genes

    def takes_in(self, part: Part) -> bool:
        """Tell whether the call was found on a part's target, or reaches over its annotated exon."""
        return part.row in self.rows or (part.transcript is not None and touch(self.place, part.place))

    def lies_in(self, request: Request) -> bool:
        """Tell whether the call takes in a part of a gene, or else lies between its parts."""
        if any(self.takes_in(part) for part in request.parts):
            return True
        is_within = any(touch(self.place, extent) for extent in request.extents)
        return is_within and not any(touch(self.place, part.place) for part in request.parts)


def calls_by_contig(findings: Findings, passing: pd.DataFrame, is_normal_t: np.ndarray) -> dict[str, list[Call]]:
    """Return one sample's calls, with their rows. `is_normal_t` has the targets that are known to be outside them."""
    names = REPORTED_COLUMNS + [name for name in OPTIONAL_COLUMNS if name in passing]
    normal = np.flatnonzero(is_normal_t)
    calls = defaultdict(list)
    for row in passing.to_dict("records"):
        values = {name: None if pd.isna(row[name]) else row[name] for name in names}
        if "inheritance" in values:
            values.setdefault("inheritance_note", "")  # the results of release 0.1.0 have none
        if "known_region" in row:
            values["known_region"] = re.sub(r"\s*\(includes [^)]*\)", "", row["known_region"])
        is_whole = pd.isna(row["start_quality"])
        values["zygosity"] = _zygosity(row)
        values["whole_chromosome"] = is_whole
        values["has_sure_ends"] = bool(is_whole or min(row["start_quality"], row["end_quality"]) >= PASS_QUALITY)
        values["hgvs"] = _hgvs(findings, row, normal)
        place = Locus(contig=canonical_contig(row["contig"]), start=row["start"], end=row["end"])
        call = Call(place=place, rows=range(row["first"], row["stop"]), values=values, effects=_effects(row))
        calls[place.contig].append(call)
    return calls


def _zygosity(row: dict[Any, Any]) -> str | None:
    """Return the word for a call, or None where depth cannot tell how the copies lie on the chromosomes."""
    if row["fraction"] < 1:
        return "mosaic"
    if pd.isna(row["start_quality"]) or row["ploidy"] > 2:
        return None
    if row["ploidy"] == 1:
        return "hemizygous"
    return {0: "homozygous", 1: "heterozygous", 3: "heterozygous"}.get(row["cn"])


def _effects(row: dict[Any, Any]) -> dict[str, tuple[str, str]]:
    if not row.get("consequence"):
        return {}
    genes = row["genes"].split(",")
    frames = row["frame"].split(",") if row["frame"] else [""] * len(genes)
    return dict(zip(genes, zip(row["consequence"].split(","), frames, strict=False), strict=False))


def _hgvs(findings: Findings, row: dict[Any, Any], normal: np.ndarray) -> str:
    """Return the event in HGVS form. Each end lies between the call's last base and the nearest normal target."""
    contig = canonical_contig(row["contig"])
    reference = refseq_accession(contig, findings.run["genome"]) or row["contig"]
    is_mosaic = row["fraction"] < 1
    change = ("=/" if is_mosaic else "") + row["type"].lower()
    if pd.isna(row["start_quality"]):
        return f"{reference}:g.pter_qter{change}"
    targets = findings.targets
    slack = MOSAIC_SLACK_TARGETS * is_mosaic

    def bound(places: np.ndarray, column: str, is_outside: Any) -> str:
        """Return a base of the first of some normal targets that lies on the contig and outside the call."""
        for target in places[slack:].tolist():
            if targets["contig"].iat[target] != row["contig"]:
                break
            if is_outside(base := int(targets[column].iat[target])):
                return str(base)
        return "?"

    reach = slack + NEARBY_TARGETS
    low, high = np.searchsorted(normal, [row["first"], row["stop"]])
    before = bound(normal[max(low - reach, 0) : low][::-1], "end", lambda base: base < row["start"])
    after = bound(normal[high : high + reach], "start", lambda base: base > row["end"])
    return f"{reference}:g.({before}_{row['start']})_({row['end']}_{after}){change}"
