"""CPU time, memory and scaling on 200 simulated exomes, beside CLAMMS if its programs are on PATH. Needs Linux."""

import json
import os
import shutil
from pathlib import Path
from statistics import median

import pandas as pd
from harness import (
    Cost,
    argument_parser,
    exome_cohort,
    print_figures,
    read_run,
    run_covmodel,
    run_script,
    score_calls,
    targets_option,
    work_folder,
    write_table,
)

CLAMMS_PROGRAMS = ("normalize_coverage", "fit_models", "call_cnv")
REPEATS = 3  # the median run counts


def median_cost(costs: list[Cost]) -> Cost:
    """Return the cost of the run whose wall time is the median."""
    return sorted(costs, key=lambda cost: cost.wall_seconds)[len(costs) // 2]


def seconds_to_call_one(counts: Path, model: Path, work: Path, cores: list[int]) -> float:
    """Return the wall seconds of calling the first sample of a matrix against a model."""
    one = work / "one.tsv.gz"
    write_table(pd.read_csv(counts, sep="\t", usecols=range(5), dtype=str), one)
    costs = [run_covmodel(one, work / "one-out", "--model", model, cores=cores, verb="call") for _ in range(REPEATS)]
    return median_cost(costs).wall_seconds


def describe_cpu(cost: Cost, n_cells: int, clamms_per_cell: float | None) -> str:
    """Return a run's CPU time in all, for each cell, and as a share of CLAMMS's."""
    per_cell = 1e6 * cost.cpu_seconds / n_cells
    text = f"{cost.cpu_seconds:.1f}, or {per_cell:.3f} microseconds a cell"
    if clamms_per_cell:
        text += f", 1/{clamms_per_cell / per_cell:.1f} of CLAMMS's"
    return text


def main() -> None:
    """Print the figures."""
    args = argument_parser(__doc__).parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    has_clamms = all(shutil.which(program) for program in CLAMMS_PROGRAMS)
    with work_folder(args.work) as work:
        exome = exome_cohort(args.shared, work)
        counts = exome / "counts.tsv.gz"
        out = work / "exome-out"
        run_covmodel(counts, out)  # compiles the kernels
        small = args.shared / "data" / "exome-90"
        small_cost = run_covmodel(small / "counts.tsv.gz", work / "exome-90", *targets_option(small), cores=cores)

        worker_costs = []
        one_core_costs = []
        thread_costs = []
        clamms_times = []
        for _ in range(REPEATS):  # in turn, so that a drift in the machine's speed touches all alike
            worker_costs.append(run_covmodel(counts, out, "--workers", 2, cores=cores))
            one_core_costs.append(run_covmodel(counts, out, cores=cores[:1]))
            thread_costs.append(run_covmodel(counts, out, cores=cores))
            if has_clamms:
                clamms_times.append(json.loads(run_script(args.shared, "clamms.py", counts))["microseconds_per_cell"])

        recall = score_calls(args.shared, "spikein", exome, out / "calls.tsv")["recall"]
        calling_seconds = seconds_to_call_one(counts, out / "model", work, cores)
        run = read_run(out)

    n_cells = run["samples"] * run["targets"]
    clamms = median(clamms_times) if has_clamms else None
    one_core = median_cost(one_core_costs)
    on_threads = median_cost(thread_costs)
    speed_up = one_core.wall_seconds / on_threads.wall_seconds
    figures = {
        "CPU seconds, one core": describe_cpu(one_core, n_cells, clamms),
        f"CPU seconds, {len(cores)} cores": describe_cpu(on_threads, n_cells, clamms),
        "CLAMMS, microseconds a cell": f"{clamms:.2f}" if has_clamms else "its programs are not on PATH",
        "Recall": f"{recall:.3f}",
        "Peak memory, GB": f"{on_threads.peak_gb:.2f}",
        "Wall seconds, one core": f"{one_core.wall_seconds:.1f}",
        f"Wall seconds, {len(cores)} cores": f"{on_threads.wall_seconds:.1f}, or {speed_up:.2f} times as fast",
        "Wall seconds, `--workers 2`, with start-up": f"{median_cost(worker_costs).wall_seconds:.1f}",
        "Wall seconds, one exome against the model": f"{calling_seconds:.1f}",
        "Wall seconds, exome-90": f"{small_cost.wall_seconds:.1f}",
    }
    print_figures(figures)


if __name__ == "__main__":
    main()
