"""One EM sweep, in the order of docs/method.md."""

from dataclasses import replace

import numpy as np

from covmodel.core.arrays import F32
from covmodel.em.samples import NewtonSteps
from covmodel.fit import noisy, training, updates
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState
from covmodel.fit.steps import Extra, Step


def sweep(problem: Problem, state: FitState, step: Step) -> FitState:
    """Return the state after one step of a schedule."""
    if Extra.TRAINING in step.extra:
        state = training.begin_training(problem, state)
    if step.noise is not None:
        state = replace(state, shared=state.shared.with_samples(noise_s=np.full(problem.n_samples, step.noise, F32)))

    # Targets, predictions and copies, on the workers. Their sums and the samples' steps come back.
    swept = problem.learning_blocks.sweep(
        state.learning_states,
        state.shared,
        inertia=step.inertia,
        with_sums=True,
        with_windows=Extra.BROAD in step.extra,
    )
    sums, *group_steps = problem.pool.gather([swept.sums, *swept.steps])
    position = replace(state.position, steps=state.position.steps + 1, passes=0)
    state = replace(state, position=position, noise_s=sums.misfits.noise_s)

    if Extra.NOISY in step.extra:
        state = noisy.set_aside_noisy(problem, state)
        if noisy.must_start_again(state):
            return noisy.start_again(problem, state, sums.scores)

    # Samples, then what they all share.
    state, samples = updates.step_samples(problem, state, swept.states, sums, NewtonSteps.join(group_steps))
    if Extra.PRIORS in step.extra:
        state = updates.step_priors(problem, state, samples, sums)
    if Extra.RATES in step.extra:
        state = updates.step_rates(problem, state, sums)
    if Extra.TAILS in step.extra:
        state = updates.step_tails(problem, state, sums)

    # Guards against the events that a factor model would learn.
    if Extra.LOCAL in step.extra:
        state = updates.withhold_local_targets(problem, state)
    if Extra.BROAD in step.extra:
        state = updates.find_broad_events(problem, state, swept.windows)
    if Extra.COMMON in step.extra:
        state = updates.find_common_cnvs(problem, state)

    state = updates.record_step(problem, state, sums)
    if Extra.RETRAIN in step.extra:
        state = training.without_failed(state, noisy.noisy_samples(problem, state))
    return state
