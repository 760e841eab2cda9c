"""Small cohorts whose truth a test sets cell by cell, and ways to read the calls.

An event is a tuple of the sample's column, the first row, the row after the last, and the copy number.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array
from covmodel.data.findings import PASS

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real cohorts in ../shared are absent")
AUTOSOMES = {"1": 300, "2": 300, "3": 200}
WITH_SEX = AUTOSOMES | {"X": 120, "Y": 16}


def layout(sizes, gene_gap=600_000, first=3_000_000):
    """Return the given number of targets on each contig, in genes of ten exons. `G2x0_1` is the first on contig 2."""
    parts = []
    for contig, size in sizes.items():
        gene_t, exon_t = np.divmod(np.arange(size), 10)
        start_t = first + gene_t * gene_gap + exon_t * 2000
        names = [f"G{contig}x{gene}_{exon + 1}" for gene, exon in zip(gene_t, exon_t, strict=True)]
        parts.append(pd.DataFrame({"contig": contig, "start": start_t, "end": start_t + 149, "name": names}))
    return pd.concat(parts, ignore_index=True)


class Truth:
    """A cohort with three bias factors and no CNVs, in which women and men take turns.

    Change `copies`, `log_bias` or `dispersion`, each targets x samples. Then draw `counts`, or `run`.
    """

    def __init__(self, targets=AUTOSOMES, n_samples=40, *, seed=0, depth=400, karyotypes=None):
        self.rng = np.random.default_rng(seed)
        self.targets = layout(targets) if isinstance(targets, dict) else targets
        self.names = [f"s{i}" for i in range(n_samples)]
        self.karyotypes = karyotypes or ["XY" if i % 2 else "XX" for i in range(n_samples)]
        n_targets = len(self.targets)
        self.copies = np.full((n_targets, n_samples), 2.0)
        for letter in "XY":
            self.copies[self.on(letter)] = [karyotype.count(letter) for karyotype in self.karyotypes]

        loading_tk = self.rng.normal(size=(n_targets, 3)) * [0.15, 0.1, 0.05]
        factor_ks = self.rng.normal(size=(3, n_samples))
        bias_t1 = self.rng.normal(0, 0.3, (n_targets, 1))
        log_depth_s = self.rng.normal(0, 0.2, n_samples)
        self.log_bias = np.log(depth) + bias_t1 + log_depth_s + loading_tk @ factor_ks
        self.dispersion = np.full((n_targets, n_samples), 0.002)

    def on(self, contig):
        """Tell for each target whether it lies on this contig."""
        return (self.targets["contig"] == contig).to_numpy()

    def counts(self):
        """Draw negative binomial counts. Each call gives new ones."""
        mean_ts = np.exp(self.log_bias) * np.maximum(self.copies, 0.005) / 2
        return self.rng.poisson(mean_ts * self.rng.gamma(1 / self.dispersion, self.dispersion))

    def run(self, counts=None, *, sex=None, genome=None, names=None, threads=2, **options):
        """Call the given counts, or new ones, and return the result."""
        if counts is None:
            counts = self.counts()
        names = names or [f"s{i}" for i in range(counts.shape[1])]
        with cohort_from_array(counts, self.targets, names, sex=sex) as cohort:
            return Workspace(cohort, threads=threads, genome=genome, options=Options(**options)).call()

    def interval(self, first, stop):
        """Return a table of the one interval that these rows span."""
        rows = self.targets.iloc[first:stop]
        contig = rows["contig"].iloc[0]
        return pd.DataFrame({"contig": [contig], "start": rows["start"].min(), "end": rows["end"].max()})


def passing(result):
    """Return the table of PASS calls."""
    return result.calls[result.calls["filter"] == PASS]


def events(result):
    """Return the PASS calls as a set of events. Their rows are found from the coordinates that users see."""
    targets = result.targets
    column_by_name = {name: i for i, name in enumerate(result.samples["sample"])}
    found = set()
    for call in passing(result).itertuples():
        inside_t = (targets["contig"] == call.contig) & (targets["start"] >= call.start) & (targets["end"] <= call.end)
        rows = np.flatnonzero(inside_t)
        found.add((column_by_name[call.sample], int(rows[0]), int(rows[-1]) + 1, call.cn))
    return found


def plant(truth, planted):
    """Give the cohort these events, and return them as a set."""
    for sample, first, stop, cn in planted:
        truth.copies[first:stop, sample] = cn
    return set(planted)


def flags(result):
    """Return the status of each sample that has one other than PASS, by its column."""
    return {i: status for i, status in enumerate(result.samples["status"]) if status != PASS}
