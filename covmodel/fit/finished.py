"""What a fit hands on to calling."""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.fit.block_state import SharedParams
from covmodel.fit.blockset import States
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState
from covmodel.survey.survey import Survey


@dataclass(frozen=True)
class FinishedFit:
    """A fit of all targets."""

    problem: Problem
    state: FitState
    block_states: States  # of `problem.all_blocks`
    noisy_s: np.ndarray  # the samples that fail as noisy

    @property
    def shared(self) -> SharedParams:
        """The parameters of the samples and of the whole cohort."""
        return self.state.shared

    @property
    def survey(self) -> Survey:
        """What was found before the fit."""
        return self.problem.survey


def with_widening_in_waves(state: FitState, survey: Survey) -> FitState:
    """Return the state that calling takes, in which each sample's widening has become part of its waves.

    EM widens every cell of a wavy sample, so that its crests are not taken for CNVs. Calling can weigh each event by
    its length instead, and a single target then keeps all its evidence.
    """
    samples = state.shared.samples
    count_s = survey.masks.typical_count * np.exp(survey.masks.log_depth_s)
    noise_s = samples.noise_s * state.shared.priors.typical_noise(np.log([survey.masks.typical_count]))
    growth_s = 1 + (samples.widening_s - 1) * noise_s / (noise_s + 1 / count_s)
    shared = state.shared.with_samples(widening_s=np.ones_like(samples.widening_s))
    return replace(state, shared=replace(shared, waves=shared.waves.with_widening(growth_s)))
