"""What the benchmarks share: their options, measured runs of covmodel, the scripts in SHARED/bench, and tables."""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import covmodel

COVMODEL = (sys.executable, "-m", "covmodel")
EXOME_TARGETS = 191_786  # the size of the simulated exome in docs/benchmarks.md
# The options for the scripts that plant events in each real cohort.
PLANT_OPTIONS = {"exome-22": [], "exome-90": [], "panel-76": ["--rows", 4000], "amplicon-236": []}


@dataclass(frozen=True)
class Cost:
    """What one command took."""

    wall_seconds: float
    cpu_seconds: float  # user and system, of the command and all its child processes
    peak_gb: float  # resident, of the largest process


def argument_parser(description: str, needs_shared: bool = True) -> argparse.ArgumentParser:
    """Return a parser of `--work`, and of the folder of cohorts and scripts if the benchmark needs that."""
    parser = argparse.ArgumentParser(description=description)
    if needs_shared:
        parser.add_argument("shared", type=Path, help="the folder that holds bench/ and data/")
    parser.add_argument("--work", type=Path, help="keep inputs and results here, and reuse inputs already there")
    return parser


@contextmanager
def work_folder(kept: Path | None) -> Iterator[Path]:
    """Yield the folder that `--work` names, or else a temporary one."""
    # An installed package has its bytecode. A checkout may not, and each timed run would then compile the source.
    compileall.compile_dir(Path(covmodel.__file__).parent, quiet=1)
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
        yield kept
    else:
        with TemporaryDirectory(prefix="covmodel-benchmark-") as folder:
            yield Path(folder)


def run_script(shared: Path, name: str, *arguments: object) -> str:
    """Run one of the shared scripts, and return what it prints."""
    command = [sys.executable, "-B", shared / "bench" / name, *arguments]  # -B keeps bytecode out of their folder
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def plant_in_cohort(shared: Path, work: Path, script: str, cohort: str, seed: int) -> Path:
    """Plant events in a real cohort with a shared script, unless that is done, and return the folder."""
    folder = work / f"{script}-{cohort}-{seed}"
    if not (folder / "truth.tsv").exists():
        counts = shared / "data" / cohort / "counts.tsv.gz"
        run_script(shared, f"{script}.py", "plant", counts, folder, "--seed", seed, *PLANT_OPTIONS[cohort])
    return folder


def score_calls(shared: Path, script: str, planted: Path, calls: Path) -> dict[str, float]:
    """Return a shared script's scores of a table of calls, against the truth in the folder `planted`."""
    return json.loads(run_script(shared, f"{script}.py", "score", planted, calls))


def exome_cohort(shared: Path, work: Path, n_samples: int = 200, n_targets: int = EXOME_TARGETS) -> Path:
    """Simulate exomes with the shared script, unless that is done, and return their folder."""
    folder = work / f"{n_samples}x{n_targets}"
    if not folder.exists():
        run_script(shared, "exome.py", work / "partial", "--samples", n_samples, "--targets", n_targets)
        (work / "partial").rename(folder)  # so that an interrupted simulation is never reused
    return folder


def targets_option(cohort: Path) -> list[object]:
    """Return the option that gives a run the cohort's GC, or nothing if the cohort has none."""
    targets = cohort / "targets.tsv"
    return ["--targets", targets] if targets.exists() else []


def measure_command(command: Sequence[object], cores: Sequence[int] | None = None, folder: Path | None = None) -> Cost:
    """Run a command in `folder`, held by affinity to `cores` if they are given, and return its cost."""
    words = list(map(str, command))
    hold_to_cores = partial(os.sched_setaffinity, 0, cores) if cores else None
    started = time.perf_counter()
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, preexec_fn=hold_to_cores)
    _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        wall_seconds=wall_seconds,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_gb=usage.ru_maxrss * bytes_per_unit / 1e9,
    )


def run_covmodel(counts: Path, out: Path, *options: object, cores: list[int] | None = None, verb: str = "run") -> Cost:
    """Run covmodel into `out`, which is removed first, and return the cost of the whole command."""
    shutil.rmtree(out, ignore_errors=True)
    return measure_command([*COVMODEL, verb, counts, "-o", out, *options], cores)


def read_table(path: Path) -> pd.DataFrame:
    """Read a TSV file, with the names of contigs and samples as text."""
    return pd.read_csv(path, sep="\t", dtype={"contig": str, "sample": str})


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV file."""
    table.to_csv(path, sep="\t", index=False)


def read_run(out: Path) -> dict[str, Any]:
    """Return the content of a result's run.json."""
    return json.loads((out / "run.json").read_text())


def passing_calls(out: Path) -> pd.DataFrame:
    """Return the PASS calls of a result folder."""
    return read_table(out / "calls.tsv").query("filter == 'PASS'")


def print_table(rows: list[dict[str, object]]) -> None:
    """Print rows with the same keys as a Markdown table."""
    headings = list(rows[0])
    lines = [headings, ["---"] * len(headings)]
    lines += [list(row.values()) for row in rows]
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |")


def print_figures(figures: dict[str, str]) -> None:
    """Print named figures as a Markdown table of two columns."""
    print_table([{"Measure": name, "Value": value} for name, value in figures.items()])
