"""Cohorts in which a factor, or a wrong baseline, could take a CNV that several samples share."""

import numpy as np
import pytest

from covmodel import Model, Workspace, cohort_from_array
from tests.support.cohorts import Truth, events, passing, plant

FAMILY = [0, 1, 2]
SITE = (102, 108)


def with_own_bias(truth, samples, deviation, between_genes=0.0):
    """Give some samples a bias of their own, which differs between targets and may differ between genes too."""
    n_targets = len(truth.targets)
    gene_bias_t = np.repeat(truth.rng.normal(0, between_genes, n_targets // 10), 10)
    truth.log_bias[:, samples] += (truth.rng.normal(0, deviation, n_targets) + gene_bias_t)[:, None]


def genotypes(truth, result, first, stop):
    return result.genotype(truth.interval(first, stop))["cn"].to_numpy(float, na_value=np.nan)


def reasons_at(truth, result, row):
    target = truth.targets.iloc[row]
    on_contig = result.no_calls[result.no_calls["contig"] == target["contig"]]
    return set(on_contig["reason"][(on_contig["start"] <= target["start"]) & (on_contig["end"] >= target["end"])])


@pytest.mark.parametrize("seed", range(2))
def test_a_family_with_a_bias_of_its_own_keeps_its_deletions(seed):
    truth = Truth(n_samples=30, seed=seed)
    with_own_bias(truth, FAMILY, 0.15)
    planted = plant(truth, [(sample, *SITE, 1) for sample in FAMILY] + [(0, 402, 408, 1), (1, 402, 408, 1)])
    assert events(truth.run()) == planted


@pytest.mark.parametrize("n_parts", [2, 3])
def test_a_library_sequenced_twice_keeps_its_deletion(n_parts):
    truth = Truth(n_samples=30, depth=800)
    with_own_bias(truth, [29], 0.1)
    truth.copies[slice(*SITE), 29] = 1
    counts = truth.counts()
    parts = truth.rng.multinomial(counts[:, 29], [1 / n_parts] * n_parts)
    result = truth.run(np.c_[counts[:, :29], parts])
    assert events(result) == {(29 + part, *SITE, 1) for part in range(n_parts)}


def test_a_bias_as_large_as_a_cnv_gives_no_wrong_statement():
    truth = Truth(n_samples=30)
    with_own_bias(truth, FAMILY, 0.1, between_genes=0.35)
    sites = [(first, first + 10) for first in (100, 250, 400, 550, 700)]
    plant(truth, [(sample, *site, 1) for sample in (0, 1) for site in sites])
    result = truth.run()
    assert not [event for event in events(result) if event[0] == 2]
    for site in sites:
        cn_s = genotypes(truth, result, *site)
        assert all(np.isnan(cn) or cn == true for cn, true in zip(cn_s[:3], (1, 1, 2), strict=True))
        assert (cn_s[3:] == 2).all()
    assert "bias_or_cnv" in set(result.no_calls["reason"])


@pytest.mark.parametrize("length", [1, 6])
def test_homozygotes_without_heterozygotes_leave_the_others_normal(length):
    truth = Truth(n_samples=30)
    planted = plant(truth, [(sample, 102, 102 + length, 0) for sample in range(10)])
    assert events(truth.run()) == planted


def test_a_leaking_deletion_that_most_people_carry_is_one_call_each():
    truth = Truth(n_samples=24, depth=150)
    truth.log_bias -= truth.log_bias.mean(axis=1, keepdims=True) - np.log(150)  # in a genome, all bins are alike
    copies_s = np.array([0] * 11 + [1] * 11 + [2] * 2)
    truth.copies[100:110] = 0.3 + 0.85 * copies_s
    result = truth.run()
    assert events(result) == {(sample, 100, 110, cn) for sample, cn in enumerate(copies_s) if cn != 2}
    assert genotypes(truth, result, 100, 110).tolist() == copies_s.tolist()


def test_a_paralogue_gets_no_call_now_or_against_the_saved_model(tmp_path):
    truth = Truth(n_samples=60)
    truth.copies[slice(*SITE)] = 1 + truth.rng.binomial(2, 0.35, 60) / 2
    counts = truth.counts()
    first = truth.run(counts[:, :50])
    first.model.save(tmp_path / "model")
    with cohort_from_array(counts[:, 50:], truth.targets, truth.names[50:]) as cohort:
        later = Workspace(cohort, model=Model.load(tmp_path / "model")).call()
    for result in (first, later):
        assert passing(result).empty
        assert np.isnan(genotypes(truth, result, *SITE)).all()
        assert reasons_at(truth, result, SITE[0]) & {"unclear_baseline", "no_whole_copies"}


def test_a_target_that_follows_the_sequencing_runs_is_filtered():
    # A small panel has fewer factors than runs, so none can take up what three runs do to one target.
    truth = Truth({"1": 100}, n_samples=320)
    runs = np.arange(320).reshape(16, 20)
    for run in runs:
        with_own_bias(truth, run, 0.05)
    truth.copies[55, runs[:3].ravel()] = 1
    result = truth.run()
    assert not [event for event in events(result) if event[1] <= 55 < event[2]]
    assert reasons_at(truth, result, 55) == {"batch_effect"}


def test_updates_do_not_unlearn_a_founder_deletion():
    truth = Truth({"1": 400}, n_samples=88)
    truth.dispersion[:] = 0.005
    rows = [55, 155, 255]
    truth.copies[np.ix_(rows, [*range(24, 84, 2), *range(84, 88)])] = 1
    counts = truth.counts()
    model = truth.run(counts[:, :24]).model
    for first in range(24, 84, 12):
        with cohort_from_array(counts[:, first : first + 12], truth.targets, truth.names[first : first + 12]) as batch:
            model = Workspace(batch, model=model, update=True).call().model
    with cohort_from_array(counts[:, 84:], truth.targets, truth.names[84:]) as patients:
        result = Workspace(patients, model=model).call()
    assert events(result) == {(sample, row, row + 1, 1) for sample in range(4) for row in rows}


def test_an_update_keeps_the_deletion_of_a_family_with_a_new_bias():
    truth = Truth(n_samples=52)
    with_own_bias(truth, [40, 41, 42], 0.15)
    plant(truth, [(sample, *SITE, 1) for sample in (40, 41, 42)])
    counts = truth.counts()
    model = truth.run(counts[:, :40]).model
    with cohort_from_array(counts[:, 40:], truth.targets, truth.names[40:]) as batch:
        result = Workspace(batch, model=model, update=True).call()
    assert result.model.n_factors > model.n_factors
    assert events(result) == {(sample, *SITE, 1) for sample in FAMILY}


def test_a_target_that_halves_in_a_whole_batch_is_no_deletion_then_or_later():
    truth = Truth({"1": 400}, n_samples=60)
    truth.copies[55, 40:] = 1
    counts = truth.counts()
    model = truth.run(counts[:, :40]).model
    with cohort_from_array(counts[:, 40:56], truth.targets, truth.names[40:56]) as batch:
        updated = Workspace(batch, model=model, update=True).call()
    with cohort_from_array(counts[:, 56:], truth.targets, truth.names[56:]) as patients:
        later = Workspace(patients, model=updated.model).call()
    assert not events(updated)
    assert not events(later)
