"""Names for targets from an annotation, so that plots and pages show the genes and exons that the calls have."""

import numpy as np
import pandas as pd

from covmodel.genome.intervals import overlaps
from covmodel.genome.transcripts import MAIN, kinds_of, transcripts


def annotated_names(targets: pd.DataFrame, exons: pd.DataFrame) -> pd.Series:
    """Return a name such as BRCA1_12 for each target on a main exon, and its gene for any other within one.

    A target outside all genes keeps its own name.
    """
    name_t = targets["name"].to_numpy(object).copy()
    extents = transcripts(exons)
    target_n, extent_n = overlaps(targets, extents)
    name_t[target_n] = extents["gene"].to_numpy(object)[extent_n]

    main = exons[kinds_of(exons) == MAIN]
    target_n, exon_n = overlaps(targets, main)
    numbered_n = (main["gene"] + "_" + main["exon"].astype(str)).to_numpy(object)[exon_n]
    is_first_n = np.diff(target_n, prepend=-1) > 0
    name_t[target_n[is_first_n]] = numbered_n[is_first_n]
    for target, numbered in zip(target_n[~is_first_n].tolist(), numbered_n[~is_first_n], strict=True):
        name_t[target] += f",{numbered}"
    return pd.Series(name_t, targets.index, str)
