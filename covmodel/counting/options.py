"""What a user may choose about counting, and the recipe that follows from it."""

from dataclasses import dataclass
from pathlib import Path

from covmodel.core.limits import MAX_POSITION
from covmodel.errors import InputError

ASSAYS = ("capture", "amplicon", "genome")
# The defaults are GATK's, so that the counts of the two tools agree.
PADDING = 250  # as in PreprocessIntervals
BIN_SIZE = 1000  # as in PreprocessIntervals
MIN_MAPQ = 30  # as in CollectReadCounts
# By judgement: a piece of up to this size has about as many reads as a typical exon.
PIECE_SIZE = 400

MAX_PADDING = 1_000_000  # by judgement: more must be a slip of the keyboard
MIN_BIN_SIZE = 50  # by judgement: a bin or a piece is then already shorter than a read
MAX_MAPQ = 255  # BAM stores it in one byte


@dataclass(frozen=True)
class Recipe:
    """All that decides the counts, besides the reads and the targets."""

    assay: str
    padding: int  # 0 unless the assay is capture
    bin_size: int | None  # None unless the assay is genome
    min_mapq: int
    piece_size: int  # of the pieces of long targets; 0 if none is cut, and unless the assay is capture


@dataclass(frozen=True)
class CountOptions:
    """The options of `covmodel count`, by the same names. None stands for the assay's default."""

    assay: str | None = None
    padding: int | None = None
    bin_size: int | None = None
    min_mapq: int | None = None
    piece_size: int | None = None
    reference: str | Path | None = None
    paralogs: str | Path | None = None
    name_by_file: bool = False
    trust_assay: bool = False

    def recipe(self) -> Recipe:
        """Check the options, and return their recipe with the defaults filled in."""
        assay = (self.assay or "capture").lower()
        if assay not in ASSAYS:
            raise InputError(f"{self.assay!r} is not an assay. Use capture, amplicon or genome.")
        for option, value in (("--padding", self.padding), ("--piece-size", self.piece_size)):
            if value and assay != "capture":
                raise InputError(f"{option} is for --assay capture. Leave it out with --assay {assay}.")
        if self.bin_size is not None and assay != "genome":
            raise InputError(f"--bin-size is for --assay genome. Leave it out with --assay {assay}.")

        padding = 0
        if assay == "capture":
            padding = _whole_number("--padding", self.padding, default=PADDING, low=0, high=MAX_PADDING)
        piece_size = 0
        if assay == "capture" and self.piece_size != 0:
            piece_size = _whole_number(
                "--piece-size", self.piece_size, default=PIECE_SIZE, low=MIN_BIN_SIZE, high=MAX_POSITION
            )
        bin_size = None
        if assay == "genome":
            bin_size = _whole_number("--bin-size", self.bin_size, default=BIN_SIZE, low=MIN_BIN_SIZE, high=MAX_POSITION)
        min_mapq = _whole_number("--min-mapq", self.min_mapq, default=MIN_MAPQ, low=0, high=MAX_MAPQ)
        return Recipe(assay=assay, padding=padding, bin_size=bin_size, min_mapq=min_mapq, piece_size=piece_size)


def _whole_number(option: str, value: int | None, *, default: int, low: int, high: int) -> int:
    """Return an option's value, which must lie from `low` to `high`, or its default if it was not given."""
    if value is None:
        return default
    if value != int(value) or not low <= value <= high:
        raise InputError(f"{option} is {value}. Give a whole number from {low:,} to {high:,}.")
    return int(value)
