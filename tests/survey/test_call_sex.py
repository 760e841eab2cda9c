"""Sex from the depths of X and Y, for each kind of panel."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from covmodel.core.arrays import F32
from covmodel.inputs.sample_sheet import UNKNOWN_SEX
from covmodel.survey.masks import Masks
from covmodel.survey.samples import Depths
from covmodel.survey.sex import SexEvidence, call_sex
from covmodel.survey.x_copies import XInCohort
from covmodel.survey.y_copies import count_y

TYPICAL_COUNT = 400.0
BOTH_SEXES = ["XX", "XY"] * 10


@dataclass(frozen=True)
class SexDepths:
    """Relative depths, in genes of ten targets."""

    autosomal_ts: np.ndarray | None
    x_ts: np.ndarray
    y_ts: np.ndarray
    good_s: np.ndarray


def draw_depths(karyotypes, *, x_genes=12, y_targets=16, seed=0):
    """Return the depths of good samples with these karyotypes."""
    rng = np.random.default_rng(seed)

    def draw(copies_s, n_targets):
        mean_ts = TYPICAL_COUNT * rng.lognormal(0, 0.3, (n_targets, 1)) * np.maximum(copies_s, 0.005) / 2
        return rng.poisson(mean_ts * rng.lognormal(0, 0.05, mean_ts.shape)).astype(F32)

    return SexDepths(
        x_ts=draw([karyotype.count("X") for karyotype in karyotypes], 10 * x_genes),
        y_ts=draw([karyotype.count("Y") for karyotype in karyotypes], y_targets),
        autosomal_ts=draw([2] * len(karyotypes), 240),
        good_s=np.ones(len(karyotypes), bool),
    )


def with_bias(depths, factor_s, seed=0):
    """Add a bias that moves each autosomal gene by its own amount, and all genes on X as it does the richest in GC."""
    rng = np.random.default_rng(seed)
    autosomal_t = rng.normal(0, 0.15, 24).repeat(10)
    x_t = rng.normal(0.25, 0.05, len(depths.x_ts))
    return replace(
        depths,
        autosomal_ts=depths.autosomal_ts * np.exp(np.outer(autosomal_t, factor_s), dtype=F32),
        x_ts=depths.x_ts * np.exp(np.outer(x_t, factor_s), dtype=F32),
    )


def call(depths, declared=None):
    good_s = depths.good_s
    declared = declared or [UNKNOWN_SEX] * len(good_s)
    has_autosomes = depths.autosomal_ts is not None
    masks = Masks.of_samples(Depths(np.zeros(len(good_s)), TYPICAL_COUNT), np.zeros_like(good_s), good_s)
    locus_t = np.arange(len(depths.x_ts)) // 10
    evidence = SexEvidence(
        x=XInCohort.of(depths.x_ts, locus_t, depths.autosomal_ts, masks) if has_autosomes else None,
        y_s=count_y(depths.y_ts, good_s, TYPICAL_COUNT, has_autosomes),
        good_s=good_s,
    )
    return call_sex(evidence, np.array(declared, object))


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
    depths = draw_depths(["XY"] * 10, x_genes=3, y_targets=0)
    sex = call(depths)
    assert set(sex.karyotype_s) == {UNKNOWN_SEX}
    assert set(sex.x_ploidy_s) == {2}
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
    with_y = replace(draw_depths(BOTH_SEXES), autosomal_ts=None)
    assert list(call(with_y).karyotype_s) == BOTH_SEXES

    without_y = replace(with_y, y_ts=with_y.y_ts[:0])
    assert set(call(without_y).karyotype_s) == {UNKNOWN_SEX}
    assert list(call(without_y, BOTH_SEXES).x_ploidy_s) == [2, 1] * 10


def test_only_good_samples_set_the_scale():
    karyotypes = BOTH_SEXES + ["XXXXYY"] * 30
    depths = replace(draw_depths(karyotypes), good_s=np.arange(50) < 20)
    assert list(call(depths).karyotype_s) == karyotypes


@pytest.mark.parametrize("declare", [False, True])
@pytest.mark.parametrize("n_samples", [12, 60])
def test_bias_as_large_as_sex_does_not_change_it(n_samples, declare):
    karyotypes = ["XX", "XY"] * (n_samples // 2)
    factor_s = np.random.default_rng(1).normal(size=n_samples)
    depths = with_bias(draw_depths(karyotypes, x_genes=5, y_targets=0), factor_s)
    sex = call(depths, karyotypes if declare else None)
    assert list(sex.karyotype_s) == karyotypes
    assert not sex.mismatch_s.any()


def test_batch_that_halves_x_makes_no_men():
    depths = with_bias(draw_depths(["XX"] * 20, x_genes=3, y_targets=0), np.tile([0, -2.7], 10))
    assert set(call(depths).karyotype_s) <= {"XX", UNKNOWN_SEX}


def test_depth_between_the_sexes_is_unknown_unless_sex_is_declared():
    depths = draw_depths(BOTH_SEXES, y_targets=0)
    depths.x_ts[:, 0] *= 0.72
    assert list(call(depths).karyotype_s) == [UNKNOWN_SEX, *BOTH_SEXES[1:]]
    assert list(call(depths, BOTH_SEXES).karyotype_s) == BOTH_SEXES


def test_one_gene_cannot_tell_a_man_from_a_woman_with_a_cnv_of_most_of_it():
    depths = draw_depths(BOTH_SEXES, x_genes=1, y_targets=0)
    depths.x_ts[:6, 1] *= 2
    sex = call(depths)
    assert list(sex.karyotype_s) == ["XX", UNKNOWN_SEX] * 10
    assert list(sex.x_ploidy_s[2:]) == [2, 1] * 9
    assert list(call(draw_depths(BOTH_SEXES, x_genes=2, y_targets=0)).karyotype_s) == BOTH_SEXES


def test_most_samples_without_reads_on_x():
    depths = draw_depths(BOTH_SEXES, x_genes=3, y_targets=0)
    for sample in range(15):
        depths.x_ts[np.arange(30) // 10 != sample % 3, sample] = 0
    depths.x_ts[:, 0] = 0
    sex = call(depths)
    assert sex.karyotype_s[0] == UNKNOWN_SEX
    assert all(found in (true, UNKNOWN_SEX) for found, true in zip(sex.karyotype_s, BOTH_SEXES, strict=True))
