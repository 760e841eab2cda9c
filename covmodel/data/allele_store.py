"""The samples' small variants on disk. A result keeps those that lie on its targets, and a model none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covmodel.alleles.sites import SITE
from covmodel.core.arrays import changes, stretches
from covmodel.core.files import whole_file
from covmodel.errors import InputError
from covmodel.io.records import DAMAGE

GROUP_SAMPLES = 16  # in one file, which one task writes. It is part of the stored format.


def sample_groups(n_samples: int) -> list[range]:
    """Return the samples of each file."""
    return [range(first, min(first + GROUP_SAMPLES, n_samples)) for first in range(0, n_samples, GROUP_SAMPLES)]


def by_group(sample_n: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the positions of some items whose samples lie in one file."""
    order = np.argsort(sample_n, kind="stable")
    for low, high in zip(*stretches(changes(sample_n[order] // GROUP_SAMPLES)), strict=True):
        yield order[low:high]


@dataclass(frozen=True)
class AlleleStore:
    """A folder of .npz files. Each has an array of `SITE` for each of its samples, under its column."""

    path: Path

    def write(self, samples: range, sites: Sequence[np.ndarray]) -> None:
        """Write the sorted sites of one group of samples."""
        with whole_file(self._file(samples[0])) as file:
            np.savez(file, allow_pickle=False, **{str(s): site_i for s, site_i in zip(samples, sites, strict=True)})

    def read(self, sample: int) -> np.ndarray:
        """Read a sample's sites. The column -1 stands for a sample that is absent."""
        if sample < 0:
            return np.zeros(0, SITE)
        try:
            with open(self._file(sample), "rb") as file, np.load(file) as arrays:
                return arrays[str(sample)]
        except DAMAGE as error:
            raise InputError(f"{self._file(sample)} is missing or damaged ({error}). Copy it or run again.") from None

    def _file(self, sample: int) -> Path:
        return self.path / f"{sample // GROUP_SAMPLES}.npz"
