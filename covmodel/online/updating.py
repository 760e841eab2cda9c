"""A batch that a model learns from: fitted to the frozen model first, and then together with the targets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covmodel.arrays import F32
from covmodel.blocks.block import Block, spread_runs
from covmodel.blocks.device import to_host
from covmodel.fitting import INERTIA, Sweep
from covmodel.online.frozen import FROZEN_SWEEPS, FrozenFit
from covmodel.online.tracker import Tracker
from covmodel.pca.factors import CLIP, MAX_FACTORS, NEIGHBOUR_SHARE, SAMPLES_PER_FACTOR
from covmodel.state import BlockState, BlockView, Facts, Shared
from covmodel.sweep import fit_targets

TRACKED_TARGETS, TRACKED_SAMPLES = 4096, 256
LEAST_KEPT_SAMPLES = 20  # however short the half-life: a small batch cannot be called against itself alone
WARM_SWEEPS, BROAD_SWEEP, LEARNING_SWEEPS = 2, 4, 6


def tracked_rows(usable_t: np.ndarray) -> np.ndarray:
    usable = np.flatnonzero(usable_t)
    return usable[spread_runs(len(usable), TRACKED_TARGETS)]


def _deviates(block: Block, facts: Facts, state: BlockState, *, shared: Shared, chosen: np.ndarray) -> np.ndarray:
    """Log ratios to the predictions, in standard deviations. 0 where masked, and at common CNVs."""
    view = BlockView(block.load(), facts, state, shared)
    evidence = fit_targets(view)[1]
    cells = evidence.counts_ts, view.with_mosaics(evidence.expected_ts) * view.ploidy_ts / 2, evidence.dispersion_ts
    counts_ts, mean_ts, dispersion_ts = (to_host(values_ts)[:, chosen] for values_ts in cells)
    mean_ts = mean_ts + F32(0.5)
    deviate_ts = np.log((counts_ts.clip(0) + F32(0.5)) / mean_ts) / np.sqrt(1 / mean_ts + dispersion_ts)
    return deviate_ts * (counts_ts >= 0) * ~state.sites.inside_t[:, None]


class UpdateFit(FrozenFit):
    """Sweeps up to FROZEN_SWEEPS are those of `call`."""

    tracker: Tracker

    @property
    def converged(self) -> bool:
        return self.sweeps >= FROZEN_SWEEPS + LEARNING_SWEEPS

    @property
    def n_new_factors(self) -> int:
        return self.shared.samples.factor_sk.shape[1] - len(self.model.precision_k)

    def step(self) -> Sweep:
        if self.sweeps < FROZEN_SWEEPS:
            sweep = super().step()
            self._frozen, self._frozen_noise_s = self.shared, self.noise_s
            return sweep
        if self.sweeps == FROZEN_SWEEPS:
            self._start_learning()
        self.sweeps, self.full_passes = self.sweeps + 1, 0
        number = self.sweeps - FROZEN_SWEEPS
        sweep = self._sweep(1 if number <= WARM_SWEEPS else INERTIA * (number > WARM_SWEEPS + 1), number == BROAD_SWEEP)
        if number == LEARNING_SWEEPS:
            self.set_aside(self.noisy_s)
        return sweep

    def set_aside(self, failed_s: np.ndarray) -> bool:
        """If any of these samples teaches, the learning starts again without them."""
        if not self.shared.samples.teaches_s[failed_s].any():
            return False
        self.set_aside_s |= failed_s
        self.sweeps = FROZEN_SWEEPS
        return True

    def _start_learning(self) -> None:
        survey, self.shared = self.survey, self._frozen
        is_first_s = survey.twin_s == np.arange(len(survey.twin_s))
        teaches_s = survey.masks.good_s & is_first_s & ~self.learned_s & ~self.set_aside_s
        factor_sk, variance_k = self._new_factors(teaches_s)
        priors, samples = self.shared.priors, self.shared.samples
        kept = max(
            0.5 ** (int(teaches_s.sum()) / self.options.half_life), min(LEAST_KEPT_SAMPLES / self.model.weight, 1)
        )
        self._set_samples(
            factor_sk=np.c_[samples.factor_sk, factor_sk],
            teaches_s=teaches_s.astype(F32),
            seen_s=(teaches_s[survey.twin_s] | self.learned_s).astype(F32),
        )
        priors = replace(priors, precision_k=np.r_[priors.precision_k, 1 / variance_k], kept=kept)
        self.shared = replace(self.shared, earlier=self.shared.samples, priors=priors)
        self._recall(self.learning)

    def _new_factors(self, teaches_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples' places on the directions that now stand out, and the variances of their loadings."""
        model, teaching = self.model, np.flatnonzero(teaches_s)
        self.tracker = Tracker(model.tracker_basis_lr, model.tracker_excess_r, model.tracker_floor)
        if not len(teaching):
            return np.zeros((len(teaches_s), 0), F32), np.zeros(0)
        chosen = teaching[:: -(-len(teaching) // TRACKED_SAMPLES)]
        blocks = self.loader.load(tracked_rows(self.usable_t), 0)
        self._recall(blocks)
        options = {"shared": self.pool.share(self.shared), "chosen": chosen}
        deviate_ls = np.concatenate(self.pool.gather(blocks.map(_deviates, blocks.states, **options)))
        # As in the PCA start: bias changes from target to target, and a CNV that relatives share does not.
        contrast_ls = (deviate_ls - NEIGHBOUR_SHARE * np.roll(deviate_ls, 1, axis=0)).clip(-CLIP, CLIP)
        contrast_ls /= np.linalg.norm(contrast_ls, axis=0).clip(1e-9)

        tracker = self.tracker.updated(contrast_ls)
        most = min(MAX_FACTORS + len(tracker.excess_r), int(model.weight + len(teaching)) // SAMPLES_PER_FACTOR)
        new = tracker.standing_out()[: max(most - len(model.precision_k), 0)]
        self.tracker = tracker.without(new)
        score_sk = np.zeros((len(teaches_s), len(new)), F32)
        score_sk[chosen] = contrast_ls.T @ tracker.basis_lr[:, new]
        share_k = (score_sk[chosen].astype(np.float64) ** 2).mean(axis=0).clip(1e-3)
        variance_k = share_k * np.nan_to_num(self._frozen_noise_s[chosen] ** 2).mean()
        return (score_sk / np.sqrt(share_k)).astype(F32), variance_k

    def extend(self, progress: Callable[[float], None]) -> None:
        blocks, fitted = self.all_blocks, self.shared
        self._recall(blocks)
        if self.n_new_factors:  # they start without loadings, so the samples are as far off as they were
            warm = replace(fitted, samples=replace(fitted.samples, noise_s=self._frozen.samples.noise_s))
            for _ in range(WARM_SWEEPS):
                blocks.states = blocks.em_sweep(warm, with_windows=False, learn=False, inertia=1)[0]
        blocks.states, windows, scores = blocks.em_sweep(fitted, with_windows=True, learn=False)
        self._record(blocks, scores.result(), None)
        self.shared = self._broad.with_events(fitted, blocks, windows)
        self.full_passes = 1
