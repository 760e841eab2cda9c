"""An update learns the targets of a kit's new version, and common CNVs that the first cohort lacked."""

import numpy as np
import pandas as pd
import pytest

from covmodel import Model, Workspace, cohort_from_frame, read_cohort
from tests.support.cohorts import Truth, events, plant
from tests.support.strict_cupy import pretend_gpu

SIZES = {"1": 200, "2": 200, "3": 30, "4": 150, "X": 60, "Y": 16}
ADDED = [5, *range(250, 260), *range(400, 430), *range(600, 610)]  # an exon, a gene, a chromosome, and a gene on X
LOST = [*range(100, 110), 175]
OLD, BATCH, LATER = range(30), range(30, 54), range(54, 74)
DEAD = 425
IN_BATCH = [(31, 252, 257, 1), (32, 402, 406, 3), (33, 22, 26, 1)]
IN_LATER = [(55, 252, 257, 1), (56, 5, 6, 0), (57, 602, 606, 0), (58, 442, 446, 1)]
COMMON = [(410, 416), (470, 475)]  # on added targets, and on old ones where only the newer samples have it


@pytest.fixture(scope="module")
def truth():
    truth = Truth(SIZES, 74, depth=800)
    truth.log_bias[:, 30:] += np.log(0.6)
    truth.log_bias[DEAD] = -20
    plant(truth, [*IN_BATCH, *IN_LATER])
    for first, stop in COMMON:
        truth.copies[first:stop, 30:] = truth.rng.binomial(2, 0.7, 44)
    truth.matrix = truth.targets.join(pd.DataFrame(truth.counts(), columns=truth.names))
    return truth


def counts_of(truth, columns, without):
    return truth.matrix.drop(index=without).iloc[:, [0, 1, 2, 3, *(4 + np.array(columns))]]


def run(frame, **settings):
    with cohort_from_frame(frame) as cohort:
        return Workspace(cohort, threads=1, **settings).call()


def planted(truth, columns):
    rare = [event for event in [*IN_BATCH, *IN_LATER] if event[0] in columns]
    common = [(s, *rows, int(truth.copies[rows[0], s])) for rows in COMMON for s in columns]
    return {(s - columns[0], first, stop, cn) for s, first, stop, cn in rare + common if cn != 2}


@pytest.fixture(scope="module")
def old_model(truth):
    return run(counts_of(truth, OLD, ADDED)).model


@pytest.fixture(scope="module")
def updated(truth, old_model):
    return run(counts_of(truth, BATCH, LOST), model=old_model, update=True)


def test_the_batch_is_called_on_the_added_targets(truth, old_model, updated):
    assert events(updated) == planted(truth, BATCH)
    masked = updated.targets["status"][updated.targets["status"] != "PASS"]
    assert masked.to_dict() == dict.fromkeys(LOST, "not_counted") | {DEAD: "no_reads"}
    assert updated.run["called_against"] == updated.model.training.history[-1]["parent"] == old_model.checksum
    assert any("has learned 51 targets" in note for note in updated.notes)


def test_the_grown_model_calls_later_samples_one_like_another(truth, updated, tmp_path):
    updated.model.save(tmp_path / "model")
    later = run(counts_of(truth, LATER, LOST), model=Model.load(tmp_path / "model"))
    assert events(later) == planted(truth, LATER)
    verdicts = [gene["result"] for gene in later.report("s54", ["G2x5", "G1x17", "G1x10"])["genes"]]
    assert verdicts == ["negative", "incomplete", "incomplete"]
    # Only the batch was tested at the added targets, so its share of carriers is the frequency.
    frequency = later.sites.set_index("contig").loc["3", "frequency"]
    assert frequency == pytest.approx((truth.copies[410, BATCH] < 2).mean(), abs=0.01)
    assert updated.model.common.inside_t[[410, 470]].all()


def test_the_next_update_has_nothing_to_learn_and_the_old_kit_is_still_called(truth, updated):
    again = run(counts_of(truth, LATER[:3], LOST), model=updated.model, update=True)
    assert again.model.training.n_samples == 57
    assert not any("has learned" in note for note in again.notes)
    of_old_kit = run(counts_of(truth, LATER, ADDED), model=updated.model)
    assert events(of_old_kit) == {event for event in planted(truth, LATER) if event[1] not in ADDED}


def test_a_target_that_shares_its_reads_with_a_new_one_is_learned_again(truth, old_model):
    def with_neighbour(columns):
        counts = counts_of(truth, columns, ADDED).copy()
        counts.loc[40, counts.columns[4:]] //= 2
        end = counts["end"][40]
        return pd.concat([counts, counts.loc[[40]].assign(start=end + 10, end=end + 100)])

    model = run(with_neighbour(BATCH), model=old_model, update=True).model
    later = run(with_neighbour(LATER), model=model)
    assert set(later.targets["status"]) == {"PASS"}
    assert "1" not in set(later.calls.query("filter == 'PASS'")["contig"])


def test_with_regions_it_learns_the_selected_and_keeps_all_the_old(truth, old_model, tmp_path):
    counts_of(truth, BATCH, []).to_csv(tmp_path / "batch.tsv", sep="\t", index=False)
    with read_cohort(tmp_path / "batch.tsv", regions="2") as cohort:
        result = Workspace(cohort, threads=1, model=old_model, update=True).call()
    assert len(result.model.targets) == len(old_model.targets) + 10
    assert events(result) == {(1, 52, 57, 1)}


def test_a_lot_that_has_never_had_the_added_targets_is_blind_there_until_it_trains_them():
    truth = Truth(SIZES, 80, depth=800)
    is_other_lot_s = (np.arange(80) < 15) | (np.arange(80) >= 54)
    truth.log_bias += np.outer(truth.rng.normal(0, 0.3, len(truth.targets)), is_other_lot_s)
    plant(truth, [(75, 252, 257, 1)])
    truth.matrix = truth.targets.join(pd.DataFrame(truth.counts(), columns=truth.names))
    model = run(counts_of(truth, BATCH, []), model=run(counts_of(truth, OLD, ADDED)).model, update=True).model

    unseen = run(counts_of(truth, range(54, 74), []), model=model)
    assert events(unseen) == set()
    assert unseen.power().iloc[ADDED].to_numpy().mean() < 0.3 < 0.7 < np.nanmean(unseen.power().drop(index=ADDED))
    model = run(counts_of(truth, range(54, 74), []), model=model, update=True).model
    seen = run(counts_of(truth, range(74, 80), []), model=model)
    assert events(seen) == {(1, 252, 257, 1)}
    assert seen.power().iloc[ADDED].to_numpy().mean() > 0.7


def test_the_array_code_of_added_targets_suits_a_gpu(truth, old_model, updated, monkeypatch):
    pretend_gpu(monkeypatch, free_bytes=2**32)
    assert events(run(counts_of(truth, BATCH, LOST), model=old_model, update=True, device="gpu")) == events(updated)


def test_the_loadings_and_the_factors_give_the_planted_bias():
    truth = Truth(n_samples=60, depth=2000)
    result = truth.run()
    model = result.model
    assert model.explained_variance["variance"].sum() == pytest.approx(0.15**2 + 0.1**2 + 0.05**2, rel=0.3)
    assert model.explained_variance["share"].sum() == pytest.approx(0.035 / 0.037, abs=0.03)
    names = list(model.explained_variance["factor"])
    fitted_ts = model.loadings[names].to_numpy() @ result.factors[names].to_numpy().T
    planted_ts = truth.log_bias - truth.log_bias.mean(axis=0) - truth.log_bias.mean(axis=1, keepdims=True)
    assert np.corrcoef(fitted_ts.ravel(), planted_ts.ravel())[0, 1] > 0.97
    assert model.loadings[["start", "name"]].to_numpy().tolist() == truth.targets[["start", "name"]].to_numpy().tolist()
