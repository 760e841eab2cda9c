"""What the benchmarks share that call covmodel from Python, on count matrices in memory."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import read_table

from covmodel import Model, Result, Workspace, cohort_from_frame
from covmodel.simulate.events import overlapping

TARGET_COLUMNS = ["contig", "start", "end", "name", "gc"]


def sample_names(frame: pd.DataFrame) -> list[str]:
    """Return the names of the samples in a count matrix."""
    return [name for name in frame.columns if name not in TARGET_COLUMNS]


def with_gc(frame: pd.DataFrame, cohort: Path) -> pd.DataFrame:
    """Return a count matrix with the GC of a cohort's targets, if the cohort has that."""
    targets = cohort / "targets.tsv"
    if not targets.exists():
        return frame
    return frame.merge(read_table(targets)[["contig", "start", "end", "gc"]], how="left")


def result_of(frame: pd.DataFrame, names: list[str], model: Model | None = None, update: bool = False) -> Result:
    """Return the result of the named samples of a count matrix."""
    target_columns = [name for name in TARGET_COLUMNS if name in frame]
    with cohort_from_frame(frame[target_columns + names]) as cohort:
        return Workspace(cohort, model=model, update=update).call()


def are_found(truth: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    """Tell for each true event whether a PASS call of its sample and type overlaps it."""
    return truth.index.isin(overlapping(truth, calls.query("filter == 'PASS'"))["event"])
