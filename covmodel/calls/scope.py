"""The targets that tables are made for: all that were fitted, or those of them that the user selected."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from covmodel.blocks.block import cut
from covmodel.calls.allele_support import write_allele_evidence
from covmodel.calls.blind_spots import write_power
from covmodel.calls.events import Events
from covmodel.calls.filters import Reasons
from covmodel.data.evidence import ARRAY_TYPES, EvidenceStore
from covmodel.data.waves import write_waves
from covmodel.fit.finished import FinishedFit


@dataclass(frozen=True)
class Scope:
    """Some of the fitted targets, and what was found on them. Its events and its evidence count rows among those."""

    rows: np.ndarray  # of the fitted cohort
    events: Events
    whole_events: Events  # the same events as they were found, in rows of the fitted cohort
    filters: Reasons  # of the whole events
    evidence: EvidenceStore
    folder: Path  # for the large files


def narrowed(fitted: Scope, rows: np.ndarray, fit: FinishedFit, leak_t: np.ndarray) -> Scope:
    """Return the scope of some rows. An event that reaches beyond them is cut, and keeps its quality and filters."""
    usable_t = fit.survey.is_called_t
    usable = np.flatnonzero(usable_t[rows])
    low = np.searchsorted(rows[usable], fitted.events.first)
    high = np.searchsorted(rows[usable], fitted.events.stop)
    is_kept = high > low
    whole = fitted.events[is_kept]
    first = usable[low[is_kept]]
    last = usable[high[is_kept] - 1]
    events = replace(
        whole,
        first=first,
        stop=last + 1,
        targets=np.minimum(whole.targets, (high - low)[is_kept]),
        # An event surely does not end where it was cut.
        start_quality=whole.start_quality * (rows[first] == whole.first),
        end_quality=whole.end_quality * (rows[last] == whole.stop - 1),
    )

    folder = fitted.folder / "selected"
    folder.mkdir()
    evidence = _copy_evidence(fitted.evidence, rows, folder / "evidence", fit)
    write_allele_evidence(fit, fit.problem.cohort.targets.iloc[rows], evidence)
    evidence.write_leaks(leak_t[rows])
    write_waves(evidence, fit.shared.waves)
    evidence.write_no_calls(fitted.evidence.no_calls.among(rows))
    return Scope(
        rows=rows,
        events=events,
        whole_events=whole,
        filters={name: flag[is_kept] for name, flag in fitted.filters.items()},
        evidence=evidence,
        folder=folder,
    )


def _copy_evidence(source: EvidenceStore, rows: np.ndarray, path: Path, fit: FinishedFit) -> EvidenceStore:
    """Have the workers copy the cells of some rows into a new store."""
    chunk_rows = source.array("counts").chunk_rows
    region_t = source.baseline("region_t")[rows]
    copy = EvidenceStore.create(path, chunk_rows, region_t, source.baseline("ploidy_rs"), source.baseline("tail_s"))
    pool = fit.problem.pool
    pool.gather(pool.map(_copy_chunk, range(0, len(rows), chunk_rows), cut(rows, chunk_rows), source=source, copy=copy))
    return copy


def _copy_chunk(first_row: int, rows: np.ndarray, *, source: EvidenceStore, copy: EvidenceStore) -> None:
    for name in ARRAY_TYPES.keys() - {"power"}:
        copy.array(name).write(first_row, source.array(name).read(rows))
    write_power(copy, first_row, source.array("power").read(rows))
