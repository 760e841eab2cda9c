"""The targets of all batches, as one table. Two targets are the same if they have exactly the same place."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.data.columns import TARGETS
from covmodel.data.extents import UNMASKED_STATUSES
from covmodel.genome.contigs import canonical_contig, contig_rank, spelt_like
from covmodel.genome.intervals import IntervalIndex
from covmodel.genome.target_index import TargetIndex

PLACE = ["contig", "start", "end"]
DECIMALS = {"depth": 1, "noise": 4, "callable": 3}  # of the columns that are averaged over the samples


@dataclass
class _Design:
    """One list of targets, with what the results that have it say of each."""

    table: pd.DataFrame
    total_tc: np.ndarray  # of each averaged column, over the samples
    weight_tc: np.ndarray


class TargetLists:
    """Collects the results' tables of targets. It keeps one for each distinct list, however many results have it."""

    def __init__(self) -> None:
        self._designs: list[_Design] = []

    def add(self, table: pd.DataFrame, n_samples_t: np.ndarray) -> int:
        """Take in a result's table, and how many of its samples have each target. Return the number of its list."""
        values_tc = table[list(DECIMALS)].to_numpy(np.float64)
        weight_tc = n_samples_t[:, None] * ~np.isnan(values_tc)
        total_tc = np.nan_to_num(values_tc) * weight_tc
        for number, design in enumerate(self._designs):
            if design.table[PLACE].equals(table[PLACE]):
                design.table = _with_best_words(design.table, table)
                design.total_tc += total_tc
                design.weight_tc += weight_tc
                return number
        self._designs.append(_Design(table=table, total_tc=total_tc, weight_tc=weight_tc))
        return len(self._designs) - 1

    def table(self, number: int) -> pd.DataFrame:
        """Return the targets of one list."""
        return self._designs[number].table

    def united(self) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """Return the table of all targets in genome order, and for each list the rows of its own."""
        tables = [design.table for design in self._designs]
        united, rows_of_lists = _united_places(tables)
        total_tc = np.zeros((len(united), len(DECIMALS)))
        weight_tc = np.zeros(total_tc.shape)
        for design, rows in zip(self._designs, rows_of_lists, strict=True):
            total_tc[rows] += design.total_tc
            weight_tc[rows] += design.weight_tc
            if len(tables) > 1:
                united = _with_best_words(united, design.table.set_axis(rows).reindex(united.index).fillna(united))
        with np.errstate(invalid="ignore"):
            means = dict(zip(DECIMALS, (total_tc / weight_tc).T, strict=True))
        return TARGETS.in_order(united.assign(**means).round(DECIMALS)), rows_of_lists


def covered_targets(targets: pd.DataFrame, has_t: np.ndarray) -> np.ndarray:
    """Tell for each target whether a kit has it, or has another that holds its middle."""
    index = TargetIndex(targets)
    middle_t = (index.start_t + index.end_t) // 2
    return has_t | IntervalIndex(index.start_t[has_t], index.end_t[has_t]).touches(middle_t, middle_t)


def respelt(contigs: pd.Series, known: list[str]) -> pd.Series:
    """Return some contigs' names as they are spelt among the known, or else in the manner of those."""
    by_key = {canonical_contig(name): name for name in known}
    spellings = {}
    for name in contigs.unique():
        key = canonical_contig(name)
        is_chromosome = key.isdecimal() or key in ("X", "Y")
        spellings[name] = by_key.get(key, spelt_like(key, known[0]) if is_chromosome else name)
    if all(name == spelling for name, spelling in spellings.items()):
        return contigs
    return contigs.map(spellings).astype(contigs.dtype)


def _united_places(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return a row for each distinct target, from the first table that has it, and the rows of each table's own."""
    if len(tables) == 1:
        return tables[0], [np.arange(len(tables[0]))]
    known = list(tables[0]["contig"].unique())
    parts = []
    for table in tables:
        table = table.assign(contig=respelt(table["contig"], known))
        known += [name for name in table["contig"].unique() if name not in known]
        # The repeats of one place pair off in order.
        parts.append(table.assign(repeat=table.groupby(PLACE, sort=False).cumcount()))
    stacked = pd.concat(parts, ignore_index=True)
    contig_n = pd.Index(sorted(known, key=contig_rank)).get_indexer(pd.Index(stacked["contig"]))
    keys = [contig_n, *(stacked[name].to_numpy() for name in ("start", "end", "repeat"))]
    order = np.lexsort(keys[::-1])
    is_new = changes(*(key[order] for key in keys))
    row_n = np.empty(len(stacked), np.int64)
    row_n[order] = np.cumsum(is_new) - 1
    united = stacked.iloc[order[is_new]].drop(columns="repeat").reset_index(drop=True)
    return united, np.split(row_n, np.cumsum([len(table) for table in tables])[:-1])


def _with_best_words(table: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Return some targets with any name or caution that only a later table gives them, and the better status."""
    columns = {}
    for name in ("name", "caution"):
        if not table[name].equals(later[name]):
            columns[name] = table[name].where(~table[name].isin(["", "."]), later[name])
    if not table["status"].equals(later["status"]):
        masked = sorted({*table["status"].unique(), *later["status"].unique()} - set(UNMASKED_STATUSES))
        ranks = pd.Index([*UNMASKED_STATUSES, *masked])
        is_better_t = ranks.get_indexer(pd.Index(later["status"])) < ranks.get_indexer(pd.Index(table["status"]))
        columns["status"] = table["status"].mask(is_better_t, later["status"])
    return table.assign(**columns)
