"""The first guesses from which a stretch is explained."""

from functools import cache
from typing import NamedTuple

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.stats import row_quantile
from covmodel.fit.common.design import Design
from covmodel.fit.common.likelihoods import levels
from covmodel.fit.common.mixture import Mixture
from covmodel.fit.common.summing import Summed


class Start(NamedTuple):
    """A first guess: the sample at this quantile of depth has this many of two copies."""

    quantile: float
    copies: int
    kept_loadings: int | None  # how many of the strongest factors keep their fitted loadings, or None for all
    leak: float = 0.0
    reverses: bool = False  # whether the factors take up the fit's greatest CNV, which moves its sample's group


# The first start has no common CNV. The next four keep the baseline, and the others move it.
STARTS = (
    Start(quantile=0.5, copies=2, kept_loadings=None),
    Start(quantile=0.5, copies=2, kept_loadings=0),
    Start(quantile=0.5, copies=2, kept_loadings=2),
    Start(quantile=0.5, copies=2, kept_loadings=None, reverses=True),
    Start(quantile=0.5, copies=2, kept_loadings=None),
    Start(quantile=0.5, copies=1, kept_loadings=0),
    Start(quantile=0.5, copies=1, kept_loadings=None),
    Start(quantile=0.5, copies=3, kept_loadings=0),
    Start(quantile=0.9, copies=2, kept_loadings=None),
    Start(quantile=0.1, copies=2, kept_loadings=None),
    Start(quantile=0.9, copies=1, kept_loadings=0, leak=0.15),
    Start(quantile=0.9, copies=2, kept_loadings=0, leak=0.1),
    Start(quantile=0.5, copies=1, kept_loadings=0, leak=0.5),
)
SAME_BASELINE_STARTS = STARTS[:4]  # enough where only the factors look odd
START_NOISE = 0.01


def first_mixtures(summed: Summed, starts: tuple[Start, ...], design: Design) -> Mixture:
    """Return the parameters of each start of the first stretch, then those of the second, and so on."""
    xp = design.xp
    n_stretches, n_coefficients = summed.coefficient_jp.shape

    @cache
    def baseline(kept_loadings: int | None, reverses: bool) -> tuple[Array, Array]:
        coefficient_jp = summed.coefficient_jp.copy()
        if kept_loadings is not None:
            coefficient_jp[:, 1 + kept_loadings :] = 0
        if reverses:
            coefficient_jp += _reversal(summed, design)
        return coefficient_jp, _ratios(summed, coefficient_jp, design)

    @cache
    def depths(kept_loadings: int | None, reverses: bool, quantile: float) -> Array:
        _, ratio_js = baseline(kept_loadings, reverses)
        return xp.maximum(row_quantile(ratio_js, quantile), 1e-3)

    # Axis n lists the starts.
    coefficient_jnp = xp.stack([baseline(start.kept_loadings, start.reverses)[0] for start in starts], axis=1)
    depth_jn = xp.stack([depths(start.kept_loadings, start.reverses, start.quantile) for start in starts], axis=1)
    leak_n = xp.asarray([start.leak for start in starts], F32)
    coefficient_jnp[:, :, 0] += xp.log(depth_jn / levels(leak_n, xp.asarray([start.copies for start in starts], F32)))
    noise_j = summed.noise_j + START_NOISE / 2
    return Mixture.start(
        coefficient_jnp.reshape(-1, n_coefficients), noise_j.repeat(len(starts)), xp.tile(leak_n, n_stretches)
    )


def _reversal(summed: Summed, design: Design) -> Array:
    """Return the coefficients that would take up the greatest CNV that the fit has found in each stretch."""
    xp = design.xp
    shift_js = xp.log(xp.maximum(summed.copies_js, 0.5) / xp.maximum(summed.ploidy_js, 1))
    shift_js *= summed.trains_js * (summed.copies_js > 0.5)
    sample_j = xp.abs(shift_js).argmax(axis=1)
    return xp.take_along_axis(shift_js, sample_j[:, None], axis=1) * design.pulls(sample_j)


def _ratios(summed: Summed, coefficient_jp: Array, design: Design) -> Array:
    """Return the training samples' ratios to their means, or NaN. Those without a copy say nothing of the baseline."""
    xp = design.xp
    mean_js = design.mean_counts(coefficient_jp, summed.exposure_js) * xp.maximum(summed.ploidy_js, 1) / 2
    ratio_js = xp.where(summed.trains_js > 0, summed.counts_js / mean_js, F32(np.nan))
    return xp.where(ratio_js > 0.1 * row_quantile(ratio_js, 0.95)[:, None], ratio_js, F32(np.nan))
