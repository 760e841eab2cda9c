"""An annotation's genes and exons, laid over a cohort's targets and calls."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np
import pandas as pd

from covmodel.calls.consequences import Transcripts
from covmodel.data.extents import UNMASKED_STATUSES
from covmodel.errors import InputError
from covmodel.genome.genes import Genes
from covmodel.genome.intervals import overlaps
from covmodel.genome.transcripts import MAIN, PLUS_CLINICAL, kinds_of, transcripts
from covmodel.inputs.annotation import Annotation

# These tell whether an annotation is on the targets' build. All are by judgement.
MIN_AGREEING_SHARE = 0.4  # on another build, under a fifth of the targets hit an exon
MIN_TARGETS_IN_GENES = 20  # fewer may miss the exons by chance
MAX_EXON_TARGET_BASES = 700  # targets with a greater median length are bins, and not exons
TILING_SHARE = 0.9  # targets tile their genes if more than this share touch the one before

# What stands for the exon numbers of a call that has none.
INTRON = "intron"
OTHER_TRANSCRIPT = "other_transcript"

_NumbersByTranscript: TypeAlias = dict[tuple[str, str], list[int]]  # by the transcript's kind and name


def require_same_build(annotation: Annotation, targets: pd.DataFrame, genome: str | None) -> None:
    """Raise InputError if the annotation is not on the targets' genome build, which is `genome` if that is known."""
    if genome and annotation.genome == genome:
        return
    cause: str | None
    if genome and annotation.genome:
        cause = f"it names {annotation.genome}, and the targets are on {genome}"
    else:
        cause = _sign_of_another_build(annotation, targets)
    if cause is None:
        return
    advice = "Give the targets' own"
    if annotation.genome and not genome:
        advice += f", or --genome {annotation.genome} if they are on that"
    raise InputError(f"{annotation.path} is of another genome build: {cause}. {advice}.")


def _sign_of_another_build(annotation: Annotation, targets: pd.DataFrame) -> str | None:
    """Return how the targets' places disagree with the annotation, or None if they do not."""
    extents = transcripts(annotation.exons)
    target, extent = overlaps(targets, extents)
    if not len(target):
        return "none of its genes holds a target"

    genes = Genes(targets)
    name_t = genes.names[genes.code_t]
    n_named = pd.Series(name_t).isin(extents["gene"]).sum()
    is_own_gene = name_t[target] == extents["gene"].to_numpy(object)[extent]
    n_in_own_gene = len(np.unique(target[is_own_gene]))
    if n_in_own_gene < MIN_AGREEING_SHARE * n_named:
        return f"only {n_in_own_gene:,} of the {n_named:,} targets that name one of its genes lie in that gene"

    in_genes = targets.iloc[np.unique(target)]
    if len(in_genes) >= MIN_TARGETS_IN_GENES and _are_meant_for_exons(in_genes):
        on_exon, _ = overlaps(in_genes, annotation.all_exons)
        n_on_exons = len(np.unique(on_exon))
        if n_on_exons < MIN_AGREEING_SHARE * len(in_genes):
            return f"only {n_on_exons:,} of the {len(in_genes):,} targets in its genes touch an exon"
    return None


def _are_meant_for_exons(targets: pd.DataFrame) -> bool:
    """Tell whether the targets are short and apart. Bins, and amplicons that tile genes, mostly lie in introns."""
    start_t = targets["start"].to_numpy()
    end_t = targets["end"].to_numpy()
    are_short = np.median(end_t - start_t) < MAX_EXON_TARGET_BASES
    are_tiles = np.mean(start_t[1:] <= end_t[:-1] + 1) > TILING_SHARE
    return bool(are_short and not are_tiles)


def exon_ranges(numbers: list[int]) -> str:
    """Return exon numbers as sorted ranges, such as `2-4+7`."""
    present = set(numbers)
    firsts = sorted(number for number in present if number - 1 not in present)
    lasts = sorted(number for number in present if number + 1 not in present)
    return "+".join(
        f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )


def annotate_calls(calls: pd.DataFrame, exons: pd.DataFrame) -> pd.DataFrame:
    """Return the calls with the columns `genes`, `transcripts` and `exons`, which list the same genes in one order."""
    covered = _covered_exons(calls, exons)
    extents = transcripts(exons)
    call, extent = overlaps(calls, extents)
    hits = extents.iloc[extent]

    found: list[dict[str, tuple[str, str]]] = [{} for _ in range(len(calls))]  # a transcript and exons, by gene
    for i, gene, transcript in zip(call.tolist(), hits["gene"].tolist(), hits["transcript"].tolist(), strict=True):
        found[i][gene] = _numbered(covered[i, gene], transcript) if (i, gene) in covered else (transcript, INTRON)
    columns = {
        "genes": [",".join(by_gene) for by_gene in found],
        "transcripts": [",".join(transcript for transcript, _ in by_gene.values()) for by_gene in found],
        "exons": [",".join(ranges for _, ranges in by_gene.values()) for by_gene in found],
    }
    # Without any call, pandas would take the empty lists for numbers.
    return calls.assign(**{name: pd.array(values, str) for name, values in columns.items()})


def with_measured(exons: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Return the exons with `is_measured`: whether one of the rows of targets.tsv that is not masked touches each."""
    is_measured = np.zeros(len(exons), bool)
    is_measured[overlaps(exons, targets[targets["status"].isin(UNMASKED_STATUSES)])[0]] = True
    return exons.assign(is_measured=is_measured)


def describe_calls(calls: pd.DataFrame, exons: pd.DataFrame) -> pd.DataFrame:
    """Return what `annotate_calls` does, and `consequence` and `frame` for the same genes, given `with_measured`."""
    calls = annotate_calls(calls, exons)
    exons = exons[exons["gene"].isin(exons["gene"].iloc[overlaps(calls, exons)[1]].unique())]
    known = Transcripts(exons)
    call_n, exon_n = overlaps(calls, exons)
    touched = defaultdict(list)
    for i, gene, row in zip(call_n.tolist(), exons["gene"].iloc[exon_n].tolist(), exon_n.tolist(), strict=True):
        touched[i, gene].append(row)
    parts = []
    frames = []
    for i, (genes, start, end) in enumerate(calls[["genes", "start", "end"]].to_numpy().tolist()):
        effects = [known.consequence(touched.get((i, gene), []), start, end) for gene in genes.split(",") if gene]
        parts.append(",".join(effect.part for effect in effects))
        frames.append(",".join(effect.frame for effect in effects) if any(effect.frame for effect in effects) else "")
    return calls.assign(consequence=pd.array(parts, str), frame=pd.array(frames, str))


def _numbered(covered: _NumbersByTranscript, main_transcript: str) -> tuple[str, str]:
    """Return the transcript on which a call's exons in one gene are numbered, and their ranges."""
    for wanted in (MAIN, PLUS_CLINICAL):
        for (kind, transcript), numbers in covered.items():
            if kind == wanted:
                return transcript, exon_ranges(numbers)
    return main_transcript, OTHER_TRANSCRIPT


def _covered_exons(calls: pd.DataFrame, exons: pd.DataFrame) -> dict[tuple[int, str], _NumbersByTranscript]:
    """Return the exons that each call touches, by the call's position and the gene."""
    call, exon = overlaps(calls, exons)
    hits = exons.iloc[exon]
    columns = [pd.Series(call), hits["gene"], kinds_of(hits), hits["transcript"], hits["exon"]]
    covered: dict[tuple[int, str], _NumbersByTranscript] = defaultdict(lambda: defaultdict(list))
    for i, gene, kind, transcript, number in zip(*[column.tolist() for column in columns], strict=True):
        covered[i, gene][kind, transcript].append(number)
    return dict(covered)
