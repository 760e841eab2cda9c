"""Whether qualities mean what they say, on simulated exomes at three depths."""

import argparse

import numpy as np
import pandas as pd
from harness import print_table

from covmodel import Workspace, cohort_from_frame
from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping

QUALITIES = {
    "PASS": (10, np.inf),
    "Quality 5 to 10": (5, 10),
    "10 to 20": (10, 20),
    "20 to 30": (20, 30),
    "30 up": (30, np.inf),
}


def judged_calls(n_samples: int, depth: int, seed: int) -> pd.DataFrame:
    simulation = simulate(n_samples, 20_000, seed, depth=depth, events_per_sample=20)
    with cohort_from_frame(simulation.counts().assign(gc=simulation.targets["gc"])) as cohort:
        calls = Workspace(cohort).call().calls
    pairs = overlapping(simulation.truth, calls)
    right = pairs[pairs["cn"] == pairs["cn_called"]]
    return calls.assign(
        is_true=calls.index.isin(pairs["call"]),
        cn_is_right=calls.index.isin(right["call"]),
        start_is_right=calls.index.isin(pairs["call"][pairs["start"] == pairs["start_called"]]),
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    calls = pd.concat(
        judged_calls(n_samples, depth, seed)
        for seed in (1, 2, 3)
        for n_samples, depth in ((100, 40), (24, 80), (60, 200))
    )
    rows = []
    for label, (low, high) in QUALITIES.items():
        row = {"Calls": label}
        for name, right in {
            "quality": "is_true",
            "cn_quality": "cn_is_right",
            "start_quality": "start_is_right",
        }.items():
            chosen = (
                calls[calls["filter"] == "PASS"] if label == "PASS" else calls[calls[name].between(low, high, "left")]
            )
            promised = (10 ** (-chosen[name] / 10)).sum()
            row[f"{name}: wrong (promised) of all"] = f"{(~chosen[right]).sum()} ({promised:.1f}) of {len(chosen)}"
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
