"""How well each copy number explains a cell's count."""

from dataclasses import dataclass
from typing import Any

from covmodel.blocks.block import tiles
from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, log, opaque, rows, scalar

N_STATES = 6  # 0 to 5 copies. The last means "at least".
MAX_RATIO = F32(4)  # a count further above its expectation says no more about the copy number
MAX_EXPECTED = F32(1e5)  # counting noise is negligible above this, and float32 would not be
LEAST_LOG_LIKELIHOOD = F32(-50)  # far below any prior, and far above underflow
STRAY_RATIOS = (F32(0.001), F32(0.03))  # mismapped reads vary, so zero copies fit any ratio in this range


@dataclass(frozen=True)
class Evidence(Columns):
    """Counts, and what the model predicts for them without having seen them."""

    counts_ts: Array  # negative where masked
    expected_ts: Array  # at two copies
    dispersion_ts: Array


@scalar
def _log_likelihoods(count: Any, expected: Any, dispersion: Any, tail: Any) -> Any:
    """For each copy number: the negative binomial deviance, given the tails of Student's t with `tail` degrees."""
    shrink = min(F32(1), MAX_EXPECTED / expected)
    power = F32(-0.5) * (tail + F32(1)) if count >= 0 else F32(0)
    mean = expected * shrink
    reads = min(max(F32(count), F32(0)) * shrink, MAX_RATIO * mean)
    terms = (
        reads,
        reads * log(max(reads, F32(1e-3) * mean) / mean),
        reads + F32(1) / dispersion,
        F32(1) / (F32(1) + dispersion * reads),
        dispersion * mean,
        F32(2) / tail,
    )
    return (
        power * _misfit(terms, min(max(reads / mean, STRAY_RATIOS[0]), STRAY_RATIOS[1])),
        power * _misfit(terms, F32(0.5)),
        power * _misfit(terms, F32(1)),
        power * _misfit(terms, F32(1.5)),
        power * _misfit(terms, F32(2)),
        power * _misfit(terms, F32(2.5)),
    )


@scalar
def _misfit(terms: Any, ratio: Any) -> Any:
    reads, saturated, trials, damping, excess, per_degree = terms
    half_deviance = saturated - reads * log(ratio) + trials * log((F32(1) + excess * ratio) * damping)
    return log(F32(1) + max(half_deviance, F32(0)) * per_degree)


@Kernel
def _fill_logs(counts_ts: Array, expected_ts: Array, dispersion_ts: Array, tail_s: Array, out_tcs: Array) -> None:
    for row in rows(counts_ts.shape[0]):
        t = opaque(row)
        for s in lanes(counts_ts.shape[1]):
            l0, l1, l2, l3, l4, l5 = _log_likelihoods(
                counts_ts[t, s], expected_ts[t, s], dispersion_ts[t, s], tail_s[s]
            )
            out_tcs[t, 0, s], out_tcs[t, 1, s], out_tcs[t, 2, s] = l0, l1, l2
            out_tcs[t, 3, s], out_tcs[t, 4, s], out_tcs[t, 5, s] = l3, l4, l5


@Kernel
def _exponentiate(logs_tcs: Array, best_ts: Array) -> None:
    for t in rows(logs_tcs.shape[0]):
        best = best_ts[t]
        for s in lanes(logs_tcs.shape[2]):
            low = max(max(logs_tcs[t, 0, s], logs_tcs[t, 1, s]), logs_tcs[t, 2, s])
            best[s] = max(max(max(logs_tcs[t, 3, s], logs_tcs[t, 4, s]), logs_tcs[t, 5, s]), low)
        for c in range(N_STATES):
            state = logs_tcs[t, c]
            for s in lanes(logs_tcs.shape[2]):
                state[s] = exp(max(state[s] - best[s], LEAST_LOG_LIKELIHOOD))


def log_likelihoods(evidence: Evidence, tail_s: Array) -> Array:
    """Targets x copy numbers x samples, relative to a perfect fit. A masked cell gives 0."""
    xp = array_module(evidence.counts_ts)
    logs_tcs = xp.empty((len(evidence.counts_ts), N_STATES, len(tail_s)), F32)
    _fill_logs(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, xp.asarray(tail_s), logs_tcs)
    return logs_tcs


def likelihoods(evidence: Evidence, tail_s: Array) -> tuple[Array, Array]:
    """The same relative to each cell's best copy number and not in logs, and that best log likelihood."""
    xp, (n_targets, n_samples) = array_module(evidence.counts_ts), evidence.counts_ts.shape
    logs_tcs, best_ts = xp.empty((n_targets, N_STATES, n_samples), F32), xp.empty((n_targets, n_samples), F32)
    tail_s = xp.asarray(tail_s)
    for tile in tiles(logs_tcs.reshape(n_targets, -1), least=1):
        _fill_logs(
            evidence.counts_ts[tile], evidence.expected_ts[tile], evidence.dispersion_ts[tile], tail_s, logs_tcs[tile]
        )
        _exponentiate(logs_tcs[tile], best_ts[tile])
    return logs_tcs, best_ts
