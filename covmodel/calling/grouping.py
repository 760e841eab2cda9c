"""Groups the calls of one site across samples."""

import numpy as np

MIN_OVERLAP = 0.5  # of each call's targets


def group_calls(
    first: np.ndarray, stop: np.ndarray, is_loss: np.ndarray, passes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each call's site, or -1, and for each site in genome order the call whose extent it has.

    The extent that most PASS calls share founds a site, and takes in the calls of its type that overlap it by half,
    each way. So does the next that is left, and so on.
    """
    key = (first.astype(np.int64) << 32 | stop.astype(np.int64)) << 1 | is_loss
    _, example, extent = np.unique(key, return_index=True, return_inverse=True)
    first, stop, is_loss = first[example], stop[example], is_loss[example]
    support, length = np.bincount(extent, passes, len(example)), stop - first
    founders = np.lexsort((-length, -support))[: np.count_nonzero(support)]
    low, high = np.searchsorted(first, first - length), np.searchsorted(first, stop)
    founder = np.full(len(example), -1)
    for i in founders:
        if founder[i] >= 0:
            continue
        founder[i] = i
        if high[i] - low[i] > 1:
            near = slice(low[i], high[i])
            overlap = np.minimum(stop[near], stop[i]) - np.maximum(first[near], first[i])
            matches = (overlap >= MIN_OVERLAP * np.maximum(length[near], length[i])) & (is_loss[near] == is_loss[i])
            founder[near][matches & (founder[near] < 0)] = i
    used = np.unique(founder[founder >= 0])
    return np.where(founder >= 0, np.searchsorted(used, founder), -1)[extent], example[used]
