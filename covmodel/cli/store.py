"""The `store` command, which reads counts once for any number of later runs."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.progress import show_progress
from covmodel.io.atomic import existing_parent


@takes_cluster_options
def store(
    *,
    context: Context,
    counts: Annotated[
        list[Path], Argument(metavar="COUNTS", help="Count files, stores, folders of them, or files that list them.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="STORE", help="The new store, such as cohort.zarr.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="Table that adds each target's GC and name.")] = None,
    samples: shared.SampleSheet = None,
    regions: shared.Regions = None,
    exclude_regions: shared.ExcludeRegions = None,
    exclude_samples: shared.ExcludeSamples = None,
    cluster: ClusterOptions,
    verbose: shared.Verbose = False,
) -> None:
    """Read counts into a store, which `run` opens at once."""
    from covmodel.data.cohort_store import check_store_destination
    from covmodel.inputs.cohort import read_cohort

    check_store_destination(out)
    threads = cluster.n_threads
    with (
        command_log(context, verbose, is_saved=False),
        cluster.connect() as client,
        show_progress(plain=verbose) as progress,
        read_cohort(
            counts,
            targets=targets,
            samples=samples,
            regions=regions,
            exclude_regions=exclude_regions,
            exclude_samples=exclude_samples,
            scratch=existing_parent(out),
            client=client,
            threads=threads,
            progress=partial(progress, "read"),
        ) as cohort,
    ):
        cohort.save(out, client=client, threads=threads, progress=partial(progress, "save"))
    for note in cohort.notes:
        print(f"Note: {note}")
    print(f"Stored {len(cohort.samples):,} samples x {len(cohort.targets):,} targets in {out}")
