"""Whether a cohort's counts are of the kind that a model was fitted to.

Targets are compared as *places*: rows of the model's number for the contig, the start and the end.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes, stretches
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates

UNKNOWN_CONTIG = -1
UNKNOWN_ROW = -1


def model_rows(cohort: Cohort, model: Model, *, is_selection: bool, updates: bool) -> np.ndarray:
    """Return the model's row for each of the cohort's targets, or raise InputError if the two do not match.

    The cohort may lack some of the model's targets only if the user selected regions, and it does not update the model.
    """
    source = next(reversed(cohort.checksums), "The cohort")
    if cohort.recipe != model.recipe:
        raise InputError(
            f"{source}: the counts have {_describe_recipe(cohort.recipe)}, and the model's had "
            f"{_describe_recipe(model.recipe)}. Count the samples as the model's were."
        )
    cohort_t3 = _places_of(cohort.targets, model)
    model_t3 = _model_places(model)
    if np.array_equal(cohort_t3, model_t3):
        return np.arange(len(cohort_t3))

    if is_selection and updates:
        raise InputError("An update needs exactly the model's targets. Select those, or use `covmodel call`.")
    rows = _find_places(cohort_t3, model_t3)
    are_all_known = (rows != UNKNOWN_ROW).all()
    if is_selection and are_all_known:
        return rows
    difference = _describe_difference(cohort, model, cohort_t3, model_t3)
    if are_all_known:
        difference += f" {_why_all_are_needed(len(rows), model)}"
    raise InputError(f"{source}: the targets differ from the model's. {difference}")


def known_targets(targets: pd.DataFrame, model: Model) -> np.ndarray:
    """Tell for each of an input's targets whether the model has it. An input with too few of the model's is refused."""
    is_known_t = _find_places(_places_of(targets, model), _model_places(model)) != UNKNOWN_ROW
    # A depth is a median, which half of the targets can decide. With no known target, `model_rows` says more.
    if 0 < 2 * is_known_t.sum() <= len(model.targets):
        raise InputError(f"{_why_all_are_needed(is_known_t.sum(), model)} Count on the model's targets.")
    return is_known_t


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


def _why_all_are_needed(n_known: int, model: Model) -> str:
    return (
        f"The counts have only {n_known:,} of the model's {len(model.targets):,} targets. A sample's depth must come "
        "from all of them, or a CNV could pass for it: --regions then limits what is reported."
    )


def _model_places(model: Model) -> np.ndarray:
    return np.column_stack([model.targets.contig_t, model.targets.start_t, model.targets.end_t])


def _places_of(targets: pd.DataFrame, model: Model) -> np.ndarray:
    """Return the places of a cohort's targets."""
    coordinates = Coordinates(targets)
    number_by_name = {name: number for number, name in enumerate(model.targets.contigs)}
    numbers = np.array([number_by_name.get(name, UNKNOWN_CONTIG) for name in coordinates.names])
    return np.column_stack([numbers[coordinates.contig_t], coordinates.start_t, coordinates.end_t])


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
