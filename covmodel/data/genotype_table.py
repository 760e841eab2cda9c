"""The table of every sample's copy number over some intervals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covmodel.data.columns import GENOTYPES
from covmodel.data.findings import Findings
from covmodel.data.genotypes import NO_CALL, Genotypes
from covmodel.data.interval_genotypes import Intervals, genotype_intervals
from covmodel.data.no_calls import Reason

PART_ROWS = 100_000  # of the table at a time, which bounds the memory
# Why a copy number is empty. The reasons of no-calls keep their numbers, and `Reason.NONE` has no word.
REASON_WORDS = ["", *(reason.word for reason in list(Reason)[1:]), "failed_sample", "no_data", "low_quality"]


def genotype_tables(findings: Findings, intervals: pd.DataFrame | None, columns: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield the table in parts, for the samples in `columns`. Without intervals, it is of the sites."""
    if intervals is None:
        intervals = findings.sites[["site", "contig", "start", "end"]]
        placed = Intervals.of_events(findings.site_events)
    else:
        placed = Intervals.of_user(findings, intervals)
    region_j = findings.copy_ratios.region_t.take(placed.first_j, mode="clip")
    ploidy_rs = findings.evidence.baseline("ploidy_rs")[:, columns]
    normal_rs = findings.copy_ratios.normal_rs[:, columns]
    names = findings.samples["sample"].iloc[columns]
    part_intervals = max(1, PART_ROWS // max(1, len(columns)))

    for group, found in genotype_intervals(findings, placed, columns, totals=True):
        for low in range(0, max(1, len(found.no_call_js)), part_intervals):
            part = slice(low, low + part_intervals)
            regions = region_j[group][part]
            genotypes = found.genotypes[part]
            yield _table(
                intervals.iloc[group].iloc[part],
                names,
                genotypes,
                ploidy_js=ploidy_rs[regions],
                normal_js=normal_rs[regions],
                reason_js=_why_empty(genotypes, found.no_call_js[part], findings.failed_s[columns]),
            )


def _why_empty(found: Genotypes, no_call_js: np.ndarray, failed_s: np.ndarray) -> np.ndarray:
    """Return each genotype's position in `REASON_WORDS`. A later line takes precedence over an earlier one."""
    _, _, targets_js = found.totals_jns.transpose(1, 0, 2)
    # Only a depth that fits no copy number has a quality of 0. Even without any evidence it would be 0.8.
    reason_js = np.where(found.quality_js > 0, REASON_WORDS.index("low_quality"), Reason.NO_WHOLE_COPIES)
    reason_js[targets_js == 0] = REASON_WORDS.index("no_data")
    reason_js = np.where(no_call_js == Reason.NONE, reason_js, no_call_js)
    reason_js[:, failed_s] = REASON_WORDS.index("failed_sample")
    reason_js[found.cn_js != NO_CALL] = Reason.NONE
    return reason_js


def _table(
    intervals: pd.DataFrame,
    names: pd.Series,
    found: Genotypes,
    *,
    ploidy_js: np.ndarray,
    normal_js: np.ndarray,
    reason_js: np.ndarray,
) -> pd.DataFrame:
    interval, sample = np.indices(found.cn_js.shape).reshape(2, -1)
    count_js, expected_js, targets_js = found.totals_jns.astype(np.float64).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio_js = count_js / (expected_js * normal_js / 2)
    # However well the depth fits a copy number, nothing is sure in a no-call.
    quality_js = np.where(np.isin(reason_js, list(Reason)[1:]), 0, found.quality_js)
    places = intervals.iloc[interval]
    genotypes = GENOTYPES.build(
        contig=places["contig"].array,
        start=places["start"].array,
        end=places["end"].array,
        sample=names.array.take(sample),
        cn=pd.arrays.IntegerArray(found.cn_js.ravel().astype(np.int64), mask=found.cn_js.ravel() == NO_CALL),
        ploidy=ploidy_js.ravel(),
        quality=quality_js.ravel().astype(np.float64).round(1),
        ratio=ratio_js.ravel().round(3),
        targets=targets_js.ravel().astype(np.int32),
        reason=pd.Series(REASON_WORDS).array.take(reason_js.ravel()),
    )
    # The intervals' other columns, such as their names, stay in the table.
    return places.assign(**{name: genotypes[name].array for name in genotypes.columns})
