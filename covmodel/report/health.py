"""Where each sample lies in the plots of a run's health."""

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.genome.contigs import canonical_contig


def sample_health(result: Findings) -> pd.DataFrame:
    """The samples, with `factor1`, `factor2`, and their measured copies `X` and `Y`. NaN where the run has none."""
    factors = result.factors.reindex(columns=["factor1", "factor2"]).astype(np.float64)
    health = pd.concat([result.samples, factors], axis=1).assign(X=np.nan, Y=np.nan)
    for contig in result.ploidy["contig"].unique():
        if (name := canonical_contig(contig)) in ("X", "Y"):
            copies = result.ploidy[result.ploidy["contig"] == contig].set_index("sample")["copies"]
            health[name] = copies.reindex(health["sample"]).to_numpy(np.float64)
    return health
