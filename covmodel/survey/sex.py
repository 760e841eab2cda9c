"""Each sample's copies of X and Y, from the depth of targets outside the pseudoautosomal regions."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.stats import MAD_TO_SD, row_quantile

UNKNOWN = "unknown"
COVERED = 0.08  # of the autosomes' typical count
MIN_Y_COVERED_SHARE = 0.25  # mismapped reads cover fewer of a female's Y targets
MIN_Y_COPIES = 0.12  # a male who has lost Y in most cells still has one
MIN_X_TARGETS_FOR_LEVEL = 100
X_LEVEL_IF_ONE, X_LEVEL_IF_TWO = (0.3, 0.63), (0.78, 1.3)  # of the autosomes' level
EXTRA_Y_DEVIATIONS = 5
MIN_LOCI, MAX_LOCUS_TARGETS = 3, 200  # with fewer of both, the targets do not stand for all of X
MIN_MINORITY = 0.1
MAX_X, MAX_Y = 4, 3


@dataclass(frozen=True)
class SexCalls:
    karyotype_s: np.ndarray
    x_ploidy_s: np.ndarray  # what X is called against
    y_ploidy_s: np.ndarray
    mismatch_s: np.ndarray  # the data contradict the declared sex
    notes: tuple[str, ...]


def _levels(
    depth_ts: np.ndarray, reference_s: np.ndarray, typical: float, locus_t: np.ndarray | None = None
) -> np.ndarray | None:
    """Each sample's median ratio to the reference samples, over the targets that those cover.

    Loci weigh alike, so that the deletion of a gene with most of the targets does not set the level.
    """
    reference_t = row_quantile(depth_ts[:, reference_s]) if reference_s.any() else np.zeros(len(depth_ts))
    covered_t = reference_t > COVERED * typical
    if not covered_t.any():
        return None
    ratio_st = (depth_ts[covered_t] / reference_t[covered_t, None]).T
    borders = np.zeros(0, int) if locus_t is None else np.flatnonzero(np.diff(locus_t[covered_t])) + 1
    loci = np.split(ratio_st, borders, axis=1) if len(borders) + 1 >= MIN_LOCI else [ratio_st]
    return row_quantile(np.array([np.where(np.isnan(st).all(axis=1), np.nan, row_quantile(st)) for st in loci]).T)


def _y_copies(y_ts: np.ndarray, good_s: np.ndarray, typical: float) -> np.ndarray:
    share_s = (y_ts > COVERED * typical).mean(axis=0)
    best = share_s[good_s].max()
    copies_s = _levels(y_ts, good_s & (share_s >= 0.7 * best), typical) if best >= MIN_Y_COVERED_SHARE else None
    return np.zeros(len(good_s)) if copies_s is None else copies_s


def _whole_y_copies(copies_s: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    """A second Y must stand out from the scatter of the males, which is wide where Y has few targets."""
    has_y_s = copies_s >= MIN_Y_COPIES
    scatter = MAD_TO_SD * np.median(np.abs(np.log(copies_s[has_y_s & good_s]))) if (has_y_s & good_s).any() else 0
    return np.where(copies_s > np.exp(EXTRA_Y_DEVIATIONS * scatter), np.rint(copies_s).clip(1, MAX_Y), has_y_s)


def _lower_median(values: np.ndarray) -> float:
    """A value that some sample has, where a plain median could fall between the sexes."""
    return float(np.quantile(values, 0.5, method="lower"))


def _x_scale_from_clusters(level_s: np.ndarray, one_locus: bool) -> float | None:
    """Copies per unit of level, if the samples form two groups of which one has twice the depth."""
    middle = _lower_median(level_s)
    halves, doubles = ((np.abs(np.log(level_s.clip(1e-3) / middle / ratio)) < 0.2).sum() for ratio in (0.5, 2))
    # In a single gene, a few outliers may as well be its deletions or duplications.
    if max(halves, doubles) < (max(2, MIN_MINORITY * len(level_s)) if one_locus else 1):
        return None
    return (2 if halves > doubles else 1) / middle


def _x_copies_from_level(x_ts: np.ndarray, typical: float) -> int | None:
    level_t = row_quantile(x_ts) / typical
    if (level_t > COVERED).sum() < MIN_X_TARGETS_FOR_LEVEL:
        return None
    level = np.median(level_t[level_t > COVERED])
    return next((n for n, (low, high) in enumerate((X_LEVEL_IF_ONE, X_LEVEL_IF_TWO), 1) if low < level < high), None)


def call_sex(
    x_ts: np.ndarray,
    y_ts: np.ndarray,
    declared_s: np.ndarray,
    good_s: np.ndarray,
    typical: float,
    *,
    has_autosomes: bool,
    x_locus_t: np.ndarray,
) -> SexCalls:
    """`x_ts` and `y_ts` are counts over read depth, NaN where missing, and `typical` is the same for other targets."""
    is_declared_s = declared_s != UNKNOWN
    declared_x_s, declared_y_s = (np.array([sex.count(letter) for sex in declared_s]) for letter in "XY")
    x_is_one_locus = len(np.unique(x_locus_t)) < MIN_LOCI and len(x_ts) < MAX_LOCUS_TARGETS
    level_s = _levels(x_ts, good_s, typical, x_locus_t) if has_autosomes else None
    y_copies_s = _y_copies(y_ts, good_s, typical) if len(y_ts) else None
    if y_copies_s is not None and not y_copies_s.any():
        # No reads on Y: a cohort of women, or targets that do not work. Only X can tell which.
        mixed = level_s is not None and _x_scale_from_clusters(level_s[good_s], True)
        if mixed or (has_autosomes and _x_copies_from_level(x_ts[:, good_s], typical) == 1):
            y_copies_s = None
    notes = []

    x_s = y_s = None
    if y_copies_s is not None:
        if not has_autosomes:  # depth was measured on X, so two Xs halve what Y seems to have
            y_copies_s = np.minimum(y_copies_s, 1)
        y_s = _whole_y_copies(y_copies_s, good_s)
        x_s = np.where(y_s > 0, 1, 2)
        if level_s is not None and not x_is_one_locus:
            x_s = np.rint(level_s * np.median((x_s / level_s.clip(1e-3))[good_s])).clip(1, MAX_X)
    elif level_s is not None:
        scale = _x_scale_from_clusters(level_s[good_s], x_is_one_locus)
        if scale is None and not x_is_one_locus:
            stated_s = declared_x_s[good_s & is_declared_s]
            copies = _lower_median(stated_s) if len(stated_s) else _x_copies_from_level(x_ts[:, good_s], typical)
            scale = copies / _lower_median(level_s[good_s]) if copies else None
        if scale is not None:
            x_s = np.rint(level_s * scale).clip(1, 2 if x_is_one_locus else MAX_X)
            y_s = (x_s == 1).astype(int)
            notes.append("Sex rests on X alone, so X0 reads as XY and XXY as XX.")

    if x_s is None or y_s is None:
        if len(x_ts) and not is_declared_s.all():
            notes.append(
                "The counts do not tell sex. Where it is not declared (--samples), X is called against two copies: "
                "in a male, a deletion then reads as 0 copies and a duplication as 4."
            )
        return SexCalls(
            declared_s, np.where(is_declared_s, declared_x_s, 2), declared_y_s, np.zeros_like(good_s), tuple(notes)
        )

    sees_x, sees_y = level_s is not None and not (x_is_one_locus and y_copies_s is not None), y_copies_s is not None
    mismatch_s = is_declared_s & ((sees_x & (x_s != declared_x_s)) | (sees_y & ((y_s > 0) != (declared_y_s > 0))))
    # What the data cannot see, a declaration that agrees with the rest supplies.
    agrees_s = is_declared_s & ~mismatch_s
    x_s = x_s if sees_x else np.where(agrees_s, declared_x_s, x_s)
    y_s = y_s if sees_y else np.where(agrees_s, declared_y_s, y_s)
    karyotype_s = np.array([_karyotype(int(x), int(y)) for x, y in zip(x_s, y_s, strict=True)], dtype=object)
    if x_is_one_locus and not sees_y:
        # A woman's deletion of the whole gene looks like a man. Calling against the declared sex shows it.
        x_s = np.where(is_declared_s, declared_x_s, x_s)
        if not is_declared_s.all():
            notes.append(
                "X has few genes, so an event over most of them reads as the other sex. Declare sex with --samples."
            )
    return SexCalls(karyotype_s, x_s, y_s, mismatch_s, tuple(notes))


def _karyotype(x: int, y: int) -> str:
    return "X0" if x + y == 1 else "X" * x + "Y" * y


def pseudoautosomal_votes(
    x_ts: np.ndarray, y_ts: np.ndarray, sex: SexCalls, good_s: np.ndarray, typical: float
) -> np.ndarray:
    """For X targets, then Y targets: 1 where the sexes have the same depth, -1 where they differ, else 0."""
    male_s, female_s = good_s & (sex.x_ploidy_s == 1), good_s & (sex.x_ploidy_s == 2) & (sex.y_ploidy_s == 0)

    def medians(depth_ts: np.ndarray, group_s: np.ndarray) -> np.ndarray:
        return row_quantile(depth_ts[:, group_s]) / typical if group_s.any() else np.zeros(len(depth_ts))

    male_t, female_t = medians(x_ts, male_s), medians(x_ts, female_s)
    ratio_t = male_t / np.maximum(female_t, 1e-9)
    x_votes = (np.minimum(male_t, female_t) > COVERED) * ((ratio_t > 0.8).astype(int) - (ratio_t < 0.62))
    male_t, female_t = medians(y_ts, male_s), medians(y_ts, female_s)
    return np.r_[x_votes, -((male_t > COVERED) & (female_t < 0.1 * male_t)).astype(int)]


def lacks_pars(x_ts: np.ndarray, y_ts: np.ndarray, sex: SexCalls, good_s: np.ndarray, typical: float) -> bool:
    """Whether the targets inside the PARs behave like the rest of X and Y.

    Half the depth on X alone is not enough: the men of a cohort may share a deletion of SHOX.
    """
    x_votes, y_votes = np.split(pseudoautosomal_votes(x_ts, y_ts, sex, good_s, typical), [len(x_ts)])
    has_women = (good_s & (sex.x_ploidy_s == 2) & (sex.y_ploidy_s == 0)).any()
    return bool(has_women and (y_votes < 0).sum() > len(y_votes) / 2 and x_votes.sum() <= 0)
