"""The messages that make the HMM exact across the borders of blocks.

Each block gives a transfer matrix for each sample, from the copy number i before the block to the copy number c at
its last target. Up to a scale, that is the product over its targets of

    step_ic = (stay_t * [c = i] + (1 - stay_t) * prior_tc) * likelihood_tc

A message crosses a whole block by one product with that matrix.
"""

from collections.abc import Callable

import numpy as np

from covmodel.core.arrays import Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.transitions import Chain

# The targets in the first piece at each end of a block. Each further piece is twice as long, so this only sets speed.
FIRST_PIECE_TARGETS = 16
# Derived from float32's rounding: a message that depends less than this on where the chain began is exact.
RANK_ONE_TOLERANCE = 1e-7


def transfer_matrix(likelihoods_of: Callable[[slice], Array], chain: Chain) -> np.ndarray:
    """Return a block's transfer matrices, as samples x from x to.

    `likelihoods_of(targets)` gives the likelihoods of a stretch. The product is built inwards from both ends. Once each
    end has rank one, the targets between them only scale the whole, so their likelihoods are never asked for.
    """
    n_targets = len(chain.stay_t)
    n_samples = chain.prior_jcs.shape[2]
    identity_ccs = np.repeat(np.eye(N_STATES)[:, :, None], n_samples, axis=2)

    def across(piece: slice) -> np.ndarray:
        likelihood_cts = likelihoods_of(piece)
        xp = array_module(likelihood_cts)
        matrix_ccs = xp.array(identity_ccs)
        scratch_js = xp.empty((N_STATES + 1, n_samples))
        transitions = map(xp.asarray, (chain.stay_t[piece], chain.kind_t[piece], chain.prior_jcs))
        _propagate(likelihood_cts, *transitions, matrix_ccs, scratch_js)
        return np.ascontiguousarray(to_host(matrix_ccs).transpose(2, 0, 1))

    # The targets from `first` to `stop` are in neither product.
    first = 0
    stop = n_targets

    left_scc = identity_ccs.transpose(2, 0, 1)
    while first < stop:
        length = first + FIRST_PIECE_TARGETS
        piece = slice(first, min(first + length, stop))
        left_scc = _product(left_scc, across(piece))
        first = piece.stop
        if first < stop and _has_rank_one(left_scc):
            break

    right_scc = identity_ccs.transpose(2, 0, 1)
    while first < stop:
        length = n_targets - stop + FIRST_PIECE_TARGETS
        piece = slice(max(stop - length, first), stop)
        right_scc = _product(across(piece), right_scc)
        stop = piece.start
        if first < stop and _has_rank_one(right_scc):
            break
    return _product(left_scc, right_scc)


def pass_forward(transfer_scc: np.ndarray, message_cs: np.ndarray | None) -> np.ndarray:
    """Return the message that leaves a block on its right, given the one that enters on its left. None is flat."""
    return pass_backward(transfer_scc.transpose(0, 2, 1), message_cs)


def pass_backward(transfer_scc: np.ndarray, message_cs: np.ndarray | None) -> np.ndarray:
    """Return the message that leaves a block on its left, given the one that enters on its right. None is flat."""
    passed_cs = transfer_scc.sum(axis=2).T if message_cs is None else np.einsum("sic,cs->is", transfer_scc, message_cs)
    return passed_cs / passed_cs.sum(axis=0)


def _product(left_scc: np.ndarray, right_scc: np.ndarray) -> np.ndarray:
    """Return each sample's matrix product, scaled to a sum of 1."""
    product_scc = left_scc @ right_scc
    return product_scc / product_scc.sum(axis=(1, 2), keepdims=True)


def _has_rank_one(matrix_scc: np.ndarray) -> bool:
    """Return whether every sample's chain has forgotten where it began. Each matrix must sum to 1."""
    rank_one_scc = matrix_scc.sum(axis=2, keepdims=True) * matrix_scc.sum(axis=1, keepdims=True)
    return bool((np.abs(matrix_scc - rank_one_scc) <= RANK_ONE_TOLERANCE * rank_one_scc).all())


@Kernel
def _propagate(
    likelihood_cts: Array, stay_t: Array, kind_t: Array, prior_jcs: Array, matrix_ccs: Array, scratch_js: Array
) -> None:
    """Multiply `matrix_ccs` by each target's step. The scratch holds the sum of each row, and then the scale."""
    _, n_targets, n_samples = likelihood_cts.shape
    scale_s = scratch_js[N_STATES]
    for t in range(n_targets):
        stay = stay_t[t]

        # Each step divides by the sum of all entries, which would otherwise underflow.
        for s in lanes(n_samples):
            scale_s[s] = 0
        for i in range(N_STATES):
            row_sum_s = scratch_js[i]
            for s in lanes(n_samples):
                row_sum_s[s] = 0
            for c in range(N_STATES):
                entry_s = matrix_ccs[i, c]
                for s in lanes(n_samples):
                    row_sum_s[s] += entry_s[s]
            for s in lanes(n_samples):
                scale_s[s] += row_sum_s[s]
        for s in lanes(n_samples):
            scale_s[s] = 1 / scale_s[s]

        for i in range(N_STATES):
            row_sum_s = scratch_js[i]
            for c in range(N_STATES):
                entry_s = matrix_ccs[i, c]
                prior_s = prior_jcs[kind_t[t], c]
                likelihood_s = likelihood_cts[c, t]
                for s in lanes(n_samples):
                    before = stay * entry_s[s] + (1 - stay) * row_sum_s[s] * prior_s[s]
                    entry_s[s] = before * likelihood_s[s] * scale_s[s]
