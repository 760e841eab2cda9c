"""Genes, as far as the targets' names tell them."""

import numpy as np
import pandas as pd

from covmodel.arrays import changes

EXON_SUFFIX = r"(?i)[_:|](?:ex|exon|cds|e)?_?\d+$"
UNNAMED_BASES = 100_000


class Genes:
    def __init__(self, targets: pd.DataFrame) -> None:
        names = (
            targets["name"].str.replace(EXON_SUFFIX.replace("$", "(,|$)"), r"\1", regex=True).replace([".", "-"], "")
        )
        self.code_t, unique = pd.factorize(names)
        self.names = np.asarray(unique, object)
        stretch_t = np.where((self.names == "")[self.code_t], targets["start"].to_numpy() // UNNAMED_BASES, 0)
        # A gene's run of consecutive targets. Targets without a name are grouped by position.
        self.opens_t = changes(self.code_t, stretch_t, pd.factorize(targets["contig"])[0])

    def within(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """For each range of rows, its genes, joined by commas."""
        run_t, name_of_run = np.cumsum(self.opens_t) - 1, self.names[self.code_t[self.opens_t]]
        low, high = run_t[first], run_t[stop - 1] + 1
        listed = name_of_run[low]
        for i in np.flatnonzero(high - low > 1):
            listed[i] = ",".join(filter(None, dict.fromkeys(",".join(name_of_run[low[i] : high[i]]).split(","))))
        return listed
