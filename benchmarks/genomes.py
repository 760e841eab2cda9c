"""Recall, whole calls and false calls on 30 simulated genomes in 1 kb bins."""

import argparse
from pathlib import Path

from harness import passing_calls, print_table, read_table, run_covmodel, work_folder

from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping
from covmodel.simulate.files import write_simulation

GENOMES = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bins", type=int, default=2_900_000)
    parser.add_argument("--work", type=Path, help="keep inputs and results here, and reuse inputs already there")
    args = parser.parse_args()
    with work_folder(args.work) as work:
        folder = work / f"genomes-{args.bins}"
        if not (folder / "truth.tsv").exists():
            folder.mkdir(exist_ok=True)
            write_simulation(simulate(GENOMES, args.bins, tiled=True, events_per_sample=100), folder)
        cost = run_covmodel(folder / "counts.tsv.gz", folder / "out", "--targets", folder / "targets.tsv")
        truth, calls = read_table(folder / "truth.tsv"), passing_calls(folder / "out")
    pairs = overlapping(truth, calls)
    pieces = pairs.groupby("event").size().reindex(truth.index, fill_value=0)
    false = calls[~calls.index.isin(pairs["call"])]["sample"].value_counts()
    figures = {
        "Events of 5 kb and more that are found": (pieces[truth["targets"] >= 5] > 0),
        "Events of 1 to 4 kb that are found": (pieces[truth["targets"] < 5] > 0),
        "Events of 0.5 to 1 Mb that are one call": (pieces[truth["targets"] >= 500] == 1),
    }
    rows = {name: f"{hits.sum()} of {len(hits)}" for name, hits in figures.items()} | {
        "False PASS calls in a genome, mean and most": f"{false.sum() / GENOMES:.2f}, {max(false, default=0)}",
        "CPU seconds": f"{cost.cpu_seconds:.0f}",
        "Peak memory, GB": f"{cost.peak_gb:.2f}",
    }
    print_table([{"Measure": name, "Value": value} for name, value in rows.items()])


if __name__ == "__main__":
    main()
