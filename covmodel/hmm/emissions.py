"""The HMM's emissions: how well each copy number explains a cell's count.

The negative binomial deviance measures the misfit. It is then given the tails of Student's t with `tail` degrees of
freedom, so that one odd count cannot outweigh any prior:

    mean = expected * (leak + (1 - leak) * copies / 2)
    deviance / 2 = count * log(count / mean)
                   + (count + 1 / dispersion) * log((1 + dispersion * mean) / (1 + dispersion * count))
    log likelihood = -(tail + 1) / 2 * log(1 + deviance / tail)
"""

from dataclasses import dataclass
from typing import Any

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, log, scalar

# 0 to 5 copies, where the last means "at least". The kernels of this module write all six out, so that they vectorize.
N_STATES = 6
# By judgement: a count that is over four times its expectation says no more about the copy number.
MAX_RATIO = F32(4)
# By judgement: counting noise is negligible above this many reads, and float32's rounding would not be.
MAX_EXPECTED = F32(1e5)
# By judgement: far below the log of any prior, and far above underflow in float32.
MIN_LOG_LIKELIHOOD = F32(-50)
# By judgement: the share of reads that are mismapped varies, so zero copies fit any ratio between these two.
MIN_STRAY_RATIO = F32(0.001)
MAX_STRAY_RATIO = F32(0.03)
STRAYS_PER_LEAK = F32(1.25)  # by judgement: a leak varies between samples too, and raises the upper ratio by this much


@dataclass(frozen=True)
class Evidence(Columns):
    """Counts, and what the model predicts for them without having seen them."""

    counts_ts: Array  # negative where masked
    expected_ts: Array  # at two copies
    dispersion_ts: Array
    leak_t: Array  # the share of the depth at two copies that does not respond to the copy number

    def cells(self, target_n: Array, sample_n: Array) -> "CellEvidence":
        """Return the evidence of single cells."""
        return CellEvidence(
            count_n=self.counts_ts[target_n, sample_n],
            expected_n=self.expected_ts[target_n, sample_n],
            dispersion_n=self.dispersion_ts[target_n, sample_n],
            leak_n=self.leak_t[target_n],
        )

    def likelihoods(self, tail_s: Array) -> Array:
        """Return the likelihoods relative to each cell's best, as copy numbers x targets x samples."""
        xp = array_module(self.counts_ts)
        n_targets, n_samples = self.counts_ts.shape
        cells = CellEvidence(
            count_n=self.counts_ts.ravel(),
            expected_n=self.expected_ts.ravel(),
            dispersion_n=self.dispersion_ts.ravel(),
            leak_n=xp.repeat(self.leak_t, n_samples),
        )
        likelihood_cn, _ = cells.likelihoods(xp.tile(xp.asarray(tail_s), n_targets))
        return likelihood_cn.reshape(N_STATES, n_targets, n_samples)


@dataclass(frozen=True)
class CellEvidence(Columns):
    """The same as `Evidence`, for a list of cells."""

    count_n: Array
    expected_n: Array
    dispersion_n: Array
    leak_n: Array

    def log_likelihoods(self, tail_n: Array) -> Array:
        """Return the log likelihoods as cells x copy numbers."""
        xp = array_module(self.count_n)
        logs_cn = xp.empty((N_STATES, len(self.count_n)), F32)
        _fill_cell_logs(self.count_n, self.expected_n, self.dispersion_n, self.leak_n, xp.asarray(tail_n), logs_cn)
        return logs_cn.T

    def likelihoods(self, tail_n: Array) -> tuple[Array, Array]:
        """Return the likelihoods, as copy numbers x cells and relative to each cell's best, and that one's log."""
        xp = array_module(self.count_n)
        logs_cn = self.log_likelihoods(tail_n).T
        best_n = logs_cn.max(axis=0)
        logs_cn -= best_n
        xp.maximum(logs_cn, MIN_LOG_LIKELIHOOD, out=logs_cn)
        return xp.exp(logs_cn, out=logs_cn), best_n


@scalar
def cell_logs(count: Any, expected: Any, dispersion: Any, leak: Any, tail: Any) -> Any:
    """Return one cell's log likelihood for each copy number."""
    shrink = min(F32(1), MAX_EXPECTED / expected)
    power = F32(-0.5) * (tail + F32(1)) if count >= 0 else F32(0)
    diploid_mean = expected * shrink
    reads = min(max(F32(count), F32(0)) * shrink, MAX_RATIO * diploid_mean)

    # These terms are the same for every copy number.
    diploid_term = reads * log(max(reads, F32(1e-3) * diploid_mean) / diploid_mean)
    trials = reads + F32(1) / dispersion
    damping = F32(1) / (F32(1) + dispersion * reads)
    excess = dispersion * diploid_mean
    per_degree = F32(2) / tail
    terms = (reads, diploid_term, trials, damping, excess, per_degree)

    stray_ratio = min(max(reads / diploid_mean, MIN_STRAY_RATIO), MAX_STRAY_RATIO + STRAYS_PER_LEAK * leak)
    per_copy = (F32(1) - leak) * F32(0.5)
    return (
        power * _misfit(terms, stray_ratio),
        power * _misfit(terms, F32(1) - per_copy),
        power * _misfit(terms, F32(1)),
        power * _misfit(terms, F32(1) + per_copy),
        power * _misfit(terms, F32(1) + F32(2) * per_copy),
        power * _misfit(terms, F32(1) + F32(3) * per_copy),
    )


@scalar
def _misfit(terms: Any, ratio: Any) -> Any:
    """Return log(1 + deviance / tail) for a mean that is `ratio` times the one at two copies."""
    reads, diploid_term, trials, damping, excess, per_degree = terms
    half_deviance = diploid_term - reads * log(ratio) + trials * log((F32(1) + excess * ratio) * damping)
    return log(F32(1) + max(half_deviance, F32(0)) * per_degree)


@Kernel
def _fill_cell_logs(
    count_n: Array, expected_n: Array, dispersion_n: Array, leak_n: Array, tail_n: Array, logs_cn: Array
) -> None:
    """Fill `logs_cn` with the log likelihoods."""
    for n in lanes(count_n.shape[0]):
        logs_c = cell_logs(count_n[n], expected_n[n], dispersion_n[n], leak_n[n], tail_n[n])
        logs_cn[0, n] = logs_c[0]
        logs_cn[1, n] = logs_c[1]
        logs_cn[2, n] = logs_c[2]
        logs_cn[3, n] = logs_c[3]
        logs_cn[4, n] = logs_c[4]
        logs_cn[5, n] = logs_c[5]
