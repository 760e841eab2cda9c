"""`covmodel run`, `call` and `update`, which share most of their options."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from covmodel.cli import cluster_options as cluster
from covmodel.cli import count as counting
from covmodel.cli.clinic import AnnotationFile
from covmodel.cli.store import ExcludeRegions, ExcludeSamples, Regions
from covmodel.counting.options import CountOptions
from covmodel.options import CHECKPOINT_SECONDS, Options

GENOME_ALIASES = {"GRCh37": ("hg19", "b37"), "GRCh38": ("hg38",), "CHM13": ("T2T", "T2T-CHM13")}


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def parse_genome(text: str) -> str:
    for genome, aliases in GENOME_ALIASES.items():
        if text.lower() in (name.lower() for name in (genome, *aliases)):
            return genome
    raise typer.BadParameter(f"{text!r} is not a known build. Use GRCh37 (hg19, b37), GRCh38 (hg38) or CHM13 (T2T).")


def _run(
    counts: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Count files, stores, BAM or CRAM files, or folders or lists of them."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="Folder for the results.")],
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="OUT/model of an earlier run.")],
    half_life: Annotated[
        float, Option(min=1, metavar="N", help="What the model knows counts half after N new samples.")
    ] = Options.half_life,
    targets: Annotated[Path | None, Option(metavar="FILE", help="Targets to count on, or their GC and names.")] = None,
    samples: Annotated[
        Path | None, Option(metavar="FILE", help="Table or PED file that declares sex, and any parents.")
    ] = None,
    annotation: AnnotationFile = None,
    regions: Regions = None,
    exclude_regions: ExcludeRegions = None,
    exclude_samples: ExcludeSamples = None,
    genome: Annotated[
        str | None,
        Option(parser=parse_genome, metavar="BUILD", help="GRCh37, GRCh38 or CHM13. Default: told from the data."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in OUT.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on from OUT.checkpoint, if a run left one.")] = False,
    checkpoint_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="The least time between two checkpoints.")
    ] = CHECKPOINT_SECONDS,
    device: Annotated[Device, Option(case_sensitive=False, help="Where blocks are computed.")] = Device.AUTO,
    threads: cluster.Threads = None,
    workers: cluster.Workers = None,
    scheduler: cluster.Scheduler = None,
    scheduler_file: cluster.SchedulerFile = None,
    tls_ca_file: cluster.TlsCaFile = None,
    tls_cert: cluster.TlsCert = None,
    tls_key: cluster.TlsKey = None,
    assay: counting.Assay = None,
    padding: counting.Padding = None,
    bin_size: counting.BinSize = None,
    min_mapq: counting.MinMapq = None,
    reference: counting.Reference = None,
    name_by_file: counting.NameByFile = False,
    trust_assay: counting.TrustAssay = False,
    update: bool = False,
) -> None:
    from covmodel.cli.pipeline import RunOptions, run_cohort
    from covmodel.cli.summary import summarize

    options = RunOptions(
        counts,
        out,
        targets,
        samples,
        genome,
        threads=threads,
        workers=workers,
        scheduler=scheduler,
        device=device.value,
        overwrite=overwrite,
        annotation=annotation,
        model=model,
        update=update,
        half_life=half_life,
        resume=resume,
        checkpoint_every=checkpoint_every,
        regions=regions,
        exclude_regions=exclude_regions,
        exclude_samples=exclude_samples,
        counting=CountOptions(assay, padding, bin_size, min_mapq, reference, name_by_file, trust_assay),
    )
    joining = {"scheduler_file": scheduler_file, "tls_ca_file": tls_ca_file, "tls_cert": tls_cert, "tls_key": tls_key}
    print(summarize(run_cohort(options, **joining), out))


def _command(name: str, text: str, without: tuple[str, ...], **fixed: Any) -> Callable[..., None]:
    """Typer takes a command's options from its signature."""

    def command(**given: Any) -> None:
        _run(**given, **fixed)

    shown = [option for key, option in inspect.signature(_run).parameters.items() if key not in (*without, *fixed)]
    command.__name__, command.__doc__ = name, text
    command.__annotations__ = {option.name: option.annotation for option in shown}
    command.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return command


SET_BY_MODEL = ("genome", "resume", "checkpoint_every", "assay", "padding", "bin_size", "min_mapq")
run = _command("run", "Fit the model to a cohort and call its CNVs.", ("half_life",), model=None, update=False)
call = _command("call", "Call new samples against a saved model.", (*SET_BY_MODEL, "half_life"), update=False)
update = _command("update", "Call a batch, and write a new model that has learned from it.", SET_BY_MODEL, update=True)
