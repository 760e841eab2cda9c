"""Sex from the depths of X and Y, for each kind of panel."""

from dataclasses import replace

import numpy as np
import pytest

from covmodel.core.arrays import F32
from covmodel.inputs.sample_sheet import UNKNOWN_SEX
from covmodel.survey.sex import SexDepths, call_sex

TYPICAL_COUNT = 400.0
BOTH_SEXES = ["XX", "XY"] * 10


def draw_depths(karyotypes, *, x_genes=12, y_targets=16):
    """Return the depths of good samples with these karyotypes. Each gene on X has ten targets."""
    rng = np.random.default_rng(0)

    def draw(chromosome, n_targets):
        copies_s = np.array([karyotype.count(chromosome) for karyotype in karyotypes])
        mean_ts = TYPICAL_COUNT * rng.lognormal(0, 0.3, (n_targets, 1)) * np.maximum(copies_s, 0.005) / 2
        return rng.poisson(mean_ts * rng.lognormal(0, 0.05, mean_ts.shape)).astype(F32)

    return SexDepths(
        x_ts=draw("X", 10 * x_genes),
        y_ts=draw("Y", y_targets),
        x_locus_t=np.repeat(np.arange(x_genes), 10),
        good_s=np.ones(len(karyotypes), bool),
        typical_count=TYPICAL_COUNT,
        has_autosomes=True,
    )


def call(depths, declared=None):
    declared = declared or [UNKNOWN_SEX] * len(depths.good_s)
    return call_sex(depths, np.array(declared, object))


def test_x_and_y_give_every_karyotype():
    sex = call(draw_depths(["XXY", "X0", "XYY", "XXX", *BOTH_SEXES]))
    assert list(sex.karyotype_s) == ["XXY", "X0", "XYY", "XXX", *BOTH_SEXES]
    assert list(sex.x_ploidy_s[:6]) == [2, 1, 1, 3, 2, 1]
    assert list(sex.y_ploidy_s[:6]) == [1, 0, 2, 0, 0, 1]
    assert not sex.notes


def test_x_alone_cannot_see_y_unless_it_is_declared():
    karyotypes = ["XXY", "X0", *BOTH_SEXES]
    depths = draw_depths(karyotypes, y_targets=0)
    sex = call(depths)
    assert list(sex.karyotype_s) == ["XX", "XY", *BOTH_SEXES]
    assert "X alone" in sex.notes[0]
    assert list(call(depths, karyotypes).karyotype_s) == karyotypes


@pytest.mark.parametrize("karyotype", ["XX", "XY"])
@pytest.mark.parametrize("y_targets", [16, 0])
def test_cohort_of_one_sex(karyotype, y_targets):
    assert set(call(draw_depths([karyotype] * 10, y_targets=y_targets)).karyotype_s) == {karyotype}


def test_cohort_of_one_sex_with_a_small_x_needs_a_declaration_from_one_sample():
    depths = draw_depths(["XY"] * 10, x_genes=5, y_targets=0)
    sex = call(depths)
    assert set(sex.karyotype_s) == {UNKNOWN_SEX}
    assert set(sex.x_ploidy_s) == {2}
    assert "do not tell sex" in sex.notes[0]
    assert set(call(depths, ["XY"] + [UNKNOWN_SEX] * 9).karyotype_s) == {"XY"}


@pytest.mark.parametrize("karyotypes", [BOTH_SEXES, ["XY"] * 10])
def test_targets_on_y_that_do_not_work_do_not_make_men_women(karyotypes):
    depths = draw_depths(karyotypes)
    depths.y_ts[:] = 0
    assert list(call(depths).karyotype_s) == karyotypes


def test_neither_mismapped_reads_nor_a_partial_loss_of_y_change_sex():
    depths = draw_depths(BOTH_SEXES)
    depths.y_ts[:3, 0] = TYPICAL_COUNT
    depths.y_ts[:, 1] *= 0.2
    assert list(call(depths).karyotype_s) == BOTH_SEXES


def test_counts_overrule_a_wrong_declaration():
    sex = call(draw_depths(BOTH_SEXES), ["XY", "XX", UNKNOWN_SEX, *BOTH_SEXES[3:]])
    assert list(sex.karyotype_s) == BOTH_SEXES
    assert list(np.flatnonzero(sex.mismatch_s)) == [0, 1]


def test_deletion_of_the_only_gene_on_x_leaves_a_woman_two_copies_to_be_called_against():
    with_y = draw_depths(BOTH_SEXES, x_genes=1)
    with_y.x_ts[:, 0] /= 2
    assert call(with_y).x_ploidy_s[0] == 2

    without_y = replace(with_y, y_ts=with_y.y_ts[:0])
    declared = call(without_y, BOTH_SEXES)
    assert declared.x_ploidy_s[0] == 2
    assert declared.mismatch_s[0]
    assert "few genes" in call(without_y).notes[-1]


def test_without_autosomes_only_y_or_a_declaration_tells_sex():
    with_y = replace(draw_depths(BOTH_SEXES), has_autosomes=False)
    assert list(call(with_y).karyotype_s) == BOTH_SEXES

    without_y = replace(with_y, y_ts=with_y.y_ts[:0])
    assert set(call(without_y).karyotype_s) == {UNKNOWN_SEX}
    assert list(call(without_y, BOTH_SEXES).x_ploidy_s) == [2, 1] * 10


def test_only_good_samples_set_the_scale():
    karyotypes = BOTH_SEXES + ["XXXXYY"] * 30
    depths = replace(draw_depths(karyotypes), good_s=np.arange(50) < 20)
    assert list(call(depths).karyotype_s) == karyotypes
