"""Forward-backward along one block's targets, for all samples at once.

At each target the chain keeps its copy number with chance `stay`, and otherwise draws one from the prior. So a step
costs one pass over the states, and no matrix product. covmodel.hmm.transfer gives the messages at the block's ends.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, opaque
from covmodel.hmm.emissions import N_STATES


@dataclass(frozen=True)
class Chain:
    """The transitions into each target. Many targets share a prior, so axis j lists the distinct ones."""

    stay_t: Array  # 0 at the first target of a contig
    kind_t: Array  # the target's place on axis j
    prior_jcs: Array


@dataclass(frozen=True)
class Decoded:
    """The result of forward-backward. A cell's posterior is proportional to before * likelihood * after."""

    before_tcs: Array  # the chance of each copy number, given the targets before the cell
    after_tcs: Array  # proportional to the likelihood of the targets after the cell, given each copy number
    copies_ts: Array  # the posterior mean
    marginal_ts: Array  # the cell's likelihood, given the targets before it
    draws_jcs: Array  # the expected number of draws from each prior, by their outcome


def decode(
    likelihood_tcs: Array, chain: Chain, forward_cs: np.ndarray | None = None, backward_cs: np.ndarray | None = None
) -> Decoded:
    """Run forward-backward, given the messages from the blocks on either side. `likelihood_tcs` is overwritten.

    With sums over copy numbers, the forward pass takes these steps, from belief = `forward_cs`:

        before_t = stay_t * belief + (1 - stay_t) * prior_t
        marginal_t = sum(before_t * likelihood_t)
        belief = before_t * likelihood_t / marginal_t

    The backward pass starts with after_t = `backward_cs` at the last target:

        onward = likelihood_t * after_t
        posterior_t = before_t * onward / sum(before_t * onward)
        draws += (1 - stay_t) * prior_t * onward / sum(before_t * onward)
        after_(t-1) = stay_t * onward / sum(prior_t * onward) + (1 - stay_t)
    """
    xp = array_module(likelihood_tcs)
    n_targets, _, n_samples = likelihood_tcs.shape

    belief_cs = _own_message(forward_cs, likelihood_tcs)
    before_tcs = xp.empty_like(likelihood_tcs)
    marginal_ts = xp.empty((n_targets, n_samples), F32)
    _forward(likelihood_tcs, chain.stay_t, chain.kind_t, chain.prior_jcs, belief_cs, before_tcs, marginal_ts)

    after_cs = _own_message(backward_cs, likelihood_tcs)
    copies_ts = xp.empty((n_targets, n_samples), F32)
    draws_jcs = xp.zeros_like(chain.prior_jcs)
    scratch_cs = belief_cs
    _backward(
        likelihood_tcs,
        chain.stay_t,
        chain.kind_t,
        chain.prior_jcs,
        after_cs,
        before_tcs,
        copies_ts,
        draws_jcs,
        scratch_cs,
    )
    return Decoded(
        before_tcs=before_tcs,
        after_tcs=likelihood_tcs,
        copies_ts=copies_ts,
        marginal_ts=marginal_ts,
        draws_jcs=draws_jcs,
    )


def _own_message(message_cs: np.ndarray | None, likelihood_tcs: Array) -> Array:
    """Return a copy of a message on the likelihoods' device, or a flat message if there is none."""
    xp = array_module(likelihood_tcs)
    if message_cs is None:
        return xp.full(likelihood_tcs.shape[1:], 1 / N_STATES, F32)
    return xp.array(message_cs, F32, order="C")


@Kernel
def _forward(
    likelihood_tcs: Array,
    stay_t: Array,
    kind_t: Array,
    prior_jcs: Array,
    belief_cs: Array,
    before_tcs: Array,
    marginal_ts: Array,
) -> None:
    """Carry `belief_cs` across the targets, and fill the last two arrays."""
    n_targets, _, n_samples = likelihood_tcs.shape
    for t in range(n_targets):
        stay = stay_t[t]
        marginal_s = marginal_ts[t]
        for c in range(N_STATES):
            belief_s = belief_cs[c]
            before_s = before_tcs[t, c]
            prior_s = prior_jcs[kind_t[t], c]
            for s in lanes(n_samples):
                before_s[s] = stay * belief_s[s] + (F32(1) - stay) * prior_s[s]

        for s in lanes(n_samples):
            marginal_s[s] = 0
        for c in range(N_STATES):
            before_s = before_tcs[t, c]
            likelihood_s = likelihood_tcs[t, c]
            for s in lanes(n_samples):
                marginal_s[s] += before_s[s] * likelihood_s[s]

        for c in range(N_STATES):
            belief_s = belief_cs[c]
            before_s = before_tcs[t, c]
            likelihood_s = likelihood_tcs[t, c]
            for s in lanes(n_samples):
                belief_s[s] = before_s[s] * likelihood_s[s] / marginal_s[s]


@Kernel
def _backward(
    likelihood_tcs: Array,
    stay_t: Array,
    kind_t: Array,
    prior_jcs: Array,
    message_cs: Array,
    before_tcs: Array,
    copies_ts: Array,
    draws_jcs: Array,
    scratch_cs: Array,
) -> None:
    """Carry `message_cs` back across the targets, leaving it in place of each likelihood. Fill the copies and draws."""
    n_targets, _, n_samples = likelihood_tcs.shape
    by_prior_s = scratch_cs[0]  # sum(prior * onward), and then stay over that sum
    by_before_s = scratch_cs[1]  # sum(before * onward), and then its inverse
    for row in range(n_targets - 1, -1, -1):
        t = opaque(row)
        stay = stay_t[t]
        copies_s = copies_ts[t]
        for s in lanes(n_samples):
            by_prior_s[s] = 0
            by_before_s[s] = 0
            copies_s[s] = 0

        # The message takes in this target's likelihood, which makes it `onward`.
        for c in range(N_STATES):
            message_s = message_cs[c]
            likelihood_s = likelihood_tcs[t, c]
            for s in lanes(n_samples):
                after = message_s[s]
                message_s[s] = after * likelihood_s[s]
                likelihood_s[s] = after
            before_s = before_tcs[t, c]
            prior_s = prior_jcs[kind_t[t], c]
            for s in lanes(n_samples):
                by_prior_s[s] += message_s[s] * prior_s[s]
                by_before_s[s] += message_s[s] * before_s[s]
                copies_s[s] += message_s[s] * before_s[s] * F32(c)
        for s in lanes(n_samples):
            by_before_s[s] = F32(1) / by_before_s[s]
            by_prior_s[s] = stay / by_prior_s[s]
            copies_s[s] *= by_before_s[s]

        # The message steps back to the target before.
        for c in range(N_STATES):
            message_s = message_cs[c]
            prior_s = prior_jcs[kind_t[t], c]
            draws_s = draws_jcs[kind_t[t], c]
            for s in lanes(n_samples):
                draws_s[s] += (F32(1) - stay) * prior_s[s] * message_s[s] * by_before_s[s]
                message_s[s] = message_s[s] * by_prior_s[s] + (F32(1) - stay)
