"""The first look at a cohort, before any model: read depth, failed libraries, sex, build, kits and masks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covmodel.blocks.block import cut, spread_stretches
from covmodel.blocks.pool import Pool
from covmodel.core.arrays import F32, changes
from covmodel.data.cohort import Cohort, Counts
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.hmm.emissions import N_STATES
from covmodel.pca.depth import LEVEL_BINS, RATIO_BINS, depth_histograms, level_histogram, log_counts
from covmodel.survey.kits import Dropouts, find_kits, lacking_targets
from covmodel.survey.masks import (
    EMPTY_SHARE,
    LOW_DEPTH_SHARE,
    MIN_SAMPLES,
    TARGET_STATUSES,
    Masks,
    Totals,
    judge_targets,
    mask_cells,
    relative_depths,
)
from covmodel.survey.sex import SexCalls, call_sex, lacks_pars, pseudoautosomal_votes

DEPTH_TARGETS = 4096
SEX_TARGETS = 400
MIN_AUTOSOMAL_TARGETS = 5


@dataclass(frozen=True)
class Survey:
    places: regions.Coordinates
    genome: str | None
    region_t: np.ndarray
    status_t: np.ndarray  # an index into TARGET_STATUSES
    level_t: np.ndarray  # mean count
    lacking_tg: np.ndarray  # by the kits of `masks`
    masks: Masks
    mean_count_s: np.ndarray
    low_depth_s: np.ndarray
    twin_s: np.ndarray
    fingerprint_s: np.ndarray
    sex: SexCalls
    notes: tuple[str, ...]

    @property
    def chain_t(self) -> np.ndarray:
        """Targets with the same number may lie in one event."""
        return np.cumsum(changes(self.places.contig_t, self.region_t))


def _totals(rows: np.ndarray, nuclear_t: np.ndarray, *, store: Counts) -> Totals:
    return Totals.of(rows, store.read(rows), nuclear_t)


def _depths(rows: np.ndarray, *, store: Counts, guess_s: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    return depth_histograms(log_counts(store.read(rows)), guess_s, good_s)


def _levels(rows: np.ndarray, *, store: Counts, depth_s: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    return level_histogram(log_counts(store.read(rows)), depth_s, good_s)


def _dropouts(rows: np.ndarray, *, store: Counts, masks: Masks) -> Dropouts:
    return Dropouts.of(rows, store.read(rows), (np.exp(-masks.log_depth_s) * masks.good_s).astype(F32))


def _kits(*parts: Dropouts, store: Counts, masks: Masks) -> np.ndarray:
    def depths_of(rows: np.ndarray) -> np.ndarray:
        return relative_depths(store.read(rows), masks.log_depth_s, masks.good_s)

    return find_kits(Dropouts.join(parts), masks.good_s, depths_of)


def _screen(
    rows: np.ndarray, region_t: np.ndarray, status_t: np.ndarray, *, store: Counts, masks: Masks
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lacking_tg = np.zeros((len(rows), 0), bool)
    counts_ts = mask_cells(store.read(rows), region_t, lacking_tg, masks)
    if len(masks.kit_gs):
        lacking_tg = lacking_targets(relative_depths(counts_ts, masks.log_depth_s, ~masks.empty_s), masks.kit_gs)
        mask_cells(counts_ts, region_t, lacking_tg, masks)
    return *judge_targets(counts_ts, status_t, masks), lacking_tg


def _sex(
    rows: dict[str, np.ndarray], store: Counts, masks: Masks, declared_s: np.ndarray, **facts: Any
) -> tuple[SexCalls, np.ndarray | None]:
    """With the votes of the targets near the PARs' borders, or None if the PARs themselves differ between the sexes."""
    depth = {
        key: relative_depths(store.read(chosen), masks.log_depth_s, ~masks.empty_s) for key, chosen in rows.items()
    }
    cohort = masks.good_s, masks.typical_count
    sex = tried = call_sex(depth["x"], depth["y"], declared_s, *cohort, **facts)
    if len(rows["y_inner"]) and not len(rows["x"]) and not len(rows["y"]):
        facts["x_locus_t"] = np.zeros(len(rows["x_inner"]), np.int64)
        tried = call_sex(depth["x_inner"], depth["y_inner"], declared_s, *cohort, **facts)
    if lacks_pars(depth["x_inner"], depth["y_inner"], tried, *cohort):
        return tried, None
    return sex, pseudoautosomal_votes(depth["x_border"], depth["y_border"], sex, *cohort)


def normal_ploidies(region_t: np.ndarray, sex: SexCalls) -> np.ndarray:
    ploidy_rs = np.full((max(region_t.max() + 1, regions.FIRST_AUTOSOME), len(sex.x_ploidy_s)), 2, np.int8)
    ploidy_rs[regions.X], ploidy_rs[regions.Y] = sex.x_ploidy_s, sex.y_ploidy_s
    ploidy_rs[regions.PAR] = np.minimum(sex.x_ploidy_s + sex.y_ploidy_s, N_STATES - 2)
    return ploidy_rs


def evenly(chosen_t: np.ndarray, limit: int = SEX_TARGETS) -> np.ndarray:
    rows = np.flatnonzero(chosen_t)
    return rows[:: max(1, len(rows) // limit)]


def survey_cohort(cohort: Cohort, pool: Pool, block_targets: int, *, genome: str | None, model: Model | None) -> Survey:
    """Survey a cohort: against a saved model of the same targets if there is one, and else against itself."""
    from covmodel.survey.against_model import survey_against

    surveyor = Surveyor(cohort, pool, block_targets)
    return survey_against(surveyor, model) if model else surveyor.survey(genome)


class Surveyor:
    def __init__(self, cohort: Cohort, pool: Pool, block_targets: int) -> None:
        self.cohort, self.pool, self.store, self.size = cohort, pool, cohort.store, block_targets
        self.places = regions.Coordinates(cohort.targets)
        self.blocks = cut(np.arange(len(cohort.targets), dtype=np.int32), block_targets)
        self.has_autosomes = bool(self.places.is_autosomal.sum() >= MIN_AUTOSOMAL_TARGETS)

    def survey(self, genome: str | None) -> Survey:
        places, pool = self.places, self.pool
        par_by_build = places.par_by_build(genome)
        totals = self.totals()
        masks = self._measure_depth(totals)
        low_depth_s = ~masks.empty_s & ~masks.good_s
        masks = replace(masks, good_s=masks.good_s & (totals.twin_s == np.arange(len(masks.good_s))))
        self._require_samples(masks.good_s)

        # Y is left out, since women are no kit.
        judged = cut(np.flatnonzero(~places.is_y & ~places.is_mitochondrial).astype(np.int32), self.size)
        dropouts = pool.map(_dropouts, judged, store=self.store, masks=pool.share(masks))
        sex, builds = self._find_sex(masks, par_by_build)
        kit_gs = pool.submit(_kits, *dropouts, store=self.store, masks=masks).result()
        par_bt = np.array([par_by_build[name] for name in builds] or [np.zeros_like(places.is_x)])
        region_t = places.regions(par_bt.min(axis=0))
        ploidy_rs = normal_ploidies(region_t, sex)
        masks = replace(masks, kit_gs=kit_gs[:, totals.twin_s], ploidy_rs=ploidy_rs)

        notes = list(sex.notes)
        if not builds:
            notes.append(
                "The targets in the pseudoautosomal regions differ between the sexes like the rest of X and Y, and are "
                "called as such. Check the genome build, and that the reference masks those regions on Y."
            )
        status_t = places.is_mitochondrial * np.int8(TARGET_STATUSES.index("mitochondrial"))
        unsure_t = par_bt.any(axis=0) & ~par_bt.all(axis=0) & places.is_x
        if unsure_t.any() and (ploidy_rs[regions.X] != ploidy_rs[regions.PAR])[~masks.empty_s].any():
            status_t[unsure_t] = TARGET_STATUSES.index("unknown_ploidy")
            notes.append(
                f"{unsure_t.sum():,} targets on X are not called: the data fit {' and '.join(builds)}, "
                "which differ on whether they are pseudoautosomal. Give --genome."
            )
        if len(kit_gs):
            notes.append(
                f"{kit_gs.any(axis=0).sum():,} of the samples lack targets that others have, as with another kit. "
                "Those are no-calls, listed in blind_spots.tsv."
            )
        columns = self.blocks, cut(region_t, self.size), cut(status_t, self.size)
        screened = pool.gather(pool.map(_screen, *columns, store=self.store, masks=pool.share(masks)))
        status_t, level_t, lacking_tg = (np.concatenate(column) for column in zip(*screened, strict=True))
        if status_t.all():
            raise InputError("No target can be called: none outside the mitochondrion has enough reads in two samples.")
        found = builds[0] if len(builds) == 1 else None
        return Survey(
            places,
            found,
            region_t,
            status_t,
            level_t,
            lacking_tg,
            masks,
            totals.moments.mean,
            low_depth_s,
            totals.twin_s,
            totals.fingerprint_s,
            sex,
            tuple(notes),
        )

    def totals(self) -> Totals:
        nuclear = cut(~self.places.is_mitochondrial, self.size)
        return self.pool.reduce(self.pool.lazy_map(_totals, self.blocks, nuclear, store=self.store))

    def depth_rows(self, allowed_t: np.ndarray | bool = True) -> np.ndarray:
        places = self.places
        rows = np.flatnonzero(
            allowed_t & (places.is_autosomal if self.has_autosomes else ~places.is_y & ~places.is_mitochondrial)
        )
        if not len(rows):
            raise InputError("Read depth cannot be measured on Y alone. Add targets on other chromosomes.")
        return rows[spread_stretches(len(rows), DEPTH_TARGETS)]

    def _require_samples(self, good_s: np.ndarray) -> None:
        if good_s.sum() < MIN_SAMPLES:
            raise InputError(
                f"{good_s.sum()} of the {len(good_s)} samples can be learned from: the others are empty, shallow or "
                "copies. One sample alone needs a model to compare with, and covmodel learns that from the cohort. "
                "Add samples of the same assay, 20 or more for good power, or use `covmodel call` with a saved model."
            )

    def _measure_depth(self, totals: Totals) -> Masks:
        pool, good_s = self.pool, totals.has_reads_s
        self._require_samples(good_s)
        blocks = cut(self.depth_rows(), self.size)
        mean_s = totals.moments.mean.clip(1e-3)
        guess_s = np.log(mean_s / np.median(mean_s[good_s]))
        deep_s = good_s & (guess_s > np.log(LOW_DEPTH_SHARE))
        histogram = pool.reduce(pool.lazy_map(_depths, blocks, store=self.store, guess_s=guess_s, good_s=deep_s))
        if not histogram.any():
            raise InputError("Nearly all counts are 0. Check that the targets match the reads' genome and assay.")
        depth_s = guess_s + RATIO_BINS.median(histogram) * histogram.any(axis=1)
        depth_s -= np.median(depth_s[deep_s])
        levels = pool.reduce(pool.lazy_map(_levels, blocks, store=self.store, depth_s=depth_s, good_s=deep_s))
        typical = float(np.exp(LEVEL_BINS.median(levels)[0]))
        # A median count of 0 reads as 0.5 here.
        empty_s = ~good_s | (depth_s < np.log(EMPTY_SHARE)) | (np.exp(depth_s) * typical < 1)
        good_s = ~empty_s & (depth_s >= np.log(LOW_DEPTH_SHARE))
        nothing = np.zeros((0, len(good_s)), np.int8)
        return Masks(depth_s, empty_s, good_s, nothing, nothing, typical)

    def _find_sex(self, masks: Masks, par_by_build: dict[str, np.ndarray]) -> tuple[SexCalls, list[str]]:
        """With the builds that fit: none, if the PARs of all of them behave like the rest of X and Y."""
        places, every_build = self.places, self.places.par_by_build(None)
        par_bt, every_bt = np.array(list(par_by_build.values())), np.array(list(every_build.values()))
        x_t, y_t = (on_t & ~par_bt.any(axis=0) for on_t in (places.is_x, places.is_y))
        if y_t.sum() < 3:  # SRY lies where builds disagree, and the PARs of Y get no reads in most references
            y_t = places.is_y & ~par_bt.all(axis=0)
        border_t = every_bt.any(axis=0) & ~every_bt.all(axis=0)
        chosen = {"x": x_t, "y": y_t, "x_border": border_t & places.is_x, "y_border": border_t & places.is_y}
        chosen |= {"x_inner": every_bt.all(axis=0) & places.is_x, "y_inner": every_bt.all(axis=0) & places.is_y}
        rows = {key: evenly(chosen_t) for key, chosen_t in chosen.items()}
        declared_s = self.cohort.samples["declared_sex"].to_numpy(object)
        facts = {"has_autosomes": self.has_autosomes, "x_locus_t": places.loci(rows["x"])}
        sex, votes = self.pool.submit(_sex, rows, self.store, masks, declared_s, **facts).result()
        if votes is None:
            return sex, []
        voters = np.r_[rows["x_border"], rows["y_border"]]
        return sex, regions.choose_builds(par_by_build, every_build | par_by_build, voters, votes)
