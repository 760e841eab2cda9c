"""The targets of each call and site, as a result folder keeps them: beside the evidence, which has the same rows."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = ["first", "stop"]
CALLS_NAME = "call_rows.npy"
SITES_NAME = "site_rows.npy"
UNMASKED_STATUSES = ("PASS", "noisy", "paralog")


def write_rows(path: Path, table: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Write the `first` and `stop` of each row of a table."""
    np.save(path, rows.loc[table.index, ROWS].to_numpy(np.int64))


def read_rows(path: Path) -> pd.DataFrame:
    """Return what `write_rows` wrote."""
    return pd.DataFrame(np.load(path), columns=ROWS)


def recover_rows(events: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Return `first` and `stop` for the calls or sites of a folder of format 1, which did not keep them.

    Such an event starts where its first target does, and ends where its last does. Where several targets start or end
    there, its number of targets decides.
    """
    keys = ["contig", "start", "end", "targets"]
    row_t = np.arange(len(targets))
    choices = (
        events[keys]
        .drop_duplicates()
        .merge(targets[["contig", "start"]].assign(first=row_t))
        .merge(targets[["contig", "end"]].assign(stop=row_t + 1))
        .query("stop > first")
    )
    unmasked_before = np.r_[0, np.cumsum(targets["status"].isin(UNMASKED_STATUSES))]
    n_unmasked = unmasked_before[choices["stop"]] - unmasked_before[choices["first"]]
    best = choices.iloc[np.argsort(np.abs(n_unmasked - choices["targets"].to_numpy()), kind="stable")]
    rows = events[keys].merge(best.drop_duplicates(keys), how="left", on=keys)[ROWS]
    if rows["first"].isna().any():
        raise ValueError("it no longer fits targets.tsv")
    return rows.astype(np.int64).set_axis(events.index)
