"""The turn of an update: a batch that has been called against the saved model begins to train it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from covmodel.blocks.block import Block, spread_stretches
from covmodel.core.arrays import F32
from covmodel.core.device import to_host
from covmodel.data.model.tracker import TRACKED_TARGETS, Tracker
from covmodel.fit.block_state import BlockState, SharedParams, TargetProperties
from covmodel.fit.block_view import BlockView
from covmodel.fit.model_start import saved_states
from covmodel.fit.problem import Problem
from covmodel.fit.state import BatchTraining, FitState
from covmodel.pca.factors import CONTRAST_CLIP, MAX_FACTORS, NEIGHBOUR_SHARE, SAMPLES_PER_FACTOR

MAX_TRACKED_SAMPLES = 256  # of a batch, to bound the tracker's eigenproblem
# What a model is worth at least, however short its half-life. By judgement: a small batch cannot be called against
# itself alone, and a first model needs about this many samples for good power.
LEAST_KEPT_SAMPLES = 20


@dataclass(frozen=True)
class NewFactors:
    """The biases that a batch shares and the saved model lacks."""

    factor_sk: np.ndarray
    variance_k: np.ndarray  # of their loadings
    tracker: Tracker  # with the batch, and without these directions


def tracked_rows(usable_t: np.ndarray) -> np.ndarray:
    """Return the rows of the targets whose residuals the tracker follows."""
    usable = np.flatnonzero(usable_t)
    return usable[spread_stretches(len(usable), TRACKED_TARGETS)]


def begin_training(problem: Problem, state: FitState) -> FitState:
    """Let the sound and new samples of the batch train the targets, with any new factor that they share."""
    survey = problem.survey
    trains_s = survey.may_train_s & ~problem.trained_before_s & ~state.set_aside_s
    new = _find_new_factors(problem, state, np.flatnonzero(trains_s))

    kept = 0.5 ** (int(trains_s.sum()) / problem.options.half_life)
    least_kept = min(LEAST_KEPT_SAMPLES / problem.model.training.weight, 1)
    precision_k = np.r_[state.shared.priors.precision_k, 1 / new.variance_k]
    priors = replace(state.shared.priors, precision_k=precision_k, kept=max(kept, least_kept))
    samples = replace(
        state.shared.samples,
        factor_sk=np.c_[state.shared.samples.factor_sk, new.factor_sk],
        trains_s=trains_s.astype(F32),
        seen_s=(trains_s[survey.twin_s] | problem.trained_before_s).astype(F32),
    )
    shared = replace(state.shared, samples=samples, earlier=samples, priors=priors)
    saved = saved_states(problem.learning_blocks, shared)
    return replace(
        state,
        shared=shared,
        learning_states=problem.pool.map(_with_called_copies, saved, state.learning_states),
        training=BatchTraining(called=state, tracker=new.tracker),
    )


def _with_called_copies(saved: BlockState, called: BlockState) -> BlockState:
    """Return a saved state with the batch's CNVs in it, or the model would learn their depth as its baseline."""
    return replace(saved, copies=called.copies)


def without_failed(state: FitState, failed_s: np.ndarray) -> FitState:
    """Go back to before the training if a failed sample took part in it. Otherwise return the state as it is."""
    if state.training is None or not state.shared.samples.trains_s[failed_s].any():
        return state
    return replace(state.training.called, set_aside_s=state.set_aside_s | failed_s, trace=state.trace)


def _find_new_factors(problem: Problem, state: FitState, training: np.ndarray) -> NewFactors:
    """Show the training samples' residuals to the tracker, and take out the directions that now stand out."""
    model = problem.model
    if not len(training):
        return NewFactors(
            factor_sk=np.zeros((problem.n_samples, 0), F32), variance_k=np.zeros(0), tracker=model.tracker
        )
    chosen = training[:: math.ceil(len(training) / MAX_TRACKED_SAMPLES)]
    blocks = problem.loader.load(tracked_rows(problem.usable_t))
    states = saved_states(blocks, state.shared)
    deviates = blocks.map(_deviates, states, shared=problem.pool.share(state.shared), chosen=chosen)
    deviate_ls = np.concatenate(problem.pool.gather(deviates))
    # As in the PCA start: bias changes from target to target, and a CNV that relatives share does not.
    contrast_ls = (deviate_ls - NEIGHBOUR_SHARE * np.roll(deviate_ls, 1, axis=0)).clip(-CONTRAST_CLIP, CONTRAST_CLIP)
    contrast_ls /= np.linalg.norm(contrast_ls, axis=0).clip(1e-9)

    tracker = model.tracker.updated(contrast_ls)
    n_samples = int(model.training.weight + len(training))
    most_factors = min(MAX_FACTORS + len(tracker.excess_r), n_samples // SAMPLES_PER_FACTOR)
    directions = tracker.standing_out()[: max(most_factors - model.n_factors, 0)]
    score_sk = np.zeros((problem.n_samples, len(directions)), F32)
    score_sk[chosen] = contrast_ls.T @ tracker.basis_lr[:, directions]
    variance_share_k = (score_sk[chosen].astype(np.float64) ** 2).mean(axis=0).clip(1e-3)
    return NewFactors(
        factor_sk=(score_sk / np.sqrt(variance_share_k)).astype(F32),
        variance_k=variance_share_k * np.nan_to_num(state.noise_s[chosen] ** 2).mean(),
        tracker=tracker.without(directions),
    )


def _deviates(
    block: Block, properties: TargetProperties, state: BlockState, *, shared: SharedParams, chosen: np.ndarray
) -> np.ndarray:
    """Return the chosen samples' log ratios in standard deviations, or 0 where masked and at common CNVs."""
    view = BlockView(block.load(), properties, state, shared)
    _, evidence = view.fit_all()
    counts_ts = to_host(evidence.counts_ts)[:, chosen]
    dispersion_ts = to_host(evidence.dispersion_ts)[:, chosen]
    # Half a read on both sides keeps the log of a zero finite.
    mean_ts = to_host(view.with_mosaics(evidence.expected_ts) * view.ploidy_ts / 2)[:, chosen] + F32(0.5)
    deviate_ts = np.log((counts_ts.clip(0) + F32(0.5)) / mean_ts) / np.sqrt(1 / mean_ts + dispersion_ts)
    return deviate_ts * (counts_ts >= 0) * ~state.common.inside_t[:, None]
