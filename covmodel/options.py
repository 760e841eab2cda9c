"""Settings of the fit. The defaults are meant for all data."""

from dataclasses import dataclass

from covmodel.errors import InputError

# By judgement: a minute of work is little to lose, and saving that seldom costs little.
CHECKPOINT_SECONDS = 60.0


@dataclass(frozen=True)
class Options:
    """The settings of a fit.

    Parameters
    ----------
    max_sweeps
        The most sweeps that EM takes. If it has not settled by then, the fit gives a `ConvergenceWarning`.
    tolerance
        EM stops when a sweep moves the cells' log means by less than this share of their noise.
    learning_targets
        A cohort with over twice as many targets learns its per-sample parameters on about this many.
    half_life
        In an update, what a model knows counts half as much after this many new samples.
    block_targets
        The number of targets in a block. By default the cohort's shape sets it. It does not change the calls.

    Raises
    ------
    InputError
        If a setting is not positive.
    """

    # These defaults were chosen by judgement.
    max_sweeps: int = 40
    tolerance: float = 0.03
    learning_targets: int = 8000
    half_life: float = 200
    block_targets: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value > 0:  # NaN is refused too
                raise InputError(f"{name} is {value!r}, and must be positive.")
