"""The `merge` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.progress import show_progress
from covmodel.cli.summary import summarize


@takes_cluster_options
def merge(
    *,
    context: Context,
    results: Annotated[
        list[Path], Argument(metavar="OUT", help="Results of `run`, `call`, `update` or `merge`, or a list of them.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="ALL", help="Folder for the merged result.")],
    ped: Annotated[Path | None, Option(metavar="FILE", help="PED file. A family may span several batches.")] = None,
    dosage: shared.Dosage = None,
    population: shared.Population = None,
    aliases: shared.Aliases = None,
    reviewed: shared.Reviewed = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in ALL.")] = False,
    cluster: ClusterOptions,
    verbose: shared.Verbose = False,
) -> None:
    """Join the results of several batches into one call set. It goes on reading their folders."""
    from covmodel import merging
    from covmodel.io.paths import expand_results

    with command_log(context, verbose), cluster.connect() as client, show_progress(plain=verbose) as progress:
        result = merging.merge(
            expand_results(results),
            out,
            client=client,
            threads=cluster.n_threads,
            overwrite=overwrite,
            ped=ped,
            dosage=dosage,
            population=population,
            aliases=aliases,
            reviewed=reviewed,
            progress=progress,
        )
    print(summarize(result, out))
