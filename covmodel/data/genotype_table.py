"""The table of every sample's copy number over some intervals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covmodel.data.columns import GENOTYPES
from covmodel.data.findings import Findings
from covmodel.data.genotypes import NO_CALL, Genotyper, Genotypes

PART_ROWS = 100_000  # of the table at a time, which bounds the memory


def genotype_tables(findings: Findings, intervals: pd.DataFrame | None, columns: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield the table in parts, for the samples in `columns`. Without intervals, it is of the sites."""
    if intervals is None:
        intervals = findings.sites[["site", "contig", "start", "end"]]
        first_j = findings.site_events["first"].to_numpy()
        stop_j = findings.site_events["stop"].to_numpy()
    else:
        first_j, stop_j = findings.rows_of(intervals)
    region_j = findings.copy_ratios.region_t.take(first_j, mode="clip")
    ploidy_rs = findings.evidence.baseline("ploidy_rs")[:, columns]
    normal_rs = findings.copy_ratios.normal_rs[:, columns]
    names = findings.samples["sample"].iloc[columns]
    part_intervals = max(1, PART_ROWS // max(1, len(columns)))

    genotyper = Genotyper.open(findings.evidence, findings.failed_s)
    batches = genotyper.batches(first_j, stop_j)
    inner_sums = genotyper.inner_sums([(first_j[batch], stop_j[batch]) for batch in batches], genotyper.chunk_sums)
    for batch, inner in zip(batches, inner_sums, strict=True):
        found = genotyper.genotype(first_j[batch], stop_j[batch], *inner, totals=True)
        found = found.apply(lambda values: values[..., columns])
        for low in range(0, max(1, len(found.cn_js)), part_intervals):
            part = slice(low, low + part_intervals)
            regions = region_j[batch][part]
            yield _table(intervals.iloc[batch].iloc[part], names, found[part], ploidy_rs[regions], normal_rs[regions])


def _table(
    intervals: pd.DataFrame, names: pd.Series, found: Genotypes, ploidy_js: np.ndarray, normal_js: np.ndarray
) -> pd.DataFrame:
    interval, sample = np.indices(found.cn_js.shape).reshape(2, -1)
    count_js, expected_js, targets_js = found.totals_jns.astype(np.float64).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio_js = count_js / (expected_js * normal_js / 2)
    places = intervals.iloc[interval]
    genotypes = GENOTYPES.build(
        contig=places["contig"].array,
        start=places["start"].array,
        end=places["end"].array,
        sample=names.array.take(sample),
        cn=pd.arrays.IntegerArray(found.cn_js.ravel().astype(np.int64), mask=found.cn_js.ravel() == NO_CALL),
        ploidy=ploidy_js.ravel(),
        quality=found.quality_js.ravel().astype(np.float64).round(1),
        ratio=ratio_js.ravel().round(3),
        targets=targets_js.ravel().astype(np.int32),
    )
    # The intervals' other columns, such as their names, stay in the table.
    return places.assign(**{name: genotypes[name].array for name in genotypes.columns})
