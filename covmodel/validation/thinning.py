"""Plants events in real samples by thinning their reads, which keeps the real bias and noise.

Thinning can only take reads away. So a duplication keeps all its reads, and the rest of the sample is thinned.
Workers copy the counts one stripe of targets at a time, so no process ever holds the matrix. Axis j is the events.
"""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covmodel.blocks.cluster.watch import Watch
from covmodel.blocks.pool import Pool
from covmodel.blocks.store import MatrixStore
from covmodel.data.cohort import Cohort, ScratchFolder, StoreView
from covmodel.data.counts_pass import Counts
from covmodel.simulate.simulation import STRAY_COPIES

COPY_CHANGE = {"DEL": -1, "DUP": 1}
# The share of reads that is kept outside the events. Derived: three copies of two then keep every read.
BACKGROUND_KEPT = {"DEL": 1, "DUP": 2 / 3}
STRIPE_CELLS = 1_000_000  # by judgement: a task then takes far longer than sending it does, and needs little memory


@dataclass(frozen=True)
class _Stripe:
    """Some adjacent rows of the counts, and the events that touch them."""

    first: int
    stop: int
    seed: list[int]  # its own, so that it draws the same reads whenever and wherever it is thinned
    first_j: np.ndarray
    stop_j: np.ndarray
    column_j: np.ndarray
    ratio_j: np.ndarray  # of the event's copies to the normal ones


def with_events(
    cohort: Cohort, events: pd.DataFrame, kind: str, rng: np.random.Generator, pool: Pool, device: str = "auto"
) -> Cohort:
    """Return a copy of the cohort whose counts are thinned to show the events. The caller closes it.

    All the input's targets are thinned, selected or not, since a sample's depth comes from them all.
    """
    counts = cohort.widened().store
    folder = ScratchFolder(cohort.scratch.parent)
    thinned = MatrixStore.create(folder.path / "counts", counts.shape)
    seed = int(rng.integers(2**63))
    stripes = _stripes(cohort, events, kind, thinned, seed)
    try:
        with Watch(pool.client, pool.tag, counts.path, folder.path, device).stage():
            pool.gather(pool.map(_thin, stripes, counts=counts, thinned=thinned, background=BACKGROUND_KEPT[kind]))
    except BaseException:
        pool.cancel()
        folder.remove()
        raise

    store: Counts = thinned
    if cohort.input_targets:
        store = StoreView.of(thinned, cohort.input_targets.is_selected_t, np.ones(len(cohort.samples), bool))
    recipe = f"{cohort.fingerprint} {kind} {seed} {events.to_csv()}"
    return replace(cohort, store=store, digest=hashlib.sha256(recipe.encode()).hexdigest(), folder=folder)


def _stripes(cohort: Cohort, events: pd.DataFrame, kind: str, thinned: MatrixStore, seed: int) -> list[_Stripe]:
    """Cut the rows into stripes of whole chunks. The cuts depend on the matrix's shape alone."""
    n_rows, n_samples = thinned.shape
    given = cohort.input_targets
    selected_rows = np.flatnonzero(given.is_selected_t) if given else np.arange(n_rows)
    column_j, place_j, length_j, ploidy_j = events[["column", "first", "targets", "ploidy"]].to_numpy(np.int64).T
    first_j = selected_rows[place_j]
    stop_j = selected_rows[place_j + length_j - 1] + 1
    ratio_j = np.maximum(ploidy_j + COPY_CHANGE[kind], STRAY_COPIES) / ploidy_j

    size = thinned.chunk_rows * math.ceil(STRIPE_CELLS / (thinned.chunk_rows * n_samples))
    stripes = []
    for first in range(0, n_rows, size):
        stop = min(first + size, n_rows)
        touches_j = (first_j < stop) & (stop_j > first)
        stripe = _Stripe(
            first=first,
            stop=stop,
            seed=[seed, first],
            first_j=first_j[touches_j],
            stop_j=stop_j[touches_j],
            column_j=column_j[touches_j],
            ratio_j=ratio_j[touches_j],
        )
        stripes.append(stripe)
    return stripes


def _thin(stripe: _Stripe, counts: Counts, thinned: MatrixStore, background: float) -> None:
    """Write a stripe of the thinned counts. Outside the events, the share `background` of the reads is kept."""
    counts_ts = counts.read(np.arange(stripe.first, stripe.stop))
    kept_ts = np.full(counts_ts.shape, background, float)
    for first, stop, column, ratio in zip(stripe.first_j, stripe.stop_j, stripe.column_j, stripe.ratio_j, strict=True):
        rows = slice(max(first - stripe.first, 0), stop - stripe.first)
        kept_ts[rows, column] *= ratio
    is_thinned_ts = (kept_ts < 1) & (counts_ts > 0)  # a missing count stays missing
    rng = np.random.default_rng(stripe.seed)
    counts_ts[is_thinned_ts] = rng.binomial(counts_ts[is_thinned_ts], kept_ts[is_thinned_ts])
    thinned.write(stripe.first, counts_ts)
