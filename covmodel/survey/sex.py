"""Each sample's sex, from what X, Y and its declaration say together, or else that it is unknown."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.inputs.sample_sheet import UNKNOWN_SEX
from covmodel.survey.subject import in_sample_order
from covmodel.survey.x_copies import COPIES, XAgainstModel, XInCohort
from covmodel.survey.x_levels import XRatios, sample_quantiles

# All of these are by judgement.
KNOWN_CHANCE = 0.99  # a quality of 20
MISMATCH_CHANCE = 0.05  # a declaration with less is flagged
# Where Y has no reads, its targets do not work if X shows this many men, and this share. Fewer may be X0.
MIN_MEN = 2
MIN_MEN_SHARE = 0.1
MAN_CHANCE = 0.9
# Of a gene's targets. Where this many have one copy and the rest two, a man's duplication fits like a woman's deletion.
AMBIGUOUS_SHARE = 0.25
BETWEEN_COPIES = np.log(2) / 2  # in log ratio, half the way from one copy to two


@dataclass(frozen=True)
class SexEvidence:
    """What the counts show outside the pseudoautosomal regions."""

    x: XInCohort | XAgainstModel | None  # None if X has no reads, or no autosomes to be compared with
    y_s: np.ndarray | None  # the copies of Y, or None if it has no targets
    good_s: np.ndarray  # the samples that may show that Y's targets do not work
    knows_scale: bool = True  # if not, a saved model took its samples to have two Xs, and they may have had one


@dataclass(frozen=True)
class SexCalls:
    """Each sample's sex chromosomes."""

    karyotype_s: np.ndarray  # such as XY, or UNKNOWN_SEX
    x_ploidy_s: np.ndarray  # what X is called against; if sex is unknown, the copies that fit its depth best
    y_ploidy_s: np.ndarray
    mismatch_s: np.ndarray  # the data contradict the declared sex
    is_y_measured_s: np.ndarray
    notes: tuple[str, ...]  # the limits that apply, for the user

    @classmethod
    def of_groups(cls, parts: list[Self], groups: list[np.ndarray]) -> Self:
        """Return the calls of all samples, given those of each group of them."""
        names = ("karyotype_s", "x_ploidy_s", "y_ploidy_s", "mismatch_s", "is_y_measured_s")
        columns = {name: in_sample_order([getattr(part, name) for part in parts], groups) for name in names}
        return cls(**columns, notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)))

    @property
    def unknown_s(self) -> np.ndarray:
        """Whether each sample's sex is unknown."""
        return self.karyotype_s == UNKNOWN_SEX


@dataclass(frozen=True)
class _XCalls:
    """Each sample's normal copies of X."""

    copies_s: np.ndarray
    known_s: np.ndarray
    surprise_s: np.ndarray  # X contradicts the copies that were expected


def call_sex(evidence: SexEvidence, declared_s: np.ndarray) -> SexCalls:
    """Return each sample's sex. Y and the declared karyotype give the copies of X to expect, which X may overrule."""
    is_declared_s = declared_s != UNKNOWN_SEX
    declared_x_s = _declared_copies(declared_s, "X")
    declared_y_s = _declared_copies(declared_s, "Y")
    if not _y_works(evidence):
        evidence = replace(evidence, y_s=None)
    y_s = evidence.y_s

    expected_s = declared_x_s
    y_differs_s = np.zeros(len(declared_s), bool)
    if y_s is not None:
        y_differs_s = is_declared_s & ((y_s > 0) != (declared_y_s > 0))
        expected_s = np.where(is_declared_s & ~y_differs_s, declared_x_s, np.where(y_s > 0, 1, 2))
    x = _call_x(evidence, expected_s)
    mismatch_s = y_differs_s | (is_declared_s & x.surprise_s)

    if y_s is None:
        y_s = np.where(is_declared_s & (x.copies_s == declared_x_s), declared_y_s, x.copies_s == 1)
    karyotype_s = np.array([_karyotype(*copies) for copies in zip(x.copies_s, y_s, strict=True)], object)
    return SexCalls(
        karyotype_s=np.where(x.known_s, karyotype_s, UNKNOWN_SEX),
        x_ploidy_s=x.copies_s,
        y_ploidy_s=y_s,
        mismatch_s=mismatch_s,
        is_y_measured_s=np.full(len(declared_s), evidence.y_s is not None),
        notes=_notes(evidence, expected_s, x.known_s),
    )


def _y_works(evidence: SexEvidence) -> bool:
    """Tell whether Y tells the sexes apart. If it has no reads, all samples are women or its targets do not work."""
    good_s = evidence.good_s
    if evidence.y_s is None:
        return False
    if evidence.x is None or evidence.y_s[good_s].any() or not good_s.any():
        return True
    chance_cs = evidence.x.count(np.zeros(len(good_s), np.int64)).chance_cs
    n_men = (chance_cs[0, good_s] > MAN_CHANCE).sum()
    return bool(n_men < max(MIN_MEN, MIN_MEN_SHARE * good_s.sum()))


def _call_x(evidence: SexEvidence, expected_s: np.ndarray) -> _XCalls:
    """Return the normal copies of X, given those that are expected, or 0."""
    is_expected_s = expected_s > 0
    no_surprise_s = np.zeros(len(expected_s), bool)
    if evidence.x is None:
        return _XCalls(copies_s=np.where(is_expected_s, expected_s, 2), known_s=is_expected_s, surprise_s=no_surprise_s)

    counted = evidence.x.count(expected_s)
    chance_s = np.take_along_axis(counted.chance_cs, counted.copies_s[None] - 1, axis=0)[0]
    known_s = chance_s >= KNOWN_CHANCE
    if not evidence.knows_scale:
        known_s &= counted.copies_s == expected_s
        return _XCalls(copies_s=counted.copies_s, known_s=known_s, surprise_s=no_surprise_s)
    if not evidence.x.ratios.has_few_genes:
        expected_chance_s = (counted.chance_cs * (expected_s == COPIES[:, None])).sum(axis=0)
        return _XCalls(copies_s=counted.copies_s, known_s=known_s, surprise_s=expected_chance_s < MISMATCH_CHANCE)

    # One CNV can give few genes any depth. So what is expected holds, and more than two copies are a woman's gain.
    has_one_s = counted.copies_s == 1
    other_chance_s = np.where(has_one_s, 1 - counted.chance_cs[0], counted.chance_cs[0])
    known_s = (other_chance_s <= 1 - KNOWN_CHANCE) & ~_may_be_cnv(evidence.x.ratios, has_one_s)
    surprise_s = (other_chance_s < MISMATCH_CHANCE) & (has_one_s != (expected_s == 1))
    return _XCalls(
        copies_s=np.where(is_expected_s, expected_s, np.where(has_one_s, 1, 2)),
        known_s=is_expected_s | known_s,
        surprise_s=surprise_s & (evidence.y_s is None),
    )


def _may_be_cnv(ratios: XRatios, has_one_s: np.ndarray) -> np.ndarray:
    """Tell for each sample whether one CNV in the other sex explains the depth of X's few genes about as well.

    A man's duplication of all of them is left out. It is too rare to leave every woman without calls.
    """
    level_s = ratios.levels()
    low_js = np.array([sample_quantiles(log_ts, AMBIGUOUS_SHARE) for log_ts in ratios.loci]) - level_s
    median_js = np.array([sample_quantiles(log_ts) for log_ts in ratios.loci]) - level_s
    n_loci_with_one_s = (median_js < BETWEEN_COPIES).sum(axis=0)
    return np.where(has_one_s, n_loci_with_one_s < 2, (low_js < -BETWEEN_COPIES).any(axis=0))


def _notes(evidence: SexEvidence, expected_s: np.ndarray, known_s: np.ndarray) -> tuple[str, ...]:
    """Return the limits of sex that rests on X alone."""
    if evidence.x is None or not known_s.any() or evidence.y_s is not None:
        return ()
    notes = ["Sex rests on X alone, so X0 reads as XY and XXY as XX."]
    if evidence.x.ratios.has_few_genes and not expected_s.all():
        notes.append("X has few genes, so a man's duplication of most of them reads as XX. Declare sex with --samples.")
    return tuple(notes)


def _declared_copies(declared_s: np.ndarray, chromosome: str) -> np.ndarray:
    """Return the copies of X or Y in each declared karyotype, or 0 where there is none."""
    return np.array([karyotype.count(chromosome) for karyotype in declared_s])


def _karyotype(x_copies: int, y_copies: int) -> str:
    """Return the name of a karyotype, such as XXY."""
    return "X0" if x_copies + y_copies == 1 else "X" * x_copies + "Y" * y_copies
