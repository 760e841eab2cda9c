"""The steps of `run`, `call` and `update`. A fit takes the rows in order, and repeats the last until it may stop.

The numbers of steps are tuned: they were set with the benchmarks of docs/benchmarks.md in view.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from covmodel.fit.model_start import start_from_model
from covmodel.fit.passes import Pass, passes_of_call, passes_of_run, passes_of_update
from covmodel.fit.pca_start import start_from_pca
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState
from covmodel.fit.steps import Extra, Step

TRAINING = Extra.TRAINING
NOISY = Extra.NOISY
PRIORS = Extra.PRIORS
RATES = Extra.RATES
TAILS = Extra.TAILS
LOCAL = Extra.LOCAL
BROAD = Extra.BROAD
COMMON = Extra.COMMON
RETRAIN = Extra.RETRAIN


def settled(problem: Problem, state: FitState) -> bool:
    """Stop if the last step moved the fit by less than the tolerance."""
    return state.change < problem.options.tolerance


def settled_early(problem: Problem, state: FitState) -> bool:
    """Stop if the fit has all but stopped moving, and no sample seemed noisy."""
    return state.change < problem.options.tolerance / 2 and not state.set_aside_s.any()


def always(problem: Problem, state: FitState) -> bool:
    """Stop in any case, so that every sample takes the same steps whoever else is there."""
    return True


# Copy numbers stay neutral until the noise is known, or the HMM would explain the noise as CNVs.
# Long events are sought from the first step, before a sample can get a factor of its own for one.
# The last steps are damped, because in a small cohort samples would take turns at being a target's carriers.
RUN = (
    Step(inertia=1.0, extra=PRIORS | LOCAL | BROAD),
    Step(inertia=0.0, extra=PRIORS | LOCAL | NOISY | BROAD),
    Step(inertia=0.0, extra=PRIORS | RATES | TAILS | LOCAL | COMMON),
    Step(inertia=0.0, extra=PRIORS | RATES | TAILS | LOCAL),
    Step(inertia=0.0, extra=PRIORS | RATES | TAILS | LOCAL | NOISY | BROAD),
    Step(inertia=0.0, extra=PRIORS | RATES | TAILS | COMMON),
    Step(inertia=0.5, extra=PRIORS | RATES | TAILS),
    Step(inertia=0.5, extra=PRIORS | RATES | TAILS, stops=settled),
)

# A fit on a subset may stop after the fourth step, as its passes over all targets repeat both searches.
RUN_ON_SUBSET = (*RUN[:3], replace(RUN[3], extra=RUN[3].extra | NOISY, stops=settled_early), *RUN[4:])

# A new sample starts far from its factors. Its noise is held high at first, so that few residuals are clipped.
CALL = (
    Step(inertia=1.0, noise=25),
    Step(inertia=1.0, noise=6),
    Step(inertia=1.0, noise=2, extra=BROAD),
    Step(inertia=0.0, extra=TAILS),
    Step(inertia=0.0, extra=TAILS),
    Step(inertia=0.0, extra=TAILS | BROAD),
    Step(inertia=0.0, extra=TAILS),
    Step(inertia=0.0, extra=TAILS, stops=always),
)

# The batch is called first. Any new factor starts without loadings, so the HMM waits for those to be learned.
UPDATE = (
    *(replace(step, stops=None) for step in CALL),
    Step(inertia=1.0, extra=TRAINING),
    Step(inertia=1.0),
    Step(inertia=0.0, extra=TAILS | COMMON),
    Step(inertia=0.5, extra=TAILS | BROAD),
    Step(inertia=0.5, extra=TAILS),
    Step(inertia=0.5, extra=TAILS | RETRAIN, stops=always),
)


@dataclass(frozen=True)
class Schedule:
    """How a fit starts, its steps, and the passes that follow if those took only a subset of the targets."""

    start: Callable[[Problem], FitState]
    steps: tuple[Step, ...]
    passes: Callable[[FitState], list[Pass]]

    def step(self, number: int) -> Step:
        """Return the step with this number, counted from 0."""
        return self.steps[min(number, len(self.steps) - 1)]


def schedule_for(problem: Problem) -> Schedule:
    """Return the schedule of `run`, `call` or `update`, whichever the problem is."""
    if problem.against is None:
        steps = RUN_ON_SUBSET if problem.is_on_subset else RUN
        return Schedule(start=start_from_pca, steps=steps, passes=passes_of_run)
    if problem.against.updates:
        return Schedule(start=start_from_model, steps=UPDATE, passes=passes_of_update)
    return Schedule(start=start_from_model, steps=CALL, passes=passes_of_call)
