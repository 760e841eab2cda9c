"""The records of a VCF. Each extent of a PASS call has its own, so that POS and END are true for every carrier."""

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes, stretches
from covmodel.data.findings import PASS
from covmodel.genome.target_index import TargetIndex
from covmodel.io.arrow_text import positions
from covmodel.vcf.breakpoints import breakpoint_bounds


def find_records(calls: pd.DataFrame, sites: pd.DataFrame, targets: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the records in genome order, and the PASS calls sorted by a new column, `record`.

    The calls and sites must have their `first` and `stop` rows of the targets. A record has the columns of its first
    call, and these:

    - `pos`, `quality` and `carriers`, as the VCF shows them.
    - `site_row` and `rank`: its site's position in `sites`, and its own among that site's records, founder first.
    - The four bounds that `breakpoint_bounds` gives.
    - `low` and `high`: the range of the sorted calls that it holds.
    - `founder`: the record that has the extent of its site.
    """
    index = TargetIndex(targets)
    calls = calls[calls["filter"] == PASS]
    calls = calls.assign(site_row=positions(calls["site"], sites["site"]), listed_at=np.arange(len(calls)))
    calls = _sort_into_records(calls, index)
    low_j, high_j = stretches(changes(calls["record"].to_numpy()))
    records = calls.iloc[low_j].reset_index(drop=True)
    site_j = records["site_row"].to_numpy()

    def of_site(column: str) -> np.ndarray:
        return sites[column].to_numpy()[site_j]

    start_j = records["start"].to_numpy()
    has_site_extent_j = (start_j == of_site("start")) & (records["end"].to_numpy() == of_site("end"))
    founder_j, rank_j = _rank_within_sites(site_j, has_site_extent_j, records["listed_at"].to_numpy())
    records = records.assign(
        rank=rank_j,
        # POS is the base before the event. At a contig's first base there is none, and tools warn of a POS of 0.
        pos=np.maximum(start_j - 1, 1),
        quality=np.maximum.reduceat(calls["quality"].to_numpy(float), low_j),
        # Where targets are repeated, calls of one extent can differ in their rows. The site's rows then decide.
        first=np.where(has_site_extent_j, of_site("first"), records["first"]),
        stop=np.where(has_site_extent_j, of_site("stop"), records["stop"]),
        low=low_j,
        high=high_j,
        founder=founder_j,
        carriers=of_site("carriers"),
    )
    is_mosaic_j = np.minimum.reduceat(calls["fraction"].to_numpy(float), low_j) < 1
    return records.assign(**breakpoint_bounds(records, is_mosaic_j, targets, index)), calls


def _sort_into_records(calls: pd.DataFrame, index: TargetIndex) -> pd.DataFrame:
    """Return the calls in genome order, each with the number of its `record`."""
    # A mosaic and a call inside it may share an extent, but a record can hold only one call of each sample.
    repeat_n = calls.groupby(["sample", "site_row", "start", "end"], sort=False).cumcount().to_numpy()
    start_n = index.origins(calls) + calls["start"].to_numpy()
    keys = [start_n, calls["end"].to_numpy(), calls["site_row"].to_numpy(), repeat_n]
    order = np.lexsort(keys[::-1])
    opens_record_n = changes(*(key[order] for key in keys))
    return calls.iloc[order].assign(record=np.cumsum(opens_record_n) - 1).reset_index(drop=True)


def _rank_within_sites(
    site_j: np.ndarray, has_site_extent_j: np.ndarray, first_call_j: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's founder, and its rank among the records of its site. The founder's rank is 0.

    The others rank by their first calls, so that a later batch changes no record's ID.
    """
    by_site = np.lexsort((first_call_j, ~has_site_extent_j, site_j))
    site_opening_j = np.searchsorted(site_j[by_site], site_j)
    return by_site[site_opening_j], np.argsort(by_site) - site_opening_j
