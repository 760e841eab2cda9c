"""The chances of each sample's copies of X, given its level there.

    level_s = log(copies_s / 2) + offset + loadings . factors_s + Student-t noise

A saved model knows the offset and the loadings. A cohort must learn them together with the copies, and that has
several optima: a bias can stand in for sex, and a cohort of one sex may be of either. So whole explanations are
compared, with the loadings integrated out, and a sample's chances are averaged over them.

The axis c lists 1 to 4 copies. `expected_s` has the copies that Y or a declaration suggests, or 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.survey.masks import Masks
from covmodel.survey.x_levels import GeneBias, XRatios, ratios_in_cohort

COPIES = np.arange(1, 5)  # the HMM keeps one state for a gain
LOG_RATIO_C1 = np.log(COPIES / 2)[:, None]
RARE_CHANCES = (1e-3, 1e-5)  # of three and of four copies: about those at birth
SURPRISE_CHANCE = 0.002  # of a swapped sample, or of XXY in a sample with Y, which are about as frequent

# The rest are by judgement.
DEGREES = 8  # of the noise
LEAST_SD = 0.02  # of a level; depth is never quite proportional to copies
# A level's variance is that of one autosomal gene times the first, plus the second over the number of loci.
# It does not shrink to nothing, since a panel's genes on X may share a bias.
SHARED_VARIANCE = 0.5
OWN_VARIANCE = 1.5
NOISE_PRIOR_SAMPLES = 3  # how many samples that expectation of the noise is worth
# The depth of two Xs against the autosomes' is off by this much in any assay, and by that much more in each locus.
ASSAY_OFFSET_SD = 0.15
LOCUS_OFFSET_SD = 0.4
# But a design may give X any depth, with a standard deviation of 1: all of it at once, or each locus by itself.
ANY_OFFSET_CHANCE = 0.002
ANY_LOCUS_OFFSET_CHANCE = 0.4
# About one sample in 50 has a level that fits no copies. So one odd sample does not tell the sex of all the others.
STRAY_DENSITY = 0.03
SEX_BY_BATCH_COST = 5  # in nats, for a cohort whose batches each have one sex
LEAST_SEX_SHARE = 0.02  # in such a batch
LEAST_EXPLANATION_CHANCE = 0.01  # for an explanation to set the ploidies of the fit
ROUNDS = 20
SOFT_ROUNDS = 12  # after these each sample takes its likeliest copies, since a blend of two fits neither


@dataclass(frozen=True)
class XCopies:
    """What the counts and the expectations say of X."""

    chance_cs: np.ndarray
    copies_s: np.ndarray  # the likeliest within one explanation, so that they fit the samples' depths together


@dataclass(frozen=True)
class XInCohort:
    """X, in samples that are compared with one another."""

    ratios: XRatios
    bias: GeneBias
    good_s: np.ndarray

    @classmethod
    def of(cls, x_ts: np.ndarray, x_locus_t: np.ndarray, autosomal_ts: np.ndarray, masks: Masks) -> Self | None:
        """Take the relative depths of some targets on X and of some autosomal genes. Return None if X has no reads."""
        bias = GeneBias.of(autosomal_ts, masks.good_s, masks.typical_count)
        ratios = ratios_in_cohort(x_ts, x_locus_t, masks.good_s, masks.typical_count, bias)
        return None if ratios is None else cls(ratios=ratios, bias=bias, good_s=masks.good_s)

    def count(self, expected_s: np.ndarray) -> XCopies:
        """Climb from several starts, and weigh the explanations that they lead to."""
        levels = _Levels(self, expected_s)
        distinct = {}
        for explanation in sorted(map(levels.explain, levels.starts()), key=lambda each: each.score):
            distinct[explanation.copies_s[levels.fits_s].tobytes()] = explanation
        explanations = list(distinct.values())
        score_j = np.array([each.score for each in explanations])
        chance_j = np.exp(score_j - np.logaddexp.reduce(score_j))

        # Where it is open, two copies are taken for normal. One would leave no state for a deletion of one in two.
        plausible = [explanations[j] for j in np.flatnonzero(chance_j >= LEAST_EXPLANATION_CHANCE)]
        chosen = max(plausible, key=lambda each: (each.copies_s == 2).sum())
        chance_cs = np.einsum("j,jcs->cs", chance_j, [each.chance_cs for each in explanations])
        return XCopies(chance_cs=chance_cs, copies_s=chosen.copies_s)


@dataclass(frozen=True)
class XAgainstModel:
    """X, in samples that are each compared with a saved model."""

    ratios: XRatios
    variance_s: np.ndarray

    def count(self, expected_s: np.ndarray) -> XCopies:
        """Return each sample's chances, which do not depend on the other samples."""
        error_cs = self.ratios.levels() - LOG_RATIO_C1
        chance_cs = _prior(expected_s, 0.5) * _density(error_cs, self.variance_s + LEAST_SD**2)
        return XCopies(chance_cs=chance_cs / chance_cs.sum(axis=0), copies_s=COPIES[chance_cs.argmax(axis=0)])


@dataclass(frozen=True)
class _Explanation(XCopies):
    """One optimum of all samples' copies."""

    score: float  # its log posterior chance, up to a constant


@dataclass(frozen=True)
class _Regression:
    """A Bayesian regression over the samples."""

    offset: float
    fitted_s: np.ndarray
    predicted_s: np.ndarray  # from the other samples
    uncertainty_s: np.ndarray  # the variance of that
    cost: float  # what integrating the coefficients out takes from the log likelihood, up to a constant


class _Levels:
    """The levels of a cohort, and the priors under which they are explained."""

    def __init__(self, x: XInCohort, expected_s: np.ndarray) -> None:
        self._level_s = x.ratios.levels().astype(np.float64)
        self._filled_s = np.nan_to_num(self._level_s)
        self._expected_s = expected_s
        self.fits_s = x.good_s & np.isfinite(self._level_s)
        n_loci = len(x.ratios.loci)
        to_gene = SHARED_VARIANCE + OWN_VARIANCE / n_loci
        self._design_sp = np.c_[np.ones(len(expected_s)), x.bias.factor_sk]
        self._variance_p = np.r_[1, to_gene * x.bias.variance_k + 1e-6]
        self._noise_s = to_gene * x.bias.noise_s + 1e-6
        self._offset_variance = ASSAY_OFFSET_SD**2 + LOCUS_OFFSET_SD**2 / n_loci
        self._any_offset_chance = ANY_OFFSET_CHANCE + ANY_LOCUS_OFFSET_CHANCE**n_loci

    def starts(self) -> list[np.ndarray]:
        """Return distinct guesses of the copies: one sex, the expected ones, and splits with and without the bias."""
        level_s = self._filled_s
        starts = [np.full(len(level_s), 1), np.full(len(level_s), 2)]
        starts.append(np.where(self._expected_s > 0, self._expected_s, 2))
        as_one_sex = self._regress(level_s, 1 / (self._noise_s + LEAST_SD**2), self._variance_p)
        for values_s in (level_s, level_s - as_one_sex.fitted_s):
            middle = np.quantile(values_s[self.fits_s], [0.1, 0.9]).mean()
            starts.append(np.where(values_s < middle, 1, 2))
        return list({start.tobytes(): start for start in starts}.values())

    def explain(self, copies_s: np.ndarray) -> _Explanation:
        """Fit the bias and the copies in turns. A sample's copies are judged by the bias that the others show."""
        fits_s = self.fits_s
        chance_cs = (copies_s == COPIES[:, None]).astype(np.float64)
        share_cs = chance_cs  # of a sample's weight: its chances, made smaller where it is an outlier
        scale = 1.0
        for number in range(ROUNDS):
            variance_s = scale * self._noise_s + LEAST_SD**2
            share_s = share_cs.sum(axis=0)
            at_two_s = self._filled_s - (share_cs * LOG_RATIO_C1).sum(axis=0) / share_s
            fit = self._regress(at_two_s, share_s / variance_s, self._variance_p)

            other_men_s = chance_cs[0, fits_s].sum() - chance_cs[0] * fits_s
            prior_cs = _prior(self._expected_s, (other_men_s + 0.5) / (fits_s.sum() - fits_s + 1))
            error_cs = self._level_s - fit.predicted_s - LOG_RATIO_C1
            chance_cs = prior_cs * _density(error_cs, variance_s + fit.uncertainty_s)
            chance_cs /= chance_cs.sum(axis=0)

            square_cs = np.fmax(error_cs**2, 0) / (variance_s + fit.uncertainty_s)
            taken_cs = chance_cs if number < SOFT_ROUNDS else chance_cs == chance_cs.max(axis=0)
            share_cs = taken_cs * (DEGREES + 1) / (DEGREES + square_cs)
            squares = (share_cs * square_cs)[:, fits_s].sum()
            scale = (scale * squares + NOISE_PRIOR_SAMPLES) / (fits_s.sum() + NOISE_PRIOR_SAMPLES)

        density_cs = _density(self._level_s - fit.fitted_s - LOG_RATIO_C1, variance_s)
        by_chance, by_batch = (
            np.log((each_cs * density_cs).sum(axis=0) + STRAY_DENSITY)[fits_s].sum()
            for each_cs in (prior_cs, self._prior_by_batch(chance_cs[0]))
        )
        noise_cost = NOISE_PRIOR_SAMPLES * (np.log(scale) + 1 / scale) / 2
        score = max(by_chance, by_batch - SEX_BY_BATCH_COST) - fit.cost - noise_cost + self._offset_gain(fit.offset)
        return _Explanation(chance_cs=chance_cs, copies_s=COPIES[chance_cs.argmax(axis=0)], score=float(score))

    def _prior_by_batch(self, is_man_s: np.ndarray) -> np.ndarray:
        """Return the prior of the copies if sex follows the factors, as when boys and their mothers are two batches."""
        fit = self._regress(is_man_s, np.full(len(is_man_s), 1 / LEAST_SEX_SHARE), np.ones(len(self._variance_p)))
        return _prior(self._expected_s, fit.predicted_s.clip(LEAST_SEX_SHARE, 1 - LEAST_SEX_SHARE))

    def _offset_gain(self, offset: float) -> float:
        """Return the log of the offset's prior over the wide one that the regression uses."""
        variance = self._offset_variance
        narrow = np.exp(offset**2 / 2 - offset**2 / (2 * variance)) / np.sqrt(variance)
        return float(np.log(self._any_offset_chance + (1 - self._any_offset_chance) * narrow))

    def _regress(self, value_s: np.ndarray, weight_s: np.ndarray, variance_p: np.ndarray) -> _Regression:
        """Regress values on a constant and the factors, whose coefficients have priors of these variances."""
        design_sp = self._design_sp
        weight_s = weight_s * self.fits_s
        precision_pp = (design_sp.T * weight_s) @ design_sp + np.diag(1 / variance_p)
        covariance_pp = np.linalg.inv(precision_pp)
        coefficient_p = covariance_pp @ (design_sp.T @ (weight_s * value_s))
        fitted_s = design_sp @ coefficient_p
        uncertainty_s = (design_sp @ covariance_pp * design_sp).sum(axis=1)
        others_share_s = 1 - weight_s * uncertainty_s
        return _Regression(
            offset=coefficient_p[0],
            fitted_s=fitted_s,
            predicted_s=value_s - (value_s - fitted_s) / others_share_s,
            uncertainty_s=uncertainty_s / others_share_s,
            cost=((coefficient_p**2 / variance_p).sum() + np.linalg.slogdet(precision_pp)[1]) / 2,
        )


def _prior(expected_s: np.ndarray, men_s: np.ndarray | float) -> np.ndarray:
    """Return the chances of the copies before X is seen. `men_s` is that of one copy where none is expected."""
    prior_cs = np.empty((len(COPIES), len(expected_s)))
    prior_cs[0] = np.where(expected_s > 0, SURPRISE_CHANCE, men_s)
    prior_cs[1] = np.where(expected_s > 0, SURPRISE_CHANCE, 1 - men_s)
    prior_cs[2:] = np.array(RARE_CHANCES)[:, None]
    prior_cs[expected_s == COPIES[:, None]] = 1
    return prior_cs


def _density(error_cs: np.ndarray, variance_s: np.ndarray) -> np.ndarray:
    """Return the Student-t density up to a constant. It is the same for all copies where a sample has no level."""
    square_cs = np.fmax(error_cs**2, 0) / variance_s
    return (1 + square_cs / DEGREES) ** (-(DEGREES + 1) / 2) / np.sqrt(variance_s)
