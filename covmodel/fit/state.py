"""Where a fit stands. A step never changes a state: it returns a new one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covmodel.data.model.tracker import Tracker
from covmodel.fit.block_state import SharedParams
from covmodel.fit.block_tasks import Scores
from covmodel.fit.blockset import States


@dataclass(frozen=True)
class Sweep:
    """One row of a fit's trace.

    Attributes
    ----------
    targets : int
        How many targets the sweep took.
    factors : int
        How many bias factors the model had after it.
    log_likelihood : float
        Per cell, of leave-one-out predictions, and relative to a perfect fit. It need not rise.
    change : float or None
        The root mean square of the step in the cells' log means, in units of their noise.
        None if the sweep did not update the samples.
    """

    targets: int
    factors: int
    log_likelihood: float
    change: float | None


@dataclass(frozen=True)
class Position:
    """How far a fit is through its schedule."""

    starts: int = 1  # a fit starts again if it finds noisy samples
    steps: int = 0  # since the last start
    passes: int = 0  # over all targets, since the last step


@dataclass(frozen=True)
class BatchTraining:
    """What an update keeps while its batch trains the model."""

    called: "FitState"  # the batch against the unchanged model, to go back to if a training sample fails
    tracker: Tracker  # after the batch


@dataclass(frozen=True)
class FitState:
    """The parameters of a fit, and its position. A checkpoint is this record."""

    position: Position
    shared: SharedParams
    learning_states: States  # of the problem's learning blocks
    all_states: States  # of all its blocks, once there has been a pass over them
    noise_s: np.ndarray  # the robust spread of each sample's log ratios in the last sweep
    set_aside_s: np.ndarray  # the samples that may not train the model, as they seemed to have failed
    trace: tuple[Sweep, ...]
    training: BatchTraining | None = None

    @classmethod
    def first(cls, shared: SharedParams, learning_states: States) -> Self:
        """Return the state before any sweep."""
        n_samples = len(shared.tail_s)
        return cls(
            position=Position(),
            shared=shared,
            learning_states=learning_states,
            all_states=(),
            noise_s=np.full(n_samples, np.nan),
            set_aside_s=np.zeros(n_samples, bool),
            trace=(),
        )

    @property
    def change(self) -> float:
        """How far the last step moved the fit, in units of the noise. It is infinite before the first."""
        changes = [sweep.change for sweep in self.trace if sweep.change is not None]
        return changes[-1] if self.position.steps else np.inf

    def with_shared(self, **values: Any) -> Self:
        """Return the state with some of its shared parameters replaced."""
        return replace(self, shared=replace(self.shared, **values))

    def traced(self, n_targets: int, scores: Scores, change: float | None = None) -> Self:
        """Return the state with one more row in its trace."""
        sweep = Sweep(
            targets=n_targets,
            factors=self.shared.n_factors,
            log_likelihood=scores.log_likelihood / max(scores.cells, 1),
            change=change,
        )
        return replace(self, trace=(*self.trace, sweep))
