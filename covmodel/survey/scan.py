"""The one pass in which a survey reads all counts of a cohort that is its own reference."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from covmodel.blocks.block import HeldBlock
from covmodel.core.arrays import Array, Columns, Sized
from covmodel.core.device import array_module, to_host
from covmodel.survey.kits import Dropouts, lacking_targets
from covmodel.survey.masks import Masks, TargetCounts, judge_targets, mask_cells, relative_depths
from covmodel.survey.reader import Reader
from covmodel.survey.samples import Totals


@dataclass(frozen=True)
class ScanPlan(Columns):
    """What is known of some targets before their counts are read."""

    rows: np.ndarray
    region_t: np.ndarray
    status_t: np.ndarray
    locus_t: np.ndarray
    nuclear_t: np.ndarray
    shows_kits_t: np.ndarray  # whether its dropouts count
    is_kept_t: np.ndarray  # whether its counts are needed again


@dataclass(frozen=True)
class ScannedTargets(Columns):
    """Each target's status and mean count in the good samples, and whether each kit lacks it."""

    status_t: np.ndarray
    level_t: np.ndarray
    lacking_tg: np.ndarray


@dataclass(frozen=True)
class Scan(Sized):
    """What the counts of some targets show. Scans add in the order of their targets, and no sum is rounded."""

    totals: Totals
    targets: ScannedTargets
    dropouts: Dropouts
    kept: HeldBlock  # on the host, and not masked

    def __add__(self, other: Self) -> Self:
        return type(self)(
            totals=self.totals + other.totals,
            targets=ScannedTargets.join([self.targets, other.targets]),
            dropouts=Dropouts.join([self.dropouts, other.dropouts]),
            kept=HeldBlock.join([self.kept, other.kept]),
        )


def scan_targets(plan: ScanPlan, *, reader: Reader, masks: Masks) -> Scan:
    """Read the targets of a plan, and return what they show."""
    pieces = reader.pieces(plan.rows)
    return reduce(add, (_scan_piece(plan[piece], counts_ts, masks) for piece, counts_ts in pieces))


def _scan_piece(plan: ScanPlan, counts_ts: Array, masks: Masks) -> Scan:
    """Find the targets that each kit lacks, and then judge the targets by the cells that are left."""
    totals = Totals.of(plan.rows, counts_ts, plan.nuclear_t)
    kept = np.flatnonzero(plan.is_kept_t)
    kept_ts = to_host(counts_ts[array_module(counts_ts).asarray(kept)])

    lacking_tg = np.zeros((len(plan.rows), 0), bool)
    mask_cells(counts_ts, plan.region_t, lacking_tg, masks)
    if len(masks.kit_gs):
        lacking_tg = lacking_targets(relative_depths(counts_ts, masks), masks.kit_gs)
        mask_cells(counts_ts, plan.region_t, lacking_tg, masks)
    scale_s = masks.scale_s * masks.good_s
    summary = TargetCounts.of(counts_ts, scale_s)
    status_t, level_t = judge_targets(summary, plan.status_t, masks)
    return Scan(
        totals=totals,
        targets=ScannedTargets(status_t=status_t, level_t=level_t, lacking_tg=lacking_tg),
        dropouts=Dropouts.of(plan.rows, plan.locus_t, counts_ts, scale_s, summary, plan.shows_kits_t),
        kept=HeldBlock(rows=plan.rows[kept], counts_ts=kept_ts),
    )
