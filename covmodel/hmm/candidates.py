"""The few cells of a block that may lie in a CNV, with all that the HMM knows of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.core.device import to_host
from covmodel.hmm.emissions import N_STATES, Evidence
from covmodel.hmm.forward_backward import DecodedCells
from covmodel.hmm.transitions import Chain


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
    before_nc: np.ndarray  # see `DecodedCells`
    likelihood_nc: np.ndarray
    after_nc: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, evidence: Evidence, chain: Chain, decoded: DecodedCells, tail_s: np.ndarray) -> Self:
        """Describe the cells that decoding has picked in a block, whose targets are these rows of the cohort."""
        chosen = evidence.cells(decoded.target, decoded.sample)
        decoded = decoded.apply(to_host)
        target = decoded.target
        sample = decoded.sample
        kind = chain.kind_t[target]
        return cls(
            row=rows[target],
            sample=sample.astype(np.int32),
            may_differ=decoded.may_differ,
            ploidy=chain.ploidy_js[kind, sample].astype(np.int8),
            count=to_host(chosen.count_n),
            expected=to_host(chosen.expected_n),
            stay=chain.stay_t[target],
            prior_nc=np.log(chain.prior_jcs[kind, :, sample]),
            before_nc=np.log(decoded.before_nc),
            likelihood_nc=to_host(chosen.log_likelihoods(tail_s[sample])),
            after_nc=np.log(decoded.after_nc),
        )

    def log_transitions(self) -> np.ndarray:
        """Return the log chances of the transitions into each cell, as cells x from x to."""
        stay = self.stay[:, None, None].astype(np.float64)
        prior_nc = np.exp(self.prior_nc.astype(np.float64))
        return np.log(stay * np.eye(N_STATES) + (1 - stay) * prior_nc[:, None, :])
