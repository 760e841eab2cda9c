"""Recall of planted events in samples that are called against a saved model, frozen or updated, beside a joint fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from frames import result_of, sample_names, with_gc
from harness import argument_parser, plant_in_cohort, print_table, read_table, score_calls, work_folder, write_table
from simulated import score

from covmodel import Model, Result

BATCH = 8  # samples
COHORTS = ("exome-90", "panel-76", "amplicon-236")
SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class SpikedCohort:
    """A real cohort with planted events."""

    shared: Path
    folder: Path
    frame: pd.DataFrame

    def in_batches(self, names: list[str], model: Model) -> list[Result]:
        """Update the model with the named samples, batch by batch, and return each batch's result."""
        results = []
        for first in range(0, len(names), BATCH):
            result = result_of(self.frame, names[first : first + BATCH], model, update=True)
            results.append(result)
            model = result.model
        return results

    def recall(self, names: list[str], *results: Result) -> float:
        """Return the recall of some results by the shared script, on the named samples alone."""
        part = self.folder / "part"
        part.mkdir(exist_ok=True)
        truth = read_table(self.folder / "truth.tsv")
        calls = pd.concat(result.calls for result in results)
        write_table(self.frame.iloc[:, :4], part / "counts.tsv.gz")  # the script reads only the targets
        write_table(truth[truth["sample"].isin(names)], part / "truth.tsv")
        write_table(calls[calls["sample"].isin(names)], part / "calls.tsv")
        return score_calls(self.shared, "spikein", part, part / "calls.tsv")["recall"]


def in_thirds(cohort: SpikedCohort, joint: Result, seed: int) -> dict[str, float]:
    """Split the samples at random into thirds, and return the recalls in the last."""
    shuffled = np.random.default_rng(seed).permutation(sample_names(cohort.frame))
    first, middle, last = map(list, np.array_split(shuffled, 3))
    frozen = result_of(cohort.frame, first + middle).model
    start = result_of(cohort.frame, first).model
    updated = cohort.in_batches(middle, start)[-1].model
    return {
        "Last third: joint fit": cohort.recall(last, joint),
        "Frozen model of two thirds": cohort.recall(last, result_of(cohort.frame, last, frozen)),
        "A third, then updates": cohort.recall(last, *cohort.in_batches(last, updated)),
    }


def across_lab_batches(cohort: SpikedCohort, joint: Result, samples: pd.DataFrame) -> dict[str, float]:
    """Start a model on the lab's batch A, and return the recalls in the last samples of its batch B."""
    names = samples.groupby("batch_from_depth")["sample"].agg(list)
    start = result_of(cohort.frame, names["A"]).model
    earlier = cohort.in_batches(names["B"][: -2 * BATCH], start)
    last = names["B"][-2 * BATCH :]
    return {
        "Last 16 of batch B: joint fit": cohort.recall(last, joint),
        "Frozen model of batch A": cohort.recall(last, result_of(cohort.frame, last, start)),
        "Batch A, then updates": cohort.recall(last, *cohort.in_batches(last, earlier[-1].model)),
        "New factors at the first update": earlier[0].model.training.history[-1]["new_factors"],
    }


def measure(shared: Path, work: Path, name: str, seed: int) -> dict[str, float]:
    """Return the recalls of one real cohort at one seed."""
    source = shared / "data" / name
    folder = plant_in_cohort(shared, work, "spikein", name, seed)
    frame = with_gc(read_table(folder / "counts.tsv.gz"), source)
    cohort = SpikedCohort(shared=shared, folder=folder, frame=frame)
    joint = result_of(frame, sample_names(frame))
    figures = in_thirds(cohort, joint, seed)
    if name == "exome-90":
        figures |= across_lab_batches(cohort, joint, read_table(source / "samples.tsv"))
    return figures


def score_simulated(shared: Path, work: Path) -> dict[str, object]:
    """Call the second cohort of simulated-100 against the model of the first, and return its scores."""
    source = shared / "data" / "simulated-100"
    training = read_table(source / "counts.tsv.gz")
    calling = read_table(source / "calling_counts.tsv.gz")
    model = result_of(training, sample_names(training)).model
    result_of(calling, sample_names(calling), model).save(work / "calling", overwrite=True)
    return score(source, "calling_", work / "calling")


def main() -> None:
    """Print the mean recalls in the real cohorts, and the scores of the simulated one."""
    args = argument_parser(__doc__).parse_args()
    with work_folder(args.work) as work:
        means = {}
        for name in COHORTS:
            by_seed = [measure(args.shared, work, name, seed) for seed in SEEDS]
            means[name] = pd.DataFrame(by_seed).mean()
        table = pd.DataFrame(means).round(3).astype(object).fillna("")
        print_table(table.reset_index(names="Recall").to_dict("records"))
        print_table([score_simulated(args.shared, work)])


if __name__ == "__main__":
    main()
