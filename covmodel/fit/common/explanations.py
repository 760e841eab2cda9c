"""Compares whole explanations of a stretch.

EM changes one cell at a time, so it stays with the first explanation that it finds. That may take a CNV for a factor
or for noise, or give a site the wrong baseline. Here each summed stretch is fitted from many starts. The best
explanation is kept, and the others tell how sure it is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covmodel.blocks.block import cut
from covmodel.core.arrays import F32, Columns, changes
from covmodel.core.stats import row_quantile
from covmodel.em.targets import Regression
from covmodel.fit.common.copy_priors import COPIES, CopyPrior, CopyPriors, allele_frequencies
from covmodel.fit.common.mixture import (
    Likelihoods,
    Mixture,
    fit_to_copies,
    improve,
    levels,
    likelihoods,
    mean_counts,
)
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.transitions import copy_priors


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
PLAIN_START = STARTS[:1]
SAME_BASELINE_STARTS = STARTS[:4]  # enough where only the factors look odd
ROUNDS = 7  # tuned for speed
# Tuned for speed: after this many rounds, an attempt is dropped if it lies too many nats behind the best.
FIRST_ROUNDS = 3
MAX_BEHIND = 12.0
MAX_BEHIND_PER_SAMPLE = 0.1
UNSURE = -1
GUIDED_ROUNDS = 3  # in which the noise of a mixture is held low, and the plain start may explain all as noise
START_FREQUENCY = 0.15
START_NOISE = 0.01
# The degrees of freedom of the prior of a stretch's depth. By judgement: many targets are far shallower than most.
DEPTH_DEGREES = 3
# By judgement: true events move the depth by 75% of a copy or more. Less means that other places' reads count here.
MAX_WHOLE_LEAK = F32(0.3)
MIN_LEAKY_FREQUENCY = 0.15  # by judgement: of the alleles that are not normal
PLAIN_CHANCE = 0.8  # by judgement: an explanation gives a sample a copy number if its chance is at least this
BATCH_CELLS = 4000  # of the stretches that are fitted together. Tuned for speed.


@dataclass(frozen=True)
class Explanations(Columns):
    """The best explanation of each stretch."""

    score_j: np.ndarray  # the log marginal likelihood, but for a constant of the stretch
    advantage_j: np.ndarray  # over the explanation that the fit had, without a common CNV
    copies_js: np.ndarray  # or UNSURE
    chance_jcs: np.ndarray  # of each copy number. What is missing from 1 is the chance of some other event.
    leak_j: np.ndarray
    loss_j: np.ndarray  # allele frequencies, or 0 if rare events explain the stretch better
    gain_j: np.ndarray
    gap_js: np.ndarray  # in nats, to the best explanation that disagrees on loss, gain or neither

    @property
    def is_common_j(self) -> np.ndarray:
        """Whether each stretch is best explained by a common CNV."""
        return self.loss_j + self.gain_j > 0


@dataclass(frozen=True)
class _Attempts(Columns):
    """Explanations on their way from a start. Axis a lists them."""

    stretch_a: np.ndarray
    is_plain_a: np.ndarray  # whether it may have no common CNV
    mixture: Mixture
    chance_acs: np.ndarray
    loss_a: np.ndarray
    gain_a: np.ndarray

    def with_plain_ones_freed(self) -> "_Attempts":
        """Return the attempts and a copy of each plain one, whose rare events may be judged as a common CNV."""
        plain = self[self.is_plain_a]
        both = self.join([self, replace(plain, is_plain_a=~plain.is_plain_a)])
        return both[np.argsort(both.stretch_a, kind="stable")]

    @property
    def copies_as(self) -> np.ndarray:
        """Each sample's copy number, or UNSURE."""
        return np.where(self.chance_acs.max(axis=1) >= PLAIN_CHANCE, self.chance_acs.argmax(axis=1), UNSURE)


class Explainer:
    """Fits and scores explanations, given the samples' parameters."""

    def __init__(self, regression: Regression, rates_c: np.ndarray, tail_s: np.ndarray, depth_spread: float) -> None:
        self._regression = regression
        self._rates_c = rates_c
        self._tail_s = tail_s.astype(F32)
        self._depth_spread = depth_spread
        # The least change of the others' log means, as coefficients, that raises each sample's by 1.
        design_sp = regression.design_sp
        solved_sp = design_sp @ np.linalg.pinv(regression.training_design_ps @ design_sp, hermitian=True)
        self._pull_sp = solved_sp / np.vecdot(solved_sp, design_sp).clip(1e-6)[:, None]
        self._priors = CopyPriors(regression, rates_c)

    def best(self, summed: Summed, starts: tuple[Start, ...] = STARTS) -> Explanations:
        """Return the best explanation of each stretch that the starts lead to."""
        size = max(1, BATCH_CELLS * len(STARTS) // len(starts) // len(self._tail_s))
        return Explanations.join(
            [self._best(summed[some], starts) for some in cut(np.arange(len(summed.noise_j)), size)]
        )

    def given_copies(self, summed: Summed, chance_jcs: np.ndarray, leak_j: np.ndarray) -> tuple[Mixture, np.ndarray]:
        """Return each stretch's parameters and score, if its samples' copy numbers are known from a neighbour."""
        mixture = fit_to_copies(summed, chance_jcs, leak_j, self._regression, self._tail_s, ROUNDS // 2 + 1)
        fitted = likelihoods(summed, mixture, self._regression, self._tail_s, leaves_out=False)
        prior_jcs = chance_jcs + self._priors.rare(summed).chance_jcs * (1 - chance_jcs.sum(axis=1, keepdims=True))
        return mixture, self._log_likelihood(summed, fitted, prior_jcs) - self._cost(summed, mixture)

    def _best(self, stretches: Summed, starts: tuple[Start, ...]) -> Explanations:
        attempts = self._attempts(stretches, starts)
        if len(starts) > 1:
            attempts = self._climb(attempts, stretches, range(FIRST_ROUNDS))
            attempts = attempts[self._promising(attempts, stretches)]
            attempts = self._climb(attempts, stretches, range(FIRST_ROUNDS, ROUNDS)).with_plain_ones_freed()
        else:
            attempts = self._climb(attempts, stretches, range(ROUNDS))
        attempts, score_a = self._scored(attempts, stretches)

        # The attempts are in the order of their stretches, and each stretch's plain one is its first.
        stretch_a = attempts.stretch_a
        plain_j = np.flatnonzero(attempts.is_plain_a)
        best_j = np.lexsort((-score_a, stretch_a))[plain_j]
        direction_as = self._directions(attempts, stretches[stretch_a])
        differs_as = np.abs(direction_as - direction_as[best_j[stretch_a]]) > 0
        behind_a = score_a[best_j[stretch_a]] - score_a
        # Whether a lone sample has a rare event is for the HMM to say. It sees each target, and the sample's waves.
        is_rare_a = attempts.loss_a + attempts.gain_a == 0
        is_lone_a = (differs_as * stretches.trains_js[stretch_a]).sum(axis=1) <= 1
        differs_as[is_lone_a & is_rare_a & is_rare_a[best_j[stretch_a]]] = False
        return Explanations(
            score_j=score_a[best_j],
            advantage_j=behind_a[plain_j],
            copies_js=attempts[best_j].copies_as,
            chance_jcs=attempts.chance_acs[best_j],
            leak_j=attempts.mixture.leak_j[best_j],
            loss_j=attempts.loss_a[best_j],
            gain_j=attempts.gain_a[best_j],
            gap_js=np.minimum.reduceat(np.where(differs_as, behind_a[:, None], np.inf), plain_j),
        )

    def _directions(self, attempts: _Attempts, summed: Summed) -> np.ndarray:
        """Return -1 for a sample with a loss, 1 for a gain, 0 for neither, and NaN if the attempt is unsure."""
        normal_as = (attempts.chance_acs * (summed.ploidy_js[:, None] == COPIES[:, None])).sum(axis=1)
        mixture = attempts.mixture
        level_as = np.take_along_axis(levels(mixture.leak_j), summed.ploidy_js.astype(np.int64), axis=1)
        excess_as = summed.counts_js - mean_counts(summed, mixture.coefficient_jp, self._regression) * level_as
        return np.select([normal_as >= PLAIN_CHANCE, normal_as <= 1 - PLAIN_CHANCE], [0, np.sign(excess_as)], np.nan)

    def _attempts(self, stretches: Summed, starts: tuple[Start, ...]) -> _Attempts:
        n_stretches = len(stretches.noise_j)
        stretch_a, start_a = np.divmod(np.arange(n_stretches * len(starts)), len(starts))
        mixture = Mixture.join([self._start(stretches, start) for start in starts])
        return _Attempts(
            stretch_a=stretch_a,
            is_plain_a=start_a == 0,
            mixture=mixture[start_a * n_stretches + stretch_a],
            chance_acs=np.zeros((len(start_a), N_STATES, len(self._tail_s)), F32),
            loss_a=START_FREQUENCY * (start_a > 0),
            gain_a=START_FREQUENCY * (start_a > 0),
        )

    def _start(self, summed: Summed, start: Start) -> Mixture:
        coefficient_jp = summed.coefficient_jp.copy()
        if start.kept_loadings is not None:
            coefficient_jp[:, 1 + start.kept_loadings :] = 0
        if start.reverses:
            shift_js = np.log(summed.copies_js.clip(0.5) / summed.ploidy_js.clip(1))
            shift_js *= summed.trains_js * (summed.copies_js > 0.5)
            sample_j = np.abs(shift_js).argmax(axis=1)
            coefficient_jp += shift_js[np.arange(len(sample_j)), sample_j, None] * self._pull_sp[sample_j]
        mean_js = mean_counts(summed, coefficient_jp, self._regression) * summed.ploidy_js.clip(1) / 2
        ratio_js = np.where(summed.trains_js > 0, summed.counts_js / mean_js, np.nan)
        # Samples without a copy say nothing about the baseline.
        has_copy_js = ratio_js > 0.1 * row_quantile(ratio_js, 0.95)[:, None]
        depth_j = row_quantile(np.where(has_copy_js, ratio_js, np.nan), start.quantile)
        leak_j = np.full(len(depth_j), start.leak, F32)
        coefficient_jp[:, 0] += np.log(np.nan_to_num(depth_j, nan=1).clip(1e-3) / levels(leak_j)[:, start.copies])
        return Mixture.start(coefficient_jp, summed.noise_j + START_NOISE / 2, leak_j, len(self._tail_s))

    def _climb(self, attempts: _Attempts, stretches: Summed, rounds: range) -> _Attempts:
        """Return the attempts after some rounds of EM."""
        regression = self._regression
        summed = stretches[attempts.stretch_a]
        is_plain_a = attempts.is_plain_a
        is_normal_acs = summed.ploidy_js[is_plain_a, None] == COPIES[1:, None]
        for number in rounds:
            mixture = attempts.mixture
            predicted = likelihoods(summed, mixture, regression, self._tail_s, leaves_out=True)
            prior_acs = copy_priors(summed.ploidy_js, attempts.loss_a, attempts.gain_a, self._rates_c)
            chance_acs = _posterior(predicted, prior_acs)
            if number < GUIDED_ROUNDS:
                # Dropouts apart, the plain attempt first gets the chance to explain everything as noise.
                chance_acs[is_plain_a, 1:] = is_normal_acs * (1 - chance_acs[is_plain_a, :1])
            fitted = likelihoods(summed, mixture, regression, self._tail_s, leaves_out=False) if number else predicted
            mixture = improve(summed, mixture, fitted, chance_acs, regression, is_last=number == rounds[-1])
            if number < GUIDED_ROUNDS:
                held_a = np.minimum(mixture.noise_j, summed.noise_j + F32(START_NOISE))
                mixture = replace(mixture, noise_j=np.where(is_plain_a, mixture.noise_j, held_a))
            held_a = np.minimum(mixture.leak_j, MAX_WHOLE_LEAK)
            mixture = replace(mixture, leak_j=np.where(is_plain_a, held_a, mixture.leak_j))
            loss_a, gain_a = allele_frequencies(summed, chance_acs)
            attempts = replace(
                attempts,
                mixture=mixture,
                chance_acs=chance_acs,
                loss_a=loss_a * ~is_plain_a,
                gain_a=gain_a * ~is_plain_a,
            )
        return attempts

    def _promising(self, attempts: _Attempts, stretches: Summed) -> np.ndarray:
        """Tell which attempts to go on with: the plain ones, and those near the lead that repeat no better one."""
        _, score_a = self._scored(attempts, stretches)
        stretch_a = attempts.stretch_a
        best_j = np.maximum.reduceat(score_a, np.flatnonzero(attempts.is_plain_a))
        n_samples = len(self._tail_s)
        most_behind = MAX_BEHIND + MAX_BEHIND_PER_SAMPLE * n_samples
        # Attempts with different copy numbers all but surely differ in a sum with irregular weights.
        pattern_a = attempts.chance_acs.argmax(axis=1) @ np.sqrt(np.arange(n_samples) + np.pi)
        order = np.lexsort((-score_a, attempts.is_plain_a, pattern_a, stretch_a))
        is_first_a = np.zeros(len(order), bool)
        is_first_a[order] = changes(stretch_a[order], pattern_a[order])
        return attempts.is_plain_a | (is_first_a & (score_a > best_j[stretch_a] - most_behind))

    def _scored(self, attempts: _Attempts, stretches: Summed) -> tuple[_Attempts, np.ndarray]:
        """Return the attempts under the prior of the copy numbers that suits each best, and their scores."""
        summed = stretches[attempts.stretch_a]
        fitted = likelihoods(summed, attempts.mixture, self._regression, self._tail_s, leaves_out=False)
        rare = self._priors.rare(summed)
        family = self._priors.family(summed, attempts.chance_acs)
        priors = [rare, family, *self._priors.common(summed, attempts.chance_acs)]

        # Axis i lists the priors. Only many carriers can show that reads leak. A few may each have a partial event.
        score_ia = np.array([self._log_likelihood(summed, fitted, prior.chance_jcs) - prior.cost_j for prior in priors])
        is_frequent_ia = np.array([prior.loss_j + prior.gain_j >= MIN_LEAKY_FREQUENCY for prior in priors])
        score_ia[~is_frequent_ia & (attempts.mixture.leak_j > MAX_WHOLE_LEAK)] = -np.inf
        score_ia[1:, attempts.is_plain_a] = -np.inf
        n_attempts = len(attempts.stretch_a)
        chosen = CopyPrior.join(priors)[score_ia.argmax(axis=0) * n_attempts + np.arange(n_attempts)]
        predicted = likelihoods(summed, attempts.mixture, self._regression, self._tail_s, leaves_out=True)
        attempts = replace(
            attempts, chance_acs=_posterior(predicted, chosen.chance_jcs), loss_a=chosen.loss_j, gain_a=chosen.gain_j
        )
        return attempts, score_ia.max(axis=0) - self._cost(summed, attempts.mixture)

    def _log_likelihood(self, summed: Summed, fitted: Likelihoods, prior_jcs: np.ndarray) -> np.ndarray:
        density_js = np.einsum("jcs,jcs->js", fitted.density_jcs, prior_jcs) + fitted.other_js
        return (np.log(density_js) * summed.trains_js).sum(axis=1, dtype=np.float64)

    def _cost(self, summed: Summed, mixture: Mixture) -> np.ndarray:
        """Return the cost of the parameters, and of the depth. In a genome that tells two copies from one."""
        deviate_j = (summed.depth_offset_j + mixture.coefficient_jp[:, 0]) / self._depth_spread
        return mixture.cost_j + (DEPTH_DEGREES + 1) / 2 * np.log1p(deviate_j**2 / DEPTH_DEGREES)


def _posterior(predicted: Likelihoods, prior_jcs: np.ndarray) -> np.ndarray:
    joint_jcs = predicted.density_jcs * prior_jcs
    return joint_jcs / (np.einsum("jcs->js", joint_jcs) + predicted.other_js)[:, None]
