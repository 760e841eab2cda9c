"""Where each sample lies in the plots of a run's health."""

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.genome.contigs import canonical_contig


def sample_health(findings: Findings) -> pd.DataFrame:
    """Return the table of samples with four more columns, which are NaN where the run did not measure them.

    `factor1` and `factor2` are the two strongest bias factors. `X` and `Y` are the copies of those chromosomes.
    """
    factors = findings.factors.reindex(columns=["factor1", "factor2"]).astype(np.float64)
    health = pd.concat([findings.samples, factors], axis=1).assign(X=np.nan, Y=np.nan)
    ploidy = findings.ploidy
    for contig in ploidy["contig"].unique():
        chromosome = canonical_contig(contig)
        if chromosome in ("X", "Y"):
            copies = ploidy[ploidy["contig"] == contig].set_index("sample")["copies"]
            health[chromosome] = copies.reindex(health["sample"]).to_numpy(np.float64)
    return health
