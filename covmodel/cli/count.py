"""The `count` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.progress import show_progress


@takes_cluster_options
def count(
    context: Context,
    files: Annotated[list[Path], Argument(metavar="BAM", help="BAM or CRAM files, folders or lists of them.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The count matrix, such as counts.tsv.gz.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="BED, interval_list or a table.")] = None,
    assay: shared.Assay = None,
    padding: shared.Padding = None,
    piece_size: shared.PieceSize = None,
    bin_size: shared.BinSize = None,
    min_mapq: shared.MinMapq = None,
    reference: shared.Reference = None,
    paralogs: shared.Paralogs = None,
    name_by_file: shared.NameByFile = False,
    trust_assay: shared.TrustAssay = False,
    *,
    cluster: ClusterOptions,
    overwrite: shared.OverwriteFile = False,
    verbose: shared.Verbose = False,
) -> None:
    """Count the reads of BAM and CRAM files on targets."""
    from covmodel.counting.job import count_reads

    with (
        command_log(context, verbose, is_saved=False),
        cluster.connect() as client,
        show_progress(plain=verbose) as progress,
    ):
        counted = count_reads(
            files,
            out,
            targets=targets,
            client=client,
            threads=cluster.n_threads,
            overwrite=overwrite,
            progress=partial(progress, "count"),
            assay=assay,
            padding=padding,
            piece_size=piece_size,
            bin_size=bin_size,
            min_mapq=min_mapq,
            reference=reference,
            paralogs=paralogs,
            name_by_file=name_by_file,
            trust_assay=trust_assay,
        )
    samples = f"{len(counted.samples):,} samples" if len(counted.samples) > 1 else counted.samples[0]
    reused = f" ({counted.n_reused:,} in an earlier run)" if counted.n_reused else ""
    print(f"Counted {samples}{reused} on {counted.n_targets:,} targets, into {out}.")
    for note in counted.notes:
        print(f"Note: {note}")
