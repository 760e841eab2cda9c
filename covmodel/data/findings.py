"""What a run found, as a plain record. Every writer, plot and report takes this, and none changes it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from covmodel.data.cohort import ScratchFolder
from covmodel.data.evidence import EvidenceStore
from covmodel.data.model import Model
from covmodel.data.ratios import CopyRatios
from covmodel.errors import InputError
from covmodel.genome.annotated_names import annotated_names
from covmodel.genome.genes import Genes
from covmodel.genome.target_index import TargetIndex
from covmodel.io.arrow_text import positions

PASS = "PASS"


def people_of(samples: pd.DataFrame) -> np.ndarray:
    """Return for each row of the samples the row of the first sample of the same person."""
    earlier_s = positions(samples["same_as"], samples["sample"])
    return np.where(earlier_s < 0, np.arange(len(samples)), earlier_s)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The tables of a run, as `covmodel.data.columns` declares them, and the files that are too large to hold.

    A call or a site keeps the targets that it was found on, as `first` and `stop`: its first row of `targets`, and the
    row after its last. Its coordinates cannot stand in for those where targets overlap.
    """

    calls: pd.DataFrame
    samples: pd.DataFrame
    targets: pd.DataFrame
    sites: pd.DataFrame
    ploidy: pd.DataFrame
    factors: pd.DataFrame
    exons: pd.DataFrame | None  # of the annotation, if one was given
    paralogs: pd.DataFrame | None  # if the targets cover any
    homozygosity: pd.DataFrame | None  # if the run had small variants
    aliases: pd.DataFrame | None  # if HGNC's table was given
    call_rows: pd.DataFrame  # `first` and `stop`, with the index of `calls`
    site_rows: pd.DataFrame  # the same for `sites`
    genes: Genes  # by the targets' names
    model: Model | None  # a merged result has none
    run: dict[str, Any]  # run.json
    log: str  # run.log
    evidence: EvidenceStore
    vcf_file: Path
    scratch: ScratchFolder | None  # holds the last two until they are saved

    @cached_property
    def events(self) -> pd.DataFrame:
        """The calls, with their `first` and `stop`."""
        return self.calls.join(self.call_rows)

    @cached_property
    def site_events(self) -> pd.DataFrame:
        """The sites, with their `first` and `stop`."""
        return self.sites.join(self.site_rows)

    @property
    def own_model(self) -> Model:
        """The model, for code that is given the findings of one run, or `as_called` of a merged result."""
        assert self.model is not None
        return self.model

    @property
    def failed_s(self) -> np.ndarray:
        """Whether each sample failed."""
        return self.samples["failed"].to_numpy()

    @cached_property
    def copy_ratios(self) -> CopyRatios:
        """The evidence as counts over their expectations."""
        return CopyRatios.open(self.evidence, self.events, self.samples)

    def with_annotated_names(self) -> Self:
        """Return the findings with their targets named after the annotation's genes and exons, if there is one."""
        if self.exons is None:
            return self
        targets = self.targets.assign(name=annotated_names(self.targets, self.exons))
        return replace(self, targets=targets, genes=Genes(targets))

    def genes_meant_by(self, name: str) -> list[str]:
        """Return the genes that an old or unofficial symbol may stand for."""
        return self._genes_by_alias.get(name.upper(), [])

    @cached_property
    def _genes_by_alias(self) -> dict[str, list[str]]:
        meant: dict[str, list[str]] = {}
        for name, gene in () if self.aliases is None else self.aliases.to_numpy().tolist():
            meant.setdefault(name, []).append(gene)
        return meant

    def parent_columns(self) -> np.ndarray:
        """Return the position of each sample's father and of its mother, or -1."""
        names = self.samples["sample"]
        if "father" not in self.samples:
            return np.full((len(names), 2), -1)
        return np.column_stack([positions(self.samples[role], names) for role in ("father", "mother")])

    def sample_columns(self, names: str | Iterable[str] | None = None) -> np.ndarray:
        """Return the sorted positions of some samples in `samples` and in the evidence. By default, return all."""
        known = self.samples["sample"]
        if names is None:
            return np.arange(len(known))
        wanted = {names} if isinstance(names, str) else set(names)
        if unknown := wanted - set(known):
            raise InputError(f"The result has no sample {min(unknown, key=str)!r}. Its samples.tsv lists the names.")
        return np.flatnonzero(known.isin(wanted))

    def rows_of_same_events(self, intervals: pd.DataFrame) -> np.ndarray:
        """Return `first` and `stop` of the site or call that has exactly each interval's place, or else -1 twice."""
        index = TargetIndex(self.targets)

        def extents(table: pd.DataFrame) -> pd.MultiIndex:
            ends = (pd.to_numeric(table[name]).to_numpy(float) for name in ("start", "end"))
            return pd.MultiIndex.from_arrays([index.origins(table), *ends])

        columns = ["contig", "start", "end", "first", "stop"]
        known = pd.concat([self.site_events[columns], self.events[columns]]).drop_duplicates(columns[:3])
        rows_j2 = np.vstack([known[["first", "stop"]].to_numpy(np.int64), [-1, -1]])
        return rows_j2[extents(known).get_indexer(extents(intervals))]
