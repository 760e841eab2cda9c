"""Groups the calls of several samples into sites. An *extent* is a call's first row, stop row and type."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core.kernels import compiled
from covmodel.data.model.site_counts import MIN_RECIPROCAL_OVERLAP
from covmodel.genome.contigs import canonical_contig
from covmodel.io.arrow_text import joined, texts
from covmodel.io.names import percent_encoded

NO_SITE = -1
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_.-]")  # a name must pass as one field in a VCF, and in PLINK's files


def site_names(sites: pd.DataFrame) -> pd.Series:
    """Return each site's name, which follows from its type and place, and then an empty one for NO_SITE."""
    contig_j, contigs = pd.factorize(sites["contig"])
    encoded = [percent_encoded(canonical_contig(name), _NOT_IN_NAME) for name in contigs]
    # A reader of a VCF would decode a percent sign, and could then split the name at a comma.
    spelt = texts([name.replace("%", "~") for name in encoded]).take(contig_j)
    names = joined(texts(sites["type"]), "_", spelt, "_", texts(sites["start"]), "_", texts(sites["end"]))
    # Where targets are repeated, two sites can have one place.
    repeat_j = sites.groupby(["type", "contig", "start", "end"], sort=False).cumcount().to_numpy()
    names = pc.if_else(repeat_j > 0, joined(names, "_", texts(repeat_j + 1)), names)
    return pa.concat_arrays([names, texts([""])]).to_pandas()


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
