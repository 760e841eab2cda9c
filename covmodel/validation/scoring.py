"""The tables of a validation, which compare calls with events or with other calls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covmodel.data.findings import PASS
from covmodel.genome.contigs import canonical_contig, contig_among
from covmodel.result import Result
from covmodel.simulate.events import overlapping

CALL_COLUMNS = ["sample", "contig", "start", "end", "type", "cn", "quality", "genes"]
SIZE_CLASSES = {"1": 1, "2": 2, "3 to 4": 4, "5 to 10": 10}  # each with the most targets that its events have
Z_95 = 1.96  # 95% of a normal distribution lies within this many standard deviations


def passing_calls(result: Result) -> pd.DataFrame:
    """Return the PASS calls, with the columns that a validation shows."""
    return result.calls.loc[result.calls["filter"] == PASS, CALL_COLUMNS].reset_index(drop=True)


def are_found(events: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    """Tell for each event whether a call of its sample and type overlaps it."""
    return events.index.isin(overlapping(events, calls)["event"])


def spelt_like(events: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Return the events with their contigs spelt as the targets spell them, such as with or without `chr`."""
    spellings = {canonical_contig(name): name for name in targets["contig"].unique()}
    contigs = [spellings.get(contig_among(str(name), spellings), str(name)) for name in events["contig"]]
    return events.assign(contig=contigs)


def sample_table(result: Result, is_used_s: np.ndarray, known: pd.DataFrame | None) -> pd.DataFrame:
    """Return samples.tsv, which counts each sample's PASS calls that are not known events."""
    others = passing_calls(result)
    if known is not None:
        others = others.drop(index=overlapping(known, others)["call"].unique())
    n_others = others["sample"].value_counts().reindex(result.samples["sample"], fill_value=0)
    described = result.samples[["sample", "status", "depth", "noise", "learned"]]
    return described.assign(used=is_used_s, other_calls=n_others.to_numpy())


def sensitivity_table(planted: pd.DataFrame, known: pd.DataFrame | None) -> pd.DataFrame:
    """Return sensitivity.tsv: the share of events that were found, overall, by size, by gene, and of those known."""
    size = pd.cut(planted["targets"], [0, *SIZE_CLASSES.values()], labels=list(SIZE_CLASSES))
    in_genes = planted[planted["gene"] != ""]
    found_columns = [name for name in ("found", "found_before") if name in planted]
    parts = [
        _count_found(planted.assign(group=""), found_columns, by="all"),
        _count_found(planted.assign(group=size), found_columns, by="targets"),
        _count_found(in_genes.assign(group=in_genes["gene"]), found_columns, by="gene"),
    ]
    if known is not None:
        parts.append(_count_found(known.assign(group=""), found_columns, by="known"))
    table = pd.concat(parts, ignore_index=True)
    share = table["found"] / table["events"]
    low, high = wilson_interval(share, table["events"])
    return table.assign(sensitivity=share.round(3), low=low.round(3), high=high.round(3))


def _count_found(events: pd.DataFrame, found_columns: list[str], by: str) -> pd.DataFrame:
    """Return how many events of each type and group there are, and how many were found."""
    grouped = events.groupby(["type", "group"], observed=True)
    counts = grouped[found_columns].sum().assign(events=grouped.size(), by=by)
    counts = counts.reset_index().astype({"group": str})
    return counts[["by", "group", "type", "events", *found_columns]]


def wilson_interval(share: pd.Series, n_trials: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the lower and upper ends of Wilson's 95% score interval for shares of independent trials."""
    shrinkage = 1 + Z_95**2 / n_trials
    middle = (share + Z_95**2 / (2 * n_trials)) / shrinkage
    variance = share * (1 - share) / n_trials + (Z_95 / n_trials / 2) ** 2
    half_width = Z_95 * np.sqrt(variance) / shrinkage
    low = (middle - half_width).abs()  # for a share of 0, rounding may leave it just below 0
    return low, middle + half_width


def replicate_table(result: Result, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Return replicates.tsv: the PASS calls of each pair of samples, and how many the other sample has too."""
    calls = passing_calls(result)
    rows = []
    for sample, replicate in pairs:
        # Calls match only within a sample, so both sets take one name.
        first = calls[calls["sample"] == sample].assign(sample="")
        second = calls[calls["sample"] == replicate].assign(sample="")
        n_calls = len(first) + len(second)
        n_shared = int(are_found(first, second).sum() + are_found(second, first).sum())
        agreement = round(n_shared / n_calls, 3) if n_calls else np.nan
        rows.append(
            {"sample": sample, "replicate": replicate, "calls": n_calls, "in_both": n_shared, "agreement": agreement}
        )
    return pd.DataFrame(rows)


def change_table(before: Result, after: Result) -> pd.DataFrame:
    """Return changes.tsv: the PASS calls and the samples' statuses that differ between two models."""
    old = passing_calls(before)
    new = passing_calls(after)
    pairs = overlapping(new, old)
    was_called = new.index.isin(pairs["event"])
    has_same_cn = new.index.isin(pairs.loc[pairs["cn"] == pairs["cn_called"], "event"])

    old_status = before.samples["status"]
    new_status = after.samples["status"]
    statuses = after.samples[["sample"]].assign(change="status: " + old_status + " to " + new_status)
    parts = [
        old[~are_found(old, new)].assign(change="lost"),
        new[~was_called].assign(change="gained"),
        new[was_called & ~has_same_cn].assign(change="other copy number"),
        statuses[old_status != new_status],
    ]
    table = pd.concat(parts, ignore_index=True)
    table = table.astype({"start": "Int64", "end": "Int64", "cn": "Int64"})  # the rows of statuses leave these empty
    return table[["change", *CALL_COLUMNS]]
