"""The figures by which a call set is judged as a whole. They count PASS calls, in the samples that did not fail."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from covmodel.callset.site_tests import DIFFERS_BY_BATCH, NOT_IN_HWE
from covmodel.data.findings import PASS, Findings
from covmodel.export.filters import Filters
from covmodel.genome import regions
from covmodel.io.arrow_text import positions

SIZE_STEPS = {"1 kb": 10**3, "10 kb": 10**4, "100 kb": 10**5, "1 Mb": 10**6}
TARGET_STEPS = {"1": 1, "2": 2, "3 to 5": 5, "6 to 10": 10, "11 to 100": 100, "Over 100": np.inf}
FREQUENCY_STEPS = {"0.1%": 0.001, "1%": 0.01, "10%": 0.1}
P_STEPS = {"0.0001": 1e-4, "0.01": 0.01, "0.05": 0.05}
MENDELIAN_NOTES = ("other_copy_unexplained", "both_copies_unexplained")
MAX_LISTED = 50  # by judgement, so that the page stays short. The tables have the rest.
# By judgement: a sample stands out with so many more calls than the median of its batch, in robust deviations.
OUTLIER_DEVIATIONS = 5


@dataclass(frozen=True)
class Quality:
    """The tables of qc.html. Those of classes have a `label`, and the counts `losses` and `gains`."""

    batches: pd.DataFrame
    outliers: pd.DataFrame
    by_bases: pd.DataFrame
    by_targets: pd.DataFrame
    by_frequency: pd.DataFrame
    hwe: pd.DataFrame
    differing: pd.DataFrame
    not_in_hwe: pd.DataFrame
    n_trios: int
    trios: pd.DataFrame


def measure_quality(findings: Findings) -> Quality:
    """Return the figures of a merged result."""
    sites = findings.sites
    is_rare = Filters(rare=True).keep(findings)
    calls = findings.events.assign(is_rare=is_rare)[findings.calls["filter"] == PASS]
    calls = calls.assign(column=positions(calls["sample"], findings.samples["sample"]), is_loss=calls["type"] == "DEL")
    batches, outliers = _by_batch(findings.samples, calls)

    bases_class = np.searchsorted(list(SIZE_STEPS.values()), calls["end"] - calls["start"] + 1)
    frequency_class = 1 + np.searchsorted(list(FREQUENCY_STEPS.values()), sites["frequency"])
    tested = sites[sites["hwe_p"].notna()]
    p_class = np.searchsorted(list(P_STEPS.values()), tested["hwe_p"], side="right")
    hwe = pd.DataFrame({"label": _ranges(P_STEPS), "sites": np.bincount(p_class, minlength=len(P_STEPS) + 1)})
    n_trios, trios = _by_trios(findings, calls)
    return Quality(
        batches=batches,
        outliers=outliers,
        by_bases=_by_class(calls, bases_class, _ranges(SIZE_STEPS)),
        by_targets=_by_class(calls, np.searchsorted(list(TARGET_STEPS.values()), calls["targets"]), list(TARGET_STEPS)),
        by_frequency=_by_class(
            sites, frequency_class * (sites["carriers"] > 1), ["One carrier", *_ranges(FREQUENCY_STEPS)]
        ),
        hwe=hwe.assign(by_chance=np.diff([0, *P_STEPS.values(), 1]) * len(tested)),
        differing=_with_main_batch(findings, calls, _flagged(sites, DIFFERS_BY_BATCH, "batch_p")),
        not_in_hwe=_flagged(sites, NOT_IN_HWE, "hwe_p"),
        n_trios=n_trios,
        trios=trios,
    )


def _ranges(steps: dict[str, float] | dict[str, int]) -> list[str]:
    names = list(steps)
    return [f"Up to {names[0]}", *(f"{low} to {high}" for low, high in pairwise(names)), f"Over {names[-1]}"]


def _by_class(events: pd.DataFrame, class_n: np.ndarray, labels: list[str]) -> pd.DataFrame:
    is_loss_n = (events["type"] == "DEL").to_numpy()
    class_n = np.asarray(class_n, np.int64)
    losses = np.bincount(class_n[is_loss_n], minlength=len(labels))
    return pd.DataFrame(
        {"label": labels, "losses": losses, "gains": np.bincount(class_n[~is_loss_n], minlength=len(labels))}
    )


def _by_batch(samples: pd.DataFrame, calls: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each batch, and the samples that have far more calls than the rest of theirs."""

    def per_sample(weights: pd.Series) -> np.ndarray:
        return np.bincount(calls["column"], weights, len(samples))

    counted = samples[["sample", "batch", "kit", "failed", "calls", "depth", "noise"]]
    counted = counted.assign(losses=per_sample(calls["is_loss"]), rare=per_sample(calls["is_rare"]))
    usable = counted[~counted["failed"]]
    by_batch = usable.groupby("batch", sort=False)
    spread = {
        name: by_batch["calls"].quantile(share) for name, share in (("low", 0.25), ("median", 0.5), ("high", 0.75))
    }
    batches = counted.groupby("batch", sort=False).agg(
        kit=("kit", "first"), samples=("kit", "size"), failed=("failed", "sum")
    )
    batches = batches.assign(
        **spread,
        most=by_batch["calls"].max(),
        rare=by_batch["rare"].mean(),
        loss_share=by_batch["losses"].sum() / by_batch["calls"].sum(),
        depth=by_batch["depth"].median(),
        noise=by_batch["noise"].median(),
    )
    own = batches.loc[usable["batch"]].set_axis(usable.index)
    # Counts vary by at least as much as Poisson's do.
    deviation = np.maximum((own["high"] - own["low"]) / 1.35, np.sqrt(own["median"] + 1))
    outliers = usable[usable["calls"] > own["median"] + OUTLIER_DEVIATIONS * deviation]
    return batches.reset_index(), outliers.sort_values("calls", ascending=False, kind="stable")


def _flagged(sites: pd.DataFrame, flag: str, p_column: str) -> pd.DataFrame:
    return sites[sites["flag"].str.contains(flag)].sort_values(p_column, kind="stable")


def _with_main_batch(findings: Findings, calls: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """Return some sites with the batch that has the highest share of carriers, for those that the page lists."""
    samples = findings.samples
    own = calls[calls["site"].isin(sites["site"].head(MAX_LISTED))].drop_duplicates(["site", "sample"])
    counts = (
        own.assign(batch=samples["batch"].array.take(own["column"])).groupby(["site", "batch"], as_index=False).size()
    )
    counts["batch_samples"] = counts["batch"].map(samples.loc[~samples["failed"], "batch"].value_counts()).astype(int)
    best = counts.iloc[np.argsort(-counts["size"] / counts["batch_samples"], kind="stable")].drop_duplicates("site")
    return sites.merge(best.rename(columns={"size": "batch_carriers"}), how="left", on="site")


def _by_trios(findings: Findings, calls: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """Return the number of whole trios, and for some classes of calls how well those follow Mendel's laws."""
    parent_s2 = findings.parent_columns()
    failed_s = findings.failed_s
    children = np.flatnonzero((parent_s2 >= 0).all(axis=1) & ~failed_s[parent_s2].any(axis=1) & ~failed_s)
    if not len(children):
        return 0, pd.DataFrame()
    own = calls[calls["column"].isin(children)]
    is_error = (own["inheritance"] == "de_novo") | own["inheritance_note"].isin(MENDELIAN_NOTES)
    own = own.assign(is_error=is_error)[is_error | (own["inheritance"] != "unknown")]

    # A parent who alone has a CNV on one of two chromosomes hands it to half of the children, and on both to all.
    is_autosomal = findings.copy_ratios.region_t[calls["first"].to_numpy()] >= regions.FIRST_AUTOSOME
    pairs = pd.DataFrame({"child": children.repeat(2), "column": parent_s2[children].ravel()})
    held = pairs.merge(calls[is_autosomal & (calls["fraction"] == 1)], on="column").drop_duplicates(
        ["child", "column", "site"]
    )
    carried = pd.MultiIndex.from_frame(calls[["column", "site"]])
    held["is_in_child"] = pd.MultiIndex.from_frame(held[["child", "site"]]).isin(carried)
    held["is_on_one"] = held["cn"].isin([1, 3]) & ~held.duplicated(["child", "site"], keep=False)

    classes = {"All": "ploidy >= 0", "Losses": "is_loss", "Gains": "~is_loss", "By the rare filter": "is_rare"}
    rows = []
    for label, condition in classes.items():
        traced = own.query(condition)
        of_parents = held.query(condition)
        on_one = of_parents.loc[of_parents["is_on_one"], "is_in_child"]
        on_both = of_parents.loc[of_parents["cn"] == 0, "is_in_child"]
        rows.append(
            {
                "label": label,
                "traced": len(traced),
                "errors": traced["is_error"].sum(),
                "on_one": len(on_one),
                "handed_on": on_one.sum(),
                "on_both": len(on_both),
                "not_handed_on": (~on_both).sum(),
            }
        )
    return len(children), pd.DataFrame(rows)
