"""What a user may choose about counting, and the recipe that follows from it."""

from dataclasses import dataclass
from pathlib import Path

from covmodel.errors import InputError

ASSAYS = ("capture", "amplicon", "genome")
PADDING, BIN_SIZE, MIN_MAPQ = 250, 1000, 30
MAX_PADDING, MIN_BIN_SIZE = 1_000_000, 50


@dataclass(frozen=True)
class Recipe:
    """All that decides the counts, besides the reads and the targets."""

    assay: str
    padding: int
    bin_size: int | None
    min_mapq: int


@dataclass(frozen=True)
class CountOptions:
    """The options of `covmodel count`, by the same names. None is the assay's default."""

    assay: str | None = None
    padding: int | None = None
    bin_size: int | None = None
    min_mapq: int | None = None
    reference: str | Path | None = None
    name_by_file: bool = False
    trust_assay: bool = False

    def recipe(self) -> Recipe:
        assay = (self.assay or "capture").lower()
        if assay not in ASSAYS:
            raise InputError(f"{self.assay!r} is not an assay. Use capture, amplicon or genome.")
        if self.padding and assay != "capture":
            raise InputError(f"--padding is for --assay capture. Leave it out with --assay {assay}.")
        if self.bin_size is not None and assay != "genome":
            raise InputError(f"--bin-size is for --assay genome. Leave it out with --assay {assay}.")
        return Recipe(
            assay,
            _within("--padding", self.padding, PADDING, 0, MAX_PADDING) if assay == "capture" else 0,
            _within("--bin-size", self.bin_size, BIN_SIZE, MIN_BIN_SIZE, 2**31 - 1) if assay == "genome" else None,
            _within("--min-mapq", self.min_mapq, MIN_MAPQ, 0, 255),
        )


def _within(option: str, value: int | None, default: int, low: int, high: int) -> int:
    if value is None:
        return default
    if value != int(value) or not low <= value <= high:
        raise InputError(f"{option} is {value}. Give a whole number from {low:,} to {high:,}.")
    return int(value)
