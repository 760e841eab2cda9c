"""From a finished fit to the model that is saved."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covmodel.arrays import F32
from covmodel.caller import Called
from covmodel.calling.sex import UNKNOWN
from covmodel.em.priors import MIN_SIGNAL_TO_CHANCE
from covmodel.fitting import Fit
from covmodel.model import Model
from covmodel.online.frozen import FrozenFit
from covmodel.online.learned import with_samples
from covmodel.online.site_counts import SiteCounts
from covmodel.online.tracker import Tracker
from covmodel.online.updating import UpdateFit, tracked_rows
from covmodel.pca.factors import MAX_FACTORS
from covmodel.version import __version__

HISTORY_STEPS = 20  # the first and the latest, so that a model's size has a bound


def model_of(fit: Fit, called: Called, samples: pd.DataFrame, sites: SiteCounts) -> Model:
    if isinstance(fit, UpdateFit) and fit.shared.samples.teaches_s.any():
        return _updated(fit, called, samples, sites)
    return fit.whole if isinstance(fit, FrozenFit) else _first(fit, called, samples, sites)


def model_notes(fit: FrozenFit, result: Model) -> list[str]:
    notes = []
    if fit.learned_s.any():
        notes.append(
            f"Samples that the model had learned before, and that do not count twice: {fit.learned_s.sum():,}."
        )
    if fit.noisy_s[fit.survey.masks.good_s].any():
        notes.append("The model does not describe the samples marked noisy. They failed, or are of another kit or lot.")
    if isinstance(fit, UpdateFit):
        notes.append(f"The model learned from {result.n_samples - fit.model.n_samples:,} of the samples.")
        if result is not fit.whole and fit.n_new_factors:
            notes.append(
                f"These samples share a new bias, as after a change of reagent lot. New factors: {fit.n_new_factors}."
            )
    return notes


def _typical(fit: Fit, samples: pd.DataFrame) -> dict[str, float]:
    teaching = fit.shared.samples.teaches_s > 0
    values = {"noise": fit.noise_s, "tail": fit.shared.tail_s, "calls": samples["calls"].to_numpy()}
    return {f"typical_{name}": float(np.nanmedian(values_s[teaching])) for name, values_s in values.items()}


def _step(number: int, parent: str | None, n_samples: int, n_factors: int, **changes: Any) -> dict[str, Any]:
    step = {"step": number, "covmodel": __version__, "parent": parent, "samples": n_samples, "factors": n_factors}
    return step | {"new_factors": 0, "retired_factors": 0, "drift": 0.0} | changes


def _first(fit: Fit, called: Called, samples: pd.DataFrame, sites: SiteCounts) -> Model:
    survey, priors, teaching = fit.survey, fit.shared.priors, fit.shared.samples.teaches_s > 0
    targets = fit.cohort.targets
    covariate_sb, n_samples = fit.shared.samples.covariate_sb[teaching], int(teaching.sum())
    # From the counts, so that the same input gives the same model, and unknown to whoever lacks them.
    salt = hashlib.sha256(b"salt" + survey.fingerprint_s.tobytes()).hexdigest()
    tracker = Tracker.empty(len(tracked_rows(fit.usable_t)))
    covariate_mean_b = covariate_sb.mean(axis=0)
    covariate_mean_b[0] = np.median(covariate_sb[:, 0])
    return Model(
        genome=survey.genome,
        recipe=fit.cohort.recipe,
        n_samples=n_samples,
        weight=float(n_samples),
        covariates=list(fit.covariates.names),
        contigs=survey.places.names,
        knows_sex=bool((survey.sex.karyotype_s[teaching] != UNKNOWN).all()),
        typical_count=survey.masks.typical_count,
        **_typical(fit, samples),  # type: ignore[arg-type]
        tracker_floor=tracker.floor,
        salt=salt,
        history=[_step(0, None, n_samples, len(priors.precision_k))],
        contig_t=survey.places.contig_t.astype(np.int32),
        start_t=survey.places.start_t.astype(np.int32),
        end_t=survey.places.end_t.astype(np.int32),
        target_names=np.frombuffer("\n".join(targets["name"].to_numpy(object)).encode(), np.uint8),
        mappability_t=targets["mappability"].to_numpy(F32),
        duplicated_t=targets["duplicated"].to_numpy(F32),
        region_t=survey.region_t.astype(np.int32),
        status_t=survey.status_t,
        level_t=survey.level_t.astype(F32),
        lacking_tg=survey.lacking_tg,
        covariate_tb=fit.covariates.values_tb,
        bias_t=called.params.coefficient_tp[:, 0],
        loading_tk=called.params.coefficient_tp[:, 1:],
        noise_t=called.params.noise_t,
        **vars(called.strength),
        **vars(called.sites),
        covariate_mean_b=covariate_mean_b,
        covariate_spread_b=covariate_sb.std(axis=0),
        precision_k=priors.precision_k,
        trend_bias=priors.trend_bias,
        trend_noise=priors.trend_noise,
        rates_c=fit.shared.rates,
        site_counts_j5=sites.pack(),
        tracker_basis_lr=tracker.basis_lr,
        tracker_excess_r=tracker.excess_r,
        learned_bits=with_samples(None, survey.fingerprint_s[teaching], salt),
    )


def _updated(fit: UpdateFit, called: Called, samples: pd.DataFrame, sites: SiteCounts) -> Model:
    old, kept, teaching = fit.model, fit.shared.priors.kept, fit.shared.samples.teaches_s > 0
    n_batch, before = int(teaching.sum()), kept * old.weight
    share = n_batch / (before + n_batch)
    plain_t = old.usable_t & (old.loss_t + old.gain_t == 0)
    bias_t, loading_tk, precision_k = _whitened(fit, called, before, plain_t if plain_t.any() else old.usable_t)
    typical: dict[str, Any] = {
        name: (1 - share) * getattr(old, name) + share * value for name, value in _typical(fit, samples).items()
    }
    batch_b = fit.shared.samples.covariate_sb[teaching].mean(axis=0)
    # Carriers among samples that were learned before would count twice, so such a batch adds no sites.
    site_counts = SiteCounts.unpack(old.site_counts_j5)
    if not (~teaching & ~samples["failed"].to_numpy()).any():
        site_counts = site_counts.updated(sites, n_batch, old.weight, kept)
    new = replace(
        old,
        n_samples=old.n_samples + n_batch,
        weight=before + n_batch,
        **typical,
        typical_count=old.typical_count * float(np.exp(share * (batch_b[0] - old.covariate_mean_b[0]))),
        bias_t=bias_t,
        loading_tk=loading_tk,
        noise_t=called.params.noise_t,
        **vars(called.strength),
        covariate_mean_b=old.covariate_mean_b + F32(share) * (batch_b - old.covariate_mean_b),
        precision_k=precision_k,
        site_counts_j5=site_counts.pack(),
        tracker_basis_lr=fit.tracker.basis_lr,
        tracker_excess_r=fit.tracker.excess_r,
        tracker_floor=fit.tracker.floor,
        learned_bits=with_samples(old.learned_bits, fit.survey.fingerprint_s[teaching], old.salt),
    )
    changes = {
        "new_factors": fit.n_new_factors,
        "retired_factors": len(old.precision_k) + fit.n_new_factors - len(precision_k),
        "drift": round(float(np.std((new.typical_log_t - old.typical_log_t)[old.usable_t])), 4),
    }
    step = _step(old.history[-1]["step"] + 1, old.checksum, n_batch, len(precision_k), **changes)
    return replace(new, history=[old.history[0], *[*old.history[1:], step][1 - HISTORY_STEPS :]])


def _whitened(fit: UpdateFit, called: Called, before: float, judged_t: np.ndarray) -> tuple[np.ndarray, ...]:
    """Bias, loadings and their precisions, once the factors are white over the old samples and the batch together.

    A factor that samples no longer vary along shrinks with each update, until ARD retires it.
    """
    samples, n_old = fit.shared.samples, len(fit.model.precision_k)
    factor_sk = samples.factor_sk[samples.teaches_s > 0].astype(np.float64)
    total, n_factors = before + len(factor_sk), factor_sk.shape[1]
    centre_k = factor_sk.sum(axis=0) / total
    moment_kk = (np.diag(np.where(np.arange(n_factors) < n_old, before, 1e-3)) + factor_sk.T @ factor_sk) / total
    root_kk = np.linalg.cholesky(moment_kk - np.outer(centre_k, centre_k))
    bias_t, loading_tk = called.params.coefficient_tp[:, 0], called.params.coefficient_tp[:, 1:]
    signal_kk = loading_tk[judged_t].T.astype(np.float64) @ loading_tk[judged_t] / judged_t.sum()
    signal_k, axes_kk = np.linalg.eigh(root_kk.T @ signal_kk @ root_kk)
    signal_k, turn_kk = signal_k[::-1].clip(1e-12), (root_kk @ axes_kk)[:, ::-1]
    information_t = called.strength.information_t[judged_t]
    uncertainty_k = np.array([np.mean(1 / (information_t + 1 / signal)) for signal in signal_k])
    unshrunk = np.median(1 / information_t.clip(1e-6))
    kept = np.flatnonzero(signal_k > MIN_SIGNAL_TO_CHANCE * np.sqrt(total / judged_t.sum()) * unshrunk)[:MAX_FACTORS]
    new_bias_t, new_loading_tk = bias_t + loading_tk @ centre_k.astype(F32), loading_tk @ turn_kk[:, kept].astype(F32)
    return new_bias_t, new_loading_tk, 1 / (signal_k + uncertainty_k)[kept]
