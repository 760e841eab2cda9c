"""Follows the covariance of the residuals from batch to batch, as top eigenpairs over an isotropic floor.

This is the estimate of Povey, Zhang and Khudanpur (2014). They move the eigenvectors by one power step for each batch,
which all but misses a new direction where targets far outnumber samples. Here they are solved exactly, in the span of
the old ones and the batch. That also makes them orthonormal afresh, so rounding cannot build up.

The axis l lists the tracked targets, and r the directions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

TRACKED_TARGETS = 4096  # saved trackers have this many rows, so it is part of the model's format
RANK = 8  # by judgement: more new biases than this do not appear at once
HALF_LIFE = 32  # in samples, by judgement: a few batches, so that a new lot is not diluted by the old ones
# A direction that is mostly one sample's would put that patient's CNVs into the model, so it is dropped.
MIN_EXCESS = 1.1  # derived: one sample alone gives its direction an excess of 1
MAX_SAMPLE_SHARE = 0.4  # derived: between a half and a third, so that it takes three samples
STANDS_OUT = 1.25  # times the eigenvalue that unrelated samples reach by chance: a margin, by judgement


@dataclass(frozen=True)
class Tracker:
    """The covariance `basis . diag(excess) . basis' + floor . I`, summed over residuals of length one."""

    basis_lr: np.ndarray
    excess_r: np.ndarray
    floor: float

    @classmethod
    def empty(cls, n_targets: int) -> Self:
        """Return a tracker that has seen no sample."""
        return cls(basis_lr=np.zeros((n_targets, RANK), np.float32), excess_r=np.zeros(RANK), floor=0.0)

    def updated(self, residual_ls: np.ndarray) -> Self:
        """Return the tracker after a batch, whose residuals each have length one."""
        n_targets, n_samples = residual_ls.shape
        rank = len(self.excess_r)
        kept = 0.5 ** (n_samples / HALF_LIFE)
        # The covariance is root . root', so its eigenpairs follow from those of the small matrix root' . root.
        root_lj = np.c_[self.basis_lr * np.sqrt(kept * self.excess_r), residual_ls].astype(np.float64)
        values, vectors = np.linalg.eigh(root_lj.T @ root_lj)
        values = values[::-1].clip(0)
        vectors = vectors[:, ::-1]

        top_r = values[:rank]
        sample_share_r = (vectors[rank:, :rank] ** 2).max(axis=0)
        is_shared_r = (top_r > MIN_EXCESS) & (sample_share_r < MAX_SAMPLE_SHARE)
        rest = (values.sum() - top_r @ is_shared_r) / max(n_targets - is_shared_r.sum(), 1)
        basis_lr = root_lj @ vectors[:, :rank] * (is_shared_r / np.sqrt(top_r.clip(MIN_EXCESS)))
        return type(self)(
            basis_lr=basis_lr.astype(np.float32),
            excess_r=(top_r - rest).clip(0) * is_shared_r,
            floor=float(kept * self.floor + rest),
        )

    def standing_out(self) -> np.ndarray:
        """Return the directions that several samples share: those beyond the Marchenko-Pastur edge of pure noise."""
        n_targets = len(self.basis_lr)
        n_samples = self.excess_r.sum() + self.floor * n_targets
        return np.flatnonzero(self.excess_r > STANDS_OUT * (1 + np.sqrt(n_samples / n_targets)) ** 2)

    def without(self, directions: np.ndarray) -> Self:
        """Return the tracker without some directions, once they have become factors."""
        kept_r = ~np.isin(np.arange(len(self.excess_r)), directions)
        return type(self)(basis_lr=self.basis_lr * kept_r, excess_r=self.excess_r * kept_r, floor=self.floor)
