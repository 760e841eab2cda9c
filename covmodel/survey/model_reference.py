"""A saved model as the reference: each sample is compared with the model, and never with the rest of its batch."""

import numpy as np

from covmodel.core.arrays import F32
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.survey.kits import kit_members
from covmodel.survey.masks import Masks, relative_depths
from covmodel.survey.reader import Reader
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.samples import Depths, Failures, Totals
from covmodel.survey.sex import SexCalls, SexEvidence, call_sex
from covmodel.survey.subject import Subject, in_sample_order, sample_groups, spread_rows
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

    def measure_totals(self) -> Totals:
        """Read all counts, and return each sample's totals."""
        return self._subject.totals()

    def measure_depths(self, totals: Totals) -> Depths:
        """Return each sample's median ratio to the counts of the model's typical sample."""
        subject = self._subject
        targets = self._model.targets
        rows = subject.depth_rows(targets.usable_t)
        typical_mean = targets.level_t[~subject.places.is_mitochondrial].mean()
        guess_s = np.log(totals.positive_mean_s / typical_mean)
        every_s = np.ones(len(guess_s), bool)
        ratio_s = subject.median_ratios(subject.reader, rows, guess_s, every_s, self._typical_log_t[rows])
        return Depths(log_depth_s=guess_s + np.nan_to_num(ratio_s), typical_count=self._model.typical.count)

    def choose_good_samples(self, totals: Totals, failures: Failures) -> np.ndarray:
        """Tell for each sample whether it is sound. A batch needs no least number of those."""
        return failures.sound_s

    def find_ploidies(self, masks: Masks) -> Ploidies:
        """Call sex by the model's depths on X and Y. The regions and the build are the model's."""
        subject = self._subject
        model = self._model
        y_rows = spread_rows(self._is_usable_in(regions.Y))
        groups = sample_groups(np.ones(len(masks.empty_s), bool))
        tasks = subject.pool.map(
            _sex_against_model,
            groups,
            [masks.of_group(group) for group in groups],
            [subject.declared_sex_s[group] for group in groups],
            x_bias=self._x_bias(),
            y_rows=y_rows,
            y_typical_t=self._typical_counts(y_rows),
            reader=subject.reader,
            has_autosomes=subject.has_autosomes,
            knows_scale=model.training.knows_sex,
        )
        builds = [model.genome] if model.genome else []
        sex = SexCalls.of_groups(subject.pool.gather(tasks), groups)
        return Ploidies(sex=sex, region_t=model.targets.region_t.astype(np.int64), builds=builds)

    def screen_targets(self, masks: Masks, ploidies: Ploidies, totals: Totals) -> ScreenedTargets:
        """Return what the survey of the model's first cohort found."""
        targets = self._model.targets
        notes = []
        is_y_unusable = (targets.region_t == regions.Y).any() and not self._is_usable_in(regions.Y).any()
        if is_y_unusable and ploidies.sex.y_ploidy_s[~masks.empty_s].any():
            notes.append("Y is not called: the model has too few samples with reads there.")
        return ScreenedTargets(
            kit_gs=self._members_of_kits(masks)[:, totals.twin_s],
            status_t=targets.status_t,
            level_t=targets.level_t.astype(np.float64),
            lacking_tg=targets.lacking_tg,
            typical_t=np.exp(self._typical_log_t) * ~self._model.common.inside_t,
            notes=notes,
            totals=totals,
            reader=self._subject.reader,
        )

    def _members_of_kits(self, masks: Masks) -> np.ndarray:
        """Return kits x samples: which samples belong to each of the kits that the model knows."""
        pool = self._subject.pool
        reader = self._subject.reader
        targets = self._model.targets
        groups = sample_groups(np.ones(len(masks.empty_s), bool))
        own_masks = [masks.of_group(group) for group in groups]
        kits = []
        for lacking_t in targets.lacking_tg.T:
            rows = spread_rows(lacking_t & targets.usable_t)
            typical_t = self._typical_counts(rows)
            kits.append(pool.map(_members_of_kit, groups, own_masks, rows=rows, typical_t=typical_t, reader=reader))
        members = [in_sample_order(pool.gather(tasks), groups) for tasks in kits]
        return np.array(members, bool).reshape(-1, len(masks.empty_s))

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


def _members_of_kit(
    samples: np.ndarray, masks: Masks, *, rows: np.ndarray, typical_t: np.ndarray, reader: Reader
) -> np.ndarray:
    if not len(rows):
        return np.zeros(len(samples), bool)
    return kit_members(relative_depths(reader.read(rows, samples), masks), typical_t) & ~masks.empty_s


def _sex_against_model(
    samples: np.ndarray,
    masks: Masks,
    declared_s: np.ndarray,
    *,
    x_bias: SavedBias | None,
    y_rows: np.ndarray,
    y_typical_t: np.ndarray,
    reader: Reader,
    has_autosomes: bool,
    knows_scale: bool,
) -> SexCalls:
    """Call each sample's sex by itself."""
    x = None
    if x_bias is not None:
        counts_ts = np.vstack([reader.read(x_bias.autosomal_rows, samples), reader.read(x_bias.x_rows, samples)])
        ratios, variance_s = x_bias.remove_from(relative_depths(counts_ts, masks))
        x = XAgainstModel(ratios=ratios, variance_s=variance_s)

    n_batch = len(declared_s)
    y_ts = relative_depths(reader.read(y_rows, samples), masks)
    y_ts = np.hstack([y_ts, np.outer(y_typical_t, STAND_IN_Y_COPIES / 2)])
    is_stand_in_s = np.arange(y_ts.shape[1]) >= n_batch
    y_s = count_y(y_ts.astype(F32), is_stand_in_s, masks.typical_count, has_autosomes)
    y_s = y_s[:n_batch] if y_s is not None and y_s.any() else None
    return call_sex(SexEvidence(x=x, y_s=y_s, good_s=np.zeros(n_batch, bool), knows_scale=knows_scale), declared_s)
