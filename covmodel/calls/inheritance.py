"""Whether a child's call came from a parent. Both parents are genotyped over it, called there or not."""

import numpy as np
import pandas as pd

from covmodel.calls.interval_sums import interval_sums
from covmodel.data.findings import Findings
from covmodel.data.genotypes import MIN_QUALITY
from covmodel.genome import regions
from covmodel.genome.intervals import overlaps
from covmodel.hmm.segments import COPIES, PHRED, log_sum

LABELS = np.array(["de_novo", "maternal", "paternal", "either"])  # by who carries it: none, one of them, or both
DE_NOVO_PRIOR, LEAST_FREQUENCY = 0.05, 0.01
MOST_FREQUENCY = 0.5
MAX_QUALITY = 99.0
MIN_EVIDENCE_AGAINST = np.log(100)  # from each parent, for de novo
MOSAIC_SHIFT, MOSAIC_TARGETS = 0.15, 10  # a parent's depth this far towards a long event may be a mosaic's


def with_inheritance(findings: Findings, parents: pd.DataFrame) -> pd.DataFrame:
    """Return the calls with their columns of inheritance. `parents` has the columns child, father and mother."""
    found = inheritance(findings, parents).reindex(findings.calls.index)
    return findings.calls.assign(
        inheritance=found["inheritance"].fillna(""), inheritance_quality=found["inheritance_quality"]
    )


def inheritance(result: Findings, parents: pd.DataFrame) -> pd.DataFrame:
    """`inheritance` and `inheritance_quality`, for each PASS call of a child in `parents` (child, father, mother)."""
    names, calls = pd.Index(result.samples["sample"]), result.events
    calls = calls[(calls["filter"] == "PASS") & calls["sample"].isin(parents["child"])]
    if calls.empty:
        return pd.DataFrame({"inheritance": pd.Series(dtype=str), "inheritance_quality": pd.Series(dtype=float)})
    first_j, stop_j = calls["first"].to_numpy(), calls["stop"].to_numpy()
    region_j, family = result.copy_ratios.region_t[first_j], parents.set_index("child").loc[calls["sample"]]
    child_j = names.get_indexer(pd.Index(calls["sample"]))
    is_son_j = result.copy_ratios.normal_rs[regions.X, child_j] == 1
    is_son_j &= result.samples["sex"].iloc[child_j].to_numpy() != "X0"
    gives = {"mother": region_j != regions.Y, "father": ~((region_j == regions.X) & is_son_j)}

    odds, is_clear_j = {}, np.ones(len(calls), bool)
    for role, gives_j in gives.items():
        sample_j = names.get_indexer(pd.Index(family[role]))
        log_odds_j, is_doubtful_j = _carrier_evidence(result, calls, sample_j, first_j, stop_j)
        odds[role] = np.where(gives_j, log_odds_j, -np.inf)
        is_clear_j &= ~gives_j | ((log_odds_j < -MIN_EVIDENCE_AGAINST) & ~is_doubtful_j)

    # A parent who did not hand it on may carry it all the same, as often as anyone outside the family.
    carriers_j = result.sites.set_index("site")["carriers"].reindex(calls["site"]).to_numpy(float)
    frequency_j = (calls["frequency"].to_numpy() * (1 - 3 / carriers_j).clip(0)).clip(LEAST_FREQUENCY, MOST_FREQUENCY)
    one_j, both_j = np.log((1 - frequency_j) / 2), np.log(frequency_j)
    logs_j4 = np.c_[
        np.full(len(calls), np.log(DE_NOVO_PRIOR)),
        one_j + odds["mother"],
        one_j + odds["father"],
        both_j + odds["mother"] + odds["father"],
    ].clip(-1e30)
    best_j = logs_j4.argmax(axis=1)
    others_j = log_sum(np.where(np.arange(4) == best_j[:, None], -1e30, logs_j4)) - log_sum(logs_j4)
    quality_j = np.minimum(-PHRED * others_j, np.minimum(calls["quality"].to_numpy(), MAX_QUALITY))
    # Inheritance needs a carrier that was seen. With one parent unknown, the other's being normal does not show it.
    seen_j = np.choose(best_j, [is_clear_j, odds["mother"] > 1, odds["father"] > 1, np.minimum(*odds.values()) > 1])
    is_known_j = seen_j & (quality_j >= MIN_QUALITY)
    columns = {
        "inheritance": np.where(is_known_j, LABELS[best_j], "unknown"),
        "inheritance_quality": np.where(is_known_j, quality_j.round(1), np.nan),
    }
    return pd.DataFrame(columns, index=calls.index)


def _carrier_evidence(
    result: Findings, calls: pd.DataFrame, sample_j: np.ndarray, first_j: np.ndarray, stop_j: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log likelihood ratio of carrying each call, 0 for an absent or failed parent, and any hint of it."""
    is_usable_j = (sample_j >= 0) & ~result.samples["failed"].to_numpy()[sample_j]
    sums = interval_sums(sample_j.clip(0), first_j, np.where(is_usable_j, stop_j, first_j), store=result.evidence)
    ploidy_j = result.copy_ratios.normal_rs[result.copy_ratios.region_t[first_j], sample_j]
    sign_j = np.where(calls["type"] == "DEL", -1, 1)
    steps_jc = (COPIES - ploidy_j[:, None]) * sign_j[:, None]
    carrier_j = log_sum(np.where(steps_jc > 0, sums.likelihood_nc - 3.0 * (steps_jc - 1), -1e30))
    log_odds_j = np.where(sums.targets > 0, carrier_j - sums.likelihood_nc[np.arange(len(calls)), ploidy_j], 0)

    shift_j = sign_j * (sums.count / (sums.expected * ploidy_j / 2).clip(1e-9) - 1)
    is_doubtful_j = (shift_j > MOSAIC_SHIFT) & (sums.targets >= MOSAIC_TARGETS)
    asked = calls.assign(sample=result.samples["sample"].array.take(sample_j.clip(0))).reset_index(drop=True)
    is_doubtful_j[overlaps(asked, result.calls[result.calls["filter"] == "PASS"], same=("sample", "type"))[0]] = True
    return log_odds_j, is_doubtful_j
