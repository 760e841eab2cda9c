"""The stored evidence in the units that users know.

Each reader takes sorted rows, and sorted columns unless it is to read all samples. It gives targets x samples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from covmodel.core.arrays import F32
from covmodel.data.evidence import NO_COPY, EvidenceStore


@dataclass(frozen=True)
class CopyRatios:
    """Counts over what the model expects at each sample's normal ploidy. A man's X reads 1, and a trisomy 1.5."""

    store: EvidenceStore
    region_t: np.ndarray
    normal_rs: np.ndarray  # each sample's copies of each region, without its aneuploidies

    @classmethod
    def open(cls, store: EvidenceStore, events: pd.DataFrame, samples: pd.DataFrame) -> Self:
        """Return the ratios of a run, given its calls with their `first` rows, and its table of samples."""
        region_t = store.baseline("region_t")
        normal_rs = store.baseline("ploidy_rs")
        # The store's ploidies include aneuploidies. Their calls, which have no border qualities, hold the normal ones.
        broad = events[events["start_quality"].isna()]
        if len(broad):
            region = region_t[broad["first"].to_numpy()]
            sample = pd.Index(samples["sample"]).get_indexer(pd.Index(broad["sample"]))
            normal_rs[region, sample] = broad["ploidy"]
        return cls(store=store, region_t=region_t, normal_rs=normal_rs)

    def expected(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the counts that are expected at the normal ploidy, with NaN where a cell is masked."""
        _, expected_ts = self._counts_and_expected(rows, columns)
        return expected_ts

    def read(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the copy ratios, with NaN where a cell is masked."""
        counts_ts, expected_ts = self._counts_and_expected(rows, columns)
        return counts_ts.astype(F32) / expected_ts

    def _counts_and_expected(self, rows: np.ndarray, columns: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        evidence = self.store.read(rows, columns)
        normal_ts = _chosen(self.normal_rs, columns)[self.region_t[rows]]
        is_known_ts = (evidence.counts_ts >= 0) & (normal_ts > 0)
        expected_ts = evidence.expected_ts * normal_ts.astype(F32) / 2
        return evidence.counts_ts, np.where(is_known_ts, expected_ts, F32("nan"))


def read_counts(store: EvidenceStore, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """Return the counts, with NaN where a cell is masked."""
    counts_ts = store.array("counts").read(rows, columns)
    return np.where(counts_ts < 0, np.nan, counts_ts)


def read_power(
    store: EvidenceStore, failed_s: np.ndarray, rows: np.ndarray, columns: np.ndarray | None = None
) -> np.ndarray:
    """Return the chance that a deletion would be called: 0 in a failed sample, and NaN without a copy to lose."""
    percent_ts = store.read_power(rows, columns)
    return np.where(percent_ts == NO_COPY, np.nan, percent_ts * ~_chosen(failed_s, columns) / 100)


def _chosen(values: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    return values if columns is None else values[..., columns]
