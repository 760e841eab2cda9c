"""CPU time and memory of reading counts: matrices of several shapes, single-sample files, and a store. Needs Linux."""

import argparse
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import print_table, work_folder
from isal import igzip

from covmodel.core.kernels import load_compiler
from covmodel.inputs.cohort import read_cohort
from covmodel.io.tsv import tsv_bytes
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulated_store, write_simulation


def matrix(n_samples: int, n_targets: int, folder: Path) -> None:
    write_simulation(simulate(n_samples, n_targets), folder, threads=2)


def decimals(n_samples: int, n_targets: int, folder: Path) -> None:
    matrix(n_samples, n_targets, folder)
    path = folder / "counts.tsv.gz"
    path.write_bytes(igzip.compress(re.sub(rb"(\t\d+)\b", rb"\1.0", igzip.decompress(path.read_bytes()))))


def gatk_files(n_samples: int, n_targets: int, folder: Path) -> None:
    counts = simulate(20, n_targets).counts().sort_values("contig", kind="stable")
    header = ["CONTIG", "START", "END", "COUNT"]
    tables = [bytes(tsv_bytes(counts.iloc[:, [0, 1, 2, 4 + i]].set_axis(header, axis=1))) for i in range(20)]
    (folder / "files").mkdir(parents=True)
    for index in range(n_samples):
        (folder / "files" / f"{index}.tsv").write_bytes(f"@RG\tID:1\tSM:S{index}\n".encode() + tables[index % 20])


def store(n_samples: int, n_targets: int, folder: Path) -> None:
    write_simulated_store(simulate(n_samples, n_targets), folder, threads=2)


CASES = [
    ("Matrix", matrix, 200, 200_000, "counts.tsv.gz"),
    ("Wide matrix", matrix, 20_000, 2_000, "counts.tsv.gz"),
    ("Tall matrix", matrix, 20, 1_900_000, "counts.tsv.gz"),
    ("Matrix written as 12.0", decimals, 200, 50_000, "counts.tsv.gz"),
    ("GATK files", gatk_files, 500, 10_000, "files"),
    ("GATK files", gatk_files, 2_000, 10_000, "files"),
    ("Store", store, 200, 200_000, "cohort.zarr"),
]


def measure(path: Path) -> tuple[float, float]:
    load_compiler()  # a run pays for this in any case
    started = time.process_time()
    read_cohort(path, threads=2).close()
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[[], object]) -> object:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="keep inputs here, and reuse inputs already there")
    rows = []
    with work_folder(parser.parse_args().work) as work:
        for name, write, n_samples, n_targets, file in CASES:
            folder = work / f"reading-{write.__name__}-{n_samples}-{n_targets}"
            if not folder.exists():
                in_new_process(partial(write, n_samples, n_targets, folder))
            seconds, peak_gb = min(in_new_process(partial(measure, folder / file)) for _ in range(2))
            rows.append(
                {
                    "Input": name,
                    "Samples x targets": f"{n_samples:,} x {n_targets:,}",
                    "CPU seconds": f"{seconds:.2f}",
                    "ns a cell": f"{seconds / n_samples / n_targets * 1e9:.0f}",
                    "Peak memory, GB": f"{peak_gb:.2f}",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()
