"""The driver's workspace: it takes a cohort through the survey, the PCA start, EM and calling."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covmodel import tables
from covmodel.assembly import assemble
from covmodel.blocks.block import block_size
from covmodel.blocks.device import resolve_device
from covmodel.blocks.kernels import load_compiler
from covmodel.blocks.pool import Pool
from covmodel.blockset import BlockSet
from covmodel.caller import Called, call_blocks
from covmodel.cohort import Cohort, ScratchFolder
from covmodel.errors import ConvergenceWarning, CovmodelError
from covmodel.evidence import EvidenceStore
from covmodel.fitting import MIN_SWEEPS, Fit, Sweep
from covmodel.model import Model
from covmodel.options import Options
from covmodel.result import Result
from covmodel.survey import Surveyor
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

FEW_SAMPLES = 10


class Workspace:
    """Fits the model to a cohort and calls its CNVs, on `client`'s workers or else on `threads` of this process.

    Each method does the stages before it if they are still to do, so `Workspace(cohort).call()` is a whole run.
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
    ) -> None:
        if threads is None:
            from dask.system import cpu_count

            threads = cpu_count()
        self.cohort, self.device, self.genome, self.options = cohort, device, genome, options or Options()
        self._pool = Pool(client, threads)
        self._progress = progress or (lambda stage, fraction: None)
        self._size = self.options.block_targets or block_size(*cohort.store.shape)
        self._seconds: dict[str, float] = {}
        self._fit: Fit | None = None
        self._blocks: BlockSet | None = None  # of all targets, once they are fitted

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
        """Survey the cohort and make the PCA start. Any earlier fit is dropped."""
        with self._stage("survey"):
            self._devices = self._check_workers()
            self._pool.submit(load_compiler)
            survey = Surveyor(self.cohort, self._pool, self._size).survey(self.genome)
        with self._stage("pca"):
            self._fit, self._blocks = Fit(self.cohort, survey, self._pool, self.options, self.device), None
            self._fit.start()

    def step(self) -> Sweep:
        """One EM sweep."""
        fit, self._blocks = self._started(), None
        with self._stage("em", fit.sweeps / max(fit.sweeps + 2, MIN_SWEEPS + 4)):
            return fit.step()

    def fit(self) -> None:
        """Sweep until the parameters settle, then fit the targets that the sweeps left out."""
        fit = self._started()
        while not self.converged and fit.sweeps < self.options.max_sweeps:
            self.step()
        if not self.converged:
            warnings.warn(self._not_converged(fit), ConvergenceWarning, stacklevel=2)
        with self._stage("all targets"):
            self._blocks = fit.extend(partial(self._progress, "all targets"))

    def call(self) -> Result:
        if self._blocks is None:
            self.fit()
        fit, targets = self._started(), self.cohort.targets
        assert self._blocks is not None
        with self._stage("call"):
            scratch, shared = ScratchFolder(self.cohort.scratch.parent), fit.shared
            store = EvidenceStore.create(
                scratch.path / "evidence", self._size, fit.survey.region_t, shared.ploidy_rs, shared.tail_s
            )
            misleading_t = np.any(list(tables.cautions(targets).values()), axis=0)
            called = call_blocks(self._blocks, shared, fit.survey, store, misleading_t, partial(self._progress, "call"))
        with self._stage("tables"):
            model = _model(fit, called)
            result = assemble(fit, called, model, store, scratch)
        result.run.update(self._describe(fit, result.samples))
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

    @contextmanager
    def _stage(self, name: str, fraction: float = 0) -> Iterator[None]:
        self._progress(name, fraction)
        started = time.perf_counter()
        try:
            yield
        except BaseException:
            # Tasks that are still queued would hold up the exit, and write into folders that are being removed.
            self._pool.cancel()
            self._fit = self._blocks = None
            raise
        self._seconds[name] = round(self._seconds.get(name, 0) + time.perf_counter() - started, 3)

    def _check_workers(self) -> list[str]:
        """The devices in use. A worker that cannot do the job says so now."""
        check, client = partial(_check_worker, self.cohort.store.path, self.device, __version__), self._pool.client
        return sorted(set(client.run(check).values())) if client else [check()]

    def _not_converged(self, fit: Fit) -> str:
        return (
            f"EM had not converged after {fit.sweeps} sweeps: the last one moved the fit by {fit.change:.3f} of the "
            f"noise (tolerance {self.options.tolerance}, after at least {MIN_SWEEPS} sweeps). Weak calls may be off."
        )

    def _describe(self, fit: Fit, samples: pd.DataFrame) -> dict[str, Any]:
        notes = [*self.cohort.notes, *fit.survey.notes]
        if (taught := int(fit.shared.samples.teaches_s.sum())) <= FEW_SAMPLES:
            notes.append(f"Power is low: the model had only {taught} samples to learn from. 20 or more are better.")
        if unusual := (~samples["sex"].isin(["XX", "XY", "unknown"]) & ~samples["failed"]).sum():
            notes.append(f"{unusual} samples are neither XX nor XY. samples.tsv has their karyotypes.")
        if not self.converged:
            notes.append(self._not_converged(fit))
        return {
            "version": __version__,
            "options": {"device": self.device, "genome": self.genome, **asdict(self.options)},
            "inputs": dict(self.cohort.checksums),
            "genome": fit.survey.genome,
            "devices": self._devices,
            "samples": len(samples),
            "targets": len(self.cohort.targets),
            "factors": len(fit.shared.priors.precision_k),
            "converged": self.converged,
            "sweeps": [asdict(sweep) for sweep in fit.trace],
            "seconds": dict(self._seconds),
            "notes": notes,
        }


def _check_worker(store: Path, device: str, version: str) -> str:
    if version != __version__:
        raise CovmodelError(f"A worker runs covmodel {__version__}, and the driver {version}. Install the same on all.")
    if not (store / "zarr.json").exists():
        raise CovmodelError(
            f"The counts at {store} cannot be seen. Keep the cohort open while it is in use, and on a cluster put OUT "
            "(in Python, `scratch`) on storage that all workers share."
        )
    return resolve_device(device)


def _model(fit: Fit, called: Called) -> Model:
    places, priors, sites = fit.survey.places, fit.shared.priors, called.sites
    return Model(
        genome=fit.survey.genome,
        n_samples=int(fit.shared.samples.teaches_s.sum()),
        covariates=list(fit.covariates.names),
        contigs=places.names,
        contig_t=places.contig_t.astype(np.int32),
        start_t=places.start_t,
        end_t=places.end_t,
        usable_t=fit.usable_t,
        covariate_tb=fit.covariates.values_tb,
        bias_t=called.params.coefficient_tp[:, 0],
        loading_tk=called.params.coefficient_tp[:, 1:],
        noise_t=called.params.noise_t,
        loss_t=sites.loss_t,
        gain_t=sites.gain_t,
        continues_t=sites.continues_t,
        precision_k=priors.precision_k,
        trend_bias=priors.trend_bias,
        trend_noise=priors.trend_noise,
        rates_c=fit.shared.rates,
    )
