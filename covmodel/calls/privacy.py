"""What a model may keep of a run. Models are handed on, so they hold nothing that only one person has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.calls.call_table import CallTables
from covmodel.calls.decoding import FinalTargets
from covmodel.calls.events import Events
from covmodel.calls.few_samples import MAX_FAMILY_SAMPLES
from covmodel.calls.paralogs import TypedGroup, paralogs_of_model
from covmodel.calls.people import People
from covmodel.core.arrays import F32, changes, spans, stretches
from covmodel.data.findings import PASS
from covmodel.data.model.site_counts import SiteCounts
from covmodel.data.no_calls import Reason
from covmodel.fit.common.doubts import MAX_CLEAR_GAIN
from covmodel.fit.finished import FinishedFit
from covmodel.fit.new_model import CallingSummary
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.transitions import CommonCnvs
from covmodel.survey.masks import TARGET_STATUSES

MIN_OTHER_ALLELES = 0.5  # derived: halfway to one allele in a second person


def shareable_summary(
    fit: FinishedFit,
    final: FinalTargets,
    events: Events,
    tables: CallTables,
    samples: pd.DataFrame,
    paralogs: list[TypedGroup],
) -> CallingSummary:
    """Return what calling adds to a model. `events` are those of all fitted targets, and `tables` has their calls."""
    people = People(fit, final.params.noise_t)
    trains_s = fit.shared.samples.trains_s > 0
    sure = events[trains_s[events.sample] & (events.quality >= PASS_QUALITY)]
    common = _shared_cnvs(fit, final.common, sure, people)
    kit_gs = fit.survey.masks.kit_gs
    kit_n, member_n = np.nonzero(kit_gs)
    is_shared_g = people.count(kit_n, member_n, len(kit_gs)) > 1
    level_t, information_t = _without_dents(fit, final, sure, common, is_shared_g)
    return CallingSummary(
        params=final.params,
        information=replace(final.information, information_t=information_t),
        common=common,
        sites=_sites_by_people(tables, events, people),
        level_t=level_t,
        lacking_tg=fit.survey.lacking_tg[:, is_shared_g],
        calls_s=samples["calls"].to_numpy(),
        failed_s=samples["failed"].to_numpy(),
        paralogs=paralogs_of_model(fit, paralogs),
    )


def _sites_by_people(tables: CallTables, events: Events, people: People) -> SiteCounts:
    """Return the sites with each carrier counted once. Those of several people reach only as far as two of them do.

    A site of one person is still here, since an update may add it to a site that the model has.
    """
    sites = tables.site_counts()
    passes = (tables.calls["filter"] == PASS).to_numpy()
    site_n = tables.site_n[passes]
    passing = events[passes]
    person_n = people.within(site_n, passing.sample)
    # Axis i is the carriers of all sites, each with the whole extent of their calls there.
    order = np.lexsort((person_n, site_n))
    low_i, _ = stretches(changes(site_n[order], person_n[order]))
    site_i = site_n[order][low_i]
    first_i = np.minimum.reduceat(passing.first[order], low_i)
    stop_i = np.maximum.reduceat(passing.stop[order], low_i)
    n_people_j = np.bincount(site_i, minlength=len(sites.first))
    shared = np.flatnonzero(n_people_j > 1)
    second = np.searchsorted(site_i, shared) + 1
    first_j = sites.first.copy()
    stop_j = sites.stop.copy()
    first_j[shared] = np.maximum(first_j[shared], first_i[np.lexsort((first_i, site_i))][second])
    stop_j[shared] = np.minimum(stop_j[shared], stop_i[np.lexsort((-stop_i, site_i))][second])
    return replace(
        sites,
        first=first_j,
        stop=stop_j,
        carriers=n_people_j.astype(np.float64),
        callable=sites.callable - (sites.carriers - n_people_j),
    ).in_order()


def _shared_cnvs(fit: FinishedFit, common: CommonCnvs, sure: Events, people: People) -> CommonCnvs:
    """Return the common CNVs without the losses and the gains that one person accounts for.

    A doubt goes with its site, but for an unclear baseline. There the others may be the carriers, and later samples
    would be called against a guess.
    """
    first, stop = stretches(changes(common.loss_t, common.gain_t) | ~common.continues_t)
    first_j = first[common.inside_t[first]]
    stop_j = stop[common.inside_t[first]]
    ploidy_rs = fit.shared.ploidy_rs * (fit.shared.samples.trains_s > 0)
    region_t = fit.survey.region_t
    n_alleles_j = ploidy_rs.sum(axis=1)[region_t[first_j]]

    def shared(frequency_t: np.ndarray, events: Events) -> np.ndarray:
        is_private_j = _are_one_persons(first_j, stop_j, frequency_t[first_j] * n_alleles_j, events, people)
        kept_t = frequency_t.copy()
        kept_t[spans(first_j[is_private_j], stop_j[is_private_j])] = 0
        return kept_t

    kept = replace(
        common, loss_t=shared(common.loss_t, sure[sure.is_loss]), gain_t=shared(common.gain_t, sure[~sure.is_loss])
    )
    is_dropped_t = common.inside_t & ~kept.inside_t
    # One person's many copies can pass for a paralogue. Enough other samples show that it is none.
    is_settled_t = (common.gain_t > MAX_CLEAR_GAIN) & ((ploidy_rs > 0).sum(axis=1) > MAX_FAMILY_SAMPLES)[region_t]
    needs_doubt_t = (common.doubt_t == Reason.UNCLEAR_BASELINE) & ~is_settled_t
    return replace(
        kept,
        continues_t=common.continues_t & ~is_dropped_t,
        leak_t=common.leak_t * ~is_dropped_t,
        doubt_t=common.doubt_t * (~is_dropped_t | needs_doubt_t),
    )


def _are_one_persons(
    first_j: np.ndarray, stop_j: np.ndarray, alleles_j: np.ndarray, events: Events, people: People
) -> np.ndarray:
    """Tell for each site whether at most one person has an event there, and that leaves no allele for another.

    The alleles matter where the depth is too low to call the carriers one by one.
    """
    low = np.searchsorted(stop_j, events.first, side="right")
    high = np.searchsorted(first_j, events.stop)
    site_n = spans(low, high)
    touching = events[np.repeat(np.arange(len(low)), high - low)]
    by_carrier = pd.Series(np.abs(touching.cn - touching.ploidy)).groupby([site_n, touching.sample]).max()
    called_j = np.bincount(by_carrier.index.get_level_values(0), by_carrier, len(first_j))
    has_one_carrier_j = people.count(site_n, touching.sample, len(first_j)) <= 1
    return has_one_carrier_j & (alleles_j < called_j.clip(1) + MIN_OTHER_ALLELES)


def _without_dents(
    fit: FinishedFit, final: FinalTargets, sure: Events, common: CommonCnvs, is_shared_g: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's mean count and information, as if no sample had a rare event or a kit of its own.

    Both are sums over the samples, in which a deletion leaves a dent that shows where it lies.
    """
    survey = fit.survey
    samples = fit.shared.samples
    n_targets = len(survey.level_t)
    is_plain_t = fit.problem.usable_t & ~common.inside_t

    def normal_counts(row_n: np.ndarray, sample_n: np.ndarray) -> np.ndarray:
        log_n = final.params.coefficient_tp[row_n, 0] + samples.covariate_sb[sample_n, 0]
        return np.exp(log_n) * fit.shared.normal_ploidy_rs[survey.region_t[row_n], sample_n] / 2 * is_plain_t[row_n]

    def lost_information(row_n: np.ndarray, sample_n: np.ndarray, ratio_n: np.ndarray | float) -> np.ndarray:
        normal_n = normal_counts(row_n, sample_n)
        noise_n = final.params.noise_t[row_n] * samples.noise_s[sample_n]
        lost_n = normal_n / (1 + noise_n * normal_n) - ratio_n * normal_n / (1 + noise_n * ratio_n * normal_n)
        return np.bincount(row_n, lost_n, n_targets)

    row_n = spans(sure.first, sure.stop)
    sample_n = np.repeat(sure.sample, sure.stop - sure.first)
    ratio_n = np.repeat(np.nan_to_num(sure.ratio, nan=1), sure.stop - sure.first)
    lost_t = lost_information(row_n, sample_n, ratio_n)
    for lacking_t, member_s in zip(survey.lacking_tg.T[~is_shared_g], survey.masks.kit_gs[~is_shared_g], strict=True):
        for member in np.flatnonzero(member_s * samples.trains_s):
            lost_t = lost_t + lost_information(np.flatnonzero(lacking_t), np.full(lacking_t.sum(), member), 0.0)
    information_t = final.information.information_t

    n_counted_t = ((survey.masks.ploidy_rs > 0) & survey.masks.good_s).sum(axis=1)[survey.region_t]
    missing_t = np.bincount(row_n, normal_counts(row_n, sample_n) * (1 - ratio_n), n_targets) / n_counted_t.clip(1)
    level_t = np.maximum(survey.level_t + missing_t, survey.level_t / 2)
    # The mean of one sample is that sample's count, as on Y in a cohort with one man.
    level_t[survey.status_t == TARGET_STATUSES.index("too_few_samples")] = 0
    return level_t, np.maximum(information_t + lost_t, information_t / 2).astype(F32)
