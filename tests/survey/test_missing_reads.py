"""Reads that are missing for a fault of the sample, and those that are missing for a deletion."""

import numpy as np
import pytest

from covmodel import Workspace, cohort_from_array
from tests.support.cohorts import Truth, events, flags, plant

CONTIGS = {"1": 300, "2": 300, "3": 100, "4": 10, "5": 10, "X": 120}
LOST_ROWS = {
    "an autosome": np.r_[600:700],
    "X": np.r_[720:840],
    "the only genes of two chromosomes": np.r_[700:720],
    "separate genes": np.concatenate([np.r_[first : first + 10] for first in range(0, 700, 100)]),
}


@pytest.fixture(scope="module")
def model():
    return Truth(CONTIGS).run().model


def call_against(model, truth):
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        return Workspace(cohort, threads=1, model=model).call()


@pytest.mark.parametrize("saved", [False, True])
def test_samples_that_lack_chromosomes_or_many_loci_fail(saved, model):
    truth = Truth(CONTIGS)
    for sample, rows in enumerate(LOST_ROWS.values()):
        truth.copies[rows, sample] = 0
    # A long deletion, the only gene of a chromosome, and most of a man's X.
    planted = plant(truth, [(10, 100, 200, 0), (12, 700, 710, 0), (15, 730, 820, 0), (16, 620, 626, 1)])
    result = call_against(model, truth) if saved else truth.run()
    assert flags(result) == dict.fromkeys(range(len(LOST_ROWS)), "missing_reads")
    assert events(result) == planted
    assert result.samples["sex"][15] == "XY"


def test_scattered_targets_that_a_saved_model_expects_give_no_calls(model):
    truth = Truth(CONTIGS)
    truth.copies[3:300:10, 0] = 0
    result = call_against(model, truth)
    assert flags(result) == {0: "missing_reads"}


def test_one_locus_that_many_samples_lack_is_called():
    truth = Truth()
    planted = plant(truth, [(sample, 102, 108, 0) for sample in range(10)])
    assert events(truth.run()) == planted


def test_one_locus_that_a_batch_lacks_gives_no_pass_call():
    truth = Truth()
    truth.log_bias[:, :16] += truth.rng.normal(0, 0.4, (800, 1))
    truth.copies[100:110, :16] = 0
    assert not events(truth.run())


def test_many_clean_deletions_on_one_chromosome_do_not_fail_a_sample():
    truth = Truth({"1": 600, "2": 900})
    planted = plant(truth, [(5, first, first + 4, 1) for first in range(603, 1500, 40)])
    result = truth.run()
    assert not flags(result)
    assert len(events(result) & planted) >= 0.9 * len(planted)
