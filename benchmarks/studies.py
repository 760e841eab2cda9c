"""Merged batches beside one joint run, the recommended filter for rare CNVs, and targets that an update has learned."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from frames import are_found, result_of, sample_names, with_gc
from harness import argument_parser, plant_in_cohort, print_table, read_table, work_folder

import covmodel
from covmodel import Result
from covmodel.export.filters import Filters
from covmodel.simulate import simulate
from covmodel.simulate.events import overlapping

COHORTS = ("exome-90", "panel-76")
SEEDS = (1, 2, 3)
FIRST_SHARE = 0.6
ADDED_STRETCH = 20  # targets. Every tenth such stretch is one that the kit's new version adds.


def in_batches(frame: pd.DataFrame, seed: int, folder: Path) -> Result:
    """Run a first cohort, call three batches against its model, and return their merge."""
    names = list(np.random.default_rng(seed).permutation(sample_names(frame)))
    n_first = round(FIRST_SHARE * len(names))
    shutil.rmtree(folder, ignore_errors=True)
    first = result_of(frame, names[:n_first])
    results = [first, *(result_of(frame, list(own), first.model) for own in np.array_split(names[n_first:], 3))]
    for number, result in enumerate(results):
        result.save(folder / str(number))
    return covmodel.merge([folder / str(number) for number in range(len(results))], folder / "all")


def beside_joint(truth: pd.DataFrame, joint: Result, merged: Result) -> dict[str, float]:
    """Return both recalls, and how the genotypes compare at the sites that both have."""
    both = joint.genotype().merge(merged.genotype(), on=["site", "sample"], suffixes=("", "_merged"))
    given = both[both["cn"].notna()]
    usable = given[given["reason_merged"] != "failed_sample"]
    return {
        "Recall, joint": are_found(truth, joint.calls).mean(),
        "Recall, merged": are_found(truth, merged.calls).mean(),
        "Joint sites that are shared": joint.sites["site"].isin(merged.sites["site"]).mean(),
        "Genotypes the same": (given["cn"] == given["cn_merged"]).fillna(False).mean(),
        "The same, in samples that pass in both": (usable["cn"] == usable["cn_merged"]).fillna(False).mean(),
        "No-call when merged": given["cn_merged"].isna().mean(),
        "Another copy number": (given["cn"] != given["cn_merged"]).fillna(False).mean(),
    }


def by_filter(truth: pd.DataFrame, result: Result, filters: Filters) -> dict[str, float]:
    """Return the share of the kept calls that were planted, and the recalls. Samples without events do not count."""
    calls = result.calls[filters.keep(result)].query("filter == 'PASS'")
    calls = calls[calls["sample"].isin(truth["sample"])].reset_index(drop=True)
    is_found = are_found(truth, calls)
    return {
        "Precision": overlapping(calls.drop(columns="filter"), truth)["event"].nunique() / len(calls),
        "Recall": is_found.mean(),
        "Recall, 3 targets or more": is_found[truth["targets"] >= 3].mean(),
    }


def at_added_targets(frame: pd.DataFrame, truth: pd.DataFrame, order: list[str]) -> dict[str, float]:
    """Call the last third against a model that learned some targets from the second, and one that always had them."""
    is_added_t = np.arange(len(frame)) // ADDED_STRETCH % 10 == 3
    added = frame.loc[is_added_t, ["contig", "start"]]
    first, second, last = map(list, np.array_split(order, 3))
    planted = truth[truth["sample"].isin(last)].merge(added)
    figures = {}
    for name, old_kit in (("grown", frame[~is_added_t]), ("always had", frame)):
        model = result_of(frame, second, result_of(old_kit, first).model, update=True).model
        calls = result_of(frame, last, model).calls.query("filter == 'PASS'")
        there = calls.merge(added)
        figures[f"Recall, {name}"] = are_found(planted, calls).mean()
        figures[f"Other calls, {name}"] = len(there) - overlapping(there, truth)["event"].nunique()
    return figures


def means(label: dict[str, str], rows: list[dict[str, float]]) -> dict[str, object]:
    """Return a row of a table, with the means of some seeds."""
    return label | {name: f"{value:.3f}" for name, value in pd.DataFrame(rows).mean().items()}


def main() -> None:
    """Print three tables."""
    args = argument_parser(__doc__).parse_args()
    filters = {"PASS, up to 5%": Filters(max_frequency=0.05), "`--rare`": Filters(rare=True)}
    merging, filtering, growing = [], [], []
    with work_folder(args.work) as work:
        for cohort in (*COHORTS, "simulated"):
            compared, grown = [], []
            filtered: dict[str, list[dict[str, float]]] = {name: [] for name in filters}
            for seed in SEEDS:
                if cohort in COHORTS:
                    folder = plant_in_cohort(args.shared, work, "spikein", cohort, seed)
                    frame = with_gc(read_table(folder / "counts.tsv.gz"), args.shared / "data" / cohort)
                    truth = read_table(folder / "truth.tsv")
                else:
                    simulation = simulate(n_samples=200, n_targets=20_000, seed=seed)
                    frame, truth = simulation.counts(), simulation.truth
                merged = in_batches(frame, seed, work / "study")
                compared.append(beside_joint(truth, result_of(frame, sample_names(frame)), merged))
                for name, own in filters.items():
                    filtered[name].append(by_filter(truth, merged, own))
                grown.append(
                    at_added_targets(
                        frame, truth, np.random.default_rng(seed).permutation(sample_names(frame)).tolist()
                    )
                )
            merging.append(means({"Cohort": cohort}, compared))
            filtering += [means({"Cohort": cohort, "Filter": name}, rows) for name, rows in filtered.items()]
            growing.append(means({"Cohort": cohort}, grown))
    for rows in (merging, filtering, growing):
        print_table(rows)
        print()


if __name__ == "__main__":
    main()
