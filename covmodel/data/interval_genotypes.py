"""The genotypes of a result's samples over any intervals. In a merged result, each batch is genotyped by itself.

So a sample's genotype does not depend on what else has been merged with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from covmodel.core.arrays import Columns
from covmodel.data.findings import Findings
from covmodel.data.genotypes import BATCH_CELLS, Genotyper, Genotypes
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.data.no_call_lookup import reasons_of_intervals
from covmodel.data.no_calls import Reason
from covmodel.genome.target_index import TargetIndex


@dataclass(frozen=True)
class Intervals:
    """Some places, and their rows of a result's targets."""

    table: pd.DataFrame  # with `contig`, `start` and `end`
    first_j: np.ndarray
    stop_j: np.ndarray
    is_event_j: np.ndarray  # whether it is a call or a site, and so stands for those very targets

    @classmethod
    def of_events(cls, events: pd.DataFrame) -> Self:
        """Return the intervals of some calls or sites that have their `first` and `stop`."""
        first_j = events["first"].to_numpy()
        return cls(events, first_j, events["stop"].to_numpy(), np.ones(len(first_j), bool))

    @classmethod
    def of_user(cls, findings: Findings, table: pd.DataFrame) -> Self:
        """Return a user's intervals. One that is exactly a site or a call means its targets."""
        first_j, stop_j = TargetIndex(findings.targets).rows(table)
        event_j2 = findings.rows_of_same_events(table)
        is_event_j = event_j2[:, 0] >= 0
        first_j[is_event_j], stop_j[is_event_j] = event_j2[is_event_j].T
        return cls(table, first_j, stop_j, is_event_j)

    def rows_in_kit(self, index: TargetIndex, has_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows among the targets that a kit has. They may be none.

        An event of another kit takes only the targets whose middle it holds. One that it merely touches would read as
        normal even in a carrier.
        """
        first_j, stop_j = index.among(has_t).rows(self.table, may_touch=~self.is_event_j)
        same = np.flatnonzero(self.is_event_j)
        same = same[has_t[self.first_j[same]] & has_t[self.stop_j[same] - 1]]
        n_before_t = np.r_[0, np.cumsum(has_t)]
        first_j[same] = n_before_t[self.first_j[same]]
        stop_j[same] = n_before_t[self.stop_j[same]]
        return first_j, stop_j


@dataclass(frozen=True)
class ReasonedGenotypes(Columns):
    """The genotypes of some intervals in the chosen samples."""

    genotypes: Genotypes
    no_call_js: np.ndarray  # the `Reason` of the no-calls that hold half of the interval


def genotype_intervals(
    findings: Findings, intervals: Intervals, columns: np.ndarray, *, totals: bool
) -> Iterator[tuple[slice, ReasonedGenotypes]]:
    """Yield some adjacent intervals at a time, with their genotypes in the samples in `columns`."""
    evidence = findings.evidence
    if isinstance(evidence, MergedEvidence) and len(columns):
        return _of_batches(findings, evidence, intervals, columns, totals)
    genotyper = Genotyper.open(evidence, findings.failed_s, columns=columns)
    return _of_one_run(genotyper, intervals.first_j, intervals.stop_j, totals)


def _of_one_run(
    genotyper: Genotyper, first_j: np.ndarray, stop_j: np.ndarray, totals: bool
) -> Iterator[tuple[slice, ReasonedGenotypes]]:
    columns = genotyper.columns
    assert columns is not None
    for part, found in genotyper.genotype_all(first_j, stop_j, totals=totals):
        no_call_js = reasons_of_intervals(genotyper.store.no_calls, first_j[part], stop_j[part], columns)
        yield part, ReasonedGenotypes(found.apply(lambda values: values[..., columns]), no_call_js)


def _of_batches(
    findings: Findings, evidence: MergedEvidence, intervals: Intervals, columns: np.ndarray, totals: bool
) -> Iterator[tuple[slice, ReasonedGenotypes]]:
    index = TargetIndex(findings.targets)
    rows_by_kit = [intervals.rows_in_kit(index, has_t) for has_t in evidence.kits.has_kt]
    genotypers = []
    for number, _, own_columns in evidence.by_batch(columns):
        batch = evidence.batches[number]
        failed_s = findings.failed_s[slice(*evidence.first_columns[number : number + 2])]
        genotypers.append((Genotyper.open(batch.store, failed_s, columns=own_columns), *rows_by_kit[batch.kit]))

    n_intervals = len(intervals.first_j)
    step = max(1, BATCH_CELLS // len(columns))
    for low in range(0, max(n_intervals, 1), step):
        part = slice(low, min(low + step, n_intervals))
        of_batches = []
        for genotyper, first_j, stop_j in genotypers:
            found = ReasonedGenotypes.join(
                [own for _, own in _of_one_run(genotyper, first_j[part], stop_j[part], totals)]
            )
            found.no_call_js[first_j[part] == stop_j[part]] = Reason.NO_TARGET
            of_batches.append(found.apply(_samples_first))
        yield part, ReasonedGenotypes.join(of_batches).apply(_samples_first)


def _samples_first(values: np.ndarray | Genotypes) -> np.ndarray | Genotypes:
    """Swap the axis of the samples with the first. Doing it twice restores the order."""
    return values.apply(_samples_first) if isinstance(values, Genotypes) else values.swapaxes(0, -1)
