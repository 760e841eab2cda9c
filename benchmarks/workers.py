"""What two Dask workers cost: the driver's and scheduler's share of the CPU time, and the wall time over two threads.

The share is of the whole command on a store, with its imports. The wall times are of the 200 exomes from text, once
the workers and the threads have started and loaded the kernels. This needs Linux.
"""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil
from distributed import Client
from harness import COVMODEL, EXOME_TARGETS, argument_parser, exome_cohort, print_figures, run_covmodel, work_folder

from covmodel import Workspace, connect, read_cohort

POLL_SECONDS = 0.2  # a worker's last moments go uncounted, which can only raise the driver's share


@dataclass(frozen=True)
class Times:
    """What one run took."""

    wall_seconds: float
    cpu_seconds: float  # of the driver and any workers


def cpu_seconds(process: psutil.Process) -> float:
    """Return the user and system time of a process, without its children's."""
    times = process.cpu_times()
    return times.user + times.system


def exome_store(shared: Path, work: Path, n_samples: int, n_targets: int) -> Path:
    """Simulate exomes and store them, unless that is done, and return the store."""
    folder = exome_cohort(shared, work, n_samples, n_targets)
    store = folder / "cohort.zarr"
    if not store.exists():
        run_covmodel(folder / "counts.tsv.gz", store, verb="store")
    return store


def driver_share(store: Path, out: Path) -> str:
    """Run the command on two local workers, and describe the share of its own process, which holds the scheduler."""
    shutil.rmtree(out, ignore_errors=True)
    command = [*COVMODEL, "run", store, "-o", out, "--workers", "2", "--device", "cpu"]
    seconds_by_child = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        driver = psutil.Process(run.pid)
        # The driver's times can be read after its end, for as long as nobody has collected its status.
        while not os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(psutil.NoSuchProcess):
                for child in driver.children(recursive=True):
                    seconds_by_child[child.pid] = cpu_seconds(child)
            time.sleep(POLL_SECONDS)
        own = cpu_seconds(driver)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    total = own + sum(seconds_by_child.values())
    return f"{own / total:.1%} ({own:.1f} of {total:.1f} CPU seconds)"


def timed_run(counts: Path, out: Path, client: Client | None) -> Times:
    """Return the times of a whole run on the client's workers, or else on two threads."""
    worker_pids = client.run(os.getpid).values() if client else []
    processes = [psutil.Process(pid) for pid in (os.getpid(), *worker_pids)]
    cpu_before = sum(map(cpu_seconds, processes))
    started = time.perf_counter()
    with read_cohort(counts, scratch=out.parent, client=client, threads=2) as cohort:
        Workspace(cohort, client, threads=2, device="cpu").save(out, overwrite=True)
    return Times(wall_seconds=time.perf_counter() - started, cpu_seconds=sum(map(cpu_seconds, processes)) - cpu_before)


def compared(on_workers: list[float], on_threads: list[float]) -> str:
    """Describe the median ratio of some pairs of times, with its range."""
    ratios = [workers / threads for workers, threads in zip(on_workers, on_threads, strict=True)]
    return (
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}; "
        f"{median(on_workers):.1f} and {median(on_threads):.1f} seconds)"
    )


def workers_over_threads(counts: Path, out: Path, repeats: int) -> dict[str, str]:
    """Return the figures of two workers beside two threads."""
    on_threads = []
    on_workers = []
    with connect(workers=2) as client:
        timed_run(counts, out, None)  # these two load the kernels
        timed_run(counts, out, client)
        for _ in range(repeats):  # in turn, so that a drift in the machine's speed touches both alike
            on_threads.append(timed_run(counts, out, None))
            on_workers.append(timed_run(counts, out, client))
    return {
        "Two workers over two threads, wall time once started": compared(
            [times.wall_seconds for times in on_workers], [times.wall_seconds for times in on_threads]
        ),
        "The same, in CPU time": compared(
            [times.cpu_seconds for times in on_workers], [times.cpu_seconds for times in on_threads]
        ),
    }


def main() -> None:
    """Print both measures."""
    parser = argument_parser(__doc__)
    parser.add_argument("--samples", type=int, default=2000, help="of the store on which the share is measured")
    parser.add_argument("--targets", type=int, default=EXOME_TARGETS, help="of both cohorts")
    parser.add_argument("--repeats", type=int, default=5, help="of the wall times, of which the median counts")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with work_folder(args.work) as work:
        out = work / "workers-out"
        counts = exome_cohort(args.shared, work, n_targets=args.targets) / "counts.tsv.gz"
        ratios = workers_over_threads(counts, out, args.repeats)  # first, as it leaves the kernels compiled
        share = driver_share(exome_store(args.shared, work, args.samples, args.targets), out)
    shape = f"{args.samples:,} x {args.targets:,}"
    print_figures({f"{shape} from a store on two workers: the driver's and scheduler's share": share, **ratios})


if __name__ == "__main__":
    main()
