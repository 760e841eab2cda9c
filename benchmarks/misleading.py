"""Wrong statements in cohorts that mislead a depth model, and gene-sized events in small panels."""

from io import StringIO
from pathlib import Path

import pandas as pd
from frames import result_of, sample_names
from harness import argument_parser, print_table, read_table, run_script, score_calls, work_folder, write_table

COHORTS = ("panel-76", "amplicon-236", "exome-22")
PANEL_EVENTS = {"gene": "Whole gene", "half_gene": "Half a gene", "weak_response": "Weak response", "mosaic": "Mosaic"}


def trap_verdicts(shared: Path, cohort: str, seeds: list[int]) -> pd.DataFrame:
    """Return how often each trap that is built from a cohort ends in each verdict."""
    printed = run_script(shared, "traps.py", shared / "data" / cohort / "counts.tsv.gz", "--seeds", *seeds)
    return pd.read_csv(StringIO(printed), sep=r"\s+")


def report_traps(shared: Path, seeds: list[int]) -> None:
    """Print the verdicts of each trap and of each cohort, and the share of carriers that are found."""
    verdicts = pd.concat({cohort: trap_verdicts(shared, cohort, seeds) for cohort in COHORTS}, names=["Cohort", "Trap"])
    by_trap = verdicts.groupby("Trap", sort=False).sum()
    # In a panel of two genes the counts cannot tell which has changed, so no carrier should be found there.
    carriers = by_trap.drop("two_genes")[["found", "unsure", "wrong"]].sum()
    by_trap.loc["All"] = by_trap.sum()
    print_table(by_trap.reset_index().to_dict("records"))
    print()
    print_table(verdicts.groupby("Cohort", sort=False).sum().reset_index().to_dict("records"))
    print(f"\nShare of carriers found, two_genes aside: {carriers['found'] / carriers.sum():.3f}\n")


def panel_scores(shared: Path, work: Path, cohort: str, seed: int) -> dict[str, float]:
    """Cut a panel from a cohort, plant events in it, and return the share of each kind that is called right."""
    folder = work / f"panels-{cohort}-{seed}"
    if not (folder / "truth.tsv").exists():
        run_script(shared, "panels.py", "plant", shared / "data" / cohort / "counts.tsv.gz", folder, "--seed", seed)
    frame = read_table(folder / "counts.tsv.gz")
    write_table(result_of(frame, sample_names(frame)).calls, folder / "calls.tsv")
    return score_calls(shared, "panels", folder, folder / "calls.tsv")


def report_panels(shared: Path, work: Path, seeds: list[int]) -> None:
    """Print the share of each kind of event that is called right, in each cohort and in all."""
    scores = {}
    for cohort in COHORTS:
        by_seed = [panel_scores(shared, work, cohort, seed) for seed in seeds]
        scores[cohort] = pd.DataFrame(by_seed, columns=list(PANEL_EVENTS))
    scores["All"] = pd.concat(scores.values())
    rows = []
    for cohort, table in scores.items():
        # A kind of event that found no room at one seed is averaged over the others.
        shares = {label: f"{table[kind].mean():.3f}" for kind, label in PANEL_EVENTS.items()}
        rows.append({"Cohort": cohort} | shares)
    print_table(rows)


def main() -> None:
    """Print the tables of the traps, and that of the panels."""
    parser = argument_parser(__doc__)
    parser.add_argument("--trap-seeds", type=int, nargs="*", default=[1, 2, 3], help="give none to skip the traps")
    parser.add_argument("--panel-seeds", type=int, nargs="*", default=list(range(1, 11)), help="likewise")
    args = parser.parse_args()
    if args.trap_seeds:
        report_traps(args.shared, args.trap_seeds)
    if args.panel_seeds:
        with work_folder(args.work) as work:
            report_panels(args.shared, work, args.panel_seeds)


if __name__ == "__main__":
    main()
