"""Factors that live in one stretch of targets. Such a factor may be a CNV that several samples share."""

import numpy as np

from covmodel.em.params import TargetParams

# By judgement: a stretch is suspect if its mean depth gives this share of what all targets say about a factor.
MAX_FACTOR_SHARE = 0.35
# By judgement: a stretch with more than this share of all targets is not local.
MAX_TARGET_SHARE = 0.25
# By judgement: the loadings of a CNV's targets vary by at most a third of their mean, which gives this evenness.
MIN_EVENNESS = 0.9
# By judgement: stretches of one length start an eighth of that length apart. Their ends are refined afterwards.
STARTS_PER_LENGTH = 8
# By judgement: a target belongs to a stretch if the factor moves it by more than a third of the stretch's level.
EDGE_DIVISOR = 3


def local_targets(params: TargetParams, trains_t: np.ndarray) -> np.ndarray:
    """Return which training targets lie in a stretch that alone sets much of a factor, and that it moves evenly.

    A target's weight is that of a typical cell, 1 / (exp(-bias) + noise). With loadings that are white under those
    weights, a stretch's mean depth tells this share of all that is known of some mix of factors:

        share = |sum(weight_t * white_tk)|^2 / sum(weight_t)

    A CNV moves all its targets alike. A local bias does not, and the factor should keep it. With `along_t` for the
    loadings on that mix, the evenness is 1 for a CNV:

        evenness = sum(weight_t * along_t)^2 / (sum(weight_t * along_t^2) * sum(weight_t))
    """
    weight_t = trains_t / (np.exp(-params.coefficient_tp[:, 0]) + params.noise_t).astype(np.float64)
    loading_tk = params.coefficient_tp[:, 1:].astype(np.float64)
    local_t = np.zeros(len(weight_t), bool)
    if not loading_tk.size or not weight_t.any():
        return local_t

    white_tk = _whitened(loading_tk, weight_t)
    judged_t = np.zeros(len(weight_t), bool)
    for rough in _weighty_stretches(white_tk, weight_t):
        if judged_t[rough].any():
            continue
        stretch, along_t = _refined(rough, white_tk, weight_t)
        own_t = weight_t[stretch]
        evenness = (own_t @ along_t) ** 2 / (own_t @ along_t**2 * own_t.sum())
        if evenness > MIN_EVENNESS and not judged_t[stretch].any():
            local_t[stretch] = True
        judged_t[stretch] = True
    return local_t & trains_t


def _whitened(loading_tk: np.ndarray, weight_t: np.ndarray) -> np.ndarray:
    """Return the loadings in the basis where a sample's factors have unit posterior precision."""
    centred_tk = loading_tk - weight_t @ loading_tk / weight_t.sum()  # what all targets share is read depth
    information_kk = (centred_tk.T * weight_t) @ centred_tk + np.eye(centred_tk.shape[1])
    return centred_tk @ np.linalg.cholesky(np.linalg.inv(information_kk))


def _weighty_stretches(white_tk: np.ndarray, weight_t: np.ndarray) -> list[slice]:
    """Return the stretches of 1, 2, 4 and more targets with over MAX_FACTOR_SHARE, the greatest share first."""
    loading_upto_tk = np.pad(np.cumsum(white_tk * weight_t[:, None], axis=0), ((1, 0), (0, 0)))
    weight_upto_t = np.r_[0, np.cumsum(weight_t)]
    found = []
    length = 1
    while length <= MAX_TARGET_SHARE * len(weight_t):
        first_j = np.arange(0, len(weight_t) - length + 1, max(1, length // STARTS_PER_LENGTH))
        stop_j = first_j + length
        loading_jk = loading_upto_tk[stop_j] - loading_upto_tk[first_j]
        weight_j = weight_upto_t[stop_j] - weight_upto_t[first_j]
        share_j = np.einsum("jk,jk->j", loading_jk, loading_jk) / (weight_j + 1e-6)
        for j in np.flatnonzero(share_j > MAX_FACTOR_SHARE):
            found.append((-share_j[j], int(first_j[j]), int(stop_j[j])))
        length *= 2
    return [slice(first, stop) for _, first, stop in sorted(found)]


def _refined(rough: slice, white_tk: np.ndarray, weight_t: np.ndarray) -> tuple[slice, np.ndarray]:
    """Return a stretch with its best ends, and its targets' loadings on the mix of factors that it sets."""
    length = rough.stop - rough.start
    near = slice(max(rough.start - length, 0), rough.stop + length)
    mix_k = weight_t[rough] @ white_tk[rough]
    along_t = white_tk[near] @ mix_k
    level = np.average(along_t[rough.start - near.start : rough.stop - near.start], weights=weight_t[rough])
    first, stop = _greatest_sum(weight_t[near] * (along_t - level / EDGE_DIVISOR))
    return slice(near.start + first, near.start + stop), along_t[first:stop]


def _greatest_sum(score_t: np.ndarray) -> tuple[int, int]:
    """Return the first and the stop of the stretch whose scores have the greatest sum."""
    upto = np.r_[0, np.cumsum(score_t)]
    stop = int(np.argmax(upto - np.minimum.accumulate(upto)))
    first = int(np.argmin(upto[: stop + 1]))
    return first, stop
