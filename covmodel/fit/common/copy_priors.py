"""The ways in which a stretch's copy numbers can come about, and what each costs before any count is seen."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.kernels import compiled
from covmodel.em.targets import Regression
from covmodel.fit.common.groups import MAX_RELATIVES
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.transitions import NO_CHANGE, START_RATES, copy_priors

COPIES = np.arange(N_STATES, dtype=F32)
# What it costs, in nats, that a stretch has a common CNV at all. About one in a thousand does, and its frequency is
# fitted. Tuned: a single target costs more, because its odd samples are more often a fault of the assay.
SITE_COST = 6.0
LONE_TARGET_COST = 4.0
# By judgement: these are rarer than a site with one kind of allele, in Hardy-Weinberg proportions.
BOTH_ALLELES_COST = 3.0
INBREEDING_COST = 2.0
# By judgement: a family's event costs what a rare one does, and a little more for each copy that its members have.
RELATIVE_COST = 1.0
MIN_FAMILY_SHARE = 0.5  # by judgement: of the carriers' pattern over the samples, which the factors must express
# By judgement: the allele with one copy is usually the commonest, as if this many had been seen already.
PRIOR_NORMAL_ALLELES = 3
MAX_FREQUENCY = 0.99  # keeps the allele with one copy possible


@dataclass(frozen=True)
class CopyPrior(Columns):
    """A prior of each sample's copy number, for each stretch."""

    chance_jcs: np.ndarray
    cost_j: np.ndarray  # in nats, of its being the right prior
    loss_j: np.ndarray  # allele frequencies, or 0 if the stretch has no common CNV
    gain_j: np.ndarray


class CopyPriors:
    """Makes the priors that suit the copy numbers which an explanation has arrived at."""

    def __init__(self, regression: Regression, rates_c: np.ndarray) -> None:
        trains_s = regression.samples.trains_s
        self._rates_c = rates_c
        self._basis_sp = np.linalg.qr(regression.design_sp * trains_s[:, None])[0]
        self._most_relatives = min(MAX_RELATIVES, trains_s.sum() / 3)

    def rare(self, summed: Summed) -> CopyPrior:
        """Return the prior in which each carrier has a rare event of its own."""
        none_j = np.zeros(len(summed.noise_j))
        chance_jcs = copy_priors(summed.ploidy_js, none_j, none_j, self._rates_c)
        return CopyPrior(chance_jcs=chance_jcs, cost_j=none_j, loss_j=none_j, gain_j=none_j)

    def family(self, summed: Summed, chance_jcs: np.ndarray) -> CopyPrior:
        """Return the prior in which the few likely carriers have one rare event between them.

        It is for samples that have a factor to themselves. Those are often relatives, or one library sequenced twice.
        """
        copies_js = chance_jcs.argmax(axis=1)
        change_js = (copies_js - summed.ploidy_js) * (chance_jcs.max(axis=1) > 0.5) * summed.trains_js
        factor_share_j = ((change_js @ self._basis_sp) ** 2).sum(axis=1) / (change_js**2).sum(axis=1).clip(1)
        is_one_type_j = (change_js > 0).any(axis=1) != (change_js < 0).any(axis=1)
        are_few_j = np.count_nonzero(change_js, axis=1) <= self._most_relatives
        may_be_j = is_one_type_j & are_few_j & (factor_share_j > MIN_FAMILY_SHARE)
        rate_js = START_RATES[(change_js + NO_CHANGE).clip(0, N_STATES - 1).astype(np.int64)]
        event_cost_j = -np.log(rate_js.max(axis=1).clip(1e-9))
        cost_j = event_cost_j + RELATIVE_COST * np.abs(change_js).sum(axis=1) + _lone_target_cost(summed)

        rare = self.rare(summed)
        is_carrier_j1s = (change_js != 0)[:, None]
        return CopyPrior(
            chance_jcs=np.where(is_carrier_j1s, copies_js[:, None] == COPIES[:, None], rare.chance_jcs),
            cost_j=np.where(may_be_j, cost_j, np.inf),
            loss_j=rare.loss_j,
            gain_j=rare.gain_j,
        )

    def common(self, summed: Summed, chance_jcs: np.ndarray) -> list[CopyPrior]:
        """Return the priors of a common loss, a common gain, both, and a loss with too few heterozygotes."""
        loss_j, gain_j = allele_frequencies(summed, chance_jcs)
        none_j = np.zeros_like(loss_j)

        # Heterozygotes are missing with inbreeding, or where a variant under a primer stops both copies or neither.
        inbred = self._hardy_weinberg(summed, loss_j, none_j, INBREEDING_COST)
        is_diploid_js = summed.ploidy_js == 2
        expected_j = 2 * loss_j * (1 - loss_j) * (summed.trains_js * is_diploid_js).sum(axis=1)
        observed_j = (chance_jcs[:, 1] * summed.trains_js * is_diploid_js).sum(axis=1)
        missing_share_j = (1 - (observed_j + 0.5) / (expected_j + 0.5)).clip(0).astype(F32)
        missing_js = inbred.chance_jcs[:, 1] * is_diploid_js * missing_share_j[:, None]
        inbred.chance_jcs[:, :3] += missing_js[:, None] * np.array([[0.5], [-1], [0.5]], F32)
        return [
            self._hardy_weinberg(summed, loss_j, none_j),
            self._hardy_weinberg(summed, none_j, gain_j),
            self._hardy_weinberg(summed, loss_j, gain_j, BOTH_ALLELES_COST),
            inbred,
        ]

    def _hardy_weinberg(self, summed: Summed, loss_j: np.ndarray, gain_j: np.ndarray, cost: float = 0) -> CopyPrior:
        return CopyPrior(
            chance_jcs=copy_priors(summed.ploidy_js, loss_j, gain_j, self._rates_c),
            cost_j=cost + site_cost(summed) - PRIOR_NORMAL_ALLELES * np.log(1 - loss_j - gain_j),
            loss_j=loss_j,
            gain_j=gain_j,
        )


def site_cost(summed: Summed) -> np.ndarray:
    """Return what it costs that each stretch has a common CNV."""
    return SITE_COST + _lone_target_cost(summed)


def allele_frequencies(summed: Summed, chance_jcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies of the alleles with no copy and with two."""
    lost_j, gained_j = _count_alleles(chance_jcs, summed.ploidy_js, summed.trains_js).T
    alleles_j = np.vecdot(summed.ploidy_js, summed.trains_js).clip(1)
    loss_j = np.minimum(lost_j / alleles_j, MAX_FREQUENCY)
    return loss_j, np.minimum(gained_j / alleles_j, MAX_FREQUENCY - loss_j)


def _lone_target_cost(summed: Summed) -> np.ndarray:
    return LONE_TARGET_COST / summed.n_targets_j.clip(1) ** 2


@compiled
def _count_alleles(chance_jcs: np.ndarray, ploidy_js: np.ndarray, trains_js: np.ndarray) -> np.ndarray:
    """Return the expected numbers of copies that the training samples have lost and gained, as rows x 2."""
    counts_j2 = np.zeros((len(chance_jcs), 2))
    for j in range(len(chance_jcs)):
        for c in range(N_STATES):
            for s in range(ploidy_js.shape[1]):
                change = (c - ploidy_js[j, s]) * chance_jcs[j, c, s] * trains_js[j, s]
                counts_j2[j, int(change > 0)] += abs(change)
    return counts_j2
