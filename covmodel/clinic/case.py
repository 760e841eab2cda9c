"""A case: one patient, perhaps with their relatives, and all that was given for the report on them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from covmodel.calls.exons import describe_calls, require_same_build, with_measured
from covmodel.calls.inheritance import with_family
from covmodel.clinic.patient import Patient
from covmodel.data.findings import Findings
from covmodel.data.one_batch import as_called
from covmodel.errors import InputError
from covmodel.inputs.annotation import read_annotation
from covmodel.inputs.gene_list import GeneList
from covmodel.inputs.sample_sheet import read_parents
from covmodel.io.text import FilePath
from covmodel.review.sources import Sources, with_sources


@dataclass(frozen=True)
class Case:
    """The people of one report. The patient is the first."""

    people: list[Patient]
    relations: list[str]  # of each to the patient
    checksums: list[dict[str, str]]  # of the lists that were used
    notes: list[str]

    def describe(self, asked: Iterable[str] | GeneList, min_exons: int) -> dict[str, Any]:
        """Return the content of report.json."""
        asked = asked if isinstance(asked, GeneList) else list(asked)
        own, *others = (person.describe(asked, min_exons) for person in self.people)
        relatives = [{"relation": relation} | other for relation, other in zip(self.relations[1:], others, strict=True)]
        return own | {
            "date": date.today().isoformat(),
            "sources": self.checksums,
            "notes": self.notes,
            "relatives": relatives,
        }


def open_case(
    findings: Findings,
    sample: str,
    *,
    annotation: FilePath | None,
    ped: FilePath | None,
    sources: Sources,
    with_relatives: bool,
) -> Case:
    """Return a patient's case. The files take the place of any that the run had."""
    column = int(findings.sample_columns(sample)[0])
    notes = sources.check_builds(findings.targets, findings.run["genome"])
    if ped:
        findings = with_family(findings, read_parents(ped), of=None if with_relatives else sample)
    relation_by_column = {column: "patient"} | (_relatives(findings, column) if with_relatives else {})
    names = findings.samples["sample"].iloc[list(relation_by_column)]

    # Of other people's calls, only those of whole chromosomes matter, as they give their normal copies.
    calls = findings.calls[findings.calls["sample"].isin(names) | findings.calls["start_quality"].isna()]
    if annotation:
        given = read_annotation(annotation)
        require_same_build(given, findings.targets, findings.run["genome"])
        findings = replace(findings, exons=given.exons)
    if findings.exons is not None and (annotation or "consequence" not in calls):
        calls = describe_calls(calls, with_measured(findings.exons, findings.targets))
    findings = with_sources(replace(findings, calls=calls), sources)
    checksums = [
        {"option": option, "file": os.path.basename(path), "sha256": checksum}
        for option, files in (findings.run.get("sources", {}) | sources.by_option).items()
        for path, checksum in files.items()
        if option != "reviewed"  # the name of such a file may be another patient's
    ]
    people = [Patient(as_called(findings, own), name) for own, name in zip(relation_by_column, names, strict=True)]
    return Case(people=people, relations=list(relation_by_column.values()), checksums=checksums, notes=notes)


def _relatives(findings: Findings, column: int) -> dict[int, str]:
    """Return the parents and the siblings who are among the samples."""
    parent_s2 = findings.parent_columns()
    own_2 = parent_s2[column]
    if (own_2 < 0).all():
        raise InputError("No parent of the patient is among the samples, or the run had no pedigree. Give --ped.")
    relatives = {int(parent): role for parent, role in zip(own_2, ("father", "mother"), strict=True) if parent >= 0}
    for sibling in np.flatnonzero((parent_s2 == own_2).all(axis=1)).tolist():
        if sibling != column:
            relatives[sibling] = "sibling" if (own_2 >= 0).all() else "sibling or half sibling"
    return relatives
