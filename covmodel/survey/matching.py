"""Whether a cohort's counts are of the kind that a model was fitted to, and which targets the two share.

Targets are compared as *places*: rows of the model's number for the contig, the start and the end.
"""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covmodel.core.arrays import Columns, changes, stretches
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.contigs import LAST_CONTIGS, canonical_contig, contig_among
from covmodel.genome.intervals import overlaps
from covmodel.genome.regions import Coordinates
from covmodel.survey.lost_targets import lie_near, with_lost_targets
from covmodel.survey.masks import NOT_COUNTED, TARGET_STATUSES

UNKNOWN_CONTIG = -1
UNKNOWN_ROW = -1
# By judgement: the reads of a bait or an amplicon reach about this far past its target.
READ_REACH_BASES = 200

# The statuses of the targets that cannot be compared with the model, each with what a note says of those.
UNMATCHED = {
    "not_in_model": "the model lacks them, so update it to call them",
    "not_counted": "the model has them, but the counts do not",
    "changed_neighbour": "a target beside them was added or removed, which changes their depth",
    "unknown_ploidy": "the model did not know X, Y or the mitochondrion by their names, so fit a new one",
}


@dataclass(frozen=True)
class Match(Columns):
    """How a cohort's targets pair with a model's."""

    row_t: np.ndarray  # the model's row, or that of the last target before it that has one
    in_model_t: np.ndarray
    status_t: np.ndarray  # an index into TARGET_STATUSES, which is 0 if the target can be compared with the model

    def notes(self) -> list[str]:
        """Return a note for each kind of target that cannot be compared."""
        notes = []
        for status, cause in UNMATCHED.items():
            if n_targets := (self.status_t == TARGET_STATUSES.index(status)).sum():
                notes.append(f"{n_targets:,} targets are not judged, and have the status {status}: {cause}.")
        return notes

    @property
    def is_to_learn_t(self) -> np.ndarray:
        """Whether an update must learn each target afresh."""
        return np.isin(self.status_t, [TARGET_STATUSES.index(name) for name in ("not_in_model", "changed_neighbour")])


def match_to_model(cohort: Cohort, model: Model) -> tuple[Cohort, Match]:
    """Return the cohort with rows for the model's targets that it lacks, and the match of all its input's targets.

    Raise InputError if it was counted in another way, or shares too few targets with the model.
    """
    _require_same_counting(cohort, model)
    given = cohort.widened().targets
    places = Coordinates(given)
    keys = _model_contigs(model, places)
    cohort_t3 = _places_of(places, keys)
    model_t3 = np.column_stack([model.targets.contig_t, model.targets.start_t, model.targets.end_t])
    is_retired_t = model.targets.status_t == NOT_COUNTED  # an update has found that the kit lost it
    if keys == model.targets.contigs and np.array_equal(cohort_t3, model_t3) and not is_retired_t.any():
        rows = np.arange(len(given))
        return cohort, Match(row_t=rows, in_model_t=np.ones(len(rows), bool), status_t=np.zeros(len(rows), np.int8))

    rows = _find_places(cohort_t3, model_t3)
    is_lost_t = ~np.isin(np.arange(len(model_t3)), rows)
    lost = model.targets.table().assign(contig=np.array(keys, object)[model.targets.contig_t])[is_lost_t]
    _require_same_pieces(cohort, model, given[rows == UNKNOWN_ROW], lost)
    difference = _describe_difference(given, model, cohort_t3, model_t3)
    _require_enough_shared(cohort, model, (~is_lost_t | is_retired_t).sum(), difference)

    cohort, order = with_lost_targets(cohort, lost)
    row_t = np.r_[rows, np.flatnonzero(is_lost_t)][order]
    status_t = _statuses(cohort, model, keys, row_t, is_lost_t=order >= len(given))
    _require_enough_shared(cohort, model, (status_t == 0).sum(), difference)
    in_model_t = row_t != UNKNOWN_ROW
    nearest_t = np.where(in_model_t, row_t, np.maximum.accumulate(row_t).clip(0))
    return cohort, Match(row_t=nearest_t, in_model_t=in_model_t, status_t=status_t)


def annotated(cohort: Cohort, model: Model, match: Match) -> Cohort:
    """Return the cohort with what the model knows of its targets, and with notes on those that do not match.

    The model's cautions win, so that they do not depend on the batch. Its names are used where the counts have none.
    """
    targets = cohort.targets

    def known_or_own(known_t: np.ndarray, column: str) -> np.ndarray:
        known_t = known_t[match.row_t]
        return np.where(match.in_model_t & ~np.isnan(known_t), known_t, targets[column])

    takes_name_t = match.in_model_t & targets["name"].isin(["", "."]).to_numpy()
    completed = targets.assign(
        name=targets["name"].mask(takes_name_t, model.targets.name_t[match.row_t]),
        mappability=known_or_own(model.targets.mappability_t, "mappability"),
        duplicated=known_or_own(model.targets.duplicated_t, "duplicated"),
    )
    return replace(cohort, targets=completed, provenance=cohort.provenance.extended(notes=match.notes()))


def _statuses(cohort: Cohort, model: Model, keys: list[str], row_t: np.ndarray, is_lost_t: np.ndarray) -> np.ndarray:
    """Return the `status_t` of a `Match`, given the model's row for each of the input's targets."""
    targets = cohort.widened().targets
    # A target that the model has already lost is no change. If it is back, it is as good as new.
    is_retired_t = (row_t != UNKNOWN_ROW) & (model.targets.status_t[row_t] == NOT_COUNTED)
    is_new_t = (row_t == UNKNOWN_ROW) | (is_retired_t & ~is_lost_t)
    is_lost_t = is_lost_t & ~is_retired_t
    # A model that was fitted on a selection lacks targets that were counted all along.
    is_selected_t = cohort.input_targets.is_selected_t if cohort.input_targets else True
    changed = targets[is_lost_t | (is_new_t & is_selected_t)]
    # Models of 0.1.0 took these for autosomes, if they were named by an accession or a number.
    is_mistaken = [key in LAST_CONTIGS and key != name for key, name in zip(keys, model.targets.contigs, strict=True)]
    faults = {  # the first that holds is the status
        "not_in_model": is_new_t,
        "not_counted": is_lost_t,
        "unknown_ploidy": np.array(is_mistaken)[model.targets.contig_t[row_t]],
        "changed_neighbour": lie_near(targets, changed, _shared_reach(cohort.recipe or {})) & ~is_retired_t,
    }
    return np.select(list(faults.values()), [TARGET_STATUSES.index(name) for name in faults], 0).astype(np.int8)


def _shared_reach(recipe: dict[str, Any]) -> int:
    """Return the gap within which two targets share reads, or padding."""
    if recipe.get("assay") == "genome":
        return 0
    return max(2 * recipe.get("padding", 0), READ_REACH_BASES)


def _source(cohort: Cohort) -> str:
    return next(reversed(cohort.checksums), "The cohort")


def _require_same_counting(cohort: Cohort, model: Model) -> None:
    """Refuse another recipe or build. How targets were cut shows in the targets themselves."""
    ours = {**(cohort.recipe or {}), "piece_size": None}
    theirs = {**(model.recipe or {}), "piece_size": None}
    if ours != theirs:
        raise InputError(
            f"{_source(cohort)}: the counts have {_describe_recipe(cohort.recipe)}, and the model's had "
            f"{_describe_recipe(model.recipe)}. Count the samples as the model's were."
        )
    if not model.recipe and model.genome and cohort.genome not in (None, model.genome):
        raise InputError(
            f"{_source(cohort)}: its contigs are those of {cohort.genome}, and the model is of {model.genome}. "
            "Give counts and a model of one genome build."
        )


def _require_same_pieces(cohort: Cohort, model: Model, new: pd.DataFrame, lost: pd.DataFrame) -> None:
    """Refuse counts whose long targets differ from the model's because they were cut in another way."""
    size = (model.recipe or {}).get("piece_size", 0)
    if size != (cohort.recipe or {}).get("piece_size", 0) and len(overlaps(new, lost)[0]):
        raise InputError(
            f"{_source(cohort)}: its long targets are not cut into pieces as the model's were. "
            f"Count with --piece-size {size}, or give the BAM or CRAM files themselves."
        )


def _require_enough_shared(cohort: Cohort, model: Model, n_shared: int, difference: str) -> None:
    # A depth is a median, which half of the targets can decide.
    if 2 * n_shared <= len(model.targets):
        raise InputError(
            f"{_source(cohort)}: the targets differ from the model's. {difference} The counts match only {n_shared:,} "
            f"of the model's {len(model.targets):,} targets. A sample's depth must come from most of them, or a CNV "
            "could pass for it: --regions then limits what is reported."
        )


def _describe_recipe(recipe: dict[str, Any] | None) -> str:
    return json.dumps(recipe) if recipe else "no recipe"


def _model_contigs(model: Model, places: Coordinates) -> list[str]:
    """Return the canonical names that the model's contigs have in a cohort."""
    names = model.targets.contigs
    if "X" in names:
        return [canonical_contig(name) for name in names]
    known = set(places.names)
    return [contig_among(name, known) for name in names]


def _places_of(places: Coordinates, model_contigs: list[str]) -> np.ndarray:
    """Return the places of a cohort's targets."""
    number_by_name = {name: number for number, name in enumerate(model_contigs)}
    numbers = np.array([number_by_name.get(name, UNKNOWN_CONTIG) for name in places.names])
    return np.column_stack([numbers[places.contig_t], places.start_t, places.end_t])


def _find_places(cohort_t3: np.ndarray, model_t3: np.ndarray) -> np.ndarray:
    """Return the model's row for each of the cohort's places, or UNKNOWN_ROW. Both are sorted."""
    cohort_keys = _sort_keys(cohort_t3)
    model_keys = _sort_keys(model_t3)
    # The repeats of one place pair off in order.
    lows, highs = stretches(changes(cohort_keys))
    earlier_repeats = np.arange(len(cohort_keys)) - np.repeat(lows, highs - lows)
    rows = np.searchsorted(model_keys, cohort_keys) + earlier_repeats
    is_found = (rows < len(model_keys)) & (model_keys.take(rows, mode="clip") == cohort_keys)
    return np.where(is_found, rows, UNKNOWN_ROW)


def _sort_keys(places_t3: np.ndarray) -> np.ndarray:
    """Return each place as one string of bytes. Being big-endian, those sort as the places do."""
    return np.ascontiguousarray(places_t3, ">i8").view("S24").ravel()


def _describe_difference(targets: pd.DataFrame, model: Model, cohort_t3: np.ndarray, model_t3: np.ndarray) -> str:
    """Return sentences that name the first target that differs, and say what to do."""
    n_common = min(len(cohort_t3), len(model_t3))
    differing = np.flatnonzero((cohort_t3[:n_common] != model_t3[:n_common]).any(axis=1))
    row = int(differing[0]) if len(differing) else n_common

    here = "none"
    if row < len(cohort_t3):
        _, start, end = cohort_t3[row]
        here = f"{targets['contig'].iloc[row]}:{start}-{end}"
    there = "none"
    if row < len(model_t3):
        contig, start, end = model_t3[row]
        there = f"{model.targets.contigs[contig]}:{start}-{end}"

    advice = "Count on the model's targets."
    if len(cohort_t3) == len(model_t3):
        shift_t3 = cohort_t3 - model_t3
        if np.abs(shift_t3).max() == 1 and (shift_t3 == shift_t3[0]).all():
            advice = "All are off by one, so one of them is probably 0-based."
    return f"Target {row + 1:,} is {here} here, but {there} there. {advice}"
