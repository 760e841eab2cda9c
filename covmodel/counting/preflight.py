"""Check all that can be checked before any read is counted: the targets, the reference and the files' headers."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.counting.header import AlignmentFile, Contigs, read_header, require_same_build
from covmodel.counting.options import CountOptions
from covmodel.counting.plan import make_plan
from covmodel.errors import InputError
from covmodel.genome.builds import CHROMOSOMES, build_of_lengths
from covmodel.genome.paralogs import BUILT_IN, Group, without_overlaps
from covmodel.inputs.columns import COORDINATES, check_sample_names, find_columns
from covmodel.inputs.counts.recipe import LENGTHS_KEY
from covmodel.inputs.intervals import read_intervals
from covmodel.inputs.paralog_file import read_paralogs, targeted_paralogs
from covmodel.io.text import FilePath

if TYPE_CHECKING:
    from covmodel.counting.reference import Reference

LINES_SHOWN = 20  # of faults or notes. By judgement: they fit on one screen.


class Preflight:
    """A cohort's inputs, which are checked as this is made.

    A fault of one file goes to `faults`, so that the others can be counted. Any other fault is raised. The first file
    whose header can be read sets the genome, which all the others must share.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        targets: FilePath | None,
        options: CountOptions,
        pool: Pool,
        known_paralogs: Sequence[Group] = (),
    ) -> None:
        self.options = options
        self.recipe = options.recipe()
        if targets is None and self.recipe.assay != "genome":
            raise InputError("Counting needs the kit's targets. Give --targets FILE, or --assay genome for genomes.")
        intervals = None if targets is None else read_intervals(targets)
        self.reference = None if options.reference is None else _open_reference(options.reference, pool)
        self._genome_file, self._genome = _first_genome(paths)
        self.plan = make_plan(intervals, targets, self._genome, self._genome_file, self.recipe)
        self._targets_by_contig = np.bincount(self.plan.windows.contig_t)

        self.files: dict[str, AlignmentFile] = {}  # those that can be counted, by sample
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.paralogs = self._find_paralogs(known_paralogs)
        self.plan = replace(self.plan, windows=replace(self.plan.windows, paralogs=self.paralogs))
        self.keeps_intervals = False  # whether the matrix's rows are just the user's intervals, or their pieces
        if intervals is not None and not self.recipe.bin_size:
            self._note_merging(intervals, targets)
        self._check_files(paths)
        if not self.files:
            raise InputError("\n".join(shortened(self.faults)))
        if self.paralogs and any(file.is_cram and not file.reference for file in self.files.values()):
            self.notes.append(
                "The bases of CRAM files can be read only with the --reference that has all their contigs. Without "
                "them, paralogues are told apart by where their reads were aligned, which is less sure."
            )

    @property
    def recorded_recipe(self) -> dict[str, Any]:
        """The recipe as a matrix and a model record it, with the reads' genome build.

        A default size of pieces that cut nothing is left out, so that such counts join those that were never cut.
        """
        recipe = asdict(self.recipe)
        is_cut = self.recipe.piece_size and len(self.plan.targets) > self.plan.n_uncut
        if not (is_cut or self.options.piece_size):
            del recipe["piece_size"]
        return recipe | {"genome": build_of_lengths({key: contig.length for key, contig in self._genome.items()})}

    @property
    def heading(self) -> dict[str, Any]:
        """The matrix's first line: the recipe, and those lengths of targeted contigs that its build does not tell."""
        recipe = self.recorded_recipe
        told = CHROMOSOMES if recipe["genome"] else ()
        keys = [key for key in self.plan.windows.contigs if key in self._genome and key not in told]
        if not keys:
            return recipe
        return recipe | {LENGTHS_KEY: {key: self._genome[key].length for key in keys}}

    def _find_paralogs(self, known: Sequence[Group]) -> tuple[Group, ...]:
        """Return the groups to count: those known from other counts, the user's, and those of the reads' build."""
        given = read_paralogs(self.options.paralogs, self.options.reference) if self.options.paralogs else []
        targeted, notes = targeted_paralogs(given, self.plan.targets)
        self.notes += notes
        if built_in := BUILT_IN.get(self.recorded_recipe["genome"]):
            targeted += targeted_paralogs([built_in], self.plan.targets)[0]
        return tuple(without_overlaps([*known, *targeted]))

    def _note_merging(self, intervals: pd.DataFrame, source: FilePath | None) -> None:
        n_rows = self.plan.n_uncut
        self.keeps_intervals = n_rows == len(intervals)
        if not self.keeps_intervals:
            kind = "repeated" if self.recipe.assay == "amplicon" else "overlapping"
            self.notes.append(f"{source}: merging {kind} targets left {n_rows:,} of {len(intervals):,}.")

    def _check_files(self, paths: Sequence[Path]) -> None:
        """Put each file in `files`, or its fault in `faults`. Two files of one sample are an error at once."""
        origin_by_sample: dict[str, str] = {}
        for path in paths:
            try:
                file, contigs = read_header(path)
                self._check_genome(contigs, path)
                sample = self._sample_name(file)
            except InputError as error:
                self.faults.append(str(error))
                continue
            try:
                check_sample_names([sample], str(path), origin_by_sample)
            except InputError as error:
                raise InputError(f"{error} With --name-by-file, samples are named after their files.") from None
            if self.paralogs and self.reference and file.is_cram:
                file = replace(file, reference=self.reference.location_for(contigs))
            self.files[sample] = file

    def _check_genome(self, contigs: Contigs, path: Path) -> None:
        """Refuse a file whose contigs disagree with the first file, the targets or the reference."""
        require_same_build(contigs, path, self._genome, self._genome_file)
        self._check_namesakes(contigs, path)
        self._check_lacking_contigs(contigs, path)
        if self.reference:
            targeted = {key: contigs[key] for key in self.plan.windows.contigs if key in contigs}
            self.reference.require_match(targeted, path)

    def _check_namesakes(self, contigs: Contigs, path: Path) -> None:
        """Refuse a file in which a target could lie on two contigs.

        Some releases of hg19 have two mitochondria, which are almost the same. Their reads count together.
        """
        for key in self.plan.windows.contigs:
            contig = contigs.get(key)
            if contig and contig.namesake and key != "MT":
                raise InputError(
                    f"{path}: it has both the contigs {contig.name} and {contig.namesake}, so it is unclear which "
                    "the targets there lie on. Align it to one genome."
                )

    def _check_lacking_contigs(self, contigs: Contigs, path: Path) -> None:
        """Refuse a file that lacks the contigs of most targets, and note one that lacks those of some."""
        lacking = [number for number, key in enumerate(self.plan.windows.contigs) if key not in contigs]
        if not lacking:
            return
        n_targets = len(self.plan.targets)
        n_lacking = self._targets_by_contig[lacking].sum()
        first_lacking_row = self._targets_by_contig[: lacking[0]].sum()
        example = self.plan.targets["contig"].iloc[first_lacking_row]
        finding = f"{path}: it lacks the contigs of {n_lacking:,} of {n_targets:,} targets, such as {example}"
        if 2 * n_lacking > n_targets:
            first_contig = next(iter(contigs.values()))
            raise InputError(
                f"{finding}; its first is {first_contig.name}. "
                "Give targets for the genome that the reads were aligned to."
            )
        self.notes.append(f"{finding}. They are no-calls.")

    def _sample_name(self, file: AlignmentFile) -> str:
        """Return the name of a file's column in the matrix."""
        if self.options.name_by_file:
            name = file.path.stem.strip()
        elif file.sample:
            name = file.sample
        else:
            name = file.path.stem.strip()
            self.notes.append(f"{file.path}: no read group names its sample, so it is named {name!r}.")
        if not _is_read_as_sample(name):
            raise InputError(
                f"{file.path}: the sample name {name!r} would pass for a column that describes the targets. "
                "Use --name-by-file, with a file of another name."
            )
        return name


def shortened(lines: list[str]) -> list[str]:
    """Return the first of some lines for the user, and a line that says how many more there are."""
    n_more = len(lines) - LINES_SHOWN
    if n_more <= 0:
        return list(lines)
    return [*lines[:LINES_SHOWN], f"... and {n_more:,} more."]


def _open_reference(path: str | Path, pool: Pool) -> "Reference":
    from covmodel.counting.reference import Reference  # other jobs need not wait for pysam

    return Reference(path, pool)


def _first_genome(paths: Sequence[Path]) -> tuple[Path, Contigs]:
    """Return the first file whose header can be read, and its contigs. If there is none, raise all the faults."""
    if not paths:
        raise InputError("No BAM or CRAM files were given. Give at least one.")
    faults = []
    for path in paths:
        try:
            _, contigs = read_header(path)
        except InputError as error:
            faults.append(str(error))
        else:
            return path, contigs
    raise InputError("\n".join(shortened(faults)))


def _is_read_as_sample(name: str) -> bool:
    """Tell whether the readers of counts would take a column of this name for a sample."""
    try:
        return bool(find_columns([*COORDINATES, name], "").samples)
    except InputError:
        return False
