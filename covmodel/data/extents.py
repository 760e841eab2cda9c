"""The targets of each call and site, as a result folder keeps them: beside the evidence, which has the same rows.

Users sort and filter the tables, so a row is found again by what it says, and not by where it stands.
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = ["first", "stop"]
CALLS_NAME = "call_rows.parquet"
SITES_NAME = "site_rows.parquet"
UNMASKED_STATUSES = ("PASS", "noisy")


def call_keys(calls: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that tell each call from the others."""
    column = pd.Index(samples["sample"]).get_indexer(pd.Index(calls["sample"]))
    return calls[["contig", "start", "end", "cn", "targets"]].assign(column=column)


def site_keys(sites: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that tell each site from the others."""
    return sites[["site", "contig", "start", "end"]]


def write_rows(path: Path, keys: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Write each row of a table's `keys` with its `first` and `stop`."""
    _numbered(keys).join(rows).to_parquet(path, index=False)


def read_rows(path: Path, keys: pd.DataFrame) -> pd.DataFrame:
    """Return `first` and `stop` for each row of a table's `keys`."""
    keys = _numbered(keys)
    rows = keys.merge(pd.read_parquet(path), how="left", on=list(keys.columns))[ROWS]
    if rows["first"].isna().any():
        raise ValueError("calls.tsv, sites.tsv or samples.tsv no longer fits the evidence, as if it had been edited")
    return rows.astype(np.int64).set_axis(keys.index)


def _numbered(keys: pd.DataFrame) -> pd.DataFrame:
    """Number the rows that are equal, as calls on a repeated target can be."""
    return keys.assign(repeat=keys.groupby(list(keys.columns), sort=False, observed=True).cumcount())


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
        raise ValueError("calls.tsv or sites.tsv no longer fits targets.tsv, as if it had been edited")
    return rows.astype(np.int64).set_axis(events.index)
