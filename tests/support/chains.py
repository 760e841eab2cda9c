"""Small problems for the HMM, and their solution in blocks."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covmodel.hmm.emissions import Evidence
from covmodel.hmm.forward_backward import Decoded, decode
from covmodel.hmm.transfer import pass_backward, pass_forward, transfer_matrix
from covmodel.hmm.transitions import START_RATES, Chain, copy_priors
from tests.support import reference

F32 = np.float32
N_SAMPLES = 5
PLOIDY_S = np.array([2, 2, 1, 2, 3])
TAIL_S = np.array([8, 30, 30, 100, 60], F32)
SAMPLE_WITHOUT_DATA = 1
MOSAIC_SAMPLE = 3  # halfway between one copy and two, which keeps the HMM undecided


class DecodedBlock(NamedTuple):
    """One block's targets, their transitions and their posterior."""

    targets: slice
    chain: Chain
    decoded: Decoded


def even_evidence(counts_ts, expected, dispersion):
    """Return the evidence of some counts that all have the same prediction."""
    return Evidence(
        counts_ts=np.asarray(counts_ts, np.int32),
        expected_ts=np.full(np.shape(counts_ts), expected, F32),
        dispersion_ts=np.full(np.shape(counts_ts), dispersion, F32),
        leak_t=np.zeros(len(counts_ts), F32),
    )


def random_chain(seed, n_targets=200):
    """Return the evidence and the chain of a problem with events of all strengths, masked cells and a common CNV."""
    rng = np.random.default_rng(seed)
    copies_ts = np.tile(PLOIDY_S.astype(float), (n_targets, 1))
    for _ in range(n_targets // 12):
        first = rng.integers(n_targets)
        copies = rng.choice([0.01, 1, 3, 4])
        length = rng.choice([1, 2, 5, 30])
        copies_ts[first : first + length, rng.integers(N_SAMPLES)] = copies
    copies_ts[:, MOSAIC_SAMPLE] = 1.41

    expected_ts = rng.lognormal(4.5, 1, copies_ts.shape)
    dispersion_ts = rng.lognormal(-5, 0.7, copies_ts.shape)
    counts_ts = rng.poisson(expected_ts * copies_ts / 2 * rng.gamma(1 / dispersion_ts, dispersion_ts))
    counts_ts = counts_ts.clip(0, 3.9 * expected_ts)  # the reference has no MAX_RATIO
    counts_ts[rng.random(counts_ts.shape) < 0.05] = -1
    counts_ts[:, SAMPLE_WITHOUT_DATA] = -1
    evidence = Evidence(
        counts_ts=counts_ts.astype(np.int32),
        expected_ts=expected_ts.astype(F32),
        dispersion_ts=dispersion_ts.astype(F32),
        leak_t=np.zeros(n_targets, F32),
    )

    is_break_t = rng.random(n_targets) < 0.005
    is_break_t[0] = True
    stay_t = np.where(is_break_t, 0, rng.uniform(0.3, 0.7, n_targets))
    is_common_t = np.abs(np.arange(n_targets) - n_targets // 3) < 4
    ploidy_js = np.array([PLOIDY_S, PLOIDY_S], np.int8)
    chain = Chain(
        stay_t=stay_t.astype(F32),
        kind_t=is_common_t.astype(np.int64),
        prior_jcs=copy_priors(ploidy_js, np.array([0, 0.2]), np.array([0, 0.02]), START_RATES),
        ploidy_js=ploidy_js,
        is_rare_j=np.array([True, False]),
    )
    return evidence, chain


def reference_logs(evidence):
    """Return the reference's log likelihoods of a random chain's evidence."""
    return reference.log_likelihoods(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, TAIL_S)


def dense_chain(logs_tcs, chain, sample):
    """Return one sample's chain, for the reference to solve."""
    return reference.DenseChain(
        log_likelihood_tc=logs_tcs[:, :, sample].astype(float),
        stay_t=chain.stay_t,
        prior_tc=chain.prior_jcs[chain.kind_t, :, sample],
    )


def decode_in_blocks(evidence, chain, cuts):
    """Cut a random chain into blocks, pass the messages between them, and decode each."""
    parts = [slice(first, stop) for first, stop in pairwise([0, *sorted(cuts), len(chain.stay_t)])]
    chains = [replace(chain, stay_t=chain.stay_t[part], kind_t=chain.kind_t[part]) for part in parts]
    transfers = [_transfer(evidence[part], own) for part, own in zip(parts, chains, strict=True)]

    forward = [None]
    for transfer_scc in transfers[:-1]:
        forward.append(pass_forward(transfer_scc, forward[-1]))
    backward = [None]
    for transfer_scc in reversed(transfers[1:]):
        backward.insert(0, pass_backward(transfer_scc, backward[0]))

    blocks = []
    for i, part in enumerate(parts):
        decoded = decode(evidence[part], chains[i], TAIL_S, forward[i], backward[i])
        blocks.append(DecodedBlock(targets=part, chain=chains[i], decoded=decoded))
    return blocks


def _transfer(evidence, chain):
    return transfer_matrix(lambda targets: evidence[targets].likelihoods(TAIL_S), chain)
