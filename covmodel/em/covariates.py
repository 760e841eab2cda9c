"""What is known of the targets before any fit, and biases their counts in a way that differs between samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.core.arrays import F32

# By judgement: a sample's weights must stay far fewer than its targets.
TARGETS_PER_COVARIATE = 25
# By judgement: a covariate that varies less than this is a constant, and the read depth has that already.
MIN_COVARIATE_SD = 0.01
# In standard deviations. By judgement: a few extreme targets must not set a sample's weights.
MAX_COVARIATE = 3
# Reads reach past a target's ends, so its count grows with its length plus that of a typical short read.
READ_LENGTH = 100
# A common deletion lowers its targets' mean count too. Where the middle half of the targets differ by less than this in
# their log mean count, as in a genome, it would give them the bias of the most extreme targets. By judgement.
MIN_LEVEL_RANGE = 0.4


@dataclass(frozen=True)
class Covariates:
    """The covariates of each target. The first is a constant, whose weight is a sample's log read depth."""

    names: tuple[str, ...]
    values_tb: np.ndarray


def choose_covariates(targets: pd.DataFrame, level_t: np.ndarray, usable_t: np.ndarray) -> Covariates:
    """Return a constant, a cubic in GC, and the logs of mean count and length.

    A covariate that is unknown or constant is left out. Few targets get only the first few of the others.
    """
    gc_t = _standardized(targets["gc"].to_numpy(np.float64), usable_t)
    length_t = (targets["end"] - targets["start"]).to_numpy(np.float64)
    columns = {f"gc{power}": _standardized(gc_t**power, usable_t) for power in (1, 2, 3)}
    log_level_t = np.log(level_t + 1)
    if usable_t.any() and np.ptp(np.quantile(log_level_t[usable_t], [0.25, 0.75])) > MIN_LEVEL_RANGE:
        columns["level"] = level_covariate(level_t, usable_t)
    columns["length"] = _standardized(np.log(length_t + READ_LENGTH), usable_t)

    varying = [name for name, values_t in columns.items() if values_t.any()]
    names = varying[: usable_t.sum() // TARGETS_PER_COVARIATE]
    chosen = [columns[name] for name in names]
    values_tb = np.column_stack([np.ones(len(targets)), *chosen])
    return Covariates(names=("depth", *names), values_tb=values_tb.astype(F32))


def level_covariate(level_t: np.ndarray, usable_t: np.ndarray) -> np.ndarray:
    """Return the covariate of the targets' mean counts."""
    return _standardized(np.log(level_t + 1), usable_t)


def _standardized(values_t: np.ndarray, usable_t: np.ndarray) -> np.ndarray:
    """Return clipped deviates from the usable targets' mean. An unknown value gives 0, and so does a constant."""
    known = values_t[usable_t & np.isfinite(values_t)]
    if len(known) < 2 or known.std() < MIN_COVARIATE_SD:
        return np.zeros(len(values_t))
    deviate_t = np.nan_to_num((values_t - known.mean()) / known.std())
    return deviate_t.clip(-MAX_COVARIATE, MAX_COVARIATE)
