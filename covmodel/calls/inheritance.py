"""Whether a child's call came from a parent. Both parents are genotyped over it, called there or not."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.calls.homozygosity import with_disomies
from covmodel.calls.interval_sums import interval_sums, pooled_interval_sums
from covmodel.calls.parentage import check_families, excluded_before
from covmodel.calls.pedigree import FAMILY_NOTES, MIX_UPS, ROLES, family_notes, has_note
from covmodel.data.allele_store import AlleleStore
from covmodel.data.findings import PASS, Findings
from covmodel.data.genotype_kernels import MIN_QUALITY
from covmodel.data.no_call_lookup import touches
from covmodel.genome import regions
from covmodel.genome.intervals import overlaps
from covmodel.hmm.segments import COPIES, PHRED, log_sum
from covmodel.io.arrow_text import positions

# The explanations of a call, by who else carries it: neither parent, the mother, the father or both.
ORIGINS = np.array(["de_novo", "maternal", "paternal", "either"])
IN_PART = "_in_part"  # follows a parent who explains only some of the copies that the child has lost or gained
UNKNOWN = "unknown"
# The words of `inheritance_note`, and what a patient's page says for each. None may name a sample.
NOTES = {
    "other_copy_unexplained": (
        "Only one parent carries this CNV, which does not explain all the copies that are lost or gained. The other "
        "copy may be de novo, or both may come from that parent (uniparental disomy). Parentage may also be wrong."
    ),
    "other_copy_unknown": (
        "One parent carries this CNV, which does not explain all the copies that are lost or gained. "
        "The counts cannot tell whether the other copy comes from the other parent."
    ),
    "both_copies_unexplained": (
        "Both copies are lost, but neither parent is a carrier. Two de novo losses are unlikely, so check the "
        "samples and the parentage. A parent may also have two copies on one chromosome and none on the other."
    ),
    **FAMILY_NOTES,
}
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
    falls_short_j: np.ndarray  # as a carrier, they could not have handed on all that the child has lost or gained


def with_family(
    findings: Findings,
    parents: pd.DataFrame,
    of: str | None = None,
    pool: Pool | None = None,
    alleles: AlleleStore | None = None,
) -> Findings:
    """Return the findings with each sample's `family_note`, the inheritance of the children's calls, and any disomies.

    `parents` is a table of `parents_in`. If `of` names a sample, only its calls are traced. The workers of a
    `pool` read the evidence. `alleles` has more small variants than the evidence, which are used otherwise.
    """
    alleles = alleles or findings.evidence.alleles
    checked = None
    if alleles:
        families = parents if of is None else parents[(parents[["child", *ROLES]] == of).any(axis=1)]
        checked = check_families(findings, families, alleles, pool)
    excluded = checked.excluded if checked else excluded_before(findings.samples)
    named = parents.set_index("child")[list(ROLES)].reindex(findings.samples["sample"]).fillna("")
    samples = findings.samples.assign(
        **{role: named[role].array for role in ROLES}, family_note=family_notes(findings.samples, parents, excluded)
    )
    events = findings.events
    children = parents["child"] if of is None else parents["child"][parents["child"] == of]
    calls = events[(events["filter"] == PASS) & events["sample"].isin(children)]
    if calls.empty:
        found = pd.DataFrame({"origin": "", "quality": np.nan, "note": ""}, index=calls.index)
    else:
        trios = parents.merge(samples[["sample", "family_note"]], left_on="child", right_on="sample")
        found = _trace_calls(findings, calls, trios.set_index("child").loc[calls["sample"]], pool)
    found = found.reindex(findings.calls.index)
    traced = findings.calls.assign(
        inheritance=found["origin"].fillna(""),
        inheritance_quality=found["quality"],
        inheritance_note=found["note"].fillna(""),
    )
    findings = replace(findings, calls=traced, samples=samples)
    if checked is None:
        return findings
    lost_copy = checked.lost_copy.reindex(traced.index).where(traced["inheritance"] == "de_novo").fillna("")
    return replace(
        findings,
        calls=traced.assign(parent_of_origin=lost_copy),
        homozygosity=with_disomies(findings, checked.disomies),
    )


def with_inheritance(findings: Findings, parents: pd.DataFrame) -> pd.DataFrame:
    """Return only the calls of `with_family`."""
    return with_family(findings, parents).calls


def _trace_calls(findings: Findings, calls: pd.DataFrame, parents: pd.DataFrame, pool: Pool | None) -> pd.DataFrame:
    """Return the origin of each call, its quality and its note. `parents` has a row for each call."""
    region_j = findings.copy_ratios.region_t[calls["first"].to_numpy()]
    child_j = _sample_positions(findings, calls["sample"])
    has_one_x_j = findings.copy_ratios.normal_rs[regions.X, child_j] == 1
    is_son_j = has_one_x_j & (findings.samples["sex"].iloc[child_j].to_numpy() != "X0")
    is_sons_x_j = is_son_j & (region_j == regions.X)
    mother = _parent_evidence(findings, calls, parents["mother"], pool, can_give_j=region_j != regions.Y)
    father = _parent_evidence(findings, calls, parents["father"], pool, can_give_j=~is_sons_x_j)

    logs_j4 = _origin_log_weights(mother, father, _carrier_frequencies(findings, calls))
    best_j = logs_j4.argmax(axis=1)
    is_best_j4 = np.arange(len(ORIGINS)) == best_j[:, None]
    log_error_j = log_sum(np.where(is_best_j4, LOG_IMPOSSIBLE, logs_j4)) - log_sum(logs_j4)
    ceiling_j = np.minimum(calls["quality"].to_numpy(), MAX_INHERITANCE_QUALITY)
    quality_j = np.minimum(-PHRED * log_error_j, ceiling_j)

    is_known_j = _is_observed(best_j, mother, father) & (quality_j >= MIN_QUALITY)
    is_known_j &= ~has_note(parents["family_note"], *MIX_UPS).to_numpy()
    origin_j, note_j = _by_copy_number(calls, np.where(is_known_j, ORIGINS[best_j], UNKNOWN), mother, father)
    columns = {
        "origin": origin_j,
        "quality": np.where(origin_j != UNKNOWN, quality_j.round(1), np.nan),
        "note": np.where(is_known_j, note_j, parents["family_note"].to_numpy(str)),
    }
    return pd.DataFrame(columns, index=calls.index)


def _by_copy_number(
    calls: pd.DataFrame, origin_j: np.ndarray, mother: _ParentEvidence, father: _ParentEvidence
) -> tuple[np.ndarray, np.ndarray]:
    """Return the origins and their notes, where the carriers do not explain the child's copy number."""
    is_maternal_j = origin_j == "maternal"
    in_part_j = (is_maternal_j & mother.falls_short_j) | ((origin_j == "paternal") & father.falls_short_j)
    is_other_excluded_j = np.where(is_maternal_j, father.is_excluded_j, mother.is_excluded_j)
    # One event can add several copies, but can take away only one.
    needs_two_events_j = (origin_j == "de_novo") & ((calls["cn"] == 0) & (calls["ploidy"] > 1)).to_numpy()
    note_j = np.select(
        [in_part_j & is_other_excluded_j, in_part_j, needs_two_events_j],
        ["other_copy_unexplained", "other_copy_unknown", "both_copies_unexplained"],
        "",
    )
    return np.select([in_part_j, needs_two_events_j], [np.char.add(origin_j, IN_PART), UNKNOWN], origin_j), note_j


def _sample_positions(findings: Findings, names: pd.Series) -> np.ndarray:
    """Return the position of each named sample, or -1 if the cohort lacks it."""
    return positions(names, findings.samples["sample"])


def _parent_evidence(
    findings: Findings, calls: pd.DataFrame, names: pd.Series, pool: Pool | None, can_give_j: np.ndarray
) -> _ParentEvidence:
    """Return the evidence that the named parent carries each call, where they can hand on that chromosome."""
    parent_j = _sample_positions(findings, names)
    is_usable_j = (parent_j >= 0) & ~findings.failed_s[parent_j]
    first_j = calls["first"].to_numpy()
    stop_j = np.where(is_usable_j, calls["stop"].to_numpy(), first_j)  # an empty range gives no evidence
    summed = partial(pooled_interval_sums, pool) if pool else interval_sums
    sums = summed(parent_j.clip(0), first_j, stop_j, store=findings.evidence)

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
        log_odds_j=np.where(can_give_j, log_odds_j, -np.inf),
        is_excluded_j=~can_give_j | is_normal_j,
        falls_short_j=_falls_short(calls, sums.likelihood_nc, steps_jc),
    )


def _falls_short(calls: pd.DataFrame, likelihood_jc: np.ndarray, steps_jc: np.ndarray) -> np.ndarray:
    """Tell for each call whether one chromosome of a carrier cannot explain the child's copy number.

    A chromosome can lack only one copy. It can have as many extra ones as the parent's depth allows.
    """
    needed_j = (calls["cn"] - calls["ploidy"]).abs().to_numpy()
    # The highest copy number stands for that many or more.
    is_enough_jc = steps_jc >= np.minimum(needed_j, steps_jc.max(axis=1))[:, None]
    log_enough_j = log_sum(np.where(is_enough_jc, likelihood_jc, LOG_IMPOSSIBLE))
    has_fewer_j = log_enough_j < likelihood_jc.max(axis=1) - MIN_NORMAL_EVIDENCE
    is_sure_j = (calls["cn_quality"] >= MIN_QUALITY).to_numpy()
    return (needed_j > 1) & ((calls["type"] == "DEL").to_numpy() | (has_fewer_j & is_sure_j))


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
