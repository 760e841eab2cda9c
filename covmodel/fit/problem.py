"""All that stays the same during a fit: the cohort, its survey, a saved model if there is one, and the blocks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from covmodel.blocks.block import spread_stretches
from covmodel.blocks.pool import Pool
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.data.model.tracker import TRACKED_TARGETS, Tracker
from covmodel.em.covariates import choose_covariates
from covmodel.em.params import SavedTargets
from covmodel.fit.blockset import BlockSet
from covmodel.fit.broad import BroadSearch
from covmodel.fit.loading import Loader
from covmodel.genome.builds import BUILDS
from covmodel.genome.centromeres import find_centromeres
from covmodel.genome.regions import PAR, Coordinates
from covmodel.options import Options
from covmodel.survey.masks import CENTROMERE, PARALOG
from covmodel.survey.matching import Match
from covmodel.survey.survey import Survey

# Tuned for speed: a sweep takes no more cells than this, so above 7,500 samples it takes fewer targets.
MAX_LEARNING_CELLS = 60_000_000
MIN_LEARNING_TARGETS = 2048  # by judgement: 64 for each factor that a sample can have


@dataclass(frozen=True)
class Against:
    """The saved model that a cohort is fitted against."""

    given: Model
    whole: Model  # the same, unless an update has laid it out for a changed kit
    rows: np.ndarray  # the model's row for each of the cohort's targets, or a near one if it has none
    model: Model  # of the cohort's targets
    updates: bool  # whether the cohort is to train the model

    @classmethod
    def of(
        cls, given: Model, whole: Model, cohort: Cohort, match: Match, updates: bool, is_paralog_t: np.ndarray
    ) -> Self:
        """Lay a model over the cohort's targets, of which some may be typed as paralogues."""
        model = _without_centromeres(whole)
        if match.status_t.any():
            model = _with_unmatched(model.take(match.row_t), cohort, match)
        elif len(match.row_t) < len(whole.targets):
            model = model.take(match.row_t)
        return cls(
            given=given,
            whole=whole,
            rows=match.row_t,
            model=_with_masked(model, is_paralog_t, PARALOG),
            updates=updates,
        )

    def saved_targets(self) -> SavedTargets:
        """Return what the model knows about each target, in the form that the targets' update takes."""
        model = self.model
        return SavedTargets(
            coefficient_tp=model.params.coefficient_tp,
            noise_t=model.params.noise_t,
            information_t=model.information.information_t,
            noise_samples_t=model.information.noise_samples_t,
            group_t=model.added.group_t if len(model.added.weight_g) else None,
        )


def _with_unmatched(model: Model, cohort: Cohort, match: Match) -> Model:
    """Return a model that has a row for each of the cohort's targets, with those masked that do not match.

    A target that the model lacks has a neighbour's row. Being masked, it makes no use of those parameters.
    """
    places = Coordinates(cohort.targets)
    is_new_t = ~match.in_model_t
    was_par_t = (model.targets.region_t == PAR) & (places.is_x | places.is_y)
    surely_par_t = np.all(list(places.par_by_build(None).values()), axis=0)
    targets = replace(
        model.targets,
        contigs=places.names,
        contig_t=places.contig_t,
        start_t=places.start_t,
        end_t=places.end_t,
        region_t=places.regions(was_par_t | (is_new_t & surely_par_t)),
        status_t=np.where(match.status_t > 0, match.status_t, model.targets.status_t),
        level_t=model.targets.level_t * match.in_model_t,
    )
    common = model.common.apply(lambda values_t: values_t * match.in_model_t)
    common = replace(common, continues_t=common.continues_t & np.roll(match.in_model_t, 1))
    return replace(model, targets=targets, common=common)


def _without_centromeres(model: Model) -> Model:
    """Return the model with its centromeres masked. Models of format 1 were fitted with them."""
    targets = model.targets
    if (targets.status_t == CENTROMERE).any():
        return model
    builds = [model.genome] if model.genome else list(BUILDS)
    inside_t = find_centromeres(Coordinates(targets.table()), builds, has_reads_t=targets.level_t > 0)
    return _with_masked(model, inside_t, CENTROMERE)


def _with_masked(model: Model, inside_t: np.ndarray, status: int) -> Model:
    """Return the model with a status for some targets, if it could call any of them."""
    if not (inside_t & model.targets.usable_t).any():
        return model
    targets = replace(model.targets, status_t=np.where(inside_t, np.int8(status), model.targets.status_t))
    # The tracker follows a choice of the usable targets, so it has to start again.
    tracker = Tracker.empty(len(spread_stretches(int(targets.usable_t.sum()), TRACKED_TARGETS)))
    return replace(model, targets=targets, tracker=tracker)


class Problem:
    """The givens of one fit.

    The samples' parameters are learned on `learning_blocks`. In a large cohort those are a subset of the targets, and
    `all_blocks` are fitted afterwards. In a small one they are the same blocks.
    """

    def __init__(
        self,
        *,
        cohort: Cohort,
        survey: Survey,
        against: Against | None,
        pool: Pool,
        options: Options,
        device: str,
        block_sizes: dict[int, int],
    ) -> None:
        self.cohort = cohort
        self.survey = survey
        self.against = against
        self.pool = pool
        self.options = options
        self.usable_t = survey.status_t == 0
        self.n_samples = len(cohort.samples)

        if against:
            self.covariates = against.model.covariates
            # A sample's calls must not depend on how many others are called with it.
            n_learning = options.learning_targets
        else:
            self.covariates = choose_covariates(cohort.targets, survey.level_t, self.usable_t)
            n_learning = min(options.learning_targets, max(MAX_LEARNING_CELLS // self.n_samples, MIN_LEARNING_TARGETS))
        self.loader = Loader(
            store=cohort.store,
            survey=survey,
            covariate_tb=self.covariates.values_tb,
            saved=against.saved_targets() if against else None,
            saved_common=against.model.common if against else None,
            pool=pool,
            device=device,
            block_targets=options.block_targets,
            sizes=block_sizes,
        )
        self.broad_search = BroadSearch(survey, self.loader.window_t)

        usable = np.flatnonzero(self.usable_t)
        self.usable_learning_rows = usable[spread_stretches(len(usable), n_learning)]
        self.is_on_subset = len(self.usable_learning_rows) < len(usable)
        learning_rows = self.usable_learning_rows if self.is_on_subset else np.arange(len(self.usable_t))
        self.learning_blocks = self.loader.load(learning_rows, self.loader.budget.resident_bytes)

    @cached_property
    def all_blocks(self) -> BlockSet:
        """The blocks of every target, which are loaded when they are first needed."""
        if not self.is_on_subset:
            return self.learning_blocks
        spare_bytes = self.loader.budget.resident_bytes - self.learning_blocks.held_bytes
        return self.loader.load(np.arange(len(self.usable_t)), spare_bytes)

    @property
    def model(self) -> Model:
        """The saved model, cut to the cohort's targets. Only the steps of `call` and `update` ask for it."""
        assert self.against is not None
        return self.against.model

    @cached_property
    def trained_before_s(self) -> np.ndarray:
        """Whether each sample has trained the saved model before."""
        return self.model.training.samples.holds(self.survey.fingerprint_s)
