"""CPU seconds of each command and of its Python twin, on cohorts of several shapes.

A command's time includes its start. A twin's does not, as in a notebook: it is timed in this process, on a result that
it has just opened. benchmarks/counting.py times `count`.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    COVMODEL,
    EXOME_TARGETS,
    argument_parser,
    exome_cohort,
    measure_command,
    passing_calls,
    print_table,
    work_folder,
)
from matplotlib.figure import Figure

import covmodel
from covmodel import Model, Result, Workspace, read_cohort
from covmodel.plots import plot_region

# Samples x targets: a panel, a biobank's exomes, a few genomes, and a panel with very many samples.
SHAPES = ("30x2000", f"2000x{EXOME_TARGETS}", "6x600000", "6000x600")
WARM_UP_SHAPE = "20x1000"
BATCH_SAMPLES = 8
GENE_LIST_LENGTHS = (5, 2000)
FORMATS_OF_COHORT = ("bed", "seg", "xlsx", "genes", "plink")
FORMATS_OF_SAMPLE = ("vcf", "ratios", "tracks")  # for one sample, since they grow with every cell


@dataclass(frozen=True)
class Job:
    """One thing that users do."""

    name: str
    command: list[object]
    twin: Callable[[], object] | None


def fitting_jobs(counts: Path, folder: Path) -> list[Job]:
    """Return the jobs that make `folder`'s store, result and batch of new samples."""
    store = folder / "cohort.zarr"

    def save_store() -> None:
        with read_cohort(counts, scratch=folder) as cohort:
            cohort.save(folder / "new")

    def run() -> None:
        with read_cohort(store, scratch=folder) as cohort:
            Workspace(cohort).save(folder / "new")

    simulate = ["simulate", "--model", folder / "out" / "model", "--samples", BATCH_SAMPLES, "-o", folder / "batch"]
    return [
        Job(name="store", command=["store", counts, "-o", store], twin=save_store),
        Job(name="run, from the store", command=["run", store, "-o", folder / "out"], twin=run),
        Job(name=f"simulate, {BATCH_SAMPLES} samples", command=simulate, twin=None),
    ]


def model_jobs(folder: Path) -> list[Job]:
    """Return the jobs that take the batch of new samples and the model."""
    counts = folder / "batch" / "counts.tsv.gz"
    model = folder / "out" / "model"
    new = folder / "new"
    given = [counts, "--model", model, "-o", new]

    def call(update: bool) -> None:
        with read_cohort(counts, scratch=folder) as cohort:
            Workspace(cohort, model=Model.load(model), update=update).save(new)

    def validate() -> None:
        with read_cohort(counts, scratch=folder) as cohort:
            covmodel.validate(cohort, Model.load(model))

    return [
        Job(name="call, those samples", command=["call", *given], twin=lambda: call(False)),
        Job(name="update", command=["update", *given], twin=lambda: call(True)),
        Job(name="validate", command=["validate", *given], twin=validate),
        Job(name="info", command=["info", model], twin=lambda: repr(Model.load(model))),
    ]


def result_jobs(folder: Path) -> list[Job]:
    """Return the jobs that read the result. Those of one sample take the one with the first PASS call."""
    out = folder / "out"
    new = folder / "new"
    call = passing_calls(out).iloc[0]
    sample = call["sample"]
    place = f"{call['contig']}:{call['start']}-{call['end']}"
    interval = pd.DataFrame([call[["contig", "start", "end"]]])

    def plot() -> None:
        figure = Figure()
        plot_region(Result.load(out), sample, place, ax=figure.add_subplot())
        figure.savefig(folder / "twin.png")

    jobs = [
        Job(name="plot", command=["plot", out, "--sample", sample, place, "-o", folder / "plot.png"], twin=plot),
        Job(
            name="genotype, one interval",
            command=["genotype", out, place],
            twin=lambda: Result.load(out).genotype(interval),
        ),
        Job(
            name="genotype, one sample",
            command=["genotype", out, "--sample", sample],
            twin=lambda: Result.load(out).genotype(samples=sample),
        ),
        Job(
            name="blind-spots, one sample",
            command=["blind-spots", out, "--sample", sample],
            twin=lambda: Result.load(out).blind_spots_of(sample),
        ),
    ]
    for name in FORMATS_OF_COHORT + FORMATS_OF_SAMPLE:
        chosen = sample if name in FORMATS_OF_SAMPLE else None
        export = Job(
            name=f"export {name}, one sample" if chosen else f"export {name}",
            command=["export", out, name, "-o", new, *(["--sample", chosen] if chosen else [])],
            twin=lambda name=name, chosen=chosen: Result.load(out).export(new, name, chosen),
        )
        jobs.append(export)
    return jobs + report_jobs(folder, call)


def report_jobs(folder: Path, call: pd.Series) -> list[Job]:
    """Return a patient's reports, if the targets name enough genes. Each list has the gene of the patient's call."""
    out = folder / "out"
    new = folder / "new"
    names = [name for name in Result.load(out).genes.names if name and "," not in name]
    jobs = []
    for length in GENE_LIST_LENGTHS:
        if length > len(names):
            continue
        genes = [call["genes"].split(",")[0], *np.random.default_rng(0).choice(names, length - 1, replace=False)]
        gene_list = folder / f"genes-{length}.txt"
        gene_list.write_text("\n".join(genes))
        report = Job(
            name=f"report, {length:,} genes",
            command=["report", out, "--sample", call["sample"], "--genes", gene_list, "-o", new],
            twin=lambda genes=genes: Result.load(out).report(call["sample"], genes, new),
        )
        jobs.append(report)
    return jobs


def time_job(job: Job, folder: Path) -> str:
    """Return the CPU seconds of a command, and in brackets those of its twin."""
    shutil.rmtree(folder / "new", ignore_errors=True)
    text = f"{measure_command([*COVMODEL, *job.command]).cpu_seconds:.1f}"
    if job.twin:
        shutil.rmtree(folder / "new", ignore_errors=True)
        started = time.process_time()
        job.twin()
        text += f" ({time.process_time() - started:.1f})"
    return text


def time_shape(shared: Path, work: Path, shape: str) -> dict[str, str]:
    """Return the times of all jobs on one shape, by their names."""
    counts = exome_cohort(shared, work, *map(int, shape.split("x"))) / "counts.tsv.gz"
    folder = work / "commands"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    times = {job.name: time_job(job, folder) for job in fitting_jobs(counts, folder)}
    return times | {job.name: time_job(job, folder) for job in model_jobs(folder) + result_jobs(folder)}


def main() -> None:
    """Print a row for each job, with a column for each shape."""
    parser = argument_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="SAMPLESxTARGETS")
    args = parser.parse_args()
    with work_folder(args.work) as work:
        time_shape(args.shared, work, WARM_UP_SHAPE)  # compiles the kernels, and loads them here
        times = {shape: time_shape(args.shared, work, shape) for shape in args.shapes}
    names = dict.fromkeys(name for own in times.values() for name in own)
    print_table([{"Command": name} | {shape: own.get(name, "") for shape, own in times.items()} for name in names])


if __name__ == "__main__":
    main()
