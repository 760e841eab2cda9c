"""The steps of a survey, and the record of what it found."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covmodel.alleles.identity import first_of_groups
from covmodel.blocks.pool import Pool
from covmodel.core.arrays import changes, stretches
from covmodel.core.log import get_logger
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.genome.regions import Coordinates
from covmodel.survey.alleles import Alleles, with_lone_xs
from covmodel.survey.cohort_reference import CohortReference
from covmodel.survey.masks import MIN_SAMPLES, PARALOG, TARGET_STATUSES, Masks
from covmodel.survey.missing_reads import find_missing_reads
from covmodel.survey.model_reference import ModelReference
from covmodel.survey.paralogs import GroupReads, typed_targets
from covmodel.survey.reference import Reference
from covmodel.survey.samples import find_failures
from covmodel.survey.sex import SexCalls
from covmodel.survey.subject import Subject

logger = get_logger(__name__)


@dataclass(frozen=True)
class Survey:
    """What is known of a cohort before its fit."""

    places: Coordinates
    genome: str | None  # the build, if the user or the input gave it, or only one fits
    region_t: np.ndarray  # see covmodel.genome.regions
    status_t: np.ndarray  # an index into TARGET_STATUSES
    level_t: np.ndarray  # the mean count
    lacking_tg: np.ndarray  # whether each kit of `masks` lacks the target
    masks: Masks
    mean_count_s: np.ndarray
    low_depth_s: np.ndarray
    missing_reads_s: np.ndarray
    twin_s: np.ndarray  # the first sample with the same counts, which for most is the sample itself
    person_s: np.ndarray  # the same, but also for a sample whose small variants show the same person
    fingerprint_s: np.ndarray  # a hash of the sample's counts
    sex: SexCalls
    paralogs: Sequence[GroupReads]
    alleles: Alleles | None
    notes: tuple[str, ...]  # for the run's summary

    @property
    def no_calls(self) -> NoCalls:
        """Where the survey has found that samples cannot be called."""
        masks = self.masks
        unknown_s = self.sex.unknown_s & ~masks.empty_s
        # Men and women have two copies of a PAR. Any other number there rests on the karyotype.
        odd_par_s = unknown_s & (masks.ploidy_rs[regions.PAR] != 2)
        on_x = _no_calls(Reason.UNKNOWN_SEX, self.region_t == regions.X, unknown_s)
        in_pars = _no_calls(Reason.UNKNOWN_SEX, self.region_t == regions.PAR, odd_par_s)
        return NoCalls.join([on_x, in_pars])

    @property
    def is_called_t(self) -> np.ndarray:
        """Whether each target is called: by the fit, or as a paralogue."""
        return (self.status_t == 0) | typed_targets(self.paralogs, self.places)

    @property
    def may_train_s(self) -> np.ndarray:
        """Whether each sample is sound, of one person, and the first such sample of that person."""
        return _first_of_each(self.masks.good_s, self.person_s, self.alleles)

    @property
    def chain_t(self) -> np.ndarray:
        """A number for each target. Only targets with the same number may lie in one event."""
        return np.cumsum(changes(self.places.contig_t, self.region_t))


def survey_cohort(
    cohort: Cohort,
    pool: Pool,
    block_targets: int,
    *,
    genome: str | None,
    model: Model | None,
    device: str = "cpu",
    paralogs: Sequence[GroupReads] = (),
    alleles: Alleles | None = None,
) -> Survey:
    """Survey a cohort: against a saved model of the same targets if there is one, and else against itself."""
    started = time.perf_counter()
    subject = Subject(cohort, pool, block_targets, device)
    reference: Reference = CohortReference(subject, genome) if model is None else ModelReference(subject, model)

    totals = reference.measure_totals()
    depths = reference.measure_depths(totals)
    failures = find_failures(totals, depths)
    masks = Masks.of_samples(depths, failures.empty_s, reference.choose_good_samples(totals, failures))

    ploidies = reference.find_ploidies(masks)
    genome = genome or ploidies.genome or subject.stated_genome
    if alleles:
        alleles = alleles.given_survey(genome, ploidies.sex)
        ploidies = replace(ploidies, sex=with_lone_xs(ploidies.sex, alleles, subject.declared_sex_s))
    masks = replace(masks, ploidy_rs=ploidies.ploidy_rs)
    targets = reference.screen_targets(masks, ploidies, totals)
    totals = targets.totals
    masks = replace(masks, kit_gs=targets.kit_gs)
    failures = replace(failures, missing_reads_s=find_missing_reads(subject, masks, ploidies, targets))
    masks = replace(masks, good_s=reference.choose_good_samples(totals, failures))
    person_s = totals.twin_s
    if alleles:
        twins_j2 = np.column_stack([np.arange(len(person_s)), person_s])
        person_s = first_of_groups(len(person_s), np.vstack([twins_j2, alleles.same_person_j2]))
        # Without a model the good samples are those that train, and they must still be enough to compare.
        may_train_s = _first_of_each(masks.good_s, person_s, alleles)
        if model is None and may_train_s.sum() >= MIN_SAMPLES:
            masks = replace(masks, good_s=may_train_s)

    survey = Survey(
        places=subject.places,
        genome=genome,
        region_t=ploidies.region_t,
        status_t=_with_paralogs(targets.status_t, typed_targets(paralogs, subject.places)),
        level_t=targets.level_t,
        lacking_tg=targets.lacking_tg,
        masks=masks,
        mean_count_s=totals.mean_s,
        low_depth_s=failures.low_depth_s,
        missing_reads_s=failures.missing_reads_s,
        twin_s=totals.twin_s,
        person_s=person_s,
        fingerprint_s=totals.fingerprint_s,
        sex=ploidies.sex,
        paralogs=paralogs,
        alleles=alleles,
        notes=(*ploidies.sex.notes, *targets.notes),
    )
    _log_outcome(survey, reference.name, time.perf_counter() - started)
    return survey


def _first_of_each(good_s: np.ndarray, person_s: np.ndarray, alleles: Alleles | None) -> np.ndarray:
    """Tell which samples are the first good one of their person. A mixture of two people is nobody's."""
    good = np.flatnonzero(good_s & ~alleles.samples.is_contaminated_s if alleles else good_s)
    _, first = np.unique(person_s[good], return_index=True)
    return np.isin(np.arange(len(good_s)), good[first])


def _with_paralogs(status_t: np.ndarray, is_typed_t: np.ndarray) -> np.ndarray:
    """Return the targets' statuses, with those masked that are typed as paralogues."""
    status_t = np.where(is_typed_t, np.int8(PARALOG), status_t)
    if status_t.all():
        raise InputError("Only paralogues have reads. Their copies can be told only beside the depth of other targets.")
    return status_t


def _no_calls(reason: Reason, chosen_t: np.ndarray, chosen_s: np.ndarray) -> NoCalls:
    """Return no-calls for each of the chosen samples at all the chosen targets."""
    first, stop = stretches(changes(chosen_t))
    is_chosen = chosen_t[first]
    samples = np.flatnonzero(chosen_s)
    return NoCalls.of(
        reason,
        sample=samples.repeat(is_chosen.sum()),
        first=np.tile(first[is_chosen], len(samples)),
        stop=np.tile(stop[is_chosen], len(samples)),
    )


def _log_outcome(survey: Survey, reference_name: str, seconds: float) -> None:
    """Log how many samples and targets were found to be of each kind."""
    masks = survey.masks
    n_samples = len(masks.empty_s)
    is_duplicate_s = (survey.twin_s != np.arange(n_samples)) & ~masks.empty_s
    logger.info(
        "Surveyed %d samples against %s in %.1f s: %d empty, %d of low depth, %d duplicated.",
        n_samples,
        reference_name,
        seconds,
        masks.empty_s.sum(),
        survey.low_depth_s.sum(),
        is_duplicate_s.sum(),
    )
    karyotypes = Counter(survey.sex.karyotype_s[~masks.empty_s])
    logger.info("Sex: %s. Genome build: %s.", _list_counts(karyotypes), survey.genome or "unknown")
    statuses = Counter(dict(zip(TARGET_STATUSES, np.bincount(survey.status_t), strict=False)))
    logger.info("Targets: %s. A typical one has %.0f reads.", _list_counts(statuses), masks.typical_count)
    for lacking_t, member_s in zip(survey.lacking_tg.T, masks.kit_gs, strict=True):
        logger.info("A kit of %d samples lacks %d targets.", member_s.sum(), lacking_t.sum())


def _list_counts(counts: Counter[str]) -> str:
    """Return text such as `12 XX, 9 XY`."""
    return ", ".join(f"{count} {name}" for name, count in counts.most_common() if count) or "none"
