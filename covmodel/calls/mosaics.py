"""Weighs each stretch whose depth fits no whole copies: is it a mosaic, or one of its sample's waves?"""

from dataclasses import replace

import numpy as np

from covmodel.calls.long_events import LongEvents
from covmodel.fit.block_state import SharedParams
from covmodel.hmm.mosaics import deviate, mosaic_log_odds, ratio_variance
from covmodel.hmm.segments import PHRED, Segments

# By judgement: a variant under a bait, or a swap with a similar gene, gives a few targets a depth like a mosaic's.
MIN_MOSAIC_TARGETS = 4
# By judgement: the length of a long gene. A longer stretch counts as no more among its sample's other ones.
MAX_WAVE_TARGETS = 64
# Mosaics are rare. Where many samples have such a depth, it comes from a bias or from the copies of a similar gene. By
# judgement: a sample counts from this many standard deviations on, and this many may have one at a place by chance.
MIN_PLAIN_Z = 4.0
CHANCE_SAMPLES = 2
# The prior odds of a mosaic are those in a panel with room for this many of its length. By judgement: a panel's genes
# were chosen as suspects, so in a larger assay the odds fall with this power of the room.
PANEL_PLACES = 50
PLACES_POWER = 0.5


def judge_mosaics(events: LongEvents, shared: SharedParams, n_targets: int) -> tuple[Segments, np.ndarray]:
    """Return the events with the mosaics' own qualities, and how many standard deviations each lies from normal.

    The waves are measured robustly, which suits whole copies. A mosaic is hardly larger than a wave, so it must also
    stand out from the waves within it, and from the other stretches that fit no whole copies, in its sample and at its
    place.
    """
    segments = events.segments
    is_mosaic = segments.fraction < 1
    inflation = shared.waves.inflation(segments.sample, segments.targets)
    z = deviate(events.ratio, ratio_variance(events.weight, inflation))

    # A shift was kept out of its sample's fit, which makes what is expected there less sure.
    shift = segments.places.owners(shared.shifts.places)
    weight = events.weight * np.append(shared.shifts.kept_share, 1)[shift]

    square = is_mosaic * (events.ratio - 1) ** 2 * np.minimum(segments.targets, MAX_WAVE_TARGETS) / n_targets
    others_variance = np.bincount(segments.sample, square)[segments.sample] - square
    is_plain = is_mosaic & (z > MIN_PLAIN_Z) & (shared.samples.trains_s[segments.sample] > 0)
    recurrence = (_mean_overlaps(segments, segments[is_plain]) - CHANCE_SAMPLES).clip(0)
    others_variance += (events.ratio - 1) ** 2 * recurrence / max(shared.samples.trains_s.sum(), 1)
    # The part of the waves that has already widened each target's noise has the waves' heavy tails too.
    widening = shared.samples.widening_s[segments.sample]
    total_inflation = inflation * events.unevenness + others_variance * weight
    log_odds = mosaic_log_odds(events.ratio, weight * widening, total_inflation * widening)
    log_odds -= PLACES_POWER * np.log(np.maximum(n_targets / segments.targets / PANEL_PLACES, 1))
    quality = PHRED * np.logaddexp(0, log_odds) * (segments.targets >= MIN_MOSAIC_TARGETS)
    return replace(segments, quality=np.where(is_mosaic, quality, segments.quality)), z


def _mean_overlaps(segments: Segments, others: Segments) -> np.ndarray:
    """Return how many of the others lie over a target of each segment, on average."""
    n_rows = segments.stop.max(initial=0) + 1
    over_t = np.cumsum(np.bincount(others.first, minlength=n_rows) - np.bincount(others.stop, minlength=n_rows))
    before_t = np.r_[0, np.cumsum(over_t)]
    return (before_t[segments.stop] - before_t[segments.first]) / (segments.stop - segments.first)
