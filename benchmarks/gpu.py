"""Fit and call 2,000 simulated exomes from a store, on the GPU and on the CPU, and compare their PASS calls."""

import subprocess
from pathlib import Path

from harness import (
    COVMODEL,
    EXOME_TARGETS,
    argument_parser,
    passing_calls,
    print_table,
    read_run,
    run_covmodel,
    work_folder,
)

FIT_AND_CALL = ("survey", "pca", "em", "all targets", "call")  # stages in run.json
SAME_CALL = ["sample", "contig", "start", "end", "cn"]
# The cohort that compiles the kernels. It is large enough to take the same paths through the code.
WARM_UP_SAMPLES = 600
WARM_UP_TARGETS = 20_000


def simulated_store(work: Path, n_samples: int, n_targets: int) -> Path:
    """Simulate a cohort, unless that is done, and return its store."""
    folder = work / f"store-{n_samples}x{n_targets}"
    if not folder.exists():
        options = ["--store", "--samples", str(n_samples), "--targets", str(n_targets), "-o", folder]
        subprocess.run([*COVMODEL, "simulate", *options], check=True)
    return folder / "cohort.zarr"


def main() -> None:
    """Print a row for each device."""
    parser = argument_parser(__doc__, needs_shared=False)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--targets", type=int, default=EXOME_TARGETS)
    parser.add_argument("--device", default="gpu", help="`cpu` tries this script where there is no GPU")
    args = parser.parse_args()
    rows = []
    with work_folder(args.work) as work:
        warm_up = simulated_store(work, min(args.samples, WARM_UP_SAMPLES), min(args.targets, WARM_UP_TARGETS))
        store = simulated_store(work, args.samples, args.targets)
        out = work / "out"
        calls = {}
        for device in ("cpu", args.device):
            run_covmodel(warm_up, out, "--device", device)
            cost = run_covmodel(store, out, "--device", device)
            seconds = read_run(out)["seconds"]
            calls[device] = passing_calls(out)
            shared_calls = calls["cpu"].merge(calls[device], on=SAME_CALL)
            row = {
                "Device": device,
                "Fit and call, seconds": f"{sum(seconds.get(stage, 0) for stage in FIT_AND_CALL):.1f}",
                "Whole command": f"{cost.wall_seconds:.1f}",
                "PASS calls": len(calls[device]),
                "Share of the CPU's": f"{len(shared_calls) / len(calls['cpu']):.2%}",
            }
            rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
