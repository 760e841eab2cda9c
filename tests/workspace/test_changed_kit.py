"""A kit that gained or lost targets is called against its model on the shared ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Result, Workspace, cohort_from_frame, read_cohort
from tests.support.cohorts import Truth, events, plant

SIZES = {"1": 100, "2": 100, "3": 30, "4": 100, "X": 60, "Y": 16}
N_OLD = 24
# One exon, one gene and one chromosome.
CHANGED = [5, *range(150, 160), *range(200, 230)]


@pytest.fixture(scope="module")
def matrix():
    """The counts of the larger kit. The first new sample has a deletion."""
    truth = Truth(SIZES, N_OLD + 2, depth=800)
    plant(truth, [(N_OLD, 250, 256, 1)])
    return truth.targets.join(pd.DataFrame(truth.counts(), columns=truth.names))


def run(frame, **settings):
    with cohort_from_frame(frame) as cohort:
        return Workspace(cohort, threads=1, **settings).call()


def old(matrix):
    return matrix.iloc[:, :-2]


def new(matrix):
    """Return the two new samples, after one that the model has learned."""
    return matrix.drop(columns=[f"s{sample}" for sample in range(N_OLD - 1)])


def verdicts(result, *genes):
    return [gene["result"] for gene in result.report(f"s{N_OLD}", list(genes))["genes"]]


@pytest.fixture(scope="module")
def large_model(matrix):
    return run(old(matrix)).model


@pytest.mark.parametrize("status", ["not_in_model", "not_counted"])
def test_the_shared_targets_are_called_and_the_others_are_not_negative(matrix, large_model, status, tmp_path):
    small = matrix.drop(index=CHANGED)
    has_gained = status == "not_in_model"
    model = run(old(small)).model if has_gained else large_model
    batch = new(matrix if has_gained else small)
    run(batch, model=model).save(tmp_path / "out")
    result = Result.load(tmp_path / "out")
    assert events(result) == {(1, 250, 256, 1)}
    assert list(np.flatnonzero(result.targets["status"] == status)) == CHANGED
    assert list(result.samples["status"]) == ["PASS"] * 3
    assert result.samples["learned"][0] == has_gained
    assert verdicts(result, "G1x0", "G2x5", "G3x1", "G1x1") == [*["incomplete"] * 3, "negative"]
    assert any(f"41 targets are not judged, and have the status {status}" in note for note in result.notes)
    assert result.model.checksum == model.checksum
    if has_gained:
        with pytest.raises(InputError, match="from 8 or more good samples, and this batch has 3"):
            run(batch, model=model, update=True)


def test_a_selected_gene_that_lost_a_target_is_not_negative(matrix, large_model, tmp_path):
    new(matrix.drop(index=CHANGED)).to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    with read_cohort(tmp_path / "new.tsv", regions="1", exclude_samples=f"s{N_OLD - 1}") as cohort:
        result = Workspace(cohort, threads=1, model=large_model).call()
    assert len(result.targets) == SIZES["1"]
    assert verdicts(result, "G1x0", "G1x1") == ["incomplete", "negative"]


def test_a_new_neighbour_that_takes_a_targets_reads_is_no_deletion(matrix, large_model):
    batch = new(matrix).copy()
    batch.loc[40, batch.columns[-3:]] //= 2
    end = batch["end"][40]
    result = run(pd.concat([batch, batch.loc[[40]].assign(start=end + 10, end=end + 100)]), model=large_model)
    assert list(result.targets["status"][40:42]) == ["changed_neighbour", "not_in_model"]
    assert events(result) == {(1, 251, 257, 1)}


def test_a_model_that_took_x_for_an_autosome_does_not_call_it(matrix, large_model):
    accessions = [f"NC_0000{number:02}.10" for number in (1, 2, 3, 4, 23, 24)]
    model = replace(large_model, targets=replace(large_model.targets, contigs=accessions))
    result = run(new(matrix), model=model)
    assert events(result) == {(1, 250, 256, 1)}
    assert set(result.targets["status"][330:]) == {"unknown_ploidy"}
