"""A model over 100 simulated batches whose biases drift, and two ways to follow the targets' noise."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import print_table

from covmodel import Model, Result, Workspace, cohort_from_array
from covmodel.em.targets import pool_noise
from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping

N_TARGETS, N_START, N_BATCHES, BATCH = 3000, 60, 100, 8
EVENTS_PER_SAMPLE = 10
STEP = 0.01  # of the random walk of each target's log bias, from one batch to the next


class Assay:
    def __init__(self) -> None:
        self.rng, targets = np.random.default_rng(0), simulate(1, N_TARGETS).targets
        self.targets = targets[~targets["contig"].isin(["X", "Y"])].drop(columns="gc")
        self.coefficient_tp = self.rng.normal([np.log(200), 0, 0, 0], [0.5, 0.15, 0.1, 0.06], (len(self.targets), 4))
        self.noise_t = self.rng.lognormal(np.log(0.003), 0.6, len(self.targets))

    def drift(self) -> None:
        self.coefficient_tp += self.rng.normal(0, [STEP, STEP / 3, STEP / 3, STEP / 3], self.coefficient_tp.shape)
        self.noise_t *= self.rng.lognormal(0, 3 * STEP, len(self.noise_t))

    def draw(self, n_samples: int) -> tuple[np.ndarray, pd.DataFrame]:
        rng, ratio_ts, events = self.rng, np.ones((len(self.targets), n_samples)), []
        for sample in np.repeat(np.arange(n_samples), EVENTS_PER_SAMPLE):
            first, kind = rng.integers(len(ratio_ts) - 3), rng.choice(["DEL", "DUP"])
            rows = self.targets.iloc[first : first + rng.integers(1, 4)]
            ratio_ts[first : first + len(rows), sample] = 0.5 if kind == "DEL" else 1.5
            events.append((f"S{sample}", rows["contig"].iloc[0], rows["start"].iloc[0], rows["end"].max(), kind))
        mean_ts = np.exp(self.coefficient_tp @ np.r_[np.ones((1, n_samples)), rng.normal(size=(3, n_samples))])
        shape_t = 1 / self.noise_t[:, None]
        counts_ts = rng.poisson(mean_ts * ratio_ts * rng.gamma(shape_t, 1 / shape_t, mean_ts.shape))
        return counts_ts, pd.DataFrame(events, columns=["sample", "contig", "start", "end", "type"])

    def call(self, counts_ts: np.ndarray, **options: object) -> Result:
        with cohort_from_array(counts_ts, self.targets, [f"S{s}" for s in range(counts_ts.shape[1])]) as cohort:
            return Workspace(cohort, threads=1, **options).call()


def recall(truth: pd.DataFrame, result: Result) -> float:
    return overlapping(truth, result.calls.query("filter == 'PASS'"))["event"].nunique() / len(truth)


def megabytes(model: Model) -> float:
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return sum(path.stat().st_size for path in Path(folder, "model").iterdir()) / 1e6


def follow_drift() -> None:
    assay, rows = Assay(), []
    frozen = model = assay.call(assay.draw(N_START)[0]).model
    for _ in range(N_BATCHES):
        assay.drift()
        (counts_ts, truth), started = assay.draw(BATCH), time.process_time()
        result = assay.call(counts_ts, model=model, update=True)
        seconds, model = time.process_time() - started, result.model
        recalls = recall(truth, result), recall(truth, assay.call(counts_ts, model=frozen))
        rows.append((*recalls, len(model.priors.precision_k), megabytes(model), seconds))
    table = pd.DataFrame(rows, columns=["Recall", "Recall if frozen", "Factors", "Model, MB", "CPU seconds"])
    table.index = [f"{number // 20 * 20 + 1} to {number // 20 * 20 + 20}" for number in range(N_BATCHES)]
    print_table(table.groupby(level=0).mean().round(3).reset_index(names="Batches").to_dict("records"))


def compare_optimizers() -> None:
    """On Gaussian residuals, whose variance is a known part and each target's own."""
    rows = []
    for step in (0, 0.03, 0.1):
        rng, counting = np.random.default_rng(0), 0.005
        true_t = rng.lognormal(np.log(0.003), 0.6, N_TARGETS)
        start_t = ((true_t + counting) * rng.chisquare(N_START, N_TARGETS) / N_START - counting).clip(1e-3)
        fisher_t, samples_t, errors = start_t, np.full(N_TARGETS, float(N_START)), []
        # AdaDelta has no learning rate, but its epsilon acts as one. Each row takes the best of these.
        epsilon_e1 = np.array([[1e-6], [1e-5], [1e-4], [1e-3]])
        log_et, squares_et, steps_et = np.tile(np.log(start_t), (4, 1)), 0.0, 0.0
        for _ in range(N_BATCHES):
            true_t = true_t * rng.lognormal(0, step, N_TARGETS)
            seen_t = (true_t + counting) * rng.chisquare(BATCH, N_TARGETS) / BATCH
            fisher_t, samples_t = pool_noise(seen_t - counting, BATCH, fisher_t, samples_t * 0.5 ** (BATCH / 200))
            variance_et = np.exp(log_et) + counting
            gradient_et = BATCH / 2 * np.exp(log_et) * (seen_t - variance_et) / variance_et**2
            squares_et = 0.95 * squares_et + 0.05 * gradient_et**2
            change_et = gradient_et * np.sqrt((steps_et + epsilon_e1) / (squares_et + epsilon_e1))
            log_et, steps_et = log_et + change_et, 0.95 * steps_et + 0.05 * change_et**2
            errors.append(
                (np.log((np.vstack([fisher_t, np.exp(log_et)]) + counting) / (true_t + counting)) ** 2).mean(1)
            )
        fisher, *adadelta = np.sqrt(np.mean(errors, axis=0)).round(3)
        rows.append({"Drift per batch": step, "Fisher": fisher, "AdaDelta": adadelta[0], "At its best": min(adadelta)})
    print_table(rows)


if __name__ == "__main__":
    follow_drift()
    compare_optimizers()
