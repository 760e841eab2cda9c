"""Simulate new samples of a saved model's assay, with planted CNVs."""

from dataclasses import dataclass

import numpy as np

from covmodel.core import limits
from covmodel.core.arrays import changes
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.simulate.events import MAX_EVENTS, MIN_EVENTS_PER_SAMPLE, PlantedEvents, plant_events
from covmodel.simulate.simulation import (
    DESIGN_STREAM,
    NOISE_LOG_SPREAD,
    Simulation,
    draw_sexes,
    normal_copies,
    sample_table,
)

# By judgement: a panel gets enough events to measure recall, and an exome no more than a simulated one has.
PANEL_TARGETS_PER_EVENT = 500
MAX_EVENTS_PER_SAMPLE = 40


def simulate_from(model: Model, n_samples: int, seed: int = 1, depth: float | None = None) -> Simulation:
    """Simulate samples on a model's targets, with its biases, factors and noise, but without its common CNVs.

    Parameters
    ----------
    model
        The model of the assay.
    n_samples
        The number of samples. Half are male, if the model's own samples had a known sex.
    seed
        The same seed gives the same cohort.
    depth
        The typical sample's count at a typical target. The default is that of the model's samples.

    Returns
    -------
    Simulation
        The cohort. Its `counts()` are the matrix, and its `truth` lists the events.

    Raises
    ------
    InputError
        If the number of samples or the depth is out of range.
    """
    has_valid_depth = depth is None or 0 < depth < limits.MAX_COUNT
    if not 1 <= n_samples <= limits.MAX_SAMPLES or not has_valid_depth:
        raise InputError(f"Ask for 1 to {limits.MAX_SAMPLES:,} samples, and a depth above 0.")

    # The steps share one generator, so their order decides the cohort that a seed gives.
    rng = np.random.default_rng([seed, DESIGN_STREAM])
    is_male_s = draw_sexes(n_samples, rng) & model.training.knows_sex
    weight_sb = _draw_covariate_weights(model, n_samples, depth, rng)
    events = _plant_in_model(model, is_male_s, rng)
    source = _ModelSource(
        model=model,
        is_male_s=is_male_s,
        weight_sb=weight_sb,
        noise_s=rng.lognormal(0, NOISE_LOG_SPREAD, n_samples),
        factors_ks=rng.normal(size=(len(model.priors.precision_k), n_samples)),
    )
    return Simulation(
        targets=model.targets.table().assign(gc=np.nan),
        samples=sample_table(is_male_s),
        events=events,
        source=source,
        seed=seed,
        recipe=model.recipe,
    )


@dataclass(frozen=True)
class _ModelSource:
    """The new samples' parameters, and the model that has those of the targets."""

    model: Model
    is_male_s: np.ndarray
    weight_sb: np.ndarray  # of the model's covariates
    noise_s: np.ndarray
    factors_ks: np.ndarray

    def ploidy(self, rows: slice) -> np.ndarray:
        """Return the normal copy numbers in some rows."""
        return _ploidy(self.model.targets.region_t[rows, None], self.is_male_s)

    def draw(self, rows: slice, copies_ts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return negative-binomial counts for some rows. A target that the model cannot use has none."""
        model = self.model
        factor_terms_ts = model.loading_tk[rows] @ self.factors_ks
        covariate_terms_ts = model.covariates.values_tb[rows] @ self.weight_sb.T
        mean_ts = np.exp(factor_terms_ts + covariate_terms_ts + model.bias_t[rows, None]) * copies_ts / 2

        # New samples also meet the model's own uncertainty about each target's bias and loadings.
        n_parameters = 1 + len(self.factors_ks)
        uncertainty_t = n_parameters / model.information.information_t[rows].clip(1)
        dispersion_ts = np.outer(model.params.noise_t[rows], self.noise_s) + uncertainty_t[:, None]

        rate_ts = mean_ts * rng.gamma(1 / dispersion_ts, dispersion_ts)
        rate_ts = np.where(model.targets.usable_t[rows, None], rate_ts, 0)
        return rng.poisson(rate_ts.clip(0, limits.MAX_COUNT / 2))  # with room for the Poisson noise


def _draw_covariate_weights(model: Model, n_samples: int, depth: float | None, rng: np.random.Generator) -> np.ndarray:
    """Return weights that vary as those of the model's samples did. The first is a sample's log depth."""
    typical = model.typical
    shape = (n_samples, len(model.covariates.names))
    weight_sb = rng.normal(typical.covariate_mean_b, typical.covariate_spread_b, shape)
    if depth is not None:
        weight_sb[:, 0] += np.log(depth / typical.count)
    return weight_sb


def _plant_in_model(model: Model, is_male_s: np.ndarray, rng: np.random.Generator) -> PlantedEvents:
    """Plant events on usable targets without a common CNV. Each stays within one contig and one ploidy."""
    targets = model.targets
    is_plain_t = targets.usable_t & (model.common.loss_t + model.common.gain_t == 0)
    stretch_t = np.cumsum(changes(targets.contig_t, targets.region_t, is_plain_t))

    def ploidy_at(row_n: np.ndarray, column_n: np.ndarray) -> np.ndarray:
        ploidy_n = _ploidy(targets.region_t[row_n], is_male_s[column_n])
        return np.where(is_plain_t[row_n], ploidy_n, 0)

    n_samples = len(is_male_s)
    wanted = min(len(stretch_t) // PANEL_TARGETS_PER_EVENT, MAX_EVENTS_PER_SAMPLE, MAX_EVENTS // n_samples)
    per_sample = max(MIN_EVENTS_PER_SAMPLE, wanted)
    return PlantedEvents(plant_events(stretch_t, ploidy_at, n_samples, per_sample, tiled=False, rng=rng))


def _ploidy(region: np.ndarray, is_male: np.ndarray) -> np.ndarray:
    return normal_copies(region == regions.X, region == regions.Y, is_male)
