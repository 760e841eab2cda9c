"""`covmodel run` and its options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from covmodel.cli import cluster_options as cluster
from covmodel.cli import count as counting
from covmodel.cli.store import ExcludeRegions, ExcludeSamples, Regions
from covmodel.counting.options import CountOptions
from covmodel.options import CHECKPOINT_SECONDS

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


def run(
    counts: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Count files, stores, BAM or CRAM files, or folders or lists of them."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="Folder for the results.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="Targets to count on, or their GC and names.")] = None,
    samples: Annotated[Path | None, Option(metavar="FILE", help="Table or PED file that declares sex.")] = None,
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
) -> None:
    """Fit the model to a cohort and call its CNVs."""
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
        resume=resume,
        checkpoint_every=checkpoint_every,
        regions=regions,
        exclude_regions=exclude_regions,
        exclude_samples=exclude_samples,
        counting=CountOptions(assay, padding, bin_size, min_mapq, reference, name_by_file, trust_assay),
    )
    joining = {"scheduler_file": scheduler_file, "tls_ca_file": tls_ca_file, "tls_cert": tls_cert, "tls_key": tls_key}
    print(summarize(run_cohort(options, **joining), out))
