"""A cheap forward-backward over all cells, which tells the few that may lie in a CNV from the plainly normal ones.

Its chain has three states: one copy lost, neutral, and one copy gained. Chances are kept as odds against neutral, and
the deviance of covmodel.hmm.emissions has an approximation without logarithms.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, is_on_gpu
from covmodel.core.kernels import Kernel, exp, lanes, log, opaque, rows, scalar
from covmodel.em.cells import STRAY_COPIES
from covmodel.hmm.emissions import MAX_EXPECTED, MAX_STRAY_RATIO, N_STATES, STRAYS_PER_LEAK, Evidence
from covmodel.hmm.transitions import Chain

# A cell is a hit if a loss or a gain has greater odds than this. By judgement: a tenth of the least that is listed.
MIN_HIT_ODDS = 0.002
# Derived: these outweigh any prior, and their products stay within the range of float32.
MAX_LOG_RATIO = F32(30)
MAX_MESSAGE_ODDS = 1e12
LEAST_PRIOR = 1e-9  # stands for that of a copy number below 0 or above 5
# A GPU screens pieces of this many targets side by side. By judgement: a block then has threads enough to fill it.
GPU_PIECE_TARGETS = 128
# Each piece begins and ends this many targets beyond its own. Derived: MAX_STAY to this power is 1e-10.
OVERLAP_TARGETS = 64


@dataclass(frozen=True)
class Screened:
    """What the screen makes of a block's cells. It holds for those that are not hits."""

    is_hit_ts: Array
    loss_odds_ts: Array  # of one copy less against the ploidy, given all other targets
    neutral_log_ts: Array  # the log likelihood of the ploidy
    draws_2s: Array  # the expected draws of a loss, and of a gain, at the cells of `Chain.is_tallied_js` but for hits


def screen(
    evidence: Evidence, chain: Chain, tail_s: Array, forward_cs: np.ndarray | None, backward_cs: np.ndarray | None
) -> Screened:
    """Screen a block, given the messages from the blocks on either side.

    With sums over the loss and the gain, and `ratio` for a state's likelihood over the neutral one, the passes are:

        before_t = (stay_t * belief + draw * prior_t) / (stay_t + draw * (1 - sum(prior_t)))
            where draw = (1 - stay_t) * (1 + sum(belief))
        belief = before_t * ratio_t

        after_(t-1) = (stay_t * onward + mixed) / (stay_t + mixed)
            where onward = ratio_t * after_t, and mixed = (1 - stay_t) * (1 + sum(prior_t * (onward - 1)))

    A cell's posterior odds are before_t * ratio_t * after_t.
    """
    xp = array_module(evidence.counts_ts)
    n_targets, n_samples = evidence.counts_ts.shape
    loss_ratio_ts, gain_ratio_ts, neutral_log_ts, loss_odds_ts, gain_odds_ts = (
        xp.empty((n_targets, n_samples), F32) for _ in range(5)
    )
    is_hit_ts = xp.empty((n_targets, n_samples), bool)
    kind_t = xp.asarray(chain.kind_t)
    _fill_ratios(
        evidence.counts_ts,
        evidence.expected_ts,
        evidence.dispersion_ts,
        evidence.leak_t,
        kind_t,
        xp.asarray(chain.ploidy_js, F32),
        xp.asarray(tail_s),
        loss_ratio_ts,
        gain_ratio_ts,
        neutral_log_ts,
        is_hit_ts,
    )

    piece_targets = GPU_PIECE_TARGETS if is_on_gpu(evidence.counts_ts) else n_targets
    n_pieces = math.ceil(n_targets / piece_targets)
    first_kind, last_kind = chain.kind_t[[0, -1]]
    # A piece forgets its first message within the overlap, so all can begin with the block's.
    belief_i2s = xp.asarray(np.tile(_as_odds(forward_cs, chain.ploidy_js[first_kind]), (n_pieces, 1, 1)))
    after_i2s = xp.asarray(np.tile(_as_odds(backward_cs, chain.ploidy_js[last_kind]), (n_pieces, 1, 1)))
    prior_j2s = xp.asarray(_priors_of_changes(chain))
    along = (piece_targets, xp.asarray(chain.stay_t), kind_t, prior_j2s, loss_ratio_ts, gain_ratio_ts)

    _forward(belief_i2s, *along, loss_odds_ts, gain_odds_ts)
    draws_i2s = xp.zeros_like(after_i2s)
    tallied_js = xp.asarray(chain.is_tallied_js, F32)
    _backward(after_i2s, *along, loss_odds_ts, gain_odds_ts, F32(MIN_HIT_ODDS), tallied_js, is_hit_ts, draws_i2s)
    return Screened(
        is_hit_ts=is_hit_ts, loss_odds_ts=loss_odds_ts, neutral_log_ts=neutral_log_ts, draws_2s=draws_i2s.sum(axis=0)
    )


def _as_odds(message_cs: np.ndarray | None, ploidy_s: np.ndarray) -> np.ndarray:
    """Return a message as the odds of its likeliest loss and gain. None is flat."""
    if message_cs is None:
        return np.ones((2, len(ploidy_s)), F32)
    change_cs = np.arange(N_STATES)[:, None] - ploidy_s
    loss_s, neutral_s, gain_s = ((message_cs * (np.sign(change_cs) == sign)).max(axis=0) for sign in (-1, 0, 1))
    return (np.stack([loss_s, gain_s]) / np.maximum(neutral_s, 1 / MAX_MESSAGE_ODDS)).astype(F32)


def _priors_of_changes(chain: Chain) -> np.ndarray:
    """Return the priors of one copy less and of one more."""
    copies_j2s = chain.ploidy_js[:, None] + np.array([[-1], [1]])
    prior_j2s = np.take_along_axis(chain.prior_jcs, copies_j2s.clip(0, N_STATES - 1), axis=1)
    return np.where((copies_j2s >= 0) & (copies_j2s < N_STATES), prior_j2s, F32(0)).clip(LEAST_PRIOR)


@scalar
def _rough_deviance(count: Any, mean: Any, dispersion: Any) -> Any:
    """Return the squared error over the variance at a third of the way to the count.

    That has the deviance's series up to its third power, and is within 3% of it for ratios from 2/3 to 3/2.
    """
    middle = (count + mean + mean) * F32(1 / 3)
    return (count - mean) * (count - mean) / (middle * (F32(1) + dispersion * middle))


@Kernel
def _fill_ratios(
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    leak_t: Array,
    kind_t: Array,
    ploidy_js: Array,
    tail_s: Array,
    loss_ratio_ts: Array,
    gain_ratio_ts: Array,
    neutral_log_ts: Array,
    is_hit_ts: Array,
) -> None:
    """Fill the last four arrays: two likelihoods over the neutral one, that one's logarithm, and the first hits.

    A count that lies nearer to a change of two copies than of one is a hit, and fits the loss or the gain perfectly.
    """
    # Short loops let the CPU overlap the latency of one cell's logarithm with the next cell's.
    for row in rows(counts_ts.shape[0]):
        t = opaque(row)
        leak = leak_t[t]
        per_copy = (F32(1) - leak) * F32(0.5)
        stray_ratio = MAX_STRAY_RATIO + STRAYS_PER_LEAK * leak
        ploidy_s = ploidy_js[kind_t[t]]
        loss_s = loss_ratio_ts[t]  # each of these three holds a deviance first
        gain_s = gain_ratio_ts[t]
        neutral_s = neutral_log_ts[t]
        for s in lanes(counts_ts.shape[1]):
            expected = min(expected_ts[t, s], MAX_EXPECTED)
            count = max(F32(counts_ts[t, s]), F32(0)) * expected / expected_ts[t, s]
            dispersion = dispersion_ts[t, s]
            reads_per_copy = expected * per_copy
            neutral_mean = expected * leak + reads_per_copy * max(ploidy_s[s], STRAY_COPIES)
            lost_mean = neutral_mean - reads_per_copy if ploidy_s[s] > F32(1) else expected * stray_ratio
            gained_mean = neutral_mean + reads_per_copy
            is_far_below = count < lost_mean - reads_per_copy * F32(0.5) * F32(ploidy_s[s] > F32(1))
            is_far_above = count > gained_mean + reads_per_copy * F32(0.5)
            neutral_s[s] = _rough_deviance(count, neutral_mean, dispersion)
            loss_s[s] = F32(0) if is_far_below else _rough_deviance(count, lost_mean, dispersion)
            gain_s[s] = F32(0) if is_far_above else _rough_deviance(count, gained_mean, dispersion)
        for s in lanes(counts_ts.shape[1]):
            is_hit_ts[t, s] = (min(loss_s[s], gain_s[s]) == F32(0)) & (counts_ts[t, s] >= 0)
        for s in lanes(counts_ts.shape[1]):
            neutral_s[s] = _log_likelihood(neutral_s[s], tail_s[s], counts_ts[t, s])
        for s in lanes(counts_ts.shape[1]):
            loss_s[s] = _log_likelihood(loss_s[s], tail_s[s], counts_ts[t, s]) - neutral_s[s]
        for s in lanes(counts_ts.shape[1]):
            gain_s[s] = _log_likelihood(gain_s[s], tail_s[s], counts_ts[t, s]) - neutral_s[s]
        for s in lanes(counts_ts.shape[1]):
            loss_s[s] = exp(min(max(loss_s[s], -MAX_LOG_RATIO), MAX_LOG_RATIO))
            gain_s[s] = exp(min(max(gain_s[s], -MAX_LOG_RATIO), MAX_LOG_RATIO))


@scalar
def _log_likelihood(deviance: Any, tail: Any, count: Any) -> Any:
    """Return the log likelihood that a deviance has under Student's t, or 0 for a masked count."""
    return F32(count >= 0) * F32(-0.5) * (tail + F32(1)) * log(F32(1) + deviance / tail)


@Kernel
def _forward(
    belief_i2s: Array,
    piece_targets: int,
    stay_t: Array,
    kind_t: Array,
    prior_j2s: Array,
    loss_ratio_ts: Array,
    gain_ratio_ts: Array,
    loss_odds_ts: Array,
    gain_odds_ts: Array,
) -> None:
    """Fill the last two arrays with the odds given the targets before each cell. Axis i lists the pieces."""
    n_targets, n_samples = loss_ratio_ts.shape
    for i in rows(belief_i2s.shape[0]):
        first = i * piece_targets
        loss_s = belief_i2s[i, 0]
        gain_s = belief_i2s[i, 1]
        for row in range(max(first - OVERLAP_TARGETS, 0), min(first + piece_targets, n_targets)):
            t = opaque(row)
            stay = stay_t[t]
            loss_prior_s = prior_j2s[kind_t[t], 0]
            gain_prior_s = prior_j2s[kind_t[t], 1]
            # The overlap's rows are another piece's, so this piece's first row takes their odds for the while.
            loss_before_s = loss_odds_ts[max(row, first)]
            gain_before_s = gain_odds_ts[max(row, first)]
            for s in lanes(n_samples):
                draw = (F32(1) - stay) * (F32(1) + loss_s[s] + gain_s[s])
                per_neutral = F32(1) / (stay + draw * (F32(1) - loss_prior_s[s] - gain_prior_s[s]))
                loss_before_s[s] = (stay * loss_s[s] + draw * loss_prior_s[s]) * per_neutral
                gain_before_s[s] = (stay * gain_s[s] + draw * gain_prior_s[s]) * per_neutral
            for s in lanes(n_samples):
                loss_s[s] = loss_before_s[s] * loss_ratio_ts[t, s]
                gain_s[s] = gain_before_s[s] * gain_ratio_ts[t, s]


@Kernel
def _backward(
    after_i2s: Array,
    piece_targets: int,
    stay_t: Array,
    kind_t: Array,
    prior_j2s: Array,
    loss_ratio_ts: Array,
    gain_ratio_ts: Array,
    loss_odds_ts: Array,
    gain_odds_ts: Array,
    min_hit_odds: Any,
    tallied_js: Array,
    is_hit_ts: Array,
    draws_i2s: Array,
) -> None:
    """Bring the targets after each cell into `loss_odds_ts`, and add to the last two arrays."""
    n_targets, n_samples = loss_ratio_ts.shape
    for i in rows(after_i2s.shape[0]):
        stop = (i + 1) * piece_targets
        loss_s = after_i2s[i, 0]  # `after`, and then `onward`
        gain_s = after_i2s[i, 1]
        for row in range(min(stop + OVERLAP_TARGETS, n_targets) - 1, i * piece_targets - 1, -1):
            t = opaque(row)
            stay = stay_t[t]
            loss_prior_s = prior_j2s[kind_t[t], 0]
            gain_prior_s = prior_j2s[kind_t[t], 1]
            if row < stop:
                for s in lanes(n_samples):
                    loss_odds_ts[t, s] *= loss_s[s]
            for s in lanes(n_samples):
                loss_s[s] *= loss_ratio_ts[t, s]
                gain_s[s] *= gain_ratio_ts[t, s]

            if row < stop:
                is_hit_s = is_hit_ts[t]
                tallied_s = tallied_js[kind_t[t]]
                loss_draws_s = draws_i2s[i, 0]
                gain_draws_s = draws_i2s[i, 1]
                for s in lanes(n_samples):
                    odds = max(loss_odds_ts[t, s] * loss_ratio_ts[t, s], gain_odds_ts[t, s] * gain_s[s])
                    is_hit_s[s] |= odds > min_hit_odds
                for s in lanes(n_samples):
                    weight = F32(0) if is_hit_s[s] else (F32(1) - stay) * tallied_s[s]
                    loss_draws_s[s] += weight * loss_prior_s[s] * loss_s[s]
                    gain_draws_s[s] += weight * gain_prior_s[s] * gain_s[s]

            for s in lanes(n_samples):
                changed = loss_prior_s[s] * (loss_s[s] - F32(1)) + gain_prior_s[s] * (gain_s[s] - F32(1))
                mixed = (F32(1) - stay) * (F32(1) + changed)
                per_neutral = F32(1) / (stay + mixed)
                loss_s[s] = (stay * loss_s[s] + mixed) * per_neutral
                gain_s[s] = (stay * gain_s[s] + mixed) * per_neutral
