"""Weighs each long event against the waves of its sample, which are seldom as large as the largest of them.

`Waves` is measured robustly, so it misses a bias that moves only a few genes far. Such a bias shows in the sample's
other *odd* events: those that fit a whole copy number badly, or whose targets do not move alike.
"""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.calls.long_events import LongEvents
from covmodel.core.arrays import Columns
from covmodel.fit.block_state import SharedParams
from covmodel.hmm.mosaics import deviate, mosaic_log_odds, ratio_variance
from covmodel.hmm.segments import PHRED, Segments

# By judgement: a variant under a bait, or a swap with a similar gene, gives a few targets a depth like a mosaic's.
MIN_MOSAIC_TARGETS = 4
# By judgement: the lengths of a short and a long gene. A shorter event is no wave, and a longer one counts as no more.
MIN_WAVE_TARGETS = 8
MAX_WAVE_TARGETS = 64
MIN_ODD_COPIES = 0.15  # by judgement: most true events are nearer than this to a whole copy number
# Mosaics are rare. Where many samples have such a depth, it comes from a bias or from the copies of a similar gene. By
# judgement: a sample counts from this many standard deviations on, and this many may have one at a place by chance.
MIN_PLAIN_Z = 4.0
CHANCE_SAMPLES = 2
# Tuned on cohorts of 3 to 8: the bias that a model of n samples misses over a gene is this, over the root of n.
UNLEARNED_SD = 0.06
# The prior odds of a mosaic are those in a panel with room for this many of its length. By judgement: a panel's genes
# were chosen as suspects, so in a larger assay the odds fall with this power of the room.
PANEL_PLACES = 50
PLACES_POWER = 0.5


@dataclass(frozen=True)
class Judged(Columns):
    """Long events, whose mosaics have their own qualities."""

    segments: Segments
    z: np.ndarray  # how many standard deviations the depth lies from normal, with the usual waves
    inflation: np.ndarray  # by the sample's odd events. A whole copy number's quality has yet to allow for it.


def judge_events(events: LongEvents, shared: SharedParams, n_targets: int, n_learned: int) -> Judged:
    """Judge the events of a cohort with this many usable targets, whose model has learned from this many samples."""
    segments = events.segments
    is_mosaic = segments.fraction < 1
    inflation = shared.waves.inflation(segments.sample, segments.targets)
    z = deviate(events.ratio, ratio_variance(events.weight, inflation))

    # What each event adds to the variance of a gene's ratio, over all of its sample's targets.
    square = (events.ratio - 1) ** 2 * np.minimum(segments.targets, MAX_WAVE_TARGETS) / n_targets
    is_long = segments.targets >= MIN_WAVE_TARGETS
    is_off = np.abs(events.ratio * segments.ploidy - segments.cn) > MIN_ODD_COPIES
    is_odd = is_mosaic | (is_long & ~events.is_common & (is_off | (events.unevenness > 1)))
    odd_variance, all_but_one = _sums_of_others(square * is_odd, segments.sample)

    # A mosaic is hardly larger than a wave, so more counts against it.
    is_plain = is_mosaic & (z > MIN_PLAIN_Z) & (shared.samples.trains_s[segments.sample] > 0)
    recurrence = (_mean_overlaps(segments, segments[is_plain]) - CHANCE_SAMPLES).clip(0)
    place_variance = (UNLEARNED_SD**2 + (events.ratio - 1) ** 2 * recurrence) / max(n_learned, 1)
    # A shift was kept out of its sample's fit, which makes what is expected there less sure.
    weight = events.weight * np.append(shared.shifts.kept_share, 1)[segments.places.owners(shared.shifts.places)]
    total_inflation = inflation * events.unevenness + (odd_variance + place_variance) * weight
    log_odds = mosaic_log_odds(events.ratio, weight, total_inflation, segments.ploidy)
    log_odds -= PLACES_POWER * np.log(np.maximum(n_targets / segments.targets / PANEL_PLACES, 1))
    quality = PHRED * np.logaddexp(0, log_odds) * (segments.targets >= MIN_MOSAIC_TARGETS)

    return Judged(
        segments=replace(segments, quality=np.where(is_mosaic, quality, segments.quality)),
        z=z,
        inflation=1 + is_long * all_but_one * events.weight / inflation,
    )


def _sums_of_others(values: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum over each event's others in its sample, and the same without the greatest, which may be real."""
    total = np.bincount(sample, values)[sample]
    greatest_s = np.zeros(sample.max(initial=0) + 1)
    np.maximum.at(greatest_s, sample, values)
    is_greatest = values == greatest_s[sample]
    second_s = np.zeros_like(greatest_s)
    np.maximum.at(second_s, sample, values * ~is_greatest)
    others = (total - values).clip(0)
    return others, (others - np.where(is_greatest, second_s[sample], greatest_s[sample])).clip(0)


def _mean_overlaps(segments: Segments, others: Segments) -> np.ndarray:
    """Return how many of the others lie over a target of each segment, on average."""
    n_rows = segments.stop.max(initial=0) + 1
    over_t = np.cumsum(np.bincount(others.first, minlength=n_rows) - np.bincount(others.stop, minlength=n_rows))
    before_t = np.r_[0, np.cumsum(over_t)]
    return (before_t[segments.stop] - before_t[segments.first]) / (segments.stop - segments.first)
