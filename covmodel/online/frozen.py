"""New samples, fitted to a model that stays as it is. Every sample takes the same steps, whoever else is there."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from covmodel import layout
from covmodel.arrays import F32
from covmodel.blocks.block import Block
from covmodel.blockset import BlockSet
from covmodel.calling.ploidy import BroadEvents
from covmodel.calling.tails import fit_tails
from covmodel.calling.transitions import Sites
from covmodel.em.params import Memory, Priors, SampleParams, TargetParams
from covmodel.fitting import MAX_NOISE_RATIO, Fit, Sweep
from covmodel.model import Model
from covmodel.online.learned import are_learned
from covmodel.online.site_counts import SiteCounts
from covmodel.state import BlockState, Departures, Facts, Shared

# A sample starts far from its factors. Its noise is held high at first, so that few residuals are clipped.
WARM_NOISE = (25, 6, 2)
BROAD_SWEEPS = (3, 6)
FROZEN_SWEEPS = 8


def recall_block(_block: Block, facts: Facts, *, n_factors: int) -> BlockState:
    """The model's state. A factor that it does not have yet starts without loadings."""
    memory = facts.memory
    assert memory is not None
    coefficient_tp = np.pad(memory.coefficient_tp, ((0, 0), (0, 1 + n_factors - memory.coefficient_tp.shape[1])))
    nowhere = np.zeros(0, np.int32)
    return BlockState(
        TargetParams(coefficient_tp, memory.noise_t),
        Departures(nowhere, nowhere, nowhere.astype(F32)),
        Sites(memory.loss_t, memory.gain_t, memory.continues_t),
        np.zeros(len(coefficient_tp), bool),
    )


class FrozenFit(Fit):
    def __init__(self, whole: Model, rows: np.ndarray, *arguments: Any) -> None:
        """The cohort has the given rows of the model's targets."""
        self.whole, self._model_rows = whole, rows
        self.model = whole if len(rows) == len(whole.bias_t) else whole.take(rows)
        super().__init__(*arguments)
        self.learned_s = are_learned(whole.learned_bits, self.survey.fingerprint_s, whole.salt)

    def _setting(self) -> tuple[layout.Covariates, Memory | None, int]:
        model = self.model
        evidence = model.noise_t, model.information_t, model.noise_samples_t
        memory = Memory(np.c_[model.bias_t, model.loading_tk], *evidence, model.loss_t, model.gain_t, model.continues_t)
        return layout.Covariates(tuple(model.covariates), model.covariate_tb), memory, self.options.learning_targets

    def typical_calls(self, calls_s: np.ndarray) -> float:
        return self.model.typical_calls

    def known_frequencies(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray:
        extents = self._model_rows[first_j], self._model_rows[stop_j - 1] + 1
        return SiteCounts.unpack(self.model.site_counts_j5).frequencies(*extents, is_loss_j)

    @property
    def converged(self) -> bool:
        return self.sweeps >= FROZEN_SWEEPS

    @property
    def noisy_s(self) -> np.ndarray:
        return self.noise_s > MAX_NOISE_RATIO * self.model.typical_noise

    def start(self) -> None:
        model, masks = self.model, self.survey.masks
        n_samples, ploidy_rs = len(masks.good_s), masks.ploidy_rs
        covariate_sb = np.tile(model.covariate_mean_b, (n_samples, 1))
        covariate_sb[:, 0] += masks.log_depth_s
        factor_sk, ones_s = np.zeros((n_samples, len(model.precision_k)), F32), np.ones(n_samples, F32)
        samples = SampleParams(covariate_sb, factor_sk, ones_s, 0 * ones_s, self.learned_s.astype(F32))
        priors, tail_s = (
            Priors(model.precision_k, model.trend_bias, model.trend_noise),
            F32(model.typical_tail) * ones_s,
        )
        self.shared = Shared(
            samples, samples, priors, ploidy_rs, BroadEvents.of([]), ploidy_rs, model.rates_c, tail_s, self._rows[:0]
        )
        self.sweeps, self.change = 0, np.inf
        self._recall(self.learning)

    def step(self) -> Sweep:
        self.sweeps, self.full_passes = self.sweeps + 1, 0
        if is_warming := self.sweeps <= len(WARM_NOISE):
            self._set_samples(noise_s=np.full(len(self.noise_s), WARM_NOISE[self.sweeps - 1], F32))
        return self._sweep(inertia=float(is_warming), finds_broad=self.sweeps in BROAD_SWEEPS)

    def _sweep(self, inertia: float, finds_broad: bool) -> Sweep:
        blocks, shared = self.learning, self.shared
        states, windows, total = blocks.em_sweep(shared, finds_broad, learn=True, inertia=inertia)
        learned = total.result()
        samples = self._step_samples(states, learned).params
        blocks.states, self.noise_s = states, learned.misfits.noise_s
        self.shared = replace(shared, samples=samples, earlier=shared.samples)
        if inertia < 1:
            known = self.model.typical_tail, self.model.n_samples
            self.shared = replace(self.shared, tail_s=fit_tails(learned.misfits.deviate_sj, samples.teaches_s, known))
        if finds_broad:
            self.shared = self._broad.with_events(self.shared, blocks, windows)
        return self._record_step(learned, self.survey.masks.good_s)

    @property
    def _passes_needed(self) -> int:
        return 1

    def extend(self, progress: Callable[[float], None]) -> None:
        blocks = self.all_blocks
        self._recall(blocks)
        self.shared = self._broad.with_events(self.shared, blocks, blocks.window_sums(self.shared))
        self.full_passes = 1

    def _recall(self, blocks: BlockSet) -> None:
        blocks.states = blocks.map(recall_block, n_factors=self.shared.samples.factor_sk.shape[1])

    def _set_samples(self, **values: np.ndarray) -> None:
        self.shared = replace(self.shared, samples=replace(self.shared.samples, **values))
