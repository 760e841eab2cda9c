"""What a fit hands on to calling."""

from dataclasses import dataclass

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
