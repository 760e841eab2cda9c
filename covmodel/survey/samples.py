"""Each sample's totals and depth, and which samples have too few reads to be called."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Array, Sized
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, opaque, rows

# All of these are by judgement.
EMPTY_SHARE = 1 / 25  # of the typical sample's depth; such reads may all be contamination
LOW_DEPTH_SHARE = 1 / 6  # of the same; the library has probably failed
MIN_MEAN_COUNT = 0.5
MIN_CONSTANT_CELLS = 10  # equal counts in fewer may be chance
LEAST_MEAN_COUNT = 1e-3  # stands in for 0 under a log
RUN_TARGETS = 256  # that one thread of a GPU adds up for its sample

# Two constants of the SplitMix64 generator. Saved models hold fingerprints, so these must not change.
_FIRST_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SECOND_MIXER = np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True)
class Totals(Sized):
    """Sums over each sample's counts. Those of disjoint blocks add. All but the last leave out the mitochondrion."""

    n_cells_s: np.ndarray
    reads_s: np.ndarray
    largest_s: np.ndarray
    fingerprint_s: np.ndarray  # a hash: the counts, each weighted by its scrambled row

    @classmethod
    def of(cls, rows: np.ndarray, counts_ts: Array, nuclear_t: np.ndarray) -> Self:
        """Return the totals of one block."""
        xp = array_module(counts_ts)
        weight_t = (rows.astype(np.uint64) + np.uint64(1)) * _FIRST_MIXER
        weight_t = (weight_t ^ (weight_t >> np.uint64(29))) * _SECOND_MIXER
        shape = (1 + len(rows) // RUN_TARGETS, counts_ts.shape[1])
        sums = [xp.zeros(shape, dtype) for dtype in (np.int32, np.int64, np.int32, np.uint64)]
        _add_totals(*sums, counts_ts, xp.asarray(nuclear_t), xp.asarray(weight_t))
        n_cells_js, reads_js, largest_js, fingerprint_js = sums
        return cls(
            n_cells_s=to_host(n_cells_js.sum(axis=0)),
            reads_s=to_host(reads_js.sum(axis=0)),
            largest_s=to_host(largest_js.max(axis=0)),
            fingerprint_s=to_host(fingerprint_js.sum(axis=0)),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            n_cells_s=self.n_cells_s + other.n_cells_s,
            reads_s=self.reads_s + other.reads_s,
            largest_s=np.maximum(self.largest_s, other.largest_s),
            fingerprint_s=self.fingerprint_s + other.fingerprint_s,
        )

    @property
    def mean_s(self) -> np.ndarray:
        """Each sample's mean count."""
        return self.reads_s / self.n_cells_s.clip(1)

    @property
    def positive_mean_s(self) -> np.ndarray:
        """Each sample's mean count, held above 0 so that it has a log."""
        return self.mean_s.clip(LEAST_MEAN_COUNT)

    @property
    def varies_s(self) -> np.ndarray:
        """Whether each sample's counts differ from one another."""
        return self.reads_s < self.n_cells_s * self.largest_s

    @property
    def has_reads_s(self) -> np.ndarray:
        """Whether each sample has some reads, and not just one number that fills its column."""
        return (self.mean_s >= MIN_MEAN_COUNT) & (self.varies_s | (self.n_cells_s < MIN_CONSTANT_CELLS))

    @property
    def are_plain(self) -> bool:
        """Whether all samples have reads, vary, and differ from one another."""
        is_original_s = self.twin_s == np.arange(len(self.reads_s))
        return bool((self.has_reads_s & self.varies_s & is_original_s).all())

    @property
    def twin_s(self) -> np.ndarray:
        """The first sample with the same counts, which for most is the sample itself."""
        _, first, inverse = np.unique(self.fingerprint_s, return_index=True, return_inverse=True)
        return first[inverse]


@dataclass(frozen=True)
class Depths:
    """How deeply each sample was sequenced."""

    log_depth_s: np.ndarray  # relative to the reference's typical sample
    typical_count: float  # of that sample, at a typical target with two copies


@dataclass(frozen=True)
class Failures:
    """The samples that fail for a lack of reads. The fit finds those that fail for their noise."""

    empty_s: np.ndarray  # all their cells are masked
    low_depth_s: np.ndarray  # their calls are filtered
    missing_reads_s: np.ndarray  # likewise; these are found last, when the kits are known

    @property
    def sound_s(self) -> np.ndarray:
        """Whether each sample has none of the failures."""
        return ~self.empty_s & ~self.low_depth_s & ~self.missing_reads_s


def find_failures(totals: Totals, depths: Depths) -> Failures:
    """Decide which samples are empty, and which have too low a depth."""
    is_near_zero_s = depths.log_depth_s < np.log(EMPTY_SHARE)
    # Half a read is added to each count before its log is taken, so a median count of 0 reads as 0.5.
    is_mostly_zeros_s = np.exp(depths.log_depth_s) * depths.typical_count < 1
    empty_s = ~totals.has_reads_s | is_near_zero_s | is_mostly_zeros_s
    low_depth_s = ~empty_s & (depths.log_depth_s < np.log(LOW_DEPTH_SHARE))
    return Failures(empty_s=empty_s, low_depth_s=low_depth_s, missing_reads_s=np.zeros_like(empty_s))


@Kernel
def _add_totals(
    n_cells_js: Array,
    reads_js: Array,
    largest_js: Array,
    fingerprint_js: Array,
    counts_ts: Array,
    nuclear_t: Array,
    weight_t: Array,
) -> None:
    """Add to the first four arrays, whose axis j lists runs of targets."""
    n_targets, n_samples = counts_ts.shape
    for j in rows(len(reads_js)):
        for row in range(j * RUN_TARGETS, min((j + 1) * RUN_TARGETS, n_targets)):
            t = opaque(row)
            weight = weight_t[t]
            for s in lanes(n_samples):
                fingerprint_js[j, s] += weight * np.uint64(np.uint32(counts_ts[t, s]))
            if nuclear_t[t]:
                for s in lanes(n_samples):
                    count = counts_ts[t, s]
                    n_cells_js[j, s] += count >= 0
                    reads_js[j, s] += max(count, np.int32(0))
                    largest_js[j, s] = max(largest_js[j, s], count)
