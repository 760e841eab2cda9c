"""A selection of targets limits what is reported. A sample's depth, sex and factors still come from the others."""

import os

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Result, Workspace, cohort_from_frame, read_cohort, validate
from covmodel.data.cohort import InputTargets
from covmodel.survey.context import choose_fitted
from tests.support.cohorts import Truth, events, layout, plant

SIZES = {"1": 200, "2": 200, "3": 200, "X": 60, "Y": 16}
GENE = "2:4200000-4220000"  # G2x2, in rows 220 to 229
N_OLD = 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has old.tsv, and new.tsv with one old sample and four new ones."""
    folder = tmp_path_factory.mktemp("regions")
    truth = Truth(SIZES, N_OLD + 4, depth=800)
    plant(truth, [(0, 220, 230, 1), (1, 200, 400, 3), (2, 40, 45, 1), (N_OLD, 220, 230, 1)])
    mean_ts = np.exp(truth.log_bias) * truth.copies / 2
    counts = pd.DataFrame(truth.rng.negative_binomial(500, 500 / (500 + mean_ts)), columns=truth.names)
    truth.targets.join(counts.iloc[:, :N_OLD]).to_csv(folder / "old.tsv", sep="\t", index=False)
    truth.targets.join(counts.iloc[:, N_OLD - 1 :]).to_csv(folder / "new.tsv", sep="\t", index=False)
    return folder


def call(path, model=None, update=False, **selection):
    with read_cohort(path, **selection) as cohort:
        return Workspace(cohort, threads=1, model=model, update=update).call()


@pytest.fixture(scope="module")
def whole(folder):
    return call(folder / "old.tsv")


def test_a_run_on_one_gene_is_that_part_of_the_whole_run(folder, whole, tmp_path):
    call(folder / "old.tsv", regions=GENE).save(tmp_path / "out")
    result = Result.load(tmp_path / "out")
    assert events(result) == {(0, 0, 10, 1), (1, 0, 10, 3)}
    assert list(result.calls["targets"]) == [10, 10]
    assert list(result.samples["calls"][:3]) == [1, 1, 0]
    assert list(result.samples["sex"]) == list(whole.samples["sex"])
    assert set(result.ploidy["contig"]) == {"2"}
    assert result.model.checksum == whole.model.checksum

    whole.save(tmp_path / "whole")
    assert set(os.listdir(tmp_path / "out" / "evidence")) == set(os.listdir(tmp_path / "whole" / "evidence"))
    np.testing.assert_array_equal(result.power(), whole.power()[220:230])
    gene = result.sites[["contig", "start", "end"]].head(1)
    pd.testing.assert_frame_equal(result.genotype(gene), whole.genotype(gene))


@pytest.mark.parametrize(
    "selection",
    [
        {"regions": GENE},
        {"regions": GENE, "exclude_regions": "3"},
        {"exclude_regions": "1,3,X,Y,2:1-4100000,2:4300000-"},
    ],
)
def test_a_call_on_one_gene_knows_the_depth_the_sex_and_the_learned(folder, whole, selection):
    result = call(folder / "new.tsv", whole.model, **selection)
    assert events(result) == {(1, 0, 10, 1)}
    assert list(result.samples["sex"]) == ["XY", "XX", "XY", "XX", "XY"]
    assert list(result.samples["learned"]) == [True, False, False, False, False]


def test_an_update_trains_all_targets_and_reports_the_selected(folder, whole):
    result = call(folder / "new.tsv", whole.model, update=True, regions=GENE)
    assert events(result) == {(1, 0, 10, 1)}
    assert result.model.checksum == call(folder / "new.tsv", whole.model, update=True).model.checksum


@pytest.mark.parametrize("selection", [{}, {"regions": "2:4200000-4210000"}])
def test_counts_of_one_gene_alone_are_refused(folder, whole, tmp_path, selection):
    pd.read_csv(folder / "new.tsv", sep="\t")[220:230].to_csv(tmp_path / "gene.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match=r"only 10 of the model's 676 targets\. A sample's depth"):
        call(tmp_path / "gene.tsv", whole.model, **selection)


def test_a_sample_with_counts_in_one_gene_alone_is_not_negative(folder, whole):
    matrix = pd.read_csv(folder / "new.tsv", sep="\t")
    matrix["s30"] = matrix["s30"].where(matrix["name"].str.startswith("G2x2_"))
    with cohort_from_frame(matrix) as cohort:
        result = Workspace(cohort, threads=1, model=whole.model).call()
    assert result.report("s30", "G2x2")["genes"][0]["result"] == "incomplete"
    assert set(result.no_calls.query("reason == 'unclear_depth'")["sample"]) == {"s30"}


def test_validation_plants_events_only_in_the_selection(folder, whole):
    with read_cohort(folder / "new.tsv", regions=GENE) as cohort:
        tables = validate(cohort, whole.model, rounds=1, threads=1).tables
    assert list(tables["samples"]["used"]) == [False, True, True, True, True]
    assert set(tables["planted"]["gene"]) == {"G2x2"}
    assert tables["planted"].query("targets > 2")["found"].all()


def test_a_table_of_targets_may_lack_those_that_are_not_selected(folder, tmp_path):
    layout(SIZES)[220:230].assign(gc=0.4).to_csv(tmp_path / "targets.tsv", sep="\t", index=False)
    with read_cohort(folder / "new.tsv", targets=tmp_path / "targets.tsv", regions=GENE) as cohort:
        assert cohort.targets["gc"].notna().all()
        assert cohort.widened().targets["gc"].notna().sum() == 10


def test_a_genomes_context_is_small_and_without_what_was_excluded():
    targets = layout({**{str(contig): 20_000 for contig in range(1, 11)}, "X": 10_000, "Y": 100}, gene_gap=20_000)
    row_t = np.arange(len(targets))
    is_excluded_t = (row_t % 3 > 0) & (row_t < 200_000)
    given = InputTargets(targets=targets, is_selected_t=(row_t < 90) & ~is_excluded_t, is_excluded_t=is_excluded_t)
    is_fitted_t = choose_fitted(given)
    assert is_fitted_t[given.is_selected_t].all()
    assert not is_fitted_t[is_excluded_t].any()
    assert is_fitted_t.sum() < 10_000
    assert targets["contig"][is_fitted_t].nunique() == 12
