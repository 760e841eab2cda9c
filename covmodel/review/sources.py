"""The files of outside knowledge that a run or a report may be given, and the columns that they add to the calls."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import pandas as pd

from covmodel.data.columns import CALLS
from covmodel.data.findings import Findings
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates
from covmodel.inputs.aliases import Aliases, read_aliases
from covmodel.inputs.dosage import DosageList, read_dosage
from covmodel.inputs.population import Population, read_population
from covmodel.inputs.reviews import Review, read_review
from covmodel.io.text import FilePath
from covmodel.review.known_cnvs import dosage_genes, known_regions, population_frequencies
from covmodel.review.priority import priorities
from covmodel.review.verdicts import verdict_columns

Files: TypeAlias = FilePath | Iterable[FilePath] | None


@dataclass(frozen=True)
class Sources:
    """The files, once they have been read."""

    dosage: Sequence[DosageList] = ()
    population: Sequence[Population] = ()
    aliases: Aliases | None = None
    reviews: Sequence[Review] = ()

    @classmethod
    def read(cls, *, dosage: Files, population: Files, aliases: FilePath | None, reviewed: Files) -> Self:
        """Read the files that were given."""
        return cls(
            dosage=[read_dosage(path) for path in _listed(dosage)],
            population=[read_population(path) for path in _listed(population)],
            aliases=read_aliases(aliases) if aliases else None,
            reviews=[read_review(path) for path in _listed(reviewed)],
        )

    @property
    def by_option(self) -> dict[str, dict[str, str]]:
        """The SHA-256 of each file, under the option that gave it."""
        files: dict[str, Sequence[DosageList | Population | Aliases | Review]] = {
            "dosage": self.dosage,
            "population": self.population,
            "aliases": [self.aliases] if self.aliases else [],
            "reviewed": self.reviews,
        }
        return {option: {file.path: file.checksum for file in own} for option, own in files.items() if own}

    def check_builds(self, targets: pd.DataFrame, genome: str | None) -> list[str]:
        """Refuse a file that is on another build than the targets. Return a note if that cannot be checked."""
        placed: list[DosageList | Population | Review] = [*self.dosage, *self.population, *self.reviews]
        possible = [genome] if genome else Coordinates(targets).fitting_builds() if placed else []
        for file in placed:
            if file.genome and possible and file.genome not in possible:
                whose = "the targets or an earlier file"
                raise InputError(
                    f"{file.path} is on {file.genome}, but {whose} on {' or '.join(possible)}. Give theirs."
                )
            possible = [file.genome] if file.genome else possible
        lists: list[DosageList | Population] = [*self.dosage, *self.population]
        unchecked = [os.path.basename(file.path) for file in lists if not (genome and file.genome)]
        if not unchecked:
            return []
        return [
            f"These are taken to be on the targets' genome build, which could not be checked: {', '.join(unchecked)}."
        ]


def with_sources(findings: Findings, sources: Sources) -> Findings:
    """Return the findings with what some sources say, in place of what others said, and with the calls' priorities."""
    columns = {}
    if sources.dosage:
        sensitive = pd.concat([each.sensitive for each in sources.dosage], ignore_index=True)
        columns["dosage_genes"] = dosage_genes(findings, sensitive[~sensitive["is_region"]])
        columns["known_region"] = known_regions(findings, sensitive[sensitive["is_region"]])
    if sources.population:
        cnvs = pd.concat([each.cnvs for each in sources.population], ignore_index=True)
        columns["population_frequency"] = population_frequencies(findings, cnvs)
    if sources.reviews:
        columns |= verdict_columns(findings, pd.concat([each.verdicts for each in sources.reviews], ignore_index=True))
    if sources.aliases:
        known = {gene for genes in findings.genes.names for gene in genes.split(",")}
        known |= set() if findings.exons is None else set(findings.exons["gene"])
        findings = replace(findings, aliases=sources.aliases.among(known))
    findings = replace(findings, calls=findings.calls.assign(**columns))
    return replace(findings, calls=CALLS.in_order(findings.calls.assign(**priorities(findings))))


def _listed(files: Files) -> list[FilePath]:
    return [files] if isinstance(files, str | os.PathLike) else list(files or ())
