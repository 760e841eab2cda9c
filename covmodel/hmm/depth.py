"""Which of a sample's levels of depth is the normal one.

An event over much of a panel drags the fitted depth along, and all the rest then looks like the opposite event. So
each level is tried as the normal one, and the events that it would imply are weighed by how rare they are. A gene is
one event, however many targets it has.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covmodel.core.arrays import changes, stretches
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.levels import Stretches
from covmodel.hmm.mosaics import MOSAIC_SHARE, RESPONSE_SD
from covmodel.hmm.transitions import NO_CHANGE, START_RATES

# In nats. By judgement: about one gene in a thousand has an event, and larger events are rarer, by these powers of
# their bases, their steps and their loci.
EVENT_COST = 7.0
TYPICAL_EVENT_BASES = 100_000
TYPICAL_EVENT_STEPS = 20
BASES_POWER = 0.4
STEPS_POWER = 0.7
LOCI_POWER = 3.0
MIN_SIZE = 0.1  # by judgement: the smallest events are at most ten times as common as a typical one
MAX_OUTLIER_STEPS = 2  # by judgement: so few odd steps do not cut an event in two
LEVEL_SD = 0.04  # by judgement: how far the depth of a normal gene is off, while its sample's fit is still disturbed
MIN_NORMAL_RATIO = 0.2  # by judgement: below this there are only stray reads
MIN_LEVEL_STEP = 0.2  # by judgement: levels whose logs differ by less than this are one explanation
# By judgement: the odds must be 100 to 1, since every call and genotype of the sample depends on the choice.
MIN_CLEAR_MARGIN = np.log(100)
MAX_TRIED_LEVELS = 8  # bounds the time


class Depth(NamedTuple):
    """The ratio that is normal in a sample, and whether no other comes close to explaining its stretches as well."""

    ratio: float
    is_clear: bool


@dataclass(frozen=True)
class Steps:
    """Where the steps of one sample's chains lie."""

    start_n: np.ndarray
    end_n: np.ndarray
    loci_before_n: np.ndarray  # with one more entry, after the last step
    ploidy_n: np.ndarray


def choose_depth(found: Stretches, steps: Steps) -> Depth:
    """Return the best of one sample's levels. `found` has all of its stretches, the neutral ones too."""
    found = _without_outliers(found)
    levels = _possible_levels(found)
    if not levels:
        return Depth(ratio=1.0, is_clear=True)
    costs = np.array([_explanation_cost(found, steps, level) for level in levels])
    best, *others = np.argsort(costs)
    return Depth(ratio=levels[best], is_clear=bool((costs[others] - costs[best] > MIN_CLEAR_MARGIN).all()))


def _without_outliers(found: Stretches) -> Stretches:
    """Return the stretches without the very short ones, and with neighbours that then have one level as one."""
    is_whole_chain = changes(found.chain) & changes(found.chain[::-1])[::-1]
    found = found[is_whole_chain | (found.stop - found.first > MAX_OUTLIER_STEPS)]
    if not len(found.first):
        return found
    steps_off = np.abs(np.diff(np.log(found.ratio.clip(MIN_NORMAL_RATIO / 2)), prepend=0)) > MIN_LEVEL_STEP / 2
    heads, stops = stretches(changes(found.chain) | steps_off)
    weight = np.add.reduceat(found.weight, heads)
    ratio = np.add.reduceat(found.weight * found.ratio, heads) / weight
    return replace(found[heads], stop=found.stop[stops - 1], ratio=ratio, weight=weight)


def _possible_levels(found: Stretches) -> list[float]:
    """Return the distinct levels, those with the most steps first. Each is the median of the stretches near it."""
    found = found[found.ratio > MIN_NORMAL_RATIO]
    found = found[np.argsort(found.ratio)]
    log_ratio = np.log(found.ratio)
    length = found.stop - found.first
    levels: list[float] = []
    while length.any() and len(levels) < MAX_TRIED_LEVELS:
        is_near = np.abs(log_ratio - log_ratio[length.argmax()]) < MIN_LEVEL_STEP / 2
        length_upto = np.cumsum(length * is_near)
        middle = np.searchsorted(length_upto, length_upto[-1] / 2)
        levels.append(float(found.ratio[middle]))
        length = length * (np.abs(log_ratio - log_ratio[middle]) >= MIN_LEVEL_STEP)
    return levels


def _explanation_cost(found: Stretches, steps: Steps, level: float) -> float:
    """Return minus the log of the chance of the stretches' ratios, were this level the normal one."""
    normal_cost = (found.ratio - level) ** 2 / (2 * (level * LEVEL_SD) ** 2 + 2 / found.weight.clip(1e-9))
    return float(np.minimum(normal_cost, _event_costs(replace(found, ratio=found.ratio / level), steps)).sum())


def _event_costs(events: Stretches, steps: Steps) -> np.ndarray:
    """Return what each stretch costs as an event. That is least for one whole copy, and for a small one."""
    ploidy = steps.ploidy_n[events.first].clip(1)
    measured_change = np.minimum(events.ratio * ploidy, N_STATES - 1) - ploidy
    change_c = np.arange(N_STATES) - NO_CHANGE
    sd_c = RESPONSE_SD * np.abs(change_c).clip(1)
    fit_nc = np.exp(-(((measured_change[:, None] - change_c) / sd_c) ** 2) / 2) * RESPONSE_SD / sd_c
    # Both are relative to the density of an exact loss of one copy. A mosaic's change is uniform from -1 to 1.
    whole = fit_nc @ (START_RATES / START_RATES.max())
    mosaic = MOSAIC_SHARE * RESPONSE_SD * np.sqrt(2 * np.pi) / 2
    bases = (steps.end_n[events.stop - 1] - steps.start_n[events.first]).clip(1)
    loci = (steps.loci_before_n[events.stop] - steps.loci_before_n[events.first]).clip(1)
    size = (bases / TYPICAL_EVENT_BASES) ** BASES_POWER * loci**LOCI_POWER
    size *= ((events.stop - events.first) / TYPICAL_EVENT_STEPS) ** STEPS_POWER
    return EVENT_COST + np.log(size.clip(MIN_SIZE)) - np.log(whole + mosaic)
