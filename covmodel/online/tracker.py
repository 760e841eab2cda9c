"""Follows the covariance of the residuals from batch to batch, as top eigenpairs over an isotropic floor.

This is the estimate of Povey, Zhang and Khudanpur (2014). They move the eigenvectors by one power step for each batch,
which all but misses a new direction where targets far outnumber samples. Here they are solved exactly, in the span of
the old ones and the batch. That also makes them orthonormal afresh, so rounding cannot build up.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

RANK = 8
HALF_LIFE = 32  # in samples
# A direction that is mostly one sample's is dropped. It would put that patient's CNVs into the model.
MIN_EXCESS, MAX_SAMPLE_SHARE = 1.1, 0.4
STANDS_OUT = 1.25  # times what unrelated samples reach by chance


@dataclass(frozen=True)
class Tracker:
    """The covariance is basis . diag(excess) . basis' + floor . I, summed over residuals of length one."""

    basis_lr: np.ndarray
    excess_r: np.ndarray
    floor: float

    @classmethod
    def empty(cls, n_targets: int) -> Self:
        return cls(np.zeros((n_targets, RANK), np.float32), np.zeros(RANK), 0.0)

    def updated(self, residual_ls: np.ndarray) -> Self:
        (n_targets, n_samples), rank = residual_ls.shape, len(self.excess_r)
        kept = 0.5 ** (n_samples / HALF_LIFE)
        root_lj = np.c_[self.basis_lr * np.sqrt(kept * self.excess_r), residual_ls].astype(np.float64)
        values, vectors = np.linalg.eigh(root_lj.T @ root_lj)
        values, vectors = values[::-1].clip(0), vectors[:, ::-1]
        top_r, share_r = values[:rank], (vectors[rank:, :rank] ** 2).max(axis=0)
        is_shared_r = (top_r > MIN_EXCESS) & (share_r < MAX_SAMPLE_SHARE)
        rest = (values.sum() - top_r @ is_shared_r) / max(n_targets - is_shared_r.sum(), 1)
        basis_lr = root_lj @ vectors[:, :rank] * (is_shared_r / np.sqrt(top_r.clip(MIN_EXCESS)))
        excess_r = (top_r - rest).clip(0) * is_shared_r
        return type(self)(basis_lr.astype(np.float32), excess_r, float(kept * self.floor + rest))

    def standing_out(self) -> np.ndarray:
        """The directions that several samples share. One sample alone gives its direction an excess of 1."""
        n_targets = len(self.basis_lr)
        n_samples = self.excess_r.sum() + self.floor * n_targets
        return np.flatnonzero(self.excess_r > STANDS_OUT * (1 + np.sqrt(n_samples / n_targets)) ** 2)

    def without(self, directions: np.ndarray) -> Self:
        kept_r = ~np.isin(np.arange(len(self.excess_r)), directions)
        return type(self)(self.basis_lr * kept_r, self.excess_r * kept_r, self.floor)
