"""Forward-backward along the targets, for all samples at once, and exact across the borders of blocks.

At each target the chain keeps its copy number with chance `stay`, and otherwise draws one from the prior.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, opaque
from covmodel.hmm.emissions import N_STATES

EDGE_TARGETS = 16  # at first. Each further piece at that end is twice as long.
FORGOTTEN = 1e-7  # a message that depends less than this on where the chain began is exact in float32


@dataclass(frozen=True)
class Chain:
    stay_t: Array  # 0 at the first target of a contig
    kind_t: Array  # which prior a target has
    prior_jcs: Array


@Kernel
def _forward(
    likelihood_tcs: Array,
    stay_t: Array,
    kind_t: Array,
    prior_jcs: Array,
    belief_cs: Array,
    before_tcs: Array,
    fit_ts: Array,
) -> None:
    n_targets, _, n = likelihood_tcs.shape
    for t in range(n_targets):
        stay, fit = stay_t[t], fit_ts[t]
        for c in range(N_STATES):
            belief, before, prior = belief_cs[c], before_tcs[t, c], prior_jcs[kind_t[t], c]
            for s in lanes(n):
                before[s] = stay * belief[s] + (F32(1) - stay) * prior[s]
        for s in lanes(n):
            fit[s] = 0
        for c in range(N_STATES):
            before, likelihood = before_tcs[t, c], likelihood_tcs[t, c]
            for s in lanes(n):
                fit[s] += before[s] * likelihood[s]
        for c in range(N_STATES):
            belief, before, likelihood = belief_cs[c], before_tcs[t, c], likelihood_tcs[t, c]
            for s in lanes(n):
                belief[s] = before[s] * likelihood[s] / fit[s]


@Kernel
def _backward(
    likelihood_tcs: Array,
    stay_t: Array,
    kind_t: Array,
    prior_jcs: Array,
    after_cs: Array,
    before_tcs: Array,
    copies_ts: Array,
    draws_jcs: Array,
    scratch_cs: Array,
) -> None:
    """Replaces each likelihood by the message from the targets after it."""
    n_targets, _, n = likelihood_tcs.shape
    drawn, total = scratch_cs[0], scratch_cs[1]
    for row in range(n_targets - 1, -1, -1):
        t = opaque(row)
        stay, copies = stay_t[t], copies_ts[t]
        for s in lanes(n):
            drawn[s], total[s], copies[s] = 0, 0, 0
        for c in range(N_STATES):
            after, likelihood = after_cs[c], likelihood_tcs[t, c]
            for s in lanes(n):
                after[s], likelihood[s] = after[s] * likelihood[s], after[s]
            before, prior = before_tcs[t, c], prior_jcs[kind_t[t], c]
            for s in lanes(n):
                drawn[s] += after[s] * prior[s]
                total[s] += after[s] * before[s]
                copies[s] += after[s] * before[s] * F32(c)
        for s in lanes(n):
            total[s] = F32(1) / total[s]
            drawn[s] = stay / drawn[s]
            copies[s] *= total[s]
        for c in range(N_STATES):
            after, prior, draws = after_cs[c], prior_jcs[kind_t[t], c], draws_jcs[kind_t[t], c]
            for s in lanes(n):
                draws[s] += (F32(1) - stay) * prior[s] * after[s] * total[s]
                after[s] = after[s] * drawn[s] + (F32(1) - stay)


@dataclass(frozen=True)
class Decoded:
    """A cell's posterior is proportional to before * likelihood * after."""

    before_tcs: Array  # the belief from the targets before it
    after_tcs: Array
    copies_ts: Array  # posterior mean
    fit_ts: Array  # the cell's likelihood, given the targets before it
    draws_jcs: Array  # expected number of draws from each prior, by their outcome


def decode(
    likelihood_tcs: Array, chain: Chain, forward_cs: np.ndarray | None = None, backward_cs: np.ndarray | None = None
) -> Decoded:
    """Forward-backward, given the messages from the neighbouring blocks. It takes over `likelihood_tcs`."""
    xp = array_module(likelihood_tcs)
    n_targets, _, n_samples = likelihood_tcs.shape
    belief_cs, after_cs = (
        xp.full((N_STATES, n_samples), 1 / N_STATES, F32) if message is None else xp.array(message, F32, order="C")
        for message in (forward_cs, backward_cs)
    )
    before_tcs, draws_jcs = xp.empty_like(likelihood_tcs), xp.zeros_like(chain.prior_jcs)
    fit_ts, copies_ts = xp.empty((n_targets, n_samples), F32), xp.empty((n_targets, n_samples), F32)
    links = chain.stay_t, chain.kind_t, chain.prior_jcs
    _forward(likelihood_tcs, *links, belief_cs, before_tcs, fit_ts)
    _backward(likelihood_tcs, *links, after_cs, before_tcs, copies_ts, draws_jcs, belief_cs)
    return Decoded(before_tcs, likelihood_tcs, copies_ts, fit_ts, draws_jcs)


@Kernel
def _propagate(
    likelihood_tcs: Array, stay_t: Array, kind_t: Array, prior_jcs: Array, matrix_ccs: Array, scratch_cs: Array
) -> None:
    n_targets, _, n = likelihood_tcs.shape
    scale = scratch_cs[N_STATES]
    for t in range(n_targets):
        stay = stay_t[t]
        for s in lanes(n):
            scale[s] = 0
        for i in range(N_STATES):
            total = scratch_cs[i]
            for s in lanes(n):
                total[s] = 0
            for c in range(N_STATES):
                entry = matrix_ccs[i, c]
                for s in lanes(n):
                    total[s] += entry[s]
            for s in lanes(n):
                scale[s] += total[s]
        for s in lanes(n):
            scale[s] = 1 / scale[s]
        for i in range(N_STATES):
            total = scratch_cs[i]
            for c in range(N_STATES):
                entry, prior, likelihood = matrix_ccs[i, c], prior_jcs[kind_t[t], c], likelihood_tcs[t, c]
                for s in lanes(n):
                    entry[s] = (stay * entry[s] + (1 - stay) * total[s] * prior[s]) * likelihood[s] * scale[s]


def _product(left_scc: np.ndarray, right_scc: np.ndarray) -> np.ndarray:
    product_scc = left_scc @ right_scc
    return product_scc / product_scc.sum(axis=(1, 2), keepdims=True)


def _has_forgotten(matrix_scc: np.ndarray) -> bool:
    rank_one_scc = matrix_scc.sum(axis=2, keepdims=True) * matrix_scc.sum(axis=1, keepdims=True)
    return bool((np.abs(matrix_scc - rank_one_scc) <= FORGOTTEN * rank_one_scc).all())


def transfer_matrix(likelihoods_of: Callable[[slice], Array], chain: Chain) -> np.ndarray:
    """For each sample, up to a scale: from the state before a block to the state at its last target.

    Once the product at each end has rank one, the targets between them only scale the whole, and are skipped.
    """
    xp = array_module(chain.stay_t)
    identity_ccs = np.repeat(np.eye(N_STATES)[:, :, None], chain.prior_jcs.shape[2], axis=2)

    def across(targets: slice) -> np.ndarray:
        matrix_ccs, scratch_cs = xp.array(identity_ccs), xp.empty((N_STATES + 1, identity_ccs.shape[2]))
        links = chain.stay_t[targets], chain.kind_t[targets], chain.prior_jcs
        _propagate(likelihoods_of(targets), *links, matrix_ccs, scratch_cs)
        return np.ascontiguousarray(to_host(matrix_ccs).transpose(2, 0, 1))

    left_scc = right_scc = identity_ccs.transpose(2, 0, 1)
    low, high = 0, len(chain.stay_t)
    while low < high and (low == 0 or not _has_forgotten(left_scc)):
        piece = slice(low, min(2 * low + EDGE_TARGETS, high))
        left_scc, low = _product(left_scc, across(piece)), piece.stop
    while low < high and (high == len(chain.stay_t) or not _has_forgotten(right_scc)):
        piece = slice(max(2 * high - len(chain.stay_t) - EDGE_TARGETS, low), high)
        right_scc, high = _product(across(piece), right_scc), piece.start
    return _product(left_scc, right_scc)


def pass_forward(transfer_scc: np.ndarray, message_cs: np.ndarray | None) -> np.ndarray:
    """From the message that enters a block on its left to the one that leaves on its right."""
    return pass_backward(transfer_scc.transpose(0, 2, 1), message_cs)


def pass_backward(transfer_scc: np.ndarray, message_cs: np.ndarray | None) -> np.ndarray:
    passed_cs = transfer_scc.sum(axis=2).T if message_cs is None else np.einsum("sic,cs->is", transfer_scc, message_cs)
    return passed_cs / passed_cs.sum(axis=0)
