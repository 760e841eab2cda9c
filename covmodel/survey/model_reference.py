"""A saved model as the reference: each sample is compared with the model, and never with the rest of its batch."""

import numpy as np

from covmodel.blocks.pool import Future
from covmodel.core.arrays import F32
from covmodel.data.cohort import Counts
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.pca.depth import depth_histograms, log_counts
from covmodel.survey.kits import kit_members
from covmodel.survey.masks import Masks, relative_depths
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.samples import Depths, Failures, Totals, refine_depths
from covmodel.survey.sex import SexCalls, SexEvidence, call_sex
from covmodel.survey.subject import Subject, spread_rows
from covmodel.survey.x_copies import XAgainstModel
from covmodel.survey.x_levels import COVERED_SHARE, SavedBias, gene_rows
from covmodel.survey.y_copies import count_y

# A model holds no samples, so Y is measured against three men who are made up from its typical depths.
STAND_IN_Y_COPIES = np.array([0.9, 1, 1.1])  # with the scatter that men have on Y, by judgement


class ModelReference:
    """The `Reference` of a batch that has a saved model of the same targets."""

    name = "the saved model"

    def __init__(self, subject: Subject, model: Model) -> None:
        if not model.targets.usable_t.any():
            raise InputError("The model can call none of the selected targets.")
        self._subject = subject
        self._model = model
        self._typical_log_t = model.typical_log_t

    def measure_depths(self, totals: Totals) -> Depths:
        """Return each sample's median ratio to the counts of the model's typical sample."""
        subject = self._subject
        targets = self._model.targets
        rows = subject.depth_rows(targets.usable_t)
        typical_mean = targets.level_t[~subject.places.is_mitochondrial].mean()
        guess_s = np.log(totals.positive_mean_s / typical_mean)
        blocks = [subject.in_blocks(rows), subject.in_blocks(self._typical_log_t[rows])]
        parts = subject.pool.lazy_map(_ratio_histograms, *blocks, store=subject.store, guess_s=guess_s)
        log_depth_s = refine_depths(guess_s, subject.pool.reduce(parts))
        return Depths(log_depth_s=log_depth_s, typical_count=self._model.typical.count)

    def choose_good_samples(self, totals: Totals, failures: Failures) -> np.ndarray:
        """Tell for each sample whether it is sound. A batch needs no least number of those."""
        return failures.sound_s

    def start_finding_kits(self, masks: Masks) -> Future:
        """Start to find which samples belong to each of the kits that the model knows."""
        pool = self._subject.pool
        targets = self._model.targets
        members = []
        for lacking_t in targets.lacking_tg.T:
            rows = spread_rows(lacking_t & targets.usable_t)
            typical_t = self._typical_counts(rows)
            members.append(pool.submit(_members_of_kit, rows, typical_t, store=self._subject.store, masks=masks))
        return pool.submit(_stack_kits, *members, n_samples=len(masks.empty_s))

    def find_ploidies(self, masks: Masks) -> Ploidies:
        """Call sex by the model's depths on X and Y. The regions and the build are the model's."""
        subject = self._subject
        model = self._model
        y_rows = spread_rows(self._is_usable_in(regions.Y))
        task = subject.pool.submit(
            _sex_against_model,
            x_bias=self._x_bias(),
            y_rows=y_rows,
            y_typical_t=self._typical_counts(y_rows),
            store=subject.store,
            masks=masks,
            declared_s=subject.declared_sex_s,
            has_autosomes=subject.has_autosomes,
            knows_scale=model.training.knows_sex,
        )
        builds = [model.genome] if model.genome else []
        return Ploidies(sex=task.result(), region_t=model.targets.region_t.astype(np.int64), builds=builds)

    def screen_targets(self, masks: Masks, ploidies: Ploidies) -> ScreenedTargets:
        """Return what the survey of the model's first cohort found."""
        targets = self._model.targets
        notes = []
        is_y_unusable = (targets.region_t == regions.Y).any() and not self._is_usable_in(regions.Y).any()
        if is_y_unusable and ploidies.sex.y_ploidy_s[~masks.empty_s].any():
            notes.append("Y is not called: the model has too few samples with reads there.")
        return ScreenedTargets(
            status_t=targets.status_t,
            level_t=targets.level_t.astype(np.float64),
            lacking_tg=targets.lacking_tg,
            typical_t=np.exp(self._typical_log_t) * ~self._model.common.inside_t,
            notes=notes,
        )

    def _x_bias(self) -> SavedBias | None:
        """Return what is needed to measure X against the autosomes, or None if the model lacks either."""
        places = self._subject.places
        model = self._model
        is_covered_t = model.targets.usable_t & (self._typical_log_t > np.log(COVERED_SHARE * model.typical.count))
        x_rows = spread_rows(is_covered_t & (model.targets.region_t == regions.X))
        autosomal_rows = gene_rows(is_covered_t & places.is_autosomal & ~model.common.inside_t)
        if not (self._subject.has_autosomes and len(x_rows) and len(autosomal_rows)):
            return None
        return SavedBias.of(model, autosomal_rows, x_rows, places.loci(x_rows))

    def _is_usable_in(self, region: int) -> np.ndarray:
        return self._model.targets.usable_t & (self._model.targets.region_t == region)

    def _typical_counts(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(self._typical_log_t[rows])


# The rest runs on the workers.


def _ratio_histograms(rows: np.ndarray, typical_log_t: np.ndarray, *, store: Counts, guess_s: np.ndarray) -> np.ndarray:
    no_samples = np.zeros(0, bool)  # the targets' levels are known, so no sample is needed to find them
    return depth_histograms(log_counts(store.read(rows)), guess_s, no_samples, typical_log_t)


def _members_of_kit(rows: np.ndarray, typical_t: np.ndarray, *, store: Counts, masks: Masks) -> np.ndarray:
    if not len(rows):
        return np.zeros(len(masks.empty_s), bool)
    return kit_members(relative_depths(store.read(rows), masks), typical_t) & ~masks.empty_s


def _stack_kits(*members_s: np.ndarray, n_samples: int) -> np.ndarray:
    return np.array(members_s, bool).reshape(-1, n_samples)


def _sex_against_model(
    *,
    x_bias: SavedBias | None,
    y_rows: np.ndarray,
    y_typical_t: np.ndarray,
    store: Counts,
    masks: Masks,
    declared_s: np.ndarray,
    has_autosomes: bool,
    knows_scale: bool,
) -> SexCalls:
    """Call each sample's sex by itself."""
    x = None
    if x_bias is not None:
        counts_ts = np.vstack([store.read(x_bias.autosomal_rows), store.read(x_bias.x_rows)])
        ratios, variance_s = x_bias.remove_from(relative_depths(counts_ts, masks))
        x = XAgainstModel(ratios=ratios, variance_s=variance_s)

    n_batch = len(declared_s)
    y_ts = np.hstack([relative_depths(store.read(y_rows), masks), np.outer(y_typical_t, STAND_IN_Y_COPIES / 2)])
    is_stand_in_s = np.arange(y_ts.shape[1]) >= n_batch
    y_s = count_y(y_ts.astype(F32), is_stand_in_s, masks.typical_count, has_autosomes)
    y_s = y_s[:n_batch] if y_s is not None and y_s.any() else None
    return call_sex(SexEvidence(x=x, y_s=y_s, good_s=np.zeros(n_batch, bool), knows_scale=knows_scale), declared_s)
