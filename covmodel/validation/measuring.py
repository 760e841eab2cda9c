"""Measures an assay's sensitivity on its own samples: plant events, call them against the model, and count."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.core.cores import cpu_count
from covmodel.core.log import get_logger
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.io.atomic import whole_folder
from covmodel.io.tsv import tsv_bytes
from covmodel.result import Result
from covmodel.validation import scoring
from covmodel.validation.page import render_validation
from covmodel.validation.planting import EVENT_COLUMNS, choose_events
from covmodel.validation.requirements import MET, checked_requirements, requirement_table
from covmodel.validation.thinning import with_events
from covmodel.workspace import Workspace

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)

ROUNDS = 5  # by judgement: 20 samples of a large panel then get up to 800 events of each type


@dataclass(frozen=True)
class Validation:
    """What `validate` measured.

    Attributes
    ----------
    tables : dict of str to pandas.DataFrame
        `sensitivity`, `planted`, `planted_calls` and `samples`, and if they were asked for, `requirements`, `known`,
        `replicates` and `changes`.
    notes : list of str
        The models' checksums, and how many samples were used if not all were.
    passed : bool or None
        Whether the assay has the sensitivity that was required, or None if none was.
    """

    tables: dict[str, pd.DataFrame]
    notes: list[str]

    @property
    def passed(self) -> bool | None:
        """Whether all requirements are met, or None without any."""
        return bool((self.tables["requirements"]["outcome"] == MET).all()) if "requirements" in self.tables else None

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write each table as NAME.tsv, the notes as notes.txt, and a page to sign as validation.html.

        Parameters
        ----------
        out
            A new or empty folder.
        """
        with whole_folder(Path(out)) as folder:
            for name, table in self.tables.items():
                (folder / f"{name}.tsv").write_bytes(tsv_bytes(table))
            text = "".join(f"{note}\n" for note in self.notes)
            (folder / "notes.txt").write_text(text, encoding="utf-8")
            page = render_validation(self.tables, self.notes, self.passed)
            (folder / "validation.html").write_text(page, encoding="utf-8")


@dataclass(frozen=True)
class _Results:
    """One cohort's results against the model, and against the old model if there is one."""

    current: Result
    before: Result | None

    def with_found(self, events: pd.DataFrame) -> pd.DataFrame:
        """Return the events with the column `found`, and with `found_before` for the old model."""
        events = events.assign(found=scoring.are_found(events, scoring.passing_calls(self.current)))
        if self.before is not None:
            events["found_before"] = scoring.are_found(events, scoring.passing_calls(self.before))
        return events


def validate(
    cohort: Cohort,
    model: Model,
    client: "Client | None" = None,
    *,
    truth: pd.DataFrame | None = None,
    replicates: Sequence[tuple[str, str]] = (),
    against: Model | None = None,
    require: float | None = None,
    require_duplications: float | None = None,
    min_exons: int = 1,
    rounds: int = ROUNDS,
    seed: int = 1,
    progress: Callable[[float], None] | None = None,
    threads: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Validation:
    """Measure how many deletions and duplications an assay finds, by planting them in its own samples.

    Parameters
    ----------
    cohort
        Samples that the model was not trained on. Any that it was trained on, or that fail, get no events.
    model
        The model to call them against.
    client
        A Dask client, whose workers do the work. Without one, threads of this process do.
    truth
        The samples' known CNVs, with the columns `sample`, `contig`, `start`, `end` and `type`.
    replicates
        Pairs of names of samples from one person, whose calls are compared.
    against
        An older model. The same events are called against it, and the changes are listed.
    require, require_duplications
        The share of deletions, and of duplications, that the assay must be shown to find. Each is from 0 to 1.
    min_exons
        The requirements are on events of this many targets or more.
    rounds
        How often deletions are planted in each sample, and how often duplications are.
    seed
        The same seed plants the same events.
    progress
        Called with the fraction of the work that is done.
    threads, device, **settings
        These and any further arguments are as for `Workspace`.

    Returns
    -------
    Validation

    Raises
    ------
    InputError
        If the cohort lacks a sample that is named, or has no sample that can be used.
    """
    if rounds < 1:
        raise InputError("Validation takes 1 or more rounds.")
    required = checked_requirements(require, require_duplications, min_exons)
    _require_named_samples(cohort, truth, replicates)

    def call(samples: Cohort) -> _Results:
        current = Workspace(samples, client, threads=threads, device=device, model=model, **settings).call()
        if against is None:
            return _Results(current=current, before=None)
        before = Workspace(samples, client, threads=threads, device=device, model=against, **settings).call()
        return _Results(current=current, before=before)

    pool = Pool(client, threads or cpu_count())

    def plant_and_call(events: pd.DataFrame, kind: str, rng: np.random.Generator) -> _Results:
        with with_events(cohort, events, kind, rng, pool, device) as thinned:
            return call(thinned)

    unplanted = call(cohort)
    result = unplanted.current
    if len(result.targets) > len(cohort.targets):
        raise InputError("The counts lack some of the model's targets. Validate on counts of all, or fit a new model.")
    is_used_s = _usable_samples(unplanted)
    planted, planted_calls = _all_plantings(result, is_used_s, plant_and_call, rounds, seed, progress)

    tables = {"planted": planted, "planted_calls": planted_calls}
    known = None
    if truth is not None:
        known = scoring.spelt_like(truth.reset_index(drop=True), result.targets)
        tables["known"] = unplanted.with_found(known)
    tables["sensitivity"] = scoring.sensitivity_table(planted, tables.get("known"))
    tables["samples"] = scoring.sample_table(result, is_used_s, known)
    if required:
        tables["requirements"] = requirement_table(required, min_exons, planted, tables.get("known"))
    if replicates:
        tables["replicates"] = scoring.replicate_table(result, replicates)
    if unplanted.before is not None:
        tables["changes"] = scoring.change_table(unplanted.before, result)
    return Validation(tables=tables, notes=_notes(model, against, is_used_s))


def _require_named_samples(cohort: Cohort, truth: pd.DataFrame | None, replicates: Sequence[tuple[str, str]]) -> None:
    named = [] if truth is None else list(truth["sample"])
    for pair in replicates:
        named.extend(pair)
    present = set(cohort.samples["sample"])
    for name in named:
        if name not in present:
            raise InputError(f"The counts have no sample {name!r}, which the known events or the replicates name.")


def _usable_samples(results: _Results) -> np.ndarray:
    """Tell for each sample whether it passed and is new to the models. A model fits its own samples too well."""
    samples = results.current.samples
    is_used_s = ~samples["failed"].to_numpy(bool) & ~samples["learned"].to_numpy(bool)
    if results.before is not None:
        is_used_s &= ~results.before.samples["learned"].to_numpy(bool)
    if not is_used_s.any():
        raise InputError("Every sample failed, or is one that the model has learned. Validate on other samples.")
    return is_used_s


def _all_plantings(
    unplanted: Result,
    is_used_s: np.ndarray,
    plant_and_call: Callable[[pd.DataFrame, str, np.random.Generator], _Results],
    rounds: int,
    seed: int,
    progress: Callable[[float], None] | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the events of all plantings with whether each was found, and the PASS calls of all plantings."""
    kinds = ["DEL", "DUP"] * rounds
    event_tables = []
    call_tables = []
    for index, kind in enumerate(kinds):
        rng = np.random.default_rng([seed, index])
        events = choose_events(unplanted, is_used_s, kind, rng)
        results = plant_and_call(events, kind, rng)
        scored = results.with_found(events[EVENT_COLUMNS])
        number = index + 1
        logger.info("Planting %d: found %d of %d events of type %s.", number, scored["found"].sum(), len(scored), kind)
        event_tables.append(scored.assign(round=number))
        call_tables.append(scoring.passing_calls(results.current).assign(round=number))
        del results  # with their evidence on disk, before the next planting makes its own
        if progress:
            progress(number / len(kinds))
    return pd.concat(event_tables, ignore_index=True), pd.concat(call_tables, ignore_index=True)


def _notes(model: Model, against: Model | None, is_used_s: np.ndarray) -> list[str]:
    notes = [f"Model {model.checksum}"]
    if against:
        notes.append(f"Model {against.checksum}, before")
    if not is_used_s.all():
        n_used = is_used_s.sum()
        notes.append(f"Events were planted in {n_used:,} samples. The others failed, or a model had learned them.")
    return notes
