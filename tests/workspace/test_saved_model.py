"""Calling new samples against a saved model, and updating it."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from covmodel import InputError, Model, Options, Workspace, cohort_from_array, read_cohort
from covmodel.data.model.tracker import HALF_LIFE, Tracker
from covmodel.data.model.trained import TrainedSamples
from covmodel.em.params import SavedTargets
from covmodel.em.targets import Regression, update_targets
from tests.support import reference
from tests.support.cohorts import WITH_SEX, Truth, events, flags, passing, plant

OLD, NEW = slice(0, 60), slice(60, 68)


@pytest.fixture(scope="module")
def case():
    """Sixty samples for the model, with a common deletion and a kit that lacks three genes, and more to come."""
    truth = Truth(WITH_SEX, 100, depth=600, karyotypes=["XX", "XY"] * 33 + ["XXY"] + ["XX"] * 33)
    genotypes = 2 - truth.rng.binomial(2, 0.3, 100)
    planted = plant(truth, [(s, 122, 132, cn) for s, cn in enumerate(genotypes) if cn != 2])
    planted |= plant(truth, [(60, 20, 26, 1), (61, 830, 835, 0), (62, 300, 600, 3), (63, 700, 702, 0), (9, 50, 55, 3)])
    counts = truth.counts()
    counts[np.ix_(np.r_[200:210, 410:420, 650:660], np.r_[0:60:3, 64])] = 0
    return truth, counts, planted, truth.run(counts[:, OLD]).model


def against(case, counts, model=None, options=None, **settings):
    with cohort_from_array(counts, case[0].targets, [f"n{i}" for i in range(counts.shape[1])]) as cohort:
        return Workspace(cohort, threads=1, model=model or case[3], options=options, **settings).call()


def planted_in(case, columns):
    return {(s - columns.start, *event) for s, *event in case[2] if columns.start <= s < columns.stop}


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("options", [None, Options(learning_targets=400, block_targets=128)], ids=["all", "subset"])
def test_new_samples_are_called(case, update, options):
    result = against(case, case[1][:, NEW], options=options, update=update)
    assert (events(result), flags(result)) == (planted_in(case, NEW), {})
    assert list(result.samples["sex"]) == case[0].karyotypes[NEW]
    assert (result.power().to_numpy()[200:210, 4] == 0).all()
    assert (result.model is case[3]) != update


def test_a_samples_calls_do_not_depend_on_the_others(case):
    counts = case[1][:, NEW].copy()
    counts[:, 7], counts[:, 5] = 0, counts[::-1, 5]
    together = against(case, counts)
    assert set(flags(together)) == {5, 7}
    assert not passing(together)["sample"].isin(["n5", "n7"]).any()
    for s in (0, 2, 6):
        alone, own = against(case, counts[:, [s]]).calls, together.calls[together.calls["sample"] == f"n{s}"]
        shown = [name for name in own if name not in ("sample", "site")]
        pd.testing.assert_frame_equal(alone[shown], own[shown].reset_index(drop=True), rtol=1e-3, atol=0.11)


def test_frequencies_are_the_models(case):
    carrier = next(s for s, first, *_ in sorted(case[2]) if first == 122 and s > 60)
    counts = case[1][:, [60, carrier]]
    frequency = passing(against(case, counts)).groupby("targets")["frequency"].first()
    share = sum(first == 122 and s < 60 for s, first, *_ in case[2]) / 60
    assert (frequency[6], frequency[10]) == (0, pytest.approx(share, abs=0.001))


def test_a_less_certain_model_gives_lower_qualities(case):
    information = case[3].information
    unsure = replace(case[3], information=replace(information, information_t=information.information_t / 20))
    qualities = (
        against(case, case[1][:, [60]], model).calls.query("targets == 6")["quality"] for model in (case[3], unsure)
    )
    assert next(qualities).item() > 1.2 * next(qualities).item()


def test_other_targets_or_another_recipe_are_refused(case):
    truth, counts, _, model = case
    shifted = truth.targets.assign(start=truth.targets["start"] - 1)
    with pytest.raises(
        InputError, match=r"Target 1 is 1:2999999-3000149 here, but 1:3000000-3000149 there.*All are off"
    ):
        Workspace(cohort_from_array(counts[:, :1], shifted, ["a"]), model=model)
    with pytest.raises(InputError, match="Target 901 is none here"):
        Workspace(cohort_from_array(counts[:900, :1], truth.targets[:900], ["a"]), model=model)
    with pytest.raises(InputError, match="no recipe, and the model's had"):
        against(case, counts[:, :1], replace(model, recipe={"padding": 250}))


def test_a_selection_of_regions_is_called_but_not_learned(case, tmp_path):
    truth, counts, _, model = case
    truth.targets.drop(columns="name").assign(a=counts[:, 63]).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    with read_cohort(tmp_path / "a.tsv", regions=["2", "3"]) as cohort:
        result = Workspace(cohort, model=model).call()
        with pytest.raises(InputError, match="exactly the model's targets"):
            Workspace(cohort, model=model, update=True)
    assert events(result) == {(0, 400, 402, 0)}
    assert list(passing(result)["genes"]) == ["G3x10"]


def test_failed_and_known_samples_teach_nothing(case):
    counts, rng = case[1], np.random.default_rng(0)
    noisy = rng.poisson(counts[:, 70] * rng.lognormal(0, 0.4, len(counts)))
    others = np.c_[noisy, 0 * noisy, counts[:, 71] // 15, counts[:, 9], counts[:, 67]]
    plain, mixed = (against(case, batch, update=True) for batch in (counts[:, NEW], np.c_[counts[:, NEW], others]))
    assert plain.model.training.n_samples == mixed.model.training.n_samples == 68
    assert_allclose(mixed.model.typical_log_t, plain.model.typical_log_t, atol=1e-3)
    assert (11, 50, 55, 3) in events(mixed)
    again = against(case, counts[:, NEW], plain.model, update=True)
    assert again.model.checksum == plain.model.checksum


def test_carriers_do_not_move_the_baseline(case):
    truth, counts, _, model = case
    for first in (68, 76, 84):
        batch = counts[:, first : first + 8].copy()
        batch[500:560, :5] = truth.rng.binomial(batch[500:560, :5], 0.5)
        result = against(case, batch, model, update=True)
        assert {(s, 500, 560, 1) for s in range(5)} <= events(result)
        model = result.model
    assert abs((model.typical_log_t - case[3].typical_log_t)[500:560].mean()) < 0.02


def test_a_new_lot_becomes_a_factor_that_is_retired_once_it_is_gone(case):
    truth, counts, _, model = case
    rng, quick = np.random.default_rng(1), Options(half_life=8)
    lot = rng.poisson(counts[:, 68:84] * rng.lognormal(0, 0.3, (len(counts), 1)))
    lot[40:46, 8] //= 2
    assert set(flags(against(case, lot[:, :8]))) == set(range(8))
    first = against(case, lot[:, :8], update=True)
    assert first.model.training.history[-1]["new_factors"] == 1
    assert any("new bias" in note for note in first.notes)
    later = against(case, lot[:, 8:], first.model)
    assert flags(later) == {}
    assert (0, 40, 46, 1) in events(later)

    model = first.model
    for _ in range(7):
        model = against(case, truth.counts()[:, 68:], model, quick, update=True).model
    assert model.n_factors == case[3].n_factors == first.model.n_factors - 1


def test_update_of_a_target_matches_its_dense_form():
    cells, targets, samples, priors = reference.random_problem(0)
    rng, x = np.random.default_rng(0), reference.design(samples)
    anchor = (targets.coefficient_tp + rng.normal(0, 0.02, (37, 4)))[:, :3].astype(np.float32)  # one factor is new
    information, noise, worth = (rng.uniform(low, 3 * low, 37).astype(np.float32) for low in (2000, 0.004, 20))
    memory = SavedTargets(anchor, noise, information, worth, *np.zeros((3, 37)))
    fit = update_targets(cells, targets, Regression(samples, replace(priors, kept=0.8), cells.counts_ts), memory)
    *_, weight, residual = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    for t, start in enumerate(targets.coefficient_tp):
        w, prior = weight[t] * samples.trains_s, reference.loading_precisions(start, priors)
        old, peak = information[t] * np.array([1, 1, 1, 0]), np.r_[anchor[t], 0]
        score = x.T @ (w * residual[t]) + 0.8 * ((old + prior) * peak - old * start) - prior * start
        step = np.linalg.solve(x.T @ (w[:, None] * x) + np.diag(0.8 * old + prior + 1e-3), score)
        assert_allclose(fit.params.coefficient_tp[t], start + step, atol=5e-5)
        assert fit.information.information_t[t] == pytest.approx(0.8 * information[t] + w.sum(), rel=1e-4)
    n_own = fit.information.noise_samples_t - 0.8 * worth
    assert (n_own > 1).all() and (n_own < 30).all()
    wanted = (n_own * fit.own_noise_t + 0.8 * worth * noise) / (n_own + 0.8 * worth)
    assert_allclose(fit.params.noise_t, wanted.clip(1e-4), rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_tracker_follows_the_dense_covariance(seed):
    rng, tracker, dense = np.random.default_rng(seed), Tracker.empty(300), np.zeros((300, 300))
    shared = rng.normal(size=(300, 2)) * [0.9, 0.5]
    for number in range(30):
        batch = rng.normal(size=(300, 8)) + (number >= 20) * shared @ rng.normal(size=(2, 8))
        batch /= np.linalg.norm(batch, axis=0)
        tracker, dense = tracker.updated(batch), 0.5 ** (8 / HALF_LIFE) * dense + batch @ batch.T
        assert number >= 20 or not len(tracker.standing_out())
    values, vectors = np.linalg.eigh(dense)
    assert list(tracker.standing_out()) == [0, 1]
    assert_allclose(tracker.excess_r[:2] + tracker.floor, values[:-3:-1], rtol=0.05)
    assert_allclose(np.abs(vectors[:, :-3:-1].T @ tracker.basis_lr[:, :2]), np.eye(2), atol=0.1)
    assert tracker.excess_r.sum() + 300 * tracker.floor == pytest.approx(np.trace(dense))
    assert_allclose(tracker.basis_lr.T @ tracker.basis_lr, np.diag(tracker.excess_r > 0), atol=1e-5)


@pytest.mark.parametrize("n_samples", [1, 2, 8])
def test_tracker_keeps_nothing_of_one_sample_or_a_pair(n_samples):
    batch = np.random.default_rng(0).normal(size=(4000, n_samples))
    batch[:, :2] += batch[:, :1]
    assert not Tracker.empty(4000).updated(batch / np.linalg.norm(batch, axis=0)).basis_lr.any()


def test_filter_knows_its_samples_under_its_salt_alone():
    fingerprints = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    trained = TrainedSamples.empty(fingerprints).including(fingerprints[:5000]).including(fingerprints[5000:10_000])
    assert list(trained.holds(fingerprints)) == [True] * 10_000 + [False] * 10_000
    assert not TrainedSamples(bits=trained.bits, salt="bb").holds(fingerprints).any()


def test_the_commands(case, tmp_path):
    def covmodel(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "covmodel", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    replace(case[3], recipe={"assay": "capture"}).save(tmp_path / "model")
    before = Model.load(tmp_path / "model").checksum
    covmodel("simulate", "--model", "model", "--samples", "12", "--depth", "900", "-o", "drawn").check_returncode()
    covmodel("update", "drawn/counts.tsv.gz", "--model", "model", "-o", "out").check_returncode()
    truth, calls = (pd.read_csv(tmp_path / name, sep="\t") for name in ("drawn/truth.tsv", "out/calls.tsv"))
    assert len(truth.merge(calls, on=["sample", "start", "end", "cn"])) > 0.8 * len(truth) > 10
    assert pd.read_csv(tmp_path / "out/samples.tsv", sep="\t")["depth"].median() == pytest.approx(900, rel=0.2)
    assert Model.load(tmp_path / "model").checksum == before
    assert json.loads((tmp_path / "out/run.json").read_text())["called_against"] == before
    described = covmodel("info", "out").stdout
    assert "72 seen" in described and before[:12] in described
    assert (
        "would delete the input"
        in covmodel("call", "drawn/counts.tsv.gz", "--model", "out/model", "-o", "out", "--overwrite").stderr
    )

    header = tmp_path / "model/model.json"
    header.write_text(header.read_text().replace('"n_samples": 60', '"n_samples": 61'))
    assert "not a whole covmodel model" in covmodel("info", "model").stderr


def test_a_model_stays_finite_however_fast_it_forgets(case):
    model = case[3]
    for first in (68, 70, 72):  # women alone, so nothing renews Y
        model = against(case, case[1][:, first : first + 2], model, Options(half_life=0.001), update=True).model
    assert model.training.n_samples == 66
    assert all(np.isfinite(values).all() for values in (model.bias_t, model.loading_tk, model.params.noise_t))
