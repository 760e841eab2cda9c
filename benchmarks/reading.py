"""CPU time and memory of reading counts: matrices of several shapes, single-sample files, and a store. Needs Linux."""

import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from distributed import Client
from harness import argument_parser, print_table, work_folder
from isal import igzip

from covmodel import connect, read_cohort
from covmodel.core.allocator import keep_freed_memory
from covmodel.core.kernels import load_compiler
from covmodel.io.bgzf import END_OF_FILE, write_blocks
from covmodel.io.tsv import tsv_bytes
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulated_store, write_simulation

REPEATS = 2  # the faster counts
DISTINCT_FILES = 20  # single-sample files repeat these counts, which saves simulating them all


def write_matrix(n_samples: int, n_targets: int, folder: Path) -> None:
    """Write a count matrix."""
    write_simulation(simulate(n_samples, n_targets), folder, threads=2)


def write_decimals(n_samples: int, n_targets: int, folder: Path) -> None:
    """Write a count matrix whose numbers end in `.0`."""
    write_matrix(n_samples, n_targets, folder)
    path = folder / "counts.tsv.gz"
    text = igzip.decompress(path.read_bytes())
    path.write_bytes(igzip.compress(re.sub(rb"(\t\d+)\b", rb"\1.0", text)))


def write_bgzf(n_samples: int, n_targets: int, folder: Path) -> None:
    """Write a count matrix in BGZF, as `bgzip` does."""
    write_matrix(n_samples, n_targets, folder)
    path = folder / "counts.tsv.gz"
    text = igzip.decompress(path.read_bytes())
    with path.open("wb") as file:
        write_blocks(file, text)
        file.write(END_OF_FILE)


def write_gatk_files(n_samples: int, n_targets: int, folder: Path) -> None:
    """Write a file for each sample, as GATK's CollectReadCounts does."""
    simulation = simulate(DISTINCT_FILES, n_targets)
    counts = simulation.counts().sort_values("contig", kind="stable")
    bodies = []
    for name in simulation.samples["sample"]:
        table = counts[["contig", "start", "end", name]].set_axis(["CONTIG", "START", "END", "COUNT"], axis=1)
        bodies.append(bytes(tsv_bytes(table)))
    (folder / "files").mkdir(parents=True)
    for index in range(n_samples):
        header = f"@RG\tID:1\tSM:S{index}\n".encode()
        (folder / "files" / f"{index}.tsv").write_bytes(header + bodies[index % DISTINCT_FILES])


def write_store(n_samples: int, n_targets: int, folder: Path) -> None:
    """Write a store."""
    write_simulated_store(simulate(n_samples, n_targets), folder, threads=2)


# The label, the writer, the numbers of samples and targets, and what is read in the writer's folder.
CASES = [
    ("Matrix", write_matrix, 200, 200_000, "counts.tsv.gz"),
    ("Matrix in BGZF", write_bgzf, 200, 200_000, "counts.tsv.gz"),
    ("Wide matrix", write_matrix, 20_000, 2_000, "counts.tsv.gz"),
    ("Tall matrix", write_matrix, 4, 2_900_000, "counts.tsv.gz"),
    ("Matrix written as 12.0", write_decimals, 200, 50_000, "counts.tsv.gz"),
    ("GATK files", write_gatk_files, 50, 200_000, "files"),
    ("GATK files", write_gatk_files, 2_000, 10_000, "files"),
    ("Store", write_store, 200, 200_000, "cohort.zarr"),
]


def measure(path: Path) -> tuple[float, float]:
    """Read counts, and return the CPU seconds that it took and the process's peak memory in GB."""
    load_compiler()  # a run pays for this in any case
    keep_freed_memory()  # as the command does
    started = time.process_time()
    read_cohort(path, threads=2).close()
    seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def drivers_seconds(path: Path, client: Client) -> float:
    """Return the CPU seconds of this process, which is also the scheduler, while workers read counts."""
    started = time.process_time()
    read_cohort(path, client=client).close()
    return time.process_time() - started


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in a process of its own, so that its peak memory is its own too."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    """Print a row for each case."""
    args = argument_parser(__doc__, needs_shared=False).parse_args()
    rows = []
    with work_folder(args.work) as work, connect(workers=2) as client:
        for label, write, n_samples, n_targets, name in CASES:
            folder = work / f"reading-{write.__name__}-{n_samples}-{n_targets}"
            if not folder.exists():
                in_new_process(write, n_samples, n_targets, folder)
            seconds, peak_gb = min(in_new_process(measure, folder / name) for _ in range(REPEATS))
            on_driver = min(drivers_seconds(folder / name, client) for _ in range(REPEATS))
            row = {
                "Input": label,
                "Samples x targets": f"{n_samples:,} x {n_targets:,}",
                "CPU seconds": f"{seconds:.2f}",
                "ns a cell": f"{seconds / n_samples / n_targets * 1e9:.0f}",
                "Peak memory, GB": f"{peak_gb:.2f}",
                "Driver's CPU seconds, with workers": f"{on_driver:.2f}",
            }
            rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
