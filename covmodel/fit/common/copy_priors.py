"""The ways in which a stretch's copy numbers can come about, and what each costs before any count is seen.

A prior is a table of ploidies x copy numbers, on the axes i and c. Axis h lists the hypotheses about the copy numbers.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.core.rows import row_sums
from covmodel.fit.common.design import Design
from covmodel.fit.common.groups import MAX_RELATIVES
from covmodel.fit.common.likelihoods import Observed
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.hardy_weinberg import prior_tables
from covmodel.hmm.transitions import NO_CHANGE, START_RATES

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
UNSURE = -1

# The hypotheses. Each carrier has a rare event of its own, or the few likely carriers have one between them, or a
# CNV is common. The last is a common loss with too few heterozygotes.
RARE, FAMILY, LOSS, GAIN, BOTH, INBRED = range(6)


@dataclass(frozen=True)
class Posterior:
    """The chances of each sample's copy numbers. What is missing from 1 is the chance of some other event."""

    chance_cjs: Array
    loss_j: Array  # the frequency of the allele with no copy that they give
    gain_j: Array  # that of the allele with two


@dataclass(frozen=True)
class Hypotheses:
    """The priors that suit the copy numbers which some explanations have arrived at, and how well each fits."""

    score_hj: Array  # the log likelihood, less the cost of the prior
    loss_hj: Array  # allele frequencies, or 0 if the stretch has no common CNV
    gain_hj: Array
    table_ichj: Array
    is_shared_cjs: Array  # 1 at the copy number of each carrier of a family's event, who has no other, and else 0


class CopyPriors:
    """Makes priors of the copy numbers, and weighs densities by them."""

    def __init__(self, design: Design, rates_c: np.ndarray, most_ploidy: int) -> None:
        xp = design.xp
        self._design = design
        change_ic = np.arange(N_STATES) - np.arange(np.clip(most_ploidy + 1, 3, N_STATES))[:, None]
        self._rate_ic = xp.asarray(rates_c[(change_ic + NO_CHANGE).clip(0, N_STATES - 1)], F32)
        self._start_rate_c = xp.asarray(START_RATES, F32)
        self._most_relatives = min(MAX_RELATIVES, design.n_training / 3)
        self._extra_cost_h1 = xp.asarray([[0], [0], [0], [0], [BOTH_ALLELES_COST], [INBREEDING_COST]], F32)

    def tables(self, loss_j: Array, gain_j: Array) -> Array:
        """Return the priors with these allele frequencies, in Hardy-Weinberg proportions."""
        return prior_tables(loss_j, gain_j, self._rate_ic)

    def under_rare_events(self, observed: Observed, density_cjs: Array) -> Array:
        """Return each cell's density, with the copy number summed out under the prior of rare events."""
        none_j = self._design.xp.zeros_like(observed.noise_j)
        return _mixed_densities(observed, density_cjs, self.tables(none_j, none_j)[:, :, None])[0]

    def hypotheses(self, observed: Observed, posterior: Posterior, density_cjs: Array) -> Hypotheses:
        """Return each hypothesis about the copy numbers of the posterior, and score it by the densities."""
        xp = self._design.xp
        none_j = xp.zeros_like(posterior.loss_j)
        loss_hj = xp.stack([none_j, none_j, posterior.loss_j, none_j, posterior.loss_j, posterior.loss_j])
        gain_hj = xp.stack([none_j, none_j, none_j, posterior.gain_j, posterior.gain_j, none_j])
        table_ichj = self.tables(loss_hj.ravel(), gain_hj.ravel()).reshape(-1, N_STATES, *loss_hj.shape)
        _remove_heterozygotes(table_ichj[2, :, INBRED], observed, posterior)
        cost_hj = site_cost(observed.n_targets_j) - PRIOR_NORMAL_ALLELES * xp.log(1 - loss_hj - gain_hj)
        cost_hj += self._extra_cost_h1
        cost_hj[RARE] = 0
        is_shared_cjs, cost_hj[FAMILY] = self._family(observed, posterior.chance_cjs)

        mixed_hjs = _mixed_densities(observed, density_cjs, table_ichj)
        shared_js = xp.einsum("cjs,cjs->js", density_cjs, is_shared_cjs)
        mixed_hjs[FAMILY] = xp.where(shared_js > 0, shared_js, mixed_hjs[FAMILY])
        return Hypotheses(
            score_hj=observed.log_likelihood(mixed_hjs + observed.other_js) - cost_hj,
            loss_hj=loss_hj,
            gain_hj=gain_hj,
            table_ichj=table_ichj,
            is_shared_cjs=is_shared_cjs,
        )

    def _family(self, observed: Observed, chance_cjs: Array) -> tuple[Array, Array]:
        """Return the likely carriers' copy numbers as in `Hypotheses`, and the cost of their having one event.

        That is for samples that have a factor to themselves. Those are often relatives, or one library sequenced twice.
        """
        xp = self._design.xp
        copies_js = likely_copies(chance_cjs, 0.5)
        change_js = (copies_js - observed.ploidy_js) * (copies_js != UNSURE) * observed.trains_js
        is_carrier_js = change_js != 0
        factor_share_j = row_sums((change_js @ self._design.basis_sn) ** 2) / xp.maximum(row_sums(change_js**2), 1)
        size_js = xp.abs(change_js)
        size_j = row_sums(size_js)
        net_j = row_sums(change_js)
        is_one_type_j = (size_j > 0) & (xp.abs(net_j) == size_j)
        are_few_j = row_sums(is_carrier_js.astype(F32)) <= self._most_relatives
        may_be_j = is_one_type_j & are_few_j & (factor_share_j > MIN_FAMILY_SHARE)

        # The event is the commonest that any carrier could have, which is the smallest.
        least_j = xp.where(is_carrier_js, size_js, F32(N_STATES)).min(axis=1) * xp.sign(net_j)
        rate_j = self._start_rate_c[(least_j + NO_CHANGE).clip(0, N_STATES - 1).astype(np.int64)]
        cost_j = RELATIVE_COST * size_j + _lone_target_cost(observed.n_targets_j) - xp.log(xp.maximum(rate_j, 1e-9))
        is_shared_cjs = ((chance_cjs > 0.5) & is_carrier_js).astype(F32)
        return is_shared_cjs, xp.where(may_be_j, cost_j, F32(np.inf))


def site_cost(n_targets_j: Array) -> Array:
    """Return what it costs that stretches with these numbers of targets have a common CNV."""
    return SITE_COST + _lone_target_cost(n_targets_j)


def likely_copies(chance_cjs: Array, least_chance: Array) -> Array:
    """Return each sample's copy number that has more than a given chance, or else UNSURE. At most one may have."""
    number_c = array_module(chance_cjs).arange(1, N_STATES + 1, dtype=F32)
    is_likely_cn = (chance_cjs > least_chance).astype(F32).reshape(N_STATES, -1)
    return (number_c @ is_likely_cn + UNSURE).reshape(chance_cjs.shape[1:])


def _mixed_densities(observed: Observed, density_cjs: Array, table_ichj: Array) -> Array:
    """Return each cell's density under each of some priors, with the copy number summed out."""
    mixed_hjs = array_module(density_cjs).empty((table_ichj.shape[2], *density_cjs.shape[1:]), F32)
    _fill_mixed(observed.ploidy_js, density_cjs, table_ichj, mixed_hjs)
    return mixed_hjs


def posterior_of(observed: Observed, density_cjs: Array, table_icj: Array, is_held_j: Array) -> Posterior:
    """Turn densities, in place, into the posterior under some priors. A held row has only dropouts and normal cells."""
    xp = array_module(density_cjs)
    alleles_2js = xp.empty((2, *density_cjs.shape[1:]), F32)
    table_icj = xp.ascontiguousarray(table_icj)
    inputs = (observed.ploidy_js, observed.other_js, observed.trains_js, table_icj, is_held_j)
    _fill_chances(*inputs, density_cjs, alleles_2js)
    lost_j, gained_j = row_sums(alleles_2js) / observed.n_alleles_j
    loss_j = xp.minimum(lost_j, MAX_FREQUENCY)
    gain_j = xp.minimum(gained_j, MAX_FREQUENCY - loss_j)
    return Posterior(chance_cjs=density_cjs, loss_j=loss_j, gain_j=gain_j)


def _remove_heterozygotes(diploid_cj: Array, observed: Observed, posterior: Posterior) -> None:
    """Make a prior of diploid samples expect no more heterozygotes than the posterior has.

    They are missing with inbreeding, or where a variant under a primer stops both copies or neither.
    """
    counted_js = observed.trains_js * (observed.ploidy_js == 2)
    expected_j = 2 * posterior.loss_j * (1 - posterior.loss_j) * row_sums(counted_js)
    found_j = row_sums(posterior.chance_cjs[1] * counted_js)
    missing_j = diploid_cj[1] * array_module(found_j).maximum(1 - (found_j + 0.5) / (expected_j + 0.5), 0)
    diploid_cj[0] += missing_j / 2
    diploid_cj[1] -= missing_j
    diploid_cj[2] += missing_j / 2


def _lone_target_cost(n_targets_j: Array) -> Array:
    return LONE_TARGET_COST / array_module(n_targets_j).maximum(n_targets_j, 1) ** 2


@Kernel
def _fill_mixed(ploidy_js: Array, density_cjs: Array, table_ichj: Array, mixed_hjs: Array) -> None:
    for j in rows(ploidy_js.shape[0]):
        for h in range(len(mixed_hjs)):
            for s in lanes(ploidy_js.shape[1]):
                total = F32(0)
                for c in range(N_STATES):
                    total += density_cjs[c, j, s] * table_ichj[ploidy_js[j, s], c, h, j]
                mixed_hjs[h, j, s] = total


@Kernel
def _fill_chances(
    ploidy_js: Array,
    other_js: Array,
    trains_js: Array,
    table_icj: Array,
    is_held_j: Array,
    chance_cjs: Array,
    alleles_2js: Array,
) -> None:
    """Turn densities into chances. `alleles_2js` gets each training sample's expected copies lost, and gained."""
    for j in rows(ploidy_js.shape[0]):
        is_held = is_held_j[j]
        for s in lanes(ploidy_js.shape[1]):
            ploidy = ploidy_js[j, s]
            total = other_js[j, s]
            for c in range(N_STATES):
                total += chance_cjs[c, j, s] * table_icj[ploidy, c, j]
            scale = F32(1) / total
            absent = chance_cjs[0, j, s] * table_icj[ploidy, 0, j] * scale
            chance_cjs[0, j, s] = absent
            lost = F32(ploidy) * absent
            gained = F32(0)
            for c in range(1, N_STATES):
                chance = chance_cjs[c, j, s] * table_icj[ploidy, c, j] * scale
                if is_held:
                    chance = F32(1) - absent if c == ploidy else F32(0)
                chance_cjs[c, j, s] = chance
                if c < ploidy:
                    lost += F32(ploidy - c) * chance
                else:
                    gained += F32(c - ploidy) * chance
            alleles_2js[0, j, s] = lost * trains_js[j, s]
            alleles_2js[1, j, s] = gained * trains_js[j, s]
