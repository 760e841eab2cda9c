"""How often a model's samples carried each recurrent CNV."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns

# From the field's usual rule: two CNVs are the same if each covers half of the other. Here it counts targets.
MIN_RECIPROCAL_OVERLAP = 0.5
# One person's CNV is that person's data. The half lets a site of two carriers outlast some forgetting.
MIN_CARRIERS = 1.5


@dataclass(frozen=True)
class SiteCounts(Columns):
    """One row for each site, in the order of `first`. Forgetting makes the counts fractions."""

    first: np.ndarray  # the site's first row of the targets
    stop: np.ndarray  # the row after its last
    is_loss: np.ndarray
    carriers: np.ndarray
    callable: np.ndarray

    def in_order(self) -> Self:
        """Return the sites in the order of their first target."""
        return self[np.argsort(self.first, kind="stable")]

    def recurrent(self) -> Self:
        """Return the sites that have enough carriers to be saved in a model."""
        return self[self.carriers >= MIN_CARRIERS]

    def matches(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray:
        """Return for each event the commonest site of its type that overlaps it reciprocally, or -1."""
        found_j = np.full(len(first_j), -1)
        site_length = self.stop - self.first
        length_j = stop_j - first_j
        # A site that starts more than the event's length before it cannot have half of its targets in the event.
        low_j = np.searchsorted(self.first, first_j - length_j)
        high_j = np.searchsorted(self.first, stop_j)
        for j in np.flatnonzero(high_j > low_j):
            near = slice(low_j[j], high_j[j])
            overlap = np.minimum(self.stop[near], stop_j[j]) - np.maximum(self.first[near], first_j[j])
            is_alike = overlap >= MIN_RECIPROCAL_OVERLAP * np.maximum(site_length[near], length_j[j])
            carriers = self.carriers[near] * is_alike * (self.is_loss[near] == is_loss_j[j])
            if carriers.any():
                found_j[j] = low_j[j] + carriers.argmax()
        return found_j

    def frequencies(self, first_j: np.ndarray, stop_j: np.ndarray, is_loss_j: np.ndarray) -> np.ndarray:
        """Return the share of carriers at each event's site, or 0 where it matches none."""
        return np.append(self.carriers / self.callable, 0)[self.matches(first_j, stop_j, is_loss_j)]

    def updated(self, batch: Self, n_batch: int, n_before: float, kept: float) -> Self:
        """Return the counts with a batch's added, after the old ones have been scaled by `kept`.

        A site without a call in the batch is taken as callable in all of it, and a new site in all earlier samples.
        """
        match_j = self.matches(batch.first, batch.stop, batch.is_loss)
        carriers = np.bincount(match_j + 1, batch.carriers, len(self.first) + 1)[1:].clip(0, n_batch)
        old = replace(self, carriers=kept * self.carriers + carriers, callable=kept * self.callable + n_batch)
        new = batch[match_j < 0]
        new = replace(new, callable=new.callable + kept * n_before)
        return self.join([old, new]).in_order()
