"""The table of the places where a sample, or every sample, could not be called."""

import numpy as np
import pandas as pd

from covmodel.calls.exons import annotate_calls
from covmodel.core.arrays import changes, spans, stretches
from covmodel.data.columns import NO_CALLS, UNTARGETED
from covmodel.data.findings import Findings
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.data.no_call_lookup import on_one_axis
from covmodel.data.no_calls import NoCalls, Reason


def no_call_table(findings: Findings) -> pd.DataFrame:
    """Return no_calls.tsv. The rows for every sample come first, and then each sample's own, all in genome order."""
    contig_t, _ = pd.factorize(findings.targets["contig"])
    no_calls = _cut_at_contigs(_merged(findings.evidence.no_calls), contig_t)
    no_calls = no_calls[np.lexsort((no_calls.reason, no_calls.first, no_calls.sample))]

    # Many samples may have the same extent, whose genes are then looked up once.
    extents, extent = np.unique(np.c_[no_calls.first, no_calls.stop], axis=0, return_inverse=True)
    places = _places(findings, *extents.T).iloc[extent.ravel()].reset_index(drop=True)
    names = np.array([*findings.samples["sample"], ""], object)  # EVERY_SAMPLE picks the last
    words = np.array([reason.word for reason in Reason], object)
    table = NO_CALLS.build(
        sample=names.take(no_calls.sample),
        contig=places["contig"],
        start=places["start"],
        end=places["end"],
        targets=no_calls.stop - no_calls.first,
        genes=places["genes"],
        reason=words.take(no_calls.reason),
    )
    return table.astype(dict.fromkeys(["sample", "contig", "genes", "reason"], str))


def untargeted_table(findings: Findings) -> pd.DataFrame | None:
    """Return untargeted.tsv, or None unless the findings are merged from several kits."""
    evidence = findings.evidence
    if not isinstance(evidence, MergedEvidence) or len(evidence.kits.covers_kt) == 1:
        return None
    contig_t, _ = pd.factorize(findings.targets["contig"])
    tables = []
    for kit, covers_t in enumerate(evidence.kits.covers_kt):
        gaps = NoCalls.of_targets(np.where(covers_t, Reason.NONE, Reason.NO_TARGET), contig_t)
        places = _places(findings, gaps.first, gaps.stop).reset_index(drop=True)
        columns = {name: places[name] for name in ("contig", "start", "end", "genes")}
        tables.append(UNTARGETED.build(kit=kit + 1, targets=gaps.stop - gaps.first, **columns))
    return pd.concat(tables, ignore_index=True).astype({"contig": str, "genes": str})


def _merged(no_calls: NoCalls) -> NoCalls:
    """Return one row for those of one sample and reason that touch or overlap."""
    ordered = no_calls[np.lexsort((no_calls.first, no_calls.reason, no_calls.sample))]
    group = np.cumsum(changes(ordered.sample, ordered.reason))
    reach = np.maximum.accumulate(on_one_axis(group, ordered.stop))
    lows, _ = stretches(on_one_axis(group, ordered.first) > np.roll(reach, 1))
    openers = ordered[lows]
    stop = np.maximum.reduceat(ordered.stop, lows)
    return NoCalls.of(openers.reason, sample=openers.sample, first=openers.first, stop=stop)


def _cut_at_contigs(no_calls: NoCalls, contig_t: np.ndarray) -> NoCalls:
    """Return a row for each contig that a no-call lies on. The contigs are numbered in the targets' order."""
    contig_first, contig_stop = stretches(changes(contig_t))
    low = contig_t[no_calls.first]
    high = contig_t[no_calls.stop - 1] + 1
    contig = spans(low, high)
    whole = no_calls[np.repeat(np.arange(len(no_calls)), high - low)]
    first = np.maximum(whole.first, contig_first[contig])
    stop = np.minimum(whole.stop, contig_stop[contig])
    return NoCalls.of(whole.reason, sample=whole.sample, first=first, stop=stop)


def _places(findings: Findings, first_j: np.ndarray, stop_j: np.ndarray) -> pd.DataFrame:
    """Return the contig, start, end and genes of some ranges of rows."""
    targets = findings.targets
    end_t = targets["end"].to_numpy()
    ends = [end_t[first:stop].max() for first, stop in zip(first_j, stop_j, strict=True)]
    places = targets[["contig", "start"]].iloc[first_j].assign(end=np.array(ends, np.int64))
    if findings.exons is None:
        return places.assign(genes=findings.genes.within(first_j, stop_j))
    return annotate_calls(places, findings.exons)
