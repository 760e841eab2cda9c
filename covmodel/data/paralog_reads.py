"""What `covmodel count` found in a group of paralogues. It travels with the counts, apart from their table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covmodel.genome.paralogs import Group

NOT_COUNTED = -1


@dataclass(frozen=True)
class ParalogReads:
    """A group, with two arrays of parts x members for each sample that was counted on it.

    The first has the reads that lie in each member, whatever their mapping quality. The second has the *votes*: the
    reads of the part, in any member, that have each member's bases.
    """

    group: Group
    sums_by_sample: dict[str, np.ndarray]

    @classmethod
    def of_json(cls, values: dict[str, Any]) -> Self:
        """Return what `to_json` described. Raise ValueError, TypeError or KeyError if that is damaged."""
        group = Group.of_json(values["group"])
        shape = (2, len(group.parts), len(group.genes))
        sums = {name: np.array(text.split(), np.int64).reshape(shape) for name, text in values["sums"].items()}
        return cls(group=group, sums_by_sample=sums)

    def to_json(self) -> dict[str, Any]:
        """Return the record as matrices and stores keep it."""
        sums = {name: " ".join(map(str, own.ravel().tolist())) for name, own in self.sums_by_sample.items()}
        return {"group": self.group.to_json(), "sums": sums}

    def of_samples(self, names: Iterable[str]) -> Self:
        """Return the record of only some samples."""
        known = self.sums_by_sample
        return replace(self, sums_by_sample={name: known[name] for name in names if name in known})

    def sums_s2jm(self, names: Sequence[str]) -> np.ndarray:
        """Return the sums of some samples, with NOT_COUNTED for one that has none."""
        nothing = np.full((2, len(self.group.parts), len(self.group.genes)), NOT_COUNTED)
        return np.array([self.sums_by_sample.get(name, nothing) for name in names])
