"""The `run` command."""

from typing import Annotated

from typer import BadParameter, Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.summary import summarize
from covmodel.counting.options import CountOptions
from covmodel.errors import InputError
from covmodel.options import CHECKPOINT_SECONDS


def parse_genome(text: str) -> str:
    """Return the build that `--genome` names. An unknown one is a usage error, like any other bad option."""
    from covmodel.genome.builds import canonical_build

    try:
        return canonical_build(text)
    except InputError as error:
        raise BadParameter(str(error)) from None


@takes_cluster_options
def run(
    *,
    context: Context,
    counts: shared.Inputs,
    out: shared.ResultFolder,
    targets: shared.Targets = None,
    samples: shared.FamilySheet = None,
    labels: shared.Labels = None,
    annotation: shared.Annotation = None,
    variants: shared.Variants = None,
    dosage: shared.Dosage = None,
    population: shared.Population = None,
    aliases: shared.Aliases = None,
    reviewed: shared.Reviewed = None,
    regions: shared.Regions = None,
    exclude_regions: shared.ExcludeRegions = None,
    exclude_samples: shared.ExcludeSamples = None,
    genome: Annotated[
        str | None,
        Option(parser=parse_genome, metavar="BUILD", help="GRCh37, GRCh38 or CHM13. Default: told from the data."),
    ] = None,
    overwrite: shared.OverwriteResults = False,
    resume: Annotated[bool, Option("--resume", help="Go on from OUT.checkpoint, if a run left one.")] = False,
    checkpoint_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="The least time between two checkpoints.")
    ] = CHECKPOINT_SECONDS,
    device: shared.Device = shared.DeviceName.AUTO,
    cluster: ClusterOptions,
    assay: shared.Assay = None,
    padding: shared.Padding = None,
    piece_size: shared.PieceSize = None,
    bin_size: shared.BinSize = None,
    min_mapq: shared.MinMapq = None,
    reference: shared.Reference = None,
    paralogs: shared.Paralogs = None,
    name_by_file: shared.NameByFile = False,
    trust_assay: shared.TrustAssay = False,
    verbose: shared.Verbose = False,
) -> None:
    """Fit the model to a cohort and call its CNVs."""
    from covmodel.cli.pipeline import RunOptions, run_cohort

    options = RunOptions(
        counts=counts,
        out=out,
        genome=genome,
        resume=resume,
        checkpoint_every=checkpoint_every,
        targets=targets,
        samples=samples,
        labels=labels,
        annotation=annotation,
        variants=variants,
        dosage=dosage,
        population=population,
        aliases=aliases,
        reviewed=reviewed,
        regions=regions,
        exclude_regions=exclude_regions,
        exclude_samples=exclude_samples,
        overwrite=overwrite,
        device=device.value,
        counting=CountOptions(
            assay=assay,
            padding=padding,
            piece_size=piece_size,
            bin_size=bin_size,
            min_mapq=min_mapq,
            reference=reference,
            paralogs=paralogs,
            name_by_file=name_by_file,
            trust_assay=trust_assay,
        ),
    )
    with command_log(context, verbose):
        result = run_cohort(options, cluster, verbose=verbose)
    print(summarize(result, out))
