"""Has the workers type each group of paralogues, given the samples' depths and factors that the fit has found."""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.block import cut
from covmodel.core.arrays import F32
from covmodel.data.paralog_reads import NOT_COUNTED
from covmodel.fit.finished import FinishedFit
from covmodel.genome.paralogs import Group, PartRows
from covmodel.paralogs.learning import Learned, learn
from covmodel.paralogs.observed import Observed
from covmodel.paralogs.totals import NO_KNOWLEDGE, Predicted, Totals
from covmodel.paralogs.typing import Typed, type_samples
from covmodel.survey.paralogs import GroupReads

MAX_LEARNING_SAMPLES = 1000  # tuned for speed: 30 for each factor that a sample can have
TASK_SAMPLES = 500  # tuned for speed, and it bounds a task's memory


@dataclass(frozen=True)
class TypedGroup:
    """One group of a cohort."""

    group: Group
    rows: PartRows  # of the fitted targets
    observed: Observed
    typed: Typed | None  # None if no sample has reads to be typed by
    learned: Learned | None


def type_paralogs(fit: FinishedFit, failed_s: np.ndarray) -> list[TypedGroup]:
    """Return the groups that have a fitted target."""
    found = [(reads, reads.group.rows_in(fit.survey.places)) for reads in fit.survey.paralogs]
    return [_type_group(fit, reads, rows, failed_s) for reads, rows in found if len(rows.row)]


def paralogs_of_model(fit: FinishedFit, groups: list[TypedGroup]) -> tuple[Learned, ...]:
    """Return what a new model keeps of its groups, on the fit's factors. Of very few samples, that is nothing."""
    saved = fit.problem.model.paralogs if fit.problem.against else ()
    kept = {each.group.name: each.as_prior(_first_totals(fit, each.group), 1) for each in saved}
    for learned in (each.learned for each in groups if each.learned):
        earlier = kept.get(learned.group.name)
        if earlier is None or _is_same_counting(earlier, learned):
            nothing = Learned.nothing(learned.group, learned.is_of_targets, _first_totals(fit, learned.group))
            kept[learned.group.name] = learned if learned.has_baseline else nothing
    return tuple(kept.values())


def _type_group(fit: FinishedFit, reads: GroupReads, rows: PartRows, failed_s: np.ndarray) -> TypedGroup:
    pool = fit.problem.pool
    observed = _observe(fit, reads, rows)
    if not reads.is_typed:
        return TypedGroup(group=reads.group, rows=rows, observed=observed, typed=None, learned=None)

    learned = _before(fit, reads)
    # A model that knows no baseline leaves a batch to find its own, even if it is not to be trained.
    may_teach_s = fit.shared.samples.trains_s > 0
    if not learned.has_baseline and not may_teach_s.any():
        may_teach_s = fit.survey.may_train_s
    teaching = np.flatnonzero(may_teach_s & ~failed_s & observed.is_counted_sj.any(axis=1))
    teaching = teaching[:: 1 + len(teaching) // (MAX_LEARNING_SAMPLES + 1)]
    left_out = None
    if len(teaching):
        learned, left_out = pool.submit(learn, learned, observed[teaching]).result()
    predicted = learned.predict(observed)
    if left_out:
        predicted.log_reads_sj[teaching] = left_out.log_reads_sj
        predicted.variance_sj[teaching] = left_out.variance_sj
    predicted.variance_sj[failed_s] = NO_KNOWLEDGE

    sent = pool.share(learned)
    pieces = cut(np.arange(len(observed)), TASK_SAMPLES)
    typed = pool.gather([pool.submit(_type, sent, observed[samples], predicted[samples]) for samples in pieces])
    return TypedGroup(group=reads.group, rows=rows, observed=observed, typed=Typed.join(typed), learned=learned)


def _type(learned: Learned, observed: Observed, predicted: Predicted) -> Typed:
    return type_samples(learned.chain(), observed, predicted, learned.has_baseline)


def _observe(fit: FinishedFit, reads: GroupReads, rows: PartRows) -> Observed:
    """Return a group's reads with the samples' parameters. A part is not counted in a sample whose kit lacks it."""
    survey = fit.survey
    samples = fit.shared.samples
    is_lacking_js = np.zeros((len(reads.group.parts), len(samples.noise_s)), bool)
    np.logical_or.at(is_lacking_js, rows.part, survey.lacking_tg[rows.row].astype(F32) @ survey.masks.kit_gs > 0)
    is_unknown_sj1 = (is_lacking_js | survey.masks.empty_s).T[:, :, None]
    # A member without a fitted target is taken to have the ploidy of another.
    row_m = np.full(len(reads.group.genes), rows.row[0])
    row_m[rows.member] = rows.row
    ones_s = np.ones(len(samples.noise_s))
    return Observed(
        reads_sjm=np.where(is_unknown_sj1, NOT_COUNTED, reads.reads_sjm),
        votes_sjm=np.where(is_unknown_sj1, NOT_COUNTED, reads.votes_sjm),
        ploidy_sm=fit.shared.ploidy_rs[survey.region_t[row_m]].T.astype(np.int64),
        log_depth_s=samples.covariate_sb[:, 0].astype(np.float64),
        design_sp=np.c_[ones_s, samples.covariate_sb[:, 1:], samples.factor_sk],
        noise_s=samples.noise_s.astype(np.float64),
    )


def _before(fit: FinishedFit, reads: GroupReads) -> Learned:
    """Return what is known of a group before the cohort is seen."""
    first = _first_totals(fit, reads.group)
    nothing = Learned.nothing(reads.group, reads.is_of_targets, first)
    for saved in fit.problem.model.paralogs if fit.problem.against else ():
        if _is_same_counting(saved, nothing):
            return saved.as_prior(first, fit.shared.priors.kept)
    return nothing


def _first_totals(fit: FinishedFit, group: Group) -> Totals:
    return Totals.first(len(group.parts), len(fit.problem.covariates.names) - 1, fit.shared.priors.precision_k)


def _is_same_counting(one: Learned, other: Learned) -> bool:
    return one.group == other.group and one.is_of_targets == other.is_of_targets
