"""A cohort as its own reference: each sample is compared with the others."""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.pool import Future
from covmodel.core.arrays import F32, Columns
from covmodel.data.cohort import Counts
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.genome.centromeres import find_centromeres, in_centromeres
from covmodel.genome.regions import Coordinates
from covmodel.pca.depth import LEVEL_BINS, depth_histograms, level_histogram, log_counts
from covmodel.survey.kits import Dropouts, find_kits, lacking_targets
from covmodel.survey.masks import (
    CENTROMERE,
    MIN_SAMPLES,
    TARGET_STATUSES,
    Masks,
    judge_targets,
    mask_cells,
    relative_depths,
)
from covmodel.survey.pars import SexRows, choose_builds, par_votes, pars_differ_by_sex
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.samples import LOW_DEPTH_SHARE, Depths, Failures, Totals, refine_depths
from covmodel.survey.sex import SexCalls, SexEvidence, call_sex
from covmodel.survey.subject import Subject
from covmodel.survey.x_copies import XInCohort
from covmodel.survey.y_copies import count_y


class CohortReference:
    """The `Reference` of a cohort that has no saved model."""

    name = "one another"

    def __init__(self, subject: Subject, genome: str | None) -> None:
        self._subject = subject
        self._genome = genome
        self._par_by_build = subject.places.par_by_build(genome or subject.stated_genome)

    def measure_depths(self, totals: Totals) -> Depths:
        """Return each sample's median ratio to the targets' medians, relative to that of the median sample."""
        pool = self._subject.pool
        store = self._subject.store
        _require_samples(totals.has_reads_s)
        blocks = self._subject.in_blocks(self._subject.depth_rows())

        mean_s = totals.positive_mean_s
        guess_s = np.log(mean_s / np.median(mean_s[totals.has_reads_s]))
        deep_s = totals.has_reads_s & (guess_s > np.log(LOW_DEPTH_SHARE))
        ratios = pool.reduce(pool.lazy_map(_ratio_histograms, blocks, store=store, guess_s=guess_s, deep_s=deep_s))
        if not ratios.any():
            raise InputError("Nearly all counts are 0. Check that the targets match the reads' genome and assay.")
        depth_s = refine_depths(guess_s, ratios)
        depth_s -= np.median(depth_s[deep_s])

        levels = pool.reduce(pool.lazy_map(_level_histogram, blocks, store=store, depth_s=depth_s, deep_s=deep_s))
        return Depths(log_depth_s=depth_s, typical_count=float(np.exp(LEVEL_BINS.median(levels)[0])))

    def choose_good_samples(self, totals: Totals, failures: Failures) -> np.ndarray:
        """Tell for each sample whether it is sound, and no copy of an earlier one."""
        is_original_s = totals.twin_s == np.arange(len(totals.twin_s))
        good_s = failures.sound_s & is_original_s
        _require_samples(good_s)
        return good_s

    def start_finding_kits(self, masks: Masks) -> Future:
        """Start to look for groups of samples that share their zeros. Y is left out, since women are no kit."""
        subject = self._subject
        pool = subject.pool
        rows = subject.rows[subject.places.is_autosomal | subject.places.is_x]
        blocks = [subject.in_blocks(rows), subject.in_blocks(subject.places.loci(rows))]
        dropouts = pool.map(_block_dropouts, *blocks, store=subject.store, masks=pool.share(masks))
        return pool.submit(_kits_of_dropouts, *dropouts, store=subject.store, masks=masks)

    def find_ploidies(self, masks: Masks) -> Ploidies:
        """Call sex, and then find the builds whose PARs are where the sexes have the same depth.

        No build fits if the targets inside the PARs behave like the rest of X and Y. They are then called as such.
        """
        subject = self._subject
        places = subject.places
        rows = SexRows.of(places, self._par_by_build)
        task = subject.pool.submit(
            _sex_and_votes,
            rows,
            store=subject.store,
            masks=masks,
            declared_s=subject.declared_sex_s,
            has_autosomes=subject.has_autosomes,
        )
        sex, votes = task.result()
        if votes is None:
            return Ploidies(sex=sex, region_t=places.regions(np.zeros_like(places.is_x)), builds=[])
        if subject.stated_genome:
            builds = list(self._par_by_build)
        else:
            builds = choose_builds(places, self._par_by_build, np.r_[rows.x_border, rows.y_border], votes)
        surely_par_t = np.all([self._par_by_build[name] for name in builds], axis=0)
        return Ploidies(sex=sex, region_t=places.regions(surely_par_t), builds=builds)

    def screen_targets(self, masks: Masks, ploidies: Ploidies) -> ScreenedTargets:
        """Read all counts, and judge each target by the good samples that have it."""
        subject = self._subject
        pool = subject.pool
        unknown_ploidy_t = self._has_unknown_ploidy(masks, ploidies)
        status_t = np.zeros(len(subject.rows), np.int8)
        status_t[subject.places.is_mitochondrial] = TARGET_STATUSES.index("mitochondrial")
        status_t[unknown_ploidy_t] = TARGET_STATUSES.index("unknown_ploidy")

        blocks = [subject.in_blocks(values_t) for values_t in (subject.rows, ploidies.region_t, status_t)]
        parts = pool.gather(pool.map(_screen_block, *blocks, store=subject.store, masks=pool.share(masks)))
        screened = _ScreenedBlock.join(parts)
        status_t = screened.status_t.copy()
        status_t[self._in_centromeres(ploidies.builds, screened.level_t)] = CENTROMERE
        if status_t.all():
            raise InputError(
                "No target can be called: none outside the mitochondrion and the centromeres has enough reads in two "
                "samples."
            )
        return ScreenedTargets(
            status_t=status_t,
            level_t=screened.level_t,
            lacking_tg=screened.lacking_tg,
            typical_t=None,
            notes=[*_notes_on_contigs(subject.places), *_notes(masks, ploidies.builds, unknown_ploidy_t)],
        )

    def _in_centromeres(self, builds: list[str], level_t: np.ndarray) -> np.ndarray:
        """Tell for each target whether it lies in a centromere of the given build, or of those that the data fit."""
        places = self._subject.places
        if self._genome:
            return in_centromeres(places, self._genome)
        return find_centromeres(places, builds or list(self._par_by_build), has_reads_t=level_t > 0)

    def _has_unknown_ploidy(self, masks: Masks, ploidies: Ploidies) -> np.ndarray:
        """Tell for each target on X whether some sample's ploidy there depends on which of the builds is right."""
        is_x = self._subject.places.is_x
        differs_s = masks.ploidy_rs[regions.X] != masks.ploidy_rs[regions.PAR]
        if len(ploidies.builds) < 2 or not differs_s[~masks.empty_s].any():
            return np.zeros_like(is_x)
        pars = [self._par_by_build[name] for name in ploidies.builds]
        return is_x & np.any(pars, axis=0) & ~np.all(pars, axis=0)


def _require_samples(good_s: np.ndarray) -> None:
    """Raise InputError if the cohort has too few good samples to be its own reference."""
    if good_s.sum() < MIN_SAMPLES:
        raise InputError(
            f"{good_s.sum()} of the {len(good_s)} samples can be learned from: the others are empty, shallow, cut "
            "short or copies. One sample alone needs a model to compare with, and covmodel learns that from the "
            "cohort. Add samples of the same assay, 20 or more for good power, or use `covmodel call` with a saved "
            "model."
        )


def _notes_on_contigs(places: Coordinates) -> list[str]:
    """Return a note if X may be among the contigs under a name that is not known."""
    is_numbered_t = np.array([name.isdecimal() for name in places.names])[places.contig_t]
    is_unknown_t = places.is_autosomal & ~is_numbered_t
    if places.is_x.any() or not ("23" in places.names or is_unknown_t.mean() > 0.5):
        return []
    return [
        "No contig is known to be X, and contigs that are not human chromosomes are called as if everybody had two "
        "copies. If some are sex chromosomes, name them X and Y."
    ]


def _notes(masks: Masks, builds: list[str], unknown_ploidy_t: np.ndarray) -> list[str]:
    """Return what the user should know of the PARs and of the kits."""
    notes = []
    if not builds:
        notes.append(
            "The targets in the pseudoautosomal regions differ between the sexes like the rest of X and Y, and are "
            "called as such. Check the genome build, and that the reference masks those regions on Y."
        )
    if unknown_ploidy_t.any():
        notes.append(
            f"{unknown_ploidy_t.sum():,} targets on X are not called: the data fit {' and '.join(builds)}, "
            "which differ on whether they are pseudoautosomal. Give --genome."
        )
    if len(masks.kit_gs):
        notes.append(
            f"{masks.kit_gs.any(axis=0).sum():,} of the samples lack targets that others have, as with another kit. "
            "Those are no-calls, listed in blind_spots.tsv."
        )
    return notes


# The rest runs on the workers.


def _ratio_histograms(rows: np.ndarray, *, store: Counts, guess_s: np.ndarray, deep_s: np.ndarray) -> np.ndarray:
    return depth_histograms(log_counts(store.read(rows)), guess_s, deep_s)


def _level_histogram(rows: np.ndarray, *, store: Counts, depth_s: np.ndarray, deep_s: np.ndarray) -> np.ndarray:
    return level_histogram(log_counts(store.read(rows)), depth_s, deep_s)


def _block_dropouts(rows: np.ndarray, locus_t: np.ndarray, *, store: Counts, masks: Masks) -> Dropouts:
    scale_s = np.exp(-masks.log_depth_s) * masks.good_s
    return Dropouts.of(rows, locus_t, store.read(rows), scale_s.astype(F32))


def _kits_of_dropouts(*parts: Dropouts, store: Counts, masks: Masks) -> np.ndarray:
    def read_depths(rows: np.ndarray) -> np.ndarray:
        return relative_depths(store.read(rows), masks)

    return find_kits(Dropouts.join(parts), masks.good_s, read_depths)


def _sex_and_votes(
    rows: SexRows, *, store: Counts, masks: Masks, declared_s: np.ndarray, has_autosomes: bool
) -> tuple[SexCalls, np.ndarray | None]:
    """Return the sexes, and the votes of the targets near the PARs' borders, or None if there seem to be no PARs."""

    def read_depths(chosen: np.ndarray) -> np.ndarray:
        return relative_depths(store.read(chosen), masks)

    def sex_by(x_rows: np.ndarray, x_locus_t: np.ndarray, y_rows: np.ndarray) -> SexCalls:
        x = None
        if has_autosomes and len(x_rows):
            x = XInCohort.of(read_depths(x_rows), x_locus_t, read_depths(rows.autosomal), masks)
        y_s = count_y(read_depths(y_rows), masks.good_s, masks.typical_count, has_autosomes)
        return call_sex(SexEvidence(x=x, y_s=y_s, good_s=masks.good_s), declared_s)

    sex = sex_by(rows.x, rows.x_locus_t, rows.y)
    x_inside_ts = read_depths(rows.x_inside)
    y_inside_ts = read_depths(rows.y_inside)
    sex_without_pars = sex
    if len(rows.y_inside) and not len(rows.x) and not len(rows.y):
        # Nothing lies outside the PARs, so only the targets inside them could tell the sexes apart.
        sex_without_pars = sex_by(rows.x_inside, np.zeros(len(rows.x_inside), np.int64), rows.y_inside)
    if pars_differ_by_sex(x_inside_ts, y_inside_ts, sex_without_pars, masks):
        return sex_without_pars, None
    x_votes, y_votes = par_votes(read_depths(rows.x_border), read_depths(rows.y_border), sex, masks)
    return sex, np.r_[x_votes, y_votes]


@dataclass(frozen=True)
class _ScreenedBlock(Columns):
    """The arrays of `ScreenedTargets` for one block."""

    status_t: np.ndarray
    level_t: np.ndarray
    lacking_tg: np.ndarray


def _screen_block(
    rows: np.ndarray, region_t: np.ndarray, status_t: np.ndarray, *, store: Counts, masks: Masks
) -> _ScreenedBlock:
    """Find the targets that each kit lacks, and then judge the targets by the cells that are left."""
    lacking_tg = np.zeros((len(rows), 0), bool)
    counts_ts = mask_cells(store.read(rows), region_t, lacking_tg, masks)
    if len(masks.kit_gs):
        lacking_tg = lacking_targets(relative_depths(counts_ts, masks), masks.kit_gs)
        mask_cells(counts_ts, region_t, lacking_tg, masks)
    status_t, level_t = judge_targets(counts_ts, status_t, masks)
    return _ScreenedBlock(status_t=status_t, level_t=level_t, lacking_tg=lacking_tg)
