"""Centromeres are masked where the coordinates are real, and never a gene."""

import numpy as np
import pandas as pd
import pytest

from covmodel import Workspace, cohort_from_array
from covmodel.genome.builds import BUILDS
from covmodel.genome.centromeres import find_centromeres, in_centromeres
from covmodel.genome.regions import Coordinates
from covmodel.survey.masks import CENTROMERE
from tests.support.cohorts import SHARED, Truth, events, layout, needs_shared, plant


def bins(contig, first, last, length=20_000):
    start_t = np.arange(first, last, length)
    end_t = np.minimum(start_t + length - 1, last)
    return pd.DataFrame({"contig": contig, "start": start_t, "end": end_t, "name": "."})


def found(targets):
    """Return the starts of the targets that are masked if all have reads, and the build is open."""
    return targets["start"][find_centromeres(Coordinates(targets), list(BUILDS), np.ones(len(targets), bool))]


def with_satellites():
    """Return a cohort of bins that run into the centromere of chromosome 1 at row 575, and its true events."""
    truth = Truth(bins("1", 110_000_001, 125_000_000), n_samples=20)
    truth.log_bias[600:700] += truth.rng.normal(0, 0.3, 20)
    truth.log_bias[650:655] = -20
    plant(truth, [(2, 720, 730, 1)])
    return truth, plant(truth, [(1, 100, 110, 1)])


@pytest.mark.parametrize(("genome", "first_masked"), [(None, 575), ("GRCh38", 585)])
def test_centromere_gives_no_call(genome, first_masked):
    truth, planted = with_satellites()
    result = truth.run(genome=genome)
    assert list(np.flatnonzero(result.targets["status"] == "centromere")) == list(range(first_masked, 750))
    assert events(result) == planted


@pytest.mark.parametrize("update", [False, True])
def test_model_that_was_fitted_with_its_centromere_gives_no_call_there(update, monkeypatch):
    truth, planted = with_satellites()
    with monkeypatch.context() as patch:
        patch.setattr("covmodel.genome.centromeres.SATELLITES", dict.fromkeys(BUILDS, ()))
        model = truth.run().model
    assert CENTROMERE not in model.targets.status_t
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        result = Workspace(cohort, threads=1, model=model, update=update).call()
    assert events(result) == planted
    assert result.run["called_against"] == model.checksum
    assert result.model.training.history[-1]["parent"] == (model.checksum if update else None)


def test_bins_that_reach_a_chromosomes_end_tell_the_build():
    starts = found(bins("18", 1, 78_077_248))
    assert (starts.min(), starts.max()) == (15_400_001, 18_480_001)


def test_bins_that_skip_a_gap_are_real():
    assert len(found(bins("1", 110_000_001, 125_000_000).drop(range(650, 655)))) == 170


@pytest.mark.parametrize(
    "targets",
    [
        pytest.param(bins("1", 110_000_001, 125_000_000), id="bins without a gap"),
        pytest.param(layout({"1": 3000, "22": 300}), id="evenly spaced genes"),
        pytest.param(bins("17", 1, 95_000_000).drop(1200), id="another species"),
        pytest.param(bins("3", 93_590_001, 93_700_000, 200).drop(9), id="a gene where CHM13 has satellites"),
    ],
)
def test_what_is_no_centromere(targets):
    assert found(targets).empty


@needs_shared
def test_no_exon_lies_in_a_centromere():
    exons = pd.read_csv(SHARED / "data/exons-hg19.tsv.gz", sep="\t", dtype={"contig": str})
    assert not in_centromeres(Coordinates(exons), "GRCh37").any()
