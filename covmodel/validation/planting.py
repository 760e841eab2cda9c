"""Chooses the events that are to be planted in real samples."""

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.result import Result
from covmodel.simulate.events import plant_events
from covmodel.validation.scoring import are_found, passing_calls

# By judgement, for one sample in one round. Many more events would fail the sample, or shift its depth.
MAX_EVENTS_PER_SAMPLE = 8
MIN_TARGETS_PER_EVENT = 200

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
