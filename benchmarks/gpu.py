"""Fit and call 2,000 simulated exomes from a store, on the CPU and on the GPU, and compare times and PASS calls.

Without a GPU, it measures the CPU time that `--device gpu` leaves on the host, as a share of all that `--device cpu`
takes. `host_work.py` has the method. What CuPy and CUDA's driver themselves would take of the host is not in it.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from harness import (
    COVMODEL,
    EXOME_TARGETS,
    argument_parser,
    exome_cohort,
    measure_command,
    passing_calls,
    print_figures,
    print_table,
    read_run,
    run_covmodel,
    work_folder,
)

from covmodel.core.device import resolve_device

FIT_AND_CALL = ("survey", "pca", "em", "all targets", "call")  # stages in run.json
SAME_CALL = ["sample", "contig", "start", "end", "cn"]
# The cohort that compiles the kernels. It is large enough to take the same paths through the code.
WARM_UP_SAMPLES = 600
WARM_UP_TARGETS = 20_000
N_PLACES = 20


def exome_store(shared: Path | None, work: Path, n_samples: int, n_targets: int) -> Path:
    """Simulate a cohort, with the shared script if there is one, unless that is done, and return its store."""
    store = work / f"{n_samples}x{n_targets}" / "cohort.zarr"
    if store.exists():
        return store
    if shared:
        counts = exome_cohort(shared, work, n_samples, n_targets) / "counts.tsv.gz"
        subprocess.run([*COVMODEL, "store", counts, "-o", store], check=True)
    else:
        options = ["--store", "--samples", str(n_samples), "--targets", str(n_targets), "-o", store.parent]
        subprocess.run([*COVMODEL, "simulate", *options], check=True)
    return store


def agreement(out: Path, cpu_out: Path) -> str:
    """Return the share of the CPU's PASS calls that another result has too."""
    cpu_calls = passing_calls(cpu_out)
    return f"{len(cpu_calls.merge(passing_calls(out), on=SAME_CALL)) / len(cpu_calls):.2%}"


def compare_devices(warm_up: Path, store: Path, results: Path) -> None:
    """Print a row for each device."""
    rows = []
    for device in ("cpu", "gpu"):
        out = results / device
        run_covmodel(warm_up, out, "--device", device)
        cost = run_covmodel(store, out, "--device", device)
        seconds = read_run(out)["seconds"]
        row = {
            "Device": device,
            "Fit and call, seconds": f"{sum(seconds.get(stage, 0) for stage in FIT_AND_CALL):.1f}",
            "Whole command": f"{cost.wall_seconds:.1f}",
            "CPU seconds": f"{cost.cpu_seconds:.1f}",
            "PASS calls": len(passing_calls(out)),
            "Share of the CPU's": agreement(out, results / "cpu"),
        }
        rows.append(row)
    print_table(rows)


def print_host_share(warm_up: Path, store: Path, results: Path) -> None:
    """Print the share of the work that a GPU would leave on the host, and where it goes."""
    on_stand_in = [sys.executable, Path(__file__).with_name("host_work.py"), results / "host.json", "run"]
    for counts in (warm_up, store):
        cpu_seconds = run_covmodel(counts, results / "cpu", "--device", "cpu", "--threads", 1).cpu_seconds
        shutil.rmtree(results / "gpu", ignore_errors=True)
        measure_command([*on_stand_in, counts, "-o", results / "gpu", "--threads", 1])
    host = json.loads((results / "host.json").read_text())
    figures = {
        "CPU seconds with `--device cpu`": f"{cpu_seconds:.1f}",
        "CPU seconds that `--device gpu` leaves on the host": f"{host['host_seconds']:.1f}",
        "Share left on the host": f"{host['host_seconds'] / cpu_seconds:.1%}",
        "Operations on device arrays, views included": f"{host['n_operations']:,}",
        "Copied to and from the device, GB": f"{host['copied_bytes'] / 1e9:.1f}",
        "The CPU's PASS calls that the stand-in has too": agreement(results / "gpu", results / "cpu"),
    }
    print_figures(figures)

    by_function = Counter(host["seconds_by_place"])
    by_package: Counter[str] = Counter()
    for place, seconds in by_function.items():
        by_package[place.partition(".")[0]] += seconds
    for heading, by_place in (("Package", by_package), ("Function", by_function)):
        print()
        places = by_place.most_common(N_PLACES)
        print_table([{heading: place, "Share": f"{seconds / cpu_seconds:.1%}"} for place, seconds in places])


def main() -> None:
    """Print the figures that this machine can give."""
    parser = argument_parser(__doc__, needs_shared=False)
    parser.add_argument("shared", type=Path, nargs="?", help="the folder that holds bench/, for its simulator")
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--targets", type=int, default=EXOME_TARGETS)
    args = parser.parse_args()
    with work_folder(args.work) as work:
        warm_up = exome_store(args.shared, work, min(args.samples, WARM_UP_SAMPLES), min(args.targets, WARM_UP_TARGETS))
        store = exome_store(args.shared, work, args.samples, args.targets)
        measure = compare_devices if resolve_device("auto") == "gpu" else print_host_share
        measure(warm_up, store, work)


if __name__ == "__main__":
    main()
