"""A cohort as its own reference: each sample is compared with the others."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from covmodel.blocks.pool import Future
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.genome.centromeres import find_centromeres, in_centromeres
from covmodel.genome.regions import Coordinates
from covmodel.pca.depth import LEVEL_BINS, level_histogram, log_counts
from covmodel.survey.kits import find_kits
from covmodel.survey.masks import CENTROMERE, MIN_SAMPLES, TARGET_STATUSES, Masks, relative_depths
from covmodel.survey.missing_reads import likely_rows
from covmodel.survey.pars import SexRows, choose_builds, par_votes, pars_differ_by_sex
from covmodel.survey.reader import Reader
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.samples import LOW_DEPTH_SHARE, Depths, Failures, Totals
from covmodel.survey.scan import Scan, ScanPlan, scan_targets
from covmodel.survey.sex import SexCalls, SexEvidence, call_sex
from covmodel.survey.subject import DEPTH_TARGETS, Subject, sample_groups
from covmodel.survey.x_copies import XInCohort
from covmodel.survey.y_copies import count_y


class CohortReference:
    """The `Reference` of a cohort that has no saved model."""

    name = "one another"

    def __init__(self, subject: Subject, genome: str | None) -> None:
        self._subject = subject
        self._genome = genome
        self._par_by_build = subject.places.par_by_build(genome or subject.stated_genome)
        self._depth_rows = subject.depth_rows()
        self._depth_reader: Future = subject.reader
        if subject.reader.can_keep(len(self._depth_rows)):
            self._depth_reader = subject.pool.submit(Reader.keeping, subject.reader, self._depth_rows)

    def measure_totals(self) -> Totals:
        """Return the totals over the rows for the depths, if that saves much reading and leaves no sample in doubt."""
        subject = self._subject
        is_large = not subject.reader.can_keep(len(subject.rows))
        if is_large and DEPTH_TARGETS <= len(self._depth_rows) < len(subject.rows) / 2:
            totals = subject.totals(self._depth_rows, self._depth_reader)
            if totals.are_plain:
                return totals
        return subject.totals()

    def measure_depths(self, totals: Totals) -> Depths:
        """Return each sample's median ratio to the targets' medians, relative to that of the median sample."""
        subject = self._subject
        pool = subject.pool
        rows = self._depth_rows
        reader = self._depth_reader
        _require_samples(totals.has_reads_s)

        mean_s = totals.positive_mean_s
        guess_s = np.log(mean_s / np.median(mean_s[totals.has_reads_s]))
        deep_s = totals.has_reads_s & (guess_s > np.log(LOW_DEPTH_SHARE))
        ratio_s = subject.median_ratios(reader, rows, guess_s, deep_s, None)
        if np.isnan(ratio_s).all():
            raise InputError("Nearly all counts are 0. Check that the targets match the reads' genome and assay.")
        depth_s = guess_s + np.nan_to_num(ratio_s)
        depth_s -= np.median(depth_s[deep_s])

        parts = subject.parts(len(rows))
        levels = pool.reduce(pool.submit(_level_histogram, reader, rows[part], depth_s, deep_s) for part in parts)
        return Depths(log_depth_s=depth_s, typical_count=float(np.exp(LEVEL_BINS.median(levels)[0])))

    def choose_good_samples(self, totals: Totals, failures: Failures) -> np.ndarray:
        """Tell for each sample whether it is sound, and no copy of an earlier one."""
        is_original_s = totals.twin_s == np.arange(len(totals.twin_s))
        good_s = failures.sound_s & is_original_s
        _require_samples(good_s)
        return good_s

    def find_ploidies(self, masks: Masks) -> Ploidies:
        """Call sex, and then find the builds whose PARs are where the sexes have the same depth.

        No build fits if the targets inside the PARs behave like the rest of X and Y. They are then called as such.
        """
        subject = self._subject
        places = subject.places
        rows = SexRows.of(places, self._par_by_build)
        groups = sample_groups(masks.good_s)
        tasks = subject.pool.map(
            _sex_and_votes,
            groups,
            [masks.of_group(group) for group in groups],
            [subject.declared_sex_s[group] for group in groups],
            rows=rows,
            reader=subject.reader,
            has_autosomes=subject.has_autosomes,
        )
        answers = subject.pool.gather(tasks)
        sex = SexCalls.of_groups([own_sex for own_sex, _ in answers], groups)
        _, votes = answers[0]  # any group is enough to tell the build
        if votes is None:
            return Ploidies(sex=sex, region_t=places.regions(np.zeros_like(places.is_x)), builds=[])
        if subject.stated_genome:
            builds = list(self._par_by_build)
        else:
            builds = choose_builds(places, self._par_by_build, np.r_[rows.x_border, rows.y_border], votes)
        surely_par_t = np.all([self._par_by_build[name] for name in builds], axis=0)
        return Ploidies(sex=sex, region_t=places.regions(surely_par_t), builds=builds)

    def screen_targets(self, masks: Masks, ploidies: Ploidies, totals: Totals) -> ScreenedTargets:
        """Read all counts, and judge each target by the good samples that have it.

        The same pass looks for groups of samples that share their zeros. Only if some are a kit is it taken again.
        """
        subject = self._subject
        pool = subject.pool
        unknown_ploidy_t = self._has_unknown_ploidy(masks, ploidies)
        plan = self._plan(ploidies.region_t, unknown_ploidy_t)
        scan = self._scan(plan, masks)
        kits = pool.submit(_kits_of_scan, scan, reader=subject.reader, masks=masks)
        parts = [pool.derive(attrgetter(name), scan) for name in ("totals", "targets")]
        kit_gs, all_totals, screened = pool.gather([kits, *parts])
        masks = replace(masks, kit_gs=kit_gs[:, totals.twin_s])
        if len(kit_gs):
            screened = pool.derive(attrgetter("targets"), self._scan(plan, masks)).result()
        status_t = screened.status_t.copy()
        status_t[self._in_centromeres(ploidies.builds, screened.level_t)] = CENTROMERE
        if status_t.all():
            raise InputError(
                "No target can be called: none outside the mitochondrion and the centromeres has enough reads in two "
                "samples."
            )
        return ScreenedTargets(
            kit_gs=masks.kit_gs,
            status_t=status_t,
            level_t=screened.level_t,
            lacking_tg=screened.lacking_tg,
            typical_t=None,
            notes=[*_notes_on_contigs(subject.places), *_notes(masks, ploidies.builds, unknown_ploidy_t)],
            totals=all_totals,
            reader=pool.derive(_with_kept_rows, scan, subject.reader),
        )

    def _plan(self, region_t: np.ndarray, unknown_ploidy_t: np.ndarray) -> ScanPlan:
        subject = self._subject
        places = subject.places
        status_t = np.zeros(len(subject.rows), np.int8)
        status_t[places.is_mitochondrial] = TARGET_STATUSES.index("mitochondrial")
        status_t[unknown_ploidy_t] = TARGET_STATUSES.index("unknown_ploidy")
        is_likely_t = likely_rows(region_t)
        return ScanPlan(
            rows=subject.rows,
            region_t=region_t,
            status_t=status_t,
            locus_t=places.loci(subject.rows),
            nuclear_t=~places.is_mitochondrial,
            shows_kits_t=places.is_autosomal | places.is_x,  # women are no kit
            is_kept_t=is_likely_t & subject.reader.can_keep(int(is_likely_t.sum())),
        )

    def _scan(self, plan: ScanPlan, masks: Masks) -> Future:
        pool = self._subject.pool
        parts = [plan[part] for part in self._subject.parts(len(plan.rows))]
        return pool.merged(pool.lazy_map(scan_targets, parts, reader=self._subject.reader, masks=pool.share(masks)))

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
            "Those are no-calls, and are listed as blind spots."
        )
    return notes


# The rest runs on the workers.


def _level_histogram(reader: Reader, rows: np.ndarray, depth_s: np.ndarray, deep_s: np.ndarray) -> np.ndarray:
    return np.sum([level_histogram(log_counts(counts_ts), depth_s, deep_s) for _, counts_ts in reader.pieces(rows)], 0)


def _kits_of_scan(scan: Scan, *, reader: Reader, masks: Masks) -> np.ndarray:
    return find_kits(scan.dropouts, masks.good_s, lambda rows: relative_depths(reader.read(rows), masks))


def _with_kept_rows(scan: Scan, reader: Reader) -> Reader:
    return replace(reader, kept=scan.kept)


def _sex_and_votes(
    samples: np.ndarray, masks: Masks, declared_s: np.ndarray, *, rows: SexRows, reader: Reader, has_autosomes: bool
) -> tuple[SexCalls, np.ndarray | None]:
    """Return a group's sexes, and the votes of the targets near the PARs' borders, or None if no PAR shows."""

    def read_depths(chosen: np.ndarray) -> np.ndarray:
        return relative_depths(reader.read(chosen, samples), masks)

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
