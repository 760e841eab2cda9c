"""`covmodel report` and `covmodel validate`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from covmodel.cli import cluster_options as cluster
from covmodel.cli.store import ExcludeRegions, ExcludeSamples, Regions
from covmodel.errors import InputError

AnnotationFile = Annotated[Path | None, Option(metavar="FILE", help="GTF or GFF3, for genes, transcripts and exons.")]
NewFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new or empty folder.")]


def report(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder that `run`, `call` or `update` wrote.")],
    sample: Annotated[str, Option(metavar="NAME", help="The patient.")],
    genes: Annotated[Path, Option(metavar="FILE", help="The genes that were asked for.")],
    out: NewFolder,
    annotation: AnnotationFile = None,
    ped: Annotated[Path | None, Option(metavar="FILE", help="PED file, if the run had none.")] = None,
) -> None:
    """Write one patient's findings in some genes, as a page to print and as JSON."""
    from collections import Counter

    from covmodel.clinic.patient import read_genes
    from covmodel.result import Result

    findings = Result.load(results).report(sample, read_genes(genes), out, annotation=annotation, ped=ped)
    counts = Counter(gene["result"].replace("_", " ") for gene in findings["genes"])
    print(f"{', '.join(f'{count:,} {name}' for name, count in counts.items())}. See {out / 'report.html'}")


def validate(
    counts: Annotated[list[Path], Argument(metavar="INPUT...", help="Samples that the model has not learned.")],
    model: Annotated[Path, Option("--model", metavar="MODEL", help="OUT/model of an earlier run.")],
    out: NewFolder = Path("validation"),
    truth: Annotated[Path | None, Option(metavar="FILE", help="Known CNVs: sample, contig, start, end, type.")] = None,
    replicates: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="Samples of one person. May be repeated.")
    ] = None,
    against: Annotated[Path | None, Option(metavar="OLD_MODEL", help="List what has changed since this model.")] = None,
    rounds: Annotated[int, Option(min=1, max=1000, metavar="N", help="Plantings of each type in each sample.")] = 5,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed plants the same events.")] = 1,
    samples: Annotated[Path | None, Option(metavar="FILE", help="Table or PED file that declares sex.")] = None,
    regions: Regions = None,
    exclude_regions: ExcludeRegions = None,
    exclude_samples: ExcludeSamples = None,
    threads: cluster.Threads = None,
) -> None:
    """Measure an assay's sensitivity on its own samples."""
    from itertools import combinations

    from dask.system import cpu_count

    from covmodel.cli.progress import show_progress
    from covmodel.counting.inputs import counted_inputs
    from covmodel.counting.options import CountOptions
    from covmodel.data.model import Model
    from covmodel.inputs.cohort import read_cohort
    from covmodel.inputs.known_events import read_known_events
    from covmodel.io.atomic import existing_parent, require_new_folder
    from covmodel.validation.measuring import validate

    require_new_folder(out)
    groups, threads = [[name.strip() for name in text.split(",")] for text in replicates or ()], threads or cpu_count()
    if any(len(set(group)) < 2 for group in groups):
        raise InputError("--replicates takes two or more names with commas between them.")
    current, earlier = Model.load(model), Model.load(against) if against else None
    known = read_known_events(truth) if truth else None
    with (
        show_progress() as progress,
        TemporaryDirectory(dir=existing_parent(out), prefix="covmodel-") as scratch,
        counted_inputs(
            counts, None, out, CountOptions(), None, threads, partial(progress, "count"), current
        ) as counted,
        read_cohort(
            counted.counts,
            samples=samples,
            regions=regions,
            exclude_regions=exclude_regions,
            exclude_samples=exclude_samples,
            scratch=scratch,
            threads=threads,
        ) as cohort,
    ):
        pairs = [pair for group in groups for pair in combinations(group, 2)]
        found = validate(
            cohort,
            current,
            truth=known,
            replicates=pairs,
            against=earlier,
            rounds=rounds,
            seed=seed,
            progress=partial(progress, "validate"),
            threads=threads,
        )
        found.save(out)
    tables, used = found.tables, found.tables["samples"].query("used")
    print(tables["sensitivity"].query("by != 'gene'").to_string(index=False))
    print(
        f"Other PASS calls in a sample: {used['other_calls'].median():g} (median), {used['other_calls'].max()} at most"
    )
    if pairs:
        print("Calls that a replicate shares: {} of {}".format(*tables["replicates"][["in_both", "calls"]].sum()))
    if earlier:
        print(f"Changes from the old model: {len(tables['changes']):,}")
    print(*found.notes, f"Tables in {out}", sep="\n")
