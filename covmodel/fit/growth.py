"""A saved model that is laid out for a new version of its kit, so that an update can train the targets that it lacked.

The batch is first fitted alone at those targets. That *first look* masks the bad ones, finds their common CNVs and
gives their depth at two copies, all as a run does. The update then learns how they follow the model's own factors.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from covmodel.blocks.block import spread_stretches
from covmodel.core.arrays import F32
from covmodel.data.model import Model
from covmodel.data.model.content import ModelTargets
from covmodel.data.model.site_counts import SiteCounts
from covmodel.data.model.tracker import TRACKED_TARGETS, Tracker
from covmodel.em.params import TargetParams
from covmodel.em.targets import MIN_TREND_SAMPLES, TargetInformation
from covmodel.errors import InputError
from covmodel.genome.regions import PAR, Coordinates
from covmodel.hmm.transitions import CommonCnvs
from covmodel.survey.masks import NOT_COUNTED, TARGET_STATUSES
from covmodel.survey.matching import Match

Record = TypeVar("Record", TargetParams, TargetInformation, CommonCnvs)

# By judgement: with fewer, one patient's CNV could pass for a new target's normal depth.
MIN_SAMPLES = 8
# By judgement: the update learns the batch's depths and counts its carriers itself, and must not do so twice. So the
# first look is only a start, and shows that the earlier samples were not tested.
FIRST_LOOK_WEIGHT = 0.01


def require_learnable(match: Match, n_samples: int) -> None:
    """Refuse an update that cannot learn the targets in which the batch differs from the model."""
    if (match.status_t == TARGET_STATUSES.index("unknown_ploidy")).any():
        raise InputError(" ".join(["This model cannot be updated.", *match.notes()]))
    if match.is_to_learn_t.any() and n_samples < MIN_SAMPLES:
        raise InputError(
            f"{match.is_to_learn_t.sum():,} targets are new to the model, or lie beside one that was added or removed. "
            f"An update learns those from {MIN_SAMPLES} or more good samples, and this batch has {n_samples}. "
            "Give the first samples of a new kit together, and use `covmodel call` until you have enough."
        )


def growth_notes(match: Match) -> list[str]:
    """Return the run's notes on how the model's targets have changed."""
    notes = []
    if n_learned := match.is_to_learn_t.sum():
        notes.append(
            f"The model has learned {n_learned:,} targets that are new, or lie beside one that was added or removed. "
            "It knows them from this batch alone."
        )
    if n_lost := (match.status_t == NOT_COUNTED).sum():
        notes.append(f"The counts lack {n_lost:,} of the model's targets. The new model masks those, as not_counted.")
    return notes


def grown(model: Model, targets: pd.DataFrame, match: Match, look: Model | None, in_look_t: np.ndarray) -> Model:
    """Return a model of `targets`, which hold all of the old one's. Those that the batch lacks are masked.

    `look` is the model of the first look, at the targets `in_look_t`. It is None if nothing is to be learned.
    """
    places = Coordinates(targets)
    new = model.take(match.row_t)
    own_rows = np.flatnonzero(match.in_model_t)
    sites = model.site_counts
    is_lost_t = match.status_t == NOT_COUNTED
    new = replace(
        new,
        targets=replace(
            new.targets,
            contigs=places.names,
            contig_t=places.contig_t.astype(np.int32),
            start_t=places.start_t.astype(np.int32),
            end_t=places.end_t.astype(np.int32),
            name_t=targets["name"].to_numpy(object),
            mappability_t=targets["mappability"].to_numpy(F32),
            duplicated_t=targets["duplicated"].to_numpy(F32),
            status_t=np.where(is_lost_t, np.int8(NOT_COUNTED), new.targets.status_t),
        ),
        site_counts=replace(sites, first=own_rows[sites.first], stop=own_rows[sites.stop - 1] + 1),
    )
    if look:
        new = _with_first_look(new, look, targets, match, np.flatnonzero(in_look_t))
    region_t = places.regions((new.targets.region_t == PAR) & (places.is_x | places.is_y)).astype(np.int32)
    # The tracker follows a choice of the usable targets, so it has to start again.
    tracker = Tracker.empty(len(spread_stretches(int(new.targets.usable_t.sum()), TRACKED_TARGETS)))
    return replace(new, targets=replace(new.targets, region_t=region_t), tracker=tracker)


def _with_first_look(model: Model, look: Model, targets: pd.DataFrame, match: Match, look_rows: np.ndarray) -> Model:
    """Return the model with what the first look found at the targets that are to be learned."""
    is_learned_t = match.is_to_learn_t
    rows = np.flatnonzero(is_learned_t)
    own = look.take(np.flatnonzero(is_learned_t[look_rows]))

    # The batch may have more or fewer reads than the model's typical sample.
    is_shared_t = (match.status_t == 0)[look_rows] & model.targets.usable_t[look_rows] & look.targets.usable_t
    log_scale = np.median((model.typical_log_t[look_rows] - look.typical_log_t)[is_shared_t])
    level_n = own.targets.level_t * F32(np.exp(log_scale))
    values_nb = _covariates_like(model, targets, (match.status_t == 0) & model.targets.usable_t, rows, level_n)
    coefficient_np = np.zeros((len(rows), 1 + model.n_factors), F32)
    coefficient_np[:, 0] = own.typical_log_t + log_scale - values_nb @ model.typical.covariate_mean_b
    variance_n = own.params.noise_t + np.exp(-coefficient_np[:, 0].clip(0))
    information = TargetInformation(FIRST_LOOK_WEIGHT / variance_n, np.full(len(rows), MIN_TREND_SAMPLES, F32))

    common = _with_rows(model.common, rows, own.common)
    is_cut_t = is_learned_t != np.roll(is_learned_t, 1)
    return replace(
        model,
        targets=_with_screened(model.targets, rows, own.targets, level_n),
        covariates=replace(model.covariates, values_tb=_set(model.covariates.values_tb, rows, values_nb)),
        params=_with_rows(model.params, rows, TargetParams(coefficient_tp=coefficient_np, noise_t=own.params.noise_t)),
        information=_with_rows(model.information, rows, information),
        added=model.added.including(rows, FIRST_LOOK_WEIGHT),
        common=replace(common, continues_t=common.continues_t & ~is_cut_t),
        site_counts=SiteCounts.join([model.site_counts, _new_sites(look, look_rows, match.in_model_t)]).in_order(),
    )


def _with_screened(targets: ModelTargets, rows: np.ndarray, own: ModelTargets, level_n: np.ndarray) -> ModelTargets:
    return replace(
        targets,
        region_t=_set(targets.region_t, rows, own.region_t),
        status_t=_set(targets.status_t, rows, own.status_t),
        level_t=_set(targets.level_t, rows, level_n),
        lacking_tg=_set(targets.lacking_tg, rows, False),
    )


def _covariates_like(
    model: Model, targets: pd.DataFrame, is_known_t: np.ndarray, rows: np.ndarray, level_n: np.ndarray
) -> np.ndarray:
    """Return the covariates of some rows on the model's scales, by reading them off the known targets' curves."""
    measures = {
        "gc": targets["gc"].to_numpy(np.float64),
        "length": (targets["end"] - targets["start"]).to_numpy(np.float64),
        "level": _set(model.targets.level_t, rows, level_n),
    }
    values_nb = np.zeros((len(rows), len(model.covariates.names)), F32)
    values_nb[:, 0] = 1
    for b, name in enumerate(model.covariates.names[1:], 1):
        measure_t = measures[name.rstrip("123")]
        known = np.flatnonzero(is_known_t & np.isfinite(measure_t))
        known = known[np.argsort(measure_t[known])]
        if len(known):
            values_nb[:, b] = np.interp(measure_t[rows], measure_t[known], model.covariates.values_tb[known, b])
    return np.nan_to_num(values_nb)


def _new_sites(look: Model, look_rows: np.ndarray, in_model_t: np.ndarray) -> SiteCounts:
    """Return the first look's sites that lie wholly on targets which no earlier sample had."""
    sites = look.site_counts
    sites = replace(
        sites,
        first=look_rows[sites.first],
        stop=look_rows[sites.stop - 1] + 1,
        carriers=sites.carriers * FIRST_LOOK_WEIGHT,
        callable=sites.callable * FIRST_LOOK_WEIGHT,
    )
    n_old_before_t = np.r_[0, np.cumsum(in_model_t)]
    return sites[n_old_before_t[sites.stop] == n_old_before_t[sites.first]]


def _with_rows(record: Record, rows: np.ndarray, own: Record) -> Record:
    return replace(record, **{name: _set(values, rows, getattr(own, name)) for name, values in vars(record).items()})


def _set(values_t: np.ndarray, rows: np.ndarray, own: np.ndarray | bool) -> np.ndarray:
    changed_t = values_t.copy()
    changed_t[rows] = own
    return changed_t
