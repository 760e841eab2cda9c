"""Finds the long events in some neighbourhoods, target by target, from the stored evidence.

A *neighbourhood* is a stretch of one sample that may hold such an event, with a margin. Axis n lists the unmasked
cells of all neighbourhoods, and axis j the events.
"""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, Columns, Sized, changes, spans
from covmodel.data.evidence import EvidenceStore
from covmodel.hmm.broad import BroadEvents
from covmodel.hmm.emissions import MAX_RATIO, CellEvidence
from covmodel.hmm.levels import (
    INTERRUPTION_SHARE,
    MAX_GAP_SAVING,
    OUTLIER_SHARE,
    Stretches,
    find_stretches,
    gap_savings,
    join_stretches,
    level_variance,
    step_costs,
)
from covmodel.hmm.mosaics import MIN_MOSAIC_FRACTION, is_fractional, ratio_variance
from covmodel.hmm.places import Places
from covmodel.hmm.segments import COPIES, PHRED, Segments
from covmodel.hmm.transitions import copy_priors
from covmodel.hmm.waves import Waves

# By judgement: a wave can take part of a stretch back to normal if its ratio is nearer to 1 than this.
FAINT_SHIFT = 0.3
# In nats. By judgement: the prior odds of a given long event are those of one at its first target, less this.
EXTENT_COST = 2.0
# Measured: no assay's depth moves by less than this share of a whole copy. By judgement: with this many targets, a
# stretch that falls short of it does so by more than noise, and must stand the sterner test of a mosaic.
WEAKEST_RESPONSE = 0.7
MIN_WEAK_TARGETS = 12
MAX_PART_SQUARE = 16  # by judgement: one part that is over 4 standard deviations off may hold an event of its own


@dataclass(frozen=True)
class Baseline(Sized):
    """What the samples were called against, and where the targets lie."""

    start_t: np.ndarray
    end_t: np.ndarray
    region_t: np.ndarray
    is_common_t: np.ndarray
    ploidy_rs: np.ndarray
    mosaics: BroadEvents
    tail_s: np.ndarray
    rates_c: np.ndarray
    waves: Waves


@dataclass(frozen=True)
class LongEvents(Columns):
    """Stretches of one level that is not the normal one."""

    segments: Segments  # with the quality that each would have as a whole copy number
    ratio: np.ndarray
    weight: np.ndarray  # the inverse of the ratio's variance, were the targets independent
    is_common: np.ndarray  # whether it lies mostly in common CNVs
    unevenness: np.ndarray  # how many times larger the waves are within it than elsewhere in its sample


@dataclass(frozen=True)
class _Cells(Columns):
    """The cells of some neighbourhoods."""

    neighbourhood: np.ndarray
    row: np.ndarray
    sample: np.ndarray
    ploidy: np.ndarray
    evidence: CellEvidence
    ratio: np.ndarray  # to the depth at the ploidy
    weight: np.ndarray  # the inverse of its variance there
    leak: np.ndarray  # the ratio without any copy


def find_long_events(neighbourhoods: Places, *, store: EvidenceStore, baseline: Baseline) -> LongEvents | None:
    """Return the events in some neighbourhoods, or None if they have none."""
    cells = _read_cells(neighbourhoods, store, baseline)
    if not len(cells.row):
        return None
    gap_n = baseline.start_t[cells.row] - baseline.end_t[np.roll(cells.row, 1)]
    saving_n = gap_savings(gap_n)
    # A common CNV needs no help from an event in a distant gene to be explained.
    is_apart_n = (saving_n >= MAX_GAP_SAVING) & changes(baseline.is_common_t[cells.row])
    found = find_stretches(cells.ratio, cells.weight, cells.leak, saving_n, changes(cells.neighbourhood) | is_apart_n)
    found = found[found.is_shifted]
    if not len(found.first):
        return None
    gap_share = np.where(np.abs(found.ratio - 1) < FAINT_SHIFT, INTERRUPTION_SHARE, OUTLIER_SHARE)
    return _describe(join_stretches(found, np.arange(len(cells.row) + 1), saving_n, gap_share), cells, baseline)


def _read_cells(neighbourhoods: Places, store: EvidenceStore, baseline: Baseline) -> _Cells:
    row = spans(neighbourhoods.first, neighbourhoods.stop)
    neighbourhood = np.repeat(np.arange(len(neighbourhoods.first)), neighbourhoods.stop - neighbourhoods.first)
    sample = neighbourhoods.sample[neighbourhood]
    region = baseline.region_t[row]
    ploidy = baseline.ploidy_rs[region, sample].astype(np.int64)
    evidence = store.cells(row, sample)
    mosaics = baseline.mosaics
    mosaic_rs = np.ones(baseline.ploidy_rs.shape, F32)
    mosaic_rs[baseline.region_t[mosaics.first], mosaics.sample] = mosaics.ratio
    evidence = replace(evidence, expected_n=evidence.expected_n * mosaic_rs[region, sample])

    mean = evidence.expected_n * (evidence.leak_n + (1 - evidence.leak_n) * ploidy.clip(1).astype(F32) / 2)
    cells = _Cells(
        neighbourhood=neighbourhood,
        row=row,
        sample=sample,
        ploidy=ploidy,
        evidence=evidence,
        ratio=np.minimum(evidence.count_n.astype(F32) / mean, MAX_RATIO),
        weight=1 / (1 / mean + evidence.dispersion_n),
        leak=(evidence.leak_n * evidence.expected_n / mean).astype(F32),
    )
    return cells[(evidence.count_n >= 0) & (ploidy > 0)]


def _describe(found: Stretches, cells: _Cells, baseline: Baseline) -> LongEvents:
    """Read each stretch as a whole copy number or as a mosaic, and give it its qualities."""
    n_targets = found.stop - found.first
    members = cells[spans(found.first, found.stop)]
    sample = cells.sample[found.first]
    ploidy = cells.ploidy[found.first]

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(np.float64), np.cumsum(n_targets) - n_targets)

    # As a whole copy number.
    inflation = baseline.waves.inflation(sample, n_targets)
    likelihood_jc = total(members.evidence.log_likelihoods(baseline.tail_s[members.sample])) / inflation[:, None]
    prior_jc = np.log(copy_priors(ploidy[None], np.zeros(1), np.zeros(1), baseline.rates_c)[0].T, dtype=np.float64)
    sign = np.where(found.ratio < 1, -1, 1)
    score_jc = prior_jc + likelihood_jc
    whole_cn = np.where((COPIES - ploidy[:, None]) * sign[:, None] > 0, score_jc, -np.inf).argmax(axis=1)
    each = np.arange(len(sample))
    whole_log_odds = score_jc[each, whole_cn] - score_jc[each, ploidy] - EXTENT_COST

    # As a mosaic. At a common CNV a depth between whole copies comes from the reads of a similar gene.
    variance = ratio_variance(found.weight, inflation)
    is_common = total(baseline.is_common_t[members.row]) >= n_targets / 2
    is_too_weak = (n_targets >= MIN_WEAK_TARGETS) & (np.abs(found.ratio - 1) * ploidy < WEAKEST_RESPONSE)
    is_mosaic = (is_fractional(found.ratio, variance, ploidy) | is_too_weak) & ~is_common
    fraction = np.where(is_mosaic, np.abs(found.ratio - 1) * ploidy, 1)

    segments = Segments(
        sample=sample,
        first=cells.row[found.first],
        stop=cells.row[found.stop - 1] + 1,
        ploidy=ploidy,
        cn=np.where(is_mosaic, ploidy + sign, whole_cn),
        fraction=fraction,
        targets=n_targets,
        count=total(members.evidence.count_n),
        expected=total(members.evidence.expected_n),
        quality=PHRED * np.logaddexp(0, whole_log_odds),
        start_quality=_border_quality(cells, found, found.first, -1),
        end_quality=_border_quality(cells, found, found.stop - 1, 1),
        prior_nc=prior_jc,
        likelihood_nc=likelihood_jc,
    )
    # The top state has no gain, so a ploidy that is at the top has no event above it.
    is_event = (fraction >= MIN_MOSAIC_FRACTION) & (segments.cn < len(COPIES)) & ((segments.cn - ploidy) * sign > 0)
    unevenness = _unevenness(found, cells, baseline.waves)
    events = LongEvents(
        segments=segments, ratio=found.ratio, weight=found.weight, is_common=is_common, unevenness=unevenness
    )
    return events[is_event]


def _unevenness(found: Stretches, cells: _Cells, waves: Waves) -> np.ndarray:
    """Return how many times larger the waves are within each stretch than elsewhere in its sample, and at least 1.

    A mosaic moves all its targets alike, and a bias does not. So each stretch is cut into parts, as many as each has
    targets, and their means are compared. Two standard errors are allowed for chance.
    """
    n_targets = found.stop - found.first
    n_parts = np.sqrt(n_targets).astype(np.int64)
    owner_i = np.repeat(np.arange(len(n_parts)), n_parts)
    number_i = spans(np.zeros_like(n_parts), n_parts)
    heads_i = (np.cumsum(n_targets) - n_targets)[owner_i] + number_i * n_targets[owner_i] // n_parts[owner_i]
    members = cells[spans(found.first, found.stop)]
    response = 1 - members.leak
    weight_i = np.add.reduceat(members.weight * response**2, heads_i, dtype=np.float64)
    ratio_i = np.add.reduceat(members.weight * response * (members.ratio - members.leak), heads_i) / weight_i
    square_i = weight_i * (ratio_i - found.ratio[owner_i]) ** 2
    usual = waves.inflation(cells.sample[found.first], n_targets / n_parts) * level_variance(found.ratio.clip(0.1))
    degrees = (n_parts - 1).clip(1)
    spread = np.bincount(owner_i, np.minimum(square_i / usual[owner_i], MAX_PART_SQUARE)) / degrees
    return (spread - 2 * np.sqrt(2 / degrees)).clip(1)


def _border_quality(cells: _Cells, found: Stretches, inside: np.ndarray, direction: int) -> np.ndarray:
    """Return the quality of a border of each stretch, against its being one target further in or further out."""

    def gain(n: np.ndarray) -> np.ndarray:
        neutral_cost = step_costs(cells.ratio[n], cells.weight[n], cells.leak[n], np.ones(len(n)))
        return neutral_cost.astype(np.float64) - step_costs(cells.ratio[n], cells.weight[n], cells.leak[n], found.ratio)

    outside = (inside + direction).clip(0, len(cells.row) - 1)
    has_outside = (outside != inside) & (cells.neighbourhood[outside] == cells.neighbourhood[inside])
    log_odds_wrong = np.logaddexp(-gain(inside), np.where(has_outside, gain(outside), -np.inf))
    return PHRED * np.logaddexp(0, -log_odds_wrong)
