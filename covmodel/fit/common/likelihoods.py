"""How well each copy number explains each sample's count at a summed stretch.

    count ~ NegativeBinomial(mean = mean at two copies * level, dispersion)
    level = leak + (1 - leak) * copies / 2

The leak is the share of the reads that come from elsewhere, such as a paralogue. A count's cube root is close to normal
(Wilson and Hilferty), so all is done on that scale, with the tails of Student's t.

Where it can, a kernel takes all cells as one axis n, so that it fills the SIMD lanes however few the samples are.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, bits_of, exp, float_of, lanes, log, rows, scalar
from covmodel.core.rows import Rows, row_sums
from covmodel.fit.common.design import Design
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES

# Added to counts before their cube root. By judgement: it keeps a count of 0 about as likely as it is.
ROOT_OFFSET = F32(0.2)
# The depth of a sample without a copy is at least this ratio, and varies by this much plus a share of the leak.
# By judgement, from the homozygous deletions of the benchmarks' cohorts.
LEAST_LEVEL = F32(0.01)
STRAY_DEVIATION = F32(0.012)
LEAK_DEVIATION_SHARE = F32(0.15)
# By judgement: this share of the samples has a rare event over part of the stretch, at any ratio up to the range.
OTHER_SHARE = F32(0.003)
OTHER_RANGE = F32(2.5)
# This is nothing beside the chance of such an event, and it keeps products clear of the slow subnormal numbers.
LEAST_LOG_DENSITY = F32(-40)
# A float's bits are nearly linear in its log. So these bits less a third of those of x give x ** (-1/3) within 4%.
_INVERSE_ROOT_BITS = F32(4 / 3 * (127 - 0.05) * 2**23)


@dataclass(frozen=True)
class Observed(Rows):
    """Summed stretches as the fit of an explanation reads them. All is on the device."""

    root_js: Array  # of the count
    other_js: Array  # the root's density if the sample has some other event, times the chance of that
    exposure_js: Array
    trains_js: Array
    ploidy_js: Array
    tail_js: Array
    n_alleles_j: Array  # of the training samples, and at least 1
    precision_ji: Array
    degrees_j: Array
    noise_j: Array
    depth_offset_j: Array
    n_targets_j: Array

    @classmethod
    def of(cls, summed: Summed, design: Design) -> Self:
        """Work out what stays the same through all rounds of a fit."""
        xp = design.xp
        root_js = cube_roots(xp.maximum(summed.counts_js, 0) + ROOT_OFFSET)
        range_js = xp.maximum(OTHER_RANGE * summed.exposure_js + 5, summed.counts_js)
        return cls(
            root_js=root_js,
            other_js=OTHER_SHARE * 3 * root_js**2 / range_js,
            exposure_js=summed.exposure_js,
            trains_js=summed.trains_js,
            ploidy_js=xp.minimum(summed.ploidy_js, N_STATES - 1).astype(np.uint8),
            tail_js=xp.tile(design.tail_s, (len(root_js), 1)),
            n_alleles_j=xp.maximum(row_sums(summed.ploidy_js * summed.trains_js), 1),
            precision_ji=summed.precision_ji,
            degrees_j=summed.degrees_j,
            noise_j=summed.noise_j,
            depth_offset_j=summed.depth_offset_j,
            n_targets_j=summed.n_targets_j,
        )

    def log_likelihood(self, density_js: Array) -> Array:
        """Return the sum of the training samples' log densities. The densities may have further axes in front."""
        log_js = array_module(density_js).log(density_js) * self.trains_js
        return row_sums(log_js.astype(np.float64))


@dataclass(frozen=True)
class Expected:
    """What an explanation expects of each cell."""

    mean_js: Array  # at two copies
    dispersion_js: Array
    leak_js: Array


def cube_roots(values: Array) -> Array:
    """Return the cube roots of values that are not negative. NumPy's `cbrt` does not vectorize."""
    xp = array_module(values)
    return xp.exp(xp.log(values + F32(1e-20)) / 3)


def levels(leak: Array, copies: Array) -> Array:
    """Return the depth of some copy numbers, as a ratio to that of two."""
    return array_module(leak).maximum(leak + (1 - leak) * (copies / 2), LEAST_LEVEL)


def densities(observed: Observed, expected: Expected) -> Array:
    """Return the density of each cell's root under each copy number, as copy numbers x stretches x samples."""
    xp = array_module(observed.root_js)
    density_cjs = xp.empty((N_STATES, *observed.root_js.shape), F32)
    density_cn = density_cjs.reshape(N_STATES, -1)
    _fill_densities(density_cn, xp.empty_like(density_cn), *_flat(observed, expected))
    return density_cjs


def scoring_terms(observed: Observed, expected: Expected, chance_cjs: Array) -> Array:
    """Return three terms for each copy number of each training sample, which are weighted by its chance.

    The first is the Fisher information about the log mean, which is less for an outlier. The others are that times
    the residual, as a change of the log mean, and times the residual's square.
    """
    terms_3cjs = array_module(chance_cjs).empty((3, *chance_cjs.shape), F32)
    weight_cn, score_cn, square_cn = (terms_3cjs[i].reshape(N_STATES, -1) for i in range(3))
    chance_cn = chance_cjs.reshape(N_STATES, -1)
    _fill_terms(weight_cn, score_cn, square_cn, chance_cn, observed.trains_js.ravel(), *_flat(observed, expected))
    return terms_3cjs


def _flat(observed: Observed, expected: Expected) -> list[Array]:
    arrays = (observed.root_js, observed.tail_js, expected.mean_js, expected.dispersion_js, expected.leak_js)
    return [values_js.ravel() for values_js in arrays]


@scalar
def _misfit(copies: Any, root: Any, at_two: Any, dispersion: Any, leak: Any) -> Any:
    """Return a count's mean and variance under a copy number, its error, and the reads in one unit of its root."""
    mean = at_two * max(leak + (F32(1) - leak) * copies * F32(0.5), LEAST_LEVEL)
    stray = at_two * (STRAY_DEVIATION + LEAK_DEVIATION_SHARE * leak) * max(F32(1) - copies, F32(0))
    shifted = mean + ROOT_OFFSET
    variance = shifted + dispersion * mean * mean + stray * stray

    # Two steps of Newton's method make the inverse of the mean's root good to 1e-5, without a division.
    inverse = float_of(np.int32(_INVERSE_ROOT_BITS - F32(bits_of(shifted)) * F32(1 / 3)))
    third = shifted * F32(1 / 3)
    inverse *= F32(4 / 3) - third * inverse * (inverse * inverse)
    inverse *= F32(4 / 3) - third * inverse * (inverse * inverse)
    reads_per_root = F32(3) * shifted * inverse
    return mean, variance, (root - shifted * inverse * inverse) * reads_per_root, reads_per_root


@Kernel
def _fill_densities(
    density_cn: Array,
    scratch_cn: Array,
    root_n: Array,
    tail_n: Array,
    mean_n: Array,
    dispersion_n: Array,
    leak_n: Array,
) -> None:
    # In one loop, the chain of dependent operations would be too long for a CPU to overlap the iterations.
    for c in rows(N_STATES):
        for n in lanes(len(root_n)):
            _, variance, error, reads_per_root = _misfit(F32(c), root_n[n], mean_n[n], dispersion_n[n], leak_n[n])
            scale = F32(1) / (variance * tail_n[n])
            scratch_cn[c, n] = F32(1) + error * error * scale
            density_cn[c, n] = reads_per_root * math.sqrt(scale * tail_n[n] * F32(1 / (2 * np.pi)))
        for n in lanes(len(root_n)):
            scratch_cn[c, n] = max(log(scratch_cn[c, n]) * (tail_n[n] + F32(1)) * F32(-0.5), LEAST_LOG_DENSITY)
        for n in lanes(len(root_n)):
            density_cn[c, n] *= exp(scratch_cn[c, n])


@Kernel
def _fill_terms(
    weight_cn: Array,
    score_cn: Array,
    square_cn: Array,
    chance_cn: Array,
    trains_n: Array,
    root_n: Array,
    tail_n: Array,
    mean_n: Array,
    dispersion_n: Array,
    leak_n: Array,
) -> None:
    for c in rows(N_STATES):
        for n in lanes(len(root_n)):
            mean, variance, error, _ = _misfit(F32(c), root_n[n], mean_n[n], dispersion_n[n], leak_n[n])
            precision = chance_cn[c, n] * trains_n[n] * (tail_n[n] + F32(1)) / (variance * tail_n[n] + error * error)
            weight_cn[c, n] = precision * mean * mean
            score_cn[c, n] = precision * mean * error
            square_cn[c, n] = precision * error * error
