"""The targets and samples that --regions, --exclude-regions and --exclude-samples keep."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.inputs.intervals import read_target_table
from covmodel.inputs.sample_sheet import is_sample_column
from covmodel.inputs.targets import contig_names, coordinates
from covmodel.io.paths import typed_lines
from covmodel.io.text import FilePath

Given = FilePath | Iterable[FilePath] | None
_TYPED_REGION = re.compile(r"(?P<contig>.+):(?P<start>\d{1,10})(?P<dash>-(?P<end>\d{1,10})?)?", re.ASCII)


class Selection:
    """Files of regions are read at once, so that a fault in one shows before the counts are read."""

    def __init__(self, regions: Given, exclude_regions: Given, exclude_samples: Given) -> None:
        self._regions, self._exclude_regions = _items(regions), _items(exclude_regions)
        self._exclude_samples = _items(exclude_samples)
        self.files = [
            item for item in (*self._regions, *self._exclude_regions, *self._exclude_samples) if _is_file(item)
        ]
        self._tables = {
            item: read_target_table(item) for item in self._regions + self._exclude_regions if _is_file(item)
        }
        self.checksums = {item: table.checksum for item, table in self._tables.items()}

    def targets(self, targets: pa.Table) -> np.ndarray:
        """Whether each is kept. A target lies in a region if they share a base."""
        kept_t = np.full(len(targets), not self._regions)
        for item in self._regions:
            kept_t |= self._inside(targets, item, "--regions")
        for item in self._exclude_regions:
            kept_t &= ~self._inside(targets, item, "--exclude-regions")
        if not kept_t.any():
            raise InputError("--exclude-regions leaves no target. Exclude less.")
        return kept_t

    def samples(self, names: list[str]) -> np.ndarray:
        """Whether each is kept."""
        known, excluded = set(names), set()
        for item in self._exclude_samples:
            if item in known:
                wanted = [("--exclude-samples", item)]
            elif _is_file(item):
                wanted = [(f"{item}, line {line}", name) for line, name in _listed_samples(Path(item), known)]
            else:
                wanted = [("--exclude-samples", name.strip()) for name in item.split(",") if name.strip()]
            if not wanted:
                raise InputError(f"--exclude-samples: {item!r} names no sample. Name some, or leave the option out.")
            for where, name in wanted:
                if name not in known:
                    near = difflib.get_close_matches(name, names[:10_000], n=1) or names[:1]
                    raise InputError(
                        f"{where}: no sample is called {name!r}. Spell it as the counts do: {near[0]!r}, say."
                    )
                excluded.add(name)
        if excluded == known:
            raise InputError("--exclude-samples leaves no sample. Exclude fewer.")
        return np.array([name not in excluded for name in names])

    def _inside(self, targets: pa.Table, item: str, option: str) -> np.ndarray:
        codes = {name: code for code, name in enumerate(contig_names(targets))}
        if item in self._tables:
            regions = self._tables[item].targets
            contig, start, end = coordinates(regions)
            known = np.array([codes.get(name, -1) for name in contig_names(regions)])
            found = {item: _overlaps(targets, known[contig], start, end)}
        else:
            found = {}
            for text in _typed_regions(item):
                name, first, last = _parse_region(text, codes, option)
                found[text] = _overlaps(targets, np.array([codes.get(name, -1)]), np.array([first]), np.array([last]))
        for text, inside_t in found.items():
            if not inside_t.any():
                raise InputError(
                    f"{option}: {text!r} matches no target. Give a contig, contig:start-end (1-based), or a BED or "
                    "interval_list file that exists, on the genome build of the counts."
                )
        return np.logical_or.reduce(list(found.values()))


def _items(given: Given) -> list[str]:
    items = [] if given is None else [given] if isinstance(given, str | int | os.PathLike) else given
    return list(map(str, items))


def _is_file(item: str) -> bool:
    return os.path.exists(item) and not os.path.isdir(item)


def _typed_regions(text: str) -> list[str]:
    """Commas part regions, unless they group the digits of a position."""
    text = re.sub(r"\s*(-|\u2013|\.\.(?!/))\s*", "-", re.sub(r"\s*:\s*", ":", text)) if ":" in text else text
    text = re.sub(r"(?<=[:-])\d{1,3}(,\d{3})+(?![\d:])", lambda number: number[0].replace(",", ""), text)
    return re.findall(r"[^\s,;]+", text) or [text]


def _parse_region(text: str, contigs: dict[str, int], option: str) -> tuple[str, int, int]:
    parts = _TYPED_REGION.fullmatch(text)
    if canonical_contig(text) in contigs or not parts:  # HLA contigs have colons in their names
        return canonical_contig(text), 1, limits.MAX_POSITION
    start = int(parts["start"])
    end = int(parts["end"] or limits.MAX_POSITION) if parts["dash"] else start
    if end < start:
        raise InputError(f"{option}: the region {text!r} is reversed. Give the lower position first.")
    return canonical_contig(parts["contig"]), min(start, limits.MAX_POSITION + 1), min(end, limits.MAX_POSITION)


def _overlaps(targets: pa.Table, contig_j: np.ndarray, start_j: np.ndarray, end_j: np.ndarray) -> np.ndarray:
    """Whether each target overlaps any region: whether those that start by its end reach its start."""
    contig_t, start_t, end_t = coordinates(targets)
    offset_t, real_j = contig_t.astype(np.int64) << 32, (contig_j >= 0) & (end_j >= start_j)
    first_j, last_j = ((contig_j[real_j].astype(np.int64) << 32) + ends[real_j] for ends in (start_j, end_j))
    order = np.argsort(first_j)
    reach_j = np.maximum.accumulate(np.append(-1, last_j[order]))
    return (
        reach_j[np.searchsorted(first_j[order], offset_t + np.maximum(start_t, end_t), "right")] >= offset_t + start_t
    )


def _listed_samples(path: Path, known: set[str]) -> list[tuple[int, str]]:
    """The first cell of each line, below a header if there is one."""
    listed = [
        (line, entry if entry in known else re.split(r"[\t,;]", entry)[0].strip('" '))
        for line, entry in typed_lines(path)
    ]
    return listed[1:] if listed and listed[0][1] not in known and is_sample_column(listed[0][1]) else listed
