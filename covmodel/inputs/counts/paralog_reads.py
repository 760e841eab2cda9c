"""Gives the sums of paralogues, which a matrix has on its recipe's line, to the columns that they belong to.

People rename columns, as when two samples turn out to be swapped. So a sample is known by its counts at a few targets,
its *probes*, and its name only decides between samples that have the same.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from covmodel.data.paralog_reads import ParalogReads
from covmodel.errors import InputError
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.recipe import PARALOGS_KEY
from covmodel.inputs.targets import contig_names, coordinates

MIN_PROBES_SHARE = 0.25  # by judgement: with fewer of them left in the matrix, samples could be confused


def with_paralog_reads(matrix: Matrix) -> Matrix:
    """Return the matrix with the sums of paralogues apart from its recipe, under its samples' present names."""
    recipe = dict(matrix.provenance.recipe or {})
    if PARALOGS_KEY not in recipe:
        return matrix
    recorded = recipe.pop(PARALOGS_KEY)
    try:
        counted_name_of = _counted_names(matrix, recorded)
        records = [
            replace(record, sums_by_sample={new: record.sums_by_sample[old] for new, old in counted_name_of.items()})
            for record in map(ParalogReads.of_json, recorded["groups"])
        ]
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise InputError(
            f"{matrix.name}: its {PARALOGS_KEY} are damaged. Copy its first line as it was counted."
        ) from None
    matrix = replace(matrix, provenance=replace(matrix.provenance, recipe=recipe, paralogs=tuple(records)))
    if n_lost := len(matrix.samples) - len(counted_name_of):
        note = f"{n_lost:,} of its samples have changed since they were counted, so their paralogues are not typed."
        return matrix.with_notes([note])
    return matrix


def _counted_names(matrix: Matrix, recorded: dict[str, Any]) -> dict[str, str]:
    """Return the name that each sample had when it was counted, for those that can be told."""
    target_n = np.array([_find_target(matrix, *probe) for probe in recorded["probes"]])
    present = np.flatnonzero(target_n >= 0)
    if len(present) < max(MIN_PROBES_SHARE * len(target_n), 1):
        return {}
    names_by_counts = defaultdict(list)
    for name, text in recorded["probe_counts"].items():
        names_by_counts[tuple(np.array(text.split(), np.int64)[present].tolist())].append(name)
    counted_name_of = {}
    counts_ns = matrix.counts.read(matrix.rows[target_n[present]])
    for name, counts in zip(matrix.samples, counts_ns.T.tolist(), strict=True):
        names = names_by_counts.get(tuple(counts), [])
        if name in names or len(names) == 1:
            counted_name_of[name] = name if name in names else names[0]
    return counted_name_of


def _find_target(matrix: Matrix, contig: str, start: int, end: int) -> int:
    """Return the position of a target among the matrix's, or -1."""
    names = contig_names(matrix.targets)
    contig_t, start_t, end_t = coordinates(matrix.targets)
    found = [t for t in np.flatnonzero(start_t == start) if end_t[t] == end and names[contig_t[t]] == contig]
    return int(found[0]) if found else -1
