"""Recall of planted events in samples that are called against a saved model, frozen or updated, beside a joint fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import PLANT_OPTIONS
from harness import argument_parser, print_table, read_table, run_script, targets_option, work_folder
from simulated import score

from covmodel import Model, Result, Workspace, cohort_from_frame

BATCH = 8
COHORTS, SEEDS = ("exome-90", "panel-76", "amplicon-236"), (1, 2, 3)


def result_of(frame: pd.DataFrame, names: list[str], model: Model | None = None, update: bool = False) -> Result:
    described = [name for name in ("contig", "start", "end", "name", "gc") if name in frame]
    with cohort_from_frame(frame[described + names]) as cohort:
        return Workspace(cohort, model=model, update=update).call()


def in_batches(frame: pd.DataFrame, names: list[str], model: Model) -> list[Result]:
    results = []
    for first in range(0, len(names), BATCH):
        results.append(result_of(frame, names[first : first + BATCH], model, update=True))
        model = results[-1].model
    return results


def recall(shared: Path, planted: Path, names: list[str], *results: Result) -> float:
    """By the shared script, on these samples alone."""
    folder = planted / "part"
    folder.mkdir(exist_ok=True)
    read_table(planted / "counts.tsv.gz").iloc[:, :4].to_csv(folder / "counts.tsv.gz", sep="\t", index=False)
    tables = {"truth": read_table(planted / "truth.tsv"), "calls": pd.concat(result.calls for result in results)}
    for name, table in tables.items():
        table[table["sample"].isin(names)].to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    return json.loads(run_script(shared, "spikein.py", "score", folder, folder / "calls.tsv"))["recall"]


def measure(shared: Path, work: Path, cohort: str, seed: int) -> dict[str, float]:
    source, planted = shared / "data" / cohort, work / f"spikein-{cohort}-{seed}"
    if not (planted / "truth.tsv").exists():
        options = ["--seed", seed, *PLANT_OPTIONS[cohort]]
        run_script(shared, "spikein.py", "plant", source / "counts.tsv.gz", planted, *options)
    frame = read_table(planted / "counts.tsv.gz")
    names = list(frame.columns[4:])
    if targets_option(source):
        frame = frame.merge(read_table(source / "targets.tsv")[["contig", "start", "end", "gc"]], how="left")
    joint = result_of(frame, names)
    first, middle, last = map(list, np.array_split(np.random.default_rng(seed).permutation(names), 3))
    start = result_of(frame, first).model
    updates = in_batches(frame, last, in_batches(frame, middle, start)[-1].model)
    found = {
        "Last third: joint fit": recall(shared, planted, last, joint),
        "Frozen model of two thirds": recall(
            shared, planted, last, result_of(frame, last, result_of(frame, first + middle).model)
        ),
        "A third, then updates": recall(shared, planted, last, *updates),
    }
    if cohort == "exome-90":
        batches = read_table(source / "samples.tsv").groupby("batch_from_depth")["sample"].agg(list)
        start, last = result_of(frame, batches["A"]).model, batches["B"][-2 * BATCH :]
        earlier = in_batches(frame, batches["B"][: -2 * BATCH], start)
        found |= {
            "Last 16 of batch B: joint fit": recall(shared, planted, last, joint),
            "Frozen model of batch A": recall(shared, planted, last, result_of(frame, last, start)),
            "Batch A, then updates": recall(shared, planted, last, *in_batches(frame, last, earlier[-1].model)),
            "New factors at the first update": earlier[0].model.training.history[-1]["new_factors"],
        }
    return found


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    with work_folder(args.work) as work:
        found = {
            cohort: pd.DataFrame(measure(args.shared, work, cohort, seed) for seed in SEEDS).mean()
            for cohort in COHORTS
        }
        print_table(pd.DataFrame(found).round(3).fillna("").reset_index(names="Recall").to_dict("records"))

        source = args.shared / "data" / "simulated-100"
        learning, calling = (read_table(source / f"{prefix}counts.tsv.gz") for prefix in ("", "calling_"))
        model = result_of(learning, list(learning.columns[4:])).model
        result_of(calling, list(calling.columns[4:]), model).save(work / "calling", overwrite=True)
        print_table([score(source, "calling_", work / "calling")])


if __name__ == "__main__":
    main()
