"""Simulate a cohort from nothing: its targets, its samples, its biases and its CNVs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.simulate.events import MAX_EVENTS, MIN_EVENTS_PER_SAMPLE, PlantedEvents, plant_events
from covmodel.simulate.simulation import (
    DESIGN_STREAM,
    NOISE_LOG_SPREAD,
    Simulation,
    draw_sexes,
    normal_copies,
    sample_table,
)
from covmodel.simulate.targets import lay_out_targets

# These are set by judgement, to resemble a good exome. A spread is a standard deviation of natural logarithms.
DEPTH = 200.0
DEPTH_LOG_SPREAD = 0.25  # between samples
BIAS_LOG_SPREAD = 0.6  # between targets
FIRST_FACTOR_SPREAD = 0.15
FACTOR_DECAY = 0.8  # each factor's spread over that of the one before
GC_WEIGHT_SPREADS = (0.08, 0.02)  # of each sample's linear and quadratic response to GC
MEDIAN_DISPERSION = 0.003  # the squared coefficient of variation that is added to the Poisson noise
DISPERSION_LOG_SPREAD = 0.6  # between targets
EXOME_TARGETS_PER_EVENT = 5000  # some 40 events in an exome

# Derived: the mean and the standard deviation of the GC that `lay_out_targets` draws.
GC_MEAN = 0.48
GC_SPREAD = 0.1


def simulate(
    n_samples: int,
    n_targets: int,
    seed: int = 1,
    *,
    depth: float = DEPTH,
    n_factors: int = 4,
    events_per_sample: int | None = None,
    tiled: bool = False,
) -> Simulation:
    """Simulate negative-binomial counts on GRCh37, with bias factors, GC bias, both sexes and planted CNVs.

    Parameters
    ----------
    n_samples
        The number of samples, of which half are male.
    n_targets
        The number of targets. If there are many millions, they are made shorter so that they fit.
    seed
        The same seed gives the same cohort.
    depth
        The median count of two copies.
    n_factors
        The number of bias factors, besides GC.
    events_per_sample
        The most events that a sample has: one that finds no room is dropped. The default is one for every 5,000
        targets, but at least 2, and at most 5 million in the cohort.
    tiled
        If false, the targets are the exons of genes, and an event has 1 to 10 of them. If true, they are abutting
        bins of 1 kb, and an event has up to 1,000.

    Returns
    -------
    Simulation
        The cohort. Its `counts()` are the matrix, and its `truth` lists the events.

    Raises
    ------
    InputError
        If a size is under 1 or past covmodel's limits, or the seed is negative.
    """
    if not 1 <= n_samples <= limits.MAX_SAMPLES or not 1 <= n_targets <= limits.MAX_TARGETS or seed < 0:
        raise InputError(
            f"Cannot simulate {n_samples:,} samples x {n_targets:,} targets with seed {seed}. "
            f"Ask for 1 to {limits.MAX_SAMPLES:,} samples, 1 to {limits.MAX_TARGETS:,} targets and a seed of 0 or more."
        )
    if events_per_sample is None:
        wanted = min(n_targets // EXOME_TARGETS_PER_EVENT, MAX_EVENTS // n_samples)
        events_per_sample = max(MIN_EVENTS_PER_SAMPLE, wanted)

    # The steps share one generator, so their order decides the cohort that a seed gives.
    rng = np.random.default_rng([seed, DESIGN_STREAM])
    targets = lay_out_targets(n_targets, tiled, rng)
    is_male_s = draw_sexes(n_samples, rng)
    events = _plant_in_cohort(targets, is_male_s, events_per_sample, tiled, rng)
    source = _draw_source(targets, is_male_s, depth, n_factors, rng)
    return Simulation(targets=targets, samples=sample_table(is_male_s), events=events, source=source, seed=seed)


@dataclass(frozen=True)
class _InventedSource:
    """The samples' parameters. Those of the targets are drawn with their counts, and so take no memory."""

    targets: pd.DataFrame
    is_male_s: np.ndarray
    depth_s: np.ndarray
    noise_s: np.ndarray
    factors_ks: np.ndarray
    gc_weight_bs: np.ndarray

    def ploidy(self, rows: slice) -> np.ndarray:
        """Return the normal copy numbers in some rows."""
        contig_t = self.targets["contig"].iloc[rows].to_numpy()
        return _ploidy(contig_t[:, None], self.is_male_s)

    def draw(self, rows: slice, copies_ts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return negative-binomial counts for some rows, as Poisson counts whose means have gamma noise."""
        n_rows = len(copies_ts)
        bias_t = rng.normal(0, BIAS_LOG_SPREAD, n_rows)
        loading_tk = rng.normal(size=(n_rows, len(self.factors_ks)))
        gc_t = (self.targets["gc"].iloc[rows].to_numpy() - GC_MEAN) / GC_SPREAD
        gc_terms_tb = np.column_stack([gc_t, gc_t**2 - 1])
        log_bias_ts = bias_t[:, None] + loading_tk @ self.factors_ks + gc_terms_tb @ self.gc_weight_bs
        mean_ts = np.exp(log_bias_ts) * self.depth_s * copies_ts / 2

        noise_t = rng.lognormal(np.log(MEDIAN_DISPERSION), DISPERSION_LOG_SPREAD, n_rows)
        dispersion_ts = np.outer(noise_t, self.noise_s)
        return rng.poisson(mean_ts * rng.gamma(1 / dispersion_ts, dispersion_ts))


def _draw_source(
    targets: pd.DataFrame, is_male_s: np.ndarray, depth: float, n_factors: int, rng: np.random.Generator
) -> _InventedSource:
    n_samples = len(is_male_s)
    decay_k = FACTOR_DECAY ** np.arange(n_factors)
    gc_spread_b = np.array(GC_WEIGHT_SPREADS)
    return _InventedSource(
        targets=targets,
        is_male_s=is_male_s,
        depth_s=depth * rng.lognormal(0, DEPTH_LOG_SPREAD, n_samples),
        noise_s=rng.lognormal(0, NOISE_LOG_SPREAD, n_samples),
        factors_ks=rng.normal(size=(n_factors, n_samples)) * FIRST_FACTOR_SPREAD * decay_k[:, None],
        gc_weight_bs=rng.normal(size=(len(gc_spread_b), n_samples)) * gc_spread_b[:, None],
    )


def _plant_in_cohort(
    targets: pd.DataFrame, is_male_s: np.ndarray, per_sample: int, tiled: bool, rng: np.random.Generator
) -> PlantedEvents:
    """Plant events that each stay within a gene, or within a contig if the targets are bins."""

    def ploidy_at(row_n: np.ndarray, column_n: np.ndarray) -> np.ndarray:
        return _ploidy(targets["contig"].iloc[row_n].to_numpy(), is_male_s[column_n])

    stretch_t, _ = pd.factorize(targets["contig" if tiled else "name"])
    return PlantedEvents(plant_events(stretch_t, ploidy_at, len(is_male_s), per_sample, tiled, rng))


def _ploidy(contig: np.ndarray, is_male: np.ndarray) -> np.ndarray:
    return normal_copies(contig == "X", contig == "Y", is_male)
