"""From a finished fit to the model that is saved: a first one, or an earlier one that a batch has trained."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covmodel.core.arrays import F32
from covmodel.data.model import Model
from covmodel.data.model.added import AddedTargets
from covmodel.data.model.content import ModelTargets, Training, TypicalSample
from covmodel.data.model.site_counts import SiteCounts
from covmodel.data.model.tracker import Tracker
from covmodel.data.model.trained import TrainedSamples
from covmodel.data.no_calls import Reason
from covmodel.em.covariates import Covariates, level_covariate
from covmodel.em.params import TargetParams
from covmodel.em.priors import MIN_SIGNAL_TO_CHANCE
from covmodel.em.targets import TargetInformation
from covmodel.fit.finished import FinishedFit
from covmodel.fit.training import tracked_rows
from covmodel.hmm.transitions import CommonCnvs
from covmodel.paralogs.learning import Learned
from covmodel.pca.factors import MAX_FACTORS
from covmodel.version import __version__

HISTORY_STEPS = 20  # the first and the latest, so that a model's size has a bound


@dataclass(frozen=True)
class CallingSummary:
    """What calling adds to a fit, and a model keeps. Calling updates the targets once more."""

    params: TargetParams
    information: TargetInformation
    common: CommonCnvs
    sites: SiteCounts
    level_t: np.ndarray  # like the survey's, as is `lacking_tg`, but without what only one person has
    lacking_tg: np.ndarray
    calls_s: np.ndarray  # each sample's PASS calls
    failed_s: np.ndarray
    paralogs: tuple[Learned, ...]


def model_after(fit: FinishedFit, calling: CallingSummary) -> Model:
    """Return the model that a fit's samples have trained."""
    if fit.problem.against is None:
        return _first_model(fit, calling)
    return _updated_model(fit, calling)


def _first_model(fit: FinishedFit, calling: CallingSummary) -> Model:
    survey = fit.survey
    targets = fit.problem.cohort.targets
    trains_s = fit.shared.samples.trains_s > 0
    n_samples = int(trains_s.sum())
    typical = _typical_sample(fit, calling)
    covariates, params = _on_shared_levels(fit, calling, typical)
    return Model(
        genome=survey.genome,
        recipe=fit.problem.cohort.recipe,
        targets=ModelTargets(
            contigs=survey.places.names,
            contig_t=survey.places.contig_t.astype(np.int32),
            start_t=survey.places.start_t.astype(np.int32),
            end_t=survey.places.end_t.astype(np.int32),
            name_t=targets["name"].to_numpy(object),
            mappability_t=targets["mappability"].to_numpy(F32),
            duplicated_t=targets["duplicated"].to_numpy(F32),
            region_t=survey.region_t.astype(np.int32),
            status_t=survey.status_t,
            level_t=calling.level_t.astype(F32),
            lacking_tg=calling.lacking_tg,
        ),
        covariates=covariates,
        params=params,
        information=calling.information,
        added=AddedTargets.none(len(targets), fit.shared.n_factors),
        common=calling.common,
        priors=fit.shared.priors,
        rates_c=fit.shared.rates_c,
        response=fit.shared.response,
        typical=typical,
        training=Training(
            n_samples=n_samples,
            weight=float(n_samples),
            knows_sex=not survey.sex.unknown_s[trains_s].all(),
            samples=TrainedSamples.empty(survey.fingerprint_s).including(survey.fingerprint_s[trains_s]),
            history=[_history_step(number=0, parent=None, n_samples=n_samples, n_factors=fit.shared.n_factors)],
        ),
        site_counts=calling.sites.recurrent(),
        tracker=Tracker.empty(len(tracked_rows(fit.problem.usable_t))),
        paralogs=calling.paralogs,
    )


def _on_shared_levels(
    fit: FinishedFit, calling: CallingSummary, typical: TypicalSample
) -> tuple[Covariates, TargetParams]:
    """Return the covariates of the mean counts that the model keeps, and the biases that give the same typical depth.

    One covariate is the mean count, so the fit's own would show all that was taken out of that.
    """
    fitted = fit.problem.covariates
    if "level" not in fitted.names:
        return fitted, calling.params
    values_tb = fitted.values_tb.copy()
    values_tb[:, fitted.names.index("level")] = level_covariate(calling.level_t, fit.problem.usable_t)
    coefficient_tp = calling.params.coefficient_tp.copy()
    coefficient_tp[:, 0] += (fitted.values_tb - values_tb) @ typical.covariate_mean_b * fit.problem.usable_t
    return replace(fitted, values_tb=values_tb), replace(calling.params, coefficient_tp=coefficient_tp)


def _typical_sample(fit: FinishedFit, calling: CallingSummary) -> TypicalSample:
    """Return the median of the fit's training samples."""
    trains_s = fit.shared.samples.trains_s > 0
    covariate_sb = fit.shared.samples.covariate_sb[trains_s]
    covariate_mean_b = covariate_sb.mean(axis=0)
    covariate_mean_b[0] = np.median(covariate_sb[:, 0])  # the survey's typical count is that of the median depth
    return TypicalSample(
        count=fit.survey.masks.typical_count,
        noise=float(np.nanmedian(fit.state.noise_s[trains_s])),
        tail=float(np.nanmedian(fit.shared.tail_s[trains_s])),
        calls=float(np.nanmedian(calling.calls_s[trains_s])),
        covariate_mean_b=covariate_mean_b,
        covariate_spread_b=covariate_sb.std(axis=0),
    )


def _updated_model(fit: FinishedFit, calling: CallingSummary) -> Model:
    assert fit.state.training is not None and fit.problem.against is not None
    old = fit.problem.model
    trains_s = fit.shared.samples.trains_s > 0
    n_batch = int(trains_s.sum())
    kept = fit.shared.priors.kept
    old_weight = kept * old.training.weight
    batch_share = n_batch / (old_weight + n_batch)
    change_pp, precision_k = _whitening(fit, calling, old_weight)

    # Carriers among samples that trained the model before would count twice, so such a batch adds no sites.
    site_counts = old.site_counts
    if (trains_s | calling.failed_s).all():
        site_counts = site_counts.updated(calling.sites, n_batch, old.training.weight, kept).recurrent()
    new = replace(
        old,
        params=calling.params.rebased(change_pp, 1),
        information=calling.information,
        added=old.added.updated(fit.shared.samples.design_sp[trains_s], kept, change_pp),
        common=_with_new_sites(old.common, calling.common, batch_share),
        priors=replace(old.priors, precision_k=precision_k),
        typical=_blended_typical(fit, calling, batch_share),
        site_counts=site_counts,
        tracker=fit.state.training.tracker,
        paralogs=tuple(replace(each, totals=each.totals.rebased(change_pp)) for each in calling.paralogs),
    )

    step = _history_step(
        number=old.training.history[-1]["step"] + 1,
        parent=fit.problem.against.given.checksum,
        n_samples=n_batch,
        n_factors=new.n_factors,
        n_new=fit.shared.n_factors - old.n_factors,
        n_retired=fit.shared.n_factors - new.n_factors,
        drift=round(float(np.std((new.typical_log_t - old.typical_log_t)[old.targets.usable_t])), 4),
    )
    first_step, *later_steps = [*old.training.history, step]
    training = replace(
        old.training,
        n_samples=old.training.n_samples + n_batch,
        weight=old_weight + n_batch,
        samples=old.training.samples.including(fit.survey.fingerprint_s[trains_s]),
        history=[first_step, *later_steps[1 - HISTORY_STEPS :]],
    )
    return replace(new, training=training)


def _with_new_sites(old: CommonCnvs, found: CommonCnvs, batch_share: float) -> CommonCnvs:
    """Return a model's common CNVs with those that a batch has shown, at their frequencies among all its samples.

    A baseline that a batch alone leaves unclear is not kept. The model's other samples have settled it.
    """
    is_new_t = found.inside_t & ~old.inside_t & (found.doubt_t != Reason.UNCLEAR_BASELINE)
    new = replace(found, loss_t=found.loss_t * F32(batch_share), gain_t=found.gain_t * F32(batch_share))
    rows = np.arange(len(is_new_t))
    return CommonCnvs.join([old, new])[rows + len(rows) * is_new_t]


def _blended_typical(fit: FinishedFit, calling: CallingSummary, batch_share: float) -> TypicalSample:
    """Return the saved model's typical sample, moved towards the batch's by the batch's share of the evidence."""
    old = fit.problem.model.typical
    batch = _typical_sample(fit, calling)
    trains_s = fit.shared.samples.trains_s > 0
    shift_b = fit.shared.samples.covariate_sb[trains_s].mean(axis=0) - old.covariate_mean_b
    return replace(
        old,
        count=old.count * float(np.exp(batch_share * shift_b[0])),
        noise=(1 - batch_share) * old.noise + batch_share * batch.noise,
        tail=(1 - batch_share) * old.tail + batch_share * batch.tail,
        calls=(1 - batch_share) * old.calls + batch_share * batch.calls,
        covariate_mean_b=old.covariate_mean_b + F32(batch_share) * shift_b,
    )


def _whitening(fit: FinishedFit, calling: CallingSummary, old_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the change of the coefficients, and ARD's precisions, for factors that are white over all samples.

    A factor that samples no longer vary along shrinks with each update, until it is retired here.
    """
    old = fit.problem.model
    samples = fit.shared.samples
    factor_sk = samples.factor_sk[samples.trains_s > 0].astype(np.float64)
    total_weight = old_weight + len(factor_sk)

    # The old samples had mean 0 and variance 1 on the old factors, and hardly any variance on the new ones.
    old_moment_k = np.where(np.arange(factor_sk.shape[1]) < old.n_factors, old_weight, 1e-3)
    centre_k = factor_sk.sum(axis=0) / total_weight
    moment_kk = (np.diag(old_moment_k) + factor_sk.T @ factor_sk) / total_weight
    root_kk = np.linalg.cholesky(moment_kk - np.outer(centre_k, centre_k))

    # The factors are turned to the principal axes of the loadings outside common CNVs.
    plain_t = old.targets.usable_t & ~old.common.inside_t
    judged_t = plain_t if plain_t.any() else old.targets.usable_t
    loading_tk = calling.params.coefficient_tp[:, 1:]
    signal_kk = loading_tk[judged_t].T.astype(np.float64) @ loading_tk[judged_t] / judged_t.sum()
    signal_k, axes_kk = np.linalg.eigh(root_kk.T @ signal_kk @ root_kk)
    signal_k = signal_k[::-1].clip(1e-12)
    turn_kk = (root_kk @ axes_kk)[:, ::-1]

    # A factor stays if its signal stands clear of what pure noise would give.
    information_t = calling.information.information_t[judged_t]
    uncertainty_k = np.array([np.mean(1 / (information_t + 1 / signal)) for signal in signal_k])
    noise_variance = np.median(1 / information_t.clip(1e-6))
    least_signal = MIN_SIGNAL_TO_CHANCE * np.sqrt(total_weight / judged_t.sum()) * noise_variance
    kept = np.flatnonzero(signal_k > least_signal)[:MAX_FACTORS]

    change_pp = np.block([[1, np.zeros(len(kept))], [centre_k[:, None], turn_kk[:, kept]]])
    return change_pp, 1 / (signal_k + uncertainty_k)[kept]


def _history_step(
    *,
    number: int,
    parent: str | None,
    n_samples: int,
    n_factors: int,
    n_new: int = 0,
    n_retired: int = 0,
    drift: float = 0.0,
) -> dict[str, Any]:
    """Return one entry of a model's history. Its keys are part of the model's format."""
    return {
        "step": number,
        "covmodel": __version__,
        "parent": parent,
        "samples": n_samples,
        "factors": n_factors,
        "new_factors": n_new,
        "retired_factors": n_retired,
        "drift": drift,
    }
