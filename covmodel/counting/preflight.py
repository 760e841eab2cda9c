"""All that can be checked before any read is counted: the targets, the reference and the files' headers."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from covmodel.blocks.pool import Pool
from covmodel.counting.header import AlignmentFile, Contig, read_header, require_same_build
from covmodel.counting.options import CountOptions
from covmodel.counting.plan import make_plan
from covmodel.counting.reference import Reference
from covmodel.errors import InputError
from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.inputs.columns import COORDINATES, check_sample_names, find_columns
from covmodel.inputs.intervals import read_intervals
from covmodel.io.text import FilePath

LINES_SHOWN = 20


class Preflight:
    """A fault of one file goes to `faults`, so that the others can be counted. Any other is raised."""

    def __init__(self, paths: Sequence[Path], targets: FilePath | None, options: CountOptions, pool: Pool) -> None:
        self.options, self.recipe = options, options.recipe()
        if targets is None and self.recipe.assay != "genome":
            raise InputError("Counting needs the kit's targets. Give --targets FILE, or --assay genome for genomes.")
        intervals = None if targets is None else read_intervals(targets)
        self.reference = None if options.reference is None else Reference(options.reference, pool)
        self.files: dict[str, AlignmentFile] = {}  # by sample
        self.faults: list[str] = []
        self.notes: list[str] = []
        origins: dict[str, str] = {}
        first: tuple[dict[str, Contig], Path] | None = None
        for path in paths:
            try:
                file, contigs = read_header(path)
            except InputError as error:
                self.faults.append(str(error))
                continue
            if first is None:
                first = contigs, path
                self.targets, self.windows = make_plan(intervals, targets, *first, self.recipe)
                self._targets_per_contig = np.bincount(self.windows.contig_t)
            try:
                require_same_build(contigs, path, *first)
                self._check_contigs(contigs, path)
                name = self._name(file)
            except InputError as error:
                self.faults.append(str(error))
                continue
            try:
                check_sample_names([name], str(path), origins)
            except InputError as error:
                raise InputError(f"{error} With --name-by-file, samples are named after their files.") from None
            self.files[name] = file
        if first is None or not self.files:
            raise InputError("\n".join(shortened(self.faults)) or "No BAM or CRAM files were given. Give at least one.")
        self.recorded_recipe = asdict(self.recipe) | {"genome": _build(first[0])}
        self.keeps_intervals = False
        if intervals is not None and not self.recipe.bin_size:
            self.keeps_intervals = len(self.targets) == len(intervals)
            if not self.keeps_intervals:
                what = "repeated" if self.recipe.assay == "amplicon" else "overlapping"
                self.notes.insert(
                    0, f"{targets}: merging {what} targets left {len(self.targets):,} of {len(intervals):,}."
                )

    def _name(self, file: AlignmentFile) -> str:
        name = file.path.stem.strip() if self.options.name_by_file or not file.sample else file.sample
        if not file.sample and not self.options.name_by_file:
            self.notes.append(f"{file.path}: no read group names its sample, so it is named {name!r}.")
        try:
            is_sample = bool(find_columns([*COORDINATES, name], "").samples)
        except InputError:
            is_sample = False
        if not is_sample:
            raise InputError(
                f"{file.path}: the sample name {name!r} would pass for a column that describes the targets. "
                "Use --name-by-file, with a file of another name."
            )
        return name

    def _check_contigs(self, contigs: dict[str, Contig], path: Path) -> None:
        keys = self.windows.contigs
        if lacking := [number for number, key in enumerate(keys) if key not in contigs]:
            n_lacking = self._targets_per_contig[lacking].sum()
            example = self.targets["contig"].iloc[self._targets_per_contig[: lacking[0]].sum()]
            what = f"{path}: it lacks the contigs of {n_lacking:,} of {len(self.targets):,} targets, such as {example}"
            if 2 * n_lacking > len(self.targets):
                raise InputError(
                    f"{what}; its first is {next(iter(contigs.values())).name}. "
                    "Give targets for the genome that the reads were aligned to."
                )
            self.notes.append(f"{what}. They are no-calls.")
        if self.reference:
            self.reference.require_match({key: contigs[key] for key in keys if key in contigs}, path)

    def add_reference(self) -> None:
        """Gives the targets their GC, and drops the bins that lie wholly in gaps."""
        if not self.reference:
            return
        self.targets["gc"] = self.reference.gc(self.windows).round(4)
        if self.recipe.bin_size:
            is_known = np.isin(self.windows.contigs, list(self.reference.contigs))[self.windows.contig_t]
            is_kept = self.targets["gc"].notna().to_numpy() | ~is_known
            if not is_kept.any():
                raise InputError(f"{self.reference.path}: every bin lies in a gap. Check it and the targets.")
            self.targets, self.windows = self.targets[is_kept], self.windows.take(is_kept)


def _build(contigs: dict[str, Contig]) -> str | None:
    for name, build in BUILDS.items():
        lengths = zip(CHROMOSOMES, build.lengths, strict=True)
        if (matches := [contigs[key].length == length for key, length in lengths if key in contigs]) and all(matches):
            return name
    return None


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - LINES_SHOWN
    return lines if more <= 0 else [*lines[:LINES_SHOWN], f"... and {more:,} more."]
