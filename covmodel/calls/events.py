"""A cohort's events by row and column number: the segments, and the events of whole chromosomes."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.segments import PHRED, Segments


@dataclass(frozen=True)
class Events(Columns):
    """One row for each event. Most fields become the columns of calls.tsv with their names."""

    sample: np.ndarray  # its column of the cohort
    first: np.ndarray  # its first row of the cohort
    stop: np.ndarray  # the row after its last
    ploidy: np.ndarray
    cn: np.ndarray
    targets: np.ndarray
    quality: np.ndarray
    cn_quality: np.ndarray
    start_quality: np.ndarray
    end_quality: np.ndarray
    ratio: np.ndarray
    fraction: np.ndarray
    # These three need small variants.
    allele_support: np.ndarray | None = None
    het_sites: np.ndarray | None = None
    is_contradicted: np.ndarray | None = None

    @property
    def is_loss(self) -> np.ndarray:
        """Whether each event is a deletion."""
        return self.cn < self.ploidy


def list_events(segments: Segments, fit: FinishedFit) -> Events:
    """Return all events, by sample and then in genome order."""
    return in_order([_focal_events(segments, fit), _broad_events(fit)])


def in_order(parts: list[Events]) -> Events:
    """Return the events of all parts, by sample and then in genome order."""
    events = Events.join(parts)
    return events[np.lexsort((events.stop, events.first, events.sample))]


def _focal_events(segments: Segments, fit: FinishedFit) -> Events:
    normal_ploidy = fit.shared.normal_ploidy_rs[fit.survey.region_t[segments.first], segments.sample]
    return Events(
        sample=segments.sample,
        first=segments.first,
        stop=segments.stop,
        ploidy=segments.ploidy,
        cn=segments.cn,
        targets=segments.targets,
        quality=segments.quality,
        cn_quality=np.where(segments.fraction < 1, np.nan, segments.cn_quality),
        start_quality=segments.start_quality,
        end_quality=segments.end_quality,
        ratio=segments.count / (segments.expected * normal_ploidy / 2),
        fraction=segments.fraction,
    )


def _broad_events(fit: FinishedFit) -> Events:
    broad = fit.shared.broad
    usable = np.flatnonzero(fit.problem.usable_t)
    low = np.searchsorted(usable, broad.first)
    high = np.searchsorted(usable, broad.stop)
    ploidy = fit.shared.normal_ploidy_rs[fit.survey.region_t[broad.first], broad.sample].astype(np.int64)
    # A mosaic is read as the fewest whole copies that can give its depth, in part of the sample's DNA.
    change = broad.copies - ploidy
    whole_change = np.sign(change) * np.ceil(np.abs(change))

    # An aneuploidy's copy number is weighed against the next nearest one. Depth cannot tell a mosaic's at all.
    quality = PHRED * np.logaddexp(0, broad.log_odds)
    measured_change = (broad.ratio - 1) * ploidy
    cn_quality = quality * (1 - 2 * np.abs(measured_change - whole_change)).clip(0) / measured_change**2
    unknown = np.full(len(change), np.nan)
    return Events(
        sample=broad.sample,
        first=usable[low],
        stop=usable[high - 1] + 1,
        ploidy=ploidy,
        cn=(ploidy + whole_change).astype(np.int64),
        targets=high - low,
        quality=quality,
        cn_quality=np.where(broad.is_mosaic, np.nan, cn_quality),
        start_quality=unknown,
        end_quality=unknown,
        ratio=broad.ratio,
        fraction=change / whole_change,
    )
