"""The first bias, loadings and noise of each target, by robust projection on the factors.

`residual_ts` is the training samples' log counts, less the covariates' part, with NaN where masked.
"""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.em.params import MAX_NOISE, TargetParams

# By judgement: a cell with under a fiftieth of the reads of its target's deep samples has no copy.
DROPOUT_LOG_RATIO = F32(np.log(50))
# By judgement: this quantile stands for the deep samples, even where most samples have no copy.
DEEP_QUANTILE = 0.9
# By judgement: each round clips at this many standard deviations, as EM does later.
PROJECTION_CLIP = F32(2.5)
# By judgement: a target is done once a round moves its cells by under this share of their spread.
SETTLED_STEP = F32(0.25)
# By judgement: bounds the time that a target which never settles can take.
MAX_PROJECTION_ROUNDS = 20
# By judgement: 3% of variation. A start that is too sure of a target would take its noise for CNVs.
MIN_START_NOISE = 1e-3


def take_dropouts(residual_ts: Array) -> tuple[Array, Array]:
    """Mask, in place, the cells that plainly have no copy. Return their targets and their samples."""
    xp = array_module(residual_ts)
    # Only a target with a cell that far under its greatest can have a dropout, and few targets do.
    loose_limit_t = row_quantile(residual_ts, 1) - DROPOUT_LOG_RATIO
    doubted = xp.flatnonzero((residual_ts < loose_limit_t[:, None]).any(axis=1))

    doubted_ns = residual_ts[doubted]
    limit_n = row_quantile(doubted_ns, DEEP_QUANTILE) - DROPOUT_LOG_RATIO
    place, sample = xp.nonzero(doubted_ns < limit_n[:, None])
    target = doubted[place]
    residual_ts[target, sample] = np.nan
    return target, sample


class Projection:
    """Projects targets on the training samples' design matrix, on the device that holds the array `like`.

    `share_k` is each factor's share of signal, from `covmodel.pca.factors.principal_factors`.
    """

    def __init__(self, design_sp: np.ndarray, share_k: np.ndarray, like: Array) -> None:
        xp = array_module(like)
        gram_pp = design_sp.T.astype(np.float64) @ design_sp
        projector_sp = design_sp @ np.linalg.pinv(gram_pp, rcond=1e-8, hermitian=True)
        self.projector_sp = xp.asarray(projector_sp.astype(F32))
        self.design_ps = xp.asarray(design_sp.T.astype(F32))
        self.shrinkage_p = xp.asarray(np.sqrt(np.r_[1, share_k]).astype(F32))

    def __call__(self, residual_ts: Array) -> TargetParams:
        """Return the targets' first parameters.

        The loadings are shrunk as in probabilistic PCA. The noise is what counting does not explain of the spread
        that is left, once that is corrected for the P coefficients that were fitted to S samples:

            loading_tk = sqrt(share_k) * projection_tk
            noise_t = spread_t^2 * S / (S - P) - exp(-bias_t)
        """
        xp = array_module(residual_ts)
        n_samples, n_coefficients = self.projector_sp.shape
        coefficient_tp, spread_t = self._robust_fit(residual_ts)
        correction = F32(n_samples / max(n_samples - n_coefficients, 1))
        noise_t = spread_t**2 * correction - xp.exp(-coefficient_tp[:, 0])
        return TargetParams(
            coefficient_tp=coefficient_tp * self.shrinkage_p, noise_t=noise_t.clip(MIN_START_NOISE, MAX_NOISE)
        )

    def _robust_fit(self, residual_ts: Array) -> tuple[Array, Array]:
        """Return each target's coefficients, and the robust standard deviation of what they leave.

        Each round projects what is left, clipped, so that a CNV barely counts. The large shift of a few samples from
        one sequencing run takes many rounds, so each target has as many as it needs.
        """
        xp = array_module(residual_ts)
        n_targets = len(residual_ts)
        coefficient_tp = xp.zeros((n_targets, len(self.design_ps)), F32)
        coefficient_tp[:, 0] = row_quantile(residual_ts)
        spread_t = xp.empty(n_targets, F32)

        # Axis n lists the targets that are still moving.
        moving = xp.arange(n_targets)
        residual_ns = residual_ts
        is_masked_ns = xp.isnan(residual_ts)
        for _ in range(MAX_PROJECTION_ROUNDS):
            left_ns = residual_ns - coefficient_tp[moving] @ self.design_ps
            spread_n = F32(MAD_TO_SD) * row_quantile(left_ns, of_sizes=True)
            spread_t[moving] = spread_n
            _clip(left_ns, is_masked_ns, PROJECTION_CLIP * spread_n)
            step_np = left_ns @ self.projector_sp
            coefficient_tp[moving] += step_np

            # The factors are white, so this is the mean square of the step in the cells.
            mean_square_n = (step_np**2).sum(axis=1)
            unsettled = xp.flatnonzero(mean_square_n > (SETTLED_STEP * spread_n) ** 2)
            if not len(unsettled):
                break
            if len(unsettled) < len(moving):
                moving = moving[unsettled]
                residual_ns = residual_ns[unsettled]
                is_masked_ns = is_masked_ns[unsettled]
        return coefficient_tp, spread_t


@Kernel
def _clip(values_ts: Array, is_masked_ts: Array, limit_t: Array) -> None:
    """Clip each row to its limit, in place, and set its masked cells to 0."""
    for t in rows(values_ts.shape[0]):
        limit = limit_t[t]
        for s in lanes(values_ts.shape[1]):
            values_ts[t, s] = F32(0) if is_masked_ts[t, s] else min(max(values_ts[t, s], -limit), limit)
