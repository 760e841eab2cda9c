"""One small result with overlapping amplicons, on which a call's coordinates take in more targets than its own."""

from functools import cache

import numpy as np

from tests.support.cohorts import Truth, layout, passing, plant

# Rows 100 to 119, the genes G1x10 and G1x11, are tiled so closely that each overlaps four others on either side.
TILED = slice(100, 120)
MIDDLE_ROW = 104  # s0 lacks one copy of this
LAST_ROW = 109  # s1 lacks one copy of this, the last of G1x10


@cache
def amplicon_result():
    targets = layout({"1": 200, "2": 200})
    targets.loc[targets.index[TILED], "start"] = targets["start"][TILED.start] + 30 * np.arange(20)
    targets["end"] = targets["start"] + 149
    truth = Truth(targets, n_samples=30, depth=1500)
    plant(truth, [(0, MIDDLE_ROW, MIDDLE_ROW + 1, 1), (1, LAST_ROW, LAST_ROW + 1, 1)])
    result = truth.run()
    assert result.call_rows.loc[passing(result).index, "first"].tolist() == [MIDDLE_ROW, LAST_ROW]
    return result
