"""Whether a cohort's counts are of the kind that a model was fitted to.

Targets are compared as *places*: rows of the model's number for the contig, the start and the end.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from covmodel.data.cohort import Cohort, StoreView
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates

UNKNOWN_CONTIG = -1


def model_rows(cohort: Cohort, model: Model, may_select: bool) -> np.ndarray:
    """Return the model's row for each of the cohort's targets, or raise InputError if the two do not match.

    The cohort may lack some of the model's targets only if the user selected regions, and `may_select` is true.
    """
    source = next(reversed(cohort.checksums), "The cohort")
    if cohort.recipe != model.recipe:
        raise InputError(
            f"{source}: the counts have {_describe_recipe(cohort.recipe)}, and the model's had "
            f"{_describe_recipe(model.recipe)}. Count the samples as the model's were."
        )
    cohort_t3 = _cohort_places(cohort, model)
    model_t3 = np.column_stack([model.targets.contig_t, model.targets.start_t, model.targets.end_t])
    if np.array_equal(cohort_t3, model_t3):
        return np.arange(len(cohort_t3))

    if _is_selection(cohort):
        if not may_select:
            raise InputError("An update needs exactly the model's targets. Select those, or use `covmodel call`.")
        rows = _find_places(cohort_t3, model_t3)
        if rows is not None:
            return rows
    difference = _describe_difference(cohort, model, cohort_t3, model_t3)
    raise InputError(f"{source}: the targets differ from the model's. {difference}")


def annotated(cohort: Cohort, model: Model, rows: np.ndarray) -> Cohort:
    """Return the cohort with what the model knows of its targets, which are these rows of the model's.

    The model's cautions win, so that they do not depend on the batch. Its names are used if the counts have none.
    """
    targets = cohort.targets

    def known_or_own(known_t: np.ndarray, column: str) -> np.ndarray:
        return np.where(np.isnan(known_t[rows]), targets[column], known_t[rows])

    completed = targets.assign(
        mappability=known_or_own(model.targets.mappability_t, "mappability"),
        duplicated=known_or_own(model.targets.duplicated_t, "duplicated"),
    )
    if targets["name"].isin(["", "."]).all():
        completed = completed.assign(name=model.targets.name_t[rows])
    return replace(cohort, targets=completed)


def _describe_recipe(recipe: dict[str, Any] | None) -> str:
    return json.dumps(recipe) if recipe else "no recipe"


def _is_selection(cohort: Cohort) -> bool:
    """Tell whether the cohort has only some of the targets that were counted."""
    store = cohort.store
    return isinstance(store, StoreView) and store.shape[0] < store.whole.shape[0]


def _cohort_places(cohort: Cohort, model: Model) -> np.ndarray:
    """Return the places of the cohort's targets."""
    coordinates = Coordinates(cohort.targets)
    number_by_name = {name: number for number, name in enumerate(model.targets.contigs)}
    numbers = np.array([number_by_name.get(name, UNKNOWN_CONTIG) for name in coordinates.names])
    return np.column_stack([numbers[coordinates.contig_t], coordinates.start_t, coordinates.end_t])


def _find_places(cohort_t3: np.ndarray, model_t3: np.ndarray) -> np.ndarray | None:
    """Return the model's row for each of the cohort's places, or None if it lacks one. Both are sorted."""
    if (cohort_t3[:, 0] == UNKNOWN_CONTIG).any():
        return None
    cohort_keys = _sort_keys(cohort_t3)
    model_keys = _sort_keys(model_t3)
    # The repeats of one place pair off in order.
    earlier_repeats = np.arange(len(cohort_keys)) - np.searchsorted(cohort_keys, cohort_keys)
    rows = np.searchsorted(model_keys, cohort_keys) + earlier_repeats
    if rows.max() >= len(model_keys) or (model_keys[rows] != cohort_keys).any():
        return None
    return rows


def _sort_keys(places_t3: np.ndarray) -> np.ndarray:
    """Return each place as one string of bytes. Being big-endian, those sort as the places do."""
    return np.ascontiguousarray(places_t3, ">i8").view("S24").ravel()


def _describe_difference(cohort: Cohort, model: Model, cohort_t3: np.ndarray, model_t3: np.ndarray) -> str:
    """Return sentences that name the first target that differs, and say what to do."""
    n_common = min(len(cohort_t3), len(model_t3))
    differing = np.flatnonzero((cohort_t3[:n_common] != model_t3[:n_common]).any(axis=1))
    row = int(differing[0]) if len(differing) else n_common

    here = "none"
    if row < len(cohort_t3):
        _, start, end = cohort_t3[row]
        here = f"{cohort.targets['contig'].iloc[row]}:{start}-{end}"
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
