"""The first bias, loadings and noise of each target, by robust projection on the factors."""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.em.params import MAX_NOISE, TargetParams

DROPOUT_LOG_RATIO = F32(np.log(50))
MAX_ROUNDS = 20
CLIP = 2.5
SETTLED = 0.25  # a step this small against the spread is the last
MIN_START_NOISE = 1e-3


def take_dropouts(residual_ts: Array) -> tuple[Array, Array]:
    """Mask the cells that plainly have no copy, and give their places. They may be most of a target's samples."""
    xp = array_module(residual_ts)
    wide = xp.flatnonzero((residual_ts < (row_quantile(residual_ts, 1) - DROPOUT_LOG_RATIO)[:, None]).any(axis=1))
    place, sample = xp.nonzero(residual_ts[wide] < (row_quantile(residual_ts[wide], 0.9) - DROPOUT_LOG_RATIO)[:, None])
    target = wide[place]
    residual_ts[target, sample] = np.nan
    return target, sample


@Kernel
def _clip(left_ts: Array, masked_ts: Array, limit_t: Array) -> None:
    for t in rows(left_ts.shape[0]):
        limit = limit_t[t]
        for s in lanes(left_ts.shape[1]):
            left_ts[t, s] = F32(0) if masked_ts[t, s] else min(max(left_ts[t, s], -limit), limit)


class Projection:
    """Of targets on the factors of the samples that teach."""

    def __init__(self, design_sp: np.ndarray, share_k: np.ndarray, like: Array) -> None:
        xp, gram_pp = array_module(like), design_sp.T.astype(np.float64) @ design_sp
        self.projector_sp = xp.asarray((design_sp @ np.linalg.pinv(gram_pp, rcond=1e-8, hermitian=True)).astype(F32))
        self.design_ps = xp.asarray(design_sp.T.astype(F32))
        self.shrinkage_p = xp.asarray(np.sqrt(np.r_[1, share_k]).astype(F32))

    def __call__(self, residual_ts: Array) -> TargetParams:
        """`residual_ts` is log counts less the covariates' part, NaN where masked.

        Each round projects what is left, clipped, so that a CNV barely counts. A small batch's large shift
        takes many rounds, so each target has as many as it needs.
        """
        xp, (n_samples, size) = array_module(residual_ts), self.projector_sp.shape
        coefficient_tp, spread_t = xp.zeros((len(residual_ts), size), F32), xp.empty(len(residual_ts), F32)
        coefficient_tp[:, 0] = row_quantile(residual_ts)
        moving, masked_ts = xp.arange(len(residual_ts)), xp.isnan(residual_ts)
        for _ in range(MAX_ROUNDS):
            left_ts = residual_ts - coefficient_tp[moving] @ self.design_ps
            spread_t[moving] = own_t = F32(MAD_TO_SD) * row_quantile(xp.abs(left_ts))
            _clip(left_ts, masked_ts, F32(CLIP) * own_t)
            step_tp = left_ts @ self.projector_sp
            coefficient_tp[moving] += step_tp
            # The factors are white, so this is the mean square of the step in the cells.
            kept = xp.flatnonzero((step_tp**2).sum(axis=1) > (F32(SETTLED) * own_t) ** 2)
            if not len(kept):
                break
            if len(kept) < len(moving):
                moving, residual_ts, masked_ts = moving[kept], residual_ts[kept], masked_ts[kept]
        noise_t = spread_t**2 * F32(n_samples / max(n_samples - size, 1)) - xp.exp(-coefficient_tp[:, 0])
        return TargetParams(coefficient_tp * self.shrinkage_p, noise_t.clip(MIN_START_NOISE, MAX_NOISE))
