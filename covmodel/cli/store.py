"""`covmodel store`: read counts once, for any number of later runs."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Regions = Annotated[
    list[str] | None,
    Option(metavar="REGION", help="Only these targets: a contig, CONTIG:START-END or a BED file. May be repeated."),
]
ExcludeRegions = Annotated[list[str] | None, Option(metavar="REGION", help="Leave out these targets. May be repeated.")]
ExcludeSamples = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave out a sample, or those that a file lists. May be repeated.")
]


def store(
    counts: Annotated[
        list[Path], Argument(metavar="COUNTS", help="Count files, stores, folders of them, or files that list them.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="STORE", help="The new store, such as cohort.zarr.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="Table that adds each target's GC and name.")] = None,
    samples: Annotated[Path | None, Option(metavar="FILE", help="Table or PED file that declares sex.")] = None,
    regions: Regions = None,
    exclude_regions: ExcludeRegions = None,
    exclude_samples: ExcludeSamples = None,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Default: all the cores allowed.")] = None,
) -> None:
    """Read counts into a store, which `run` opens at once."""
    from dask.system import cpu_count

    from covmodel.cli.progress import show_progress
    from covmodel.data.cohort_store import check_store_destination
    from covmodel.inputs.cohort import read_cohort
    from covmodel.io.atomic import existing_parent

    check_store_destination(out)
    threads = threads or cpu_count()
    with (
        show_progress() as progress,
        read_cohort(
            counts,
            targets=targets,
            samples=samples,
            regions=regions,
            exclude_regions=exclude_regions,
            exclude_samples=exclude_samples,
            scratch=existing_parent(out),
            threads=threads,
            progress=partial(progress, "read"),
        ) as cohort,
    ):
        cohort.save(out, threads=threads, progress=partial(progress, "save"))
    for note in cohort.notes:
        print(f"Note: {note}")
    print(f"Stored {len(cohort.samples):,} samples x {len(cohort.targets):,} targets in {out}")
