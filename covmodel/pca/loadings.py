"""The first bias, loadings and noise of each target, by robust projection on the factors."""

import numpy as np

from covmodel.arrays import F32, Array
from covmodel.blocks.device import array_module, to_host
from covmodel.em.params import MAX_NOISE, TargetParams
from covmodel.stats import MAD_TO_SD, row_quantile

DROPOUT_LOG_RATIO = F32(np.log(50))
ROUNDS = 3
CLIP = 2.5
MIN_START_NOISE = 1e-3


def take_dropouts(residual_ts: Array) -> tuple[np.ndarray, np.ndarray]:
    """Mask the cells that plainly have no copy, and give their places. They may be most of a target's samples."""
    xp = array_module(residual_ts)
    dropped_ts = residual_ts < row_quantile(residual_ts, 0.9)[:, None] - DROPOUT_LOG_RATIO
    residual_ts[dropped_ts] = np.nan
    target, sample = np.divmod(to_host(xp.flatnonzero(dropped_ts)), residual_ts.shape[1])
    return target, sample


def project_targets(residual_ts: Array, design_sp: np.ndarray, share_k: np.ndarray) -> TargetParams:
    """`residual_ts` is log counts less the covariates' part, NaN where masked, for the samples that teach.

    Each round projects what is left, clipped, so that a CNV barely counts and a batch's large shift soon does.
    """
    xp = array_module(residual_ts)
    projector_sp = xp.asarray(np.linalg.pinv(design_sp, rcond=1e-4).T.astype(F32))
    design_ps = xp.asarray(design_sp.T.astype(F32))
    masked_ts = xp.isnan(residual_ts)
    coefficient_tp = xp.zeros((len(residual_ts), len(design_ps)), F32)
    coefficient_tp[:, 0] = row_quantile(residual_ts)
    for _ in range(ROUNDS):
        left_ts = residual_ts - coefficient_tp @ design_ps
        spread_t = MAD_TO_SD * row_quantile(xp.abs(left_ts))
        limit_t = CLIP * spread_t[:, None]
        left_ts[masked_ts] = 0
        coefficient_tp += xp.minimum(xp.maximum(left_ts, -limit_t), limit_t) @ projector_sp
    coefficient_tp[:, 1:] *= xp.asarray(np.sqrt(share_k).astype(F32))
    variance_t = spread_t**2 * F32(len(design_sp) / max(len(design_sp) - len(design_ps), 1))
    return TargetParams(coefficient_tp, (variance_t - xp.exp(-coefficient_tp[:, 0])).clip(MIN_START_NOISE, MAX_NOISE))
