"""The driver's parts of a sweep. Each takes a state and returns the next. Their mathematics is in `em` and `hmm`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covmodel.blocks.pool import Future
from covmodel.em.local import local_targets
from covmodel.em.priors import update_priors
from covmodel.em.samples import NewtonSteps, SampleFit, update_samples
from covmodel.fit.block_state import BlockState
from covmodel.fit.block_tasks import SweepSums, trial_gain
from covmodel.fit.blockset import States
from covmodel.fit.broad import without_refitted_shifts
from covmodel.fit.common.search import explain_stretches
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState
from covmodel.hmm.response import fit_response
from covmodel.hmm.tails import fit_tails
from covmodel.hmm.transitions import update_rates


def step_samples(
    problem: Problem, state: FitState, new_states: States, sums: SweepSums, steps: NewtonSteps
) -> tuple[FitState, SampleFit]:
    """Take the blocks' new states, and update each sample. The second value has the factors' uncertainty too."""

    def gain(step_su: np.ndarray) -> np.ndarray:
        pool = problem.pool
        sent = pool.share(state.shared)
        blocks = problem.learning_blocks
        return blocks.total(trial_gain, state.learning_states, new_states, shared=sent, step_su=pool.share(step_su))

    samples = state.shared.samples
    fitted = update_samples(samples, sums.samples, steps, gain)
    shared = replace(state.shared, samples=fitted.params, earlier=samples)
    return replace(state, shared=shared, learning_states=new_states), fitted


def step_priors(problem: Problem, state: FitState, samples: SampleFit, sums: SweepSums) -> FitState:
    """Update the priors. That turns the factors, so the blocks turn their loadings to match."""
    rebase = update_priors(samples, state.shared.earlier, state.shared.priors, sums.priors)
    states = problem.pool.derive_each(
        BlockState.rebased, state.learning_states, change_pp=rebase.change_pp, noise_scale=rebase.noise_scale
    )
    shared = replace(state.shared, samples=rebase.samples, earlier=rebase.earlier, priors=rebase.priors)
    return replace(state, shared=shared, learning_states=states)


def step_rates(problem: Problem, state: FitState, sums: SweepSums) -> FitState:
    """Update the rates at which the HMM begins rare events, and how far those move the depth."""
    samples = state.shared.samples
    # The events of a wavy sample may be its waves.
    response = fit_response(sums.response, (samples.trains_s > 0) & (samples.widening_s == 1))
    return state.with_shared(rates_c=update_rates(sums.scores.draws_c, int(problem.usable_t.sum())), response=response)


def step_tails(problem: Problem, state: FitState, sums: SweepSums) -> FitState:
    """Update each sample's tails. They are drawn towards those of the saved model, or else of the cohort."""
    known = (problem.model.typical.tail, problem.model.training.n_samples) if problem.against else None
    return state.with_shared(tail_s=fit_tails(sums.misfits.deviate_sj, state.shared.samples.trains_s, known))


def withhold_local_targets(problem: Problem, state: FitState) -> FitState:
    """Keep the targets that have a factor to themselves from shaping the factors. That factor may be a shared CNV."""
    blocks = problem.learning_blocks
    rows = blocks.rows
    trains_t = problem.usable_t[rows] & ~np.isin(rows, state.shared.withheld)
    local = rows[local_targets(blocks.target_params(state.learning_states), trains_t)]
    return state.with_shared(withheld=np.union1d(state.shared.withheld, local))


def find_broad_events(problem: Problem, state: FitState, windows: Sequence[Future]) -> FitState:
    """Search for aneuploidies and mosaics, which then become part of their samples' baselines."""
    return replace(state, shared=problem.broad_search.with_events(state.shared, problem.learning_blocks, windows))


def find_common_cnvs(problem: Problem, state: FitState) -> FitState:
    """Compare whole explanations of the odd stretches, and fit their targets to the best."""
    states, shared = explain_stretches(problem, problem.learning_blocks, state.learning_states, state.shared)
    shared = without_refitted_shifts(shared, problem.learning_blocks, state.learning_states, states)
    return replace(state, learning_states=states, shared=shared)


def record_step(problem: Problem, state: FitState, sums: SweepSums) -> FitState:
    """Add the sweep to the trace, with how far it moved the log means of the sound samples."""
    sound_s = problem.survey.masks.good_s if problem.against else state.shared.samples.trains_s > 0
    movement = sums.samples.movement_s[sound_s].sum()
    cells = sums.samples.cells_s[sound_s].sum()
    change = float(np.sqrt(movement / max(cells, 1)))
    return state.traced(len(problem.learning_blocks.rows), sums.scores, change)
