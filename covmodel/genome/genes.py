"""The genes of a cohort's targets, as far as their names tell them. `target_names.py` reads each name."""

from functools import cached_property

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.genome.target_names import fields_of, gene_lists, holds

UNNAMED_BASES = 100_000  # about a large gene; targets without a name are grouped by this many bases


class Genes:
    """The genes of a cohort's targets.

    Attributes
    ----------
    names
        The distinct lists of genes that the targets name, with commas between the genes. One may be empty.
    code_t
        Each target's index in `names`.
    opens_t
        Whether each target is the first of a stretch that belongs to one gene.
    """

    def __init__(self, targets: pd.DataFrame) -> None:
        self.code_t, self.names = gene_lists(targets["name"])
        is_unnamed_t = (self.names == "")[self.code_t]
        group_t = np.where(is_unnamed_t, targets["start"].to_numpy() // UNNAMED_BASES, 0)
        self.opens_t = changes(self.code_t, group_t, pd.factorize(targets["contig"])[0])

    def within(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the genes in each range of rows, joined by commas."""
        stretch_t = np.cumsum(self.opens_t) - 1
        stretch_names = self.names[self.code_t[self.opens_t]]
        # Many calls have the same genes, so each distinct range of stretches is listed once.
        n_bounds = len(stretch_names) + 1
        ranges, range_n = np.unique(stretch_t[first] * n_bounds + stretch_t[stop - 1] + 1, return_inverse=True)
        low, high = np.divmod(ranges, n_bounds)
        listed = stretch_names[low]
        for i in np.flatnonzero(high - low > 1):
            genes = ",".join(stretch_names[low[i] : high[i]]).split(",")
            listed[i] = ",".join(filter(None, dict.fromkeys(genes)))
        return listed[range_n]

    def rows_of(self, gene: str) -> np.ndarray:
        """Return the sorted rows of the targets whose name holds this gene."""
        rows = [np.zeros(0, np.int64)]
        order, bounds = self._rows_by_code
        longest_field = max(fields_of(gene), key=len)
        for code in self._codes_by_field.get(longest_field, []):
            if any(holds(part, gene) for part in self.names[code].split(",")):
                rows.append(order[bounds[code] : bounds[code + 1]])
        return np.sort(np.concatenate(rows))

    @cached_property
    def _codes_by_field(self) -> dict[str, list[int]]:
        """The names that have each field, so that a long list of genes needs no pass over all names for each."""
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.names):
            for field in set(fields_of(name.replace(",", "_"))) - {""}:
                codes.setdefault(field, []).append(code)
        return codes

    @cached_property
    def _rows_by_code(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the order of their codes, and where each code starts among them, up to the end."""
        return np.argsort(self.code_t, kind="stable"), np.append(0, np.cumsum(np.bincount(self.code_t)))
