"""The first look at new samples. Each is compared with the model, and never with the others."""

from dataclasses import replace

import numpy as np

from covmodel.blocks.block import cut
from covmodel.core.arrays import F32
from covmodel.core.stats import row_quantile
from covmodel.data.cohort import Counts
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.pca.depth import RATIO_BINS, depth_histograms, log_counts
from covmodel.survey.kits import DROPOUT
from covmodel.survey.masks import EMPTY_SHARE, LOW_DEPTH_SHARE, Masks, relative_depths
from covmodel.survey.sex import SexCalls, call_sex
from covmodel.survey.survey import Survey, Surveyor, evenly, normal_ploidies

# Made-up samples that stand for the model's when sex is called: copies of X and of Y, and a man's scatter on Y.
STAND_INS = np.array([[2, 2, 2, 1, 1, 1], [0, 0, 0, 0.9, 1, 1.1]])


def survey_against(surveyor: Surveyor, model: Model) -> Survey:
    pool, store, places, typical_t = surveyor.pool, surveyor.store, surveyor.places, model.typical_log_t
    if not model.targets.usable_t.any():
        raise InputError("The model can call none of the selected targets.")
    totals, rows = surveyor.totals(), surveyor.depth_rows(model.targets.usable_t)
    guess_s = np.log(totals.moments.mean.clip(1e-3) / model.targets.level_t[~places.is_mitochondrial].mean())
    blocks = cut(rows, surveyor.size), cut(typical_t[rows], surveyor.size)
    histogram = pool.reduce(pool.lazy_map(_depths, *blocks, store=store, guess_s=guess_s))
    depth_s = guess_s + RATIO_BINS.median(histogram) * histogram.any(axis=1)
    empty_s = ~totals.has_reads_s | (depth_s < np.log(EMPTY_SHARE)) | (np.exp(depth_s) * model.typical.count < 1)
    low_depth_s = ~empty_s & (depth_s < np.log(LOW_DEPTH_SHARE))
    nothing = np.zeros((0, len(depth_s)), np.int8)
    masks = Masks(depth_s, empty_s, ~empty_s & ~low_depth_s, nothing, nothing, model.typical.count)

    x, y = (evenly(model.targets.usable_t & (model.targets.region_t == region)) for region in (regions.X, regions.Y))
    facts = {"has_autosomes": surveyor.has_autosomes and model.training.knows_sex, "x_locus_t": places.loci(x)}
    declared_s = surveyor.cohort.samples["declared_sex"].to_numpy(object)
    sex = pool.submit(_sex, x, y, np.exp(typical_t[np.r_[x, y]]), store, masks, declared_s, **facts)
    lacked = [evenly(lacking_t & model.targets.usable_t) for lacking_t in model.targets.lacking_tg.T]
    kits = pool.gather(pool.submit(_lacks, rows, np.exp(typical_t[rows]), store, masks) for rows in lacked)
    sex = sex.result()
    masks = replace(
        masks,
        kit_gs=np.array(kits, bool).reshape(-1, len(depth_s)),
        ploidy_rs=normal_ploidies(model.targets.region_t, sex),
    )

    notes = list(sex.notes)
    if not len(y) and (model.targets.region_t == regions.Y).any() and sex.y_ploidy_s[~empty_s].any():
        notes.append("Y is not called: the model has too few samples with reads there.")
    targets = (
        model.targets.region_t.astype(np.int64),
        model.targets.status_t,
        model.targets.level_t.astype(np.float64),
        model.targets.lacking_tg,
    )
    samples = totals.moments.mean, low_depth_s, totals.twin_s, totals.fingerprint_s
    return Survey(places, model.genome, *targets, masks, *samples, sex, tuple(notes))


def _depths(rows: np.ndarray, typical_t: np.ndarray, *, store: Counts, guess_s: np.ndarray) -> np.ndarray:
    return depth_histograms(log_counts(store.read(rows)), guess_s, np.zeros(0, bool), typical_t)


def _lacks(rows: np.ndarray, typical_t: np.ndarray, store: Counts, masks: Masks) -> np.ndarray:
    if not len(rows):
        return np.zeros(len(masks.empty_s), bool)
    ratio_ts = relative_depths(store.read(rows), masks.log_depth_s, ~masks.empty_s) / typical_t[:, None]
    return (row_quantile(ratio_ts.T, 0.9) < DROPOUT) & ~masks.empty_s


def _sex(
    x: np.ndarray,
    y: np.ndarray,
    typical_t: np.ndarray,
    store: Counts,
    masks: Masks,
    declared_s: np.ndarray,
    *,
    has_autosomes: bool,
    x_locus_t: np.ndarray,
) -> SexCalls:
    n_samples, depths = len(declared_s), []
    for rows, level_t, copies in zip((x, y), np.split(typical_t, [len(x)]), STAND_INS, strict=True):
        own_ts = relative_depths(store.read(rows), masks.log_depth_s, ~masks.empty_s)
        depths.append(np.c_[own_ts, np.outer(level_t, copies / 2)].astype(F32))
    declared_s = np.r_[declared_s, np.where(STAND_INS[1] > 0, "XY", "XX").astype(object)]
    is_stand_in_s = np.arange(len(declared_s)) >= n_samples
    sex = call_sex(
        depths[0],
        depths[1],
        declared_s,
        is_stand_in_s,
        masks.typical_count,
        has_autosomes=has_autosomes,
        x_locus_t=x_locus_t,
    )
    per_sample = sex.karyotype_s, sex.x_ploidy_s, sex.y_ploidy_s, sex.mismatch_s
    karyotype_s, x_ploidy_s, y_ploidy_s, mismatch_s = (values_s[:n_samples] for values_s in per_sample)
    return SexCalls(karyotype_s, x_ploidy_s, y_ploidy_s, mismatch_s, sex.notes)
