"""Tell whole numbers that are likelier to be sums of bases, or rounded mean depths, than counts of reads.

A read adds one to a count, but about a hundred to a sum of bases. So sums are a hundred times as large for a target's
length, and their variance between samples is a hundred times as large for their mean. Very deep amplicons come close
in both, so these signs are doubts and never proof.
"""

import numpy as np

from covmodel.blocks.store import CHUNK_CELLS
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.targets import lengths_of

# These three are by judgement.
MIN_JUDGED_TARGETS = 10
MAX_JUDGED_TARGETS = 400
MAX_JUDGED_SAMPLES = 50
# Measured: real panels, exomes and genomes have up to 13 reads for each base, and a sum has the assay's depth.
MAX_READS_PER_BASE = 20
# Measured: reads per base times dispersion is up to 800 in real counts, and 2,400 or more in sums of bases.
MAX_SCALE = 1500
# Derived: counts have a dispersion of 1 or more, and the median of its estimate from 8 samples is 0.9 of that.
MIN_DISPERSION = 0.7
MIN_SAMPLES_FOR_DEPTHS = 8
MIN_TYPICAL_FOR_DEPTHS = 10  # by judgement: the estimate is skewed further where most values are 0 or 1

SUMS_OF_BASES = "are so large for the targets' lengths that they may be sums of bases, as samtools bedcov writes them"
MEAN_DEPTHS = "vary less between samples than counts can, so they may be rounded mean depths or normalized values"


def doubt_about_counts(matrix: Matrix) -> str | None:
    """Return words on why a matrix's values may not be read counts, or None if nothing speaks against it."""
    n_judged = min(len(matrix.targets), MAX_JUDGED_TARGETS, max(MIN_JUDGED_TARGETS, CHUNK_CELLS // len(matrix.samples)))
    judged = np.linspace(0, len(matrix.targets) - 1, n_judged).astype(int)
    values_ts = matrix.counts.read(matrix.rows[judged])[:, :MAX_JUDGED_SAMPLES].clip(min=0).astype(float)
    values_ts = values_ts[:, values_ts.any(axis=0)]
    is_covered_t = values_ts.any(axis=1)
    if is_covered_t.sum() < MIN_JUDGED_TARGETS:
        return None
    values_ts = values_ts[is_covered_t]
    length_t = lengths_of(matrix.targets.take(judged[is_covered_t])).clip(min=1)

    per_base = np.median(values_ts.mean(axis=1) / length_t)
    dispersion = _dispersion(values_ts)
    if per_base > MAX_READS_PER_BASE or per_base * dispersion > MAX_SCALE:
        return SUMS_OF_BASES
    can_tell_depths = values_ts.shape[1] >= MIN_SAMPLES_FOR_DEPTHS and np.median(values_ts) >= MIN_TYPICAL_FOR_DEPTHS
    if can_tell_depths and dispersion < MIN_DISPERSION:
        return MEAN_DEPTHS
    return None


def _dispersion(values_ts: np.ndarray) -> float:
    """Return a typical target's variance over its mean, after allowing for each sample's depth."""
    expected_ts = np.outer(values_ts.sum(axis=1), values_ts.sum(axis=0)) / values_ts.sum()
    squares_t = ((values_ts - expected_ts) ** 2 / expected_ts).sum(axis=1)
    return float(np.median(squares_t)) / max(1, values_ts.shape[1] - 1)
