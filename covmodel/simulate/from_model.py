"""Samples drawn from a saved model, with planted CNVs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.core import limits
from covmodel.core.arrays import changes
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.simulate.cohort import MAX_EVENTS, STRAY_COPIES, Simulation, plant_events

NOISE_SPREAD = 0.25  # of the samples' log noise scales
TARGETS_PER_EVENT = 500


@dataclass(frozen=True)
class ModelSimulation(Simulation):
    """The weights of `_gc_weights_gs` are those of all the model's covariates. Common CNVs are not drawn."""

    _model: Model

    def draw(self, cut: range) -> np.ndarray:
        model, rows = self._model, slice(cut.start, cut.stop)
        log_mean_ts = model.loading_tk[rows] @ self._factors_ks + model.covariates.values_tb[rows] @ self._gc_weights_gs
        copies_ts = self._with_events(_ploidies(model.targets.region_t[rows, None], self._male_s), cut.start)
        mean_ts = np.exp(log_mean_ts + model.bias_t[rows, None]) * np.maximum(copies_ts, STRAY_COPIES) / 2
        # The model's own uncertainty is part of what new samples meet.
        unsure_t = (1 + len(self._factors_ks)) / model.information.information_t[rows].clip(1)
        dispersion_ts = np.outer(model.params.noise_t[rows], self._noise_s) + unsure_t[:, None]
        rng = np.random.default_rng([self._seed, 1, cut.start])
        mean_ts = np.where(model.targets.usable_t[rows, None], mean_ts * rng.gamma(1 / dispersion_ts, dispersion_ts), 0)
        return rng.poisson(mean_ts.clip(0, limits.MAX_COUNT / 2))


def _ploidies(region: np.ndarray, male: np.ndarray) -> np.ndarray:
    return np.where(region == regions.X, 2 - male, np.where(region == regions.Y, male, 2))


def simulate_from(model: Model, n_samples: int, seed: int = 1, depth: float | None = None) -> Simulation:
    """`depth` is the typical sample's count at a typical target, by default the model's."""
    if not 1 <= n_samples <= limits.MAX_SAMPLES or not (depth is None or 0 < depth < limits.MAX_COUNT):
        raise InputError(f"Ask for 1 to {limits.MAX_SAMPLES:,} samples, and a depth above 0.")
    rng, targets = np.random.default_rng([seed, 0]), model.targets.table()
    male_s = (rng.permutation(n_samples) % 2 == 1) & model.training.knows_sex
    samples = pd.DataFrame({"sample": [f"S{i + 1:04d}" for i in range(n_samples)], "sex": np.where(male_s, "XY", "XX")})
    weight_sb = rng.normal(
        model.typical.covariate_mean_b, model.typical.covariate_spread_b, (n_samples, len(model.covariates.names))
    )
    weight_sb[:, 0] += np.log((depth or model.typical.count) / model.typical.count)

    per_sample = max(2, min(len(targets) // TARGETS_PER_EVENT, 40, MAX_EVENTS // n_samples))
    is_plain_t = model.targets.usable_t & (model.common.loss_t + model.common.gain_t == 0)
    run_t = np.cumsum(changes(model.targets.contig_t, model.targets.region_t, is_plain_t))
    events = plant_events(
        run_t,
        lambda row, column: is_plain_t[row] * _ploidies(model.targets.region_t[row], male_s[column]),
        n_samples,
        per_sample,
        False,
        rng,
    )
    return ModelSimulation(
        targets.assign(gc=np.nan),
        samples,
        events,
        np.ascontiguousarray(events.sort_values("first")[["column", "first", "targets", "cn"]].to_numpy(int).T),
        male_s,
        _depth_s=np.exp(weight_sb[:, 0]),
        _noise_s=rng.lognormal(0, NOISE_SPREAD, n_samples),
        _factors_ks=rng.normal(size=(len(model.priors.precision_k), n_samples)),
        _gc_weights_gs=weight_sb.T,
        _seed=seed,
        recipe=model.recipe,
        _model=model,
    )
