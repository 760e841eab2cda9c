"""The one driver of `run`, `call` and `update`. It takes a state through a schedule."""

from collections.abc import Callable

import numpy as np

from covmodel.core.log import get_logger
from covmodel.fit.checkpoint import Checkpoint
from covmodel.fit.finished import FinishedFit, with_widening_in_waves
from covmodel.fit.noisy import noisy_samples
from covmodel.fit.passes import take_pass
from covmodel.fit.problem import Problem
from covmodel.fit.schedule import schedule_for
from covmodel.fit.state import FitState, Sweep
from covmodel.fit.sweep import sweep
from covmodel.fit.training import without_failed

logger = get_logger(__name__)


class Driver:
    """Holds the current state of a fit. It starts from the checkpoint if that has one."""

    def __init__(self, problem: Problem, checkpoint: Checkpoint | None = None) -> None:
        self.problem = problem
        self.schedule = schedule_for(problem)
        self._checkpoint = checkpoint
        restored = checkpoint.restore(problem) if checkpoint else None
        self.state = restored or self.schedule.start(problem)
        self.resumed_after = len(restored.trace) if restored else None

    @property
    def converged(self) -> bool:
        """Whether the last step allows EM to stop."""
        if not self.state.position.steps:
            return False
        stops = self.schedule.step(self.state.position.steps - 1).stops
        return stops is not None and stops(self.problem, self.state)

    @property
    def needs_step(self) -> bool:
        """Whether EM goes on. A fit against a model has a fixed number of steps, so `max_sweeps` does not bound it."""
        may_go_on = self.problem.against is not None or self.state.position.steps < self.problem.options.max_sweeps
        return may_go_on and not self.converged

    def why_not_converged(self) -> str:
        """Return the warning of a fit that ran out of sweeps."""
        return (
            f"EM had not converged after {self.state.position.steps} sweeps: the last one moved the fit by "
            f"{self.state.change:.3f} of the noise (tolerance {self.problem.options.tolerance}, after at least "
            f"{len(self.schedule.steps)} sweeps). Weak calls may be off."
        )

    def step(self) -> Sweep:
        """Take the next step, and return its row of the trace."""
        step = self.schedule.step(self.state.position.steps)
        self._advance(sweep(self.problem, self.state, step))
        row = self.state.trace[-1]
        outcome = "found noisy samples, so the fit starts again" if row.change is None else f"moved by {row.change:.3f}"
        logger.info(
            "Sweep %d, on %d targets with %d factors, %s.", len(self.state.trace), row.targets, row.factors, outcome
        )
        logger.debug("Its inertia was %s, and it also did: %s.", step.inertia, step.extra.name or "nothing")
        return row

    @property
    def needs_pass(self) -> bool:
        """Whether some targets have yet to be fitted to the samples' parameters as they stand."""
        return self.problem.is_on_subset and self.state.position.passes < len(self.schedule.passes(self.state))

    def take_pass(self, progress: Callable[[float], None]) -> None:
        """Take the next pass over all targets."""
        passes = self.schedule.passes(self.state)
        number = self.state.position.passes

        def report(share: float) -> None:
            progress((number + share) / len(passes))

        self._advance(take_pass(self.problem, self.state, passes[number], report))
        logger.info("Pass %d of %d over all targets is done.", number + 1, len(passes))

    def set_aside(self, failed_s: np.ndarray) -> bool:
        """Undo an update's training if any of these samples took part in it, and tell whether that was needed."""
        before = self.state
        self.state = without_failed(before, failed_s)
        return self.state is not before

    def finished(self) -> FinishedFit:
        """Return the fit as calling takes it."""
        return FinishedFit(
            problem=self.problem,
            state=with_widening_in_waves(self.state, self.problem.survey),
            block_states=self.state.all_states if self.problem.is_on_subset else self.state.learning_states,
            noisy_s=noisy_samples(self.problem, self.state),
        )

    def _advance(self, state: FitState) -> None:
        self.state = state
        if self._checkpoint:
            self._checkpoint.save_if_due(self.problem, state)
