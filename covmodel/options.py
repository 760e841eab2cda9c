"""Settings of the fit. The defaults are meant for all data."""

from dataclasses import dataclass

from covmodel.errors import InputError

CHECKPOINT_SECONDS = 60.0


@dataclass(frozen=True)
class Options:
    max_sweeps: int = 40
    tolerance: float = 0.03
    """EM stops when a sweep moves the cells' log means by less than this share of their noise."""
    learning_targets: int = 8000
    """A cohort with over twice as many targets learns its per-sample parameters on about this many."""
    half_life: float = 200
    """In an update, what a model knows counts half as much after this many new samples."""
    block_targets: int | None = None
    """By default set by the cohort's shape. It does not change the calls."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value > 0:
                raise InputError(f"{name} is {value!r}, and must be positive.")
