"""The evidence in the units that users know."""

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
    normal_rs: np.ndarray

    @classmethod
    def open(cls, store: EvidenceStore, events: pd.DataFrame, samples: pd.DataFrame) -> Self:
        region_t, normal_rs = store.baseline("region_t"), store.baseline("ploidy_rs")
        # The store's ploidies include aneuploidies. Their calls, which have no border qualities, hold the normal ones.
        if len(broad := events[events["start_quality"].isna()]):
            sample = pd.Index(samples["sample"]).get_indexer(pd.Index(broad["sample"]))
            normal_rs[region_t[broad["first"].to_numpy()], sample] = broad["ploidy"]
        return cls(store, region_t, normal_rs)

    def expected(self, rows: np.ndarray) -> np.ndarray:
        return self._read(rows)[1]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Targets x samples, for sorted rows. NaN where masked."""
        counts_ts, expected_ts = self._read(rows)
        return counts_ts.astype(F32) / expected_ts

    def _read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence, normal_ts = self.store.read(rows), self.normal_rs[self.region_t[rows]]
        known_ts = (evidence.counts_ts >= 0) & (normal_ts > 0)
        return evidence.counts_ts, np.where(known_ts, evidence.expected_ts * normal_ts.astype(F32) / 2, F32("nan"))


def read_counts(store: EvidenceStore, rows: np.ndarray) -> np.ndarray:
    counts_ts = store.array("counts").read(rows)
    return np.where(counts_ts < 0, np.nan, counts_ts)


def read_power(store: EvidenceStore, failed_s: np.ndarray, rows: np.ndarray) -> np.ndarray:
    percent_ts = store.array("power").read(rows)
    return np.where(percent_ts == NO_COPY, np.nan, percent_ts * ~failed_s / 100)
