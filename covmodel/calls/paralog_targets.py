"""Turns the copy numbers of paralogues into what any other target has: events, no-calls and evidence.

All that reads the evidence, such as a genotype, a plot or inheritance, then needs to know nothing of paralogues. Axis
n lists a group's targets.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.pool import Pool
from covmodel.blocks.store import MISSING
from covmodel.calls.blind_spots import write_power
from covmodel.calls.events import Events
from covmodel.calls.paralogs import TypedGroup
from covmodel.core.arrays import F32, Columns, changes, stretches
from covmodel.data.evidence import NO_COPY, EvidenceStore
from covmodel.data.no_calls import EVERY_SAMPLE, NoCalls, Reason
from covmodel.paralogs.typing import Typed

SURE_PERCENT = 95  # derived: the reads rule out a loss at odds of 20 to 1, or the power is 0


@dataclass(frozen=True)
class _Cells(Columns):
    """The evidence of some targets."""

    row_n: np.ndarray
    counts_ns: np.ndarray
    expected_ns: np.ndarray
    dispersion_ns: np.ndarray
    percent_ns: np.ndarray


def paralog_events(each: TypedGroup, typed: Typed, failed_s: np.ndarray) -> Events:
    """Return an event for each stretch of adjacent targets at which a member has one known and abnormal copy number."""
    row_n, part_n, member_n = each.rows
    cn_sn = typed.cn_sjm[:, part_n, member_n]
    ploidy_sn = each.observed.ploidy_sm[:, member_n]
    sample, n = np.nonzero((cn_sn != ploidy_sn) & _is_known_sn(each, typed) & ~failed_s[:, None])
    low, high = stretches(changes(sample, row_n[n] - np.arange(len(n)), member_n[n], cn_sn[sample, n]))
    cell = (sample, part_n[n], member_n[n])
    quality = typed.quality_sjm[cell].astype(np.float64)
    ploidy = ploidy_sn[sample, n][low]
    return Events(
        sample=sample[low],
        first=row_n[n[low]],
        stop=row_n[n[high - 1]] + 1,
        ploidy=ploidy,
        cn=cn_sn[sample, n][low].astype(np.int64),
        targets=high - low,
        quality=np.maximum.reduceat(typed.abnormal_sjm[cell], low, dtype=np.float64),
        cn_quality=np.minimum.reduceat(quality, low),
        start_quality=quality[low],
        end_quality=quality[high - 1],
        ratio=np.add.reduceat(typed.copies_sjm[cell], low, dtype=np.float64) / (high - low) / ploidy.clip(1),
        fraction=np.ones(len(low)),
    )


def paralog_no_calls(each: TypedGroup, typed: Typed, failed_s: np.ndarray) -> NoCalls:
    """Return the stretches of a group's targets at which a sample's copy number is not known."""
    row_n = each.rows.row
    is_unknown_sn = ~_is_known_sn(each, typed) & (each.observed.ploidy_sm[:, each.rows.member] > 0)
    is_unknown_for_all_n = is_unknown_sn[~failed_s].all(axis=0)
    sample, n = np.nonzero(
        np.vstack([is_unknown_for_all_n, is_unknown_sn & ~is_unknown_for_all_n & ~failed_s[:, None]])
    )
    low, high = stretches(changes(sample, row_n[n] - np.arange(len(n)), each.rows.member[n]))
    return NoCalls.of(
        Reason.SIMILAR_GENE, sample=sample[low] + EVERY_SAMPLE, first=row_n[n[low]], stop=row_n[n[high - 1]] + 1
    )


def write_paralog_evidence(pool: Pool, store: EvidenceStore, groups: list[TypedGroup]) -> None:
    """Give the typed targets, which the fit has masked, the reads that are their own gene's, and their power."""
    parts = [_cells_of(each, each.typed) for each in groups if each.typed]
    if parts:
        cells = _Cells.join(parts)
        chunk_n = cells.row_n // store.array("counts").chunk_rows
        pool.gather(
            [pool.submit(_rewrite_chunk, store, chunk, cells[chunk_n == chunk]) for chunk in np.unique(chunk_n)]
        )


def _is_known_sn(each: TypedGroup, typed: Typed) -> np.ndarray:
    _, part_n, member_n = each.rows
    return typed.is_known_sjm[:, part_n, member_n] & each.observed.is_counted_sj[:, part_n]


def _cells_of(each: TypedGroup, typed: Typed) -> _Cells:
    row_n, part_n, member_n = each.rows
    # The targets of one member in one part share its evidence, which must not count again for each.
    _, place_n, n_sharing_i = np.unique(np.c_[part_n, member_n], axis=0, return_inverse=True, return_counts=True)
    n_sharing_n1 = n_sharing_i[place_n.ravel(), None]
    expected_ns = (typed.expected_sj[:, part_n].T / n_sharing_n1).clip(1)
    copies_ns = typed.copies_sjm[:, part_n, member_n].T
    has_copy_ns = each.observed.ploidy_sm[:, member_n].T > 0
    is_masked_ns = np.isnan(copies_ns) | ~has_copy_ns
    return _Cells(
        row_n=row_n,
        counts_ns=np.where(is_masked_ns, MISSING, np.rint(expected_ns * np.nan_to_num(copies_ns) / 2)).astype(np.int32),
        expected_ns=expected_ns.astype(F32),
        dispersion_ns=(typed.variance_sjm[:, part_n, member_n].T * n_sharing_n1).astype(F32),
        percent_ns=np.where(has_copy_ns, SURE_PERCENT * typed.rules_out_loss_sjm[:, part_n, member_n].T, NO_COPY),
    )


def _rewrite_chunk(store: EvidenceStore, chunk: int, cells: _Cells) -> None:
    power = store.array("power")
    rows = np.arange(chunk * power.chunk_rows, min((chunk + 1) * power.chunk_rows, power.shape[0]))
    own = cells.row_n - rows[0]
    evidence = store.read(rows)
    percent_ts = power.read(rows)
    evidence.counts_ts[own] = cells.counts_ns
    evidence.expected_ts[own] = cells.expected_ns
    evidence.dispersion_ts[own] = cells.dispersion_ns
    percent_ts[own] = cells.percent_ns
    store.write(int(rows[0]), evidence)
    write_power(store, int(rows[0]), percent_ts)
