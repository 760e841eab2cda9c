"""The targets that updates have added to a model, and how far the samples that have had them vary.

The model's factors are white over all of its samples, but not over those alone. If they were all of one lot, nothing is
known of how an added target follows the factor that tells the lots apart. Axis g lists the updates that added targets.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

ORIGINAL = -1  # in place of a group
RIDGE = 1e-6  # by judgement: far below one sample's share, so it only keeps a direction without samples finite


@dataclass(frozen=True, eq=False)
class AddedTargets:
    """The precision of an added target's coefficients is its information times its group's moment."""

    group_t: np.ndarray
    moment_gpp: np.ndarray  # the mean of x x' over the group's samples, where x is 1 and then a sample's factors
    weight_g: np.ndarray  # how many samples those are worth

    @classmethod
    def none(cls, n_targets: int, n_factors: int) -> Self:
        """Return the record of a model that has only its first targets."""
        size = 1 + n_factors
        return cls(np.full(n_targets, ORIGINAL, np.int16), moment_gpp=np.zeros((0, size, size)), weight_g=np.zeros(0))

    def including(self, rows: np.ndarray, weight: float) -> Self:
        """Return the record with a new group of targets, which is worth very few samples."""
        group_t = self.group_t.copy()
        group_t[rows] = len(self.weight_g)
        moment_gpp = np.concatenate([self.moment_gpp, np.eye(self.moment_gpp.shape[1])[None]])
        return replace(self, group_t=group_t, moment_gpp=moment_gpp, weight_g=np.append(self.weight_g, weight))

    def updated(self, design_sp: np.ndarray, kept: float, change_pp: np.ndarray) -> Self:
        """Return the record after a batch has trained the targets, and their coefficients have changed their basis."""
        size = design_sp.shape[1]
        n_new = size - self.moment_gpp.shape[1]
        before_gpp = np.pad(self.moment_gpp, ((0, 0), (0, n_new), (0, n_new))) * (kept * self.weight_g)[:, None, None]
        weight_g = kept * self.weight_g + len(design_sp)
        moment_gpp = (before_gpp + design_sp.T.astype(np.float64) @ design_sp) / weight_g[:, None, None]
        # It is the covariance that follows the coefficients, even if a factor is retired.
        covariance_gpp = change_pp.T @ np.linalg.inv(moment_gpp + RIDGE * np.eye(size)) @ change_pp
        return replace(self, moment_gpp=np.linalg.inv(covariance_gpp), weight_g=weight_g)
