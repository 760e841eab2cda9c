"""The few cells of a block that may lie in a CNV, with all that the HMM knows of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.hmm.emissions import N_STATES, Evidence
from covmodel.hmm.forward_backward import Chain, Decoded

# The least chance of a loss, or of a gain, at a target of a segment. By judgement: far below that of a PASS call, so
# that weak calls are listed too.
MIN_POSTERIOR = 0.02


@dataclass(frozen=True)
class Candidates(Columns):
    """Cells that may lie in a CNV, and their neighbours. Axis n lists them, and the arrays over c hold logs."""

    row: np.ndarray  # of the cohort
    sample: np.ndarray
    may_differ: np.ndarray  # False for a cell that is only a neighbour
    ploidy: np.ndarray
    count: np.ndarray  # negative where masked
    expected: np.ndarray  # at two copies
    stay: np.ndarray
    prior_nc: np.ndarray
    before_nc: np.ndarray  # see `Decoded`
    likelihood_nc: np.ndarray
    after_nc: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, evidence: Evidence, ploidy_ts: Array, chain: Chain, decoded: Decoded, tail_s: np.ndarray
    ) -> Self:
        """Pick the candidates of a decoded block, whose targets are these rows of the cohort."""
        xp = array_module(ploidy_ts)
        # The half leaves a margin, since the chances of a loss and a gain cancel in the mean.
        may_differ_ts = differ(decoded.copies_ts, ploidy_ts, MIN_POSTERIOR / 2)
        chosen_ts = may_differ_ts.copy()
        chosen_ts[1:] |= may_differ_ts[:-1]
        chosen_ts[:-1] |= may_differ_ts[1:]
        # The first and the last target may be neighbours of a candidate in another block.
        chosen_ts[0] = True
        chosen_ts[-1] = True
        t, s = xp.divmod(xp.flatnonzero(chosen_ts), chosen_ts.shape[1])

        # Decoding has overwritten the likelihoods, so they are computed again.
        chosen = evidence.cells(t, s)
        likelihood_nc = chosen.log_likelihoods(tail_s[to_host(s)])
        return cls(
            row=rows[to_host(t)],
            sample=to_host(s.astype(np.int32)),
            may_differ=to_host(may_differ_ts[t, s]),
            ploidy=to_host(ploidy_ts[t, s].astype(np.int8)),
            count=to_host(chosen.count_n),
            expected=to_host(chosen.expected_n),
            stay=to_host(chain.stay_t[t]),
            prior_nc=to_host(xp.log(chain.prior_jcs[chain.kind_t[t], :, s])),
            before_nc=to_host(xp.log(decoded.before_tcs[t, :, s])),
            likelihood_nc=to_host(likelihood_nc),
            after_nc=to_host(xp.log(decoded.after_tcs[t, :, s])),
        )

    def log_transitions(self) -> np.ndarray:
        """Return the log chances of the transitions into each cell, as cells x from x to."""
        stay = self.stay[:, None, None].astype(np.float64)
        prior_nc = np.exp(self.prior_nc.astype(np.float64))
        return np.log(stay * np.eye(N_STATES) + (1 - stay) * prior_nc[:, None, :])


def differ(copies_ts: Array, ploidy_ts: Array, limit: float) -> Array:
    """Tell which cells' copies are further than the limit from their ploidy, in one pass over them."""
    xp = array_module(copies_ts)
    differs_ts = xp.empty(copies_ts.shape, bool)
    _fill_differs(copies_ts, ploidy_ts, xp.full(1, limit, F32), differs_ts)
    return differs_ts


@Kernel
def _fill_differs(copies_ts: Array, ploidy_ts: Array, limit_1: Array, differs_ts: Array) -> None:
    limit = limit_1[0]
    for t in rows(copies_ts.shape[0]):
        for s in lanes(copies_ts.shape[1]):
            differs_ts[t, s] = abs(copies_ts[t, s] - ploidy_ts[t, s]) > limit
