"""Samples that the model does not describe. They must not shape it, and their calls cannot be trusted."""

from dataclasses import replace

import numpy as np

from covmodel.fit.block_tasks import Scores
from covmodel.fit.pca_start import start_from_pca
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState, Position

# Of a sample's noise to the typical sample's. By judgement: at this ratio, it has a sixth of the information.
MAX_NOISE_RATIO = 2.5
MIN_COMPARED_SAMPLES = 4  # by judgement: the median noise of fewer says nothing of what is typical
MAX_STARTS = 3  # by judgement: it bounds the time, where each new fit would make other samples stand out


def noisy_samples(problem: Problem, state: FitState) -> np.ndarray:
    """Tell which samples fail as noisy.

    Without a saved model, they are those that were set aside and are still noisy. A sample with a large CNV only
    seems noisy until that CNV is found.
    """
    if problem.against:
        return state.noise_s > MAX_NOISE_RATIO * problem.model.typical.noise
    return state.set_aside_s & _far_noisier_than_cohort(problem, state.noise_s)


def set_aside_noisy(problem: Problem, state: FitState) -> FitState:
    """Set aside the samples that are now far noisier than the cohort."""
    return replace(state, set_aside_s=state.set_aside_s | _far_noisier_than_cohort(problem, state.noise_s))


def must_start_again(state: FitState) -> bool:
    """Tell whether a sample that is set aside has shaped the fit, and another start is allowed."""
    return state.position.starts < MAX_STARTS and bool(state.shared.samples.trains_s[state.set_aside_s].any())


def start_again(problem: Problem, state: FitState, scores: Scores) -> FitState:
    """Record the sweep that found the noisy samples, and make a new start that they have no part in."""
    return replace(
        start_from_pca(problem, state.set_aside_s),
        position=Position(starts=state.position.starts + 1),
        noise_s=state.noise_s,
        set_aside_s=state.set_aside_s,
        trace=state.traced(len(problem.learning_blocks.rows), scores).trace,
    )


def _far_noisier_than_cohort(problem: Problem, noise_s: np.ndarray) -> np.ndarray:
    compared_s = problem.survey.masks.good_s & np.isfinite(noise_s)
    if compared_s.sum() < MIN_COMPARED_SAMPLES:
        return np.zeros(len(noise_s), bool)
    return noise_s > MAX_NOISE_RATIO * np.median(noise_s[compared_s])
