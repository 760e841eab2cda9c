"""The records of a VCF: one for each extent that a PASS call has, so that POS and END are every carrier's own."""

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import CONTIG_SHIFT
from covmodel.genome.target_index import TargetIndex
from covmodel.hmm.broad import window_size

CALLED_STATUSES = ("PASS", "noisy")


def contig_lengths(targets: pd.DataFrame, genome: str | None) -> dict[str, int | None]:
    """In genome order. A length is known only for the chromosomes of a known build."""
    lengths = dict(zip(CHROMOSOMES, BUILDS[genome].lengths, strict=True)) if genome else {}
    ends = targets.groupby("contig", sort=False, observed=True)["end"].max()
    known = {str(name): lengths.get(canonical_contig(str(name)), 0) for name in ends.index}
    return {name: length if length >= ends[name] else None for name, length in known.items()}


def find_records(
    calls: pd.DataFrame, sites: pd.DataFrame, targets: pd.DataFrame, lengths: dict[str, int | None]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The records in genome order, and the PASS calls in the order of their `record`.

    A record has the columns of its first call, its rows of the targets (`first`, `stop`), its range of the calls
    (`low`, `high`), the record of its site's own extent (`founder`), and what a VCF says of it.
    """
    index, calls = TargetIndex(targets), calls[calls["filter"] == "PASS"]
    site = pd.Index(sites["site"]).get_indexer(pd.Index(calls["site"]))
    # A mosaic and a call inside it may share an extent, and a record holds one call of each sample.
    repeat = calls.groupby(["sample", "site", "start", "end"], sort=False).cumcount().to_numpy()
    keys = repeat, site, calls["end"].to_numpy(), index.origins(calls) + calls["start"].to_numpy()
    order = np.lexsort(keys)
    opens = changes(*(key[order] for key in keys))
    calls, low = calls.iloc[order].assign(record=np.cumsum(opens) - 1).reset_index(drop=True), np.flatnonzero(opens)

    records, site_j = calls.iloc[low].reset_index(drop=True), site[order][low]
    start_j, end_j = records["start"].to_numpy(), records["end"].to_numpy()
    is_other = (start_j != sites["start"].to_numpy()[site_j]) | (end_j != sites["end"].to_numpy()[site_j])
    by_site = np.lexsort((is_other, site_j))
    heads = np.searchsorted(site_j[by_site], site_j)
    rank_j = np.argsort(by_site) - heads
    # Where targets are repeated, calls with one extent can differ in their rows. A site's own record has the site's.
    first_j, stop_j = (np.where(is_other, records[name], sites[name].to_numpy()[site_j]) for name in ("first", "stop"))
    # An event at a contig's first base has no base before it, and tools warn of a POS of 0.
    pos_j = np.maximum(start_j - 1, 1)
    records = records.assign(
        id=[
            f"{name}.{rank + 1}" if rank else name for name, rank in zip(records["site"].tolist(), rank_j, strict=True)
        ],
        pos=pos_j,
        quality=np.maximum.reduceat(calls["quality"].to_numpy(float), low),
        first=first_j,
        stop=stop_j,
        low=low,
        high=np.append(low[1:], len(calls))[: len(low)],
        founder=by_site[heads],
        carriers=sites["carriers"].to_numpy()[site_j],
    )
    is_mosaic = np.minimum.reduceat(calls["fraction"].to_numpy(float), low) < 1
    called_t = targets["status"].isin(CALLED_STATUSES).to_numpy()
    ranges = _breakpoint_ranges(records, index, called_t, is_mosaic * window_size(len(targets)), lengths)
    return records.assign(**ranges), calls


def _breakpoint_ranges(
    records: pd.DataFrame, index: TargetIndex, called_t: np.ndarray, slack_j: np.ndarray, lengths: dict[str, int | None]
) -> dict[str, list[str]]:
    """Out to the next targets that are not masked, or the contig's ends. `slack_j` more targets count either way."""
    origin_j, pos_j, end_j = index.origins(records), records["pos"].to_numpy(), records["end"].to_numpy()
    # Both get a target before all contigs and one after them.
    start_t = np.r_[-1, index.start_t[called_t], np.iinfo(np.int64).max]
    reach_t = np.maximum.accumulate(np.r_[-1, index.end_t[called_t], np.iinfo(np.int64).max])
    first_j = np.searchsorted(start_t, origin_j + records["start"].to_numpy())
    next_j = np.searchsorted(reach_t, origin_j + end_j, side="right")

    def place(places_t: np.ndarray, row_j: np.ndarray) -> np.ndarray:
        return places_t.take(row_j, mode="clip") - origin_j

    earliest = place(reach_t, first_j - 1 - slack_j).clip(1, pos_j)
    latest = np.maximum(place(start_t, next_j + slack_j) - 1, end_j)
    latest = np.where(latest >> CONTIG_SHIFT, [lengths[name] or -1 for name in records["contig"].tolist()], latest)
    inner_pos = np.where(slack_j, (place(start_t, first_j + slack_j) - 1).clip(pos_j, end_j), pos_j)
    inner_end = np.where(slack_j, place(reach_t, next_j - 1 - slack_j).clip(pos_j, end_j), end_j)
    before, after = np.c_[earliest, inner_pos] - pos_j[:, None], np.c_[inner_end, latest] - end_j[:, None]
    return {
        "cipos": [f"{low},{high}" for low, high in before.tolist()],
        "ciend": [f"{low},{high if high >= 0 else '.'}" for low, high in after.tolist()],
    }
