"""Plants events in real samples by thinning their reads, which keeps the real bias and noise.

Thinning can only take reads away. So a duplication keeps all its reads, and the rest of the sample is thinned.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.blocks.store import MatrixStore
from covmodel.core.arrays import changes
from covmodel.data.cohort import Cohort, StoreView
from covmodel.inputs.cohort import cohort_from_array
from covmodel.result import Result
from covmodel.simulate.events import plant_events
from covmodel.simulate.simulation import STRAY_COPIES
from covmodel.validation.scoring import are_found, passing_calls

# By judgement, for one sample in one round. Many more events would fail the sample, or shift its depth.
MAX_EVENTS_PER_SAMPLE = 8
MIN_TARGETS_PER_EVENT = 200

COPY_CHANGE = {"DEL": -1, "DUP": 1}
# The share of reads that is kept outside the events. Derived: three copies of two then keep every read.
BACKGROUND_KEPT = {"DEL": 1, "DUP": 2 / 3}

EVENT_COLUMNS = ["sample", "contig", "start", "end", "type", "targets", "gene"]  # what planted.tsv shows
PLACE_COLUMNS = ["column", "first", "ploidy"]  # the event's column and first row in the counts, and its normal copies


def choose_events(result: Result, is_used_s: np.ndarray, kind: str, rng: np.random.Generator) -> pd.DataFrame:
    """Return random events of one type for the samples in use, with `EVENT_COLUMNS` and `PLACE_COLUMNS`.

    An event may lie anywhere in a gene, however poorly it is covered, but not on one of the sample's own CNVs.
    """
    targets = result.targets
    ratios = result.copy_ratios
    is_nuclear_t = targets["status"].to_numpy() != "mitochondrial"  # the mitochondrion is not called
    # A second copy of one would need twice the background's reads, and only 3/2 of them exist.
    least_ploidy = 2 if kind == "DUP" else 1

    def ploidy_at(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Return the normal copy number of each cell, or 0 where no event may start."""
        ploidy = ratios.normal_rs[ratios.region_t[row], column]
        is_allowed = is_used_s[column] & is_nuclear_t[row] & (ploidy >= least_ploidy)
        return ploidy * is_allowed

    # An event stays within one stretch, which ends where the gene or the ploidy does.
    stretch_t = np.cumsum(result.genes.opens_t | changes(ratios.region_t))
    per_sample = int(np.clip(len(targets) // MIN_TARGETS_PER_EVENT, 1, MAX_EVENTS_PER_SAMPLE))
    chosen = plant_events(stretch_t, ploidy_at, len(is_used_s), per_sample, False, rng)
    column = chosen["column"].to_numpy(np.int64)
    first = chosen["first"].to_numpy(np.int64)
    last = first + chosen["targets"].to_numpy(np.int64) - 1
    events = chosen[["column", "first", "targets"]].assign(
        sample=result.samples["sample"].array.take(column),
        contig=targets["contig"].array.take(first),
        start=targets["start"].to_numpy()[first],
        end=targets["end"].to_numpy()[last],
        type=kind,
        gene=result.genes.names[result.genes.code_t[first]],
        ploidy=ploidy_at(first, column),
    )
    own_calls = passing_calls(result).assign(type=kind)  # so that a CNV of either type matches
    events = events[~are_found(events, own_calls)].reset_index(drop=True)
    return events[EVENT_COLUMNS + PLACE_COLUMNS]


def with_events(
    cohort: Cohort, counts_ts: np.ndarray, events: pd.DataFrame, kind: str, rng: np.random.Generator
) -> Cohort:
    """Return a copy of the cohort whose counts are thinned to show the events. The caller closes it.

    `counts_ts` are those of all the input's targets, selected or not, since a sample's depth comes from them all.
    """
    given = cohort.input_targets
    selected_rows = np.flatnonzero(given.is_selected_t) if given else np.arange(len(counts_ts))
    kept_ts = np.full(counts_ts.shape, BACKGROUND_KEPT[kind], np.float32)
    for column, first, length, ploidy in events[["column", "first", "targets", "ploidy"]].to_numpy():
        copies = max(ploidy + COPY_CHANGE[kind], STRAY_COPIES)
        rows = slice(selected_rows[first], selected_rows[first + length - 1] + 1)
        kept_ts[rows, column] *= copies / ploidy
    drawn_ts = rng.binomial(counts_ts.clip(0), kept_ts.clip(0, 1))
    thinned_ts = np.ma.array(drawn_ts, mask=counts_ts < 0)  # a missing count stays missing

    places = cohort.widened().targets[["contig", "start", "end"]]
    names = cohort.samples["sample"].tolist()
    thinned = cohort_from_array(thinned_ts, places, names, scratch=cohort.scratch.parent)
    store = thinned.store
    if given:
        assert isinstance(store, MatrixStore)
        store = StoreView.of(store, given.is_selected_t, np.ones(len(names), bool))
    return replace(cohort, store=store, digest=thinned.digest, folder=thinned.folder)
