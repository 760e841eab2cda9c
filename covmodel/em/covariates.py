"""What is known of the targets before any fit, and biases their counts in a way that differs between samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.core.arrays import F32

TARGETS_PER_COVARIATE = 25  # by judgement: a sample's weights must stay far fewer than its targets
MIN_SPREAD = 0.01  # a covariate that varies less than this is a constant, and the read depth has that already
MAX_DEVIATE = 3  # in standard deviations, so that a few extreme targets do not set a sample's weights
READ_LENGTH = 100  # reads reach past a target's ends, so its count grows with its length plus about this many bases


@dataclass(frozen=True)
class Covariates:
    """The covariates of each target. The first is a constant, whose weight is a sample's log read depth."""

    names: tuple[str, ...]
    values_tb: np.ndarray


def choose_covariates(targets: pd.DataFrame, level_t: np.ndarray, usable_t: np.ndarray) -> Covariates:
    """Return a constant, a cubic in GC, and the logs of mean count and length, as far as the targets bear them."""

    def standardized(values_t: np.ndarray) -> np.ndarray:
        known = values_t[usable_t & np.isfinite(values_t)]
        if len(known) < 2 or known.std() < MIN_SPREAD:
            return np.zeros(len(values_t))
        return np.nan_to_num((values_t - known.mean()) / known.std()).clip(-MAX_DEVIATE, MAX_DEVIATE)

    gc_t = standardized(targets["gc"].to_numpy(np.float64))
    length_t = (targets["end"] - targets["start"]).to_numpy(np.float64)
    columns = {f"gc{power}": standardized(gc_t**power) for power in (1, 2, 3)}
    columns["level"] = standardized(np.log(level_t + 1))
    columns["length"] = standardized(np.log(length_t + READ_LENGTH))
    varying = [name for name, values_t in columns.items() if values_t.any()]
    names = varying[: usable_t.sum() // TARGETS_PER_COVARIATE]
    values_tb = np.column_stack([np.ones(len(targets)), *(columns[name] for name in names)])
    return Covariates(names=("depth", *names), values_tb=values_tb.astype(F32))
