"""Lets `covmodel run` take BAM and CRAM files in place of counts, or beside them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from covmodel.counting.options import CountOptions, Recipe
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.io.atomic import COUNTED_NAME
from covmodel.io.paths import expand_inputs, is_alignment
from covmodel.io.tsv import tsv_bytes

if TYPE_CHECKING:
    from distributed import Client

    from covmodel.data.model import Model


class Inputs(NamedTuple):
    """What to give to `read_cohort`, and notes for the user."""

    counts: Sequence[Path]
    targets: Path | None
    notes: Sequence[str] = ()


@contextmanager
def counted_inputs(
    given: Sequence[Path],
    targets: Path | None,
    out: Path,
    options: CountOptions,
    client: Client | None,
    threads: int,
    progress: Callable[[float], None] | None = None,
    model: Model | None = None,
) -> Iterator[Inputs]:
    """Counts the BAM and CRAM files among `given`, by the recipe of a `model` if there is one.

    The block is to make the folder `out`, and the matrix then moves there. Until then, a rerun can reuse the counts.
    """
    paths = expand_inputs(given)
    alignments = [path for path in paths if is_alignment(path)]
    if not alignments:
        if unused := [name for name, value in asdict(options).items() if value is not None and value is not False]:
            raise InputError(
                f"--{unused[0].replace('_', '-')} is for counting BAM and CRAM files, and the inputs are counts. "
                "Leave it out, or give it to `covmodel count`."
            )
        yield Inputs(given, targets)
        return

    from covmodel.counting.job import open_job
    from covmodel.counting.saved import WorkFolder

    others, folder = [path for path in paths if not is_alignment(path)], WorkFolder(out)
    with ExitStack() as stack:
        counted_on = targets
        if model:
            options = _options_of(model, options)
            if targets is None:
                counted_on = Path(stack.enter_context(TemporaryDirectory(prefix="covmodel-")), "model's targets.tsv")
                counted_on.write_bytes(tsv_bytes(model.targets.table()))
        job = stack.enter_context(open_job(alignments, counted_on, options, folder, client, threads))
        if model and job.checked.recorded_recipe != model.recipe:
            raise InputError(f"{alignments[0]}: the reads were aligned to another genome than the model's samples.")
        if others:
            _require_recipe(others[0], job.checked.recorded_recipe)
        job.count(progress)
        counted = job.write(folder.path / COUNTED_NAME)
    others.insert(paths.index(alignments[0]), counted.path)
    try:
        # Its other columns, such as mappability, describe the counted rows only if those are its own.
        annotates = job.checked.keeps_intervals and targets is not None and targets.is_file()
        yield Inputs(others, targets if annotates else None, counted.notes)
        counted.path.replace(out / COUNTED_NAME)
    finally:
        counted.path.unlink(missing_ok=True)
    folder.remove()


def _options_of(model: Model, options: CountOptions) -> CountOptions:
    if not model.recipe:
        raise InputError(
            "The model's counts were not made by covmodel, so it cannot count BAM or CRAM files alike. "
            "Count them with the tool that counted the model's samples."
        )
    return replace(options, **{field.name: model.recipe[field.name] for field in fields(Recipe)})


def _require_recipe(path: Path, ours: dict[str, Any]) -> None:
    """The readers refuse a mix too, but only after the hours of counting."""
    if path.is_fifo():  # it can be read only once
        return
    with read_cohort(path) as cohort:
        if cohort.recipe != ours:
            theirs = f"the recipe {json.dumps(cohort.recipe)}" if cohort.recipe else "no recipe of `covmodel count`"
            raise InputError(
                f"{path} has {theirs}, but the BAM and CRAM files would be counted by {json.dumps(ours)}. "
                "Count all samples in the same way."
            )
