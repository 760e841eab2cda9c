"""Passes over all targets, after sweeps on a subset. They fit the targets, and leave the samples' factors alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from covmodel.fit.block_tasks import block_windows
from covmodel.fit.blockset import Swept
from covmodel.fit.common.search import explain_stretches
from covmodel.fit.model_start import saved_states
from covmodel.fit.pca_tasks import start_from_samples
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState

# These three are tuned. A carrier pulls on its target by one over the number of samples, and each sweep undoes some.
MIN_SAMPLES_WITHOUT_HMM = 128
SAMPLES_FOR_ONE_SWEEP = 64
MAX_SWEEPS = 3
WARM_SWEEPS = 2  # without the HMM, for the loadings of new factors: as many as the steps of an update take


@dataclass(frozen=True)
class Pass:
    """One pass over all targets."""

    fit_targets: Callable[[Problem, FitState], Swept]
    finds_common: bool = False


def passes_of_run(state: FitState) -> list[Pass]:
    """Return the passes of a fit without a saved model. The fewer its samples, the more it needs."""
    n_training = state.shared.samples.trains_s.sum()
    if n_training >= MIN_SAMPLES_WITHOUT_HMM:
        return [Pass(fit_targets=_project, finds_common=True)]
    n_sweeps = min(math.ceil(SAMPLES_FOR_ONE_SWEEP / n_training), MAX_SWEEPS)
    return [Pass(fit_targets=_project_and_sweep, finds_common=True), *[Pass(fit_targets=_sweep)] * (n_sweeps - 1)]


def passes_of_call(state: FitState) -> list[Pass]:
    """Return the one pass of a fit against a model that stays as it is."""
    return [Pass(fit_targets=_keep_saved)]


def passes_of_update(state: FitState) -> list[Pass]:
    """Return the one pass in which a batch trains all targets of a saved model."""
    return [Pass(fit_targets=_train_saved, finds_common=True)]


def take_pass(problem: Problem, state: FitState, this_pass: Pass, progress: Callable[[float], None]) -> FitState:
    """Fit all targets, and search them for broad events and perhaps for common CNVs."""
    blocks = problem.all_blocks
    swept = this_pass.fit_targets(problem, state)
    blocks.wait_for(swept.states, progress)
    if swept.sums is not None:
        state = state.traced(len(blocks.rows), swept.sums.result())
    shared = problem.broad_search.with_events(state.shared, blocks, swept.windows)
    states = swept.states
    if this_pass.finds_common:
        states, shared = explain_stretches(problem, blocks, states, shared)
    position = replace(state.position, passes=state.position.passes + 1)
    return replace(state, position=position, shared=shared, all_states=states)


def _project(problem: Problem, state: FitState) -> Swept:
    return problem.all_blocks.project(state.shared)


def _project_and_sweep(problem: Problem, state: FitState) -> Swept:
    states = problem.all_blocks.map(start_from_samples, shared=problem.pool.share(state.shared))
    return problem.all_blocks.sweep(states, state.shared, with_windows=True)


def _sweep(problem: Problem, state: FitState) -> Swept:
    return problem.all_blocks.sweep(state.all_states, state.shared, with_windows=True)


def _keep_saved(problem: Problem, state: FitState) -> Swept:
    states = saved_states(problem.all_blocks, state.shared)
    windows = problem.all_blocks.map(block_windows, states, shared=problem.pool.share(state.shared))
    return Swept(states=states, windows=windows, sums=None)


def _train_saved(problem: Problem, state: FitState) -> Swept:
    blocks = problem.all_blocks
    states = saved_states(blocks, state.shared)
    if state.training and state.shared.n_factors > problem.model.n_factors:
        # New factors start without loadings, so the samples are as noisy here as they were before the training.
        untrained = state.shared.with_samples(noise_s=state.training.called.shared.samples.noise_s)
        for _ in range(WARM_SWEEPS):
            states = blocks.sweep(states, untrained, inertia=1).states
    return blocks.sweep(states, state.shared, with_windows=True)
