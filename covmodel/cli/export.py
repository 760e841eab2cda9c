"""The `export` command."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.summary import list_files


class Format(StrEnum):
    """The formats that `export` offers. `covmodel.export` has a writer for each."""

    VCF = "vcf"
    BED = "bed"
    SEG = "seg"
    RATIOS = "ratios"
    TRACKS = "tracks"
    XLSX = "xlsx"
    GENES = "genes"
    PARQUET = "parquet"
    PLINK = "plink"
    REGENIE = "regenie"


def _filter(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Filters")


def export(
    results: shared.Results,
    formats: Annotated[
        list[Format],
        Argument(
            metavar="FORMAT",
            case_sensitive=False,
            help="Calls: vcf (a file for each sample), bed, seg (for IGV) or xlsx. "
            "Copy ratios: ratios (a matrix) or tracks (a bedGraph for each sample). "
            "Studies: genes (a matrix of copy numbers), parquet, plink or regenie.",
        ),
    ],
    out: shared.NewFolder,
    sample: Annotated[
        list[str] | None, _filter("NAME", "Only this sample, or those that a file lists. May be repeated.")
    ] = None,
    exclude_samples: Annotated[list[str] | None, _filter("NAME", "Leave out samples, named in the same way.")] = None,
    rare: Annotated[
        bool, _filter(None, "Only the calls that pass the recommended filter for rare CNVs.", "--rare")
    ] = False,
    min_quality: Annotated[float, _filter("Q", "Only calls of this quality or more.")] = 0,
    min_targets: Annotated[int, _filter("N", "Only calls of this many targets or more.")] = 0,
    min_size: Annotated[int, _filter("BASES", "Only calls this long or longer.")] = 0,
    max_size: Annotated[int | None, _filter("BASES", "Only calls this long or shorter.")] = None,
    min_frequency: Annotated[float, _filter("SHARE", "Only calls whose site has this frequency or more.")] = 0,
    max_frequency: Annotated[float, _filter("SHARE", "Only those with this frequency or less, such as 0.01.")] = 1,
) -> None:
    """Write the calls or the copy ratios in other tools' formats."""
    from covmodel.inputs.selection import chosen_samples
    from covmodel.result import Result

    result = Result.load(results)
    names = result.samples["sample"].tolist()
    chosen = chosen_samples(sample, names, "--sample") if sample else set(names)
    result.export(
        out,
        formats,
        chosen - chosen_samples(exclude_samples or [], names, "--exclude-samples"),
        min_quality=min_quality,
        min_targets=min_targets,
        min_size=min_size,
        max_size=max_size,
        min_frequency=min_frequency,
        max_frequency=max_frequency,
        rare=rare,
    )
    print(list_files(out))
