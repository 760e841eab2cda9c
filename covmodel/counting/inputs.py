"""Let the commands that take counts take BAM and CRAM files in their place, or beside them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from covmodel.counting.options import CountOptions, Recipe
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.io.atomic import COUNTED_NAME
from covmodel.io.paths import expand_inputs, is_alignment
from covmodel.io.tsv import tsv_bytes

if TYPE_CHECKING:
    from distributed import Client

    from covmodel.data.model import Model


@dataclass(frozen=True)
class Inputs:
    """What to give to `read_cohort`, and notes for the user."""

    counts: Sequence[Path]
    targets: Path | None
    notes: Sequence[str] = ()
    paralogs: str | Path | None = None
    reference: str | Path | None = None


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
    """Count the BAM and CRAM files among `given`, and yield the inputs with one matrix in their place.

    With a `model`, they are counted by its recipe. Beside other counts, their targets are cut as those were. The
    caller's block must make the folder `out`, into which the matrix then moves. Until then, a rerun reuses its counts.
    """
    paths = expand_inputs(given)
    alignments = [path for path in paths if is_alignment(path)]
    count_files = [path for path in paths if not is_alignment(path)]
    if not alignments:
        # Paralogues can be typed from counts too.
        _refuse_counting_options(replace(options, paralogs=None, reference=None) if options.paralogs else options)
        yield Inputs(counts=given, targets=targets, paralogs=options.paralogs, reference=options.reference)
        return

    # These load the readers of BAM files, which a run on counts alone need not wait for.
    from covmodel.counting.job import open_job
    from covmodel.counting.saved import WorkFolder

    # A pipe can be read only once.
    other = count_files[0] if count_files and not count_files[0].is_fifo() else None
    other_origin = _provenance_of(other) if other else Provenance()
    other_recipe = other_origin.recipe
    known = [saved.group for saved in (model.paralogs if model else ())]
    known += [record.group for record in other_origin.paralogs]
    if model:
        options = _with_recipe_of(model, options)
    elif other_recipe and options.piece_size is None and options.recipe().piece_size:
        options = replace(options, piece_size=other_recipe.get("piece_size", 0))
    folder = WorkFolder(out)
    with (
        _targets_to_count(targets, model) as counted_targets,
        open_job(alignments, counted_targets, options, folder, client, threads, known) as job,
    ):
        recipe = job.checked.recorded_recipe
        if model and recipe != model.recipe:
            raise InputError(f"{alignments[0]}: the reads were aligned to another genome than the model's samples.")
        if other:
            _require_recipe(other, other_recipe, recipe)
        tallied = job.count(progress)
        counted = job.write(tallied, folder.path / COUNTED_NAME)

    count_files.insert(paths.index(alignments[0]), counted.path)
    # The targets' other columns, such as mappability, describe the counted rows only if those are the file's own.
    # A pipe has been read already.
    can_annotate = job.checked.keeps_intervals and targets is not None and targets.is_file()
    try:
        yield Inputs(counts=count_files, targets=targets if can_annotate else None, notes=counted.notes)
        counted.path.replace(out / COUNTED_NAME)
    except InputError as error:
        if not tallied.loss_notes:
            raise
        # Without a result, the user would see no notes, and these may well be the cause.
        raise InputError("\n".join([str(error), *tallied.loss_notes])) from None
    finally:
        counted.path.unlink(missing_ok=True)
    folder.remove()


def _refuse_counting_options(options: CountOptions) -> None:
    for name, value in asdict(options).items():
        if value is not None and value is not False:  # 0 counts as given
            raise InputError(
                f"--{name.replace('_', '-')} is for counting BAM and CRAM files, and the inputs are counts. "
                "Leave it out, or give it to `covmodel count`."
            )


def _with_recipe_of(model: Model, options: CountOptions) -> CountOptions:
    """Return the options that count reads just as the model's samples were counted."""
    if not model.recipe:
        raise InputError(
            "The model's counts were not made by covmodel, so it cannot count BAM or CRAM files alike. "
            "Count them with the tool that counted the model's samples."
        )
    recorded: dict[str, Any] = {"piece_size": 0} | model.recipe
    return replace(options, **{field.name: recorded[field.name] for field in fields(Recipe)})


@contextmanager
def _targets_to_count(targets: Path | None, model: Model | None) -> Iterator[Path | None]:
    """Yield the user's file of targets, or else a temporary one of the model's."""
    if targets is not None or model is None:
        yield targets
        return
    with TemporaryDirectory(prefix="covmodel-") as folder:
        path = Path(folder, "model's targets.tsv")  # messages show this name
        path.write_bytes(tsv_bytes(model.targets.table()))
        yield path


def _provenance_of(path: Path) -> Provenance:
    with read_cohort(path) as cohort:
        return cohort.provenance


def _require_recipe(path: Path, found: dict[str, Any] | None, recipe: dict[str, Any]) -> None:
    """Refuse a file of counts that has another recipe. The readers would too, but only after hours of counting."""
    if found != recipe:
        words = f"the recipe {json.dumps(found)}" if found else "no recipe of `covmodel count`"
        raise InputError(
            f"{path} has {words}, but the BAM and CRAM files would be counted by {json.dumps(recipe)}. "
            "Count all samples in the same way."
        )
