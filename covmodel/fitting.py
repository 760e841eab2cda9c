"""The fit, as the driver sees it: a PCA start, then EM sweeps that map and reduce over blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covmodel import layout
from covmodel.blocks.block import spread_runs
from covmodel.blocks.pool import Future, Pool
from covmodel.blockset import BlockSet
from covmodel.broad import BroadSearch
from covmodel.calling.ploidy import (
    assign_windows,
)
from covmodel.calling.tails import Misfits, fit_tails
from covmodel.calling.transitions import update_rates
from covmodel.cohort import Cohort
from covmodel.em.local import local_targets
from covmodel.em.params import Memory
from covmodel.em.priors import update_priors
from covmodel.em.samples import SampleFit, update_samples
from covmodel.loading import Loader
from covmodel.options import Options
from covmodel.restarts import restart_sites
from covmodel.starting import start_fit
from covmodel.state import BlockState
from covmodel.survey import Survey
from covmodel.sweep import Learned, Scores, start_from_samples, trial_gain

WARM_SWEEPS = 2  # copy numbers stay neutral until the noise is known, or the HMM would explain the noise
INERTIA = 0.5  # in a small cohort, samples would take turns at being a target's carriers
BROAD_SWEEPS = (2, 5)
SITE_SWEEPS = (3, 6)
QC_SWEEPS = (2, 5)
MAX_STARTS = 3
MIN_SWEEPS = 8
QUICK_SWEEPS = 4  # enough on a subset that has all but stopped moving, since its sites are found again anyway
LEARNING_CELLS, MIN_LEARNING_TARGETS = 60_000_000, 2048
FULL_SWEEP_SAMPLES = 64  # with fewer, an event pulls harder on the fit, and takes more sweeps to undo
MAX_FULL_SWEEPS = 3
PLAIN_SAMPLES = 128  # with this many, the HMM need not run before the calls are made
MAX_NOISE_RATIO = 2.5  # of a sample's noise to the cohort's median
MIN_QC_SAMPLES = 4


@dataclass(frozen=True)
class Sweep:
    """One row of the trace."""

    targets: int
    factors: int
    log_likelihood: float  # per cell, of leave-one-out predictions, relative to a perfect fit
    change: float | None  # root mean square of the step in the cells' log means, in units of their noise


class Fit:
    """Per-sample and global state. Per-target state stays with the blocks."""

    def __init__(
        self, cohort: Cohort, survey: Survey, pool: Pool, options: Options, device: str, block_sizes: dict[int, int]
    ) -> None:
        self.cohort, self.survey, self.pool, self.options = cohort, survey, pool, options
        self.usable_t = survey.status_t == 0
        self.covariates, memory, wanted = self._setting()
        window_t = assign_windows(survey.region_t)
        self._broad = BroadSearch(survey, window_t)
        self.loader = Loader(
            cohort.store,
            survey,
            window_t,
            self.covariates.values_tb,
            memory,
            pool,
            device,
            options.block_targets,
            block_sizes,
        )
        self.trace: list[Sweep] = []
        self.starts = self.full_passes = 0
        self.noise_s = np.full(len(cohort.samples), np.nan)
        self.set_aside_s = np.zeros(len(cohort.samples), bool)
        usable = np.flatnonzero(self.usable_t)
        self._rows = usable[spread_runs(len(usable), wanted)]
        learning = np.arange(len(self.usable_t)) if len(self._rows) == len(usable) else self._rows
        self.learning = self.loader.load(learning, self.loader.room.resident_bytes)

    def _setting(self) -> tuple[layout.Covariates, Memory | None, int]:
        """With the number of targets to learn the samples' parameters on."""
        affordable = max(LEARNING_CELLS // len(self.cohort.samples), MIN_LEARNING_TARGETS)
        covariates = layout.covariates(self.cohort.targets, self.survey.level_t, self.usable_t)
        return covariates, None, min(self.options.learning_targets, affordable)

    def typical_calls(self, calls_s: np.ndarray) -> float:
        """Given those of the samples that are sound otherwise."""
        return float(np.median(calls_s))

    def known_frequencies(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray | None:
        """Of some events, if they are not to be counted in this cohort."""
        return None

    @property
    def is_on_subset(self) -> bool:
        return sum(map(len, self.learning.rows)) < len(self.usable_t)

    @property
    def converged(self) -> bool:
        if self.sweeps == QUICK_SWEEPS and self.is_on_subset and not self.set_aside_s.any():
            return self.change < self.options.tolerance / 2
        return self.sweeps >= MIN_SWEEPS and self.change < self.options.tolerance

    def start(self) -> None:
        self.starts, self.sweeps, self.change = self.starts + 1, 0, np.inf
        masks = replace(self.survey.masks, good_s=self.survey.masks.good_s & ~self.set_aside_s)
        overlapping, n_covariates = self.loader.load(self._rows, 0, overlap=1), len(self.covariates.names)
        self.shared = start_fit(self.learning, overlapping, masks, self.survey.twin_s, n_covariates, self.usable_t)
        self._withhold_local_targets()

    def step(self) -> Sweep:
        """One EM sweep over the learning targets."""
        pool, blocks, shared = self.pool, self.learning, self.shared
        self.sweeps, self.full_passes = self.sweeps + 1, 0
        inertia = 1 if self.sweeps < WARM_SWEEPS else INERTIA * (self.sweeps > max(SITE_SWEEPS))

        states, windows, total = blocks.em_sweep(shared, self.sweeps in BROAD_SWEEPS, learn=True, inertia=inertia)
        learned = total.result()

        if self._finds_noisy_samples(learned.misfits):
            sweep = self._record(blocks, learned.scores, None)
            self.start()  # so that they have shaped nothing
            return sweep

        fitted = self._step_samples(states, learned)
        rebase = update_priors(fitted, shared.samples, shared.priors, learned.priors)
        blocks.states = pool.map(BlockState.rebased, states, change_pp=rebase.change_pp, noise_scale=rebase.noise_scale)
        self.shared = replace(shared, samples=rebase.samples, earlier=rebase.earlier, priors=rebase.priors)
        if self.sweeps > WARM_SWEEPS:
            tail_s = fit_tails(learned.misfits.deviate_sj, rebase.samples.teaches_s)
            self.shared = replace(self.shared, rates=update_rates(learned.scores.draws_c), tail_s=tail_s)

        if self.sweeps < max(SITE_SWEEPS):
            self._withhold_local_targets()
        if self.sweeps in BROAD_SWEEPS:
            self.shared = self._broad.with_events(self.shared, blocks, windows)
        if self.sweeps in SITE_SWEEPS:
            restart_sites(blocks, self.shared, np.concatenate(blocks.gather_states("doubtful_t")))
        return self._record_step(learned, shared.samples.teaches_s > 0)

    def _step_samples(self, states: list[Future], learned: Learned) -> SampleFit:
        blocks, shared = self.learning, self.shared

        def gain(step_su: np.ndarray) -> np.ndarray:
            return blocks.total(trial_gain, blocks.states, states, shared=self.pool.share(shared), step_su=step_su)

        return update_samples(shared.samples, learned.samples, gain)

    def _record_step(self, learned: Learned, judged_s: np.ndarray) -> Sweep:
        movement, cells = learned.samples.movement_s[judged_s].sum(), learned.samples.cells_s[judged_s].sum()
        self.change = float(np.sqrt(movement / max(cells, 1)))
        return self._record(self.learning, learned.scores, self.change)

    @property
    def is_extended(self) -> bool:
        """Whether all targets have been fitted to the samples' parameters as they stand."""
        return not self.is_on_subset or self.full_passes >= self._passes_needed

    @property
    def _passes_needed(self) -> int:
        return min(math.ceil(FULL_SWEEP_SAMPLES / self.shared.samples.teaches_s.sum()), MAX_FULL_SWEEPS)

    def block_sets(self) -> dict[str, BlockSet]:
        """Those that have states."""
        return {"learning": self.learning} | ({"all": self.all_blocks} if self.full_passes else {})

    @cached_property
    def all_blocks(self) -> BlockSet:
        if not self.is_on_subset:
            return self.learning
        return self.loader.load(
            np.arange(len(self.usable_t)), self.loader.room.resident_bytes - self.learning.held_bytes
        )

    def extend(self, progress: Callable[[float], None]) -> None:
        """One pass over all targets, which leaves the samples' parameters as they are."""
        blocks, scores = self.all_blocks, None
        if self.shared.samples.teaches_s.sum() >= PLAIN_SAMPLES:
            blocks.states, windows = blocks.settle(self.shared)
        else:
            if not self.full_passes:
                blocks.states = blocks.map(start_from_samples, shared=self.pool.share(self.shared))
            blocks.states, windows, scores = blocks.em_sweep(self.shared, with_windows=True, learn=False)
        doubtful = blocks.gather_states(
            "doubtful_t", lambda done: progress((self.full_passes + done) / self._passes_needed)
        )
        if scores:
            self._record(blocks, scores.result(), None)
        self.shared = self._broad.with_events(self.shared, blocks, windows)
        if not self.full_passes:
            restart_sites(blocks, self.shared, np.concatenate(doubtful))
        self.full_passes += 1

    def _record(self, blocks: BlockSet, scores: Scores, change: float | None) -> Sweep:
        n_targets, n_factors = sum(map(len, blocks.rows)), self.shared.samples.factor_sk.shape[1]
        self.trace.append(Sweep(n_targets, n_factors, scores.log_likelihood / max(scores.cells, 1), change))
        return self.trace[-1]

    @property
    def noisy_s(self) -> np.ndarray:
        """Those that were set aside and are still noisy. One with a large CNV only seems so until that is found."""
        return self.set_aside_s & self._far_noisier()

    def _far_noisier(self) -> np.ndarray:
        good_s = self.survey.masks.good_s & np.isfinite(self.noise_s)
        if good_s.sum() < MIN_QC_SAMPLES:
            return np.zeros(len(good_s), bool)
        return self.noise_s > MAX_NOISE_RATIO * np.median(self.noise_s[good_s])

    def _finds_noisy_samples(self, misfits: Misfits) -> bool:
        """Measure each sample's noise. True if some that the fit learns from have far more than the rest."""
        self.noise_s = misfits.noise_s
        if self.sweeps not in QC_SWEEPS and not (self.sweeps == QUICK_SWEEPS and self.is_on_subset):
            return False
        self.set_aside_s |= self._far_noisier()
        return self.starts < MAX_STARTS and bool(self.shared.samples.teaches_s[self.set_aside_s].any())

    def _withhold_local_targets(self) -> None:
        blocks, withheld = self.learning, self.shared.withheld
        rows = np.concatenate(blocks.rows)
        teaches_t = self.usable_t[rows] & ~np.isin(rows, withheld)
        local = rows[local_targets(blocks.target_params(), teaches_t)]
        self.shared = replace(self.shared, withheld=np.union1d(withheld, local))
