"""The linear algebra of the targets' regressions, which all share the design matrix `design_sp`.

Below, x_s is a sample's row of that matrix, and sums are over the training samples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.em import packed
from covmodel.em.params import Priors, SampleParams

# By judgement: far below the weight of any cell, so it only keeps the step of a target without data finite.
DAMPING = F32(1e-3)
RIDGE = 1e-6  # by judgement: far below a white factor's variance of 1, so it only keeps an empty factor harmless


@dataclass(frozen=True)
class Solved:
    """Each target's step, and how sure its coefficients are."""

    step_pt: Array
    covariance_qt: Array  # in the form that the same regression's `quadratic_forms` takes
    information_t: Array  # the summed weights of its cells


@dataclass(frozen=True)
class Skew:
    """A symmetric matrix that is added to the precision of the first coefficients, for a few of the targets."""

    rows: Array
    matrix_npp: Array

    def times(self, vector_pt: Array) -> Array:
        """Return each matrix times its target's vector."""
        vector_np = vector_pt[: self.matrix_npp.shape[1], self.rows].T
        return (self.matrix_npp * vector_np[:, None, :]).sum(axis=2).T


class Regression:
    """What the regressions of all targets share, on the device that holds the array `like`."""

    def __init__(self, samples: SampleParams, priors: Priors, like: Array) -> None:
        self.xp = array_module(like)
        self.samples = samples.apply(self.xp.asarray)
        self.priors = priors
        self.precision_k = self.xp.asarray(priors.precision_k.astype(F32))
        self.design_sp = self.samples.design_sp
        # Times the cells' scores, this gives a target's score.
        self.training_design_ps = self.design_sp.T * self.samples.trains_s

        is_diagonal_q = packed.is_diagonal(self.design_sp.shape[1])
        self._diagonal = self.xp.asarray(np.flatnonzero(is_diagonal_q))
        self._times_q1 = self.xp.asarray(np.where(is_diagonal_q, 1, 2).astype(F32))[:, None]
        self._do_all_train = bool(samples.trains_s.all())

    @cached_property
    def outer_qs(self) -> Array:
        """Each sample's x_s x_s', packed."""
        return packed.outer_products(self.design_sp)

    def solve(self, weight_ts: Array, precision_pt: Array, score_pt: Array, skew: Skew | None = None) -> Solved:
        """Return each target's packed covariance, and that times its score.

        covariance = inverse(sum(weight_ts * x_s x_s') + diag(precision + DAMPING) + skew)
        """
        training_ts = weight_ts if self._do_all_train else weight_ts * self.samples.trains_s
        matrix_qt = self.outer_qs @ training_ts.T
        information_t = matrix_qt[0].copy()  # the design's first column is 1
        matrix_qt[self._diagonal] += precision_pt + DAMPING
        if skew:
            row_q, column_q = map(self.xp.asarray, packed.triangle(skew.matrix_npp.shape[1]))
            matrix_qt[: len(row_q), skew.rows] += skew.matrix_npp[:, row_q, column_q].T
        step_pt = packed.invert_and_solve(matrix_qt, score_pt)
        return Solved(step_pt=step_pt, covariance_qt=matrix_qt, information_t=information_t)

    def quadratic_forms(self, covariance_qt: Array) -> Array:
        """Return x_s' C x_s for each target's packed matrix C, in which each entry off the diagonal counts twice."""
        return (covariance_qt * self._times_q1).T @ self.outer_qs


class RoughRegression(Regression):
    """A regression that takes every target to share its weight among the samples in the same way.

    Then one basis V makes the matrices of all targets diagonal, and a cell costs as many products as there are
    coefficients, in place of half their square. The score is still exact, so the steps lead to the same optimum.

        share_s = 1 / noise_s, scaled to a sum of 1
        V' sum(share_s * x_s x_s') V = identity
        V' diag(0, precision_k) V = diag(stiffness)
        covariance = V diag(1 / (sum(weight_ts) + stiffness * the target's scale of precision_k + DAMPING)) V'
    """

    def __init__(self, samples: SampleParams, priors: Priors, like: Array) -> None:
        super().__init__(samples, priors, like)
        design_sp = samples.design_sp.astype(np.float64)
        share_s = samples.trains_s / samples.noise_s
        gram_pp = (design_sp.T * share_s) @ design_sp / share_s.sum() + RIDGE * np.eye(design_sp.shape[1])
        whitening_pp = np.linalg.inv(np.linalg.cholesky(gram_pp)).T
        precision_p = np.r_[0, priors.precision_k]
        stiffness_p, rotation_pp = np.linalg.eigh((whitening_pp.T * precision_p) @ whitening_pp)
        basis_pp = whitening_pp @ rotation_pp
        self._basis_pp = self.xp.asarray(basis_pp.astype(F32))
        # Times the sum of a target's precisions, this is the stiffness at its own scale of them.
        self._stiffness_p1 = self.xp.asarray((stiffness_p.clip(0) / max(precision_p.sum(), RIDGE)).astype(F32))[:, None]
        self._square_ps = self.xp.asarray(np.square(design_sp @ basis_pp).T.astype(F32))

    def solve(self, weight_ts: Array, precision_pt: Array, score_pt: Array, skew: Skew | None = None) -> Solved:
        """Return the diagonal of each target's covariance in the shared basis, and that covariance times its score."""
        assert skew is None, "Only a fit without a saved model is rough."
        information_t = weight_ts @ self.samples.trains_s
        variance_pt = 1 / (information_t + self._stiffness_p1 * precision_pt.sum(axis=0) + DAMPING)
        step_pt = self._basis_pp @ (variance_pt * (self._basis_pp.T @ score_pt))
        return Solved(step_pt=step_pt, covariance_qt=variance_pt, information_t=information_t)

    def quadratic_forms(self, covariance_qt: Array) -> Array:
        """Return x_s' C x_s for each target's covariance C."""
        return covariance_qt.T @ self._square_ps
