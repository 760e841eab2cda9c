"""The driver's workspace: it takes a cohort through the survey, the PCA start, EM and calling."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covmodel import tables
from covmodel.assembly import assemble
from covmodel.blocks.block import block_size
from covmodel.blocks.kernels import load_compiler
from covmodel.blocks.pool import Pool
from covmodel.blocks.watch import Watch
from covmodel.caller import call_blocks
from covmodel.checkpoint import Checkpoint
from covmodel.clinic.exons import require_same_build
from covmodel.cohort import Cohort, ScratchFolder
from covmodel.display import workspace_html
from covmodel.errors import ConvergenceWarning, InputError
from covmodel.evidence import EvidenceStore
from covmodel.fitting import MIN_SWEEPS, Fit, Sweep
from covmodel.io.annotation import read_annotation
from covmodel.io.sample_sheet import read_parents
from covmodel.io.text import FilePath
from covmodel.model import Model
from covmodel.online.frozen import FrozenFit
from covmodel.online.making import model_notes
from covmodel.online.matching import annotated, model_rows
from covmodel.online.survey import survey_against
from covmodel.online.updating import UpdateFit
from covmodel.options import CHECKPOINT_SECONDS, Options
from covmodel.result import Result
from covmodel.survey import Surveyor
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

FEW_SAMPLES = 10


class Workspace:
    """Fits the model to a cohort and calls its CNVs, on `client`'s workers or else on `threads` of this process.

    Each method does the stages before it if they are still to do, so `Workspace(cohort).call()` is a whole run.
    Given a `checkpoint` folder, it saves the fit there as it goes, and goes on from what it finds there.
    Given a `model`, it calls the cohort against that. With `update`, the result's model has learned from it.
    """

    def __init__(
        self,
        cohort: Cohort,
        client: "Client | None" = None,
        *,
        threads: int | None = None,
        device: str = "auto",
        genome: str | None = None,
        options: Options | None = None,
        progress: Callable[[str, float], None] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = CHECKPOINT_SECONDS,
        model: Model | None = None,
        update: bool = False,
        annotation: FilePath | None = None,
        ped: FilePath | None = None,
    ) -> None:
        if (update and not model) or (model and checkpoint):
            raise InputError("`update` needs a `model`, and `checkpoint` is for a fit without one.")
        if model and genome not in (None, model.genome):
            raise InputError(f"The genome is given as {genome}, but a model keeps its own ({model.genome}).")
        self._model, self._updates = model, update
        self._model_rows = model_rows(cohort, model, may_select=not update) if model else np.zeros(0, int)
        if model:
            cohort = annotated(cohort, model, self._model_rows)
        self._annotation = read_annotation(annotation) if annotation else None
        self._parents = read_parents(ped) if ped else None
        if threads is None:
            from dask.system import cpu_count

            threads = cpu_count()
        self.cohort, self.device, self.genome, self.options = cohort, device, genome, options or Options()
        self._pool = Pool(client, threads)
        self._watch = Watch(client, self._pool.tag, cohort.store.path, cohort.scratch, device)
        self._progress = progress or (lambda stage, fraction: None)
        self._size = self.options.block_targets or block_size(*cohort.store.shape)
        self._seconds: dict[str, float] = {}
        self._fit: Fit | None = None
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint, checkpoint_every, self._identity)
        self._resumed_at: int | None = None

    def _repr_html_(self) -> str:
        return workspace_html(self)

    def __repr__(self) -> str:
        return f"Workspace({self.cohort!r}, {len(self.trace)} sweeps)"

    @property
    def trace(self) -> pd.DataFrame:
        """One row for each sweep so far."""
        return pd.DataFrame(map(asdict, self._fit.trace if self._fit else []), columns=list(Sweep.__annotations__))

    @property
    def converged(self) -> bool:
        return self._fit is not None and self._fit.converged

    def initialize(self) -> None:
        """Survey the cohort and make the PCA start, or go on from the checkpoint. Any fit in memory is dropped."""
        with self._stage("survey"):
            saved = self._checkpoint.find() if self._checkpoint else None
            self._pool.submit(load_compiler)
            surveyor, model = Surveyor(self.cohort, self._pool, self._size), self._model
            survey = survey_against(surveyor, model.take(self._model_rows)) if model else surveyor.survey(self.genome)
            if self._annotation:
                require_same_build(self._annotation, self.cohort.targets, survey.genome)
        with self._stage("pca"):
            kind = partial(UpdateFit if self._updates else FrozenFit, model, self._model_rows) if model else Fit
            fit = kind(
                self.cohort, survey, self._pool, self.options, self.device, dict(saved["block_sizes"] if saved else ())
            )
            if saved and self._checkpoint:
                self._checkpoint.restore(fit, saved)
            else:
                fit.start()
            self._fit, self._resumed_at = fit, len(fit.trace) if saved else None

    def step(self) -> Sweep:
        """One EM sweep."""
        fit = self._started()
        with self._stage("em", fit.sweeps / max(fit.sweeps + 2, MIN_SWEEPS + 4)):
            sweep = fit.step()
            self._save_checkpoint(fit)
        return sweep

    def fit(self) -> None:
        """Sweep until the parameters settle, then fit the targets that the sweeps left out."""
        fit = self._started()
        while not self.converged and (self._model or fit.sweeps < self.options.max_sweeps):
            self.step()
        if not self.converged:
            warnings.warn(self._not_converged(fit), ConvergenceWarning, stacklevel=2)
        while not fit.is_extended:
            with self._stage("all targets"):
                fit.extend(partial(self._progress, "all targets"))
                self._save_checkpoint(fit)

    def call(self) -> Result:
        self.fit()
        fit, targets = self._started(), self.cohort.targets
        with self._stage("call"):
            scratch, shared = ScratchFolder(self.cohort.scratch.parent), fit.shared
            store = EvidenceStore.create(
                scratch.path / "evidence", self._size, fit.survey.region_t, shared.ploidy_rs, shared.tail_s
            )
            misleading_t = np.any(list(tables.cautions(targets).values()), axis=0)
            called = call_blocks(
                fit.all_blocks, shared, fit.survey, store, misleading_t, partial(self._progress, "call")
            )
        with self._stage("tables"):
            result = assemble(fit, called, store, scratch, self._annotation.exons if self._annotation else None)
        if isinstance(fit, UpdateFit) and fit.set_aside(result.samples["failed"].to_numpy()):
            return self.call()
        if self._parents is not None and len(self._parents):
            result.add_inheritance(self._parents)
        result.run.update(self._describe(fit, result))
        return result

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> Result:
        """Call, and write the results to the folder `out`."""
        result = self.call()
        result.save(out, overwrite)
        return result

    def _started(self) -> Fit:
        if self._fit is None:
            self.initialize()
        assert self._fit is not None
        return self._fit

    def _identity(self) -> dict[str, Any]:
        """All that decides the result. The number of threads or workers does not."""
        inputs = {"the counts, targets, samples or selection": self.cohort.fingerprint}
        return inputs | {"genome": self.genome, "device": self._watch.device, **asdict(self.options)}

    def _save_checkpoint(self, fit: Fit) -> None:
        if self._checkpoint:
            self._checkpoint.save_if_due(fit)

    @contextmanager
    def _stage(self, name: str, fraction: float = 0) -> Iterator[None]:
        self._progress(name, fraction)
        started = time.perf_counter()
        try:
            with self._watch.stage():
                yield
        except BaseException:
            # Tasks that are still queued would hold up the exit, and write into folders that are being removed.
            self._pool.cancel()
            self._fit = None
            raise
        self._seconds[name] = round(self._seconds.get(name, 0) + time.perf_counter() - started, 3)

    def _not_converged(self, fit: Fit) -> str:
        return (
            f"EM had not converged after {fit.sweeps} sweeps: the last one moved the fit by {fit.change:.3f} of the "
            f"noise (tolerance {self.options.tolerance}, after at least {MIN_SWEEPS} sweeps). Weak calls may be off."
        )

    def _describe(self, fit: Fit, result: Result) -> dict[str, Any]:
        samples, notes = result.samples, [*self.cohort.notes, *fit.survey.notes]
        if isinstance(fit, FrozenFit):
            notes += model_notes(fit, result.model)
        if (taught := result.model.n_samples) <= FEW_SAMPLES:
            notes.append(f"Power is low: the model had only {taught} samples to learn from. 20 or more are better.")
        if unusual := (~samples["sex"].isin(["XX", "XY", "unknown"]) & ~samples["failed"]).sum():
            notes.append(f"Samples that are neither XX nor XY: {unusual}. samples.tsv has their karyotypes.")
        if not self.converged:
            notes.append(self._not_converged(fit))
        return {
            "version": __version__,
            "options": {"device": self.device, "genome": self.genome, **asdict(self.options)},
            "inputs": self.cohort.checksums
            | ({self._annotation.path: self._annotation.checksum} if self._annotation else {}),
            "recipe": self.cohort.recipe,
            "genome": fit.survey.genome,
            "devices": [self._watch.device],
            "samples": len(samples),
            "targets": len(self.cohort.targets),
            "factors": len(fit.shared.priors.precision_k),
            "model": result.model.checksum,
            "called_against": self._model and self._model.checksum,
            "converged": self.converged,
            "sweeps": [asdict(sweep) for sweep in fit.trace],
            "resumed_after_sweep": self._resumed_at,
            "seconds": dict(self._seconds),
            "notes": notes,
        }
