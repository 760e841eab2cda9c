"""The driver's workspace: it takes a cohort through the survey, the start, EM and calling."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covmodel.assembly import assemble
from covmodel.blocks.block import block_size
from covmodel.blocks.cluster.watch import Watch
from covmodel.blocks.cluster.workers import check_workers
from covmodel.blocks.device_choice import explain_device
from covmodel.blocks.pool import Pool
from covmodel.calls.allele_support import write_allele_evidence
from covmodel.calls.decoding import decode_cohort
from covmodel.calls.exons import require_same_build
from covmodel.calls.filters import has_any, target_cautions
from covmodel.calls.notes import run_notes
from covmodel.calls.paralog_table import paralog_notes
from covmodel.calls.pedigree import ROLES, pedigree_notes
from covmodel.core.cores import cpu_count
from covmodel.core.display import summary_table
from covmodel.core.kernels import load_compiler
from covmodel.core.log import RunLog, get_logger
from covmodel.data.cohort import Cohort, InputTargets, ScratchFolder
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import PASS, Findings
from covmodel.data.model import Model
from covmodel.errors import ConvergenceWarning, InputError
from covmodel.fit.checkpoint import Checkpoint
from covmodel.fit.driver import Driver
from covmodel.fit.finished import FinishedFit
from covmodel.fit.growth import grown, growth_notes, require_learnable
from covmodel.fit.problem import Against, Problem
from covmodel.fit.state import Sweep
from covmodel.genome.builds import canonical_build
from covmodel.genome.regions import Coordinates
from covmodel.inputs.annotation import read_annotation
from covmodel.inputs.sample_sheet import read_parents
from covmodel.inputs.variants.reading import VariantFiles
from covmodel.io.atomic import existing_parent
from covmodel.io.paths import expand_variants
from covmodel.io.text import FilePath
from covmodel.options import CHECKPOINT_SECONDS, Options
from covmodel.result import Result
from covmodel.review.sources import Files, Sources, with_sources
from covmodel.survey.alleles import Alleles, survey_alleles
from covmodel.survey.context import choose_fitted
from covmodel.survey.matching import Match, annotated, match_to_model
from covmodel.survey.paralogs import find_paralogs, typed_targets
from covmodel.survey.subject import Subject
from covmodel.survey.survey import Survey, survey_cohort
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)

TYPICAL_SWEEPS = 12  # only for the progress bar, as the number is not known beforehand


class Workspace:
    """Fits the model to a cohort, and calls its CNVs.

    Each method does the stages before it if they are still to do, so `Workspace(cohort).call()` is a whole run.

    Parameters
    ----------
    cohort
        The counts. It must stay open while the workspace is in use. If it is a selection of targets, others of its
        input are fitted too, and the result holds only the selected.
    client
        A Dask client, whose workers do the work. Without one, threads of this process do.
    threads
        How many threads to use without a client. By default, the cores that this process may use.
    device
        `cpu`, `gpu`, or `auto` for a GPU where there is one.
    genome
        `GRCh37`, `GRCh38` or `CHM13`, or an alias such as `hg19`. By default it is told from the data.
    options
        The settings of the fit.
    progress
        Called as `progress(stage, fraction)` while the work goes on.
    checkpoint
        A folder in which to save the fit now and then. If it holds a saved fit, the work goes on from there.
    checkpoint_every
        The seconds between two checkpoints.
    model
        A saved model to call the cohort against, in place of fitting a new one.
    update
        Whether the cohort also trains `model`, which learns any targets that it lacks. The new model is the result's.
    annotation
        A GTF or GFF3 file, which gives the calls their genes, transcripts and exons.
    ped
        A PED file, which gives the calls their inheritance, in place of the cohort's sample sheet.
    variants
        VCF or BCF files with the samples' small variants, or folders or lists of them.
    dosage, population, aliases, reviewed
        As for `Result.report`. They add columns to the calls, and bear on their priority.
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
        variants: Files = None,
        dosage: Files = None,
        population: Files = None,
        aliases: FilePath | None = None,
        reviewed: Files = None,
    ) -> None:
        if (update and not model) or (model and checkpoint):
            raise InputError("`update` needs a `model`, and `checkpoint` is for a fit without one.")
        self.genome = None if genome is None else canonical_build(genome)
        if self.genome and cohort.genome not in (None, self.genome):
            raise InputError(
                f"The genome is given as {genome}, but the contigs of the counts are those of {cohort.genome}. "
                "Correct --genome, or leave it out."
            )
        self._selected_rows: np.ndarray | None = None  # among the fitted targets, if the user has selected some
        self._on_models_targets: Cohort | None = None  # the samples at all of those, if others are fitted
        self._against: Against | None = None
        if model and self.genome not in (None, model.genome):
            raise InputError(f"The genome is given as {genome}, but a model keeps its own ({model.genome}).")
        self._paralogs = find_paralogs(cohort, model, self.genome)
        self._to_grow: Cohort | None = None  # the given cohort, until an update has laid the model out for its kit
        self._growth_notes: list[str] = []
        self.cohort = cohort
        if model:
            match = self._lay_over(cohort, model, model, update)
            if update and match.status_t.any():
                require_learnable(match, len(cohort.samples))
                self._to_grow = cohort
        elif cohort.input_targets:
            self.cohort = cohort.widened(self._choose_fitted(cohort.input_targets))
        cohort = self.cohort
        self.device = device
        self.options = options or Options()
        self._annotation = read_annotation(annotation) if annotation else None
        self._sources = Sources.read(dosage=dosage, population=population, aliases=aliases, reviewed=reviewed)
        self._parents = read_parents(ped) if ped else cohort.parents
        self._pool = Pool(client, cpu_count() if threads is None else threads)
        self._watch = Watch(client, self._pool.tag, cohort.store.path, cohort.scratch, device)
        self._progress = progress or (lambda stage, fraction: None)
        self._block_size = self.options.block_targets or block_size(*cohort.store.shape)
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint, checkpoint_every, self._identity)
        self._log = RunLog.current_or_new()
        self._seconds: dict[str, float] = {}
        self._driver: Driver | None = None
        self._variant_paths = expand_variants(variants) if variants else []
        self._alleles: Alleles | None = None
        self._allele_scratch: ScratchFolder | None = None

    @property
    def trace(self) -> pd.DataFrame:
        """One row for each sweep so far, with its targets, factors, log likelihood and change."""
        sweeps = self._driver.state.trace if self._driver else ()
        return pd.DataFrame(map(asdict, sweeps), columns=[field.name for field in fields(Sweep)])

    @property
    def converged(self) -> bool:
        """Whether EM has settled."""
        return self._driver is not None and self._driver.converged

    def initialize(self) -> None:
        """Survey the cohort and start the fit, or go on from the checkpoint. Any fit in memory is dropped."""
        if self._to_grow:
            self._progress("new targets", 0)
            self._grow_model(self._to_grow)
        if self._variant_paths and self._alleles is None:
            with self._stage("variants"):
                self._alleles = self._read_variants()
        with self._stage("survey"):
            logger.info("covmodel %s, on %r, with the device %s.", __version__, self.cohort, self._watch.device)
            explain_device(self._pool, self.device)
            logger.debug("%r", self.options)
            block_sizes = self._checkpoint.block_sizes() if self._checkpoint else {}
            self._pool.submit(load_compiler)
            model = self._against.model if self._against else None
            survey = survey_cohort(
                self.cohort,
                self._pool,
                self._block_size,
                genome=self.genome,
                model=model,
                device=self.device,
                paralogs=self._paralogs,
                alleles=self._alleles,
            )
            survey = self._with_whole_fingerprints(survey)
            if self._annotation:
                require_same_build(self._annotation, self.cohort.targets, survey.genome)
            survey = replace(
                survey, notes=(*survey.notes, *self._sources.check_builds(self.cohort.targets, survey.genome))
            )
        with self._stage("pca"):
            problem = Problem(
                cohort=self.cohort,
                survey=survey,
                against=self._against,
                pool=self._pool,
                options=self.options,
                device=self.device,
                block_sizes=block_sizes,
            )
            self._driver = Driver(problem, self._checkpoint)

    def step(self) -> Sweep:
        """Take one EM sweep.

        Returns
        -------
        Sweep
            Its row of `trace`.
        """
        driver = self._started()
        done = driver.state.position.steps
        with self._stage("em", done / max(done + 2, TYPICAL_SWEEPS)):
            return driver.step()

    def fit(self) -> None:
        """Sweep until the parameters settle, then fit any targets that the sweeps left out.

        Warns
        -----
        ConvergenceWarning
            If the parameters were still moving after `Options.max_sweeps`.
        """
        driver = self._started()
        while driver.needs_step:
            self.step()
        if not driver.converged:
            warnings.warn(driver.why_not_converged(), ConvergenceWarning, stacklevel=2)
        while driver.needs_pass:
            with self._stage("all targets"):
                driver.take_pass(partial(self._progress, "all targets"))

    def call(self) -> Result:
        """Call the cohort's CNVs.

        Returns
        -------
        Result
        """
        while True:
            self.fit()
            driver = self._started()
            fit = driver.finished()
            findings = self._findings(fit)
            # Only calling shows which samples have too many calls. An update is made again without those.
            if not driver.set_aside(findings.failed_s):
                break
        run = self._describe(driver, fit, findings)
        with self._log.recording():
            _log_outcome(findings, run["notes"])
        return Result.of(with_sources(replace(findings, run=run, log=self._log.text), self._sources))

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> Result:
        """Call the cohort's CNVs, and write the result folder.

        Parameters
        ----------
        out, overwrite
            As for `Result.save`.

        Returns
        -------
        Result
        """
        client = self._pool.client
        if client is not None:  # first, so that no fit is lost to a folder that workers cannot see
            check_workers(client, existing_parent(os.fspath(out)), self.device)
        result = self.call()
        result.save(out, overwrite, client=client, threads=self._pool.threads)
        return result

    def __repr__(self) -> str:
        return f"Workspace({self.cohort!r}, {len(self.trace)} sweeps)"

    def _repr_html_(self) -> str:
        trace = self.trace
        rows = {
            "Cohort": f"{len(self.cohort.samples):,} samples x {len(self.cohort.targets):,} targets",
            "Sweeps": f"{len(trace)}, {'converged' if self.converged else 'not converged'}",
        }
        if len(trace):
            rows["Factors"] = str(trace["factors"].iloc[-1])
            if pd.notna(change := trace["change"].iloc[-1]):
                rows["Last step"] = f"{change:.3f} of the noise (tolerance {self.options.tolerance})"
        return summary_table("Workspace", rows)

    def _lay_over(self, cohort: Cohort, given: Model, model: Model, update: bool) -> Match:
        """Choose the targets that are fitted against a model, and return how they pair with the model's."""
        cohort, match = match_to_model(cohort, model)
        is_fitted_t = np.ones(len(match.row_t), bool)
        if cohort.input_targets:
            # An update trains all the model's targets.
            is_fitted_t = self._choose_fitted(cohort.input_targets, match.status_t == 0, match.in_model_t & update)
        self._on_models_targets = cohort.widened(match.in_model_t) if (is_fitted_t != match.in_model_t).any() else None
        self._match = match[is_fitted_t]
        self.cohort = annotated(cohort.widened(is_fitted_t), model, self._match)
        is_paralog_t = typed_targets(self._paralogs, Coordinates(self.cohort.targets))
        self._against = Against.of(given, model, self.cohort, self._match, updates=update, is_paralog_t=is_paralog_t)
        return self._match

    def _grow_model(self, cohort: Cohort) -> None:
        """Lay the model out for the batch's kit, with a first look at the targets that it must learn."""
        assert self._against is not None
        given = self._against.given
        match = self._match
        is_learned_t = match.is_to_learn_t
        selection = InputTargets(
            self.cohort.targets, is_selected_t=is_learned_t, is_excluded_t=np.zeros_like(is_learned_t)
        )
        in_look_t = choose_fitted(selection, (match.status_t == 0) & self._against.model.targets.usable_t)
        look = None
        if is_learned_t.any():
            alone = Workspace(
                replace(self.cohort.widened(in_look_t), parents=None),
                self._pool.client,
                threads=self._pool.threads,
                device=self.device,
                genome=given.genome,
                options=self.options,
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), self._log.recording():
                logger.info("Fitting the batch alone, for a first look at %d targets.", is_learned_t.sum())
                look = alone.call().own_model
            require_learnable(match, look.training.n_samples)
        self._growth_notes = growth_notes(match)
        self._lay_over(cohort, given, grown(given, self.cohort.targets, match, look, in_look_t), update=True)
        self._to_grow = None

    def _choose_fitted(
        self, given: InputTargets, is_known_t: np.ndarray | bool = True, is_needed_t: np.ndarray | bool = False
    ) -> np.ndarray:
        """Tell which of the input's targets are fitted, and keep where the selected lie among those."""
        is_fitted_t = choose_fitted(given, is_known_t) | is_needed_t
        self._selected_rows = np.flatnonzero(given.is_selected_t[is_fitted_t])
        return is_fitted_t

    def _read_variants(self) -> Alleles:
        names = self.cohort.samples["sample"]
        files = VariantFiles.open(self._variant_paths, names.tolist(), self._pool)
        members: Any = [] if self._parents is None else self._parents[["child", *ROLES]].to_numpy().ravel()
        genome = self.genome or self.cohort.genome or (self._against.whole.genome if self._against else None)
        self._allele_scratch = ScratchFolder(self.cohort.scratch.parent)
        folder = self._allele_scratch.path
        return survey_alleles(files, self.cohort, genome, names.isin(members).to_numpy(), folder, self._pool)

    def _with_whole_fingerprints(self, survey: Survey) -> Survey:
        """Return the survey with the fingerprints by which a model knows its samples. They are of all its targets."""
        if self._on_models_targets is None:
            return survey
        totals = Subject(self._on_models_targets, self._pool, self._block_size, self.device).totals()
        return replace(survey, fingerprint_s=totals.fingerprint_s)

    def _started(self) -> Driver:
        if self._driver is None:
            self.initialize()
        assert self._driver is not None
        return self._driver

    def _findings(self, fit: FinishedFit) -> Findings:
        with self._stage("call"):
            scratch = ScratchFolder(self.cohort.scratch.parent)
            evidence = EvidenceStore.create(
                scratch.path / "evidence",
                self._block_size,
                fit.survey.region_t,
                fit.shared.ploidy_rs,
                fit.shared.tail_s,
            )
            write_allele_evidence(fit, self.cohort.targets, evidence)
            misleading_t = has_any(target_cautions(self.cohort.targets))
            decoding = decode_cohort(fit, evidence, misleading_t, partial(self._progress, "call"))
        with self._stage("tables"):
            exons = self._annotation.exons if self._annotation else None
            return assemble(
                fit,
                decoding,
                evidence=evidence,
                scratch=scratch,
                exons=exons,
                parents=self._parents,
                selected_rows=self._selected_rows,
                device=self._watch.device,
            )

    def _identity(self) -> dict[str, Any]:
        """Return all that decides the result. The number of threads or workers does not."""
        inputs = {"the counts, targets, samples or selection": self.cohort.fingerprint}
        inputs["the paralogues"] = " ".join(each.group.name for each in self._paralogs if each.is_typed)
        if self._alleles:
            inputs["the variants"] = " ".join(self._alleles.files.checksums.values())
        return inputs | {"genome": self.genome, "device": self._watch.device, **asdict(self.options)}

    @contextmanager
    def _stage(self, name: str, fraction: float = 0) -> Iterator[None]:
        """Time and log a stage while the cluster is watched. If it fails, the fit is dropped."""
        self._progress(name, fraction)
        started = time.perf_counter()
        with self._log.recording():
            try:
                with self._watch.stage():
                    yield
            except BaseException:
                # Tasks that are still queued would hold up the exit, and write into folders that are being removed.
                self._pool.cancel()
                self._driver = None
                raise
            seconds = time.perf_counter() - started
            logger.debug("The stage '%s' took %.2f s.", name, seconds)
        self._seconds[name] = round(self._seconds.get(name, 0) + seconds, 3)

    def _describe(self, driver: Driver, fit: FinishedFit, findings: Findings) -> dict[str, Any]:
        """Return the content of run.json."""
        notes = run_notes(fit, findings.samples, findings.own_model)
        notes += self._growth_notes
        notes += paralog_notes(findings.paralogs)
        notes += pedigree_notes(findings.samples, self._parents)
        if n_context := len(self.cohort.targets) - len(findings.targets):
            notes.append(f"{n_context:,} other targets gave the samples' depth, sex and bias. They are not reported.")
        if not driver.converged:
            notes.append(driver.why_not_converged())
        inputs = self.cohort.checksums | (
            {self._annotation.path: self._annotation.checksum} if self._annotation else {}
        )
        for checksums in (self._alleles.files.checksums if self._alleles else {}, *self._sources.by_option.values()):
            inputs |= checksums
        return {
            "version": __version__,
            "called_at": datetime.now(UTC).isoformat(timespec="microseconds"),
            "options": {"device": self.device, "genome": self.genome, **asdict(self.options)},
            "inputs": inputs,
            "sources": self._sources.by_option,
            "recipe": self.cohort.recipe,
            "genome": fit.survey.genome,
            "contig_lengths": self.cohort.contig_lengths,
            "devices": [self._watch.device],
            "samples": len(findings.samples),
            "targets": len(findings.targets),
            "factors": fit.shared.n_factors,
            "model": findings.own_model.checksum,
            "called_against": self._against.given.checksum if self._against else None,
            "converged": driver.converged,
            "sweeps": [asdict(sweep) for sweep in fit.state.trace],
            "resumed_after_sweep": driver.resumed_after,
            "seconds": dict(self._seconds),
            "notes": notes,
        }


def _log_outcome(findings: Findings, notes: list[str]) -> None:
    unusual = findings.samples[findings.samples["status"] != PASS]
    for name, status in zip(unusual["sample"], unusual["status"], strict=True):
        logger.warning("Sample %r has the status %s.", name, status)
    for note in notes:
        logger.info("Note: %s", note)
    n_passing = (findings.calls["filter"] == PASS).sum()
    logger.info("Made %d PASS calls, and %d filtered ones.", n_passing, len(findings.calls) - n_passing)
