"""The targets and samples that --regions, --exclude-regions and --exclude-samples keep."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.genome.contigs import contig_among
from covmodel.genome.intervals import IntervalIndex, contig_origins
from covmodel.genome.loci import Locus, parse_locus, tidy_loci
from covmodel.inputs.columns import column_key
from covmodel.inputs.intervals import TargetTable, read_target_table
from covmodel.inputs.sample_sheet import SAMPLE_COLUMNS
from covmodel.inputs.targets import contig_names, coordinates
from covmodel.io.paths import typed_lines
from covmodel.io.text import FilePath

Choice: TypeAlias = FilePath | Iterable[FilePath] | None  # one or more names, regions or files that list them

# The samples among which a misspelt name's nearest is sought. By judgement, since difflib is slow.
MAX_SUGGESTED_FROM = 10_000


class Selection:
    """What the three options ask for.

    Files of regions are read at once, so that a fault in one shows before the counts are read.

    Attributes
    ----------
    files
        All files that the options name.
    checksums
        The SHA-256 of each file of regions.
    """

    def __init__(self, regions: Choice = None, exclude_regions: Choice = None, exclude_samples: Choice = None) -> None:
        self._regions = _as_list(regions)
        self._exclude_regions = _as_list(exclude_regions)
        self._exclude_samples = _as_list(exclude_samples)
        region_files = [item for item in self._regions + self._exclude_regions if _is_file(item)]
        sample_files = [item for item in self._exclude_samples if _is_file(item)]
        self._tables = {path: read_target_table(path) for path in region_files}
        self.files = region_files + sample_files
        self.checksums = {path: table.checksum for path, table in self._tables.items()}

    def kept_targets(self, targets: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Tell for each target whether it is kept, and whether it is excluded.

        A target lies in a region if they share a base.
        """
        kept_t = np.full(len(targets), not self._regions)
        for item in self._regions:
            kept_t |= self._inside(targets, item, "--regions")
        excluded_t = np.zeros(len(targets), bool)
        for item in self._exclude_regions:
            excluded_t |= self._inside(targets, item, "--exclude-regions")
        kept_t &= ~excluded_t
        if not kept_t.any():
            raise InputError("--exclude-regions leaves no target. Exclude less.")
        return kept_t, excluded_t

    def kept_samples(self, names: list[str]) -> np.ndarray:
        """Tell for each sample whether it is kept."""
        excluded = chosen_samples(self._exclude_samples, names, "--exclude-samples")
        if excluded == set(names):
            raise InputError("--exclude-samples leaves no sample. Exclude fewer.")
        return np.array([name not in excluded for name in names])

    def _inside(self, targets: pa.Table, item: str, option: str) -> np.ndarray:
        """Tell for each target whether it lies in one value of an option: a file, or some typed regions."""
        axis = _TargetAxis(targets)
        if item in self._tables:
            matches = {item: axis.touches_table(self._tables[item])}
        else:
            matches = {text: axis.touches_locus(_parse_region(text, axis, option)) for text in _split_regions(item)}
        for text, inside_t in matches.items():
            if not inside_t.any():
                raise InputError(
                    f"{option}: {text!r} matches no target. Give a contig, contig:start-end (1-based), or a BED or "
                    "interval_list file that exists, on the genome build of the counts."
                )
        return np.logical_or.reduce(list(matches.values()))


def chosen_samples(items: list[str], names: list[str], option: str) -> set[str]:
    """Return those of the names that an option's values stand for. Each is a name, several with commas, or a file."""
    known = set(names)
    chosen = set()
    for item in items:
        named = _named_samples(item, known, option)
        if not named:
            raise InputError(f"{option}: {item!r} names no sample. Name some, or leave the option out.")
        for where, name in named:
            if name not in known:
                near = difflib.get_close_matches(name, names[:MAX_SUGGESTED_FROM], n=1) or names
                raise InputError(f"{where}: no sample is called {name!r}. Spell it as the counts do: {near[0]!r}, say.")
            chosen.add(name)
    return chosen


class _TargetAxis:
    """Sorted targets on the one axis of `covmodel.genome.intervals`."""

    def __init__(self, targets: pa.Table) -> None:
        self._contig_numbers = {name: number for number, name in enumerate(contig_names(targets))}
        contig_t, start_t, end_t = coordinates(targets)
        origin_t = contig_origins(contig_t)
        self._start_t = origin_t + start_t
        self._end_t = origin_t + np.maximum(start_t, end_t)  # a target of no length lies at its start

    def has_contig(self, name: str) -> bool:
        """Tell whether any target lies on a contig, however it is spelt."""
        return contig_among(name, self._contig_numbers) in self._contig_numbers

    def touches_table(self, table: TargetTable) -> np.ndarray:
        """Tell for each target whether it shares a base with any interval of a file."""
        contig_j, start_j, end_j = coordinates(table.targets)
        origin_j = self._origins(contig_names(table.targets))[contig_j]
        has_bases_j = end_j >= start_j
        return self._touches((origin_j + start_j)[has_bases_j], (origin_j + end_j)[has_bases_j])

    def touches_locus(self, locus: Locus) -> np.ndarray:
        """Tell for each target whether it shares a base with one interval."""
        origin_j = self._origins([locus.contig])
        return self._touches(origin_j + locus.start, origin_j + locus.end)

    def _origins(self, names: list[str]) -> np.ndarray:
        """Return each contig's origin. One that has no target lies before all others, and so overlaps nothing."""
        known = self._contig_numbers
        return contig_origins(np.array([known.get(contig_among(name, known), -1) for name in names]))

    def _touches(self, start_j: np.ndarray, end_j: np.ndarray) -> np.ndarray:
        return IntervalIndex(start_j, end_j).touches(self._start_t, self._end_t)


def _as_list(choice: Choice) -> list[str]:
    if choice is None:
        return []
    if isinstance(choice, str | int | os.PathLike):  # a contig may be given as a number
        return [str(choice)]
    return [str(item) for item in choice]


def _is_file(item: str) -> bool:
    """Tell whether an option's value names a file or a pipe."""
    return os.path.exists(item) and not os.path.isdir(item)


def _split_regions(text: str) -> list[str]:
    """Return the regions in some typed text. Commas part them, unless they group the digits of a position."""
    return re.findall(r"[^\s,;]+", tidy_loci(text)) or [text]


def _parse_region(text: str, axis: _TargetAxis, option: str) -> Locus:
    """Return the interval that a contig's name or `contig:start-end` stands for."""
    locus = parse_locus(text)
    if locus is None or axis.has_contig(text):  # HLA contigs have colons in their names
        return Locus(contig=text, start=1, end=limits.MAX_POSITION)
    if locus.end < locus.start:
        raise InputError(f"{option}: the region {text!r} is reversed. Give the lower position first.")
    return locus


def _named_samples(item: str, known: set[str], option: str) -> list[tuple[str, str]]:
    """Return the samples that one value of an option names, each after the words for where it does."""
    if item in known:
        return [(option, item)]
    if _is_file(item):
        return [(f"{item}, line {line}", name) for line, name in _listed_samples(Path(item), known)]
    return [(option, name.strip()) for name in item.split(",") if name.strip()]


def _listed_samples(path: Path, known: set[str]) -> list[tuple[int, str]]:
    """Return each line of a file with the name that it starts with, but for a header."""
    listed = []
    for line, entry in typed_lines(path):
        first_field = re.split(r"[\t,;]", entry)[0].strip('" ')
        listed.append((line, entry if entry in known else first_field))
    if listed:
        _, first_name = listed[0]
        if first_name not in known and column_key(first_name) in SAMPLE_COLUMNS:
            return listed[1:]
    return listed
