"""The fit, as the driver sees it: a PCA start, then EM sweeps that map and reduce over blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from covmodel import layout
from covmodel.blocks.block import block_size, cut, spread_runs
from covmodel.blocks.pool import Future, Pool
from covmodel.blockset import BlockSet
from covmodel.calling.ploidy import (
    MOSAIC_BASES,
    MOSAIC_TARGETS,
    BroadEvents,
    WindowSums,
    assign_windows,
    find_broad_events,
)
from covmodel.calling.tails import START_TAIL, Misfits, fit_tails, most_degrees
from covmodel.calling.transitions import START_RATES, stay_chances, update_rates
from covmodel.cohort import Cohort
from covmodel.em.local import local_targets
from covmodel.em.params import Priors
from covmodel.em.priors import noise_histogram, noise_trend, update_priors
from covmodel.em.samples import update_samples
from covmodel.options import Options
from covmodel.restarts import restart_sites
from covmodel.start import start_block, start_samples
from covmodel.state import BlockState, Facts, Shared
from covmodel.survey import Survey, load_block
from covmodel.sweep import Scores, trial_gain

WARM_SWEEPS = 2  # copy numbers stay neutral until the noise is known, or the HMM would explain the noise
INERTIA = 0.5  # in a small cohort, samples would take turns at being a target's carriers
BROAD_SWEEPS = (2, 5)
BROAD_TASK_SAMPLES = 50
SITE_SWEEPS = (3, 6)
QC_SWEEPS = (2, 5)
MAX_STARTS = 3
MIN_SWEEPS = 8
FULL_SWEEP_SAMPLES = 64  # with fewer, an event pulls harder on the fit, and takes more sweeps to undo
MAX_FULL_SWEEPS = 3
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

    def __init__(self, cohort: Cohort, survey: Survey, pool: Pool, options: Options, device: str) -> None:
        self.cohort, self.survey, self.pool, self.options, self.device = cohort, survey, pool, options, device
        self.usable_t = survey.status_t == 0
        self.covariates = layout.covariates(cohort.targets, survey.level_t, self.usable_t)
        self.window_t = assign_windows(survey.region_t)
        self.whole_r = survey.places.whole_chromosomes(survey.region_t, self.usable_t)
        self.trace: list[Sweep] = []
        self.starts = 0
        self.noise_s = np.full(len(cohort.samples), np.nan)
        self.noisy_s = np.zeros(len(cohort.samples), bool)
        self._masks = pool.share(survey.masks)
        usable = np.flatnonzero(self.usable_t)
        rows = usable[spread_runs(len(usable), options.learning_targets)]
        self.learning = self._load(np.arange(len(self.usable_t)) if len(rows) == len(usable) else rows)
        self._rows = rows
        self._start()

    def _load(self, rows: np.ndarray, overlap: int = 0) -> BlockSet:
        survey, places = self.survey, self.survey.places
        stay_t = stay_chances(rows, survey.chain_t, places.start_t, places.end_t)
        covariate_tb = self.covariates.values_tb[rows]
        facts = Facts(survey.region_t[rows], self.usable_t[rows], stay_t, self.window_t[rows], covariate_tb)
        size = self.options.block_targets or block_size(len(rows), len(self.cohort.samples))
        parts = [slice(max(first - overlap, 0), first + size) for first in range(0, len(rows), size)]
        block_rows = [rows[part] for part in parts]
        columns = ([column_t[chosen] for chosen in block_rows] for column_t in (survey.region_t, survey.status_t))
        sources = {"store": self.cohort.store, "masks": self._masks, "device": self.device}
        blocks = self.pool.map(load_block, block_rows, *columns, **sources)
        return BlockSet(self.pool, block_rows, blocks, [facts[part] for part in parts])

    def _start(self) -> None:
        self.starts, self.sweeps, self.change = self.starts + 1, 0, np.inf
        masks, blocks, rows = (
            replace(self.survey.masks, good_s=self.survey.masks.good_s & ~self.noisy_s),
            self.learning,
            self._rows,
        )
        ploidy_rs, n_covariates = masks.ploidy_rs, len(self.covariates.names)
        samples, share_k = start_samples(blocks, self._load(rows, overlap=1), masks, self.survey.twin_s, n_covariates)
        blocks.states = blocks.map(start_block, samples=self.pool.share(samples), ploidy_rs=ploidy_rs, share_k=share_k)

        params = blocks.target_params()[self.usable_t[np.concatenate(blocks.rows)]]
        variance_k = (params.coefficient_tp[:, 1:].astype(np.float64) ** 2).mean(axis=0)
        trend = noise_trend(noise_histogram(params.coefficient_tp[:, 0], params.noise_t))
        priors = Priors(1 / (variance_k + 1e-8), *trend)
        tail_s = min(START_TAIL, most_degrees(samples.teaches_s)) * np.ones_like(samples.noise_s)
        self.shared = Shared(
            samples, samples, priors, ploidy_rs, BroadEvents.of([]), ploidy_rs, START_RATES, tail_s, rows[:0]
        )
        self._withhold_local_targets()

    def step(self) -> Sweep:
        """One EM sweep over the learning targets."""
        pool, blocks, shared = self.pool, self.learning, self.shared
        self.sweeps += 1
        inertia = 1 if self.sweeps < WARM_SWEEPS else INERTIA * (self.sweeps > max(SITE_SWEEPS))

        states, windows, learned = blocks.em_sweep(shared, learn=True, inertia=inertia)

        if self._finds_noisy_samples(learned.misfits):
            sweep = self._record(blocks, learned.scores, None)
            self._start()  # so that they have shaped nothing
            return sweep

        def gain(step_su: np.ndarray) -> np.ndarray:
            return blocks.total(trial_gain, blocks.states, states, shared=pool.share(shared), step_su=step_su)

        fitted = update_samples(shared.samples, learned.samples, gain)
        rebase = update_priors(fitted, shared.samples, shared.priors, learned.priors, prune=self.sweeps > WARM_SWEEPS)
        blocks.states = pool.map(BlockState.rebased, states, change_pp=rebase.change_pp, noise_scale=rebase.noise_scale)
        self.shared = replace(shared, samples=rebase.samples, earlier=rebase.earlier, priors=rebase.priors)
        if self.sweeps > WARM_SWEEPS:
            tail_s = fit_tails(learned.misfits.deviate_sj, rebase.samples.teaches_s)
            self.shared = replace(self.shared, rates=update_rates(learned.scores.draws_c), tail_s=tail_s)

        if self.sweeps < max(SITE_SWEEPS):
            self._withhold_local_targets()
        if self.sweeps in BROAD_SWEEPS:
            self._find_broad_events(windows)
        if self.sweeps in SITE_SWEEPS:
            restart_sites(blocks, self.shared)
        teaching = shared.samples.teaches_s > 0
        movement = learned.samples.movement_s[teaching].sum()
        self.change = float(np.sqrt(movement / max(learned.samples.cells_s[teaching].sum(), 1)))
        return self._record(blocks, learned.scores, self.change)

    def extend(self, progress: Callable[[float], None]) -> BlockSet:
        """Blocks of all targets, fitted to the samples' parameters as they stand."""
        if sum(map(len, self.learning.rows)) == len(self.usable_t):
            return self.learning
        blocks = self._load(np.arange(len(self.usable_t)))
        share_k = np.ones(self.shared.samples.factor_sk.shape[1])
        start = {"samples": self.pool.share(self.shared.samples), "ploidy_rs": self.shared.ploidy_rs}
        blocks.states = blocks.map(start_block, share_k=share_k, **start)
        count = min(math.ceil(FULL_SWEEP_SAMPLES / self.shared.samples.teaches_s.sum()), MAX_FULL_SWEEPS)
        for number in range(count):
            blocks.states, windows, scores = blocks.em_sweep(self.shared, learn=False)
            self._record(blocks, scores, None)
            progress((number + 1) / count)
            self._find_broad_events(windows)
            if number == 0:
                restart_sites(blocks, self.shared)
        return blocks

    def _record(self, blocks: BlockSet, scores: Scores, change: float | None) -> Sweep:
        n_targets, n_factors = sum(map(len, blocks.rows)), self.shared.samples.factor_sk.shape[1]
        self.trace.append(Sweep(n_targets, n_factors, scores.log_likelihood / scores.cells, change))
        return self.trace[-1]

    def _finds_noisy_samples(self, misfits: Misfits) -> bool:
        """Measure each sample's noise. True if some that the fit learns from have far more than the rest."""
        self.noise_s = misfits.noise_s
        good_s = self.survey.masks.good_s & np.isfinite(self.noise_s)
        if self.sweeps not in QC_SWEEPS or good_s.sum() < MIN_QC_SAMPLES:
            return False
        self.noisy_s |= self.noise_s > MAX_NOISE_RATIO * np.median(self.noise_s[good_s])
        return self.starts < MAX_STARTS and bool(self.shared.samples.teaches_s[self.noisy_s].any())

    def _withhold_local_targets(self) -> None:
        blocks, withheld = self.learning, self.shared.withheld
        rows = np.concatenate(blocks.rows)
        teaches_t = self.usable_t[rows] & ~np.isin(rows, withheld)
        local = rows[local_targets(blocks.target_params(), teaches_t)]
        self.shared = replace(self.shared, withheld=np.union1d(withheld, local))

    def _find_broad_events(self, windows: list[Future]) -> None:
        normal_rs, region_t = self.shared.normal_ploidy_rs, self.survey.region_t
        sums = WindowSums.merge(self.pool.gather(windows))
        facts = {"window_t": self.window_t, "region_t": region_t, "ploidy_rs": normal_rs, "whole_r": self.whole_r}
        groups = cut(np.arange(normal_rs.shape[1]), BROAD_TASK_SAMPLES)
        parts = (replace(sums, sums_w2s=sums.sums_w2s[:, :, group]) for group in groups)
        shared = {name: self.pool.share(value) for name, value in facts.items()}
        broad = BroadEvents.join(self.pool.gather(self.pool.map(find_broad_events, parts, groups, **shared)))
        bases = self.survey.places.end_t[broad.stop - 1] - self.survey.places.start_t[broad.first]
        is_large = (bases >= MOSAIC_BASES) | (broad.stop - broad.first >= MOSAIC_TARGETS)
        broad = broad[is_large | (region_t[broad.first] == layout.Y)]
        aneuploid, ploidy_rs = broad[~broad.is_mosaic], normal_rs.copy()
        ploidy_rs[region_t[aneuploid.first], aneuploid.sample] = aneuploid.copies
        self.shared = replace(self.shared, broad=broad, ploidy_rs=ploidy_rs)
