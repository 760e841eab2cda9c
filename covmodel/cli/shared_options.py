"""The arguments and options that several commands take. Typer names an option after the parameter that has its type."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from covmodel.counting.options import BIN_SIZE, MIN_MAPQ, PADDING, PIECE_SIZE

# Inputs

Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT", help="Count files, stores, BAM or CRAM files, or folders or lists of them."),
]
Results = Annotated[Path, Argument(metavar="OUT", help="The folder that `run`, `call`, `update` or `merge` wrote.")]
SavedModel = Annotated[Path, Option("--model", metavar="MODEL", help="OUT/model of an earlier run.")]
Targets = Annotated[Path | None, Option(metavar="FILE", help="Targets to count on, or their GC and names.")]
SampleSheet = Annotated[Path | None, Option(metavar="FILE", help="Table or PED file that declares sex.")]
FamilySheet = Annotated[
    Path | None, Option(metavar="FILE", help="Table or PED file that declares sex, and any parents.")
]
Labels = Annotated[
    list[str] | None,
    Option(metavar="COLUMN,...", help="Columns of --samples, such as run,barcode. Calls that follow one are filtered."),
]
Annotation = Annotated[Path | None, Option(metavar="FILE", help="GTF or GFF3, for genes, transcripts and exons.")]
Variants = Annotated[
    list[Path] | None,
    Option(metavar="VCF...", help="The samples' small variants: files, or a folder or list of them."),
]

# Knowledge of genes and CNVs


def _knowledge(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Lists for review")


Dosage = Annotated[list[Path] | None, _knowledge("FILE...", "ClinGen's lists of dosage-sensitive genes and regions.")]
Population = Annotated[
    list[Path] | None, _knowledge("FILE", "Table or VCF of the frequencies of CNVs. May be repeated.")
]
Aliases = Annotated[Path | None, _knowledge("FILE", "HGNC's table, so that an old symbol finds its gene.")]
Reviewed = Annotated[list[Path] | None, _knowledge("FILE...", "Verdicts that were saved from a report.")]

# Selections

Regions = Annotated[
    list[str] | None,
    Option(metavar="REGION", help="Only these targets: a contig, CONTIG:START-END or a BED file. May be repeated."),
]
ExcludeRegions = Annotated[list[str] | None, Option(metavar="REGION", help="Leave out these targets. May be repeated.")]
ExcludeSamples = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave out a sample, or those that a file lists. May be repeated.")
]
OnlySamples = Annotated[list[str] | None, Option(metavar="NAME", help="Only this sample. May be repeated.")]
MinExons = Annotated[
    int, Option(min=1, metavar="N", help="The test claims to find deletions of this many adjacent exons or more.")
]

# Outputs

ResultFolder = Annotated[Path, Option("--out", "-o", metavar="OUT", help="Folder for the results.")]
NewFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new or empty folder.")]
OverwriteResults = Annotated[bool, Option("--overwrite", help="Replace earlier results in OUT.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show the log on stderr while the work goes on.")]

# Where the work is done


class DeviceName(StrEnum):
    """The choices of `--device`."""

    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def _cluster(metavar: str, text: str, least: int | None = None) -> Any:
    return Option(metavar=metavar, help=text, min=least, rich_help_panel="Cores and clusters")


Device = Annotated[DeviceName, Option(case_sensitive=False, help="Where blocks are computed.")]
Threads = Annotated[int | None, _cluster("N", "Threads on this machine. Default: all the cores allowed.", least=1)]
Workers = Annotated[int | None, _cluster("N", "Start a local Dask cluster of N processes.", least=1)]
Scheduler = Annotated[str | None, _cluster("ADDRESS", "Join a running Dask cluster.")]
SchedulerFile = Annotated[Path | None, _cluster("FILE", "Join the Dask cluster whose scheduler wrote this file.")]
TlsCaFile = Annotated[Path | None, _cluster("FILE", "The certificate (PEM) that signed the scheduler's.")]
TlsCert = Annotated[Path | None, _cluster("FILE", "The certificate (PEM) to show to the scheduler.")]
TlsKey = Annotated[Path | None, _cluster("FILE", "Its private key (PEM), unless that is in the same file.")]

# How reads are counted


def _counting(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Counting BAM and CRAM files", **details)


Assay = Annotated[str | None, _counting(metavar="KIND", help="capture (the default), amplicon or genome.")]
Padding = Annotated[int | None, _counting(metavar="N", help=f"Capture: bases added on each side. Default: {PADDING}.")]
PieceSize = Annotated[
    int | None,
    _counting(
        metavar="N", help=f"Capture: targets over twice this are cut to it, or none with 0. Default: {PIECE_SIZE}."
    ),
]
BinSize = Annotated[int | None, _counting(metavar="N", help=f"Genome: bases in a bin. Default: {BIN_SIZE}.")]
MinMapq = Annotated[int | None, _counting(metavar="N", help=f"Least mapping quality. Default: {MIN_MAPQ}.")]
Reference = Annotated[Path | None, _counting(metavar="FASTA", help="Adds GC and a CRAM's bases, and drops gaps.")]
Paralogs = Annotated[
    Path | None, Option(metavar="FILE", help="Regions of near-identical genes to type, besides SMN. Needs --reference.")
]
NameByFile = Annotated[bool, _counting("--name-by-file", help="Name samples after their files, not their read groups.")]
TrustAssay = Annotated[bool, _counting("--trust-assay", help="Count reads even if they look like another assay's.")]
