"""Cuts copy ratios into stretches that each have one level, which need not be that of a whole copy number.

The HMM suits short events. It cuts a long one wherever a target says little, and it has no state for a mosaic. This
chain has many levels, and it changes between them far less readily. Axis n lists its steps, which are targets or
windows, and holds any number of separate chains one after another.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from covmodel.core.arrays import F32, Columns, changes, stretches
from covmodel.core.kernels import compiled, scalar

# The ratios to the expected depth, with the neutral one first. By judgement: they are finest near that one. There are
# no levels next to it, which only waves would take.
LOWER_LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
HIGHER_LEVELS = (1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5, 1.6, 1.75, 1.9, 2, 2.25, 2.5, 2.75, 3, 3.5, 4)
LEVELS = np.array([1, *LOWER_LEVELS, *HIGHER_LEVELS], F32)
# All costs are in nats. By judgement: the two ends of an event together cost about what the HMM asks of a PASS call.
SWITCH_COST = 5.0
MOSAIC_COST = 3.0  # by judgement: a level between whole copies is twenty times as rare
_ENTRY_COSTS = np.where(LEVELS % F32(0.5) == 0, F32(SWITCH_COST), F32(SWITCH_COST + MOSAIC_COST))
_CROSSING_SHARES = np.where(LEVELS == 1, F32(0), F32(0.5))
# By judgement: one target can outweigh any two switches, and no more.
MAX_STEP_COST = 17.0
MAX_FITTING_COST = 6.0  # by judgement: a step that is 3.5 standard deviations off does not count towards a ratio
# By judgement: targets differ by about a tenth in how strongly their depth responds to an event.
RESPONSE_VARIANCE = F32(0.1**2)
# An event is likelier to end in a wide gap, and less likely to cross one. By judgement: that begins to matter at the
# length of a long intron, and stops growing at a megabase.
WIDE_GAP_BASES = 50_000
MAX_GAP_SAVING = 3.0
# By judgement: two stretches have one level if their ratios differ by less than the first of these, plus the second
# times the greater distance from 1. One copy and two, or three and four, then stay apart. Across a wide
# gap only the first counts.
ALIKE_DIFFERENCE = 0.1
ALIKE_SHARE = 0.25
# Two stretches of one level are one event if what lies between them is at most such a share of their length. By
# judgement: a long event has some bad targets, and a mosaic or an aneuploidy may have whole events within it.
OUTLIER_SHARE = 0.02
INTERRUPTION_SHARE = 0.25
MAX_NESTED = 3  # bounds the time: at most this many other stretches may lie between two that are joined


class Stretch(NamedTuple):
    """One row of `Stretches`."""

    chain: int
    first: int
    stop: int
    is_shifted: bool
    ratio: float
    weight: float


@dataclass(frozen=True)
class Stretches(Columns):
    """Adjacent steps with one level."""

    chain: np.ndarray
    first: np.ndarray  # on axis n
    stop: np.ndarray
    is_shifted: np.ndarray  # whether the level is not the neutral one
    ratio: np.ndarray  # the weighted mean of the steps that fit the level
    weight: np.ndarray  # their total

    @classmethod
    def of(cls, rows: list[Stretch]) -> Self:
        """Return the table of some stretches."""
        chain, first, stop, is_shifted, ratio, weight = np.array(rows, np.float64).reshape(-1, len(Stretch._fields)).T
        return cls(
            chain=chain.astype(np.int64),
            first=first.astype(np.int64),
            stop=stop.astype(np.int64),
            is_shifted=is_shifted > 0,
            ratio=ratio,
            weight=weight,
        )

    def rows(self) -> list[Stretch]:
        """Return the stretches one by one."""
        columns = [getattr(self, name).tolist() for name in Stretch._fields]
        return [Stretch(*values) for values in zip(*columns, strict=True)]


def gap_savings(gap_bases: np.ndarray) -> np.ndarray:
    """Return how much less it costs to change the level across gaps of these sizes."""
    return np.minimum(np.log1p(gap_bases.clip(0) / WIDE_GAP_BASES), MAX_GAP_SAVING).astype(F32)


def find_stretches(
    ratio_n: np.ndarray, weight_n: np.ndarray, leak_n: np.ndarray, saving_n: np.ndarray, opens_n: np.ndarray
) -> Stretches:
    """Return all stretches of the path of least cost, in order.

    A weight is the inverse of a step's variance at the neutral level, or 0 if the step is masked. A leak is the ratio
    that it has at level 0, and the stretches' ratios are without it. `saving_n` is for the gap before each step, and
    `opens_n` marks the first step of each chain.
    """
    ratio_n = np.minimum(ratio_n, LEVELS[-1], dtype=F32)
    weight_n = np.ascontiguousarray(weight_n, F32)
    chain_first, chain_stop = stretches(opens_n)
    path_n = np.empty(len(ratio_n), np.int8)
    fitting_n = np.empty(len(ratio_n), F32)
    longest = (chain_stop - chain_first).max(initial=0)
    scratch = (np.empty((longest, len(LEVELS)), bool), np.zeros(longest + 1, np.int64), np.empty(len(LEVELS), F32))
    tables = (LEVELS, _ENTRY_COSTS, _CROSSING_SHARES)
    _fill_best_paths(ratio_n, weight_n, leak_n, saving_n, chain_first, chain_stop, *tables, *scratch, path_n, fitting_n)

    first, stop = stretches(opens_n | changes(path_n))
    response_n = 1 - leak_n
    weight = np.add.reduceat(fitting_n * response_n**2, first, dtype=np.float64)
    total = np.add.reduceat(fitting_n * response_n * (ratio_n - leak_n), first, dtype=np.float64)
    return Stretches(
        chain=np.searchsorted(chain_first, first, side="right") - 1,
        first=first,
        stop=stop,
        is_shifted=path_n[first] > 0,
        ratio=np.where(weight > 0, total.clip(0) / weight.clip(1e-30), LEVELS[path_n[first]]),
        weight=weight,
    )


def join_stretches(shifted: Stretches, before_n: np.ndarray, saving_n: np.ndarray, gap_share: np.ndarray) -> Stretches:
    """Join the shifted stretches of each chain that have one level, across what interrupts them.

    `before_n` is the length before each step and after the last, in any unit. The gap between two stretches may be
    `gap_share` of their lengths, which is given for each stretch. Stretches that lie in such a gap are kept.
    """
    is_alone = changes(shifted.chain) & changes(shifted.chain[::-1])[::-1]
    done: list[Stretch] = []
    waiting: list[Stretch] = []
    for stretch, share in zip(shifted[~is_alone].rows(), gap_share[~is_alone], strict=True):
        while (place := _find_partner(waiting, stretch, before_n, saving_n, share)) is not None:
            stretch = _joined(waiting[place], stretch)
            done += waiting[place + 1 :]
            del waiting[place:]
        waiting.append(stretch)
    joined = Stretches.join([shifted[is_alone], Stretches.of(done + waiting)])
    return joined[np.argsort(joined.first)]


def _find_partner(
    earlier: list[Stretch], right: Stretch, before_n: np.ndarray, saving_n: np.ndarray, gap_share: float
) -> int | None:
    """Return the place of the latest of some earlier stretches that is one event with `right`, if any is."""
    for place in range(len(earlier) - 1, -1, -1)[: MAX_NESTED + 1]:
        left = earlier[place]
        gap = before_n[right.first] - before_n[left.stop]
        both = before_n[right.stop] - before_n[left.first] - gap
        nearness = 1 - saving_n[right.first] / MAX_GAP_SAVING
        shift = max(abs(left.ratio - 1), abs(right.ratio - 1))
        is_alike = abs(left.ratio - right.ratio) < ALIKE_DIFFERENCE + ALIKE_SHARE * shift * nearness
        # A far end that is no longer than the gap is likelier an event of its own.
        shorter = min(before_n[left.stop] - before_n[left.first], before_n[right.stop] - before_n[right.first])
        if left.chain == right.chain and is_alike and gap <= min(gap_share * both, shorter):
            return place
    return None


def _joined(left: Stretch, right: Stretch) -> Stretch:
    weight = left.weight + right.weight + 1e-30
    ratio = left.ratio + (right.ratio - left.ratio) * right.weight / weight
    return left._replace(stop=right.stop, ratio=ratio, weight=weight)


def level_variance(level: Any) -> Any:
    """Return a ratio's variance at a level, relative to that at the neutral one.

    Counting noise grows with the level, and the rest of the noise with its square. This is the mean of the two.
    """
    return level * (1 + level) / 2


@scalar
def _step_cost(ratio: Any, weight: Any, leak: Any, level: Any) -> Any:
    """Return a step's misfit. With the variance taken a third of the way to the ratio, it is close to the deviance."""
    mean = leak + (F32(1) - leak) * level
    middle = max((mean + mean + ratio) * F32(1 / 3), F32(0.02))
    response = RESPONSE_VARIANCE * (level - F32(1)) * (level - F32(1))
    twice_variance = middle * (F32(1) + middle) + F32(2) * weight * response
    return min(weight * (ratio - mean) * (ratio - mean) / twice_variance, F32(MAX_STEP_COST))


def step_costs(ratio_n: np.ndarray, weight_n: np.ndarray, leak_n: np.ndarray, level_n: np.ndarray) -> np.ndarray:
    """Return the misfit of each step at a level of its own, in nats."""
    cost_n = np.empty(len(ratio_n), F32)
    _fill_step_costs(*(values_n.astype(F32) for values_n in (ratio_n, weight_n, leak_n, level_n)), cost_n)
    return cost_n


@compiled
def _fill_step_costs(
    ratio_n: np.ndarray, weight_n: np.ndarray, leak_n: np.ndarray, level_n: np.ndarray, cost_n: np.ndarray
) -> None:
    for n in range(len(ratio_n)):
        cost_n[n] = _step_cost(ratio_n[n], weight_n[n], leak_n[n], level_n[n])


@compiled
def _fill_best_paths(
    ratio_n: np.ndarray,
    weight_n: np.ndarray,
    leak_n: np.ndarray,
    saving_n: np.ndarray,
    chain_first: np.ndarray,
    chain_stop: np.ndarray,
    levels: np.ndarray,
    entry_cost: np.ndarray,
    crossing_share: np.ndarray,
    switched: np.ndarray,
    best_before: np.ndarray,
    cost: np.ndarray,
    path_n: np.ndarray,
    fitting_n: np.ndarray,
) -> None:
    """Fill each step's place in LEVELS by Viterbi's algorithm, and its weight if it fits that level.

    A change of level costs SWITCH_COST less the gap's saving, and MOSAIC_COST more if it leads to no whole copy number.
    To cross a gap at any level but the neutral one costs half the saving. Each chain begins at the neutral level.
    A path that switches at step i comes from best_before[i], the cheapest level of the step before.
    """
    n_levels = len(levels)
    for chain in range(len(chain_first)):
        first = chain_first[chain]
        length = chain_stop[chain] - first
        for level in range(n_levels):
            cost[level] = F32(1e9) if level else F32(0)
        for i in range(length):
            ratio = ratio_n[first + i]
            weight = weight_n[first + i]
            leak = leak_n[first + i]
            saving = saving_n[first + i] if i else F32(0)
            switches = switched[i]
            lowest = cost[best_before[i]]
            for level in range(n_levels):
                stay_cost = cost[level] - lowest + crossing_share[level] * saving
                switch_cost = entry_cost[level] - saving
                switches[level] = switch_cost < stay_cost
                cost[level] = min(switch_cost, stay_cost) + _step_cost(ratio, weight, leak, levels[level])

            # Neutral is nearly always the cheapest. Checking that vectorizes, and a search does not.
            n_cheaper = 0
            for level in range(n_levels):
                n_cheaper += cost[level] < cost[0]
            best = 0
            for level in range(n_levels if n_cheaper else 0):
                best = level if cost[level] < cost[best] else best
            best_before[i + 1] = best

        level = best_before[length]
        for i in range(length - 1, -1, -1):
            n = first + i
            path_n[n] = level
            misfit = _step_cost(ratio_n[n], weight_n[n], leak_n[n], levels[level])
            fitting_n[n] = weight_n[n] * (misfit < MAX_FITTING_COST)
            if switched[i, level]:
                level = best_before[i]
