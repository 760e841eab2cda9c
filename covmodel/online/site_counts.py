"""How often a model's samples carried each recurrent CNV."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from covmodel.arrays import Columns
from covmodel.calling.grouping import MIN_OVERLAP

MIN_CARRIERS = 1.5  # one person's CNV is that person's data


@dataclass(frozen=True)
class SiteCounts(Columns):
    """In the order of `first`. Forgetting makes the counts fractions."""

    first: np.ndarray  # rows of the targets
    stop: np.ndarray
    is_loss: np.ndarray
    carriers: np.ndarray
    callable: np.ndarray

    @classmethod
    def of(cls, first_j: np.ndarray, stop_j: np.ndarray, sites: pd.DataFrame) -> Self:
        counts = (sites[name].to_numpy(np.float64) for name in ("carriers", "callable"))
        return cls(first_j, stop_j, (sites["type"] == "DEL").to_numpy(), *counts)[np.argsort(first_j, kind="stable")]

    @classmethod
    def unpack(cls, table_j5: np.ndarray) -> Self:
        first, stop, is_loss, *counts = table_j5.T
        return cls(first.astype(np.int64), stop.astype(np.int64), is_loss > 0, *counts)

    def pack(self) -> np.ndarray:
        return np.column_stack(astuple(self[self.carriers >= MIN_CARRIERS])).astype(np.float64)

    def matches(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray:
        """For each event, the commonest site of its type that overlaps it by half each way, or -1."""
        found_j, length = np.full(len(first_j), -1), self.stop - self.first
        low_j, high_j = np.searchsorted(self.first, [2 * first_j - stop_j, stop_j])
        for j in np.flatnonzero(high_j > low_j):
            near = slice(low_j[j], high_j[j])
            overlap = np.minimum(self.stop[near], stop_j[j]) - np.maximum(self.first[near], first_j[j])
            alike = overlap >= MIN_OVERLAP * np.maximum(length[near], stop_j[j] - first_j[j])
            if (carriers := self.carriers[near] * alike * (self.is_loss[near] == is_loss_j[j])).any():
                found_j[j] = low_j[j] + carriers.argmax()
        return found_j

    def frequencies(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray:
        return np.append(self.carriers / self.callable, 0)[self.matches(first_j, stop_j, is_loss_j)]

    def updated(self, batch: Self, n_batch: int, n_before: float, kept: float) -> Self:
        """A site without a call in the batch is taken as callable in all of it, and a new one in all before."""
        match_j = self.matches(batch.first, batch.stop, batch.is_loss)
        carriers = np.bincount(match_j + 1, batch.carriers, len(self.first) + 1)[1:].clip(0, n_batch)
        old = replace(self, carriers=kept * self.carriers + carriers, callable=kept * self.callable + n_batch)
        new = batch[match_j < 0]
        both = self.join([old, replace(new, callable=new.callable + kept * n_before)])
        return both[np.argsort(both.first, kind="stable")]
