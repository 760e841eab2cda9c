"""Groups the calls of all batches into sites, so that a later batch changes no earlier site.

The batches take turns in the order in which they were called. A PASS call joins the site that it matches best among
those of earlier batches. The batch's other PASS calls found new sites, as they would in one run. A call matches a site
if they overlap reciprocally by half, counted in the targets of the call's kit and also in those of the site's.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.calls.grouping import NO_SITE, group_calls
from covmodel.core.arrays import Columns, changes, spans, stretches
from covmodel.data.findings import PASS
from covmodel.data.model.site_counts import MIN_RECIPROCAL_OVERLAP
from covmodel.genome.intervals import CONTIG_SHIFT
from covmodel.genome.target_index import TargetIndex


@dataclass(frozen=True)
class _Places(Columns):
    """Some calls on the one axis of `covmodel.genome.intervals`. A site is the call that founded it."""

    call: np.ndarray  # its row of the table
    start: np.ndarray
    end: np.ndarray
    is_loss: np.ndarray
    kit: np.ndarray


def find_sites(
    calls: pd.DataFrame, batch_n: np.ndarray, kit_n: np.ndarray, index: TargetIndex, has_kt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each call's site or NO_SITE, and the call that founded each site. Sites are numbered in genome order.

    The calls must be in the order of their batches.
    """
    middle_t = (index.start_t + index.end_t) // 2
    middles_k = [np.sort(middle_t[has_t]) for has_t in has_kt]
    origin_n = index.origins(calls)
    places = _Places(
        call=np.arange(len(calls)),
        start=origin_n + calls["start"].to_numpy(),
        end=origin_n + calls["end"].to_numpy(),
        is_loss=(calls["type"] == "DEL").to_numpy(),
        kit=kit_n,
    )
    passes_n = (calls["filter"] == PASS).to_numpy()
    batches = [slice(low, high) for low, high in zip(*stretches(changes(batch_n)), strict=True)]

    founder_n = np.full(len(calls), NO_SITE)
    sites = places[:0]
    for batch in batches:
        own = places[batch][passes_n[batch]]
        founder_n[own.call] = _best_sites(own, sites, middles_k)
        new = own[founder_n[own.call] == NO_SITE]
        first, stop = _rows(middles_k[kit_n[batch.start]], new)
        site, founders = group_calls(first, stop, new.is_loss, np.ones(len(first), bool))
        founder_n[new.call] = new.call[founders][site]
        sites = _Places.join([sites, new[founders]])
        sites = sites[np.argsort(sites.start, kind="stable")]
    # A filtered call founds no site, and so may join one of a later batch.
    for batch in batches:
        own = places[batch][~passes_n[batch]]
        founder_n[own.call] = _best_sites(own, sites, middles_k)

    founder_j = sites.call[np.lexsort((sites.is_loss, sites.end, sites.start))]
    site_of_call = np.full(len(calls) + 1, NO_SITE)  # NO_SITE picks the last
    site_of_call[founder_j] = np.arange(len(founder_j))
    return site_of_call[founder_n], founder_j


def _rows(middle_t: np.ndarray, places: _Places) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of a kit's sorted middles that each place holds."""
    first = np.searchsorted(middle_t, places.start - (places.end <= places.start))  # a target may have no length
    return first, np.searchsorted(middle_t, places.end, side="right")


def _best_sites(calls: _Places, sites: _Places, middles_k: list[np.ndarray]) -> np.ndarray:
    """Return the founder of the site that each of one batch's calls matches best, or NO_SITE. The older wins a tie."""
    if not len(calls.call):
        return np.zeros(0, np.int64)
    # A common CNV has many calls of one place.
    order = np.lexsort((calls.is_loss, calls.end, calls.start))
    is_new = changes(calls.start[order], calls.end[order], calls.is_loss[order])
    distinct = calls[order[is_new]]

    # A site that starts more than a call's length before it cannot have half of its targets in the call.
    middle_t = middles_k[calls.kit[0]]
    first, stop = _rows(middle_t, distinct)
    earliest = np.r_[0, middle_t][(2 * first - stop).clip(0)].clip(distinct.start >> CONTIG_SHIFT << CONTIG_SHIFT)
    low = np.searchsorted(sites.start, earliest)
    high = np.searchsorted(sites.start, distinct.end + 1, side="right")
    place_i = np.repeat(np.arange(len(low)), high - low)
    site_i = spans(low, high)
    is_near_i = (sites.is_loss[site_i] == distinct.is_loss[place_i]) & (
        sites.end[site_i] + 1 >= distinct.start[place_i]
    )
    place_i = place_i[is_near_i]
    near = sites[site_i[is_near_i]]

    share_i = _shared(middle_t, distinct[place_i], near)
    for kit in np.setdiff1d(near.kit, calls.kit[:1]):
        own = np.flatnonzero(near.kit == kit)
        share_i[own] = np.minimum(share_i[own], _shared(middles_k[kit], distinct[place_i[own]], near[own]))
    ranked = np.lexsort((near.call, -share_i, place_i))
    best = ranked[changes(place_i[ranked]) & (share_i[ranked] >= MIN_RECIPROCAL_OVERLAP)]
    founder = np.full(len(low), NO_SITE)
    founder[place_i[best]] = near.call[best]
    return founder[np.cumsum(is_new) - 1][np.argsort(order)]


def _shared(middle_t: np.ndarray, one: _Places, other: _Places) -> np.ndarray:
    """Return for pairs of places the share of the longer one's targets that lie in both."""
    first, stop = _rows(middle_t, one)
    other_first, other_stop = _rows(middle_t, other)
    n_shared = np.minimum(stop, other_stop) - np.maximum(first, other_first)
    return n_shared / np.maximum(stop - first, other_stop - other_first).clip(1)
