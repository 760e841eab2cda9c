"""One small result with each kind of call that a plot must show, under names that could be taken for markup."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support.cohorts import Truth, layout

MARKUP = "<img src=x onerror=alert(1)>"
CLOSER = "</script>"
FORMULA = "=1+1"
DOLLARS = r"$\bad{$ it's"
NAMES = [MARKUP, CLOSER, FORMULA, DOLLARS, "007", "a;=2+2", *(f"s{i}" for i in range(6, 27))]

# Positions in NAMES.
TRISOMIC = 6
MAN = 7
SHALLOW = 24
NOISY = 25
EMPTY = 26

ODD_GENES = {20: MARKUP, 40: CLOSER, 60: FORMULA, 80: DOLLARS}  # by first row
X = 1000  # its first row
Y = 1120
PLANTED = {
    (0, 22, 26, 1),
    (1, 42, 48, 3),
    (2, 60, 70, 0),
    (3, 83, 84, 1),
    (4, 103, 105, 1),  # targets that lie in two genes
    (5, 22, 26, 1),
    (TRISOMIC, 400, 600, 3),
    (MAN, X + 32, X + 37, 2),
}
SILENT_ROW = 125  # no reads in any sample


@cache
def reviewed_result():
    targets = layout({"1": 200, "2": 200, "3": 200, "4": 400, "X": 120, "Y": 16})
    for first, gene in ODD_GENES.items():
        targets.loc[first : first + 9, "name"] = [f"{gene}_{exon}" for exon in range(1, 11)]
    targets.loc[103:104, "name"] = ["G1x10_4,INNER_1", "G1x10_5,INNER_2"]
    targets.loc[300:301, "name"] = ["G2x10_exon1a", "ref|G2x10"]
    truth = Truth(targets, len(NAMES), depth=600, seed=3)
    for sample, first, stop, cn in PLANTED:
        truth.copies[first:stop, sample] = cn
    truth.log_bias[:, SHALLOW] -= np.log(4)
    truth.dispersion[:, NOISY] = 0.2
    counts = truth.counts()
    counts[:, EMPTY] = 0
    counts[SILENT_ROW] = 0
    return truth.run(counts, names=NAMES, genome="GRCh38", block_targets=64)


def copy_ratios(result):
    """Return the copy ratios by target and sample, as `covmodel export` reads them."""
    return pd.DataFrame(result.copy_ratios.read(np.arange(len(result.targets))), columns=NAMES)
