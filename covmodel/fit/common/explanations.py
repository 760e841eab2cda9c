"""Compares whole explanations of a stretch.

EM changes one cell at a time, so it stays with the first explanation that it finds. That may take a CNV for a factor
or for noise, or give a site the wrong baseline. Here each summed stretch is fitted from many starts. The best
explanation is kept, and the others tell how sure it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covmodel.blocks.block import cut
from covmodel.core.arrays import F32, Columns
from covmodel.core.stats import row_quantile
from covmodel.em import packed
from covmodel.em.targets import Regression
from covmodel.fit.common.mixture import (
    Likelihoods,
    Mixture,
    fit_to_copies,
    improve,
    levels,
    likelihoods,
    mean_counts,
    noise_cost,
    with_noise_at_most,
)
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.transitions import copy_priors

COPIES = np.arange(N_STATES, dtype=F32)


class Start(NamedTuple):
    """A first guess: the sample at this quantile of depth has this many of two copies."""

    quantile: float
    copies: int
    kept_loadings: int | None  # how many of the strongest factors keep their fitted loadings, or None for all
    leak: float = 0.0


# The first start has no common CNV. Tuned: each of the others is the only one to find some site of the benchmarks.
STARTS = (
    Start(0.5, 2, None),
    *(Start(0.5, 2, kept) for kept in (0, 2, None)),
    *(
        Start(quantile, copies, kept)
        for quantile, copies in ((0.5, 1), (0.5, 3), (0.9, 2), (0.1, 2))
        for kept in (0, None)
    ),
    Start(0.9, 1, 0, leak=0.15),
    Start(0.9, 2, 0, leak=0.15),
    *(Start(0.5, copies, 0, leak=0.5) for copies in (0, 1, 2)),
)
ROUNDS = 8  # tuned: more change no call in the benchmarks
GUIDED_ROUNDS = 3  # in which the noise of a mixture is held low, and the plain start may explain all as noise
START_FREQUENCY = 0.15
START_NOISE = 0.01
# What it costs, in nats, that a stretch has a common CNV at all. About one in a thousand does, and its frequency is
# fitted. Tuned: a single target costs more, because its odd samples are more often a fault of the assay.
SITE_COST = 6.0
LONE_TARGET_COST = 4.0
LEAST_CARRIER_COST = 2.0  # tuned for speed: stretches that cannot gain this much more are not tried
# By judgement: these are rarer than a site with one kind of allele, in Hardy-Weinberg proportions.
BOTH_ALLELES_COST = 3.0
INBREEDING_COST = 2.0
# By judgement: the allele with one copy is usually the commonest, as if this many had been seen already.
PRIOR_NORMAL_ALLELES = 3
# The degrees of freedom of the prior of a stretch's depth. By judgement: many targets are far shallower than most.
DEPTH_DEGREES = 3
PLAIN_CHANCE = 0.8  # by judgement: an explanation gives a sample a copy number if its chance is at least this
BATCH_CELLS = 4000  # of the stretches that are fitted together. Tuned for speed.


@dataclass(frozen=True)
class Explanations(Columns):
    """The best explanation of each stretch."""

    score_j: np.ndarray  # the log marginal likelihood, but for a constant of the stretch
    advantage_j: np.ndarray  # over the explanation that the fit had, without a common CNV
    is_new_j: np.ndarray  # whether it gives any sample another copy number than that one does
    chance_jcs: np.ndarray  # of each copy number. What is missing from 1 is the chance of some other event.
    leak_j: np.ndarray
    loss_j: np.ndarray  # allele frequencies, or 0 if rare events explain the stretch better
    gain_j: np.ndarray
    gap_js: np.ndarray  # in nats, to the best explanation that gives the sample another copy number

    @property
    def is_common_j(self) -> np.ndarray:
        """Whether each stretch is best explained by a common CNV."""
        return self.loss_j + self.gain_j > 0


class Explainer:
    """Fits and scores explanations, given the samples' parameters."""

    def __init__(self, regression: Regression, rates_c: np.ndarray, tail_s: np.ndarray, depth_spread: float) -> None:
        self._regression = regression
        self._rates_c = rates_c
        self._tail_s = tail_s.astype(F32)
        self._depth_spread = depth_spread

    def best(self, summed: Summed, starts: tuple[Start, ...] = STARTS) -> Explanations:
        """Return the best explanation of each stretch that the starts lead to."""
        size = max(1, BATCH_CELLS * len(STARTS) // len(starts) // len(self._tail_s))
        return Explanations.join(
            [self._best(summed[some], starts) for some in cut(np.arange(len(summed.noise_j)), size)]
        )

    def is_worth_trying(self, summed: Summed) -> np.ndarray:
        """Tell which stretches could gain enough from any explanation, were it to remove all that is odd in them."""
        regression = self._regression
        trains_js = self._trains(summed)
        n_j = trains_js.sum(axis=1).clip(1)
        mean_js = mean_counts(summed, summed.coefficient_jp, regression) * summed.ploidy_js.clip(1) / 2
        variance_js = 1 / mean_js + summed.noise_j[:, None] * regression.samples.noise_s
        square_js = 9 * (np.cbrt(summed.counts_js.clip(0) / mean_js) - 1) ** 2 / variance_js
        excess_j = np.log(((square_js * trains_js).sum(axis=1) / n_j).clip(1))
        precision_jpp = packed.unpack(summed.precision_jq.T)
        distance_j = np.einsum("jp,jpr,jr->j", summed.coefficient_jp, precision_jpp, summed.coefficient_jp)
        n_factors = precision_jpp.shape[1] - 1
        degrees_j = summed.degrees_j + n_factors
        loading_gain_j = degrees_j / 2 * np.log((summed.degrees_j + distance_j) / degrees_j).clip(0)
        return n_j / 2 * excess_j + noise_cost(excess_j) + loading_gain_j > _site_cost(summed) + LEAST_CARRIER_COST

    def given_copies(self, summed: Summed, chance_jcs: np.ndarray, leak_j: np.ndarray) -> tuple[Mixture, np.ndarray]:
        """Return each stretch's parameters and score, if its samples' copy numbers are known from a neighbour."""
        mixture = fit_to_copies(summed, chance_jcs, leak_j, self._regression, self._tail_s, ROUNDS // 2 + 1)
        fitted = likelihoods(summed, mixture, self._regression, self._tail_s, leaves_out=False)
        prior_jcs = chance_jcs + self._rare_prior(summed) * (1 - chance_jcs.sum(axis=1, keepdims=True))
        return mixture, self._log_likelihood(summed, fitted, prior_jcs) - self._cost(summed, mixture)

    def _best(self, stretches: Summed, starts: tuple[Start, ...]) -> Explanations:
        n_stretches = len(stretches.noise_j)
        summed = stretches[np.tile(np.arange(n_stretches), len(starts))]
        mixture = Mixture.join([self._start(stretches, start) for start in starts])
        is_plain_j = np.arange(len(summed.noise_j)) < n_stretches
        mixture, chance_jcs = self._climb(summed, mixture, is_plain_j)
        score_j, chance_jcs, loss_j, gain_j = self._score(summed, mixture, chance_jcs, is_plain_j)

        # Axis i lists the starts.
        score_ij = score_j.reshape(len(starts), n_stretches)
        best_j = score_ij.argmax(axis=0) * n_stretches + np.arange(n_stretches)
        copies_js = np.where(chance_jcs.max(axis=1) >= PLAIN_CHANCE, chance_jcs.argmax(axis=1), -1)
        copies_ijs = copies_js.reshape(len(starts), n_stretches, -1)
        differs_ijs = (copies_ijs != copies_js[best_j]) & (copies_ijs >= 0) & (copies_js[best_j] >= 0)
        behind_ij = score_j[best_j] - score_ij
        return Explanations(
            score_j=score_j[best_j],
            advantage_j=behind_ij[0],
            is_new_j=differs_ijs[0].any(axis=1),
            chance_jcs=chance_jcs[best_j],
            leak_j=mixture.leak_j[best_j],
            loss_j=loss_j[best_j],
            gain_j=gain_j[best_j],
            gap_js=np.where(differs_ijs, behind_ij[:, :, None], np.inf).min(axis=0),
        )

    def _start(self, summed: Summed, start: Start) -> Mixture:
        coefficient_jp = summed.coefficient_jp.copy()
        if start.kept_loadings is not None:
            coefficient_jp[:, 1 + start.kept_loadings :] = 0
        mean_js = mean_counts(summed, coefficient_jp, self._regression) * summed.ploidy_js.clip(1) / 2
        ratio_js = np.where(self._trains(summed) > 0, summed.counts_js / mean_js, np.nan)
        # Samples without a copy say nothing about the baseline.
        has_copy_js = ratio_js > 0.1 * row_quantile(ratio_js, 0.95)[:, None]
        depth_j = row_quantile(np.where(has_copy_js, ratio_js, np.nan), start.quantile)
        leak_j = np.full(len(depth_j), start.leak, F32)
        coefficient_jp[:, 0] += np.log(np.nan_to_num(depth_j, nan=1).clip(1e-3) / levels(leak_j)[:, start.copies])
        return Mixture.start(coefficient_jp, summed.noise_j + START_NOISE, leak_j, len(self._tail_s))

    def _climb(self, summed: Summed, mixture: Mixture, is_plain_j: np.ndarray) -> tuple[Mixture, np.ndarray]:
        """Run EM from each start, and return the parameters with the chances of the copy numbers."""
        regression = self._regression
        is_normal_jcs = summed.ploidy_js[:, None] == COPIES[:, None]
        loss_j = START_FREQUENCY * ~is_plain_j
        gain_j = START_FREQUENCY * ~is_plain_j
        for number in range(ROUNDS):
            predicted = likelihoods(summed, mixture, regression, self._tail_s, leaves_out=True)
            prior_jcs = copy_priors(summed.ploidy_js, loss_j, gain_j, self._rates_c)
            chance_jcs = _posterior(predicted, prior_jcs)
            if number < GUIDED_ROUNDS:
                # Dropouts apart, the plain start first gets the chance to explain everything as noise.
                chance_jcs[is_plain_j, 1:] = is_normal_jcs[is_plain_j, 1:] * (1 - chance_jcs[is_plain_j, :1])
            loss_j, gain_j = self._frequencies(summed, chance_jcs)
            loss_j[is_plain_j] = 0
            gain_j[is_plain_j] = 0
            fitted = likelihoods(summed, mixture, regression, self._tail_s, leaves_out=False) if number else predicted
            mixture = improve(summed, mixture, fitted, chance_jcs, regression)
            if number < GUIDED_ROUNDS:
                mixture = with_noise_at_most(mixture, np.where(is_plain_j, np.inf, summed.noise_j + START_NOISE))
        return mixture, chance_jcs

    def _score(
        self, summed: Summed, mixture: Mixture, chance_jcs: np.ndarray, is_plain_j: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each explanation's score under the prior that suits it best, with that prior's chances and alleles."""
        fitted = likelihoods(summed, mixture, self._regression, self._tail_s, leaves_out=False)
        loss_j, gain_j = self._frequencies(summed, chance_jcs)
        none_j = np.zeros_like(loss_j)
        site_cost_j = np.where(is_plain_j, np.inf, _site_cost(summed))
        inbreeding_j = self._inbreeding(summed, chance_jcs, loss_j)
        options = (
            (none_j, none_j, none_j, 0.0),
            (loss_j, none_j, none_j, site_cost_j),
            (none_j, gain_j, none_j, site_cost_j),
            (loss_j, gain_j, none_j, site_cost_j + BOTH_ALLELES_COST),
            (loss_j, none_j, inbreeding_j, site_cost_j + INBREEDING_COST),
        )
        priors = []
        scores = []
        for own_loss_j, own_gain_j, own_inbreeding_j, cost_j in options:
            prior_jcs = self._site_prior(summed, own_loss_j, own_gain_j, own_inbreeding_j)
            frequency_cost_j = -PRIOR_NORMAL_ALLELES * np.log((1 - own_loss_j - own_gain_j).clip(0.01))
            priors.append(prior_jcs)
            scores.append(self._log_likelihood(summed, fitted, prior_jcs) - cost_j - frequency_cost_j)
        chosen = np.argmax(scores, axis=0), np.arange(len(loss_j))
        predicted = likelihoods(summed, mixture, self._regression, self._tail_s, leaves_out=True)
        return (
            np.array(scores)[chosen] - self._cost(summed, mixture),
            _posterior(predicted, np.array(priors)[chosen]),
            np.array([option[0] for option in options])[chosen],
            np.array([option[1] for option in options])[chosen],
        )

    def _trains(self, summed: Summed) -> np.ndarray:
        return (summed.counts_js >= 0) * self._regression.samples.trains_s

    def _frequencies(self, summed: Summed, chance_jcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the frequencies of the alleles with no copy and with two."""
        trains_js = self._trains(summed)
        change_jcs = COPIES[:, None] - summed.ploidy_js[:, None]
        weighted_jcs = chance_jcs * trains_js[:, None]
        alleles_j = (summed.ploidy_js * trains_js).sum(axis=1).clip(1)
        loss_j = ((weighted_jcs * (-change_jcs).clip(0)).sum(axis=(1, 2)) / alleles_j).clip(0, 0.99)
        gain_j = (weighted_jcs * change_jcs.clip(0)).sum(axis=(1, 2)) / alleles_j
        return loss_j, np.minimum(gain_j, 0.99 - loss_j)

    def _inbreeding(self, summed: Summed, chance_jcs: np.ndarray, loss_j: np.ndarray) -> np.ndarray:
        """Return the share of the heterozygotes that are missing, as with inbreeding or a variant under a primer."""
        diploid_js = self._trains(summed) * (summed.ploidy_js == 2)
        expected_j = 2 * loss_j * (1 - loss_j) * diploid_js.sum(axis=1)
        return (1 - ((chance_jcs[:, 1] * diploid_js).sum(axis=1) + 0.5) / (expected_j + 0.5)).clip(0)

    def _rare_prior(self, summed: Summed) -> np.ndarray:
        none_j = np.zeros(len(summed.noise_j))
        return copy_priors(summed.ploidy_js, none_j, none_j, self._rates_c)

    def _site_prior(
        self, summed: Summed, loss_j: np.ndarray, gain_j: np.ndarray, inbreeding_j: np.ndarray
    ) -> np.ndarray:
        prior_jcs = copy_priors(summed.ploidy_js, loss_j, gain_j, self._rates_c)
        moved_js = prior_jcs[:, 1] * (summed.ploidy_js == 2) * inbreeding_j[:, None].astype(F32)
        prior_jcs[:, :3] += moved_js[:, None] * np.array([[0.5], [-1], [0.5]], F32)
        return prior_jcs

    def _log_likelihood(self, summed: Summed, fitted: Likelihoods, prior_jcs: np.ndarray) -> np.ndarray:
        density_js = (fitted.density_jcs * prior_jcs).sum(axis=1) + fitted.other_js
        return (np.log(density_js) * self._trains(summed)).sum(axis=1, dtype=np.float64)

    def _cost(self, summed: Summed, mixture: Mixture) -> np.ndarray:
        """Return the cost of the parameters, and of the depth. In a genome that tells two copies from one."""
        deviate_j = (summed.depth_offset_j + mixture.coefficient_jp[:, 0]) / self._depth_spread
        return mixture.cost_j + (DEPTH_DEGREES + 1) / 2 * np.log1p(deviate_j**2 / DEPTH_DEGREES)


def _site_cost(summed: Summed) -> np.ndarray:
    return SITE_COST + LONE_TARGET_COST / summed.n_targets_j.clip(1) ** 2


def _posterior(predicted: Likelihoods, prior_jcs: np.ndarray) -> np.ndarray:
    joint_jcs = predicted.density_jcs * prior_jcs
    return joint_jcs / (joint_jcs.sum(axis=1) + predicted.other_js)[:, None]
