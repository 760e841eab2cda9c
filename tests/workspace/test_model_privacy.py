"""A model holds nothing that only one person has, and a batch's own polymorphism is not rare."""

import numpy as np
import pytest

from covmodel import Workspace, cohort_from_array
from tests.support.cohorts import Truth, events, passing, plant

N_SAMPLES = 20
DELETED = slice(100, 140)


def call(truth, counts, model, **settings):
    with cohort_from_array(counts, truth.targets, truth.names[: counts.shape[1]]) as batch:
        return Workspace(batch, threads=1, model=model, **settings).call()


@pytest.fixture(scope="module")
def private():
    """The result of a cohort with one man, a large deletion in one sample, and a kit of one sample."""
    truth = Truth({"1": 300, "2": 400, "X": 60, "Y": 16}, N_SAMPLES, karyotypes=["XY"] + ["XX"] * (N_SAMPLES - 1))
    truth.copies[DELETED, 3] = 0
    counts = truth.counts()
    counts[300:700:10, 4] = 0
    return truth.run(counts)


def test_one_samples_kit_is_not_kept(private):
    assert any("another kit" in note for note in private.notes)
    assert private.model.targets.lacking_tg.shape[1] == 0


def test_the_only_mans_counts_on_y_are_not_kept(private):
    assert not private.model.targets.level_t[-16:].any()


def test_a_deletion_leaves_no_dent_in_the_sums(private):
    model = private.model
    counting_t = np.exp(-model.typical_log_t)
    n_samples_t = model.information.information_t * (model.params.noise_t + counting_t)
    for values_t in (n_samples_t, model.targets.level_t * counting_t):
        assert values_t[DELETED].mean() == pytest.approx(values_t[:100].mean(), rel=0.4 / N_SAMPLES)


@pytest.mark.parametrize("n_parts", [0, 2, 4], ids=["same counts", "two lanes", "four lanes"])
def test_one_person_is_one_carrier(n_parts):
    truth = Truth({"1": 400}, N_SAMPLES, depth=1500)
    plant(truth, [(0, 50, 56, 1), (0, 150, 156, 0), (0, 350, 356, 4), (1, 250, 260, 1), (2, 250, 256, 1)])
    counts = truth.counts()
    parts = truth.rng.multinomial(counts[:, 0], [1 / n_parts] * n_parts) if n_parts else counts[:, [0, 0]]
    result = truth.run(np.c_[counts[:, 1:], parts])
    assert {(N_SAMPLES - 1, 150, 156, 0), (N_SAMPLES, 150, 156, 0)} <= events(result)
    model = result.model
    sites = model.site_counts
    assert list(zip(sites.first, sites.stop, sites.carriers, strict=True)) == [(250, 256, 2)]
    for values_t in vars(model.common).values():
        assert not values_t[:250].any() and not values_t[260:].any()


@pytest.fixture(scope="module")
def later():
    """A model, and the counts of ten later samples. Five have one deletion, two another, and one a third."""
    truth = Truth({"1": 400}, 40)
    plant(truth, [(sample, 50, 56, 1) for sample in range(30, 35)])
    plant(truth, [(35, 150, 154, 1), (36, 150, 154, 1), (39, 250, 258, 0)])
    counts = truth.counts()
    return truth, counts[:, 30:], truth.run(counts[:, :30]).model


def test_an_update_by_one_person_adds_no_site(later):
    truth, counts, model = later
    parts = truth.rng.multinomial(counts[:, 9], [0.5, 0.5])
    updated = call(truth, parts, model, update=True).model
    assert not len(updated.site_counts.first)
    assert not any(values_t.any() for values_t in vars(updated.common).values())


@pytest.mark.parametrize("update", [False, True])
def test_a_polymorphism_that_the_model_lacks_is_not_rare(later, update):
    frequency_by_size = passing(call(*later, update=update)).groupby("targets")["frequency"].max()
    assert frequency_by_size.to_dict() == {4: 0, 6: 5 / 40, 8: 0}
