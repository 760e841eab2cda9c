"""Segments and their qualities, against chances that the dense reference sums over all paths."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from covmodel.hmm import screen
from covmodel.hmm.candidates import Candidates
from covmodel.hmm.segments import PHRED, PartialSegments, find_segments
from tests.support.chains import TAIL_S, decode_in_blocks, dense_chain, random_chain, reference_logs

N_TARGETS = 60
STATES = np.arange(6)
in_blocks = pytest.mark.parametrize(("seed", "cuts"), [(0, []), (1, [7, 8, 31]), (2, range(1, N_TARGETS))])


def candidates_by_block(evidence, chain, cuts):
    rows = np.arange(N_TARGETS)
    found = []
    for targets, own_chain, decoded in decode_in_blocks(evidence, chain, cuts):
        found.append(Candidates.of(rows[targets], evidence[targets], own_chain, decoded.cells, TAIL_S))
    return found


def log_border_is_wrong(dense, call, inside, outside):
    """Return the log chance that the inside target is not of the call's type, or that the outside one is like it."""
    same_type_c = np.sign(STATES - call.ploidy) == np.sign(call.cn - call.ploidy)
    ways = [dense.log_chance(inside, ~same_type_c)]
    is_linked = 0 <= outside < N_TARGETS and dense.stay_t[max(inside, outside)] > 0
    if is_linked:
        for copies in STATES[same_type_c]:
            ways.append(dense.log_chance([inside, outside], copies == STATES))
    return logsumexp(ways)


def log_copy_number_is_wrong(dense, call, log_neutral):
    """Return the log chance that there is no CNV, or one with another copy number throughout."""
    logs_c = dense.log_likelihood_tc[call.first : call.stop].sum(axis=0) + np.log(dense.prior_tc[call.first])
    is_cnv_c = call.ploidy != STATES
    log_another = logsumexp(logs_c[is_cnv_c & (call.cn != STATES)]) - logsumexp(logs_c[is_cnv_c])
    return np.logaddexp(log_neutral, np.log1p(-np.exp(log_neutral)) + log_another)


def about_phred(log_chance):
    return pytest.approx(-PHRED * log_chance, rel=1e-3, abs=0.01)


@in_blocks
@pytest.mark.parametrize("hit_odds", [0, screen.MIN_HIT_ODDS])
def test_qualities_are_exact_chances(seed, cuts, hit_odds, monkeypatch):
    monkeypatch.setattr(screen, "MIN_HIT_ODDS", hit_odds)
    evidence, chain = random_chain(seed, N_TARGETS)
    logs_tcs = reference_logs(evidence)

    segments = find_segments(Candidates.join(candidates_by_block(evidence, chain, cuts)))

    assert len(segments.cn) >= 4
    for i, cn_quality in enumerate(segments.cn_quality):
        call = segments[i]
        dense = dense_chain(logs_tcs, chain, call.sample)
        log_neutral = dense.log_chance(slice(call.first, call.stop), call.ploidy == STATES)
        assert call.quality == about_phred(log_neutral)
        assert call.start_quality == about_phred(log_border_is_wrong(dense, call, call.first, call.first - 1))
        assert call.end_quality == about_phred(log_border_is_wrong(dense, call, call.stop - 1, call.stop))
        assert cn_quality == about_phred(log_copy_number_is_wrong(dense, call, log_neutral))


def in_order(segments):
    return segments[np.lexsort((segments.cn, segments.first, segments.sample))]


@in_blocks
def test_segments_of_blocks_add_up_to_those_of_the_whole(seed, cuts):
    evidence, chain = random_chain(seed, N_TARGETS)
    blocks = candidates_by_block(evidence, chain, cuts)
    whole = in_order(find_segments(Candidates.join(blocks)))

    parts = [PartialSegments.of(cells.row.min(), cells.row.max(), cells) for cells in blocks]
    added = in_order(reduce(add, parts).closed())

    for name, values in vars(added).items():
        assert_allclose(values, getattr(whole, name), err_msg=name)
