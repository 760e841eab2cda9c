"""The `export` command."""

from enum import StrEnum
from typing import Annotated

from typer import Argument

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
    PLINK = "plink"


def export(
    results: shared.Results,
    formats: Annotated[
        list[Format],
        Argument(
            metavar="FORMAT...",
            case_sensitive=False,
            help="Calls: vcf (a file for each sample), bed, seg (for IGV) or xlsx. "
            "Copy ratios: ratios (a matrix) or tracks (a bedGraph for each sample). "
            "Studies: genes (a matrix of copy numbers) or plink.",
        ),
    ],
    out: shared.NewFolder,
    sample: shared.OnlySamples = None,
) -> None:
    """Write the calls or the copy ratios in other tools' formats."""
    from covmodel.result import Result

    Result.load(results).export(out, formats, sample or None)
    print(list_files(out))
