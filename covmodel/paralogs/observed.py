"""What is known of the samples in one group."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import Columns


@dataclass(frozen=True)
class Observed(Columns):
    """The reads of some samples in a group, and what the fit of all other targets has found of those samples."""

    reads_sjm: np.ndarray  # by where they were aligned; negative if they were not counted
    votes_sjm: np.ndarray  # by their bases; negative if those were not read
    ploidy_sm: np.ndarray
    log_depth_s: np.ndarray
    design_sp: np.ndarray  # a 1, the weights of the other covariates, and then the factors
    noise_s: np.ndarray

    def __len__(self) -> int:
        return len(self.noise_s)

    @property
    def is_counted_sj(self) -> np.ndarray:
        """Whether the reads of all members are known."""
        return self.reads_sjm.min(axis=2) >= 0

    @property
    def total_sj(self) -> np.ndarray:
        """The reads of all members together."""
        return self.reads_sjm.clip(0).sum(axis=2)
