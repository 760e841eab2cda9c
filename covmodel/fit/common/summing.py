"""Sums each stretch of targets into one row. A CNV moves all its targets alike, so the sum keeps all that shows it.

Axis j lists the stretches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, spans
from covmodel.core.device import to_host
from covmodel.core.rows import Rows, row_sums, stretch_sums
from covmodel.em.cells import log_means
from covmodel.fit.block_view import BlockView
from covmodel.fit.common.design import Design
from covmodel.fit.common.typical import TypicalTargets, typical_log_counts

# Tuned: the share of a target's noise that does not average out over a stretch.
SHARED_NOISE = 0.25
# The degrees of freedom of the prior of a single target's loadings. Tuned: a few targets are far more biased than most.
LOADING_DEGREES = 8
# How a stretch's targets differ from one another tells how biased they are, and so makes the tails of their mean
# lighter. Tuned: each further target adds this many degrees of freedom, up to the limit.
DEGREES_PER_TARGET = 12
MAX_DEGREES = 60
# Tuned: the most that those differences widen the prior, as a variance. A hidden CNV makes the loadings differ too.
MAX_SCALE = 2


@dataclass(frozen=True)
class Stretches(Columns):
    """Stretches of targets."""

    first_j: np.ndarray
    stop_j: np.ndarray

    @classmethod
    def distinct(cls, parts: Sequence[Self]) -> Self:
        """Return the distinct stretches among some, in order."""
        joined = cls.join(parts)
        joined = joined[np.lexsort((joined.stop_j, joined.first_j))]
        return joined[changes(joined.first_j, joined.stop_j)]

    def __len__(self) -> int:
        return len(self.first_j)

    @property
    def length_j(self) -> np.ndarray:
        """The number of targets in each stretch."""
        return self.stop_j - self.first_j

    @property
    def targets(self) -> np.ndarray:
        """The targets of all stretches, one stretch after another."""
        return spans(self.first_j, self.stop_j)

    def touch(self, flag_t: np.ndarray) -> np.ndarray:
        """Tell which stretches hold a flagged target."""
        flagged_before_t = np.r_[0, np.cumsum(flag_t)]
        return flagged_before_t[self.stop_j] > flagged_before_t[self.first_j]


@dataclass(frozen=True)
class Summed(Rows):
    """Each stretch as one target, whose mean count at two copies is exposure * exp(coefficients . design).

    The coefficients are the stretch's mean bias and loadings, less the centre of their prior. All is on the device.
    """

    counts_js: Array  # negative where masked
    trains_js: Array  # 1 for the training samples that are not masked, and else 0
    exposure_js: Array
    ploidy_js: Array
    copies_js: Array  # as the fit has them
    coefficient_jp: Array  # as the fit has them
    precision_ji: Array  # of their Student-t prior, along each of the design's axes
    degrees_j: Array  # of that prior
    noise_j: Array  # if its targets are typical
    depth_offset_j: Array  # how far the log depth is above that of typical targets, if the coefficients are 0
    n_targets_j: Array  # that are usable


class Summer:
    """Sums stretches of a view's targets. Their cells stay on its device, and their parameters come to the host."""

    def __init__(self, view: BlockView, typical: TypicalTargets) -> None:
        xp = view.xp
        self._view = view
        self._coefficient_tp = to_host(view.params.coefficient_tp)
        self._centre_tp = self._centres()
        self._apart_tp = self._coefficient_tp - self._centre_tp
        self._loading_axis_kk, self._shared_k = typical.axes()
        self.design = Design(view.shared.samples, view.shared.tail_s, self._axes(), view.cells.counts_ts)
        samples = view.shared.samples.apply(xp.asarray)
        bias_t = self._coefficient_tp[:, 0]
        self.noise_t = view.shared.priors.typical_noise(bias_t)
        covariate_tb = view.properties.covariate_tb
        typical_t = typical_log_counts(bias_t, covariate_tb, view.shared.samples)
        self._depth_offset_t = typical_t - covariate_tb @ typical.depth_b

        self.fitted_ts = view.with_mosaics(xp.exp(log_means(view.cells, view.params, samples)))
        self._copies_ts = view.copies()
        # The sums leave the fitted loadings out. Those differ between targets, and are wild where they hide a CNV.
        plain_ts = self.fitted_ts / xp.exp(view.params.coefficient_tp[:, 1:] @ samples.factor_sk.T)
        self._counted_ts = (view.cells.counts_ts >= 0).astype(F32)
        self._inverse_ts = self._counted_ts / plain_ts
        self._ratio_ts = view.cells.counts_ts.astype(F32) * self._inverse_ts
        mean_t = to_host(row_sums(plain_ts * self._counted_ts) / xp.maximum(row_sums(self._counted_ts), 1))
        self._weight_t = mean_t / (1 + mean_t * self.noise_t) + F32(1e-9)

    def __call__(self, places: Stretches) -> Summed:
        """Return the sums of some stretches."""
        view = self._view
        xp = view.xp
        inner = places.targets
        stretch_t = np.repeat(np.arange(len(places)), places.length_j)

        def total(values_t: np.ndarray) -> np.ndarray:
            return np.bincount(stretch_t, values_t, len(places))

        def row_total(values_ts: Array, weight_t: np.ndarray) -> Array:
            return stretch_sums(values_ts, weight_t, places.first_j, places.stop_j)

        def variance_of_mean(variance_t: np.ndarray) -> np.ndarray:
            return total(variance_t * share_t * ((1 - SHARED_NOISE) * share_t + SHARED_NOISE))

        # The row has the weighted mean of its targets' copy ratios, and that mean's counting noise.
        weight_t = self._weight_t[inner]
        share_t = weight_t / total(weight_t)[stretch_t]
        weight_js = row_total(self._counted_ts, weight_t)
        ratio_js = row_total(self._ratio_ts, weight_t) / xp.maximum(weight_js, 1e-12)
        mean_js = xp.maximum(weight_js**2 / xp.maximum(row_total(self._inverse_ts, weight_t**2), 1e-24), 1e-6)

        coefficient_jp = row_total(self._apart_tp, share_t)
        to_centre_jp = row_total(self._centre_tp, share_t)
        to_centre_jp[:, 0] = -coefficient_jp[:, 0]
        contrast_tk = (self._apart_tp[inner] - coefficient_jp[stretch_t])[:, 1:] @ self._loading_axis_kk
        worth_j = 1 / total(share_t**2)  # the number of equal targets that the stretch is worth
        precision_ji, degrees_j = self._prior(worth_j, total(row_sums(contrast_tk**2) * share_t))
        saved = view.properties.saved
        if saved is not None:
            information_t = view.shared.priors.kept * saved.information_t[inner].clip(1e-3)
            saved_j1 = 1 / variance_of_mean(1 / information_t)[:, None]
            precision_ji = np.c_[precision_ji, saved_j1.repeat(saved.coefficient_tp.shape[1], axis=1)]
        return Summed(
            counts_js=xp.where(weight_js > 0, ratio_js * mean_js, F32(-1)),
            trains_js=(weight_js > 0) * self.design.trains_s,
            exposure_js=mean_js * xp.exp(xp.asarray(to_centre_jp) @ self.design.design_sp.T),
            copies_js=row_total(self._copies_ts, share_t),
            ploidy_js=view.ploidy_ts[xp.asarray(places.first_j)],
            coefficient_jp=xp.asarray(coefficient_jp),
            precision_ji=xp.asarray(precision_ji, F32),
            degrees_j=xp.asarray(degrees_j, F32),
            noise_j=xp.asarray(variance_of_mean(self.noise_t[inner]), F32),
            depth_offset_j=xp.asarray(total(self._depth_offset_t[inner] * share_t) - coefficient_jp[:, 0], F32),
            n_targets_j=xp.asarray(total(view.properties.usable_t[inner]), F32),
        )

    def coefficients(self, targets: np.ndarray, coefficient_tp: np.ndarray) -> np.ndarray:
        """Return the model's coefficients of single targets, given those of their rows."""
        return coefficient_tp + self._centre_tp[targets]

    def _centres(self) -> np.ndarray:
        """Return the centre of the coefficients' prior. The bias has none without a saved model, and stays put."""
        centre_tp = np.zeros_like(self._coefficient_tp)
        saved = self._view.properties.saved
        if saved is None:
            centre_tp[:, 0] = self._coefficient_tp[:, 0]
        else:
            centre_tp[:, : saved.coefficient_tp.shape[1]] = saved.coefficient_tp
        return centre_tp

    def _axes(self) -> np.ndarray:
        """Return the axes of the coefficients' prior: those of the loadings, and each that a saved model holds."""
        saved = self._view.properties.saved
        n_saved = 0 if saved is None else saved.coefficient_tp.shape[1]
        return np.c_[np.pad(self._loading_axis_kk, ((1, 0), (0, 0))), np.eye(self._coefficient_tp.shape[1], n_saved)]

    def _prior(self, worth_j: np.ndarray, distance_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision and the degrees of the mean loadings' prior, given how far the targets' differ."""
        n_factors = len(self._shared_k)
        added_j = np.minimum(DEGREES_PER_TARGET * (worth_j - 1), MAX_DEGREES - LOADING_DEGREES)
        own_scale_j = distance_j * worth_j / ((worth_j - 1) * n_factors).clip(1e-3)
        degrees_j = LOADING_DEGREES + added_j
        scale_j = ((LOADING_DEGREES + added_j * own_scale_j) / degrees_j).clip(1, MAX_SCALE)
        return 1 / ((self._shared_k + 1 / worth_j[:, None]) * scale_j[:, None]), degrees_j
