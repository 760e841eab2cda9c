"""The posterior of a block's copy numbers.

Most cells are plainly normal, and covmodel.hmm.screen finds those. Forward-backward with all six copy numbers runs on
the stretches that are left, each by itself. At each target the chain keeps its copy number with chance `stay`, and
otherwise draws one from the prior. So a step costs one pass over the states, and no matrix product.
covmodel.hmm.transfer gives the messages at the block's ends.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes
from covmodel.hmm.emissions import N_STATES, Evidence
from covmodel.hmm.screen import screen
from covmodel.hmm.transitions import NO_CHANGE, Chain

# A stretch has this many cells on either side of its hits. Derived: the quality of a call's border is that of the cell
# beside it, and that cell must not be the last, which is taken to have a neutral neighbour.
FLANK_TARGETS = 2
# Bounds the memory where nearly all cells are hits, as in very shallow data.
CELLS_AT_ONCE = 250_000
# The least chance of a loss, or of a gain, at a target of a segment. By judgement: far below that of a PASS call, so
# that weak calls are listed too.
MIN_POSTERIOR = 0.02


@dataclass(frozen=True)
class DecodedCells(Columns):
    """Some cells, by sample and then by target. A cell's posterior is proportional to before * likelihood * after."""

    target: Array  # in the block
    sample: Array
    may_differ: Array  # whether it may lie in a segment
    before_nc: Array  # the chance of each copy number, given the targets before the cell
    after_nc: Array  # proportional to the likelihood of the targets after the cell, given each copy number


@dataclass(frozen=True)
class Decoded:
    """The result of forward-backward."""

    copies_ts: Array  # the posterior mean
    loss_odds_ts: Array  # of one copy less than the ploidy against the ploidy, given all other targets
    cells: DecodedCells  # those that may differ, their neighbours, and the block's first and last targets
    log_likelihood_s: np.ndarray  # of the block's counts, relative to a perfect fit
    draws_cs: np.ndarray  # the expected number of draws from the prior at tallied cells, by their outcome


def decode(
    evidence: Evidence,
    chain: Chain,
    tail_s: np.ndarray,
    forward_cs: np.ndarray | None = None,
    backward_cs: np.ndarray | None = None,
) -> Decoded:
    """Run forward-backward, given the messages from the blocks on either side."""
    xp = array_module(evidence.counts_ts)
    n_targets, n_samples = evidence.counts_ts.shape
    screened = screen(evidence, chain, tail_s, forward_cs, backward_cs)
    copies_ts = xp.asarray(chain.ploidy_js, F32)[xp.asarray(chain.kind_t)]
    log_fit_ts = screened.neutral_log_ts
    draws_cs = np.zeros((N_STATES, n_samples))
    draws_cs[[NO_CHANGE - 1, NO_CHANGE + 1]] = to_host(screened.draws_2s)

    kept = []
    for target_n, sample_n in _cells_to_decode(screened.is_hit_ts, chain):
        stretches = _Stretches(evidence, chain, tail_s, target_n, sample_n)
        stretches.run(forward_cs, backward_cs)
        copies_ts[target_n, sample_n] = stretches.copies_n
        screened.loss_odds_ts[target_n, sample_n] = stretches.loss_odds_n
        log_fit_ts[target_n, sample_n] = stretches.log_fit_n
        draws_cs += stretches.draws_by_sample(screened.is_hit_ts)
        kept.append(stretches.cells_of_segments())

    # A draw is as likely after an event as before one, so the data say little about the number of all draws.
    all_draws_j = np.bincount(chain.kind_t, 1 - chain.stay_t, len(chain.ploidy_js))
    draws_cs[NO_CHANGE] = 0
    draws_cs[NO_CHANGE] = all_draws_j @ chain.is_tallied_js - draws_cs.sum(axis=0)
    return Decoded(
        copies_ts=copies_ts,
        loss_odds_ts=screened.loss_odds_ts,
        cells=DecodedCells.join(kept),
        log_likelihood_s=to_host(xp.ones(n_targets, F32) @ log_fit_ts).astype(np.float64),
        draws_cs=draws_cs,
    )


def _cells_to_decode(is_hit_ts: Array, chain: Chain) -> list[tuple[Array, Array]]:
    """Return the targets and the samples of the cells that need six states, in lists of whole samples.

    Besides the hits, they are those of common CNVs and of the block's ends, all with their flanks.
    """
    xp = array_module(is_hit_ts)
    n_targets, n_samples = is_hit_ts.shape
    is_whole_t = ~chain.is_rare_j[chain.kind_t]
    is_whole_t[0] = True
    is_whole_t[-1] = True
    is_core_ts = is_hit_ts | xp.asarray(is_whole_t)[:, None]
    is_chosen_ts = is_core_ts.copy()
    for distance in range(1, FLANK_TARGETS + 1):
        is_chosen_ts[distance:] |= is_core_ts[:-distance]
        is_chosen_ts[:-distance] |= is_core_ts[distance:]

    target_n, sample_n = xp.divmod(xp.flatnonzero(is_chosen_ts), n_samples)
    sample_n, target_n = xp.divmod(xp.sort(sample_n * n_targets + target_n), n_targets)
    firsts = np.unique(to_host(xp.searchsorted(sample_n, xp.ascontiguousarray(sample_n[::CELLS_AT_ONCE]))))
    return [(target_n[first:stop], sample_n[first:stop]) for first, stop in pairwise([*firsts.tolist(), None])]


class _Stretches:
    """Stretches of adjacent cells, each in one sample. Axis n lists the cells, and axis i the stretches."""

    def __init__(self, evidence: Evidence, chain: Chain, tail_s: np.ndarray, target_n: Array, sample_n: Array) -> None:
        xp = array_module(target_n)
        self._xp = xp
        self._chain = chain
        self._target_n = target_n
        self._sample_n = sample_n
        self._kind_n = xp.asarray(chain.kind_t)[target_n]
        self._ploidy_n = xp.asarray(chain.ploidy_js)[self._kind_n, sample_n]
        cells = evidence.cells(target_n, sample_n)
        self._likelihood_cn, self._best_n = cells.likelihoods(xp.asarray(tail_s)[sample_n])

    def run(self, forward_cs: np.ndarray | None, backward_cs: np.ndarray | None) -> None:
        """Run forward-backward on each stretch. Beyond its ends lie neutral cells, or the block's messages."""
        xp = self._xp
        chain = self._chain
        target_n = self._target_n
        n_cells = len(target_n)
        # Each sample's cells begin at the first target and end at the last, so this finds the samples' borders too.
        breaks = xp.flatnonzero(xp.diff(target_n) != 1) + 1
        border_i = xp.concatenate([xp.zeros(1, np.int64), breaks, xp.full(1, n_cells)])
        first_i = border_i[:-1]
        last_i = border_i[1:] - 1

        belief_ci = self._end_messages(first_i, 0, forward_cs, F32(1))
        stay_t = xp.asarray(chain.stay_t)
        next_stay_i = stay_t[xp.minimum(target_n[last_i] + 1, len(stay_t) - 1)]
        message_ci = self._end_messages(last_i, len(stay_t) - 1, backward_cs, next_stay_i)
        self._before_cn, self._after_cn, self._draws_cn = xp.empty((3, N_STATES, n_cells), F32)
        self.copies_n, marginal_n = xp.empty((2, n_cells), F32)
        _forward_backward(
            belief_ci,
            message_ci,
            border_i,
            stay_t[target_n],
            self._kind_n,
            self._sample_n,
            xp.asarray(chain.prior_jcs),
            self._likelihood_cn,
            self._before_cn,
            self._after_cn,
            self._draws_cn,
            marginal_n,
            self.copies_n,
        )
        self.log_fit_n = xp.log(marginal_n) + self._best_n

    def _end_messages(self, cell_i: Array, end: int, message_cs: np.ndarray | None, stay_i: Array) -> Array:
        """Return the block's message for the cells at the target `end`, and for others that of a neutral neighbour.

        That one is stay * [c = ploidy] + (1 - stay), since the prior of the ploidy is all but 1.
        """
        xp = self._xp
        is_neutral_ci = xp.arange(N_STATES)[:, None] == self._ploidy_n[cell_i]
        from_block_ci = F32(1 / N_STATES) if message_cs is None else xp.asarray(message_cs)[:, self._sample_n[cell_i]]
        message_ci = xp.where(self._target_n[cell_i] == end, from_block_ci, stay_i * is_neutral_ci + (1 - stay_i))
        return xp.ascontiguousarray(message_ci, F32)

    @property
    def loss_odds_n(self) -> Array:
        """The odds of one copy less than the ploidy against the ploidy, given all other targets."""
        cell_n = self._xp.arange(len(self._target_n))
        neutral_n = self._xp.maximum(self._ploidy_n, 1)
        loss_n = self._before_cn[neutral_n - 1, cell_n] * self._after_cn[neutral_n - 1, cell_n]
        return loss_n / (self._before_cn[neutral_n, cell_n] * self._after_cn[neutral_n, cell_n])

    def draws_by_sample(self, is_hit_ts: Array) -> np.ndarray:
        """Return the expected draws at the tallied hits. The screen has those of all other cells."""
        is_tallied_n = self._xp.asarray(self._chain.is_tallied_js)[self._kind_n, self._sample_n]
        tallied = self._xp.flatnonzero(is_tallied_n & is_hit_ts[self._target_n, self._sample_n])
        sample_n = to_host(self._sample_n[tallied])
        draws_cn = to_host(self._draws_cn[:, tallied])
        return np.array([np.bincount(sample_n, draws_n, is_hit_ts.shape[1]) for draws_n in draws_cn])

    def cells_of_segments(self) -> DecodedCells:
        """Return the cells that may lie in a segment, and those that may be beside one."""
        xp = self._xp
        # The half leaves a margin, since the chances of a loss and a gain cancel in the mean.
        may_differ_n = xp.abs(self.copies_n - self._ploidy_n) > MIN_POSTERIOR / 2
        # The first and the last target may be beside a segment in another block.
        is_kept_n = may_differ_n | (self._target_n == 0) | (self._target_n == len(self._chain.stay_t) - 1)
        is_kept_n[1:] |= may_differ_n[:-1]
        is_kept_n[:-1] |= may_differ_n[1:]
        kept = xp.flatnonzero(is_kept_n)
        return DecodedCells(
            target=self._target_n[kept],
            sample=self._sample_n[kept],
            may_differ=may_differ_n[kept],
            before_nc=self._before_cn[:, kept].T,
            after_nc=self._after_cn[:, kept].T,
        )


@Kernel
def _forward_backward(
    belief_ci: Array,
    message_ci: Array,
    border_i: Array,
    stay_n: Array,
    kind_n: Array,
    sample_n: Array,
    prior_jcs: Array,
    likelihood_cn: Array,
    before_cn: Array,
    after_cn: Array,
    draws_cn: Array,
    marginal_n: Array,
    copies_n: Array,
) -> None:
    """Carry the first two arrays across each stretch, and fill the last five.

    With sums over copy numbers, the forward pass takes these steps:

        before_t = stay_t * belief + (1 - stay_t) * prior_t
        marginal_t = sum(before_t * likelihood_t)
        belief = before_t * likelihood_t / marginal_t

    The backward pass starts with after_t = message at the last cell:

        onward = likelihood_t * after_t
        posterior_t = before_t * onward / sum(before_t * onward)
        draws_t = (1 - stay_t) * prior_t * onward / sum(before_t * onward)
        after_(t-1) = stay_t * onward / sum(prior_t * onward) + (1 - stay_t)
    """
    for i in lanes(belief_ci.shape[1]):
        sample = sample_n[border_i[i]]
        for n in range(border_i[i], border_i[i + 1]):
            stay = stay_n[n]
            marginal = F32(0)
            for c in range(N_STATES):
                before_cn[c, n] = stay * belief_ci[c, i] + (F32(1) - stay) * prior_jcs[kind_n[n], c, sample]
                marginal += before_cn[c, n] * likelihood_cn[c, n]
            for c in range(N_STATES):
                belief_ci[c, i] = before_cn[c, n] * likelihood_cn[c, n] / marginal
            marginal_n[n] = marginal

        for n in range(border_i[i + 1] - 1, border_i[i] - 1, -1):
            stay = stay_n[n]
            by_prior = F32(0)
            by_before = F32(0)
            copies = F32(0)
            for c in range(N_STATES):
                after_cn[c, n] = message_ci[c, i]
                onward = message_ci[c, i] * likelihood_cn[c, n]
                by_prior += onward * prior_jcs[kind_n[n], c, sample]
                by_before += onward * before_cn[c, n]
                copies += onward * before_cn[c, n] * F32(c)
            copies_n[n] = copies / by_before
            for c in range(N_STATES):
                onward = message_ci[c, i] * likelihood_cn[c, n]
                draws_cn[c, n] = (F32(1) - stay) * prior_jcs[kind_n[n], c, sample] * onward / by_before
                message_ci[c, i] = onward * stay / by_prior + (F32(1) - stay)
