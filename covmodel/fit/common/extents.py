"""Where a shared CNV begins and ends. Stretches are first guessed, and then grow over the neighbours that agree."""

import numpy as np

from covmodel.core.arrays import changes, spans, stretches
from covmodel.core.kernels import compiled
from covmodel.fit.common.explanations import PLAIN_START, Explainer, Explanations
from covmodel.fit.common.summing import Stretches, Summer

# Two targets have the same carriers if one's copy ratios follow the other's with a slope in this range. By judgement.
SAME_SITE_SLOPES = (0.55, 1.8)
MAX_LINKED_RATIO = 2.5  # that of five copies
MIN_TELLING_SIGNAL = 16  # by judgement: a target can confirm a pattern of four standard deviations
MAX_SKIPPED = 2  # by judgement: targets that can confirm nothing, inside a site
LOSS_SHIFT = np.log(1 / 2)
GAIN_SHIFT = np.log(3 / 2)
MOVED_SHARE = 0.45  # of a CNV's shift, from which a target counts. By judgement: the factors take up less than all.
MIN_MOVED_GAIN = 4.0  # in nats. Tuned for speed.
MOST_GUESSES = 4  # tuned for speed
REACH = 3  # neighbours that are tried on each side in a round. Tuned for speed.
GROWTH_ROUNDS = 6  # by judgement: sites swallow one another, so their lengths grow fast
STEP_COST = 0.5  # in nats. By judgement: it keeps a site from spreading over targets that say nothing.


def flagged_stretches(flag_t: np.ndarray, linked_t: np.ndarray) -> list[tuple[int, int]]:
    """Return the first target and the stop of each stretch of linked targets that are all flagged."""
    starts, stops = stretches(changes(flag_t) | ~linked_t)
    return list(zip(starts[flag_t[starts]].tolist(), stops[flag_t[starts]].tolist(), strict=True))


def stretches_with_same_carriers(
    ratio_ts: np.ndarray, weight_ts: np.ndarray, seed_t: np.ndarray, linked_t: np.ndarray
) -> list[tuple[int, int]]:
    """Return stretches whose copy ratios vary together, grown both ways from the seeds that vary most clearly."""
    counted_ts = weight_ts > 0
    n_t = counted_ts.sum(axis=1).clip(1)
    ratio_ts = np.minimum(ratio_ts, MAX_LINKED_RATIO) * counted_ts
    centred_ts = (ratio_ts / (ratio_ts.sum(axis=1) / n_t).clip(1e-3)[:, None] - 1) * counted_ts
    precision_t = (weight_ts.sum(axis=1) / n_t).clip(1e-6)
    clarity_t = (centred_ts**2).sum(axis=1) / n_t * precision_t
    seeds = np.flatnonzero(seed_t)
    free_t = np.ones(len(seed_t), bool)
    found = []
    for seed in seeds[np.argsort(-clarity_t[seeds], kind="stable")]:
        if not free_t[seed]:
            continue
        total_s = centred_ts[seed] * precision_t[seed]
        precision = precision_t[seed]
        ends = {-1: seed, 1: seed}
        for step in ends:
            t = seed + step
            while 0 <= t < len(free_t) and free_t[t] and linked_t[max(t, t - step)]:
                pattern_s = total_s / precision * counted_ts[t]
                signal = pattern_s @ pattern_s - n_t[t] / precision
                if signal * precision_t[t] < MIN_TELLING_SIGNAL:
                    if abs(t - ends[step]) > MAX_SKIPPED:
                        break
                elif SAME_SITE_SLOPES[0] < centred_ts[t] @ pattern_s / signal < SAME_SITE_SLOPES[1]:
                    total_s = total_s + centred_ts[t] * precision_t[t]
                    precision = precision + precision_t[t]
                    ends[step] = t
                else:
                    break
                t += step
        free_t[ends[-1] : ends[1] + 1] = False
        found.append((int(ends[-1]), int(ends[1]) + 1))
    return found


def stretches_moved_by_factors(
    shift_tg: np.ndarray, variance_g: np.ndarray, seed_t: np.ndarray, linked_t: np.ndarray
) -> list[tuple[int, int]]:
    """Return the stretches, among the seeds, over which the factors move some group as a CNV would."""
    pending = flagged_stretches(seed_t, linked_t)
    # The log likelihood ratio of a loss, and of a gain, against a bias that is drawn anew at each target.
    size_d1 = np.array([[LOSS_SHIFT], [GAIN_SHIFT]])
    found = []
    while pending:
        start, stop = pending.pop()
        gain_tdg = size_d1 * (shift_tg[start:stop, None] - MOVED_SHARE * size_d1) / variance_g
        gain_tn = gain_tdg.reshape(stop - start, -1)
        best_n, first_n, end_n = _best_stretches(gain_tn)
        # Groups disagree about the ends, and only a full fit can tell which is right.
        leading = np.argsort(-best_n, kind="stable")[:MOST_GUESSES]
        guesses = [(int(first_n[n]), int(end_n[n])) for n in leading if best_n[n] >= MIN_MOVED_GAIN]
        if not guesses:
            continue
        found += [(start + first, start + end) for first, end in guesses]
        first, end = guesses[0]
        pending += [(low, high) for low, high in ((start, start + first), (start + end, stop)) if high > low]
    return found


@compiled
def _best_stretches(gain_tn: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's greatest sum over a stretch of rows, with that stretch's first row and its stop."""
    n_targets, n_columns = gain_tn.shape
    best_n = np.zeros(n_columns)
    first_n = np.zeros(n_columns, np.int64)
    stop_n = np.zeros(n_columns, np.int64)
    for n in range(n_columns):
        total = 0.0
        first = 0
        for t in range(n_targets):
            total += gain_tn[t, n]
            if total > best_n[n]:
                best_n[n] = total
                first_n[n] = first
                stop_n[n] = t + 1
            if total <= 0:
                total = 0.0
                first = t + 1
    return best_n, first_n, stop_n


def without_overlaps(places: Stretches, advantage_j: np.ndarray) -> np.ndarray:
    """Return which stretches remain, in order, if each gives way to those with a greater advantage."""
    taken_t = np.zeros(places.stop_j.max(initial=0), bool)
    kept = []
    for j in np.argsort(-advantage_j, kind="stable"):
        own = slice(places.first_j[j], places.stop_j[j])
        if not taken_t[own].any():
            taken_t[own] = True
            kept.append(j)
    kept_n = np.array(kept, np.int64)
    return kept_n[np.argsort(places.first_j[kept_n])]


def grow(
    places: Stretches,
    found: Explanations,
    may_grow_j: np.ndarray,
    summer: Summer,
    explainer: Explainer,
    linked_t: np.ndarray,
) -> tuple[Stretches, Explanations]:
    """Let each site take in the neighbours that its carriers explain better than their own explanations do.

    A neighbour is a single target, or a whole site. The sites must be in order, and must not overlap.
    """
    for _ in range(GROWTH_ROUNDS):
        wanted = _wanted_extents(places, found, may_grow_j, summer, explainer, linked_t)
        has_grown_j = wanted.length_j > places.length_j
        if not has_grown_j.any():
            break
        kept, places = _settle(places, wanted, found.advantage_j)
        may_grow_j = has_grown_j[kept]
        grown = places[may_grow_j]
        found = found[kept]
        if len(grown):
            again = explainer.best(summer(grown))
            order = np.argsort(np.argsort(may_grow_j, kind="stable"))
            found = Explanations.join([found[~may_grow_j], again])[order]
    return places, found


def _wanted_extents(
    places: Stretches,
    found: Explanations,
    may_grow_j: np.ndarray,
    summer: Summer,
    explainer: Explainer,
    linked_t: np.ndarray,
) -> Stretches:
    """Return how far each site would reach if no other stood in its way."""
    # Axis u lists the units: the sites, and each target outside them.
    opens_t = np.ones(len(linked_t), bool)
    opens_t[spans(places.first_j + 1, places.stop_j)] = False
    first_u, stop_u = stretches(opens_t)
    units = Stretches(first_j=first_u, stop_j=stop_u)
    unit_j = np.searchsorted(first_u, places.first_j)
    chain_u = np.cumsum(~linked_t)[first_u]

    # Axis d lists the two directions, and r the distance.
    unit_jdr = unit_j[:, None, None] + np.array([[-1], [1]]) * np.arange(1, REACH + 1)
    is_tried_jdr = may_grow_j[:, None, None] & (unit_jdr >= 0) & (unit_jdr < len(first_u))
    unit_jdr = unit_jdr.clip(0, len(first_u) - 1)
    is_tried_jdr &= chain_u[unit_jdr] == chain_u[unit_j][:, None, None]
    site_n = np.nonzero(is_tried_jdr)[0]
    unit_n = unit_jdr[is_tried_jdr]
    if not len(unit_n):
        return places

    own_u = np.zeros(len(first_u))
    own_u[unit_j] = found.score_j
    singles = np.setdiff1d(unit_n, unit_j)
    if len(singles):
        own_u[singles] = explainer.best(summer(units[singles]), PLAIN_START).score_j
    neighbours = summer(units[unit_n])
    _, score_n = explainer.given_copies(neighbours, found.chance_jcs[site_n], found.leak_j[site_n])
    gain_jdr = np.full(unit_jdr.shape, -np.inf)
    gain_jdr[is_tried_jdr] = np.where(neighbours.n_targets_j > 0, score_n - own_u[unit_n] - STEP_COST, 0)
    taken_jd = np.pad(np.cumsum(gain_jdr, axis=2), ((0, 0), (0, 0), (1, 0))).argmax(axis=2)
    return Stretches(first_j=first_u[unit_j - taken_jd[:, 0]], stop_j=stop_u[unit_j + taken_jd[:, 1]])


def _settle(places: Stretches, wanted: Stretches, advantage_j: np.ndarray) -> tuple[np.ndarray, Stretches]:
    """Return the sites that others have not swallowed, and their new extents. The greatest advantage goes first."""
    taken_t = np.zeros(wanted.stop_j.max(), bool)
    first_j = places.first_j.copy()
    stop_j = places.stop_j.copy()
    is_kept_j = np.zeros(len(first_j), bool)
    for j in np.argsort(-advantage_j, kind="stable"):
        if taken_t[first_j[j]]:
            continue
        while first_j[j] > wanted.first_j[j] and not taken_t[first_j[j] - 1]:
            first_j[j] -= 1
        while stop_j[j] < wanted.stop_j[j] and not taken_t[stop_j[j]]:
            stop_j[j] += 1
        taken_t[first_j[j] : stop_j[j]] = True
        is_kept_j[j] = True
    kept = np.flatnonzero(is_kept_j)
    return kept, Stretches(first_j=first_j, stop_j=stop_j)[kept]
