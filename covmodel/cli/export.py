"""The `export` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    VCF = "vcf"
    BED = "bed"
    SEG = "seg"
    RATIOS = "ratios"
    TRACKS = "tracks"
    XLSX = "xlsx"
    GENES = "genes"
    PLINK = "plink"


def export(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder that `covmodel run` wrote.")],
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
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new or empty folder.")],
    sample: Annotated[list[str] | None, Option(metavar="NAME", help="Only this sample. May be repeated.")] = None,
) -> None:
    """Write the calls or the copy ratios in other tools' formats."""
    from covmodel.result import Result

    Result.load(results).export(out, formats, sample or None)
    print(f"Files in {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")
