"""Which calls an export holds."""

from dataclasses import dataclass

import numpy as np

from covmodel.data.findings import PASS, Findings
from covmodel.errors import InputError
from covmodel.review.priority import are_rare

RARE_MIN_QUALITY = 20  # by judgement: a chance of 1 in 100 that the call is false. docs/benchmarks.md measures it.


@dataclass(frozen=True)
class Filters:
    """The bounds of `Result.export`, by the same names. Each includes its own value."""

    min_quality: float = 0
    min_targets: int = 0
    min_size: int = 0
    max_size: int | None = None
    min_frequency: float = 0
    max_frequency: float = 1
    rare: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.min_frequency <= self.max_frequency <= 1:
            raise InputError("Frequencies are shares from 0 to 1, such as 0.01 for 1%. Give the lower as the minimum.")
        if not (self.min_quality >= 0 and self.min_targets >= 0 and self.min_size >= 0):
            raise InputError("A least quality, number of targets or size must be 0 or more.")
        if self.max_size is not None and self.max_size < self.min_size:
            raise InputError("The greatest size is under the least. Both are in bases.")

    def keep(self, findings: Findings) -> np.ndarray:
        """Tell for each call whether it lies within all bounds."""
        calls = findings.calls
        size = calls["end"] - calls["start"] + 1
        is_kept = (calls["quality"] >= self.min_quality) & (calls["targets"] >= self.min_targets)
        is_kept &= size.between(self.min_size, np.inf if self.max_size is None else self.max_size)
        is_kept &= calls["frequency"].between(self.min_frequency, self.max_frequency)
        if self.rare:
            is_kept &= (calls["filter"] == PASS) & (calls["quality"] >= RARE_MIN_QUALITY) & are_rare(findings)
            # A mosaic is often acquired with age, and an aneuploidy would count in every gene of its chromosome.
            is_kept &= (calls["caution"] == "") & (calls["fraction"] == 1) & calls["start_quality"].notna()
        return is_kept.to_numpy()
