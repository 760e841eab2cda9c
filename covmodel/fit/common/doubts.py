"""When the best explanation of a stretch is not good enough to state."""

import math

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import to_host
from covmodel.core.rows import row_sums
from covmodel.data.no_calls import Reason
from covmodel.fit.common.copy_priors import PRIOR_NORMAL_ALLELES, UNSURE
from covmodel.fit.common.design import Design
from covmodel.fit.common.explanations import MAX_WHOLE_LEAK, Explanations
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES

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


def site_doubts(summed: Summed, found: Explanations, design: Design) -> np.ndarray:
    """Return for each stretch the reason why no sample can be called there, or Reason.NONE."""
    n_doubted_j = to_host(row_sums((found.gap_js < MIN_GAP) * summed.trains_js))
    doubted_share_j = n_doubted_j / to_host(row_sums(summed.trains_js)).clip(1)
    common = np.flatnonzero(found.is_common_j)
    follows_batches_j = np.zeros(len(doubted_share_j), bool)
    follows_batches_j[common] = to_host(_follows_batches(summed[common], found[common], design))
    reasons = {
        Reason.BATCH_EFFECT: follows_batches_j,
        Reason.NO_WHOLE_COPIES: found.is_common_j & (found.leak_j > MAX_WHOLE_LEAK),
        Reason.UNCLEAR_BASELINE: (doubted_share_j >= MIN_UNCLEAR_SHARE) | _may_be_a_paralogue(summed, found),
    }
    return np.select(list(reasons.values()), list(reasons), Reason.NONE).astype(np.int8)


def doubted_samples(summed: Summed, found: Explanations, is_loose_s: Array) -> Array:
    """Tell, for each stretch, which samples another explanation gives another copy number, and fits about as well."""
    is_normal_js = found.copies_js == summed.ploidy_js
    # An event over part of the stretch gives a depth between two copy numbers. The HMM has judged that one better.
    has_own_event_js = is_normal_js & ~is_loose_s & (abs(summed.copies_js - summed.ploidy_js) > MIN_OWN_EVENT)
    is_usual_event_js = (found.copies_js != UNSURE) & ~is_normal_js & (found.copies_js <= summed.ploidy_js + 1)
    is_close_js = (found.gap_js < MIN_GAP) | (is_normal_js & (found.gap_js < MIN_NORMAL_GAP))
    is_close_js |= is_loose_s & ~is_usual_event_js & (found.gap_js < MIN_LOOSE_GAP)
    return is_close_js & ~has_own_event_js & (summed.counts_js >= 0)


def _may_be_a_paralogue(summed: Summed, found: Explanations) -> np.ndarray:
    """Tell where a common gain may as well be a commoner loss of one of two copies in the reference genome.

    Both give the same depths. The reference is one haplotype, so it has the extra copy as often as anyone does.
    """
    alleles_j = to_host(row_sums(summed.ploidy_js * summed.trains_js))
    gain_j = found.gain_j * alleles_j / (alleles_j + PRIOR_NORMAL_ALLELES)
    return gain_j > MAX_CLEAR_GAIN


def _follows_batches(summed: Summed, found: Explanations, design: Design) -> Array:
    """Tell where the carriers are the samples of some batches, as the factors show those."""
    xp = design.xp
    n_training = design.n_training
    copies_c1 = xp.arange(N_STATES, dtype=F32)[:, None]
    change_js = (found.chance_jcs * (copies_c1 - summed.ploidy_js[:, None])).sum(axis=1) * summed.trains_js
    n_carriers_j = (xp.abs(change_js) > 0.5).sum(axis=1)
    basis_sn = design.basis_sn
    leverage_s = xp.minimum((basis_sn**2).sum(axis=1), 0.99)
    left_out_js = (change_js - change_js @ basis_sn @ basis_sn.T) / (1 - leverage_s)
    centred_js = change_js - change_js.sum(axis=1, keepdims=True) / n_training
    explained_j = 1 - left_out_js**2 @ design.trains_s / xp.maximum(centred_js**2 @ design.trains_s, 1e-9 * n_training)
    least_j = MIN_LONG_BATCH_SHARE - (MIN_LONG_BATCH_SHARE - MIN_LONE_BATCH_SHARE) / xp.maximum(summed.n_targets_j, 1)
    least_j = xp.maximum(least_j, 1 - math.exp(-2 * MIN_BATCH_EVIDENCE / n_training))
    # A factor may have learned a true site, if that is long. Batches do not make three whole genotypes over one.
    size_jc = row_sums(found.chance_jcs * summed.trains_js[:, None])
    is_plainly_true_j = (summed.n_targets_j >= MIN_LONG_TARGETS) & ((size_jc > MIN_GENOTYPE_SAMPLES).sum(axis=1) >= 3)
    follows_j = ~is_plainly_true_j & (explained_j > least_j)
    # Against a saved model, the whole cohort is one batch. No true site gives nearly everyone the same CNV.
    is_everyone_j = size_jc[:, 1:].max(axis=1) >= MIN_EVERYONE_SHARE * n_training
    is_everyone_j &= n_carriers_j >= MIN_EVERYONE_SHARE * n_training
    return (follows_j | is_everyone_j) & (n_carriers_j >= MIN_BATCH_CARRIERS)
