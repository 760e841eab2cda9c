"""Recall of rare spike-ins, and right copy numbers at large, family and common events, in four real cohorts."""

from pathlib import Path

import pandas as pd
from frames import are_found
from harness import (
    PLANT_OPTIONS,
    argument_parser,
    passing_calls,
    plant_in_cohort,
    print_table,
    read_table,
    run_covmodel,
    score_calls,
    targets_option,
    work_folder,
    write_table,
)

from covmodel import Result

# The scores that are shown, each with its label and format.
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


def plant_and_call(shared: Path, work: Path, script: str, cohort: str, seed: int) -> Path:
    """Plant events with one of the shared scripts, and return their folder, which has the result in out/."""
    folder = plant_in_cohort(shared, work, script, cohort, seed)
    run_covmodel(folder / "counts.tsv.gz", folder / "out", *targets_option(shared / "data" / cohort))
    return folder


def spike_in_scores(shared: Path, folder: Path) -> dict[str, float]:
    """Return the scores of all calls, and under names that start with `pass_`, those of the PASS calls alone."""
    scores = score_calls(shared, "spikein", folder, folder / "out" / "calls.tsv")
    write_table(passing_calls(folder / "out"), folder / "pass.tsv")
    for name, value in score_calls(shared, "spikein", folder, folder / "pass.tsv").items():
        scores[f"pass_{name}"] = value
    return scores


def single_deletions(folder: Path) -> pd.DataFrame:
    """Return, for each planted deletion of one target, the predicted chance of a call and whether there is one."""
    result = Result.load(folder / "out")
    truth = read_table(folder / "truth.tsv").query("type == 'DEL' and targets == 1").reset_index(drop=True)
    place = ["contig", "start", "end"]
    targets = result.targets.reset_index(names="row").drop_duplicates(place)
    rows = truth.merge(targets, how="left", on=place)["row"]
    power = result.power()
    columns = power.columns.get_indexer(truth["sample"])
    return pd.DataFrame({"predicted": power.to_numpy()[rows, columns], "found": are_found(truth, result.calls)})


def print_scores(means: dict[str, pd.Series], seeds: list[int]) -> None:
    """Print a row for each measure, with a column for each cohort."""
    heading = f"Mean of seeds {', '.join(map(str, seeds))}"
    rows = []
    for name, (label, style) in MEASURES.items():
        row = {heading: label}
        for cohort, scores in means.items():
            row[cohort] = format(scores[name], style)
        rows.append(row)
    print_table(rows)


def print_power(deletions: pd.DataFrame) -> None:
    """Print the share of deletions that were found, in five classes of the predicted chance."""
    fifths = (deletions["predicted"] * 5).astype(int).clip(0, 4)
    rows = []
    for fifth, group in deletions.groupby(fifths):
        row = {
            "Predicted chance": f"{fifth / 5:.1f} to {(fifth + 1) / 5:.1f}",
            "Deletions": len(group),
            "Mean predicted": f"{group['predicted'].mean():.2f}",
            "Found": f"{group['found'].mean():.2f}",
        }
        rows.append(row)
    print_table(rows)


def main() -> None:
    """Print the scores, and how well the power was predicted."""
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cohorts", nargs="+", choices=PLANT_OPTIONS, default=list(PLANT_OPTIONS))
    args = parser.parse_args()
    means = {}
    deletions = []
    with work_folder(args.work) as work:
        for cohort in args.cohorts:
            by_seed = []
            for seed in args.seeds:
                spike_ins = plant_and_call(args.shared, work, "spikein", cohort, seed)
                carriers = plant_and_call(args.shared, work, "carriers", cohort, seed)
                scores = spike_in_scores(args.shared, spike_ins)
                scores |= score_calls(args.shared, "carriers", carriers, carriers / "out" / "calls.tsv")
                by_seed.append(scores)
                deletions.append(single_deletions(spike_ins))
            # A kind of event that found no room at one seed is averaged over the others.
            means[cohort] = pd.DataFrame(by_seed, columns=list(MEASURES)).mean()
    print_scores(means, args.seeds)
    print()
    print_power(pd.concat(deletions))


if __name__ == "__main__":
    main()
