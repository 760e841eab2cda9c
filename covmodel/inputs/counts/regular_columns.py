"""Find columns of whole numbers that cannot be read counts, whatever their names.

Counts are at least as noisy as Poisson's. A pool, an exon's number, a gene's ID, a length or a position is not: from
one target to the next it hardly moves, either by itself or against the coordinates. A step that moves by one at most
is called still.
"""

from dataclasses import replace

import numpy as np

from covmodel.blocks.store import CHUNK_CELLS
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.targets import coordinates

# All of these are by judgement. Columns are judged on some stretches of targets that are spread over the genome.
MIN_JUDGED_TARGETS = 10
MAX_STRETCHES = 10
STRETCH_TARGETS = 40
MAX_JUDGED_CELLS = 4 * CHUNK_CELLS  # a wide matrix gets fewer stretches
MIN_STILL_SHARE = 0.75  # of an annotation's steps; below 1, since a gene's ID jumps between genes
MAX_ZERO_SHARE = 0.1  # of an annotation's values; an empty library is still too, but is mostly zeros
MAX_STILL_SHARE_OF_SAMPLES = 0.5  # where typical counts are stiller than this, they are too low for the test


def drop_regular_columns(matrix: Matrix) -> Matrix:
    """Return the matrix without the columns that are too regular to be counts, and with a note that names them."""
    if len(matrix.samples) < 2 or len(matrix.targets) < MIN_JUDGED_TARGETS or not isinstance(matrix.counts, Spool):
        return matrix
    judged = _judged_targets(len(matrix.targets), len(matrix.samples))
    counts_ts = matrix.counts.read(matrix.rows[judged])
    _, start_t, end_t = coordinates(matrix.targets)
    still_share_s = _still_shares(counts_ts, start_t[judged], end_t[judged])
    zero_share_s = (counts_ts <= 0).mean(axis=0)
    min_still_share = MIN_STILL_SHARE if len(judged) >= STRETCH_TARGETS else 1
    is_regular_s = (still_share_s >= min_still_share) & (zero_share_s < MAX_ZERO_SHARE)
    if not is_regular_s.any() or is_regular_s.all():
        return matrix
    if np.median(still_share_s[~is_regular_s]) > MAX_STILL_SHARE_OF_SAMPLES:
        return matrix
    kept = tuple(np.flatnonzero(~is_regular_s).tolist())
    samples = [matrix.samples[index] for index in kept]
    dropped = ", ".join(matrix.samples[index] for index in np.flatnonzero(is_regular_s))
    note = f"these columns are too regular to be read counts, and were taken for annotations: {dropped}."
    return replace(matrix, samples=samples, counts=replace(matrix.counts, kept=kept)).with_notes([note])


def _judged_targets(n_targets: int, n_samples: int) -> np.ndarray:
    """Return the targets of some evenly spread stretches, in order."""
    affordable = MAX_JUDGED_CELLS // (STRETCH_TARGETS * n_samples)
    n_stretches = max(1, min(MAX_STRETCHES, affordable))
    length = min(STRETCH_TARGETS, n_targets)
    firsts = np.linspace(0, n_targets - length, n_stretches).astype(int)
    return np.unique(firsts[:, None] + np.arange(length))


def _still_shares(counts_ts: np.ndarray, start_t: np.ndarray, end_t: np.ndarray) -> np.ndarray:
    """Return each column's share of still steps, against whichever guide it follows best."""
    steps_ts = np.diff(counts_ts, axis=0)
    start_steps = np.diff(start_t).astype(np.int32)
    end_steps = np.diff(end_t).astype(np.int32)
    no_steps = np.zeros_like(start_steps)
    length_steps = end_steps - start_steps
    middle_steps = start_steps // 2 + end_steps // 2
    shares = []
    for guide in (no_steps, length_steps, start_steps, end_steps, middle_steps):
        is_still_ts = np.abs(steps_ts - guide[:, None]) <= 1
        shares.append(is_still_ts.mean(axis=0))
    return np.max(shares, axis=0)
