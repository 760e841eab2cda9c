"""Groups the calls of several samples into sites. An *extent* is a call's first row, stop row and type."""

import numpy as np

from covmodel.core.kernels import compiled
from covmodel.data.model.site_counts import MIN_RECIPROCAL_OVERLAP

NO_SITE = -1


def group_calls(
    first: np.ndarray, stop: np.ndarray, is_loss: np.ndarray, passes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each call's site, and for each site a call that has its extent. Sites are numbered in genome order.

    Calls of one type form a site if their targets overlap reciprocally by half. The extent with the most PASS calls
    founds the first site, and the longest wins a tie. The commonest that is left founds the next, and so on. A filtered
    call founds no site, and gets `NO_SITE` if it matches none.
    """
    # One number for each extent, which sorts by first row, then stop row, then type.
    key = (first.astype(np.int64) << 33) | (stop.astype(np.int64) << 1) | is_loss
    _, example_j, extent_of_call = np.unique(key, return_index=True, return_inverse=True)
    first_j = first[example_j].astype(np.int64)
    stop_j = stop[example_j].astype(np.int64)
    length_j = stop_j - first_j
    passing_calls_j = np.bincount(extent_of_call, passes, len(example_j))
    candidates = np.lexsort((-length_j, -passing_calls_j))[: np.count_nonzero(passing_calls_j)]

    # An extent that starts more than a founder's length before it cannot have half of its targets in the founder.
    earliest_j = np.searchsorted(first_j, first_j - length_j)
    founder_j = np.full(len(example_j), NO_SITE)
    _assign_founders(candidates, first_j, stop_j, is_loss[example_j], earliest_j, founder_j)

    has_site_j = founder_j != NO_SITE
    founders = np.unique(founder_j[has_site_j])
    site_j = np.where(has_site_j, np.searchsorted(founders, founder_j), NO_SITE)
    return site_j[extent_of_call], example_j[founders]


@compiled
def _assign_founders(
    candidates: np.ndarray,
    first_j: np.ndarray,
    stop_j: np.ndarray,
    is_loss_j: np.ndarray,
    earliest_j: np.ndarray,
    founder_j: np.ndarray,
) -> None:
    """Let each candidate that has no site found one, and write it into `founder_j` for the free extents that match."""
    for founder in candidates:
        if founder_j[founder] != NO_SITE:
            continue
        for j in range(earliest_j[founder], len(first_j)):
            if first_j[j] >= stop_j[founder]:
                break
            if founder_j[j] != NO_SITE or is_loss_j[j] != is_loss_j[founder]:
                continue
            shared_rows = min(stop_j[j], stop_j[founder]) - max(first_j[j], first_j[founder])
            longer = max(stop_j[j] - first_j[j], stop_j[founder] - first_j[founder])
            if shared_rows >= MIN_RECIPROCAL_OVERLAP * longer:
                founder_j[j] = founder
