"""A model over 100 simulated batches whose biases drift, and two ways to follow the targets' noise."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from frames import are_found
from harness import print_table

from covmodel import Model, Options, Result, Workspace, cohort_from_array
from covmodel.em.targets import pool_noise
from covmodel.simulate.cohort import simulate

N_TARGETS = 3000
N_FACTORS = 3
N_START = 60  # the samples of the first model
N_BATCHES = 100
BATCH = 8  # samples
BATCHES_PER_ROW = 20
EVENTS_PER_SAMPLE = 10
STEP = 0.01  # of the random walk of each target's log bias, from one batch to the next

COUNTING_VARIANCE = 0.005  # of a log count at a depth of 200
# AdaDelta has no learning rate, but its epsilon acts as one. The table shows the first of these, and the best.
EPSILONS = (1e-6, 1e-5, 1e-4, 1e-3)


class Assay:
    """A simulated assay whose biases, loadings and noise wander from batch to batch."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        targets = simulate(1, N_TARGETS).targets
        self.targets = targets[~targets["contig"].isin(["X", "Y"])].drop(columns="gc")
        n_targets = len(self.targets)
        self.coefficient_tp = self.rng.normal([np.log(200), 0, 0, 0], [0.5, 0.15, 0.1, 0.06], (n_targets, 4))
        self.noise_t = self.rng.lognormal(np.log(0.003), 0.6, n_targets)

    def drift(self) -> None:
        """Take one step of the random walk."""
        self.coefficient_tp += self.rng.normal(0, [STEP, STEP / 3, STEP / 3, STEP / 3], self.coefficient_tp.shape)
        self.noise_t *= self.rng.lognormal(0, 3 * STEP, len(self.noise_t))

    def draw(self, n_samples: int) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the counts of new samples, and the events that they carry."""
        ratio_ts, truth = self._draw_events(n_samples)
        factor_ks = self.rng.normal(size=(N_FACTORS, n_samples))
        design_ps = np.vstack([np.ones(n_samples), factor_ks])
        mean_ts = np.exp(self.coefficient_tp @ design_ps) * ratio_ts
        shape_t1 = 1 / self.noise_t[:, None]
        counts_ts = self.rng.poisson(mean_ts * self.rng.gamma(shape_t1, 1 / shape_t1, mean_ts.shape))
        return counts_ts, truth

    def call(self, counts_ts: np.ndarray, model: Model | None = None, update: bool = False) -> Result:
        """Return the result of some counts."""
        names = [f"S{column}" for column in range(counts_ts.shape[1])]
        with cohort_from_array(counts_ts, self.targets, names) as cohort:
            return Workspace(cohort, threads=1, model=model, update=update).call()

    def _draw_events(self, n_samples: int) -> tuple[np.ndarray, pd.DataFrame]:
        ratio_ts = np.ones((len(self.targets), n_samples))
        events = []
        for column in np.repeat(np.arange(n_samples), EVENTS_PER_SAMPLE):
            first = self.rng.integers(len(self.targets) - 3)
            kind = self.rng.choice(["DEL", "DUP"])
            stop = first + self.rng.integers(1, 4)
            ratio_ts[first:stop, column] = 0.5 if kind == "DEL" else 1.5
            rows = self.targets.iloc[first:stop]
            event = {
                "sample": f"S{column}",
                "contig": rows["contig"].iloc[0],
                "start": rows["start"].iloc[0],
                "end": rows["end"].max(),
                "type": kind,
            }
            events.append(event)
        return ratio_ts, pd.DataFrame(events)


def megabytes(model: Model) -> float:
    """Return the size of a model on disk."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        model.save(folder)
        return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def follow_drift() -> None:
    """Print the recall and the cost of a model that every batch updates, beside the recall of a frozen one."""
    assay = Assay()
    first_counts_ts, _ = assay.draw(N_START)
    frozen = assay.call(first_counts_ts).model
    model = frozen
    rows = []
    for number in range(N_BATCHES):
        assay.drift()
        counts_ts, truth = assay.draw(BATCH)
        started = time.process_time()
        result = assay.call(counts_ts, model, update=True)
        seconds = time.process_time() - started
        model = result.model
        n_before = number - number % BATCHES_PER_ROW
        row = {
            "Batches": f"{n_before + 1} to {n_before + BATCHES_PER_ROW}",
            "Recall": are_found(truth, result.calls).mean(),
            "Recall if frozen": are_found(truth, assay.call(counts_ts, frozen).calls).mean(),
            "Factors": model.n_factors,
            "Model, MB": megabytes(model),
            "CPU seconds": seconds,
        }
        rows.append(row)
    means = pd.DataFrame(rows).groupby("Batches", sort=False).mean()
    print_table(means.round(3).reset_index().to_dict("records"))


class Pooling:
    """Follows each target's noise as covmodel does, by pooling its estimates."""

    def __init__(self, start_t: np.ndarray) -> None:
        self.noise_t = start_t
        self.samples_t = np.full(len(start_t), float(N_START))

    def update(self, seen_t: np.ndarray) -> None:
        """Take in the variances of one batch."""
        kept_t = self.samples_t * 0.5 ** (BATCH / Options.half_life)
        self.noise_t, self.samples_t = pool_noise(seen_t - COUNTING_VARIANCE, BATCH, self.noise_t, kept_t)


class AdaDelta:
    """Follows each target's noise by AdaDelta's steps up the likelihood, on the log scale."""

    def __init__(self, start_t: np.ndarray, epsilon: float) -> None:
        self.noise_t = start_t
        self.epsilon = epsilon
        self.squared_gradient_t = np.zeros(len(start_t))
        self.squared_step_t = np.zeros(len(start_t))

    def update(self, seen_t: np.ndarray) -> None:
        """Take in the variances of one batch."""
        variance_t = self.noise_t + COUNTING_VARIANCE
        gradient_t = BATCH / 2 * self.noise_t * (seen_t - variance_t) / variance_t**2
        self.squared_gradient_t = 0.95 * self.squared_gradient_t + 0.05 * gradient_t**2
        step_t = gradient_t * np.sqrt((self.squared_step_t + self.epsilon) / (self.squared_gradient_t + self.epsilon))
        self.squared_step_t = 0.95 * self.squared_step_t + 0.05 * step_t**2
        self.noise_t = self.noise_t * np.exp(step_t)


def tracking_errors(drift: float) -> np.ndarray:
    """Return the root mean square error of the log variance, for pooling and then for AdaDelta at each epsilon.

    The residuals are Gaussian. Their variance is that of counting, which is known, and each target's own noise.
    """
    rng = np.random.default_rng(0)
    true_t = rng.lognormal(np.log(0.003), 0.6, N_TARGETS)
    seen_t = (true_t + COUNTING_VARIANCE) * rng.chisquare(N_START, N_TARGETS) / N_START
    start_t = (seen_t - COUNTING_VARIANCE).clip(1e-3)
    followers = [Pooling(start_t)] + [AdaDelta(start_t, epsilon) for epsilon in EPSILONS]
    squared_errors = np.zeros(len(followers))
    for _ in range(N_BATCHES):
        true_t = true_t * rng.lognormal(0, drift, N_TARGETS)
        variance_t = true_t + COUNTING_VARIANCE
        seen_t = variance_t * rng.chisquare(BATCH, N_TARGETS) / BATCH
        for index, follower in enumerate(followers):
            follower.update(seen_t)
            log_error_t = np.log((follower.noise_t + COUNTING_VARIANCE) / variance_t)
            squared_errors[index] += np.mean(log_error_t**2)
    return np.sqrt(squared_errors / N_BATCHES)


def compare_optimizers() -> None:
    """Print the errors of both ways to follow the noise, at three rates of drift."""
    rows = []
    for drift in (0, 0.03, 0.1):
        pooling, *adadelta = tracking_errors(drift).round(3)
        row = {"Drift per batch": drift, "Fisher": pooling, "AdaDelta": adadelta[0], "At its best": min(adadelta)}
        rows.append(row)
    print_table(rows)


def main() -> None:
    """Print both tables."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    follow_drift()
    compare_optimizers()


if __name__ == "__main__":
    main()
