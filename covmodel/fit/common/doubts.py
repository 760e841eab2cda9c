"""When the best explanation of a stretch is not good enough to state."""

import numpy as np

from covmodel.data.no_calls import Reason
from covmodel.em.targets import Regression
from covmodel.fit.common.copy_priors import COPIES, PRIOR_NORMAL_ALLELES
from covmodel.fit.common.explanations import MAX_WHOLE_LEAK, UNSURE, Explanations
from covmodel.fit.common.summing import Summed

# The least gaps, in nats, over any explanation that disagrees on loss, gain or neither. All are by judgement.
# A CNV needs odds of 30 to 1. That is more than a PASS call's, because the explanations' priors are rough.
# A normal copy number needs more again, since the rarity of CNVs favours it before any count is seen.
# In a loose group it must not rest on that rarity at all. Nor must a gain of several copies, which is what the one
# member without a deletion looks like.
MIN_GAP = 3.4
MIN_NORMAL_GAP = 6.0
MIN_LOOSE_GAP = 10.0
MIN_OWN_EVENT = 0.2  # by judgement: copies gained or lost, as a mean over the stretch
MIN_UNCLEAR_SHARE = 0.3  # by judgement: where this share of the samples is in doubt, the baseline itself is
# Tuned. The reference has the extra copy as often as a gain's frequency, and about half of such pairs mix their reads.
# So at this frequency, the chance of the other explanation passes that of a wrong PASS call.
MAX_CLEAR_GAIN = 0.16
# A site follows the batches if the other samples' factors predict this share of the variance of its copy numbers.
# Tuned: a true deletion follows the batches a little too, where they differ in ancestry. A batch often shifts a single
# target, and seldom shifts several alike, so one target needs a smaller share than a long site.
MIN_LONE_BATCH_SHARE = 0.2
MIN_LONG_BATCH_SHARE = 0.8
MIN_BATCH_EVIDENCE = 6.0  # in nats. By judgement: few samples follow the factors by chance.
MIN_LONG_TARGETS = 3  # by judgement
MIN_GENOTYPE_SAMPLES = 2.5  # by judgement: three samples make a cluster
MIN_EVERYONE_SHARE = 0.85  # by judgement: at most half are heterozygous at a true site
MIN_BATCH_CARRIERS = 8  # by judgement: fewer may be a family, which is both a batch and a set of carriers


def site_doubts(summed: Summed, found: Explanations, regression: Regression) -> np.ndarray:
    """Return for each stretch the reason why no sample can be called there, or Reason.NONE."""
    doubted_share_j = ((found.gap_js < MIN_GAP) * summed.trains_js).sum(axis=1) / summed.trains_js.sum(axis=1).clip(1)
    reasons = {
        Reason.BATCH_EFFECT: found.is_common_j & _follows_batches(summed, found, regression),
        Reason.NO_WHOLE_COPIES: found.is_common_j & (found.leak_j > MAX_WHOLE_LEAK),
        Reason.UNCLEAR_BASELINE: (doubted_share_j >= MIN_UNCLEAR_SHARE) | _may_be_a_paralogue(summed, found),
    }
    return np.select(list(reasons.values()), list(reasons), Reason.NONE).astype(np.int8)


def doubted_samples(summed: Summed, found: Explanations, is_loose_s: np.ndarray) -> np.ndarray:
    """Tell, for each stretch, which samples another explanation gives another copy number, and fits about as well."""
    is_normal_js = found.copies_js == summed.ploidy_js
    # An event over part of the stretch gives a depth between two copy numbers. The HMM has judged that one better.
    has_own_event_js = is_normal_js & ~is_loose_s & (np.abs(summed.copies_js - summed.ploidy_js) > MIN_OWN_EVENT)
    is_usual_event_js = (found.copies_js != UNSURE) & ~is_normal_js & (found.copies_js <= summed.ploidy_js + 1)
    least_js = np.select([is_loose_s & ~is_usual_event_js, is_normal_js], [MIN_LOOSE_GAP, MIN_NORMAL_GAP], MIN_GAP)
    return (found.gap_js < least_js) & ~has_own_event_js & (summed.counts_js >= 0)


def _may_be_a_paralogue(summed: Summed, found: Explanations) -> np.ndarray:
    """Tell where a common gain may as well be a commoner loss of one of two copies in the reference genome.

    Both give the same depths. The reference is one haplotype, so it has the extra copy as often as anyone does.
    """
    alleles_j = (summed.ploidy_js * summed.trains_js).sum(axis=1)
    gain_j = found.gain_j * alleles_j / (alleles_j + PRIOR_NORMAL_ALLELES)
    return gain_j > MAX_CLEAR_GAIN


def _follows_batches(summed: Summed, found: Explanations, regression: Regression) -> np.ndarray:
    """Tell where the carriers are the samples of some batches, as the factors show those."""
    change_js = (found.chance_jcs * (COPIES[:, None] - summed.ploidy_js[:, None])).sum(axis=1) * summed.trains_js
    is_carrier_js = np.abs(change_js) > 0.5
    training = np.flatnonzero(regression.samples.trains_s)
    change_sj = change_js[:, training].T.astype(np.float64)
    basis_sp = np.linalg.qr(regression.design_sp[training].astype(np.float64))[0]
    leverage_s = (basis_sp**2).sum(axis=1).clip(0, 0.99)
    left_out_sj = (change_sj - basis_sp @ (basis_sp.T @ change_sj)) / (1 - leverage_s[:, None])
    explained_j = 1 - (left_out_sj**2).mean(axis=0) / change_sj.var(axis=0).clip(1e-9)
    least_j = MIN_LONG_BATCH_SHARE - (MIN_LONG_BATCH_SHARE - MIN_LONE_BATCH_SHARE) / summed.n_targets_j.clip(1)
    least_j = np.maximum(least_j, 1 - np.exp(-2 * MIN_BATCH_EVIDENCE / len(training)))
    # A factor may have learned a true site, if that is long. Batches do not make three whole genotypes over one.
    size_jc = np.einsum("jcs,js->jc", found.chance_jcs, summed.trains_js)
    is_plainly_true_j = (summed.n_targets_j >= MIN_LONG_TARGETS) & ((size_jc > MIN_GENOTYPE_SAMPLES).sum(axis=1) >= 3)
    follows_j = ~is_plainly_true_j & (explained_j > least_j)
    # Against a saved model, the whole cohort is one batch. No true site gives nearly everyone the same CNV.
    is_everyone_j = size_jc[:, 1:].max(axis=1) >= MIN_EVERYONE_SHARE * len(training)
    is_everyone_j &= is_carrier_js.sum(axis=1) >= MIN_EVERYONE_SHARE * len(training)
    return (follows_j | is_everyone_j) & (is_carrier_js.sum(axis=1) >= MIN_BATCH_CARRIERS)
