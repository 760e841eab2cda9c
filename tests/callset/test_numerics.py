"""The grouping into sites and the tests of a site, against plain references."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from covmodel.callset.site_tests import batch_p_values, hwe_p_values
from covmodel.callset.sites import find_sites
from covmodel.genome.target_index import TargetIndex
from tests.support.cohorts import layout

TARGETS = layout({"1": 40, "2": 30})


def random_calls(rng, has_kt, kit_b):
    rows = []
    for batch, kit in enumerate(kit_b):
        for _ in range(25):
            own = TARGETS[has_kt[kit] & (TARGETS["contig"] == rng.choice(["1", "2"]))]
            first = rng.integers(len(own))
            held = own.iloc[first : first + rng.geometric(0.2)]
            place = (held["contig"].iloc[0], held["start"].min(), held["end"].max())
            rows.append((batch, kit, *place, rng.choice(["DEL", "DUP"]), rng.choice(["PASS", "PASS", "low_quality"])))
    return pd.DataFrame(rows, columns=["batch", "kit", "contig", "start", "end", "type", "filter"])


def founders(calls, has_kt):
    site_n, founder_j = find_sites(
        calls, calls["batch"].to_numpy(), calls["kit"].to_numpy(), TargetIndex(TARGETS), has_kt
    )
    return np.append(founder_j, -1)[site_n]


@pytest.mark.parametrize("seed", range(6))
def test_a_call_joins_its_best_earlier_site_and_no_later_batch_changes_that(seed):
    rng = np.random.default_rng(seed)
    has_kt = rng.random((2, len(TARGETS))) < [[1], [0.6]]
    calls = random_calls(rng, has_kt, rng.integers(2, size=4))
    founder_n = founders(calls, has_kt)
    inside_nt = np.array(
        [
            TARGETS.eval("contig == @c.contig and @c.start <= start <= @c.end", local_dict={"c": c})
            for c in calls.itertuples()
        ]
    )
    kit_n = calls["kit"].to_numpy()

    def share(one, other):
        shares = []
        for has_t in has_kt[kit_n[[one, other]]]:
            a_t, b_t = inside_nt[[one, other]] & has_t
            shares.append((a_t & b_t).sum() / max(a_t.sum(), b_t.sum()))
        return min(shares) * (calls["type"][one] == calls["type"][other])

    sites = np.unique(founder_n[founder_n >= 0])
    assert (calls["filter"][sites] == "PASS").all()
    for call in calls.itertuples():
        earlier = [site for site in sites if call.filter != "PASS" or calls["batch"][site] < call.batch]
        best = max(earlier, key=lambda site: share(call.Index, site), default=None)
        if best is not None and share(call.Index, best) >= 0.5:
            assert founder_n[call.Index] == best
        elif call.filter == "PASS":
            assert calls["batch"][founder_n[call.Index]] == call.batch
            assert share(call.Index, founder_n[call.Index]) >= 0.5
        else:
            assert founder_n[call.Index] == -1
    passes = (calls["filter"] == "PASS")[:50]
    assert list(founders(calls[:50], has_kt)[passes]) == list(founder_n[:50][passes])


def test_the_batch_test_bounds_the_exact_tails_closely():
    rng = np.random.default_rng(1)
    callable_bj = rng.integers(0, 200, (4, 2000))
    carriers_bj = rng.binomial(
        callable_bj, rng.beta(1, 6, 2000) * np.where(np.arange(2000) < 200, [[1], [1], [1], [0.1]], 1)
    )
    exact = stats.hypergeom(callable_bj.sum(axis=0), carriers_bj.sum(axis=0), callable_bj)
    tails_j = np.minimum(exact.cdf(carriers_bj), exact.sf(carriers_bj - 1)).min(axis=0)
    expected_j = np.minimum(2 * (callable_bj > 0).sum(axis=0) * tails_j, 1)
    p_j = batch_p_values(carriers_bj, callable_bj)
    assert (p_j >= expected_j * (1 - 1e-6)).all()
    assert (p_j[expected_j < 0.01] < 1.2 * expected_j[expected_j < 0.01]).all()
    assert (p_j[200:] < 0.05).mean() < 0.05 < (p_j[:200] < 1e-4).mean()


@pytest.mark.parametrize(("homozygotes", "heterozygotes", "n_people"), [(1, 1, 5), (2, 0, 6), (0, 4, 4), (3, 2, 6)])
def test_the_hardy_weinberg_test_agrees_with_shuffled_alleles(homozygotes, heterozygotes, n_people):
    alleles = np.tile(np.arange(2 * n_people) < 2 * homozygotes + heterozygotes, (100_000, 1))
    shuffled = np.random.default_rng(0).permuted(alleles, axis=1)
    chances = np.bincount((shuffled[:, ::2] != shuffled[:, 1::2]).sum(axis=1)) / len(shuffled)
    expected = chances[chances <= chances[heterozygotes] * 1.03].sum()
    [p] = hwe_p_values(*np.array([[homozygotes], [heterozygotes], [n_people]]))
    assert p == pytest.approx(expected, abs=0.005)
