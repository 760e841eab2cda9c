"""How much of a stretch's shift a sample's own depth, covariate weights and factors take up, or could.

In a small panel they can take up most of a gene's event, and leaving a gene out of their fit can turn a bias into one.
So a stretch is fitted together with them. That is weighted least squares of the windows' log ratios on the design D,
whose coefficients have a standard normal prior:

    H = D' weight D + 1
    residual = log ratio - D inverse(H) D' (weight * log ratio)
    kept weight = sum(weight) - b' inverse(H) b,  with b = sum(weight * D) over the stretch
    shift = sum(weight * residual) / kept weight
"""

from typing import NamedTuple

import numpy as np

MAX_FITTED_RATIO = 2.0  # by judgement: a sample's own parameters cannot move a stretch further, up or down
MAX_SHIFT = 3.0  # bounds the log ratio of a stretch that keeps next to no weight


class OwnShift(NamedTuple):
    """A stretch's copy ratio, were it fitted with its sample's parameters."""

    ratio: float
    kept_share: float  # of its weight


class OwnFit:
    """One sample's windows, fitted to its own parameters."""

    def __init__(self, ratio_w: np.ndarray, weight_w: np.ndarray, design_wu: np.ndarray) -> None:
        self._weight_w = weight_w.astype(np.float64)
        self._weighted_wu = design_wu * self._weight_w[:, None]
        self._covariance_uu = np.linalg.inv(self._weighted_wu.T @ design_wu + np.eye(design_wu.shape[1]))
        log_ratio_w = np.log(ratio_w.clip(1 / MAX_FITTED_RATIO, MAX_FITTED_RATIO))
        step_u = self._covariance_uu @ (log_ratio_w @ self._weighted_wu)
        self._residual_w = log_ratio_w - design_wu @ step_u

    def shift(self, stretch: slice) -> OwnShift:
        """Fit a level of its own to a stretch."""
        weight = self._weight_w[stretch].sum() + 1e-9
        pull_u = self._weighted_wu[stretch].sum(axis=0)
        kept_share = max(1 - pull_u @ self._covariance_uu @ pull_u / weight, 1e-6)
        log_ratio = self._weight_w[stretch] @ self._residual_w[stretch] / (weight * kept_share)
        return OwnShift(ratio=float(np.exp(np.clip(log_ratio, -MAX_SHIFT, MAX_SHIFT))), kept_share=kept_share)
