"""A backtracking line search for many independent problems at once.

Each problem has a step. Its `gain` at a length is the rise in its objective after that share of the step, and its
`slope` is the derivative of the gain at length 0. Both are in nats.
"""

from collections.abc import Callable

import numpy as np

# Armijo's constant, at its textbook value.
SUFFICIENT_GAIN = 1e-4
# By judgement: rounding hides the gain of a step with a smaller slope, and such a step can do no harm.
NEGLIGIBLE_SLOPE = 1e-3
# The textbook safeguards: each trial is between these shares of the one before.
MIN_CUT = 0.1
MAX_CUT = 0.5
# By judgement: this many cuts leave under a four-thousandth of the step.
MAX_TRIALS = 12


def is_sufficient(gain: np.ndarray, slope: np.ndarray, length: np.ndarray | float = 1.0) -> np.ndarray:
    """Return whether each step meets Armijo's condition: gain >= SUFFICIENT_GAIN * length * slope."""
    return (gain >= SUFFICIENT_GAIN * length * slope) | (slope < NEGLIGIBLE_SLOPE)


def prior_loss(length: np.ndarray, linear: np.ndarray, square: np.ndarray) -> np.ndarray:
    """Return how far a Gaussian log prior falls along each step.

    `linear` is step . pull, where the pull is minus the prior's gradient, and `square` is step' precision step.
    """
    return length * linear + length**2 * square / 2


def backtrack(
    gain_at: Callable[[np.ndarray, np.ndarray], np.ndarray], slope: np.ndarray, full_gain: np.ndarray
) -> np.ndarray:
    """Return each problem's step length, from 1 down, or 0 where none meets Armijo's condition.

    `gain_at(which, lengths)` gives those problems' gains. It is not called if every `full_gain`, at length 1, passes.
    Each trial goes to the peak of a cubic through the last two trials:

        gain(x) = slope * x + square * x^2 + cube * x^3
        peak = slope / (sqrt(square^2 - 3 * cube * slope) - square)

    At first there is only the full step, so `cube` is 0 and the curve is a parabola.
    """
    length = np.ones(len(slope))
    gain = full_gain.astype(np.float64)
    last_length = length.copy()
    last_gain = gain.copy()
    for trial in range(MAX_TRIALS):
        which = np.flatnonzero(~is_sufficient(gain, slope, length))
        if not len(which):
            break
        tried = length[which]
        before = last_length[which]
        own_slope = slope[which]
        with np.errstate(all="ignore"):
            # (gain(x) - slope * x) / x^2 is square + cube * x, a straight line through the two trials.
            bend = (gain[which] - own_slope * tried) / tried**2
            last_bend = (last_gain[which] - own_slope * before) / before**2
            cube = (bend - last_bend) / (tried - before) if trial else 0.0
            square = bend - cube * tried
            peak = own_slope / (np.sqrt(square**2 - 3 * cube * own_slope) - square)
        last_length[which] = tried
        last_gain[which] = gain[which]
        length[which] = np.clip(np.nan_to_num(peak), MIN_CUT * tried, MAX_CUT * tried)
        gain[which] = gain_at(which, length[which])
    return np.where(is_sufficient(gain, slope, length), length, 0.0)
