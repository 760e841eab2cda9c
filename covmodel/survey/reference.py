"""What a survey asks of the reference that it compares samples with, and the records of the answers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from covmodel.blocks.pool import Future
from covmodel.genome import regions
from covmodel.hmm.emissions import N_STATES
from covmodel.survey.masks import Masks
from covmodel.survey.samples import Depths, Failures, Totals
from covmodel.survey.sex import SexCalls

MAX_PAR_PLOIDY = N_STATES - 2  # leaves the HMM one state for a gain


@dataclass(frozen=True)
class Ploidies:
    """The samples' sexes and the targets' regions, which together say how many copies are normal in each cell."""

    sex: SexCalls
    region_t: np.ndarray
    builds: list[str]  # that fit the data

    @property
    def genome(self) -> str | None:
        """The genome build, if only one fits."""
        return self.builds[0] if len(self.builds) == 1 else None

    @property
    def ploidy_rs(self) -> np.ndarray:
        """Each sample's normal number of copies in each region."""
        sex = self.sex
        ploidy_rs = np.full((regions.count_regions(self.region_t), len(sex.x_ploidy_s)), 2, np.int8)
        ploidy_rs[regions.X] = sex.x_ploidy_s
        ploidy_rs[regions.Y] = sex.y_ploidy_s
        ploidy_rs[regions.PAR] = np.minimum(sex.x_ploidy_s + sex.y_ploidy_s, MAX_PAR_PLOIDY)
        return ploidy_rs


@dataclass(frozen=True)
class ScreenedTargets:
    """Which targets can be called, and in which samples."""

    kit_gs: np.ndarray  # the members of each group that lacks some targets
    status_t: np.ndarray  # an index into TARGET_STATUSES
    level_t: np.ndarray  # the mean count
    lacking_tg: np.ndarray  # whether each kit lacks the target
    typical_t: np.ndarray | None  # a saved model's count at two copies, or 0 in its common CNVs
    notes: list[str]  # tell the user of targets that are left out, or called in an unusual way
    totals: Totals  # over all targets
    reader: Future  # of the counts. It may keep rows that `find_missing_reads` can use.


class Reference(Protocol):
    """What the samples are compared with: the cohort itself, or a saved model. A survey asks in this order."""

    name: str  # for the log

    def measure_totals(self) -> Totals:
        """Return each sample's totals, over enough targets to tell which are empty or copies."""

    def measure_depths(self, totals: Totals) -> Depths:
        """Return each sample's depth, relative to the reference's typical sample."""

    def choose_good_samples(self, totals: Totals, failures: Failures) -> np.ndarray:
        """Tell for each sample whether targets may be judged by it."""

    def find_ploidies(self, masks: Masks) -> Ploidies:
        """Return each sample's sex, and each target's region."""

    def screen_targets(self, masks: Masks, ploidies: Ploidies, totals: Totals) -> ScreenedTargets:
        """Return each target's status and mean count, and the kits that lack it."""
