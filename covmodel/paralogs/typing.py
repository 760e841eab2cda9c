"""The copy numbers that the reads show, in each part and in each whole gene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.segments import PHRED
from covmodel.paralogs.chain import Chain, Posterior
from covmodel.paralogs.genotypes import genotypes
from covmodel.paralogs.observed import Observed
from covmodel.paralogs.totals import Predicted

MAX_QUALITY = 99.0  # the usual cap of a genotype's quality in a VCF
# All are in nats, and by judgement. The prior alone would call nearly everybody normal, so that the reads must prefer
# a copy number by the first of these to any loss. A loss of just one part is ruled out by the second.
MIN_SUPPORT = 2.0
MIN_OWN_SUPPORT = 3.0
MAX_OWN_MISFIT = 4.0  # a part whose own reads prefer another genotype by more is not called by its neighbours' reads
MAX_SHARE_VARIANCE = 0.15**2  # by judgement: a less sure share does not tell one copy of four from two


@dataclass(frozen=True)
class Typed(Columns):
    """The copy number of each member in each part."""

    cn_sjm: np.ndarray  # the likeliest
    quality_sjm: np.ndarray  # against another
    abnormal_sjm: np.ndarray  # the quality against the ploidy
    is_known_sjm: np.ndarray  # whether it can be stated
    is_converted_sj: np.ndarray  # whether only the shares differ from those of most parts
    rules_out_loss_sjm: np.ndarray  # whether the part's own reads would have shown one copy less
    copies_sjm: np.ndarray  # as they were measured, or NaN
    variance_sjm: np.ndarray  # of half of that, at two copies
    expected_sj: np.ndarray  # the reads of two copies
    whole_cn_sm: np.ndarray  # these three are the same for each gene as a whole
    whole_quality_sm: np.ndarray
    is_whole_known_sm: np.ndarray


class _Verdicts(NamedTuple):
    """The first fields of `Typed`, as the posterior alone gives them."""

    cn_sjm: np.ndarray
    quality_sjm: np.ndarray
    abnormal_sjm: np.ndarray
    is_known_sjm: np.ndarray


def type_samples(chain: Chain, observed: Observed, predicted: Predicted, has_baseline: bool) -> Typed:
    """Return the copy numbers of one or more samples."""
    posterior = chain.posterior(observed, predicted)
    copies_gm = genotypes(len(chain.group.genes))
    cn_sjm, quality_sjm, abnormal_sjm, is_known_sjm = _verdicts(posterior.chance_sjg, posterior.prior_sjg, observed)
    whole = _verdicts(posterior.whole_chance_sg[:, None], posterior.whole_prior_sg[:, None], observed)

    own_misfit_sj = posterior.own_log_sjg.max(axis=2) - _at_best(posterior.own_log_sjg, posterior.chance_sjg)
    is_doubted_sj = own_misfit_sj > MAX_OWN_MISFIT
    if chain.group.is_smn:
        is_converted_sj = np.zeros(cn_sjm.shape[:2], bool)
        is_doubted_sj |= ~cn_sjm.any(axis=2)  # nobody lives without both genes, so the assay has failed
        is_whole_known_sm = whole.is_known_sjm[:, 0] & ~is_doubted_sj[:, chain.group.part_i[0], None]
    else:
        is_converted_sj = (cn_sjm != whole.cn_sjm).any(axis=2) & (cn_sjm.sum(axis=2) == whole.cn_sjm.sum(axis=2))
        is_whole_known_sm = whole.is_known_sjm[:, 0]
        # The CNV of a whole gene is called even if no part alone would show it.
        is_in_cnv_sjm = whole.is_known_sjm & (cn_sjm == whole.cn_sjm) & (cn_sjm != observed.ploidy_sm[:, None])
        is_known_sjm = is_known_sjm | is_in_cnv_sjm
        abnormal_sjm = np.maximum(abnormal_sjm, whole.abnormal_sjm * is_in_cnv_sjm)

    copies_sjm, variance_sjm, expected_sj = _measure(chain, observed, predicted, cn_sjm, has_baseline)
    return Typed(
        cn_sjm=cn_sjm.astype(np.int8),
        quality_sjm=quality_sjm,
        abnormal_sjm=abnormal_sjm,
        is_known_sjm=is_known_sjm & ~(is_doubted_sj | is_converted_sj)[:, :, None],
        is_converted_sj=is_converted_sj,
        rules_out_loss_sjm=_lead_over_one_less(posterior, copies_gm) >= MIN_OWN_SUPPORT,
        copies_sjm=copies_sjm,
        variance_sjm=variance_sjm,
        expected_sj=expected_sj,
        whole_cn_sm=whole.cn_sjm[:, 0].astype(np.int8),
        whole_quality_sm=whole.quality_sjm[:, 0],
        is_whole_known_sm=is_whole_known_sm,
    )


def _verdicts(chance_sjg: np.ndarray, prior_sjg: np.ndarray, observed: Observed) -> _Verdicts:
    copies_gm = genotypes(observed.ploidy_sm.shape[1])
    chance_sjmc = np.tensordot(chance_sjg, copies_gm[:, :, None] == np.arange(N_STATES), axes=1)
    cn_sjm = chance_sjmc.argmax(axis=3)
    ploidy_sjm = np.broadcast_to(observed.ploidy_sm[:, None], cn_sjm.shape)
    quality_sjm = _phred(1 - chance_sjmc.max(axis=3))

    support_sjg = np.log(chance_sjg.clip(1e-300) / prior_sjg)
    is_loss_sjgm = copies_gm < np.minimum(cn_sjm, ploidy_sjm)[:, :, None]
    for_loss_sjm = np.where(is_loss_sjgm, support_sjg[..., None], -np.inf).max(axis=2)
    is_supported_sjm = _at_best(support_sjg, chance_sjg)[:, :, None] - for_loss_sjm >= MIN_SUPPORT
    is_counted_s11 = np.any(observed.is_counted_sj[:, :, None], axis=1, keepdims=True)
    return _Verdicts(
        cn_sjm=cn_sjm,
        quality_sjm=quality_sjm,
        abnormal_sjm=_phred(np.take_along_axis(chance_sjmc, ploidy_sjm[..., None].astype(int), axis=3)[..., 0]),
        is_known_sjm=(quality_sjm >= PASS_QUALITY) & is_supported_sjm & is_counted_s11,
    )


def _phred(chance: np.ndarray) -> np.ndarray:
    return np.minimum(-PHRED * np.log(chance.clip(1e-30, 1)), MAX_QUALITY).astype(np.float32)


def _at_best(values_sjg: np.ndarray, chance_sjg: np.ndarray) -> np.ndarray:
    """Return the values of the likeliest genotypes."""
    return np.take_along_axis(values_sjg, chance_sjg.argmax(axis=2)[:, :, None], axis=2)[:, :, 0]


def _lead_over_one_less(posterior: Posterior, copies_gm: np.ndarray) -> np.ndarray:
    """Return how far each part's own reads prefer the likeliest genotype to the same with one copy less of a member."""
    best_sj = posterior.chance_sjg.argmax(axis=2)
    step_m = N_STATES ** np.arange(copies_gm.shape[1])[::-1]
    less_sjm = np.take_along_axis(posterior.own_log_sjg, (best_sj[:, :, None] - step_m).clip(0), axis=2)
    at_best_sj1 = _at_best(posterior.own_log_sjg, posterior.chance_sjg)[:, :, None]
    return np.where(copies_gm[best_sj] > 0, at_best_sj1 - less_sjm, np.inf)


def _measure(
    chain: Chain, observed: Observed, predicted: Predicted, cn_sjm: np.ndarray, has_baseline: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields `copies_sjm`, `variance_sjm` and `expected_sj`.

    A member has its share of the total where the reads tell that, and else what the others' copy numbers leave.
    """
    efficiency_sjm = chain.shares.efficiency_sjm(observed)
    typed_sj1 = (efficiency_sjm * cn_sjm).sum(axis=2, keepdims=True)
    reads_sj1 = observed.total_sj[:, :, None]
    one_copy_sj1 = np.exp(predicted.log_reads_sj)[:, :, None] if has_baseline else reads_sj1 / typed_sj1.clip(1)
    one_copy_sj1 = one_copy_sj1.clip(0.5)
    total_sj1 = reads_sj1 / one_copy_sj1
    total_variance_sj1 = predicted.variance_sj.clip(max=1)[:, :, None]

    share_sjm, share_variance_sj = chain.shares.measured(observed)
    is_told_sj1 = (share_variance_sj < MAX_SHARE_VARIANCE)[:, :, None]
    copies_sjm = np.where(is_told_sj1, total_sj1 * share_sjm / efficiency_sjm, cn_sjm + total_sj1 - typed_sj1).clip(0)
    leverage_sj1 = (typed_sj1.clip(2) / 2) ** 2
    variance_sj1 = np.where(
        is_told_sj1,
        total_variance_sj1 + leverage_sj1 * np.minimum(share_variance_sj, 1)[:, :, None],
        leverage_sj1 * total_variance_sj1,
    )
    return (
        np.where(observed.is_counted_sj[:, :, None], copies_sjm, np.nan).astype(np.float32),
        np.broadcast_to(variance_sj1, cn_sjm.shape).astype(np.float32),
        (2 * one_copy_sj1[:, :, 0]).astype(np.float32),
    )
