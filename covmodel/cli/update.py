"""The `update` command. It has no options for the genome build or the counting recipe, which the model sets."""

from typing import Annotated

from typer import Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.summary import summarize
from covmodel.counting.options import CountOptions
from covmodel.options import Options


@takes_cluster_options
def update(
    *,
    context: Context,
    counts: shared.Inputs,
    out: shared.ResultFolder,
    model: shared.SavedModel,
    half_life: Annotated[
        float, Option(min=1, metavar="N", help="The model's earlier samples weigh half as much after N new ones.")
    ] = Options.half_life,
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
    overwrite: shared.OverwriteResults = False,
    device: shared.Device = shared.DeviceName.AUTO,
    cluster: ClusterOptions,
    reference: shared.Reference = None,
    name_by_file: shared.NameByFile = False,
    trust_assay: shared.TrustAssay = False,
    verbose: shared.Verbose = False,
) -> None:
    """Call a batch, and write a new model that is trained on it too."""
    from covmodel.cli.pipeline import RunOptions, run_cohort

    options = RunOptions(
        counts=counts,
        out=out,
        model=model,
        update=True,
        half_life=half_life,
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
        counting=CountOptions(reference=reference, name_by_file=name_by_file, trust_assay=trust_assay),
    )
    with command_log(context, verbose):
        result = run_cohort(options, cluster, verbose=verbose)
    print(summarize(result, out))
