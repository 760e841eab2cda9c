"""Whether qualities mean what they say, on simulated exomes at three depths."""

import argparse

import numpy as np
import pandas as pd
from harness import print_table

from covmodel import Workspace, cohort_from_frame
from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping

N_TARGETS = 20_000
SEEDS = (1, 2, 3)
COHORTS = ((100, 40), (24, 80), (60, 200))  # the number of samples, and their depth
QUALITY_CLASSES = {"Quality 5 to 10": (5, 10), "10 to 20": (10, 20), "20 to 30": (20, 30), "30 up": (30, np.inf)}
# Each quality, with the column that says whether its claim is right.
CLAIMS = {"quality": "is_true", "cn_quality": "cn_is_right", "start_quality": "start_is_right"}


def judged_calls(n_samples: int, depth: int, seed: int) -> pd.DataFrame:
    """Return the calls of a simulated cohort, with the columns that say which of their claims are right."""
    simulation = simulate(n_samples, N_TARGETS, seed, depth=depth, events_per_sample=20)
    with cohort_from_frame(simulation.counts().assign(gc=simulation.targets["gc"])) as cohort:
        calls = Workspace(cohort).call().calls
    pairs = overlapping(simulation.truth, calls)
    same_cn = pairs[pairs["cn"] == pairs["cn_called"]]
    same_start = pairs[pairs["start"] == pairs["start_called"]]
    return calls.assign(
        is_true=calls.index.isin(pairs["call"]),
        cn_is_right=calls.index.isin(same_cn["call"]),
        start_is_right=calls.index.isin(same_start["call"]),
    )


def errors(calls: pd.DataFrame, quality: str) -> str:
    """Return how many of the calls are wrong in one claim, and how many its qualities promise."""
    n_wrong = (~calls[CLAIMS[quality]]).sum()
    n_promised = (10 ** (-calls[quality] / 10)).sum()
    return f"{n_wrong} ({n_promised:.1f}) of {len(calls)}"


def main() -> None:
    """Print the errors among the PASS calls, and in each class of quality."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    tables = []
    for seed in SEEDS:
        for n_samples, depth in COHORTS:
            tables.append(judged_calls(n_samples, depth, seed))
    calls = pd.concat(tables)

    rows = []
    for label in ("PASS", *QUALITY_CLASSES):
        row = {"Calls": label}
        for quality in CLAIMS:
            if label == "PASS":
                is_chosen = calls["filter"] == "PASS"
            else:
                is_chosen = calls[quality].between(*QUALITY_CLASSES[label], inclusive="left")
            row[f"{quality}: wrong (promised) of all"] = errors(calls[is_chosen], quality)
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
