"""Learns a group's shares and totals from samples whose genotypes are unknown.

The commonest total need not be the normal one, so the cohort's median cannot give the reads of one copy. EM starts
from the shares alone: two thirds of the reads in one of two members mean two copies and one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.genome.paralogs import Group
from covmodel.paralogs.chain import Chain, Scales
from covmodel.paralogs.genotypes import cohort_log_likelihood, genotypes, prior_of
from covmodel.paralogs.observed import Observed
from covmodel.paralogs.shares import MAX_LEARNING_SAMPLES, Shares, learn_shares, nothing_learned
from covmodel.paralogs.totals import NO_KNOWLEDGE, Predicted, Totals, fit_totals

# By judgement: fewer samples may be one family, whose members all have one copy of each gene.
MIN_BASELINE_SAMPLES = 5
EM_ROUNDS = 4  # tuned for speed: the genotypes hardly change after the second
# Other baselines than EM's are tried: those that would take a common total for its neighbour, its double or its half.
LOG_SCALES = np.log([1, 2, 1 / 2, 3 / 2, 2 / 3, 4 / 3, 3 / 4, 5 / 4, 4 / 5])
MIN_SCALE_CHANCE = 1e-4  # tuned for speed: a baseline with less is dropped


@dataclass(frozen=True)
class Learned:
    """What samples have shown of a group. A model keeps it."""

    group: Group
    is_of_targets: bool  # whether the reads were those of the table of counts, and not the group's own
    shares_j2n: np.ndarray  # the log likelihood on the grids of covmodel.paralogs.shares
    scales_h: np.ndarray  # the log likelihood of LOG_SCALES
    totals: Totals

    @classmethod
    def nothing(cls, group: Group, is_of_targets: bool, prior: Totals) -> Self:
        """Return what is known before any sample."""
        return cls(
            group=group,
            is_of_targets=is_of_targets,
            shares_j2n=nothing_learned(group),
            scales_h=np.zeros(len(LOG_SCALES)),
            totals=prior,
        )

    def as_prior(self, first: Totals, kept: float) -> Self:
        """Return what an update starts from, which forgets all but the share `kept`."""
        totals = self.totals.as_prior(first, kept)
        return replace(self, shares_j2n=kept * self.shares_j2n, scales_h=kept * self.scales_h, totals=totals)

    @property
    def has_baseline(self) -> bool:
        """Whether enough samples have shown the reads of one copy."""
        return self.totals.n_samples >= MIN_BASELINE_SAMPLES

    def chain(self, scales: Scales | None = None) -> Chain:
        """Return the model of the reads, with these baselines or else with all that are likely."""
        if scales is None:
            chance_h = np.exp(self.scales_h - self.scales_h.max())
            is_kept_h = (chance_h > MIN_SCALE_CHANCE) & self.has_baseline
            is_kept_h[0] = True
            scales = Scales(log_h=LOG_SCALES[is_kept_h], chance_h=chance_h[is_kept_h] / chance_h[is_kept_h].sum())
        shares = Shares(self.group, self.shares_j2n)
        return Chain(group=self.group, shares=shares, shared_noise=self.totals.shared, scales=scales)

    def predict(self, observed: Observed) -> Predicted:
        """Return the predictions for samples that were not learned from."""
        return self.trusted(self.totals.predict(observed))

    def trusted(self, predicted: Predicted) -> Predicted:
        """Return some predictions, which say nothing unless there is a baseline."""
        if self.has_baseline:
            return predicted
        return replace(predicted, variance_sj=np.full(predicted.variance_sj.shape, NO_KNOWLEDGE))


def learn(before: Learned, observed: Observed) -> tuple[Learned, Predicted]:
    """Learn from one or more samples. Return the outcome, and for each sample what the others predict."""
    prior = replace(before, shares_j2n=before.shares_j2n + learn_shares(before.group, observed))
    learned, predicted = _run_em(prior, observed, prior.predict(observed))
    scales_h = before.scales_h + _score_scales(learned, observed, predicted)
    if (best := scales_h.argmax()) and not before.has_baseline:
        moved = replace(predicted, log_reads_sj=predicted.log_reads_sj + LOG_SCALES[best])
        learned, predicted = _run_em(prior, observed, moved)
        scales_h = _score_scales(learned, observed, predicted)
    return replace(learned, scales_h=scales_h), predicted


def _run_em(prior: Learned, observed: Observed, predicted: Predicted) -> tuple[Learned, Predicted]:
    """Take turns at the samples' likeliest totals, and at the regressions given those."""
    total_g = genotypes(len(prior.group.genes)).sum(axis=1)
    learned = prior
    for _ in range(EM_ROUNDS):
        chain = learned.chain(Scales.one())
        chance_sjg = chain.posterior(observed, predicted).chance_sjg
        best_sj1 = chance_sjg.argmax(axis=2)[:, :, None]
        copies_sj = np.take_along_axis(chain.total_copies_sjg(observed), best_sj1, axis=2)[:, :, 0]
        trust_sj = (chance_sjg * (total_g == total_g[best_sj1])).sum(axis=2)
        totals, predicted = fit_totals(prior.totals, observed, copies_sj, trust_sj)
        learned = replace(prior, totals=totals)
        predicted = learned.trusted(predicted)
    return learned, predicted


def _score_scales(learned: Learned, observed: Observed, predicted: Predicted) -> np.ndarray:
    """Return the cohort's log likelihood under each of LOG_SCALES, by its genotypes at one part."""
    observed = observed[:MAX_LEARNING_SAMPLES]
    predicted = predicted[:MAX_LEARNING_SAMPLES]
    group = learned.group
    part = group.part_i[len(group.part_i) // 2] if group.differences else len(group.parts) // 2
    posteriors = [learned.chain(Scales.one(log)).posterior(observed, predicted) for log in LOG_SCALES]
    support_shg = np.stack([each.chance_sjg[:, part] / each.prior_sjg[:, part] for each in posteriors], axis=1)
    log_h = np.array([each.log_likelihood_s.sum() for each in posteriors])
    log_h += cohort_log_likelihood(support_shg, prior_of(group, observed.ploidy_sm))
    return log_h - log_h.max()
