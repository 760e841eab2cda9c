"""The table of each sample's copies of each gene that has a near-identical one."""

import numpy as np
import pandas as pd

from covmodel.calls.filters import spell_out
from covmodel.calls.paralogs import TypedGroup
from covmodel.data.columns import PARALOGS
from covmodel.data.no_calls import DESCRIPTIONS as NO_CALL_DESCRIPTIONS
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.genome.contigs import spelt_like

FAILED = "failed_sample"
UNCLEAR = "unclear_reads"
NOT_COUNTED = "not_counted"
NO_BASELINE = "too_few_samples"

# The words of the column `reason`, and then those of `note`.
DESCRIPTIONS = {
    FAILED: "The sample failed.",
    UNCLEAR: "The reads fit more than one copy number.",
    NOT_COUNTED: "The counts lack the reads that fit more than one of these genes.",
    NO_BASELINE: "Too few samples have shown the depth of one copy.",
    **{reason.word: description for reason, description in NO_CALL_DESCRIPTIONS.items()},
    "partial_change": "Some of its exons have another copy number.",
    "partial_conversion": "Some of its exons seem to have the other gene's sequence in one copy, or the reverse.",
}


def paralog_table(
    groups: list[TypedGroup], samples: pd.DataFrame, no_calls: NoCalls, contig: str
) -> pd.DataFrame | None:
    """Return paralogs.tsv, or None without a group. Its contigs are spelt like `contig`."""
    tables = [
        _of_member(each, member, samples, no_calls, contig)
        for each in groups
        for member in range(len(each.group.genes))
    ]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True) if tables else None


def paralog_notes(table: pd.DataFrame | None) -> list[str]:
    """Return a run's notes on the groups that could not be typed, for a cause that the user can mend."""
    if table is None:
        return []
    advice = {
        NOT_COUNTED: "their counts lack the reads of low mapping quality. Count their BAM or CRAM files with covmodel",
        NO_BASELINE: "the depth of one copy is not known. Run more samples together, or fit the model again",
    }
    notes = []
    for (_, reason), own in table[table["reason"].isin(advice)].groupby(["group", "reason"], sort=False):
        genes = " and ".join(own["gene"].unique())
        notes.append(
            f"{genes} could not be typed in {own['sample'].nunique():,} of the samples: {advice[str(reason)]}."
        )
    return notes


def _of_member(each: TypedGroup, member: int, samples: pd.DataFrame, no_calls: NoCalls, contig: str) -> pd.DataFrame:
    """Return the rows of one gene, with the samples' positions as their index."""
    group = each.group
    parts = group.part_i if group.is_smn else slice(None)
    failed_s = samples["failed"].to_numpy()
    faults = {FAILED: failed_s, NOT_COUNTED: ~each.observed.is_counted_sj[:, parts].any(axis=1)}
    cn_s = quality_s = copies_s = np.full(len(samples), np.nan)
    notes = {}
    if typed := each.typed:
        assert each.learned is not None
        cn_s = typed.whole_cn_sm[:, member]
        quality_s = typed.whole_quality_sm[:, member].astype(np.float64)
        measured_s = pd.DataFrame(typed.copies_sjm[:, parts, member], dtype=np.float64).median(axis=1).to_numpy()
        copies_s = measured_s if each.learned.has_baseline else copies_s
        # A failed sample's depth cannot be trusted. That a gene has none of the group's reads does not rest on it.
        faults[FAILED] = failed_s & ~((cn_s == 0) & typed.is_whole_known_sm[:, member])
        faults |= _in_other_no_calls(each, member, no_calls, cn_s)
        faults[UNCLEAR if each.learned.has_baseline else NO_BASELINE] = ~typed.is_whole_known_sm[:, member]
        differs_sj = (typed.cn_sjm[:, :, member] != cn_s[:, None]) & typed.is_known_sjm[:, :, member]
        notes = {"partial_change": differs_sj.any(axis=1), "partial_conversion": typed.is_converted_sj.any(axis=1)}
    notes = {name: flag_s & ~failed_s for name, flag_s in notes.items()} | {FAILED: failed_s}
    reason_s = np.select(list(faults.values()), list(faults), "")
    is_known_s = reason_s == ""
    has_votes_s = (each.observed.votes_sjm[:, parts] >= 0).all(axis=(1, 2))
    return PARALOGS.build(
        sample=samples["sample"].array,
        gene=group.genes[member],
        cn=pd.array(np.where(is_known_s, cn_s, np.nan), "Int64"),
        quality=np.where(is_known_s, quality_s.round(1), np.nan),
        ploidy=each.observed.ploidy_sm[:, member],
        copies=np.where(failed_s, np.nan, copies_s.round(2)),
        group=group.name,
        contig=spelt_like(group.contigs[member], contig),
        start=group.start_jm[parts, member].min(),
        end=group.end_jm[parts, member].max(),
        told_by=np.select([faults[NOT_COUNTED], has_votes_s], ["", "bases"], "alignment"),
        reason=reason_s,
        note=spell_out({name: flag & is_known_s for name, flag in notes.items()}, ""),
    )


def _in_other_no_calls(each: TypedGroup, member: int, no_calls: NoCalls, cn_s: np.ndarray) -> dict[str, np.ndarray]:
    """Tell which samples cannot be called in a gene for each reason that does not come from its own reads."""
    rows = each.rows.row[each.rows.member == member]
    rows = rows if len(rows) else each.rows.row[:1]
    others = no_calls[no_calls.reason != Reason.SIMILAR_GENE]
    forbidden = others.forbid_calls(np.arange(len(cn_s)), rows[:1], rows[-1:] + 1, cn_s)
    return {reason.word: flag_s for reason, flag_s in forbidden.items()}
