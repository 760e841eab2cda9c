"""Compares whole explanations of a stretch.

EM changes one cell at a time, so it stays with the first explanation that it finds. That may take a CNV for a factor
or for noise, or give a site the wrong baseline. Here each summed stretch is fitted from many starts. The best
explanation is kept, and the others tell how sure it is.

The cells stay on their device. Only a few numbers for each attempt come to the host, which chooses among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, Array, changes
from covmodel.core.device import array_module, is_on_gpu, to_host
from covmodel.core.rows import Rows, row_sums
from covmodel.fit.common.copy_priors import (
    FAMILY,
    RARE,
    CopyPriors,
    Hypotheses,
    Posterior,
    likely_copies,
    posterior_of,
)
from covmodel.fit.common.design import Design
from covmodel.fit.common.likelihoods import ROOT_OFFSET, Expected, Observed, densities, levels
from covmodel.fit.common.mixture import Mixture, improve
from covmodel.fit.common.starts import START_NOISE, STARTS, Start, first_mixtures
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES

ROUNDS = 7  # tuned for speed
# Tuned for speed: after this many rounds, an attempt is dropped if it lies too many nats behind the best.
FIRST_ROUNDS = 3
MAX_BEHIND = 12.0
MAX_BEHIND_PER_SAMPLE = 0.1
GUIDED_ROUNDS = 3  # in which the noise of a mixture is held low, and the plain start may explain all as noise
START_FREQUENCY = F32(0.15)
# The degrees of freedom of the prior of a stretch's depth. By judgement: many targets are far shallower than most.
DEPTH_DEGREES = 3
# By judgement: true events move the depth by 75% of a copy or more. Less means that other places' reads count here.
MAX_WHOLE_LEAK = F32(0.3)
MIN_LEAKY_FREQUENCY = 0.15  # by judgement: of the alleles that are not normal
PLAIN_CHANCE = 0.8  # by judgement: an explanation gives a sample a copy number if its chance is over this
# Attempts with this many cells are kept at a time, which bounds the memory. A GPU climbs with all of them at once, and
# a CPU with a tile of them. Both are tuned for speed.
BATCH_CELLS = 2_000_000
TILE_CELLS = 100_000


@dataclass(frozen=True)
class Explanations(Rows):
    """The best explanation of each stretch. The arrays over samples are on the device."""

    score_j: np.ndarray  # the log marginal likelihood, but for a constant of the stretch
    advantage_j: np.ndarray  # over the explanation that the fit had, without a common CNV
    copies_js: Array  # or UNSURE
    chance_jcs: Array  # of each copy number. What is missing from 1 is the chance of some other event.
    leak_j: np.ndarray
    loss_j: np.ndarray  # allele frequencies, or 0 if rare events explain the stretch better
    gain_j: np.ndarray
    gap_js: Array  # in nats, to the best explanation that disagrees on loss, gain or neither

    @property
    def is_common_j(self) -> np.ndarray:
        """Whether each stretch is best explained by a common CNV."""
        return self.loss_j + self.gain_j > 0


@dataclass(frozen=True)
class _Attempts(Rows):
    """Explanations on their way from a start. Axis a lists them, by stretch, and each stretch's plain one first."""

    stretch_a: np.ndarray
    is_plain_a: np.ndarray  # whether it may have no common CNV
    mixture: Mixture
    loss_a: Array
    gain_a: Array
    score_a: Array = None
    pattern_a: Array = None  # attempts with different copy numbers all but surely differ in this
    n_odd_a: Array = None  # the training samples that it does not plainly give the normal copy number

    def __len__(self) -> int:
        return len(self.stretch_a)


@dataclass(frozen=True)
class _Finished(Rows):
    """Attempts after their last round, each under the prior of the copy numbers that suits it best."""

    stretch_a: np.ndarray
    is_plain_a: np.ndarray
    score_a: np.ndarray
    leak_a: np.ndarray
    loss_a: np.ndarray
    gain_a: np.ndarray
    chance_acs: Array
    direction_as: Array  # -1 for a sample with a loss, 1 for a gain, 0 for neither, and NaN if the attempt is unsure


class Explainer:
    """Fits and scores explanations, given the samples' parameters."""

    def __init__(self, design: Design, priors: CopyPriors, depth_spread: float) -> None:
        self._design = design
        self._priors = priors
        self._depth_spread = depth_spread

    def best(self, summed: Summed, starts: tuple[Start, ...] = STARTS) -> Explanations:
        """Return the best explanation of each stretch that the starts lead to."""
        batches = self._slices(len(summed.noise_j), BATCH_CELLS // len(starts))
        return Explanations.join([self._best(summed[batch], starts) for batch in batches])

    def given_copies(self, summed: Summed, chance_jcs: Array, leak_j: np.ndarray) -> tuple[Mixture, np.ndarray]:
        """Return each stretch's parameters and score, if its samples' copy numbers are known from a neighbour."""
        parts = [self._given_copies(summed[tile], chance_jcs[tile], leak_j[tile]) for tile in self._tiles(len(leak_j))]
        mixtures, scores = zip(*parts, strict=True)
        return Mixture.join(mixtures), np.concatenate(scores)

    def plain_scores(self, summed: Summed) -> np.ndarray:
        """Return the score of each stretch's explanation without a common CNV, from the fit's own loadings."""
        return np.concatenate([self._plain_scores(summed[tile]) for tile in self._tiles(len(summed.noise_j))])

    def _plain_scores(self, summed: Summed) -> np.ndarray:
        observed = Observed.of(summed, self._design)
        mixture = self._climb(self._attempts(summed, STARTS[:1]), observed, range(ROUNDS))[0].mixture
        rare_js = self._priors.under_rare_events(observed, densities(observed, mixture.fitted(observed, self._design)))
        return to_host(observed.log_likelihood(rare_js + observed.other_js) - self._cost(observed, mixture))

    def _given_copies(self, summed: Summed, chance_jcs: Array, leak_j: np.ndarray) -> tuple[Mixture, np.ndarray]:
        design = self._design
        xp = design.xp
        observed = Observed.of(summed, design)
        chance_cjs = xp.ascontiguousarray(chance_jcs.swapaxes(0, 1))
        leak_j = xp.asarray(leak_j, F32)
        level_js = xp.einsum("cjs,cj->js", chance_cjs, levels(leak_j, xp.arange(N_STATES, dtype=F32)[:, None]))
        predicted_j = row_sums(summed.exposure_js * level_js * summed.trains_js)
        coefficient_jp = xp.zeros_like(summed.coefficient_jp)
        coefficient_jp[:, 0] = xp.log((row_sums(summed.counts_js * summed.trains_js) + 1) / (predicted_j + 1))
        # A wide noise lets the loadings move far in the first round.
        mixture = Mixture.start(coefficient_jp, summed.noise_j + F32(0.05), leak_j)
        for _ in range(ROUNDS // 2 + 1):
            mixture = improve(observed, mixture, mixture.fitted(observed, design), chance_cjs, design)

        density_cjs = densities(observed, mixture.fitted(observed, design))
        mixed_js = xp.einsum("cjs,cjs->js", density_cjs, chance_cjs)
        mixed_js += self._priors.under_rare_events(observed, density_cjs) * xp.maximum(1 - chance_cjs.sum(axis=0), 0)
        score_j = observed.log_likelihood(mixed_js + observed.other_js) - self._cost(observed, mixture)
        return mixture, to_host(score_j)

    def _best(self, summed: Summed, starts: tuple[Start, ...]) -> Explanations:
        observed = Observed.of(summed, self._design)
        attempts = self._attempts(summed, starts)
        attempts = _Attempts.join([self._begin(attempts[tile], observed) for tile in self._tiles(len(attempts))])
        attempts = attempts[self._promising(attempts)]
        finished = _Finished.join([self._finish(attempts[tile], observed) for tile in self._tiles(len(attempts))])
        return self._choose(finished, observed)

    def _attempts(self, summed: Summed, starts: tuple[Start, ...]) -> _Attempts:
        stretch_a, start_a = np.divmod(np.arange(len(summed.noise_j) * len(starts)), len(starts))
        frequency_a = self._design.xp.asarray(START_FREQUENCY * (start_a > 0), F32)
        return _Attempts(
            stretch_a=stretch_a,
            is_plain_a=start_a == 0,
            mixture=first_mixtures(summed, starts, self._design),
            loss_a=frequency_a,
            gain_a=frequency_a,
        )

    def _begin(self, attempts: _Attempts, stretches: Observed) -> _Attempts:
        """Return the attempts after their first rounds, with their scores and patterns."""
        xp = self._design.xp
        observed = stretches[attempts.stretch_a]
        attempts, posterior = self._climb(attempts, observed, range(FIRST_ROUNDS))
        fitted = attempts.mixture.fitted(observed, self._design)
        score_ha = self._hypotheses(observed, attempts.mixture, fitted, posterior).score_hj
        most_as = posterior.chance_cjs.max(axis=0)
        likeliest_as = likely_copies(posterior.chance_cjs, 0.999 * most_as)
        is_odd_as = (likeliest_as != observed.ploidy_js) | (most_as <= PLAIN_CHANCE)
        irregular_s = xp.sqrt(xp.arange(self._design.n_samples) + np.pi)
        return replace(
            attempts,
            score_a=xp.where(xp.asarray(attempts.is_plain_a), score_ha[RARE], score_ha.max(axis=0)),
            # A product could round equal rows differently.
            pattern_a=(likeliest_as * irregular_s).sum(axis=1),
            n_odd_a=row_sums(is_odd_as * observed.trains_js),
        )

    def _promising(self, attempts: _Attempts) -> np.ndarray:
        """Tell which attempts to go on with: the plain ones, and those near the lead that repeat no better one.

        An attempt that was free to find CNVs, and has found none, repeats the plain one.
        """
        marks = [attempts.score_a, attempts.pattern_a, attempts.n_odd_a]
        score_a, pattern_a, n_odd_a = to_host(self._design.xp.stack(marks))
        stretch_a = attempts.stretch_a
        best_j = np.maximum.reduceat(score_a, np.flatnonzero(attempts.is_plain_a))
        most_behind = MAX_BEHIND + MAX_BEHIND_PER_SAMPLE * self._design.n_samples
        order = np.lexsort((-score_a, attempts.is_plain_a, pattern_a, stretch_a))
        is_first_a = np.zeros(len(order), bool)
        is_first_a[order] = changes(stretch_a[order], pattern_a[order])
        return attempts.is_plain_a | (is_first_a & (n_odd_a > 0) & (score_a > best_j[stretch_a] - most_behind))

    def _finish(self, attempts: _Attempts, stretches: Observed) -> _Finished:
        """Take the last rounds. A copy of each plain attempt is then judged under all the priors, like the others."""
        xp = self._design.xp
        observed = stretches[attempts.stretch_a]
        attempts, posterior = self._climb(attempts, observed, range(FIRST_ROUNDS, ROUNDS))
        mixture = attempts.mixture
        fitted = mixture.fitted(observed, self._design)
        hypotheses = self._hypotheses(observed, mixture, fitted, posterior)
        density_cas = densities(observed, mixture.predicted(fitted))
        score_ha, loss_ha, gain_ha = to_host(xp.stack([hypotheses.score_hj, hypotheses.loss_hj, hypotheses.gain_hj]))

        # Axis n lists the outcomes. A copy that suits the same prior as its plain attempt would add nothing.
        best_a = score_ha.argmax(axis=0)
        plain = np.flatnonzero(attempts.is_plain_a)
        free = np.flatnonzero(~attempts.is_plain_a | (best_a != RARE))
        attempt_n = np.r_[plain, free]
        chosen_n = np.r_[np.full(len(plain), RARE), best_a[free]]
        on_device_n = xp.asarray(attempt_n)
        observed = observed[attempt_n]
        chance_cns = _chances(observed, density_cas.take(on_device_n, axis=1), hypotheses, on_device_n, chosen_n)
        leak_n = mixture.leak_j[on_device_n]
        return _Finished(
            stretch_a=attempts.stretch_a[attempt_n],
            is_plain_a=np.arange(len(attempt_n)) < len(plain),
            score_a=score_ha[chosen_n, attempt_n],
            leak_a=to_host(leak_n),
            loss_a=loss_ha[chosen_n, attempt_n],
            gain_a=gain_ha[chosen_n, attempt_n],
            chance_acs=chance_cns.swapaxes(0, 1),
            direction_as=_directions(observed, chance_cns, fitted.mean_js[on_device_n], leak_n),
        )

    def _choose(self, finished: _Finished, stretches: Observed) -> Explanations:
        """Return the best attempt of each stretch, and its lead over those that disagree."""
        xp = self._design.xp
        # Axis r lists the ranks of a stretch's attempts. A stretch with fewer than others repeats its last.
        order = np.lexsort((~finished.is_plain_a, -finished.score_a, finished.stretch_a))
        n_attempts_j = np.bincount(finished.stretch_a)
        rank_jr = np.minimum(np.arange(n_attempts_j.max()), n_attempts_j[:, None] - 1)
        attempt_jr = order[(np.cumsum(n_attempts_j) - n_attempts_j)[:, None] + rank_jr]
        best = finished[attempt_jr[:, 0]]
        behind_jr = best.score_a[:, None] - finished.score_a[attempt_jr]

        differs_jrs = xp.abs(finished.direction_as[xp.asarray(attempt_jr)] - best.direction_as[:, None]) > 0
        # Whether a lone sample has a rare event is for the HMM to say. It sees each target, and the sample's waves.
        is_rare_jr = (finished.loss_a + finished.gain_a == 0)[attempt_jr]
        is_lone_jr = row_sums(differs_jrs * stretches.trains_js[:, None]) <= 1
        is_no_rival_jr = is_lone_jr & xp.asarray(is_rare_jr & is_rare_jr[:, :1])
        gap_jr = xp.where(is_no_rival_jr, F32(np.inf), xp.asarray(behind_jr, F32))
        return Explanations(
            score_j=best.score_a,
            advantage_j=best.score_a - finished.score_a[finished.is_plain_a],
            copies_js=likely_copies(best.chance_acs.swapaxes(0, 1), PLAIN_CHANCE),
            chance_jcs=best.chance_acs,
            leak_j=best.leak_a,
            loss_j=best.loss_a,
            gain_j=best.gain_a,
            gap_js=xp.where(differs_jrs, gap_jr[:, :, None], F32(np.inf)).min(axis=1),
        )

    def _climb(self, attempts: _Attempts, observed: Observed, rounds: range) -> tuple[_Attempts, Posterior]:
        """Return the attempts after some rounds of EM, and the posterior of the last round."""
        xp = self._design.xp
        is_plain_a = xp.asarray(attempts.is_plain_a)
        most_noise_a = xp.where(is_plain_a, F32(np.inf), observed.noise_j + F32(START_NOISE))
        mixture = attempts.mixture
        loss_a = attempts.loss_a
        gain_a = attempts.gain_a
        for number in rounds:
            is_guided = number < GUIDED_ROUNDS
            fitted = mixture.fitted(observed, self._design)
            predicted = mixture.predicted(fitted)
            # Dropouts apart, the plain attempt first gets the chance to explain everything as noise.
            table_ica = self._priors.tables(loss_a, gain_a)
            posterior = posterior_of(observed, densities(observed, predicted), table_ica, is_plain_a & is_guided)
            mixture = improve(observed, mixture, fitted if number else predicted, posterior.chance_cjs, self._design)
            mixture = replace(
                mixture,
                noise_j=xp.minimum(mixture.noise_j, most_noise_a) if is_guided else mixture.noise_j,
                leak_j=xp.where(is_plain_a, xp.minimum(mixture.leak_j, MAX_WHOLE_LEAK), mixture.leak_j),
            )
            loss_a = posterior.loss_j * ~is_plain_a
            gain_a = posterior.gain_j * ~is_plain_a
        return replace(attempts, mixture=mixture, loss_a=loss_a, gain_a=gain_a), posterior

    def _hypotheses(self, observed: Observed, mixture: Mixture, fitted: Expected, posterior: Posterior) -> Hypotheses:
        """Return the priors of the copy numbers that each attempt may have, with its whole score under each."""
        hypotheses = self._priors.hypotheses(observed, posterior, densities(observed, fitted))
        # Only many carriers can show that reads leak. A few may each have a partial event.
        is_frequent_ha = hypotheses.loss_hj + hypotheses.gain_hj >= MIN_LEAKY_FREQUENCY
        is_possible_ha = is_frequent_ha | (mixture.leak_j <= MAX_WHOLE_LEAK)
        score_ha = hypotheses.score_hj - self._cost(observed, mixture)
        return replace(hypotheses, score_hj=self._design.xp.where(is_possible_ha, score_ha, -np.inf))

    def _cost(self, observed: Observed, mixture: Mixture) -> Array:
        """Return the cost of the parameters, and of the depth. In a genome that tells two copies from one."""
        deviate_j = (observed.depth_offset_j + mixture.coefficient_jp[:, 0]) / self._depth_spread
        return mixture.cost_j + (DEPTH_DEGREES + 1) / 2 * self._design.xp.log(1 + deviate_j**2 / DEPTH_DEGREES)

    def _tiles(self, n_rows: int) -> Iterator[slice]:
        return self._slices(n_rows, BATCH_CELLS if is_on_gpu(self._design.design_sp) else TILE_CELLS)

    def _slices(self, n_rows: int, cells: int) -> Iterator[slice]:
        """Yield slices of the rows that have about this many cells, or else one row."""
        n_slices = min(n_rows, 1 + n_rows * self._design.n_samples // cells)
        return (slice(n_rows * i // n_slices, n_rows * (i + 1) // n_slices) for i in range(n_slices))


def _chances(
    observed: Observed, density_cns: Array, hypotheses: Hypotheses, attempt_n: Array, chosen_n: np.ndarray
) -> Array:
    """Return the chances of the copy numbers in some attempts, each under one of its hypotheses."""
    xp = array_module(density_cns)
    chosen_n = xp.asarray(chosen_n)
    shared_cns = hypotheses.is_shared_cjs.take(attempt_n, axis=1) * density_cns
    shared_ns = shared_cns.sum(axis=0)
    table_icn = hypotheses.table_ichj[:, :, chosen_n, attempt_n]
    chance_cns = posterior_of(observed, density_cns, table_icn, xp.zeros(len(chosen_n), bool)).chance_cjs
    shares_event_ns = (shared_ns > 0) & (chosen_n == FAMILY)[:, None]
    return xp.where(shares_event_ns, shared_cns / (shared_ns + observed.other_js), chance_cns)


def _directions(observed: Observed, chance_cns: Array, mean_ns: Array, leak_n: Array) -> Array:
    """Return the `direction_as` of some attempts, given their means at two copies."""
    xp = array_module(mean_ns)
    normal_ns = (chance_cns * (observed.ploidy_js == xp.arange(N_STATES, dtype=np.uint8)[:, None, None])).sum(axis=0)
    expected_ns = mean_ns * levels(leak_n[:, None], observed.ploidy_js.astype(F32))
    sign_ns = xp.sign(observed.root_js * observed.root_js**2 - ROOT_OFFSET - expected_ns)
    return xp.where(normal_ns >= PLAIN_CHANCE, F32(0), xp.where(normal_ns <= 1 - PLAIN_CHANCE, sign_ns, F32(np.nan)))
