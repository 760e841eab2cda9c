"""How much wider than its noise a sample's predictions must be, because its errors are alike in neighbouring targets.

The HMM takes the targets as independent. The factors make that nearly true in a large cohort. But a few samples cannot
show all their biases to each other, and what is left comes in waves of a gene or so. The HMM would explain the crests
as CNVs, the noise would be fitted to the troughs alone, and so ever more crests would become CNVs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Sized
from covmodel.core.device import array_module, to_host
from covmodel.em.cells import CLIP_DEVIATIONS, Linearized

# Measured: the samples of large cohorts have about this correlation, and their short calls hold without any widening.
USUAL_CORRELATION = 0.035
# Tuned on real cohorts of 3 to 18 samples: this much more correlation doubles a cell's variance.
DOUBLING_CORRELATION = 0.18
# By judgement: a sample with many long CNVs seems all waves at first, and the HMM must still be able to find them.
MAX_WIDENING = 3.0
# Just inside the clip. A cell beyond it is left out, or CNVs that are not yet found would pass for waves.
MAX_DEVIATE = F32(0.99) * CLIP_DEVIATIONS


@dataclass(frozen=True)
class NeighbourSums(Sized):
    """Sums over some adjacent targets of each sample's deviates, score / sqrt(weight), which are not clipped.

    Those of two stretches can be added, from left to right. The sum then has the pair of targets between them too.
    """

    product_s: np.ndarray  # of each deviate and the one before it, where the two targets are linked
    deviate_s: np.ndarray
    square_s: np.ndarray
    saturation_s: np.ndarray  # see covmodel.em.cells
    cells_s: np.ndarray  # the number of those deviates
    first_s: np.ndarray  # the deviates of the first target, or 0 if it is not linked to the one before it
    last_s: np.ndarray

    @classmethod
    def of(cls, around: Linearized, linked_t: np.ndarray) -> Self:
        """Sum some cells. `linked_t` tells which targets share a locus with the one before them.

        Targets that do not train the samples count too, since the highest waves make their targets suspect.
        """
        xp = array_module(around.weight_ts)
        deviate_ts = around.score_ts / xp.sqrt(around.weight_ts + F32(1e-12))
        is_counted_ts = (xp.abs(deviate_ts) < MAX_DEVIATE) & (around.weight_ts > 0)
        deviate_ts *= is_counted_ts
        link_t = xp.asarray(linked_t.astype(F32))
        return cls(
            product_s=to_host(link_t[1:] @ (deviate_ts[1:] * deviate_ts[:-1])).astype(np.float64),
            deviate_s=to_host(deviate_ts.sum(axis=0)).astype(np.float64),
            square_s=to_host((deviate_ts**2).sum(axis=0)).astype(np.float64),
            saturation_s=to_host((around.saturation_ts * is_counted_ts).sum(axis=0)).astype(np.float64),
            cells_s=to_host(is_counted_ts.sum(axis=0)),
            first_s=to_host(deviate_ts[0] * link_t[0]),
            last_s=to_host(deviate_ts[-1].copy()),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            product_s=self.product_s + self.last_s * other.first_s + other.product_s,
            deviate_s=self.deviate_s + other.deviate_s,
            square_s=self.square_s + other.square_s,
            saturation_s=self.saturation_s + other.saturation_s,
            cells_s=self.cells_s + other.cells_s,
            first_s=self.first_s,
            last_s=other.last_s,
        )


def update_widening(sums: NeighbourSums) -> np.ndarray:
    """Return the factor by which each sample's predicted dispersion is widened.

    Larger waves are longer too, so the variance grows with the square of the correlation. Two standard errors are
    allowed for chance. Counting noise has no waves, so the dispersion alone takes the growth of a typical cell:

        excess = correlation of neighbours - USUAL_CORRELATION - 2 / sqrt(cells)
        widening = min(1 + (max(excess, 0) / DOUBLING_CORRELATION)^2 / mean saturation, MAX_WIDENING)
    """
    # Many CNVs pull their sample's depth, which shifts all its other deviates alike.
    shift_s = sums.deviate_s**2 / (sums.cells_s + 1)
    correlation_s = (sums.product_s - shift_s) / (sums.square_s - shift_s + 1)
    excess_s = (correlation_s - USUAL_CORRELATION - 2 / np.sqrt(sums.cells_s + 1)).clip(0)
    mean_saturation_s = (sums.saturation_s + 1) / (sums.cells_s + 1)
    widening_s = 1 + (excess_s / DOUBLING_CORRELATION) ** 2 / mean_saturation_s
    return np.minimum(widening_s, MAX_WIDENING).astype(F32)
