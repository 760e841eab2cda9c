"""The exports for association studies."""

import numpy as np
import pandas as pd
import pytest

from tests.support.cohorts import Truth, passing, plant
from tests.support.family import PATIENT, covmodel, family_folder, family_result


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "new"
    covmodel("export", family_folder(tmp_path_factory) / "out", "genes", "plink", "-o", out)
    return out


def test_a_gene_has_its_calls_copy_number_or_a_confirmed_normal_one(study):
    genes = pd.read_csv(study / "genes.tsv.gz", sep="\t", index_col="gene", dtype={"contig": str})
    assert len(genes) == 94
    assert list(genes.loc[["G1x1", "G1x4", "G1x10", "G1x6", "GXx0", "GXx5"], PATIENT]) == [1, 3, 0, 2, 1, 2]
    assert genes["failed"].isna().all()
    assert np.isnan(genes.loc["G1x20", "shallow"])
    assert genes.loc["G1x21", "shallow"] == 2


def test_plinks_files_agree_with_each_other(study, tmp_path_factory):
    segments = pd.read_csv(study / "calls.cnv", sep=r"\s+")
    people = set(pd.read_csv(study / "calls.fam", sep=r"\s+", header=None)[1])
    markers = pd.read_csv(study / "calls.cnv.map", sep=r"\s+", header=None)
    assert len(segments) == len(passing(family_result(tmp_path_factory)))
    assert set(segments["IID"]) <= people
    assert "failed" not in people
    on_sons_x = segments[segments["IID"].str.startswith("<img%20") & (segments["CHR"] == 23)]
    assert list(on_sons_x["TYPE"]) == [0, 3]
    after_segments = set(zip(segments["CHR"], segments["BP2"] + 1, strict=True))
    assert after_segments <= set(zip(markers[0], markers[3], strict=True))


def test_rare_calls_do_not_differ_by_kit():
    truth = Truth({"1": 1500, "2": 1500}, 80, depth=250)
    has_other_kit_s = np.arange(80) % 3 == 0
    truth.log_bias[:, has_other_kit_s] += truth.rng.normal(0, 0.4, (3000, 1))
    in_both_kits_t = np.arange(3000) // 10 % 8 > 0
    gene_starts = np.flatnonzero(in_both_kits_t)[::10]
    for sample in range(80):
        firsts = truth.rng.choice(gene_starts, 5, replace=False)
        plant(truth, [(sample, first, first + 3, 1) for first in firsts])
    counts = truth.counts()
    counts[np.ix_(~in_both_kits_t, has_other_kit_s)] = 0

    rare = passing(truth.run(counts)).query("frequency < 0.1")
    n_rare_s = rare["sample"].value_counts().reindex(truth.names, fill_value=0)
    assert n_rare_s[has_other_kit_s].mean() == pytest.approx(n_rare_s[~has_other_kit_s].mean(), abs=0.3)
    assert n_rare_s.mean() == pytest.approx(5, abs=0.3)
