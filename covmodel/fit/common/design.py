"""What the explanations of all stretches share: the samples' side of the regression, and the axes of its prior.

The prior's precision is a weighted sum of the outer products of a few fixed axes, which axis i lists. So a stretch's
prior is one weight for each axis, and enters the regression like a few more samples.
"""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.em import packed
from covmodel.em.params import SampleParams

LEAST_EIGENVALUE = 1e-7  # of the greatest. Anything less is the rounding of the factors, which are float32.


class Design:
    """The samples' parameters as explanations use them, on the device that holds the array `like`."""

    def __init__(self, samples: SampleParams, tail_s: np.ndarray, axis_pi: np.ndarray, like: Array) -> None:
        xp = array_module(like)
        self.xp = xp
        self.n_samples = len(tail_s)
        self.n_training = int(np.count_nonzero(samples.trains_s))
        self.design_sp = xp.asarray(samples.design_sp)
        self.noise_s = xp.asarray(samples.noise_s)
        self.trains_s = xp.asarray(samples.trains_s)
        self.tail_s = xp.asarray(tail_s, F32)
        self.axis_pi = xp.asarray(axis_pi, F32)
        self.n_bound = int(axis_pi.any(axis=1).sum())  # of the coefficients, how many the prior holds

        self.outer_qs = packed.outer_products(self.design_sp)
        self.axis_outer_qi = packed.outer_products(self.axis_pi.T)
        is_diagonal_q = packed.is_diagonal(len(axis_pi))
        self.diagonal = xp.asarray(np.flatnonzero(is_diagonal_q))
        # In a quadratic form, each packed entry off the diagonal counts twice.
        self.times_q1 = xp.asarray(np.where(is_diagonal_q, 1, 2)[:, None], F32)

        design_sp = samples.design_sp.astype(np.float64)
        value_n, vector_pn = np.linalg.eigh((design_sp.T * samples.trains_s) @ design_sp)
        is_spanned_n = value_n > LEAST_EIGENVALUE * value_n[-1]
        self._whitening_pn = xp.asarray(vector_pn[:, is_spanned_n] / np.sqrt(value_n[is_spanned_n]), F32)
        # Over the training samples, this is an orthonormal basis of all that the bias and the factors can express.
        self.basis_sn = self.design_sp @ self._whitening_pn

    def pulls(self, samples: Array) -> Array:
        """Return, as coefficients, the least change of the others' log means that raises each given sample's by 1."""
        basis_jn = self.basis_sn[samples]
        return basis_jn @ self._whitening_pn.T / (basis_jn * basis_jn).sum(axis=1, keepdims=True).clip(1e-6, None)

    def prior_distance(self, coefficient_jp: Array, precision_ji: Array) -> Array:
        """Return the squared Mahalanobis distance of coefficients from the centre of their prior."""
        return ((coefficient_jp @ self.axis_pi) ** 2 * precision_ji).sum(axis=1)

    def mean_counts(self, coefficient_jp: Array, exposure_js: Array) -> Array:
        """Return each sample's mean count at two copies."""
        return exposure_js * self.xp.exp((coefficient_jp @ self.design_sp.T).clip(-10, 10))
