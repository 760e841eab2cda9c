"""The two packed matrices of each sample that its Newton step needs. Each is a sum over the training targets:

    curvature_qs = sum(curvature_ts * d_t d_t')
    covariance_qs = sum(weight_ts * the posterior covariance of coefficient_tp)

They can have a thousand entries for each sample. A wide cohort's block has far fewer targets than that, so it keeps
the terms, which other tasks sum for a group of samples each. All is float32, as it is large and needs few digits.
"""

import sys
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from covmodel.blocks.block import is_wide
from covmodel.core.arrays import Array, Columns, Sums
from covmodel.core.device import to_host


@dataclass(frozen=True)
class CurvatureSums(Sums):
    """The matrices, on the host."""

    curvature_qs: np.ndarray
    covariance_qs: np.ndarray

    def of_samples(self, samples: slice) -> Self:
        """Return the matrices of some samples."""
        return type(self)(curvature_qs=self.curvature_qs[:, samples], covariance_qs=self.covariance_qs[:, samples])


@dataclass(frozen=True)
class _Terms(Columns):
    """The terms of some targets, on their device. Those of a target that does not train are 0."""

    outer_tq: Array
    covariance_tq: Array
    curvature_ts: Array
    weight_ts: Array

    def of_samples(self, samples: slice) -> Self:
        """Return a view of some samples' terms."""
        return replace(self, curvature_ts=self.curvature_ts[:, samples], weight_ts=self.weight_ts[:, samples])

    def total(self) -> CurvatureSums:
        """Return the sums."""
        return CurvatureSums(
            curvature_qs=to_host(self.outer_tq.T @ self.curvature_ts),
            covariance_qs=to_host(self.covariance_tq.T @ self.weight_ts),
        )


@dataclass(frozen=True)
class CurvatureTerms(Sums):
    """The matrices as their terms. To add two such records only lists the terms of both."""

    parts: tuple[_Terms, ...]

    def of_samples(self, samples: slice) -> Self:
        """Return a copy of some samples' terms."""
        return type(self)(parts=(_Terms.join([part.of_samples(samples) for part in self.parts]),))

    def summed(self) -> CurvatureSums:
        """Return the matrices."""
        return _Terms.join(self.parts).total()

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self.parts))


Curvatures: TypeAlias = CurvatureSums | CurvatureTerms
NO_TERMS = CurvatureTerms(parts=())


def curvatures_of(*, outer_qt: Array, covariance_qt: Array, curvature_ts: Array, weight_ts: Array) -> Curvatures:
    """Return the matrices of some targets in their smaller form. It may keep the arrays, which must then not change."""
    terms = _Terms(outer_tq=outer_qt.T, covariance_tq=covariance_qt.T, curvature_ts=curvature_ts, weight_ts=weight_ts)
    return CurvatureTerms(parts=(terms,)) if is_wide(weight_ts.shape[1]) else terms.total()
