"""Recall, whole calls and false calls on 30 simulated genomes in 1 kb bins."""

import pandas as pd
from harness import argument_parser, passing_calls, print_figures, read_table, run_covmodel, work_folder

from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping
from covmodel.simulate.files import write_simulation

N_GENOMES = 30


def tally(is_right: pd.Series) -> str:
    """Return how many of all are right."""
    return f"{is_right.sum()} of {len(is_right)}"


def main() -> None:
    """Print the accuracy and the cost of one run."""
    parser = argument_parser(__doc__, needs_shared=False)
    parser.add_argument("--bins", type=int, default=2_900_000)
    args = parser.parse_args()
    with work_folder(args.work) as work:
        folder = work / f"genomes-{args.bins}"
        if not (folder / "truth.tsv").exists():
            folder.mkdir(exist_ok=True)
            write_simulation(simulate(N_GENOMES, args.bins, tiled=True, events_per_sample=100), folder)
        cost = run_covmodel(folder / "counts.tsv.gz", folder / "out", "--targets", folder / "targets.tsv")
        truth = read_table(folder / "truth.tsv")
        calls = passing_calls(folder / "out")

    pairs = overlapping(truth, calls)
    n_calls = pairs.groupby("event").size().reindex(truth.index, fill_value=0)  # of each event
    n_false = calls.loc[~calls.index.isin(pairs["call"]), "sample"].value_counts()  # of each genome that has any
    kilobases = truth["targets"]
    figures = {
        "Events of 5 kb and more that are found": tally(n_calls[kilobases >= 5] > 0),
        "Events of 1 to 4 kb that are found": tally(n_calls[kilobases < 5] > 0),
        "Events of 0.5 to 1 Mb that are one call": tally(n_calls[kilobases >= 500] == 1),
        "False PASS calls in a genome, mean and most": f"{n_false.sum() / N_GENOMES:.2f}, {max(n_false, default=0)}",
        "CPU seconds": f"{cost.cpu_seconds:.0f}",
        "Peak memory, GB": f"{cost.peak_gb:.2f}",
    }
    print_figures(figures)


if __name__ == "__main__":
    main()
