"""A backtracking line search for many independent problems at once."""

from collections.abc import Callable

import numpy as np

SUFFICIENT_GAIN = 1e-4
NEGLIGIBLE_SLOPE = 1e-3  # in nats. Rounding hides the gain of a smaller step, and it can do no harm.
MAX_TRIALS = 12


def is_sufficient(gain: np.ndarray, slope: np.ndarray, length: np.ndarray | float = 1.0) -> np.ndarray:
    """Armijo's condition, for an objective that is maximized."""
    return (gain >= SUFFICIENT_GAIN * length * slope) | (slope < NEGLIGIBLE_SLOPE)


def backtrack(
    gain_at: Callable[[np.ndarray, np.ndarray], np.ndarray], slope: np.ndarray, full_gain: np.ndarray
) -> np.ndarray:
    """Each problem's step length, from 1 down, or 0 where none was found.

    `gain_at(which, lengths)` is the rise in those problems' objectives. It is not called if all full steps pass.
    """
    length, gain = np.ones(len(slope)), full_gain.astype(np.float64)
    last_length, last_gain = length.copy(), gain.copy()
    for trial in range(MAX_TRIALS):
        which = np.flatnonzero(~is_sufficient(gain, slope, length))
        if not len(which):
            break
        now, before, rise = length[which], last_length[which], slope[which]
        with np.errstate(all="ignore"):
            # Fit gain(x) = rise * x + square * x^2 + cube * x^3. The first trial has only enough for a parabola.
            bend, last_bend = (gain[which] - rise * now) / now**2, (last_gain[which] - rise * before) / before**2
            cube = (bend - last_bend) / (now - before) if trial else 0.0
            square = bend - cube * now
            peak = rise / (np.sqrt(square**2 - 3 * cube * rise) - square)
        last_length[which], last_gain[which] = now, gain[which]
        length[which] = np.clip(np.nan_to_num(peak), 0.1 * now, 0.5 * now)
        gain[which] = gain_at(which, length[which])
    return np.where(is_sufficient(gain, slope, length), length, 0.0)
