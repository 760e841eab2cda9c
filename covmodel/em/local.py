"""Factors that live in one run of targets. Such a factor may be a CNV that several samples share."""

import numpy as np

from covmodel.em.params import TargetParams

MAX_SHARE = 0.35  # of what all targets say about some mix of factors
MAX_RUN_SHARE = 0.25  # of all targets
MIN_EVENNESS = 0.9


def local_targets(params: TargetParams, trains_t: np.ndarray) -> np.ndarray:
    """The teaching targets in runs whose mean depth alone sets much of a factor, and which that factor moves alike."""
    weight_t = trains_t / (np.exp(-params.coefficient_tp[:, 0]) + params.noise_t).astype(np.float64)
    loading_tk = params.coefficient_tp[:, 1:].astype(np.float64)
    local_t, judged_t = np.zeros(len(weight_t), bool), np.zeros(len(weight_t), bool)
    if not loading_tk.size or not weight_t.any():
        return local_t
    loading_tk -= weight_t @ loading_tk / weight_t.sum()  # what all targets share is read depth
    information_kk = (loading_tk.T * weight_t) @ loading_tk + np.eye(loading_tk.shape[1])
    white_tk = loading_tk @ np.linalg.cholesky(np.linalg.inv(information_kk))
    for first, stop in _weighty_runs(white_tk, weight_t):
        if judged_t[first:stop].any():
            continue
        low, high = max(2 * first - stop, 0), 2 * stop - first
        along_t = white_tk[low:high] @ (weight_t[first:stop] @ white_tk[first:stop])
        level = np.average(along_t[first - low : stop - low], weights=weight_t[first:stop])
        first, stop = _best_run(weight_t[low:high] * (along_t - level / 3))
        along_t, run = along_t[first:stop], slice(low + first, low + stop)
        # A CNV moves all its targets alike. A local bias does not, and the factor should keep it.
        evenness = (weight_t[run] @ along_t) ** 2 / (weight_t[run] @ along_t**2 * weight_t[run].sum())
        local_t[run] |= evenness > MIN_EVENNESS and not judged_t[run].any()
        judged_t[run] = True
    return local_t & trains_t


def _weighty_runs(white_tk: np.ndarray, weight_t: np.ndarray) -> list[tuple[int, int]]:
    """Runs of 1, 2, 4 and more targets that hold over MAX_SHARE of a factor, the greatest share first."""
    upto_tk = np.pad(np.cumsum(white_tk * weight_t[:, None], axis=0), ((1, 0), (0, 0)))
    upto_t = np.r_[0, np.cumsum(weight_t)]
    found, length = [], 1
    while length <= MAX_RUN_SHARE * len(weight_t):
        starts = np.arange(0, len(weight_t) - length + 1, max(1, length // 8))
        run_jk = upto_tk[starts + length] - upto_tk[starts]
        share_j = np.einsum("jk,jk->j", run_jk, run_jk) / (upto_t[starts + length] - upto_t[starts] + 1e-6)
        found += [(-share_j[j], int(starts[j]), int(starts[j]) + length) for j in np.flatnonzero(share_j > MAX_SHARE)]
        length *= 2
    return [(first, stop) for _, first, stop in sorted(found)]


def _best_run(score_t: np.ndarray) -> tuple[int, int]:
    """The run with the greatest sum."""
    upto = np.r_[0, np.cumsum(score_t)]
    stop = int(np.argmax(upto - np.minimum.accumulate(upto)))
    return int(np.argmin(upto[: stop + 1])), stop
