"""What a model holds. It describes targets and a typical sample, and nothing about any one sample."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covmodel.data.model.added import AddedTargets
from covmodel.data.model.site_counts import SiteCounts
from covmodel.data.model.tracker import Tracker
from covmodel.data.model.trained import TrainedSamples
from covmodel.em.covariates import Covariates
from covmodel.em.params import Priors, TargetParams
from covmodel.em.targets import TargetInformation
from covmodel.hmm.transitions import CommonCnvs
from covmodel.paralogs.learning import Learned


@dataclass(frozen=True, eq=False)
class ModelTargets:
    """Where a model's targets lie, and what the survey of its first cohort found of them."""

    contigs: list[str]
    contig_t: np.ndarray  # an index into `contigs`
    start_t: np.ndarray
    end_t: np.ndarray
    name_t: np.ndarray
    mappability_t: np.ndarray
    duplicated_t: np.ndarray
    region_t: np.ndarray  # see covmodel.genome.regions
    status_t: np.ndarray  # 0 where the target can be called
    level_t: np.ndarray  # the mean count
    lacking_tg: np.ndarray  # whether each of some kits lacks the target

    def __len__(self) -> int:
        return len(self.start_t)

    @property
    def usable_t(self) -> np.ndarray:
        """Whether each target can be called."""
        return self.status_t == 0

    def table(self) -> pd.DataFrame:
        """Return the targets with the columns contig, start, end and name."""
        contig_t = pd.Series(self.contigs).array.take(self.contig_t)
        return pd.DataFrame({"contig": contig_t, "start": self.start_t, "end": self.end_t, "name": self.name_t})

    def take(self, rows: np.ndarray) -> Self:
        """Return the given rows."""
        columns = {name: values[rows] for name, values in vars(self).items() if name != "contigs"}
        return replace(self, **columns)


@dataclass(frozen=True, eq=False)
class TypicalSample:
    """The median of the samples that trained a model. New samples start from it, and are judged against it."""

    count: float  # at a typical target with two copies
    noise: float
    tail: float  # the degrees of freedom of its emissions
    calls: float  # PASS calls
    covariate_mean_b: np.ndarray  # of the samples' covariate weights
    covariate_spread_b: np.ndarray


@dataclass(frozen=True, eq=False)
class Training:
    """What a model has been trained on."""

    n_samples: int
    weight: float  # how many samples those are still worth, after forgetting
    knows_sex: bool  # whether the bias of a target on X is known to be that of two copies
    samples: TrainedSamples
    history: list[dict[str, Any]]  # the first fit and the latest updates, as `covmodel info` shows them


@dataclass(frozen=True, eq=False, repr=False)
class ModelContent:
    """A model, built from the records that the fit uses. These names are free to change: `file` fixes the format."""

    genome: str | None
    recipe: dict[str, Any] | None  # by which `covmodel count` made the counts
    targets: ModelTargets
    covariates: Covariates
    params: TargetParams
    information: TargetInformation
    added: AddedTargets
    common: CommonCnvs
    priors: Priors
    rates_c: np.ndarray  # of rare events, by their change of copy number
    response: float  # of the depth to copies; see covmodel.hmm.response
    typical: TypicalSample
    training: Training
    site_counts: SiteCounts
    tracker: Tracker
    paralogs: tuple[Learned, ...]

    @property
    def n_factors(self) -> int:
        """The number of bias factors."""
        return len(self.priors.precision_k)

    @property
    def bias_t(self) -> np.ndarray:
        """Each target's log count where all covariate weights and factors are 0."""
        return self.params.coefficient_tp[:, 0]

    @property
    def loading_tk(self) -> np.ndarray:
        """How far each factor moves each target's log count."""
        return self.params.coefficient_tp[:, 1:]

    @property
    def typical_log_t(self) -> np.ndarray:
        """The log count of a typical sample with two copies."""
        return self.bias_t + self.covariates.values_tb @ self.typical.covariate_mean_b

    def take(self, rows: np.ndarray) -> Self:
        """Return the model of some of the targets, for calling. Its `site_counts` still name rows of the whole."""
        common = self.common[rows]
        is_adjacent_t = np.diff(rows, prepend=-2) == 1
        return replace(
            self,
            targets=self.targets.take(rows),
            covariates=replace(self.covariates, values_tb=self.covariates.values_tb[rows]),
            params=self.params[rows],
            information=self.information[rows],
            added=replace(self.added, group_t=self.added.group_t[rows]),
            common=replace(common, continues_t=common.continues_t & is_adjacent_t),
        )
