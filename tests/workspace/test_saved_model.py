"""Calling new samples against a saved model, and updating it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from covmodel import InputError, Model, Options, Workspace, cohort_from_array, read_cohort
from tests.support.cohorts import WITH_SEX, Truth, events, flags, passing, plant
from tests.support.commands import command, refusal

OLD = slice(0, 60)  # the samples that train the model
NEW = slice(60, 68)  # the first batch


@dataclass(frozen=True)
class Case:
    """A hundred samples, their planted events, and the model of the `OLD` ones."""

    truth: Truth
    counts: np.ndarray
    planted: set
    model: Model

    def call(self, counts, model=None, **settings):
        """Call the columns of `counts`, as n0, n1 and so on, against `model` or else the case's own."""
        names = [f"n{column}" for column in range(counts.shape[1])]
        with cohort_from_array(counts, self.truth.targets, names) as cohort:
            return Workspace(cohort, threads=1, model=model or self.model, **settings).call()

    def planted_in(self, columns):
        """Return the events of a slice of the samples, which are numbered from its start."""
        inside = range(columns.start, columns.stop)
        return {(sample - columns.start, *event) for sample, *event in self.planted if sample in inside}


@pytest.fixture(scope="module")
def case():
    """The samples have a common deletion, and some are of a kit that lacks three genes."""
    truth = Truth(WITH_SEX, 100, depth=600, karyotypes=["XX", "XY"] * 33 + ["XXY"] + ["XX"] * 33)
    genotypes = 2 - truth.rng.binomial(2, 0.3, 100)
    common = [(sample, 122, 132, cn) for sample, cn in enumerate(genotypes) if cn != 2]
    rare = [(60, 20, 26, 1), (61, 830, 835, 0), (62, 300, 600, 3), (63, 700, 702, 0), (9, 50, 55, 3)]
    planted = plant(truth, common + rare)
    counts = truth.counts()
    lacking_rows = [*range(200, 210), *range(410, 420), *range(650, 660)]
    other_kit = [*range(0, 60, 3), 64]
    counts[np.ix_(lacking_rows, other_kit)] = 0
    return Case(truth=truth, counts=counts, planted=planted, model=truth.run(counts[:, OLD]).model)


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("options", [None, Options(learning_targets=400, block_targets=128)], ids=["all", "subset"])
def test_new_samples_are_called(case, update, options):
    result = case.call(case.counts[:, NEW], options=options, update=update)
    assert events(result) == case.planted_in(NEW)
    assert flags(result) == {}
    assert list(result.samples["sex"]) == case.truth.karyotypes[NEW]
    assert (result.power().to_numpy()[200:210, 4] == 0).all()
    assert (result.model is not case.model) == update


def test_a_samples_calls_do_not_depend_on_the_others(case):
    counts = case.counts[:, NEW].copy()
    counts[:, 7] = 0
    counts[:, 5] = counts[::-1, 5]
    together = case.call(counts)
    assert set(flags(together)) == {5, 7}
    assert not passing(together)["sample"].isin(["n5", "n7"]).any()
    for column in (0, 2, 6):
        alone = case.call(counts[:, [column]]).calls
        in_batch = together.calls[together.calls["sample"] == f"n{column}"].reset_index(drop=True)
        labels = ["sample", "site"]
        pd.testing.assert_frame_equal(alone.drop(columns=labels), in_batch.drop(columns=labels), rtol=1e-3, atol=0.11)


def test_frequencies_are_the_models(case):
    carriers = np.array([sample for sample, first, _, _ in case.planted if first == 122])
    new_carrier = carriers[carriers > 60].min()
    calls = passing(case.call(case.counts[:, [60, new_carrier]]))
    frequency_by_size = calls.groupby("targets")["frequency"].first()
    assert frequency_by_size[6] == 0
    assert frequency_by_size[10] == pytest.approx((carriers < 60).sum() / 60, abs=0.001)


def test_a_less_certain_model_gives_lower_qualities(case):
    def quality_against(model):
        return case.call(case.counts[:, [60]], model).calls.query("targets == 6")["quality"].item()

    information = case.model.information
    weaker = replace(information, information_t=information.information_t / 20)
    assert quality_against(case.model) > 1.2 * quality_against(replace(case.model, information=weaker))


def test_other_targets_or_another_recipe_are_refused(case):
    targets = case.truth.targets
    shifted = targets.assign(start=targets["start"] - 1)
    message = r"Target 1 is 1:2999999-3000149 here, but 1:3000000-3000149 there.*All are off"
    with pytest.raises(InputError, match=message):
        Workspace(cohort_from_array(case.counts[:, :1], shifted, ["a"]), model=case.model)
    with pytest.raises(InputError, match="Target 401 is none here"):
        Workspace(cohort_from_array(case.counts[:400, :1], targets[:400], ["a"]), model=case.model)
    with pytest.raises(InputError, match="no recipe, and the model's had"):
        case.call(case.counts[:, :1], replace(case.model, recipe={"padding": 250}))


def test_a_selection_of_regions_is_called(case, tmp_path):
    matrix = case.truth.targets.drop(columns="name").assign(a=case.counts[:, 63])
    matrix.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    with read_cohort(tmp_path / "a.tsv", regions=["2", "3"]) as cohort:
        result = Workspace(cohort, model=case.model).call()
    with read_cohort(tmp_path / "a.tsv", exclude_regions="3") as cohort:
        updated = Workspace(cohort, model=case.model, update=True).call().model
    assert list(updated.targets.status_t) == list(case.model.targets.status_t)  # a selection retires no target
    assert events(result) == {(0, 400, 402, 0)}
    assert list(passing(result)["genes"]) == ["G3x10"]


def test_failed_and_known_samples_train_nothing(case):
    counts = case.counts
    rng = np.random.default_rng(0)
    noisy = rng.poisson(counts[:, 70] * rng.lognormal(0, 0.4, len(counts)))
    empty = np.zeros_like(noisy)
    shallow = counts[:, 71] // 15
    in_the_model = counts[:, 9]
    in_the_batch = counts[:, 67]
    others = np.column_stack([noisy, empty, shallow, in_the_model, in_the_batch])
    plain = case.call(counts[:, NEW], update=True)
    mixed = case.call(np.hstack([counts[:, NEW], others]), update=True)
    assert plain.model.training.n_samples == 68
    assert mixed.model.training.n_samples == 68
    assert_allclose(mixed.model.typical_log_t, plain.model.typical_log_t, atol=1e-3)
    assert (11, 50, 55, 3) in events(mixed)
    again = case.call(counts[:, NEW], plain.model, update=True)
    assert again.model.checksum == plain.model.checksum


def test_carriers_do_not_move_the_baseline(case):
    model = case.model
    for first in (68, 76, 84):
        batch = case.counts[:, first : first + 8].copy()
        batch[500:560, :5] = case.truth.rng.binomial(batch[500:560, :5], 0.5)
        result = case.call(batch, model, update=True)
        assert {(sample, 500, 560, 1) for sample in range(5)} <= events(result)
        model = result.model
    shift_t = model.typical_log_t - case.model.typical_log_t
    assert abs(shift_t[500:560].mean()) < 0.02


def test_a_bias_that_the_model_was_too_small_to_learn_is_no_new_lot():
    truth = Truth(n_samples=36)
    truth.log_bias += truth.rng.normal(0, 0.035, (len(truth.targets), 1)) * truth.rng.normal(size=36)
    counts = truth.counts()
    model = truth.run(counts[:, :12]).model
    with cohort_from_array(counts[:, 12:], truth.targets, truth.names[12:]) as batch:
        result = Workspace(batch, model=model, update=True).call()
    assert result.model.n_factors > model.n_factors
    assert not any("new bias" in note for note in result.notes)


def test_a_new_lot_becomes_a_factor_that_is_retired_once_it_is_gone(case):
    rng = np.random.default_rng(1)
    lot = rng.poisson(case.counts[:, 68:84] * rng.lognormal(0, 0.3, (len(case.counts), 1)))
    lot[40:46, 8] //= 2
    assert set(flags(case.call(lot[:, :8]))) == set(range(8))
    first = case.call(lot[:, :8], update=True)
    assert first.model.training.history[-1]["new_factors"] == 1
    assert first.model.n_factors == case.model.n_factors + 1
    assert any("new bias" in note for note in first.notes)
    later = case.call(lot[:, 8:], first.model)
    assert flags(later) == {}
    assert (0, 40, 46, 1) in events(later)

    model = first.model
    for _ in range(7):
        model = case.call(case.truth.counts()[:, 68:], model, options=Options(half_life=8), update=True).model
    assert model.n_factors == case.model.n_factors


def test_a_model_stays_finite_however_fast_it_forgets(case):
    model = case.model
    for first in (68, 70, 72):  # women alone, so nothing renews Y
        batch = case.counts[:, first : first + 2]
        model = case.call(batch, model, options=Options(half_life=0.001), update=True).model
    assert model.training.n_samples == 66
    for values in (model.bias_t, model.loading_tk, model.params.noise_t):
        assert np.isfinite(values).all()


def test_the_commands(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    replace(case.model, recipe={"assay": "capture"}).save("model")
    checksum = Model.load("model").checksum
    command("simulate --model model --samples 12 --depth 900 -o drawn")
    command("update drawn/counts.tsv.gz --model model -o out")

    truth = pd.read_csv("drawn/truth.tsv", sep="\t")
    found = truth.merge(pd.read_csv("out/calls.tsv", sep="\t"), on=["sample", "start", "end", "cn"])
    assert len(found) > 0.8 * len(truth) > 10
    assert pd.read_csv("out/samples.tsv", sep="\t")["depth"].median() == pytest.approx(900, rel=0.2)
    assert Model.load("model").checksum == checksum
    assert json.loads(Path("out/run.json").read_text())["called_against"] == checksum
    described = command("info out")
    assert "72 seen" in described
    assert checksum[:12] in described
    assert "would delete the input" in refusal("call drawn/counts.tsv.gz --model out/model -o out --overwrite")

    header = Path("model/model.json")
    header.write_text(header.read_text().replace('"n_samples": 60', '"n_samples": 61'))
    assert "not a whole covmodel model" in refusal("info model")
