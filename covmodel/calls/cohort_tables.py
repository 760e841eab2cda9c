"""The tables of samples, targets, ploidies and factors."""

import numpy as np
import pandas as pd

from covmodel.calls.events import Events
from covmodel.calls.filters import call_filters, has_any, spell_out, target_cautions
from covmodel.calls.paralogs import TypedGroup
from covmodel.calls.statuses import sample_failures, sample_warnings
from covmodel.data.columns import FACTORS, PLOIDY, SAMPLES, TARGETS
from covmodel.data.findings import PASS
from covmodel.data.no_calls import NoCalls
from covmodel.em.params import TargetParams
from covmodel.fit.finished import FinishedFit
from covmodel.genome.regions import X
from covmodel.survey.masks import TARGET_STATUSES

# The variance of a copy ratio, beyond counting noise. Derived: its standard deviation is then the step of one copy.
NOISY_TARGET = 0.25


def sample_table(fit: FinishedFit, events: Events, no_calls: NoCalls) -> pd.DataFrame:
    """Return samples.tsv. Its column `callable` waits for the blind spots."""
    survey = fit.survey
    masks = survey.masks
    given = fit.problem.cohort.samples
    is_confident = ~has_any(call_filters(events, np.zeros(len(given), bool), no_calls))
    confident_calls_s = np.bincount(events.sample, is_confident, len(given)).astype(np.int64)
    failures = sample_failures(fit, events[is_confident])
    failed_s = has_any(failures)
    warnings = sample_warnings(fit, failed_s)
    depth_s = np.where(masks.empty_s, survey.mean_count_s, np.exp(masks.log_depth_s) * masks.typical_count)
    with_model = {"learned": fit.problem.trained_before_s} if fit.problem.against else {}
    with_variants = {}
    if survey.alleles:
        own = survey.alleles.samples
        with_variants = {"variants": own.n_sites_s, "contamination": own.contamination_s}
    return SAMPLES.build(
        sample=given["sample"],
        sex=np.where(masks.empty_s | survey.missing_reads_s, "unknown", survey.sex.karyotype_s),
        depth=depth_s.round(1),
        noise=fit.state.noise_s.round(4),
        status=spell_out(failures | warnings, PASS),
        failed=failed_s,
        declared_sex=given["declared_sex"],
        same_as=np.where(warnings["duplicate"], given["sample"].to_numpy()[survey.person_s], ""),
        calls=confident_calls_s * ~failed_s,
        callable=np.nan,
        **with_model,
        **with_variants,
    )


def target_table(fit: FinishedFit, params: TargetParams, paralogs: list[TypedGroup]) -> pd.DataFrame:
    """Return targets.tsv. Its column `callable` waits for the blind spots."""
    targets = fit.problem.cohort.targets
    usable_t = fit.problem.usable_t
    statuses = pd.Series([*TARGET_STATUSES, "noisy"]).array
    status_t = np.where(usable_t & (params.noise_t > NOISY_TARGET), len(statuses) - 1, fit.survey.status_t)
    noise_t = np.where(usable_t, params.noise_t.astype(np.float64), np.nan)
    for each in paralogs:
        if each.learned:
            noise_t[each.rows.row] = each.learned.totals.noise_j[each.rows.part]
    return TARGETS.build(
        contig=targets["contig"],
        start=targets["start"],
        end=targets["end"],
        name=targets["name"],
        status=statuses.take(status_t),
        depth=fit.survey.level_t.round(1),
        noise=np.sqrt(noise_t).round(4),
        callable=np.nan,
        caution=spell_out(target_cautions(targets), ""),
    )


def ploidy_table(fit: FinishedFit, sums_r2s: np.ndarray) -> pd.DataFrame:
    """Return each sample's mean copies of each chromosome, outside the pseudoautosomal regions and common CNVs."""
    cohort = fit.problem.cohort
    region_t = fit.survey.region_t
    first_rows = np.sort(np.unique(region_t, return_index=True)[1])
    first_rows = first_rows[region_t[first_rows] >= X]
    chromosomes = region_t[first_rows]

    normal_rs = fit.shared.normal_ploidy_rs
    with np.errstate(invalid="ignore"):
        copies_rs = np.where(normal_rs > 0, sums_r2s[:, 1] / sums_r2s[:, 0] * normal_rs, 0)
    copies_rs[:, fit.survey.masks.empty_s] = np.nan
    return PLOIDY.build(
        sample=cohort.samples["sample"].array.repeat(len(chromosomes)),
        contig=cohort.targets["contig"].array.take(np.tile(first_rows, len(cohort.samples))),
        ploidy=fit.shared.ploidy_rs[chromosomes].T.ravel(),
        copies=copies_rs[chromosomes].T.ravel().round(3),
    )


def factor_table(fit: FinishedFit) -> pd.DataFrame:
    """Return each sample's place on the bias factors."""
    factor_sk = np.where(fit.survey.masks.empty_s[:, None], np.nan, fit.shared.samples.factor_sk.astype(np.float64))
    names = FACTORS.build(sample=fit.problem.cohort.samples["sample"])
    columns = [f"factor{k + 1}" for k in range(factor_sk.shape[1])]
    return pd.concat([names, pd.DataFrame(factor_sk.round(3), names.index, columns)], axis=1)
