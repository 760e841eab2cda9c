"""The prior of a sample's copy number where a CNV may be common."""

from covmodel.core.arrays import Array
from covmodel.core.device import array_module


def prior_tables(loss_j: Array, gain_j: Array, rate_ic: Array) -> Array:
    """Return the priors of some kinds of target, as ploidies x copy numbers x kinds.

    Each of a sample's chromosomes carries 0, 1 or 2 copies, with the chances loss, 1 - loss - gain and gain. Their
    sum has Hardy-Weinberg proportions, to which the rate of a rare event is added. Axis i lists the ploidies from 0.
    """
    n_ploidies, n_states = rate_ic.shape
    normal_j = 1 - loss_j - gain_j
    table_icj = array_module(loss_j).zeros((n_ploidies, n_states, len(loss_j)), loss_j.dtype)
    table_icj[0, 0] = 1
    for ploidy in range(1, n_ploidies):
        # Each ploidy is the one before it with one more chromosome. The last state stands for all beyond it too.
        before_cj = table_icj[ploidy - 1]
        table_cj = table_icj[ploidy]
        table_cj += before_cj * loss_j
        table_cj[1:] += before_cj[:-1] * normal_j
        table_cj[2:] += before_cj[:-2] * gain_j
        table_cj[-1] += before_cj[-1] * (1 - loss_j) + before_cj[-2] * gain_j
    table_icj += rate_ic[:, :, None]
    return table_icj / table_icj.sum(axis=1, keepdims=True)
