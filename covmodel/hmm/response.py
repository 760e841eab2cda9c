"""How strongly an assay's depth responds to copies. Where capture saturates, three copies give 1.38 and not 1.5.

    copy ratio = 1 + response * (copies / 2 - 1)

The emissions take 1 - response as the least leak of every autosomal target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Sums
from covmodel.core.stats import MAD_TO_SD
from covmodel.hmm.emissions import CellEvidence

# All are by judgement. A cell counts if its expected copy number is this near to one or three.
MAX_UNSURE_COPIES = 0.05
MIN_CELLS = 5  # of a sample, since single targets are called only where their noise happens to add to the event
MIN_CARRIERS = 5
MIN_CARRIER_SPREAD = 0.05  # of the samples' responses, however well a few of them agree
MEDIAN_ERROR = 1.25  # derived: the standard error of a median, relative to that of a mean
# A weaker response makes waves look more like CNVs. So it is raised by two standard errors, and believed within bounds.
FULL_RESPONSE = 0.95
MIN_RESPONSE = 0.7


@dataclass(frozen=True)
class ResponseSums(Sums):
    """Sums over each sample's autosomal cells that surely have one copy or three."""

    response_s: np.ndarray
    cells_s: np.ndarray

    @classmethod
    def of(cls, cells: CellEvidence, sample_n: np.ndarray, copies_n: np.ndarray, n_samples: int) -> Self:
        """Sum some cells on the host, given their samples and their expected copy numbers."""
        change_n = copies_n - 2
        is_sure_n = (np.abs(np.abs(change_n) - 1) < MAX_UNSURE_COPIES) & (cells.count_n >= 0)
        response_n = 2 * (cells.count_n / cells.expected_n - 1) * np.sign(change_n)
        return cls(
            response_s=np.bincount(sample_n[is_sure_n], response_n[is_sure_n], n_samples).astype(np.float64),
            cells_s=np.bincount(sample_n[is_sure_n], minlength=n_samples),
        )


def fit_response(sums: ResponseSums, counted_s: np.ndarray) -> float:
    """Return the response that the counted samples' events show, or 1 if they do not plainly show a weaker one."""
    carriers = np.flatnonzero(counted_s & (sums.cells_s >= MIN_CELLS))
    if len(carriers) < MIN_CARRIERS:
        return 1.0
    response_n = sums.response_s[carriers] / sums.cells_s[carriers]
    median = np.median(response_n)
    spread = max(MAD_TO_SD * np.median(np.abs(response_n - median)), MIN_CARRIER_SPREAD)
    response = round(float(median + 2 * MEDIAN_ERROR * spread / np.sqrt(len(carriers))), 2)
    return 1.0 if response >= FULL_RESPONSE else max(response, MIN_RESPONSE)
