"""Groups the calls of one site across samples."""

import numpy as np

from covmodel.core.kernels import compiled
from covmodel.data.model.site_counts import MIN_RECIPROCAL_OVERLAP


def group_calls(
    first: np.ndarray, stop: np.ndarray, is_loss: np.ndarray, passes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each call's site, or -1, and for each site in genome order the call whose extent it has.

    The extent that most PASS calls share founds a site, and takes in the calls of its type that overlap it by half,
    each way. So does the next that is left, and so on.
    """
    key = (first.astype(np.int64) << 32 | stop.astype(np.int64)) << 1 | is_loss
    _, example, extent = np.unique(key, return_index=True, return_inverse=True)
    first, stop, is_loss = first[example].astype(np.int64), stop[example].astype(np.int64), is_loss[example]
    support, length = np.bincount(extent, passes, len(example)), stop - first
    founders = np.lexsort((-length, -support))[: np.count_nonzero(support)]
    founder = np.full(len(example), -1)
    _claim(founders, first, stop, is_loss, np.searchsorted(first, first - length), founder)
    used = np.unique(founder[founder >= 0])
    return np.where(founder >= 0, np.searchsorted(used, founder), -1)[extent], example[used]


@compiled
def _claim(
    founders: np.ndarray, first: np.ndarray, stop: np.ndarray, is_loss: np.ndarray, low: np.ndarray, founder: np.ndarray
) -> None:
    for i in founders:
        if founder[i] >= 0:
            continue
        for other in range(low[i], len(first)):
            if first[other] >= stop[i]:
                break
            overlap = min(stop[other], stop[i]) - max(first[other], first[i])
            longer = max(stop[other] - first[other], stop[i] - first[i])
            if founder[other] < 0 and is_loss[other] == is_loss[i] and overlap >= MIN_RECIPROCAL_OVERLAP * longer:
                founder[other] = i
