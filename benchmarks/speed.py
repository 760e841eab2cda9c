"""CPU time, memory and scaling on 200 simulated exomes, beside CLAMMS if its programs are on PATH. Needs Linux."""

import json
import os
import shutil
from statistics import median

import pandas as pd
from harness import (
    Cost,
    argument_parser,
    exome_cohort,
    print_table,
    read_table,
    run_covmodel,
    run_script,
    targets_option,
    work_folder,
)

CLAMMS_PROGRAMS = ("normalize_coverage", "fit_models", "call_cnv")
REPEATS = 3  # the median run counts


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    with work_folder(args.work) as work:
        exome, small = exome_cohort(args.shared, work), args.shared / "data" / "exome-90"
        counts, out = exome / "counts.tsv.gz", work / "exome-out"
        run_covmodel(counts, out)  # compiles the kernels
        warm = run_covmodel(small / "counts.tsv.gz", work / "exome-90", *targets_option(small), cores=cores)
        runs, peers = [], []
        for _ in range(REPEATS):  # in turn, so that a drift in the machine's speed touches all alike
            settings = ((cores, "--workers", 2), (cores[:1],), (cores,))
            runs.append([run_covmodel(counts, out, *options, cores=held) for held, *options in settings])
            if all(map(shutil.which, CLAMMS_PROGRAMS)):
                peers.append(json.loads(run_script(args.shared, "clamms.py", counts))["microseconds_per_cell"])
        on_workers, one_core, cost = (
            sorted(costs, key=lambda cost: cost.wall_seconds)[REPEATS // 2] for costs in zip(*runs, strict=True)
        )
        recall = json.loads(run_script(args.shared, "spikein.py", "score", exome, out / "calls.tsv"))["recall"]
        pd.read_csv(counts, sep="\t", usecols=range(5), dtype=str).to_csv(work / "one.tsv.gz", sep="\t", index=False)
        one = work / "one.tsv.gz", work / "one-out", "--model", out / "model"
        calling = median(run_covmodel(*one, cores=cores, verb="call").wall_seconds for _ in range(REPEATS))
        n_samples, n_targets = (len(read_table(out / name)) for name in ("samples.tsv", "targets.tsv"))

    def cpu(cost: Cost) -> str:
        per_cell = 1e6 * cost.cpu_seconds / (n_samples * n_targets)
        beside = f", 1/{median(peers) / per_cell:.1f} of CLAMMS's" if peers else ""
        return f"{cost.cpu_seconds:.1f}, or {per_cell:.3f} microseconds a cell{beside}"

    figures = {
        "CPU seconds, one core": cpu(one_core),
        f"CPU seconds, {len(cores)} cores": cpu(cost),
        "CLAMMS, microseconds a cell": f"{median(peers):.2f}" if peers else "its programs are not on PATH",
        "Recall": f"{recall:.3f}",
        "Peak memory, GB": f"{cost.peak_gb:.2f}",
        "Wall seconds, one core": f"{one_core.wall_seconds:.1f}",
        f"Wall seconds, {len(cores)} cores": (
            f"{cost.wall_seconds:.1f}, or {one_core.wall_seconds / cost.wall_seconds:.2f} times as fast"
        ),
        "Wall seconds, `--workers 2`, with start-up": f"{on_workers.wall_seconds:.1f}",
        "Wall seconds, one exome against the model": f"{calling:.1f}",
        "Wall seconds, exome-90": f"{warm.wall_seconds:.1f}",
    }
    print_table([{"Measure": name, "Value": value} for name, value in figures.items()])


if __name__ == "__main__":
    main()
