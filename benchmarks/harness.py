"""What the benchmarks share: their options, measured runs of covmodel, the shared scripts, and tables."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float  # user and system, of covmodel and all its child processes
    peak_gb: float  # resident, of the largest process


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder that holds bench/ and data/")
    parser.add_argument("--work", type=Path, help="keep inputs and results here, and reuse inputs already there")
    return parser


@contextmanager
def work_folder(kept: Path | None) -> Iterator[Path]:
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
        yield kept
    else:
        with TemporaryDirectory(prefix="covmodel-benchmark-") as folder:
            yield Path(folder)


def run_script(shared: Path, name: str, *arguments: object) -> str:
    """Run one of the shared scripts and return what it prints. -B keeps bytecode out of their folder."""
    command = [sys.executable, "-B", shared / "bench" / name, *arguments]
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def exome_cohort(shared: Path, work: Path, n_samples: int = 200, n_targets: int = 191_786) -> Path:
    """The folder of a cohort from the shared simulator."""
    folder = work / f"{n_samples}x{n_targets}"
    if not folder.exists():
        run_script(shared, "exome.py", work / "partial", "--samples", n_samples, "--targets", n_targets)
        (work / "partial").rename(folder)  # so that an interrupted simulation is never reused
    return folder


def targets_option(cohort: Path) -> list[object]:
    """GC is used wherever a cohort has it."""
    return ["--targets", cohort / "targets.tsv"] if (cohort / "targets.tsv").exists() else []


def run_covmodel(counts: Path, out: Path, *options: object, cores: list[int] | None = None, verb: str = "run") -> Cost:
    """Time the whole command, held by affinity to `cores` if they are given."""
    command = list(map(str, [sys.executable, "-m", "covmodel", verb, counts, "-o", out, *options]))
    shutil.rmtree(out, ignore_errors=True)
    pin = (lambda: os.sched_setaffinity(0, cores)) if cores else None
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=pin)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"contig": str, "sample": str})


def passing_calls(out: Path) -> pd.DataFrame:
    return read_table(out / "calls.tsv").query("filter == 'PASS'")


def print_table(rows: list[dict[str, object]]) -> None:
    """Print rows with the same keys as a markdown table."""
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("| " + " | ".join(map(str, cells)) + " |")
