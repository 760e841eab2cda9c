"""Genes and exon numbers, as far as the targets' names tell them.

A target that lies in several genes has their names between commas, as in `A_3,B_7`.
"""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes

_EXON_NUMBER = r"(?i)[_:|](?:ex|exon|cds|e)?_?\d+"
EXON_SUFFIX = _EXON_NUMBER + "$"
UNNAMED_BASES = 100_000  # about a large gene; targets without a name are grouped by this many bases
_FIELD_BORDER = re.compile(r"[_:|]")


def genes_in(name: str) -> list[str]:
    """Return the genes in one target's name, without their exon numbers."""
    return list(dict.fromkeys(re.sub(EXON_SUFFIX, "", part) for part in name.split(",")))


def exon_number(name: str, gene: str | None = None) -> int | None:
    """Return the exon number at the end of a target's name, or None if it has none.

    A target in several genes has a number for each. `gene` says which is meant, and without it there is no answer.
    """
    parts = name.split(",")
    if gene is not None:
        parts = [part for part in parts if _holds(re.sub(EXON_SUFFIX, "", part), gene)][:1]
    if len(parts) != 1:
        return None
    suffix = re.search(EXON_SUFFIX, parts[0])
    if suffix is None:
        return None
    return int(re.sub(r"\D", "", suffix[0]))


def _fields(name: str) -> list[str]:
    return _FIELD_BORDER.split(name.upper())


def _holds(name: str, gene: str) -> bool:
    """Tell whether `gene` is one or more whole fields of `name`, in any letter case.

    This is the one rule that finds a gene in a name: BRCA1 is in `ref|BRCA1` and `BRCA1_exon2a`, and not in `BRCA10`.
    """
    gene_fields = "_".join(_fields(gene))
    name_fields = "_".join(_fields(name))
    return f"_{gene_fields}_" in f"_{name_fields}_"


class Genes:
    """The genes of a cohort's targets.

    Attributes
    ----------
    names
        The distinct names of the targets, without exon numbers. The name of unnamed targets is empty.
    code_t
        Each target's index in `names`.
    opens_t
        Whether each target is the first of a stretch that belongs to one gene.
    """

    def __init__(self, targets: pd.DataFrame) -> None:
        names = targets["name"].str.replace(_EXON_NUMBER + "(,|$)", r"\1", regex=True)
        names = names.replace([".", "-"], "")  # what BED files hold in place of a name
        self.code_t, distinct = pd.factorize(names)
        self.names = np.asarray(distinct, object)
        is_unnamed_t = (self.names == "")[self.code_t]
        group_t = np.where(is_unnamed_t, targets["start"].to_numpy() // UNNAMED_BASES, 0)
        self.opens_t = changes(self.code_t, group_t, pd.factorize(targets["contig"])[0])

    def within(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the genes in each range of rows, joined by commas."""
        stretch_t = np.cumsum(self.opens_t) - 1
        stretch_names = self.names[self.code_t[self.opens_t]]
        low = stretch_t[first]
        high = stretch_t[stop - 1] + 1
        listed = stretch_names[low]
        for i in np.flatnonzero(high - low > 1):
            genes = ",".join(stretch_names[low[i] : high[i]]).split(",")
            listed[i] = ",".join(gene for gene in dict.fromkeys(genes) if gene)
        return listed

    def rows_of(self, gene: str) -> np.ndarray:
        """Return the sorted rows of the targets whose name holds this gene."""
        rows = [np.zeros(0, np.int64)]
        longest_field = max(_fields(gene), key=len)
        for code in self._codes_by_field.get(longest_field, []):
            if any(_holds(part, gene) for part in self.names[code].split(",")):
                rows.append(self._rows_by_code[code])
        return np.sort(np.concatenate(rows))

    @cached_property
    def _codes_by_field(self) -> dict[str, list[int]]:
        """The names that have each field, so that a long list of genes needs no pass over all names for each."""
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.names):
            for field in set(_fields(name.replace(",", "_"))) - {""}:
                codes.setdefault(field, []).append(code)
        return codes

    @cached_property
    def _rows_by_code(self) -> list[np.ndarray]:
        order = np.argsort(self.code_t, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.code_t))[:-1])
