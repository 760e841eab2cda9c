"""The chromosomes of which a patient has an unusual number. No gene on one is negative, even outside any call."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from covmodel.calls.notes import USUAL_SEXES
from covmodel.data.findings import Findings
from covmodel.genome import regions
from covmodel.genome.contigs import canonical_contig


@dataclass(frozen=True)
class Aneuploidies:
    """What a patient's aneuploidies touch, be they called or only stated as a karyotype."""

    contigs: set[str]  # canonical
    touched_t: np.ndarray

    @classmethod
    def of(cls, findings: Findings, karyotype: str, passing: pd.DataFrame) -> Self:
        """Return those of a patient with this karyotype and these PASS calls."""
        region_t = findings.copy_ratios.region_t
        whole = passing[passing["start_quality"].isna()]  # the call of a whole chromosome has no borders
        contigs = {canonical_contig(name) for name in whole["contig"]}
        touched = set(region_t[whole["first"].to_numpy()].tolist())
        if karyotype not in USUAL_SEXES:
            n_y = karyotype.count("Y")
            if karyotype.count("X") != (1 if n_y else 2):
                contigs.add("X")
                touched.add(regions.X)
            if n_y > 1:
                contigs.add("Y")
                touched.add(regions.Y)
        if contigs & {"X", "Y"}:
            touched.add(regions.PAR)
        return cls(contigs=contigs, touched_t=np.isin(region_t, list(touched)))
