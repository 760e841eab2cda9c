"""Guesses at the stretches that a shared CNV may cover."""

import math

import numpy as np

from covmodel.core.arrays import F32, Array, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, compiled, lanes
from covmodel.core.rows import row_sums
from covmodel.fit.common.summing import Stretches

# Two targets have the same carriers if one's copy ratios follow the other's with a slope in this range. By judgement.
MIN_SLOPE = 0.55
MAX_SLOPE = 1.8
MAX_LINKED_RATIO = 2.5  # that of five copies
MIN_TELLING_SIGNAL = 16  # by judgement: a target can confirm a pattern of four standard deviations
MAX_SKIPPED = 2  # by judgement: targets that can confirm nothing, inside a site
LOSS_SHIFT = math.log(1 / 2)
GAIN_SHIFT = math.log(3 / 2)
MOVED_SHARE = 0.45  # of a CNV's shift, from which a target counts. By judgement: the factors take up less than all.
MIN_MOVED_GAIN = 4.0  # in nats. Tuned for speed.
MOST_GUESSES = 4  # tuned for speed


def flagged_stretches(flag_t: np.ndarray, linked_t: np.ndarray) -> Stretches:
    """Return the stretches of linked targets that are all flagged."""
    first_j, stop_j = stretches(changes(flag_t) | ~linked_t)
    return Stretches(first_j=first_j, stop_j=stop_j)[flag_t[first_j]]


def stretches_with_same_carriers(
    ratio_ts: Array, weight_ts: Array, seed_t: np.ndarray, linked_t: np.ndarray
) -> Stretches:
    """Return stretches whose copy ratios vary together, grown both ways from the seeds that vary most clearly."""
    xp = array_module(ratio_ts)
    counted_ts = (weight_ts > 0).astype(F32)
    n_t = xp.maximum(row_sums(counted_ts), 1)
    ratio_ts = xp.minimum(ratio_ts, MAX_LINKED_RATIO) * counted_ts
    centred_ts = ratio_ts / xp.maximum(row_sums(ratio_ts) / n_t, 1e-3)[:, None] - counted_ts
    precision_t = xp.maximum(row_sums(weight_ts) / n_t, 1e-6)
    clarity_t = to_host(row_sums(centred_ts**2) / n_t * precision_t)

    # Chains of linked targets do not meet, so each takes its own seeds in turn. Axis i lists those that have any.
    chain_t = np.cumsum(~linked_t)
    seeds = np.flatnonzero(seed_t)
    seeds = seeds[np.lexsort((-clarity_t[seeds], chain_t[seeds]))]
    first_i, stop_i = stretches(changes(chain_t[seeds]))
    owner_t = xp.full(len(seed_t), -1, np.int64)
    total_is = xp.empty((len(first_i), ratio_ts.shape[1]), F32)
    places = [xp.asarray(values) for values in (first_i, stop_i, seeds, chain_t)]
    _grow_seeds(*places, centred_ts, counted_ts, n_t, precision_t, total_is, owner_t)
    owner_t = to_host(owner_t)
    return flagged_stretches(owner_t >= 0, ~changes(owner_t))


@Kernel
def _grow_seeds(
    first_i: Array,
    stop_i: Array,
    seeds: Array,
    chain_t: Array,
    centred_ts: Array,
    counted_ts: Array,
    n_t: Array,
    precision_t: Array,
    total_is: Array,
    owner_t: Array,
) -> None:
    """Give each target the number of the seed that takes it in. `total_is` is scratch for the seeds' patterns."""
    n_targets, n_samples = centred_ts.shape
    for i in lanes(len(first_i)):
        for n in range(first_i[i], stop_i[i]):
            seed = seeds[n]
            if owner_t[seed] >= 0:
                continue
            owner_t[seed] = n
            precision = precision_t[seed]
            for s in range(n_samples):
                total_is[i, s] = centred_ts[seed, s] * precision
            for step in range(-1, 2, 2):
                end = seed
                t = seed + step
                while t >= 0 and t < n_targets and chain_t[t] == chain_t[seed] and owner_t[t] < 0:
                    square = 0.0
                    product = 0.0
                    for s in range(n_samples):
                        square += total_is[i, s] * total_is[i, s] * counted_ts[t, s]
                        product += total_is[i, s] * centred_ts[t, s]
                    signal = (square / precision - n_t[t]) / precision
                    slope = product / precision / max(signal, 1e-30)
                    if signal * precision_t[t] < MIN_TELLING_SIGNAL:
                        if (t - end) * step > MAX_SKIPPED:
                            break
                    elif slope > MIN_SLOPE and slope < MAX_SLOPE:
                        for s in range(n_samples):
                            total_is[i, s] += centred_ts[t, s] * precision_t[t]
                        precision += precision_t[t]
                        while end != t:
                            end += step
                            owner_t[end] = n
                    else:
                        break
                    t += step


def stretches_moved_by_factors(
    shift_tg: np.ndarray, variance_g: np.ndarray, seed_t: np.ndarray, linked_t: np.ndarray
) -> Stretches:
    """Return the stretches, among the seeds, over which the factors move some group as a CNV would."""
    pending = flagged_stretches(seed_t, linked_t)
    found = [pending[:0]]
    size_n = np.repeat([LOSS_SHIFT, GAIN_SHIFT], len(variance_g))
    while len(pending):
        best_jn = np.zeros((len(pending), len(size_n)))
        first_jn, stop_jn = np.zeros((2, *best_jn.shape), np.int64)
        range_2j = np.array([pending.first_j, pending.stop_j])
        _best_stretches(shift_tg, variance_g, size_n, range_2j, best_jn, first_jn, stop_jn)
        # Groups disagree about the ends, and only a full fit can tell which is right.
        leading = (np.arange(len(pending))[:, None], np.argsort(-best_jn, axis=1, kind="stable")[:, :MOST_GUESSES])
        guesses = Stretches(first_j=first_jn[leading], stop_j=stop_jn[leading])
        is_guess_jn = best_jn[leading] >= MIN_MOVED_GAIN
        found.append(guesses[is_guess_jn])

        # What lies on either side of the best guess is searched again.
        best = guesses[is_guess_jn[:, 0], 0]
        pending = pending[is_guess_jn[:, 0]]
        sides = Stretches(first_j=np.r_[pending.first_j, best.stop_j], stop_j=np.r_[best.first_j, pending.stop_j])
        pending = sides[sides.length_j > 0]
    return Stretches.join(found)


@compiled
def _best_stretches(
    shift_tg: np.ndarray,
    variance_g: np.ndarray,
    size_n: np.ndarray,
    range_2j: np.ndarray,
    best_jn: np.ndarray,
    first_jn: np.ndarray,
    stop_jn: np.ndarray,
) -> None:
    """Find the stretch with the best score within each range of rows.

    Axis n lists the groups' losses, then their gains. A target's score is the log likelihood ratio of that CNV, against
    a bias that is drawn anew at each target.
    """
    for j in range(len(best_jn)):
        for n in range(len(size_n)):
            g = n % len(variance_g)
            slope = size_n[n] / variance_g[g]
            total = 0.0
            first = range_2j[0, j]
            for t in range(range_2j[0, j], range_2j[1, j]):
                total += slope * (shift_tg[t, g] - MOVED_SHARE * size_n[n])
                if total > best_jn[j, n]:
                    best_jn[j, n] = total
                    first_jn[j, n] = first
                    stop_jn[j, n] = t + 1
                if total <= 0:
                    total = 0.0
                    first = t + 1
