"""Whether a child's call came from a parent. Both parents are genotyped over it, called there or not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.calls.interval_sums import interval_sums
from covmodel.data.findings import PASS, Findings
from covmodel.data.genotypes import MIN_QUALITY
from covmodel.data.no_call_lookup import touches
from covmodel.genome import regions
from covmodel.genome.intervals import overlaps
from covmodel.hmm.segments import COPIES, PHRED, log_sum

# The explanations of a call, by who else carries it: neither parent, the mother, the father or both.
ORIGINS = np.array(["de_novo", "maternal", "paternal", "either"])
TRIO_SIZE = 3
LOG_IMPOSSIBLE = -1e30  # finite, so that differences of it are not NaN
MAX_INHERITANCE_QUALITY = 99.0  # the usual cap of a genotype's quality in a VCF

# The rest are by judgement.
DE_NOVO_PRIOR = 0.05  # most CNVs are inherited
CARRIER_FREQUENCY_RANGE = (0.01, 0.5)  # a cohort is too small to show that a site is any rarer
EXTRA_STEP_PENALTY = 3.0  # nats, for each copy beyond the first that a parent has lost or gained
MIN_CARRIER_EVIDENCE = 1.0  # nats, from a parent who is named as a carrier
MIN_NORMAL_EVIDENCE = np.log(100)  # nats, from each parent for de novo, which is the graver claim
# A parent may be a mosaic if their depth has moved this far towards a call of at least this many targets.
MOSAIC_SHIFT = 0.15
MOSAIC_TARGETS = 10


@dataclass(frozen=True)
class _ParentEvidence:
    """What the depth of one parent says about each call."""

    log_odds_j: np.ndarray  # of carrying it: 0 if their depth cannot tell, and -inf if they cannot hand it on
    is_excluded_j: np.ndarray  # the parent surely did not hand it on


def with_inheritance(findings: Findings, parents: pd.DataFrame) -> pd.DataFrame:
    """Return the calls with `inheritance` and `inheritance_quality`, which are filled for the PASS calls of children.

    `parents` has the columns child, father and mother.
    """
    events = findings.events
    calls = events[(events["filter"] == PASS) & events["sample"].isin(parents["child"])]
    if calls.empty:
        found = pd.DataFrame({"origin": pd.Series(dtype=str), "quality": pd.Series(dtype=float)})
    else:
        found = _trace_calls(findings, calls, parents.set_index("child").loc[calls["sample"]])
    found = found.reindex(findings.calls.index)
    return findings.calls.assign(inheritance=found["origin"].fillna(""), inheritance_quality=found["quality"])


def _trace_calls(findings: Findings, calls: pd.DataFrame, parents: pd.DataFrame) -> pd.DataFrame:
    """Return the origin of each call, and its quality. `parents` has a row for each call."""
    region_j = findings.copy_ratios.region_t[calls["first"].to_numpy()]
    child_j = _sample_positions(findings, calls["sample"])
    has_one_x_j = findings.copy_ratios.normal_rs[regions.X, child_j] == 1
    is_son_j = has_one_x_j & (findings.samples["sex"].iloc[child_j].to_numpy() != "X0")
    is_sons_x_j = is_son_j & (region_j == regions.X)
    mother = _parent_evidence(findings, calls, parents["mother"], can_give_j=region_j != regions.Y)
    father = _parent_evidence(findings, calls, parents["father"], can_give_j=~is_sons_x_j)

    logs_j4 = _origin_log_weights(mother, father, _carrier_frequencies(findings, calls))
    best_j = logs_j4.argmax(axis=1)
    is_best_j4 = np.arange(len(ORIGINS)) == best_j[:, None]
    log_error_j = log_sum(np.where(is_best_j4, LOG_IMPOSSIBLE, logs_j4)) - log_sum(logs_j4)
    ceiling_j = np.minimum(calls["quality"].to_numpy(), MAX_INHERITANCE_QUALITY)
    quality_j = np.minimum(-PHRED * log_error_j, ceiling_j)

    is_known_j = _is_observed(best_j, mother, father) & (quality_j >= MIN_QUALITY)
    columns = {
        "origin": np.where(is_known_j, ORIGINS[best_j], "unknown"),
        "quality": np.where(is_known_j, quality_j.round(1), np.nan),
    }
    return pd.DataFrame(columns, index=calls.index)


def _sample_positions(findings: Findings, names: pd.Series) -> np.ndarray:
    """Return the position of each named sample, or -1 if the cohort lacks it."""
    return pd.Index(findings.samples["sample"]).get_indexer(pd.Index(names))


def _parent_evidence(
    findings: Findings, calls: pd.DataFrame, names: pd.Series, can_give_j: np.ndarray
) -> _ParentEvidence:
    """Return the evidence that the named parent carries each call, where they can hand on that chromosome."""
    parent_j = _sample_positions(findings, names)
    is_usable_j = (parent_j >= 0) & ~findings.failed_s[parent_j]
    first_j = calls["first"].to_numpy()
    stop_j = np.where(is_usable_j, calls["stop"].to_numpy(), first_j)  # an empty range gives no evidence
    sums = interval_sums(parent_j.clip(0), first_j, stop_j, store=findings.evidence)

    ploidy_j = findings.copy_ratios.normal_rs[findings.copy_ratios.region_t[first_j], parent_j]
    sign_j = np.where(calls["type"] == "DEL", -1, 1)
    steps_jc = (COPIES - ploidy_j[:, None]) * sign_j[:, None]  # copies in the direction of the call
    weighted_jc = sums.likelihood_nc - EXTRA_STEP_PENALTY * (steps_jc - 1)
    log_carrier_j = log_sum(np.where(steps_jc > 0, weighted_jc, LOG_IMPOSSIBLE))
    log_normal_j = sums.likelihood_nc[np.arange(len(calls)), ploidy_j]
    no_calls = findings.evidence.no_calls
    forbidden = no_calls.forbid_calls(parent_j.clip(0), first_j, stop_j, sums.likelihood_nc.argmax(axis=1))
    is_silent_j = np.logical_or.reduce([sums.targets == 0, *forbidden.values()])
    log_odds_j = np.where(is_silent_j, 0, log_carrier_j - log_normal_j)

    ratio_j = sums.count / (sums.expected * ploidy_j / 2).clip(1e-9)
    may_be_mosaic_j = (sign_j * (ratio_j - 1) > MOSAIC_SHIFT) & (sums.targets >= MOSAIC_TARGETS)
    is_doubtful_j = may_be_mosaic_j | _has_overlapping_call(findings, calls, parent_j.clip(0))
    is_doubtful_j |= touches(no_calls, parent_j.clip(0), first_j, stop_j)
    is_normal_j = (log_odds_j < -MIN_NORMAL_EVIDENCE) & ~is_doubtful_j
    return _ParentEvidence(
        log_odds_j=np.where(can_give_j, log_odds_j, -np.inf), is_excluded_j=~can_give_j | is_normal_j
    )


def _has_overlapping_call(findings: Findings, calls: pd.DataFrame, sample_j: np.ndarray) -> np.ndarray:
    """Tell for each call whether the given sample has a PASS call of the same type that overlaps it."""
    asked = calls.assign(sample=findings.samples["sample"].array.take(sample_j))
    passing = findings.calls[findings.calls["filter"] == PASS]
    overlapped, _ = overlaps(asked, passing, same=("sample", "type"))
    return np.isin(np.arange(len(calls)), overlapped)


def _carrier_frequencies(findings: Findings, calls: pd.DataFrame) -> np.ndarray:
    """Return the share of people outside the family who carry each call's site."""
    carriers_j = findings.sites.set_index("site")["carriers"].reindex(calls["site"]).to_numpy(float)
    unrelated_share_j = (1 - TRIO_SIZE / carriers_j).clip(0)
    return (calls["frequency"].to_numpy() * unrelated_share_j).clip(*CARRIER_FREQUENCY_RANGE)


def _origin_log_weights(mother: _ParentEvidence, father: _ParentEvidence, frequency_j: np.ndarray) -> np.ndarray:
    """Return the log of prior times likelihood for each call and each of `ORIGINS`.

    A parent who did not hand a CNV on may carry it all the same, as often as anyone outside the family.
    """
    log_one_parent_j = np.log((1 - frequency_j) / 2)
    de_novo_j = np.full(len(frequency_j), np.log(DE_NOVO_PRIOR))
    maternal_j = log_one_parent_j + mother.log_odds_j
    paternal_j = log_one_parent_j + father.log_odds_j
    either_j = np.log(frequency_j) + mother.log_odds_j + father.log_odds_j
    return np.column_stack([de_novo_j, maternal_j, paternal_j, either_j]).clip(LOG_IMPOSSIBLE)


def _is_observed(origin_j: np.ndarray, mother: _ParentEvidence, father: _ParentEvidence) -> np.ndarray:
    """Tell whether the parents' own depth shows each origin.

    If one parent is absent and the other normal, the prior favours the absent one. That does not make them a carrier.
    """
    neither_j = mother.is_excluded_j & father.is_excluded_j
    in_mother_j = mother.log_odds_j > MIN_CARRIER_EVIDENCE
    in_father_j = father.log_odds_j > MIN_CARRIER_EVIDENCE
    return np.choose(origin_j, [neither_j, in_mother_j, in_father_j, in_mother_j & in_father_j])
