"""Recall of rare spike-ins, and right copy numbers at large, family and common events, in four real cohorts."""

import json
from pathlib import Path

import pandas as pd
from harness import (
    argument_parser,
    passing_calls,
    print_table,
    read_table,
    run_covmodel,
    run_script,
    targets_option,
    work_folder,
)

from covmodel import Result
from covmodel.simulate.events import overlapping

PLANT_OPTIONS = {"exome-22": [], "exome-90": [], "panel-76": ["--rows", 4000], "amplicon-236": []}
MEASURES = {
    "recall": ("Spike-in recall", ".3f"),
    "recall_1": ("Spike-in recall, single targets", ".3f"),
    "pass_recall": ("Spike-in recall, PASS calls alone", ".3f"),
    "pass_other_sites": ("Other sites with a PASS call", ".0f"),
    "allowance": ("Allowance of other sites", ".0f"),
    "large": ("Right copy number, large events", ".3f"),
    "family": ("Right copy number, families", ".3f"),
    "common": ("Right copy number, common sites", ".3f"),
}


def measure(shared: Path, work: Path, script: str, cohort: str, seed: int) -> dict[str, float]:
    """Plant events with one of the shared scripts, call them, and let that script score the calls."""
    source, folder = shared / "data" / cohort, work / f"{script}-{cohort}-{seed}"
    if not (folder / "truth.tsv").exists():
        options = ["--seed", seed, *PLANT_OPTIONS[cohort]]
        run_script(shared, f"{script}.py", "plant", source / "counts.tsv.gz", folder, *options)
    run_covmodel(folder / "counts.tsv.gz", folder / "out", *targets_option(source))
    scores = json.loads(run_script(shared, f"{script}.py", "score", folder, folder / "out" / "calls.tsv"))
    if script == "spikein":
        passing_calls(folder / "out").to_csv(folder / "pass.tsv", sep="\t", index=False)
        passing = json.loads(run_script(shared, "spikein.py", "score", folder, folder / "pass.tsv"))
        scores |= {f"pass_{key}": value for key, value in passing.items()}
    return scores


def single_deletions(folder: Path) -> pd.DataFrame:
    """The predicted and the observed detection of each planted deletion of one target."""
    result = Result.load(folder / "out")
    truth = read_table(folder / "truth.tsv").query("type == 'DEL' and targets == 1").reset_index(drop=True)
    places = result.targets.reset_index(names="row").drop_duplicates(["contig", "start", "end"])
    rows = truth.merge(places, how="left", on=["contig", "start", "end"])["row"]
    power = result.power()
    predicted = power.to_numpy()[rows, power.columns.get_indexer(truth["sample"])]
    found = truth.index.isin(overlapping(truth, passing_calls(folder / "out"))["event"])
    return pd.DataFrame({"predicted": predicted, "found": found})


def print_power(deletions: pd.DataFrame) -> None:
    fifths = deletions.groupby((deletions["predicted"] * 5).astype(int).clip(0, 4))
    print_table(
        [
            {
                "Predicted chance": f"{fifth / 5:.1f} to {fifth / 5 + 0.2:.1f}",
                "Deletions": len(rows),
                "Mean predicted": f"{rows['predicted'].mean():.2f}",
                "Found": f"{rows['found'].mean():.2f}",
            }
            for fifth, rows in fifths
        ]
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cohorts", nargs="+", choices=PLANT_OPTIONS, default=list(PLANT_OPTIONS))
    args = parser.parse_args()
    means = {}
    with work_folder(args.work) as work:
        for cohort in args.cohorts:
            by_seed = [
                measure(args.shared, work, "spikein", cohort, seed)
                | measure(args.shared, work, "carriers", cohort, seed)
                for seed in args.seeds
            ]
            # A kind of event that found no room at one seed is averaged over the others.
            means[cohort] = pd.DataFrame(by_seed, columns=list(MEASURES)).mean()
        folders = [work / f"spikein-{cohort}-{seed}" for cohort in args.cohorts for seed in args.seeds]
        deletions = pd.concat(map(single_deletions, folders))
    heading = f"Mean of seeds {', '.join(map(str, args.seeds))}"
    print_table(
        [
            {heading: label} | {cohort: format(mean[key], style) for cohort, mean in means.items()}
            for key, (label, style) in MEASURES.items()
        ]
    )
    print()
    print_power(deletions)


if __name__ == "__main__":
    main()
