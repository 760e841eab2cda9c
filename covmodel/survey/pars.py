"""Where the pseudoautosomal regions (PARs) lie, and so which genome build the targets are on.

Men and women have the same depth in a PAR, and not in the rest of X and Y. The builds put the PARs' borders in
different places, so the depth of each target between those places is a *vote* for some builds and against the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.stats import row_quantile
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates
from covmodel.survey.masks import Masks
from covmodel.survey.sex import SexCalls
from covmodel.survey.subject import spread_rows
from covmodel.survey.x_levels import COVERED_SHARE, gene_rows

IN_PAR = 1
OUTSIDE_PAR = -1
NO_VOTE = 0

# The rest are by judgement.
# On X, the men's depth over the women's is 1 in a PAR and 0.5 outside. A target between these two has no vote.
MIN_RATIO_IN_PAR = 0.8
MAX_RATIO_OUTSIDE_PAR = 0.62
MAX_WOMEN_ON_Y = 0.1  # of the men's depth, at a target outside the PARs
MIN_CONTRARY_VOTES = 3  # to refuse a build that the user gave; one or two may be a CNV
MIN_SURE_Y_TARGETS = 3  # with fewer outside every build's PARs, those outside any build's help to tell sex


@dataclass(frozen=True)
class SexRows:
    """The rows that are read to tell the sexes and the build."""

    autosomal: np.ndarray  # these show the samples' bias
    x: np.ndarray  # outside the PARs
    y: np.ndarray
    x_locus_t: np.ndarray  # the number of the locus of each of `x`
    x_border: np.ndarray  # in the PARs of only some builds
    y_border: np.ndarray
    x_inside: np.ndarray  # in the PARs of all builds
    y_inside: np.ndarray

    @classmethod
    def of(cls, places: Coordinates, par_by_build: dict[str, np.ndarray]) -> Self:
        """Choose the rows, given the PARs of the builds that the targets may be on."""
        allowed = list(par_by_build.values())
        may_be_par_t = np.any(allowed, axis=0)
        x_rows = spread_rows(places.is_x & ~may_be_par_t)
        y_outside_t = places.is_y & ~may_be_par_t
        if y_outside_t.sum() < MIN_SURE_Y_TARGETS:
            # SRY lies where the builds disagree. That is safe to use, as most references give the PARs of Y no reads.
            y_outside_t = places.is_y & ~np.all(allowed, axis=0)

        # The border is that of all builds, so that its votes can contradict one that the user gave.
        every = list(places.par_by_build(None).values())
        inside_t = np.all(every, axis=0)
        border_t = np.any(every, axis=0) & ~inside_t
        return cls(
            autosomal=gene_rows(places.is_autosomal),
            x=x_rows,
            y=spread_rows(y_outside_t),
            x_locus_t=places.loci(x_rows),
            x_border=spread_rows(places.is_x & border_t),
            y_border=spread_rows(places.is_y & border_t),
            x_inside=spread_rows(places.is_x & inside_t),
            y_inside=spread_rows(places.is_y & inside_t),
        )


def par_votes(x_ts: np.ndarray, y_ts: np.ndarray, sex: SexCalls, masks: Masks) -> tuple[np.ndarray, np.ndarray]:
    """Return the votes of some targets on X and of some on Y, given their relative depths."""

    def median_share(depth_ts: np.ndarray, group_s: np.ndarray) -> np.ndarray:
        if not group_s.any():
            return np.zeros(len(depth_ts))
        return row_quantile(depth_ts[:, group_s]) / masks.typical_count

    is_man_s = masks.good_s & (sex.x_ploidy_s == 1)
    is_woman_s = _is_good_woman(sex, masks)

    men_t = median_share(x_ts, is_man_s)
    women_t = median_share(x_ts, is_woman_s)
    is_covered_t = np.minimum(men_t, women_t) > COVERED_SHARE
    ratio_t = men_t / np.maximum(women_t, 1e-9)
    x_votes = np.full(len(x_ts), NO_VOTE)
    x_votes[is_covered_t & (ratio_t > MIN_RATIO_IN_PAR)] = IN_PAR
    x_votes[is_covered_t & (ratio_t < MAX_RATIO_OUTSIDE_PAR)] = OUTSIDE_PAR

    men_t = median_share(y_ts, is_man_s)
    women_t = median_share(y_ts, is_woman_s)
    is_male_only_t = (men_t > COVERED_SHARE) & (women_t < MAX_WOMEN_ON_Y * men_t)
    return x_votes, np.where(is_male_only_t, OUTSIDE_PAR, NO_VOTE)


def pars_differ_by_sex(x_ts: np.ndarray, y_ts: np.ndarray, sex: SexCalls, masks: Masks) -> bool:
    """Tell whether these targets, which lie inside the PARs, behave like the rest of X and Y.

    Half the depth on X alone is not enough: the men of a cohort may share a deletion of SHOX.
    """
    x_votes, y_votes = par_votes(x_ts, y_ts, sex, masks)
    is_y_male_only = (y_votes == OUTSIDE_PAR).sum() > len(y_votes) / 2
    x_objects = x_votes.sum() > 0
    return bool(_is_good_woman(sex, masks).any() and is_y_male_only and not x_objects)


def choose_builds(
    places: Coordinates, par_by_build: dict[str, np.ndarray], rows: np.ndarray, votes: np.ndarray
) -> list[str]:
    """Return the builds of `par_by_build` that the fewest of these rows vote against.

    Raise InputError if the user ruled out a build that fits clearly better.
    """
    n_against = {}
    for name, par_t in (places.par_by_build(None) | par_by_build).items():
        contrary_vote = np.where(par_t[rows], OUTSIDE_PAR, IN_PAR)
        n_against[name] = int((votes == contrary_vote).sum())
    best = min(n_against, key=lambda name: n_against[name])
    fewest_allowed = min(n_against[name] for name in par_by_build)
    excess = fewest_allowed - n_against[best]
    if excess >= MIN_CONTRARY_VOTES:
        raise InputError(
            f"The genome is given as {', '.join(par_by_build)}, but the depth of {excess} targets "
            f"near its pseudoautosomal borders fits {best}. Correct --genome, or leave it out."
        )
    return [name for name in par_by_build if n_against[name] == fewest_allowed]


def _is_good_woman(sex: SexCalls, masks: Masks) -> np.ndarray:
    return masks.good_s & (sex.x_ploidy_s == 2) & (sex.y_ploidy_s == 0)
