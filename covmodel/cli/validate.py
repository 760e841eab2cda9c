"""The `validate` command."""

from functools import partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Context, Exit, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.cluster_options import ClusterOptions, takes_cluster_options
from covmodel.cli.command_log import command_log
from covmodel.cli.progress import show_progress
from covmodel.counting.options import CountOptions
from covmodel.errors import InputError
from covmodel.io.atomic import existing_parent, require_new_folder

if TYPE_CHECKING:
    from covmodel.validation.measuring import Validation


NOT_PASSED_STATUS = 3  # 1 is for an error, and 2 for a wrong option


def parse_share(text: str) -> float:
    """Return a sensitivity that was typed like 0.95, 95 or 95%."""
    try:
        number = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        raise BadParameter("Give a share such as 0.95, or 95%.") from None
    return number / 100 if number > 1 or "%" in text else number


def _required(what: str) -> Any:
    return Option(parser=parse_share, metavar="SHARE", help=f"Pass only if this share of {what} is shown to be found.")


@takes_cluster_options
def validate(
    *,
    context: Context,
    counts: Annotated[list[Path], Argument(metavar="INPUT", help="Samples that the model was not trained on.")],
    model: shared.SavedModel,
    out: shared.NewFolder = Path("validation"),
    truth: Annotated[Path | None, Option(metavar="FILE", help="Known CNVs: sample, contig, start, end, type.")] = None,
    replicates: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="Samples of one person. May be repeated.")
    ] = None,
    against: Annotated[Path | None, Option(metavar="OLD_MODEL", help="List what has changed since this model.")] = None,
    require: Annotated[float | None, _required("deletions")] = None,
    require_duplications: Annotated[float | None, _required("duplications")] = None,
    min_exons: shared.MinExons = 1,
    rounds: Annotated[int, Option(min=1, max=1000, metavar="N", help="Plantings of each type in each sample.")] = 5,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed plants the same events.")] = 1,
    samples: shared.SampleSheet = None,
    regions: shared.Regions = None,
    exclude_regions: shared.ExcludeRegions = None,
    exclude_samples: shared.ExcludeSamples = None,
    device: shared.Device = shared.DeviceName.AUTO,
    cluster: ClusterOptions,
    verbose: shared.Verbose = False,
) -> None:
    """Measure an assay's sensitivity on its own samples."""
    require_new_folder(out)
    pairs = _replicate_pairs(replicates or [])

    from covmodel.blocks.cluster.workers import check_workers
    from covmodel.counting.inputs import counted_inputs
    from covmodel.data.model import Model
    from covmodel.inputs.cohort import read_cohort
    from covmodel.inputs.known_events import read_known_events
    from covmodel.validation import measuring

    threads = cluster.n_threads
    current_model = Model.load(model)
    old_model = Model.load(against) if against else None
    known_events = read_known_events(truth) if truth else None
    with (
        command_log(context, verbose),
        # Beside the output, because workers on other hosts see that file system and not this /tmp.
        TemporaryDirectory(dir=existing_parent(out), prefix="covmodel-", ignore_cleanup_errors=True) as scratch,
        cluster.connect() as client,
        show_progress(plain=verbose) as progress,
    ):
        check_workers(client, Path(scratch), device.value)
        with (
            counted_inputs(
                counts,
                targets=None,
                out=out,
                options=CountOptions(),
                client=client,
                threads=threads,
                progress=partial(progress, "count"),
                model=current_model,
            ) as inputs,
            read_cohort(
                inputs.counts,
                samples=samples,
                regions=regions,
                exclude_regions=exclude_regions,
                exclude_samples=exclude_samples,
                scratch=scratch,
                client=client,
                threads=threads,
            ) as cohort,
        ):
            validation = measuring.validate(
                cohort,
                current_model,
                client,
                truth=known_events,
                replicates=pairs,
                against=old_model,
                require=require,
                require_duplications=require_duplications,
                min_exons=min_exons,
                rounds=rounds,
                seed=seed,
                progress=partial(progress, "validate"),
                threads=threads,
                device=device.value,
            )
            validation.save(out)
    _print_summary(validation)
    print(f"Tables in {out}, and a page to sign in {out / 'validation.html'}")
    if validation.passed is not None:
        print(validation.tables["requirements"].to_string(index=False))
        print("The assay has passed." if validation.passed else "The assay has NOT passed.")
        raise Exit(0 if validation.passed else NOT_PASSED_STATUS)


def _replicate_pairs(groups: list[str]) -> list[tuple[str, str]]:
    """Return every pair of names within each comma-separated group."""
    pairs: list[tuple[str, str]] = []
    for group in groups:
        names = [name.strip() for name in group.split(",")]
        if len(set(names)) < 2:
            raise InputError("--replicates takes two or more names with commas between them.")
        pairs.extend(combinations(names, 2))
    return pairs


def _print_summary(validation: "Validation") -> None:
    tables = validation.tables
    print(tables["sensitivity"].query("by != 'gene'").to_string(index=False))
    other_calls = tables["samples"].query("used")["other_calls"]
    print(f"Other PASS calls in a sample: {other_calls.median():g} (median), {other_calls.max()} at most")
    if "replicates" in tables:
        replicates = tables["replicates"]
        print(f"Calls that a replicate shares: {replicates['in_both'].sum()} of {replicates['calls'].sum()}")
    if "changes" in tables:
        print(f"Changes from the old model: {len(tables['changes']):,}")
    for note in validation.notes:
        print(note)
