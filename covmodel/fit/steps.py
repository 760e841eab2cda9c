"""The words in which a schedule is written."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto

from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState


class Extra(Flag):
    """What a step does besides updating the targets, the copy numbers and the samples. `sweep` gives their order."""

    TRAINING = auto()  # let the batch train the saved model from here on
    NOISY = auto()  # start again without any noisy samples
    PRIORS = auto()  # turn the factors, and update their relevance and the trend of the noise
    RATES = auto()  # update the rates of rare events, and the response of the depth to them
    TAILS = auto()  # update the tails of each sample's emissions
    LOCAL = auto()  # keep targets that have a factor to themselves from shaping the factors
    BROAD = auto()  # search for aneuploidies and mosaics
    COMMON = auto()  # compare whole explanations of odd stretches, which finds common and hidden CNVs
    RETRAIN = auto()  # train the saved model again without any noisy samples


NOTHING = Extra(0)


@dataclass(frozen=True)
class Step:
    """One row of a schedule."""

    inertia: float  # the share that the old copy numbers keep; at 1 the HMM has no effect
    extra: Extra = NOTHING
    noise: float | None = None  # if given, every sample's noise scale is first set to this
    stops: Callable[[Problem, FitState], bool] | None = None  # whether EM has converged after this step
