"""Whether a cohort's counts are of the kind that a model was fitted to."""

import json
from dataclasses import replace

import numpy as np

from covmodel.data.cohort import Cohort, StoreView
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates


def model_rows(cohort: Cohort, model: Model, may_select: bool) -> np.ndarray:
    """The model's row for each target. Only a selection of regions may leave some out."""
    source = next(reversed(cohort.checksums), "The cohort")
    if cohort.recipe != model.recipe:
        ours, theirs = (json.dumps(recipe) if recipe else "no recipe" for recipe in (cohort.recipe, model.recipe))
        raise InputError(
            f"{source}: the counts have {ours}, and the model's had {theirs}. Count the samples as the model's were."
        )
    places, number = Coordinates(cohort.targets), {name: i for i, name in enumerate(model.targets.contigs)}
    contig_t = np.array([number.get(name, -1) for name in places.names])[places.contig_t]
    ours, theirs = (
        np.c_[contig_t, places.start_t, places.end_t],
        np.c_[model.targets.contig_t, model.targets.start_t, model.targets.end_t],
    )
    if np.array_equal(ours, theirs):
        return np.arange(len(ours))
    if isinstance(cohort.store, StoreView) and cohort.store.shape[0] < cohort.store.whole.shape[0]:
        if not may_select:
            raise InputError("An update needs exactly the model's targets. Select those, or use `covmodel call`.")
        if (rows := _find(ours, theirs)) is not None:
            return rows

    shared = min(len(ours), len(theirs))
    row = int(np.append((ours[:shared] != theirs[:shared]).any(axis=1), True).argmax())
    found = f"{cohort.targets['contig'].iloc[row]}:{ours[row, 1]}-{ours[row, 2]}" if row < len(ours) else "none"
    wanted = (
        f"{model.targets.contigs[theirs[row, 0]]}:{theirs[row, 1]}-{theirs[row, 2]}" if row < len(theirs) else "none"
    )
    is_off_by_one = len(ours) == len(theirs) and np.abs(ours - theirs).max() == 1 and not np.ptp(ours - theirs, 0).any()
    advice = (
        "All are off by one, so one of them is probably 0-based." if is_off_by_one else "Count on the model's targets."
    )
    raise InputError(
        f"{source}: the targets differ from the model's. "
        f"Target {row + 1:,} is {found} here, but {wanted} there. {advice}"
    )


def annotated(cohort: Cohort, model: Model, rows: np.ndarray) -> Cohort:
    """With the model's cautions, which must not depend on the batch, and its names if the counts have none."""
    targets, known = (
        cohort.targets,
        {"mappability": model.targets.mappability_t[rows], "duplicated": model.targets.duplicated_t[rows]},
    )
    columns = {name: np.where(np.isnan(known_t), targets[name], known_t) for name, known_t in known.items()}
    if targets["name"].isin(["", "."]).all():
        columns["name"] = model.targets.name_t[rows]
    return replace(cohort, targets=targets.assign(**columns))


def _find(ours_t3: np.ndarray, theirs_t3: np.ndarray) -> np.ndarray | None:
    """Both are sorted, and repeats of an interval pair off in order."""
    ours, theirs = (np.ascontiguousarray(t3, ">i8").view("S24").ravel() for t3 in (ours_t3, theirs_t3))
    rows = np.searchsorted(theirs, ours) + np.arange(len(ours)) - np.searchsorted(ours, ours)
    return rows if ours_t3[:, 0].min() >= 0 and rows.max() < len(theirs) and (theirs[rows] == ours).all() else None
