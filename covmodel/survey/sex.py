"""Each sample's copies of X and Y, from the depth of targets outside the pseudoautosomal regions.

A sample's *level* on a chromosome is its median ratio to the samples that set the scale.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.inputs.sample_sheet import UNKNOWN_SEX

LEAST_LEVEL = 1e-3  # stands in for 0 in a divisor or under a log
MAX_X_COPIES = 4  # leaves the HMM one state for a gain

# The rest are by judgement.
COVERED_SHARE = 0.08  # of the autosomes' typical count; a target below that has only stray reads
MAX_Y_COPIES = 3
MIN_Y_COVERED_SHARE = 0.25  # of the targets on Y; mismapped reads cover fewer in a woman
MALE_COVERED_SHARE = 0.7  # of the best sample's share of those targets, to be one of the men who set the scale
MIN_Y_LEVEL = 0.12  # a man who has lost Y in most of his body's cells still has one
EXTRA_Y_DEVIATIONS = 5  # of the men's scatter, for a second Y
# With fewer loci and fewer targets than these, X has "few genes", which one CNV could cover.
MIN_X_LOCI = 3
MIN_X_TARGETS = 200
CLUSTER_LOG_WIDTH = 0.2  # a level this near to half or twice the median is the other sex's
# With few genes, the other sex must be this many samples, and this share. Fewer may as well carry a CNV.
MIN_MINORITY = 2
MIN_MINORITY_SHARE = 0.1
# In a cohort of one sex, this many targets average out their biases, so that X can be compared with the autosomes.
MIN_X_TARGETS_FOR_DEPTH = 100
X_DEPTH_BY_COPIES = {1: (0.3, 0.63), 2: (0.78, 1.3)}


@dataclass(frozen=True)
class SexDepths:
    """The evidence of sex. Depths are counts at the typical sample's depth, and NaN where missing."""

    x_ts: np.ndarray
    y_ts: np.ndarray
    x_locus_t: np.ndarray  # the number of the locus of each target on X
    good_s: np.ndarray  # the samples that set the scale
    typical_count: float  # of an autosomal target
    has_autosomes: bool  # if not, the samples' depths were measured on X, whose level then says nothing

    @property
    def x_has_few_genes(self) -> bool:
        """Whether the targets on X are too few to stand for the whole chromosome."""
        return len(np.unique(self.x_locus_t)) < MIN_X_LOCI and len(self.x_ts) < MIN_X_TARGETS


@dataclass(frozen=True)
class SexCalls:
    """Each sample's sex chromosomes."""

    karyotype_s: np.ndarray  # such as XY, or UNKNOWN_SEX
    x_ploidy_s: np.ndarray  # what X is called against
    y_ploidy_s: np.ndarray
    mismatch_s: np.ndarray  # the data contradict the declared sex
    notes: tuple[str, ...]  # the limits that apply, for the user

    def of_first(self, n_samples: int) -> Self:
        """Return the calls of the first samples."""
        return replace(
            self,
            karyotype_s=self.karyotype_s[:n_samples],
            x_ploidy_s=self.x_ploidy_s[:n_samples],
            y_ploidy_s=self.y_ploidy_s[:n_samples],
            mismatch_s=self.mismatch_s[:n_samples],
        )


@dataclass(frozen=True)
class _Measured:
    """The copies that the counts give. Those of a chromosome that was not seen are inferred from the other."""

    x_s: np.ndarray
    y_s: np.ndarray
    sees_x: bool
    sees_y: bool


def call_sex(depths: SexDepths, declared_s: np.ndarray) -> SexCalls:
    """Return each sample's sex: from the counts as far as they tell it, and else from its declared karyotype."""
    x_level_s = None
    if depths.has_autosomes:
        x_level_s = _levels(depths.x_ts, depths.good_s, depths.typical_count, depths.x_locus_t)
    y_level_s = _y_levels(depths, x_level_s)

    measured = None
    if y_level_s is not None:
        measured = _measure_with_y(depths, x_level_s, y_level_s)
    elif x_level_s is not None:
        measured = _measure_without_y(depths, x_level_s, declared_s)

    if measured is None:
        return _as_declared(depths, declared_s)
    return _reconcile(depths, measured, declared_s)


def _levels(
    depth_ts: np.ndarray, scale_setter_s: np.ndarray, typical_count: float, locus_t: np.ndarray | None = None
) -> np.ndarray | None:
    """Return each sample's level over the targets that are covered in the given samples, or None if none is.

    Loci weigh alike, so that the deletion of a gene with most of the targets does not set the level.
    """
    if not scale_setter_s.any():
        return None
    median_t = row_quantile(depth_ts[:, scale_setter_s])
    is_covered_t = median_t > COVERED_SHARE * typical_count
    if not is_covered_t.any():
        return None
    ratio_st = (depth_ts[is_covered_t] / median_t[is_covered_t, None]).T

    loci = [ratio_st]
    if locus_t is not None:
        borders = np.flatnonzero(np.diff(locus_t[is_covered_t])) + 1
        if len(borders) + 1 >= MIN_X_LOCI:
            loci = np.split(ratio_st, borders, axis=1)
    locus_levels = []
    for locus_st in loci:
        is_missing_s = np.isnan(locus_st).all(axis=1)
        locus_levels.append(np.where(is_missing_s, np.nan, row_quantile(locus_st)))
    return row_quantile(np.column_stack(locus_levels))


def _y_levels(depths: SexDepths, x_level_s: np.ndarray | None) -> np.ndarray | None:
    """Return each sample's level on Y, where a typical man has 1, or None if Y cannot tell the sexes apart."""
    if not len(depths.y_ts):
        return None
    covered_share_s = (depths.y_ts > COVERED_SHARE * depths.typical_count).mean(axis=0)
    best_share = covered_share_s[depths.good_s].max()
    if best_share >= MIN_Y_COVERED_SHARE:
        is_man_s = depths.good_s & (covered_share_s >= MALE_COVERED_SHARE * best_share)
        level_s = _levels(depths.y_ts, is_man_s, depths.typical_count)
        if level_s is not None and level_s.any():
            return level_s
    # Y has no reads. Either all samples are women, or its targets do not work.
    return None if _x_shows_men(depths, x_level_s) else np.zeros(len(depths.good_s))


def _x_shows_men(depths: SexDepths, x_level_s: np.ndarray | None) -> bool:
    """Tell whether X shows beyond doubt that some of the samples, or all, are men."""
    if x_level_s is not None and _x_scale_from_two_sexes(x_level_s[depths.good_s], is_wary=True) is not None:
        return True
    return depths.has_autosomes and _x_copies_from_depth(depths) == 1


def _measure_with_y(depths: SexDepths, x_level_s: np.ndarray | None, y_level_s: np.ndarray) -> _Measured:
    """Count the copies of Y. Then count those of X, on the scale on which most men have one and most women two."""
    if not depths.has_autosomes:  # depth was measured on X, so two Xs halve what Y seems to have
        y_level_s = np.minimum(y_level_s, 1)
    y_s = _whole_y_copies(y_level_s, depths.good_s)
    usual_x_s = np.where(y_s > 0, 1, 2)
    if x_level_s is None or depths.x_has_few_genes:
        return _Measured(x_s=usual_x_s, y_s=y_s, sees_x=False, sees_y=True)
    scale = np.median((usual_x_s / x_level_s.clip(LEAST_LEVEL))[depths.good_s])
    x_s = np.rint(x_level_s * scale).clip(1, MAX_X_COPIES)
    return _Measured(x_s=x_s, y_s=y_s, sees_x=True, sees_y=True)


def _whole_y_copies(level_s: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    """Return the copies of Y. A second must stand out from the men's scatter, which is wide if Y has few targets."""
    has_y_s = level_s >= MIN_Y_LEVEL
    men_levels = level_s[has_y_s & good_s]
    scatter = MAD_TO_SD * np.median(np.abs(np.log(men_levels))) if len(men_levels) else 0
    stands_out_s = level_s > np.exp(EXTRA_Y_DEVIATIONS * scatter)
    return np.where(stands_out_s, np.rint(level_s).clip(1, MAX_Y_COPIES), has_y_s)


def _measure_without_y(depths: SexDepths, x_level_s: np.ndarray, declared_s: np.ndarray) -> _Measured | None:
    """Count the copies of X, and take a sample with one for a man. Return None if nothing gives X a scale."""
    scale = _x_scale_from_two_sexes(x_level_s[depths.good_s], is_wary=depths.x_has_few_genes)
    if scale is None and not depths.x_has_few_genes:
        scale = _x_scale_of_one_sex(depths, x_level_s, declared_s)
    if scale is None:
        return None
    most_copies = 2 if depths.x_has_few_genes else MAX_X_COPIES
    x_s = np.rint(x_level_s * scale).clip(1, most_copies)
    return _Measured(x_s=x_s, y_s=(x_s == 1).astype(int), sees_x=True, sees_y=False)


def _x_scale_from_two_sexes(level_s: np.ndarray, *, is_wary: bool) -> float | None:
    """Return the copies of X per unit of level, if the samples form two groups of which one has twice the depth.

    One sample makes a group, unless `is_wary`.
    """
    median = _lower_median(level_s)
    ratio_s = level_s.clip(LEAST_LEVEL) / median
    n_halves = (np.abs(np.log(ratio_s / 0.5)) < CLUSTER_LOG_WIDTH).sum()
    n_doubles = (np.abs(np.log(ratio_s / 2)) < CLUSTER_LOG_WIDTH).sum()
    needed = max(MIN_MINORITY, MIN_MINORITY_SHARE * len(level_s)) if is_wary else 1
    if max(n_halves, n_doubles) < needed:
        return None
    median_copies = 2 if n_halves > n_doubles else 1
    return median_copies / median


def _x_scale_of_one_sex(depths: SexDepths, x_level_s: np.ndarray, declared_s: np.ndarray) -> float | None:
    """Return the copies of X per unit of level in a cohort of one sex, if declarations or its depth say which."""
    declared_copies = _declared_copies(declared_s, "X")[depths.good_s & (declared_s != UNKNOWN_SEX)]
    copies = _lower_median(declared_copies) if len(declared_copies) else _x_copies_from_depth(depths)
    if not copies:
        return None
    return copies / _lower_median(x_level_s[depths.good_s])


def _x_copies_from_depth(depths: SexDepths) -> int | None:
    """Return the median sample's copies of X from its depth against the autosomes', or None if that is unclear."""
    ratio_t = row_quantile(depths.x_ts[:, depths.good_s]) / depths.typical_count
    covered = ratio_t[ratio_t > COVERED_SHARE]
    if len(covered) < MIN_X_TARGETS_FOR_DEPTH:
        return None
    ratio = np.median(covered)
    for copies, (low, high) in X_DEPTH_BY_COPIES.items():
        if low < ratio < high:
            return copies
    return None


def _as_declared(depths: SexDepths, declared_s: np.ndarray) -> SexCalls:
    """Return the calls of a cohort whose counts do not tell sex. Without a declaration, X is taken to be diploid."""
    is_declared_s = declared_s != UNKNOWN_SEX
    notes = []
    if len(depths.x_ts) and not is_declared_s.all():
        notes.append(
            "The counts do not tell sex. Where it is not declared (--samples), X is called against two copies: "
            "in a male, a deletion then reads as 0 copies and a duplication as 4."
        )
    return SexCalls(
        karyotype_s=declared_s,
        x_ploidy_s=np.where(is_declared_s, _declared_copies(declared_s, "X"), 2),
        y_ploidy_s=_declared_copies(declared_s, "Y"),
        mismatch_s=np.zeros(len(declared_s), bool),
        notes=tuple(notes),
    )


def _reconcile(depths: SexDepths, measured: _Measured, declared_s: np.ndarray) -> SexCalls:
    """Return the measured sexes, and flag the declarations that they contradict."""
    is_declared_s = declared_s != UNKNOWN_SEX
    declared_x_s = _declared_copies(declared_s, "X")
    declared_y_s = _declared_copies(declared_s, "Y")
    x_differs_s = measured.sees_x & (measured.x_s != declared_x_s)
    y_differs_s = measured.sees_y & ((measured.y_s > 0) != (declared_y_s > 0))
    mismatch_s = is_declared_s & (x_differs_s | y_differs_s)

    # A declaration that agrees with what was seen supplies the chromosome that was not.
    agrees_s = is_declared_s & ~mismatch_s
    x_s = measured.x_s if measured.sees_x else np.where(agrees_s, declared_x_s, measured.x_s)
    y_s = measured.y_s if measured.sees_y else np.where(agrees_s, declared_y_s, measured.y_s)
    karyotype_s = np.array([_karyotype(int(x), int(y)) for x, y in zip(x_s, y_s, strict=True)], object)

    notes = []
    if not measured.sees_y:
        notes.append("Sex rests on X alone, so X0 reads as XY and XXY as XX.")
    if not measured.sees_y and depths.x_has_few_genes:
        # A woman's deletion of the whole gene looks like a man. Calling against the declared sex shows it.
        x_s = np.where(is_declared_s, declared_x_s, x_s)
        if not is_declared_s.all():
            notes.append(
                "X has few genes, so an event over most of them reads as the other sex. Declare sex with --samples."
            )
    return SexCalls(karyotype_s=karyotype_s, x_ploidy_s=x_s, y_ploidy_s=y_s, mismatch_s=mismatch_s, notes=tuple(notes))


def _declared_copies(declared_s: np.ndarray, chromosome: str) -> np.ndarray:
    """Return the copies of X or Y in each declared karyotype, or 0 where there is none."""
    return np.array([karyotype.count(chromosome) for karyotype in declared_s])


def _karyotype(x_copies: int, y_copies: int) -> str:
    """Return the name of a karyotype, such as XXY."""
    return "X0" if x_copies + y_copies == 1 else "X" * x_copies + "Y" * y_copies


def _lower_median(values: np.ndarray) -> float:
    """Return a median that some sample has. The usual one could fall between the sexes."""
    return float(np.quantile(values, 0.5, method="lower"))
