"""What a plot needs from the evidence: one sample's cells, and the spread of the cohort's copy ratios beside them."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, changes, stretches
from covmodel.data.evidence import STEPS_PER_LOG
from covmodel.data.findings import Findings

SPREAD = np.array([0.05, 0.25, 0.75, 0.95])
LOG_STEP = F32(1 / STEPS_PER_LOG["log_expected"])


@dataclass(frozen=True)
class Cells:
    count_j: np.ndarray  # negative where masked
    expected_j: np.ndarray  # at the sample's normal ploidy
    row_t: np.ndarray  # the cells' distinct rows
    spread_tn: np.ndarray  # the quantiles SPREAD


def read_cells(result: Findings, row_j: np.ndarray, sample_j: np.ndarray, cohort: np.ndarray) -> Cells:
    """The spread is that of the samples in `cohort`. Each chunk is read once, and only if a cell lies in it."""
    counts, logs = result.evidence.array("counts"), result.evidence.array("log_expected")
    region_t, normal_rs = result.copy_ratios.region_t, result.copy_ratios.normal_rs
    order = np.argsort(row_j.astype(np.int32))
    opens = changes(row_j[order])
    row_t, place = row_j[order][opens], np.cumsum(opens) - 1
    count_j, log_j = np.empty(len(order), np.int32), np.empty(len(order), F32)
    spread_tn = np.empty((len(row_t), len(SPREAD)), F32)
    per_copy_rs = F32(2) / normal_rs.take(cohort, axis=1).clip(1).astype(F32)
    for low, high in zip(*stretches(changes(row_t // counts.chunk_rows)), strict=True):
        counts_ts, logs_ts = counts.read(row_t[low:high]), logs.read(row_t[low:high])
        part = slice(*np.searchsorted(place, [low, high]))
        at = (place[part] - low) * counts.shape[1] + sample_j[order[part]]
        count_j[order[part]], log_j[order[part]] = counts_ts.take(at), logs_ts.take(at)
        ratio_ts = np.exp(logs_ts.take(cohort, axis=1).astype(F32) * -LOG_STEP)
        ratio_ts *= counts_ts.take(cohort, axis=1).astype(F32)
        ratio_ts *= per_copy_rs.take(region_t[row_t[low:high]], axis=0)
        spread_tn[low:high] = _spread(ratio_ts)
    copies_j = normal_rs[region_t[row_j], sample_j].astype(F32)
    return Cells(count_j, np.exp(log_j * LOG_STEP) * copies_j / F32(2), row_t, spread_tn)


def _spread(ratio_ts: np.ndarray) -> np.ndarray:
    """Without the masked cells, which are negative and so sort first. NaN where there are only those."""
    last = ratio_ts.shape[1] - 1
    if last < 0:
        return np.full((len(ratio_ts), len(SPREAD)), np.nan)
    ratio_ts.sort(axis=1)
    spread_tn = ratio_ts[:, np.rint(SPREAD * last).astype(np.int64)]
    if len(gappy := np.flatnonzero(ratio_ts[:, 0] < 0)):
        masked_t1 = (ratio_ts[gappy] < 0).sum(axis=1, keepdims=True)
        rank_tn = np.rint(masked_t1 + SPREAD * (last - masked_t1)).astype(np.int64).clip(0, last)
        spread_tn[gappy] = np.where(masked_t1 > last, np.nan, ratio_ts[gappy[:, None], rank_tn])
    return spread_tn
