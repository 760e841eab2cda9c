"""The HMM's transitions: how long events last, and how common they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.hardy_weinberg import prior_tables

# The chance of keeping the state between targets that touch. By judgement: a typical event has a few targets.
MAX_STAY = 0.7
# The gap over which that chance falls by a factor of e. By judgement: the length of a typical rare CNV.
STAY_DECAY_BASES = 70_000
# Across a gap of this size the chance would be under one in a million, so the chain is cut.
CHAIN_BREAK_BASES = 1_000_000
# By judgement: the targets of a common CNV were chosen because they have the same carriers.
STAY_IN_COMMON_CNV = 0.99

# The rates are the chances that a draw from the prior changes the copy number by
# -2 or less, -1, 0, +1, +2, and +3 or more. The place of no change always holds 0.
NO_CHANGE = 2
# By judgement: one copy is lost or gained at one draw in a thousand, and greater changes are far rarer.
START_RATES = 1e-3 * np.array([0.02, 1, 0, 1, 0.05, 0.01])
# By judgement: a noisy cohort must not make events cheap.
MAX_RATES = 1e-3 * np.array([5, 5, 0, 5, 0.5, 0.1])
# Tuned: the rates are at least these shares of START_RATES, in a large assay and in a small one. A panel is ordered
# because a CNV is suspected, however few its last cohort had, and it has few places for a false call.
LEAST_RATE_SHARES = (0.1, 0.5)
SMALL_ASSAY_TARGETS = 2000  # the share is this over the number of targets
# By judgement: START_RATES weigh as much as this many draws, which hold three losses and three gains.
START_RATE_DRAWS = 3000


@dataclass(frozen=True)
class CommonCnvs(Columns):
    """For each target, the common CNV that it lies in. Both frequencies are 0 if there is none."""

    loss_t: np.ndarray  # the frequency of the allele with no copy
    gain_t: np.ndarray  # the frequency of the allele with two copies
    continues_t: np.ndarray  # whether the target before it lies in the same common CNV
    leak_t: np.ndarray  # the share of its depth at two copies that remains without a copy
    doubt_t: np.ndarray  # why no sample can be called there, as a covmodel.data.no_calls.Reason

    @classmethod
    def none(cls, n_targets: int) -> Self:
        """Return the record of targets without any common CNV."""
        return cls(
            loss_t=np.zeros(n_targets, F32),
            gain_t=np.zeros(n_targets, F32),
            continues_t=np.zeros(n_targets, bool),
            leak_t=np.zeros(n_targets, F32),
            doubt_t=np.zeros(n_targets, np.int8),
        )

    @property
    def inside_t(self) -> np.ndarray:
        """Whether each target lies in a common CNV."""
        return self.loss_t + self.gain_t > 0


@dataclass(frozen=True)
class Chain:
    """The transitions into each target of a block.

    Many targets share a prior, so axis j lists the distinct ones: one for each region, and for each common CNV.
    """

    stay_t: np.ndarray  # 0 at the first target of a contig, and wherever the ploidy may change
    kind_t: np.ndarray  # the target's place on axis j
    prior_jcs: np.ndarray
    ploidy_js: np.ndarray
    is_rare_j: np.ndarray  # whether the prior is that of rare events alone

    @property
    def is_tallied_js(self) -> np.ndarray:
        """Whether a cell's draws count towards the rates. In diploid cells the six copy numbers are the six changes."""
        return self.is_rare_j[:, None] & (self.ploidy_js == 2)


def stay_chances(rows: np.ndarray, contig_t: np.ndarray, start_t: np.ndarray, end_t: np.ndarray) -> np.ndarray:
    """Return, for some rows of the cohort, the chance that the chain keeps the state of the row before.

        stay = MAX_STAY * exp(-gap / STAY_DECAY_BASES)

    It is 0 at the first of the rows, after a skipped row, at a new contig and after a gap of CHAIN_BREAK_BASES.
    """
    gap_n = (start_t[rows[1:]] - end_t[rows[:-1]]).clip(0)
    is_linked_n = (np.diff(rows) == 1) & (np.diff(contig_t[rows]) == 0) & (gap_n < CHAIN_BREAK_BASES)
    stay_n = is_linked_n * MAX_STAY * np.exp(-gap_n / STAY_DECAY_BASES)
    return np.r_[0, stay_n].astype(F32)


def copy_priors(ploidy_js: np.ndarray, loss_j: np.ndarray, gain_j: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the priors of some kinds of target, as kinds x copy numbers x samples.

    prior_c is proportional to P(the chromosomes carry c copies) + the rate of the change c - ploidy
    """
    copies = np.arange(N_STATES)
    rate_ic = rates[(copies - copies[:, None] + NO_CHANGE).clip(0, N_STATES - 1)]
    table_jci = prior_tables(loss_j.astype(np.float64), gain_j.astype(np.float64), rate_ic).T.astype(F32)
    prior_jcs = np.empty((len(loss_j), N_STATES, ploidy_js.shape[1]), F32)
    for table_ci, ploidy_s, prior_cs in zip(table_jci, ploidy_js.astype(np.intp), prior_jcs, strict=True):
        table_ci.take(ploidy_s, axis=1, mode="clip", out=prior_cs)
    return prior_jcs


def update_rates(draws_c: np.ndarray, n_targets: int) -> np.ndarray:
    """Return the rates of rare events, as the posterior mean under a Dirichlet prior, held within their bounds.

    rates = (draws + START_RATE_DRAWS * START_RATES) / (sum(draws) + START_RATE_DRAWS)
    """
    least_share = np.clip(SMALL_ASSAY_TARGETS / n_targets, *LEAST_RATE_SHARES)
    rates_c = (draws_c + START_RATE_DRAWS * START_RATES) / (draws_c.sum() + START_RATE_DRAWS)
    return np.where(START_RATES > 0, rates_c.clip(least_share * START_RATES, MAX_RATES), 0)
