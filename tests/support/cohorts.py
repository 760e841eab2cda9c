"""Small cohorts whose truth a test sets cell by cell, and ways to read the calls."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real cohorts in ../shared are absent")
AUTOSOMES = {"1": 300, "2": 300, "3": 200}
WITH_SEX = AUTOSOMES | {"X": 120, "Y": 16}


def layout(sizes, gene_gap=600_000, first=3_000_000):
    """Genes of ten exons."""
    parts = []
    for contig, size in sizes.items():
        index = np.arange(size)
        start = first + index // 10 * gene_gap + index % 10 * 2000
        names = [f"G{contig}x{i // 10}_{i % 10 + 1}" for i in index]
        parts.append(pd.DataFrame({"contig": contig, "start": start, "end": start + 149, "name": names}))
    return pd.concat(parts, ignore_index=True)


class Truth:
    """Set `copies` and `log_bias` (targets x samples), then draw counts or run."""

    def __init__(self, targets=AUTOSOMES, n_samples=40, *, seed=0, depth=400, karyotypes=None):
        self.rng = rng = np.random.default_rng(seed)
        self.targets = layout(targets) if isinstance(targets, dict) else targets
        self.names = [f"s{i}" for i in range(n_samples)]
        self.karyotypes = karyotypes or ["XX", "XY"] * (n_samples // 2) + ["XX"] * (n_samples % 2)
        n_targets = len(self.targets)
        self.copies = np.full((n_targets, n_samples), 2.0)
        for letter in "XY":
            self.copies[self.on(letter)] = [karyotype.count(letter) for karyotype in self.karyotypes]
        factors = rng.normal(size=(n_targets, 3)) * [0.15, 0.1, 0.05] @ rng.normal(size=(3, n_samples))
        self.log_bias = np.log(depth) + rng.normal(0, 0.3, (n_targets, 1)) + rng.normal(0, 0.2, n_samples) + factors
        self.dispersion = np.full((n_targets, n_samples), 0.002)

    def on(self, contig):
        return (self.targets["contig"] == contig).to_numpy()

    def counts(self):
        mean = np.exp(self.log_bias) * np.maximum(self.copies, 0.005) / 2
        counts = self.rng.poisson(mean * self.rng.gamma(1 / self.dispersion, self.dispersion))
        # No chance outliers, so that a test can demand exactly the planted events.
        reach = 3 * np.sqrt(mean + self.dispersion * mean**2)
        return counts.clip(np.floor(mean - reach), np.ceil(mean + reach)).astype(np.int64)

    def run(self, counts=None, *, sex=None, genome=None, names=None, threads=2, **options):
        counts = self.counts() if counts is None else counts
        names = names or [f"s{i}" for i in range(counts.shape[1])]
        with cohort_from_array(counts, self.targets, names, sex=sex) as cohort:
            return Workspace(cohort, threads=threads, genome=genome, options=Options(**options)).call()

    def interval(self, first, stop):
        rows = self.targets.iloc[first:stop]
        return pd.DataFrame(
            {"contig": [rows["contig"].iloc[0]], "start": rows["start"].min(), "end": rows["end"].max()}
        )


def passing(result):
    return result.calls[result.calls["filter"] == "PASS"]


def events(result):
    """The PASS calls, as (sample's column, first row, stop row, copy number)."""
    targets, column = result.targets, {name: i for i, name in enumerate(result.samples["sample"])}
    found = set()
    for call in passing(result).itertuples():
        inside = (targets["contig"] == call.contig) & (targets["start"] >= call.start) & (targets["end"] <= call.end)
        rows = np.flatnonzero(inside)
        found.add((column[call.sample], int(rows[0]), int(rows[-1]) + 1, call.cn))
    return found


def plant(truth, planted):
    for sample, first, stop, cn in planted:
        truth.copies[first:stop, sample] = cn
    return set(planted)


def flags(result):
    return {i: status for i, status in enumerate(result.samples["status"]) if status != "PASS"}
