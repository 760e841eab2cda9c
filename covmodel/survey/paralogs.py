"""Chooses the groups of paralogues that a cohort can be typed in, and gathers their reads.

The targets of such a group are masked in the fit, whose plain depth would mislead there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.data.paralog_reads import NOT_COUNTED, ParalogReads
from covmodel.genome.paralogs import BUILT_IN, Group, PartRows, without_overlaps
from covmodel.genome.regions import Coordinates

# All of these are by judgement.
MAX_LENGTH_GAP = 0.2  # the share by which a member's targets may be longer or shorter than their part
MAX_UNEVENNESS = 0.12  # between the log reads of members, in the median part whose sequence is the same in all
MIN_READS = 10  # of a member in such a part, in the mean sample
MIN_DEPTH_SHARE = 0.3  # of such parts, beside those with a difference. With less, their reads were filtered out.


@dataclass(frozen=True)
class GroupReads:
    """One group in a cohort. The arrays are those of `covmodel.paralogs.observed`."""

    group: Group
    reads_sjm: np.ndarray
    votes_sjm: np.ndarray
    is_of_targets: bool  # whether the reads are those of the table of counts, and not the group's own

    @property
    def is_typed(self) -> bool:
        """Whether any sample has reads to be typed by."""
        return bool((self.reads_sjm != NOT_COUNTED).any())


def find_paralogs(cohort: Cohort, model: Model | None, genome: str | None) -> list[GroupReads]:
    """Return the groups that the cohort's counts bring, those of a model, and the built-in one if it is targeted.

    Without a known build, that one is sought in each. Targets that pair up on both its genes cannot do so by chance.
    """
    cohort = cohort.widened()
    places = Coordinates(cohort.targets)
    names = cohort.samples["sample"].tolist()
    records = {record.group: record for record in cohort.provenance.paralogs}
    saved = model.paralogs if model else ()
    genome = genome or cohort.genome or (model.genome if model else None)
    targeted = [group.on_targets(places) for build, group in BUILT_IN.items() if genome in (None, build)]
    built_in = [group for group in targeted if group and (genome or _paired(group, places))]

    found = []
    for group in without_overlaps([*records, *(each.group for each in saved), *built_in]):
        sums_s2jm = records.get(group, ParalogReads(group=group, sums_by_sample={})).sums_s2jm(names)
        own = GroupReads(group=group, reads_sjm=sums_s2jm[:, 0], votes_sjm=sums_s2jm[:, 1], is_of_targets=False)
        paired = None if own.is_typed else _paired(group, places)
        if paired:
            reads_sjm = _reads_of_targets(cohort, paired, paired.rows_in(places))
            was_typed = any(each.group == paired and each.is_of_targets for each in saved)
            if (was_typed and reads_sjm.any()) or _has_all_reads(paired, reads_sjm):
                votes_sjm = np.full(reads_sjm.shape, NOT_COUNTED)
                own = GroupReads(group=paired, reads_sjm=reads_sjm, votes_sjm=votes_sjm, is_of_targets=True)
        found.append(own)
    return found


def typed_targets(groups: Sequence[GroupReads], places: Coordinates) -> np.ndarray:
    """Tell which targets lie in a group that is typed."""
    is_typed_t = np.zeros(len(places.contig_t), bool)
    for each in groups:
        is_typed_t[each.group.rows_in(places).row] |= each.is_typed
    return is_typed_t


def _paired(group: Group, places: Coordinates) -> Group | None:
    """Return the group with only the parts that all members have the same targets on, or None if that is too little."""
    rows = group.rows_in(places)
    targeted_jm = np.zeros(group.start_jm.shape)
    np.add.at(targeted_jm, (rows.part, rows.member), places.end_t[rows.row] - places.start_t[rows.row] + 1)
    share_jm = targeted_jm / (group.end_jm - group.start_jm + 1)
    is_even_j = (share_jm.min(axis=1) >= (1 - MAX_LENGTH_GAP) * share_jm.max(axis=1)) & share_jm.all(axis=1)
    return group.with_parts(np.flatnonzero(is_even_j & (share_jm.min(axis=1) >= 1 - MAX_LENGTH_GAP)))


def _reads_of_targets(cohort: Cohort, group: Group, rows: PartRows) -> np.ndarray:
    """Return the sum of each member's targets in each part, or NOT_COUNTED where one has no count."""
    counts_ns = cohort.store.read(rows.row)
    reads_jms = np.zeros((*group.start_jm.shape, counts_ns.shape[1]), np.int64)
    lacks_count_jms = np.zeros(reads_jms.shape, bool)
    np.add.at(reads_jms, (rows.part, rows.member), counts_ns)
    np.logical_or.at(lacks_count_jms, (rows.part, rows.member), counts_ns < 0)
    return np.where(lacks_count_jms, NOT_COUNTED, reads_jms).transpose(2, 0, 1)


def _has_all_reads(group: Group, reads_sjm: np.ndarray) -> bool:
    """Tell whether counts include the reads of any mapping quality, which fall evenly where members are the same.

    A filter leaves each member some unknown share of its reads, and their ratio then says nothing of copies.
    """
    mean_jm = (reads_sjm * (reads_sjm >= 0).all(axis=2, keepdims=True)).mean(axis=0)
    depth_j = mean_jm.sum(axis=1) / (group.end_jm - group.start_jm + 1)[:, 0]
    differs_j = group.has_difference_j
    is_same_j = ~differs_j if group.is_smn or not differs_j.all() else differs_j
    if not is_same_j.any() or np.median(mean_jm[is_same_j].min(axis=1)) < MIN_READS:
        return False
    is_even = np.median(np.ptp(np.log(mean_jm[is_same_j] + 0.5), axis=1)) <= MAX_UNEVENNESS
    least_depth = MIN_DEPTH_SHARE * np.median(depth_j[differs_j]) if differs_j.any() else 0
    return bool(is_even and np.median(depth_j[is_same_j]) >= least_depth)
