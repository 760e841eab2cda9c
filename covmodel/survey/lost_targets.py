"""Give a cohort rows for the targets that its model has and its counts lack.

Without them, a gene that has lost an exon's target would read as negative on the others.
"""

from bisect import insort
from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.data.cohort import Cohort, InputTargets, PaddedStore, StoreView
from covmodel.genome.contigs import canonical_contig, contig_rank, spelt_like
from covmodel.genome.intervals import overlaps
from covmodel.genome.regions import MAX_LOCUS_GAP_BASES


def lie_near(targets: pd.DataFrame, others: pd.DataFrame, reach: int) -> np.ndarray:
    """Tell for each target whether it overlaps any of the others, once they are widened by `reach` bases."""
    start_j = others["start"].to_numpy(np.int64)
    end_j = others["end"].to_numpy(np.int64)
    rows, _ = overlaps(targets, others.assign(start=(start_j - reach).clip(1), end=end_j + reach))
    return np.bincount(rows, minlength=len(targets)) > 0


def with_lost_targets(cohort: Cohort, lost: pd.DataFrame) -> tuple[Cohort, np.ndarray]:
    """Return the cohort with more targets, which have no counts. Their contigs are given by canonical name.

    The array has, for each row of the new input, its place among the old input's targets followed by the lost ones.
    """
    whole = cohort.widened()
    n_given = len(whole.targets)
    if lost.empty:
        return cohort, np.arange(n_given)
    targets, order = _in_genome_order(whole.targets, lost)
    store = PaddedStore.of(whole.store, order < n_given)
    given = cohort.input_targets
    if given is None:
        return replace(cohort, targets=targets, store=store), order

    # A lost target is reported if it may be of the same gene as a selected one.
    is_selected_t = np.r_[given.is_selected_t, lie_near(lost, cohort.targets, MAX_LOCUS_GAP_BASES)][order]
    is_excluded_t = np.r_[given.is_excluded_t, np.zeros(len(lost), bool)][order]
    completed = replace(
        cohort,
        targets=targets[is_selected_t].reset_index(drop=True),
        store=StoreView.of(store, is_selected_t, np.ones(store.shape[1], bool)),
        input_targets=InputTargets(targets=targets, is_selected_t=is_selected_t, is_excluded_t=is_excluded_t),
    )
    return completed, order


def _in_genome_order(given: pd.DataFrame, lost: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one table in which the given targets keep their order and spelling, and where its rows came from."""
    spellings = list(given["contig"].unique())
    spelling_by_key = {canonical_contig(name): name for name in spellings}
    for key in lost["contig"].unique():
        if key not in spelling_by_key:
            spelling_by_key[key] = spelt_like(key, spellings[0])
            insort(spellings, spelling_by_key[key], key=contig_rank)
    lost = lost.assign(contig=lost["contig"].map(spelling_by_key))
    joined = pd.concat([given, lost], ignore_index=True).astype(given.dtypes.to_dict())
    order = np.lexsort((joined["end"], joined["start"], pd.Index(spellings).get_indexer(joined["contig"])))
    return joined.iloc[order].reset_index(drop=True), order
