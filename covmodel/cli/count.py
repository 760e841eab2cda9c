"""`covmodel count`, and the counting options that `run` shares with it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from covmodel.cli import cluster_options as cluster
from covmodel.counting.options import BIN_SIZE, MIN_MAPQ, PADDING


def _option(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Counting BAM and CRAM files", **details)


Assay = Annotated[str | None, _option(metavar="KIND", help="capture (the default), amplicon or genome.")]
Padding = Annotated[int | None, _option(metavar="N", help=f"Capture: bases added on each side. Default: {PADDING}.")]
BinSize = Annotated[int | None, _option(metavar="N", help=f"Genome: bases in a bin. Default: {BIN_SIZE}.")]
MinMapq = Annotated[int | None, _option(metavar="N", help=f"Least mapping quality. Default: {MIN_MAPQ}.")]
Reference = Annotated[Path | None, _option(metavar="FASTA", help="Adds GC, and drops a genome's gaps.")]
NameByFile = Annotated[bool, _option("--name-by-file", help="Name samples after their files, not their read groups.")]
TrustAssay = Annotated[bool, _option("--trust-assay", help="Count reads even if they look like another assay's.")]


def count(
    files: Annotated[list[Path], Argument(metavar="BAM...", help="BAM or CRAM files, folders or lists of them.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The count matrix, such as counts.tsv.gz.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="BED, interval_list or a table.")] = None,
    assay: Assay = None,
    padding: Padding = None,
    bin_size: BinSize = None,
    min_mapq: MinMapq = None,
    reference: Reference = None,
    name_by_file: NameByFile = False,
    trust_assay: TrustAssay = False,
    threads: cluster.Threads = None,
    workers: cluster.Workers = None,
    scheduler: cluster.Scheduler = None,
    scheduler_file: cluster.SchedulerFile = None,
    tls_ca_file: cluster.TlsCaFile = None,
    tls_cert: cluster.TlsCert = None,
    tls_key: cluster.TlsKey = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Count the reads of BAM and CRAM files on targets."""
    from dask.system import cpu_count

    from covmodel.blocks.cluster.connection import connect
    from covmodel.cli.progress import show_progress
    from covmodel.counting.job import count_reads

    threads = threads or cpu_count()
    joining = {"scheduler_file": scheduler_file, "tls_ca_file": tls_ca_file, "tls_cert": tls_cert, "tls_key": tls_key}
    with connect(workers, scheduler, threads, **joining) as client, show_progress() as progress:
        counted = count_reads(
            files,
            out,
            targets=targets,
            client=client,
            threads=threads,
            overwrite=overwrite,
            progress=partial(progress, "count"),
            assay=assay,
            padding=padding,
            bin_size=bin_size,
            min_mapq=min_mapq,
            reference=reference,
            name_by_file=name_by_file,
            trust_assay=trust_assay,
        )
    reused = f" ({counted.n_reused:,} in an earlier run)" if counted.n_reused else ""
    samples = f"{len(counted.samples):,} samples" if len(counted.samples) > 1 else counted.samples[0]
    print(f"Counted {samples}{reused} on {counted.n_targets:,} targets, into {out}.")
    for note in counted.notes:
        print(f"Note: {note}")
