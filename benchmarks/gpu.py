"""Fit and call 2,000 simulated exomes from a store, on the GPU and on the CPU, and compare their PASS calls."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from harness import passing_calls, print_table, run_covmodel, work_folder

FIT_AND_CALL = ("survey", "pca", "em", "all targets", "call")
SAME_CALL = ["sample", "contig", "start", "end", "cn"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--targets", type=int, default=191_786)
    parser.add_argument("--device", default="gpu", help="`cpu` tries this script where there is no GPU")
    parser.add_argument("--work", type=Path, help="keep the cohort here, and reuse it")
    args = parser.parse_args()
    with work_folder(args.work) as work:
        stores = []
        for n_samples, n_targets in ((min(args.samples, 600), min(args.targets, 20_000)), (args.samples, args.targets)):
            folder = work / f"store-{n_samples}x{n_targets}"
            if not folder.exists():
                options = ["--store", "--samples", n_samples, "--targets", n_targets, "-o", folder]
                subprocess.run([sys.executable, "-m", "covmodel", "simulate", *map(str, options)], check=True)
            stores.append(folder / "cohort.zarr")
        rows, calls = [], []
        for device in ("cpu", args.device):
            for store in stores:  # the small one compiles the kernels
                cost = run_covmodel(store, work / "out", "--device", device)
            seconds = json.loads((work / "out" / "run.json").read_text())["seconds"]
            calls.append(passing_calls(work / "out"))
            rows.append(
                {
                    "Device": device,
                    "Fit and call, seconds": f"{sum(seconds.get(stage, 0) for stage in FIT_AND_CALL):.1f}",
                    "Whole command": f"{cost.wall_seconds:.1f}",
                    "PASS calls": len(calls[-1]),
                    "Share of the CPU's": f"{len(calls[0].merge(calls[-1], on=SAME_CALL)) / len(calls[0]):.2%}",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()
