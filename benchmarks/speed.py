"""CPU time, memory and scaling on 200 simulated exomes, beside CLAMMS if its programs are on PATH. Needs Linux."""

import json
import os
import shutil

from harness import argument_parser, print_table, read_table, run_covmodel, run_script, targets_option, work_folder

CLAMMS_PROGRAMS = ("normalize_coverage", "fit_models", "call_cnv")
REPEATS = 3  # the median run counts


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    with work_folder(args.work) as work:
        exome, small = work / "exome", args.shared / "data" / "exome-90"
        counts, out = exome / "counts.tsv.gz", work / "exome-out"
        if not counts.exists():
            run_script(args.shared, "exome.py", work / "exome-partial")
            (work / "exome-partial").rename(exome)  # so that an interrupted simulation is never reused
        for _ in range(2):  # the first run compiles the kernels
            warm = run_covmodel(small / "counts.tsv.gz", work / "exome-90", *targets_option(small), cores=cores)
        # In turn, so that a drift in the machine's speed touches both alike.
        runs = [[run_covmodel(counts, out, cores=held) for held in (cores[:1], cores)] for _ in range(REPEATS)]
        one_core, cost = (
            sorted(costs, key=lambda cost: cost.wall_seconds)[REPEATS // 2] for costs in zip(*runs, strict=True)
        )
        recall = json.loads(run_script(args.shared, "spikein.py", "score", exome, out / "calls.tsv"))["recall"]
        n_samples, n_targets = (len(read_table(out / name)) for name in ("samples.tsv", "targets.tsv"))
        per_cell = 1e6 * cost.cpu_seconds / (n_samples * n_targets)
        clamms = "not measured: its programs are not on PATH"
        if all(map(shutil.which, CLAMMS_PROGRAMS)):
            peer = json.loads(run_script(args.shared, "clamms.py", counts))["microseconds_per_cell"]
            clamms = f"{peer:.2f}, or {peer / per_cell:.1f} times as much"

    figures = {
        "Samples x targets": f"{n_samples} x {n_targets:,}",
        "CPU seconds": f"{cost.cpu_seconds:.1f}",
        "CPU microseconds per cell": f"{per_cell:.3f}",
        "The same for CLAMMS": clamms,
        "Recall": f"{recall:.3f}",
        "Peak memory, GB": f"{cost.peak_gb:.2f}",
        "Wall seconds, one core": f"{one_core.wall_seconds:.1f}",
    }
    if len(cores) == 2:
        speed_up = one_core.wall_seconds / cost.wall_seconds
        figures["Wall seconds, two cores"] = f"{cost.wall_seconds:.1f}, or {speed_up:.2f} times as fast"
    figures["Wall seconds, exome-90 once warm"] = f"{warm.wall_seconds:.1f}"
    print_table([{"Measure": name, "Value": value} for name, value in figures.items()])


if __name__ == "__main__":
    main()
