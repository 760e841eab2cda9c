"""Sums each stretch of targets into one row. A CNV moves all its targets alike, so the sum keeps all that shows it.

Axis j lists the stretches.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns, spans
from covmodel.em import packed
from covmodel.em.cells import log_means
from covmodel.fit.block_view import BlockView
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
    def of(cls, pairs: list[tuple[int, int]]) -> Self:
        """Return the distinct stretches among some pairs of a first target and a stop, in order."""
        first_j, stop_j = np.array(sorted(set(pairs)), np.int64).reshape(-1, 2).T
        return cls(first_j=first_j, stop_j=stop_j)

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
class Summed(Columns):
    """Each stretch as one target, whose mean count at two copies is exposure * exp(coefficients . design).

    The coefficients are the stretch's mean bias and loadings, less the centre of their prior.
    """

    counts_js: np.ndarray  # negative where masked
    trains_js: np.ndarray  # 1 for the training samples that are not masked, and else 0
    exposure_js: np.ndarray
    ploidy_js: np.ndarray
    copies_js: np.ndarray  # as the fit has them
    coefficient_jp: np.ndarray  # as the fit has them
    precision_jpp: np.ndarray  # of their Student-t prior
    precision_jq: np.ndarray  # the same, packed
    degrees_j: np.ndarray  # of that prior
    noise_j: np.ndarray  # if its targets are typical
    depth_offset_j: np.ndarray  # how far the log depth is above that of typical targets, if the coefficients are 0
    n_targets_j: np.ndarray  # that are usable


class Summer:
    """Sums stretches of a view's targets, which must be on the host."""

    def __init__(self, view: BlockView, typical: TypicalTargets) -> None:
        self._view = view
        self._typical = typical
        samples = view.shared.samples
        bias_t = view.params.coefficient_tp[:, 0]
        counted_ts = view.cells.counts_ts >= 0
        self.fitted_ts = view.with_mosaics(np.exp(log_means(view.cells, view.params, samples)))
        # The sums leave the fitted loadings out. Those differ between targets, and are wild where they hide a CNV.
        self._plain_ts = self.fitted_ts / np.exp(view.params.coefficient_tp[:, 1:] @ samples.factor_sk.T)
        self._copies_ts = view.copies()
        self.noise_t = view.shared.priors.typical_noise(bias_t)

        mean_t = (self._plain_ts * counted_ts).sum(axis=1) / counted_ts.sum(axis=1).clip(1)
        self._weight_t = mean_t / (1 + mean_t * self.noise_t) + F32(1e-9)
        self._weight_ts = self._weight_t[:, None] * counted_ts
        covariate_tb = view.cells.covariate_tb
        self._depth_offset_t = typical_log_counts(bias_t, covariate_tb, samples) - covariate_tb @ typical.depth_b

    def __call__(self, places: Stretches) -> Summed:
        """Return the sums of some stretches."""
        view = self._view
        inner = places.targets
        heads = np.cumsum(places.length_j) - places.length_j

        def total(values_t: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values_t, heads)

        # The row has the weighted mean of its targets' copy ratios, and that mean's counting noise.
        weight_ts = self._weight_ts[inner]
        plain_ts = self._plain_ts[inner]
        weight_js = total(weight_ts)
        ratio_js = total(weight_ts * view.cells.counts_ts[inner].astype(F32) / plain_ts) / weight_js.clip(1e-12)
        mean_js = (weight_js**2 / total(weight_ts**2 / plain_ts).clip(1e-24)).clip(1e-6)

        weight_t = self._weight_t[inner]
        share_t = weight_t / np.repeat(total(weight_t), places.length_j)
        worth_j = 1 / total(share_t**2)  # the number of equal targets that the stretch is worth
        centre_tp = self._centre(inner)
        coefficient_tp = view.params.coefficient_tp[inner] - centre_tp
        coefficient_jp = total(coefficient_tp * share_t[:, None])
        contrast_tp = coefficient_tp - np.repeat(coefficient_jp, places.length_j, axis=0)
        own_precision_kk = np.linalg.inv(self._typical.own_kk)
        distance_j = total(((contrast_tp[:, 1:] @ own_precision_kk) * contrast_tp[:, 1:]).sum(axis=1) * share_t)
        precision_jpp, degrees_j = self._prior(worth_j, distance_j)
        saved = view.properties.saved
        if saved is not None:
            information_t = view.shared.priors.kept * saved.information_t[inner].clip(1e-3)
            old = np.arange(saved.coefficient_tp.shape[1])
            precision_jpp[:, old, old] += 1 / _variance_of_mean(1 / information_t, share_t, heads)[:, None]
        to_centre_jp = total(centre_tp * share_t[:, None])
        to_centre_jp[:, 0] = -coefficient_jp[:, 0]
        row_q, column_q = packed.triangle(precision_jpp.shape[1])
        return Summed(
            counts_js=np.where(weight_js > 0, ratio_js * mean_js, -1).astype(F32),
            trains_js=(weight_js > 0) * view.shared.samples.trains_s,
            exposure_js=(mean_js * np.exp(to_centre_jp @ view.regression.design_sp.T)).astype(F32),
            copies_js=total(self._copies_ts[inner] * share_t[:, None]),
            ploidy_js=view.ploidy_ts[places.first_j],
            coefficient_jp=coefficient_jp.astype(F32),
            precision_jpp=precision_jpp.astype(F32),
            precision_jq=precision_jpp[:, row_q, column_q].astype(F32),
            degrees_j=degrees_j.astype(F32),
            noise_j=_variance_of_mean(self.noise_t[inner], share_t, heads),
            depth_offset_j=total(self._depth_offset_t[inner] * share_t) - coefficient_jp[:, 0],
            n_targets_j=total(view.properties.usable_t[inner].astype(np.int64)),
        )

    def coefficients(self, targets: np.ndarray, coefficient_tp: np.ndarray) -> np.ndarray:
        """Return the model's coefficients of single targets, given those of their rows."""
        return coefficient_tp + self._centre(targets)

    def _centre(self, targets: np.ndarray) -> np.ndarray:
        """Return the centre of the coefficients' prior. The bias has none without a saved model, and stays put."""
        centre_tp = np.zeros_like(self._view.params.coefficient_tp[targets])
        saved = self._view.properties.saved
        if saved is None:
            centre_tp[:, 0] = self._view.params.coefficient_tp[targets, 0]
        else:
            centre_tp[:, : saved.coefficient_tp.shape[1]] = saved.coefficient_tp[targets]
        return centre_tp

    def _prior(self, worth_j: np.ndarray, distance_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision and the degrees of the mean loadings' prior, given how far the targets' differ."""
        n_factors = len(self._typical.own_kk)
        added_j = np.minimum(DEGREES_PER_TARGET * (worth_j - 1), MAX_DEGREES - LOADING_DEGREES)
        own_scale_j = distance_j * worth_j / ((worth_j - 1) * n_factors).clip(1e-3)
        degrees_j = LOADING_DEGREES + added_j
        scale_j = ((LOADING_DEGREES + added_j * own_scale_j) / degrees_j).clip(1, MAX_SCALE)
        precision_jpp = np.zeros((len(worth_j), n_factors + 1, n_factors + 1))
        precision_jpp[:, 1:, 1:] = np.linalg.inv(self._typical.covariance_of_mean(worth_j) * scale_j[:, None, None])
        return precision_jpp, degrees_j


def _variance_of_mean(variance_t: np.ndarray, share_t: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return the variance of each stretch's weighted mean, where neighbours have part of their noise in common."""
    independent_j = np.add.reduceat(variance_t * share_t**2, heads)
    shared_j = np.add.reduceat(variance_t * share_t, heads)
    return ((1 - SHARED_NOISE) * independent_j + SHARED_NOISE * shared_j).astype(F32)
