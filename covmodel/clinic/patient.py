"""What can be said of the genes that were requested for one patient. None of it may name another sample or gene."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from covmodel.calls.exons import exon_ranges
from covmodel.clinic.aneuploidy import Aneuploidies
from covmodel.clinic.calls import Call, calls_by_contig
from covmodel.clinic.caveats import call_caveats, patient_caveats
from covmodel.clinic.doubts import (
    ANEUPLOIDY,
    CONTAMINATED,
    DOUBTS,
    LOW_POWER,
    MASKED,
    NO_DOUBT,
    NOT_COVERED,
    OVERLAPPING_CALL,
    target_doubts,
)
from covmodel.clinic.gene_parts import NO_TARGET, GeneFinder, Part, Request, touch
from covmodel.clinic.paralogs import PatientParalogs
from covmodel.clinic.sizes import Unit, least_sizes
from covmodel.core.arrays import spans
from covmodel.data.evidence import NO_COPY
from covmodel.data.findings import PASS, Findings
from covmodel.data.no_call_lookup import reasons_of_targets
from covmodel.data.no_calls import Reason
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, spelt_like
from covmodel.genome.loci import Locus
from covmodel.inputs.gene_list import ANY_BUILD, GeneList, ListedRegion
from covmodel.report.cells import read_sample_power
from covmodel.version import __version__

# The results that a gene can have.
FOUND = "cnv_found"
NEGATIVE = "negative"
INCOMPLETE = "incomplete"
NOT_TARGETED = "not_targeted"
UNKNOWN_NAME = "unknown_name"

MIN_DOUBTING_QUALITY = 3  # a filtered call of this quality is as likely real as not, so its targets are not negative
MAX_GENES = 30_000  # more than a genome has protein-coding genes
# A gene with only these doubts is negative if a deletion of the size that the test claims would still have been found.
WEAK_SPOTS = {LOW_POWER, MASKED, NOT_COVERED}


@dataclass(frozen=True)
class _Judged:
    """A gene or region, before the sizes that would have been found in it are known."""

    entry: dict[str, Any]
    units: list[Unit] = field(default_factory=list)  # none if no size is to be given
    doubted: dict[str, list[Part]] = field(default_factory=dict)


class Patient:
    """One sample of a run, whose genes can be judged.

    Attributes
    ----------
    findings
        What the run found.
    column
        The patient's position among the run's samples.
    finder
        Looks genes and regions up.
    """

    def __init__(self, findings: Findings, sample: str) -> None:
        self.findings = findings
        self.column = int(findings.sample_columns(sample)[0])
        self.finder = GeneFinder(findings)
        self._sample = findings.samples.iloc[self.column]
        self._paralogs = PatientParalogs(findings, sample)
        self._stretches = _stretches_of(findings, sample)

        calls = findings.events[findings.events["sample"] == sample]
        passing = calls[calls["filter"] == PASS]
        self._aneuploidies = Aneuploidies.of(findings, self._sample["sex"], passing)
        doubting = calls[(calls["filter"] != PASS) & (calls["quality"] >= MIN_DOUBTING_QUALITY)]
        percent_t = read_sample_power(findings, np.arange(len(findings.targets)), self.column)
        reason_t = reasons_of_targets(findings.evidence.no_calls, self.column, len(percent_t))
        # In a no-call, it is not even sure that the patient should have no copy.
        self._has_copy_t = (percent_t != NO_COPY) | (reason_t != Reason.NONE) | self._aneuploidies.touched_t
        self._doubt_t = target_doubts(
            percent_t=percent_t,
            masked_t=findings.targets["noise"].isna().to_numpy(),
            reason_t=reason_t,
            filtered_rows=spans(doubting["first"].to_numpy(), doubting["stop"].to_numpy()),
            aneuploid_t=self._aneuploidies.touched_t,
            failed=self._sample["failed"],
            contaminated=CONTAMINATED in self._sample["status"].split(";"),
        )
        self._is_sure_t = (self._doubt_t == NO_DOUBT) & self._has_copy_t
        is_normal_t = self._is_sure_t.copy()
        is_normal_t[spans(passing["first"].to_numpy(), passing["stop"].to_numpy())] = False
        self._calls_by_contig = calls_by_contig(findings, passing, is_normal_t)

    def describe(self, asked: Iterable[str] | GeneList, min_exons: int = 1) -> dict[str, Any]:
        """Return the content of report.json for some genes. A gene that is named twice, in any case, appears once."""
        if not isinstance(asked, GeneList):
            asked = GeneList(genes=list(asked), regions=[], notes=[])
        names = list({name.upper(): name for name in asked.genes}.values())
        n_asked = len(names) + len(asked.regions)
        if not 0 < n_asked <= MAX_GENES:
            raise InputError(f"{n_asked:,} genes were asked for. Give 1 to {MAX_GENES:,}.")
        if min_exons < 1:
            raise InputError("A test can claim to find deletions of 1 or more exons.")
        judged = [*map(self._describe_gene, names), *map(self._describe_region, asked.regions)]
        run = self.findings.run
        contamination = self._sample.get("contamination")
        return {
            "sample": str(self._sample["sample"]),
            "sex": str(self._sample["sex"]),
            "status": str(self._sample["status"]),
            "failed": bool(self._sample["failed"]),
            "depth": float(self._sample["depth"]),
            **({"contamination": contamination} if pd.notna(contamination) else {}),
            "caveats": patient_caveats(self.findings, self._sample),
            "covmodel": run["version"],
            "reported_by": __version__,
            "model": run["model"],
            "genome": run["genome"],
            "genes_from": "target names" if self.findings.exons is None else "annotation",
            "list_notes": asked.notes,
            "min_exons": min_exons,
            "genes": self._with_sizes(judged, min_exons),
        }

    def find_gene(self, gene: str) -> Request | None:
        """Return a gene, or None if its name is not known. A typed paralogue is known even if no target has a name."""
        request = self.finder.gene(gene)
        if request is None and (place := self._paralogs.place_of(gene)):
            return replace(self.finder.region(place), symbol=gene.upper())
        if request is None and len(meant := self.findings.genes_meant_by(gene)) == 1:
            return self.finder.gene(meant[0])
        return request

    def targeted_parts(self, request: Request) -> list[Part]:
        """Return the parts that have a target, without those that the patient should have no copy of."""
        return [part for part in request.parts if part.row != NO_TARGET and self._has_copy_t[part.row]]

    def calls_in(self, request: Request) -> list[Call]:
        """Return the patient's PASS calls in a gene or region."""
        return [call for call in self._calls_near(request) if call.lies_in(request)]

    def _calls_near(self, request: Request) -> list[Call]:
        contigs = dict.fromkeys(place.contig for place in (*request.extents, *(part.place for part in request.parts)))
        return [call for contig in contigs for call in self._calls_by_contig.get(contig, [])]

    def _describe_gene(self, gene: str) -> _Judged:
        request = self.find_gene(gene)
        if request is not None:
            return self._judge(gene, request)
        if len(meant := self.findings.genes_meant_by(gene)) > 1:
            note = f"This name may stand for {' or '.join(meant)}. Ask for the one that is meant."
        elif self.findings.exons is None:
            note = "No target has this name. It may be misspelt, go by another name in the kit, or not be targeted."
        else:
            note = "Neither the annotation nor a target has this name."
        return _Judged(_entry(gene, UNKNOWN_NAME) | {"note": note})

    def _describe_region(self, region: ListedRegion) -> _Judged:
        genome = self.findings.run["genome"]
        locus = region.locus(genome)
        if locus is None:
            if genome is None and region.loci:
                note = "This region was not judged, because the run's genome build is not known. Run with --genome."
            else:
                note = "This region was not judged, because the list gives no position for it on the run's build."
            return _Judged(_entry(region.name, INCOMPLETE) | {"region": None, "note": note})

        judged = self._judge(region.name, self.finder.region(locus))
        entry = judged.entry
        notes = [entry["note"]] if "note" in entry else []
        if judged.units:
            notes.append(f"Targets in it: {entry['targets']:,}. A CNV between them would not be seen.")
        if genome is None and ANY_BUILD not in region.loci:
            notes.append(f"This holds only if the run is on {next(iter(region.loci))}. Its build is not known.")
        entry |= {"region": f"{locus.contig}:{locus.start}-{locus.end}", "note": " ".join(notes)}
        return judged

    def _judge(self, name: str, request: Request) -> _Judged:
        """Judge a gene or region whose place is known."""
        judged = self._judge_parts(name, request)
        entry = judged.entry
        entry["symbol"] = request.symbol or name
        if self.findings.homozygosity is not None:
            touched = [kind for kind, place in self._stretches if any(touch(place, each) for each in request.extents)]
            entry["homozygosity"] = sorted(set(touched))
        if paralogs := self._paralogs.describe(request):
            entry["paralogs"] = paralogs
            # A gene is typed from the reads of its whole group, even if it has no target of its own.
            own = [each for each in paralogs if each["is_requested"]]
            if any(each["cn"] not in (None, each["ploidy"]) for each in own):
                entry["result"] = FOUND
            elif entry["result"] == NEGATIVE and any(each["cn"] is None for each in own):
                entry["result"] = INCOMPLETE
            if any(each["cn"] != each["ploidy"] for each in own):
                return replace(judged, units=[])
        return judged

    def _judge_parts(self, name: str, request: Request) -> _Judged:
        calls = self.calls_in(request)
        targeted = self.targeted_parts(request)
        if not calls and not targeted:
            uncovered = [part for part in request.parts if part.row == NO_TARGET and part.needs_target]
            return _Judged(self._judge_untargeted(name, request), doubted={NOT_COVERED: uncovered})

        nearby = self._calls_near(request)
        doubted = defaultdict(list)
        for part in request.parts:
            if not any(call.takes_in(part) and part.row != NO_TARGET for call in calls):
                doubted[self._doubt(part, nearby)].append(part)
        doubted.pop(NO_DOUBT, None)
        if calls:
            result = FOUND
        elif doubted:
            result = INCOMPLETE
        else:
            result = NEGATIVE
        entry = _entry(name, result) | {
            "transcript": request.transcript,
            "targets": len({part.row for part in targeted}),
            "calls": [self._describe_call(call, request) for call in calls],
            "two_hits": len(calls) > 1 and request.symbol is not None,
            "not_judged": self._list_parts([part for own in doubted.values() for part in own], request.transcript),
            "why_not_judged": [
                _explanation(doubt, self._list_parts(doubted[doubt], request.transcript))
                for doubt in DOUBTS
                if doubt in doubted
            ],
        }
        if not targeted:
            entry["note"] = "No target lies on it. The call rests on targets nearby."
        has_sizes = not calls and doubted.keys() <= WEAK_SPOTS
        return _Judged(entry, units=self._units(request) if has_sizes else [], doubted=doubted)

    def _units(self, request: Request) -> list[Unit]:
        """Return a gene's exons, and its targets on none, in genome order."""
        rows_by_exon: dict[tuple[Any, ...], list[int]] = {}
        for part in sorted(request.parts, key=lambda part: part.place):
            if part.needs_target if part.row == NO_TARGET else self._has_copy_t[part.row]:
                key = (part.row,) if part.exon is None else (part.place.contig, part.transcript, part.exon)
                rows_by_exon.setdefault(key, []).append(part.row)
        return [
            Unit(0, 0, False)
            if rows[0] == NO_TARGET
            else Unit(min(rows), max(rows) + 1, all(self._is_sure_t[row] for row in rows))
            for rows in rows_by_exon.values()
        ]

    def _with_sizes(self, judged: list[_Judged], min_exons: int) -> list[dict[str, Any]]:
        """Return the entries with the sizes that would have been found, and with the results that follow from those."""
        if sized := [each for each in judged if each.units]:
            targets = self.findings.targets
            is_plain_t = ((targets["caution"] == "") & (targets["status"] != "paralog")).to_numpy()
            is_usable_t = (self._is_sure_t | (self._doubt_t == LOW_POWER)) & is_plain_t
            sizes = least_sizes(
                self.findings, self.column, [each.units for each in sized], is_usable_t, self._is_sure_t
            )
            for each, deletion, duplication in zip(sized, sizes["deletion"], sizes["duplication"], strict=True):
                each.entry["found_from"] = {"deletion": vars(deletion), "duplication": vars(duplication)}
                if deletion.meets(min_exons):
                    each.entry["result"] = NEGATIVE
        contigs = self.findings.targets["contig"].unique()
        spellings = {canonical_contig(name): name for name in contigs}
        for each in judged:
            for doubt, parts in each.doubted.items() if each.entry["result"] != NEGATIVE else ():
                for part in parts:
                    contig = spellings.get(part.place.contig) or spelt_like(part.place.contig, contigs[0])
                    place = {"contig": contig, "start": part.place.start, "end": part.place.end}
                    each.entry["follow_up"].append(place | {"exon": part.exon, "reason": doubt})
        return [each.entry for each in judged]

    def _judge_untargeted(self, name: str, request: Request) -> dict[str, Any]:
        """Return the entry of a gene or region in which the patient has neither a target nor a call."""
        if any(extent.contig in self._aneuploidies.contigs for extent in request.extents):
            note = f"No target covers it. {DOUBTS[ANEUPLOIDY]}"
            return _entry(name, INCOMPLETE) | {"why_not_judged": [_explanation(ANEUPLOIDY, [])], "note": note}
        if any(part.row != NO_TARGET for part in request.parts):
            return _entry(name, NOT_TARGETED) | {"note": "The sample has no copy of its chromosome."}
        return _entry(name, NOT_TARGETED) | {"note": "No target of this result covers it."}

    def _doubt(self, part: Part, calls: list[Call]) -> str:
        """Return why a part that none of the calls takes in cannot be taken for normal, or NO_DOUBT."""
        if part.row == NO_TARGET:
            return NOT_COVERED if part.needs_target else NO_DOUBT
        if not self._has_copy_t[part.row]:
            return NO_DOUBT
        if any(touch(call.place, part.place) for call in calls):
            return OVERLAPPING_CALL
        return self._doubt_t[part.row]

    def _describe_call(self, call: Call, request: Request) -> dict[str, Any]:
        """Return a call with the exons that it takes in of one gene, numbered on the best transcript that has any."""
        parts = [part for part in request.parts if call.takes_in(part)]
        transcript = next((part.transcript for part in parts if part.transcript), request.transcript)
        exons = self._list_parts(parts, transcript)
        consequence, frame = call.effects.get(request.symbol or "", (None, None))
        in_gene = {"transcript": transcript, "exons": exons, "consequence": consequence, "frame": frame or None}
        return call.values | in_gene | {"caveats": call_caveats(call.values | in_gene)}

    def _list_parts(self, parts: list[Part], transcript: str | None) -> list[str]:
        """Return a transcript's exons like 2-4, another's like `1 of NM_058195.4`, and then unnumbered targets."""
        numbers: dict[str | None, list[int]] = {transcript: []}
        for part in parts:
            if part.exon is not None:
                numbers.setdefault(part.transcript, []).append(part.exon)
        listed: list[str] = []
        for own_transcript, own_numbers in numbers.items():
            suffix = "" if own_transcript == transcript else f" of {own_transcript}"
            listed.extend(f"{exons}{suffix}" for exons in exon_ranges(own_numbers).split("+") if exons)
        for part in sorted(part for part in parts if part.exon is None):
            contig = self.findings.targets["contig"].iat[part.row]
            listed.append(f"{contig}:{part.place.start}-{part.place.end}")
        return listed


def _stretches_of(findings: Findings, sample: str) -> list[tuple[str, Locus]]:
    """Return the kind and the place of a sample's runs of homozygosity and disomies."""
    table = findings.homozygosity
    rows = [] if table is None else table[table["sample"] == sample].to_dict("records")
    return [(row["kind"], Locus(canonical_contig(row["contig"]), row["start"], row["end"])) for row in rows]


def _entry(name: str, result: str) -> dict[str, Any]:
    """Return what every gene and region has in report.json."""
    lists: dict[str, list[Any]] = {"calls": [], "not_judged": [], "why_not_judged": [], "follow_up": []}
    return {
        "gene": name,
        "result": result,
        "symbol": name,
        "transcript": None,
        "two_hits": False,
        "found_from": None,
        **lists,
    }


def _explanation(doubt: str, exons: list[str]) -> dict[str, Any]:
    return {"reason": doubt, "description": DOUBTS[doubt], "exons": exons}
