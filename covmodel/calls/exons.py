"""An annotation's genes and exons, laid over a cohort's targets and calls."""

import numpy as np
import pandas as pd

from covmodel.errors import InputError
from covmodel.genome.genes import Genes
from covmodel.genome.intervals import overlaps
from covmodel.inputs.annotation import Annotation

MIN_JUDGED = 20
MIN_AGREEING = 0.4  # on another build, under a fifth of the targets hit an exon
MAX_EXON_TARGET = 700  # the median length of targets that are exons, and not bins


def transcripts(exons: pd.DataFrame) -> pd.DataFrame:
    by_gene = exons.groupby(["gene", "contig"], as_index=False, sort=False)
    return by_gene.agg(transcript=("transcript", "first"), start=("start", "min"), end=("end", "max"))


def require_same_build(annotation: Annotation, targets: pd.DataFrame, genome: str | None) -> None:
    def refusal(cause: str) -> InputError:
        or_else = f", or --genome {annotation.genome} if they are on that" if annotation.genome and not genome else ""
        return InputError(f"{annotation.path} is of another genome build: {cause}. Give the targets' own{or_else}.")

    if genome and annotation.genome == genome:
        return
    if genome and annotation.genome:
        raise refusal(f"it names {annotation.genome}, and the targets are on {genome}")
    extents, genes = transcripts(annotation.exons), Genes(targets)
    target, gene = overlaps(targets, extents)
    if not len(target):
        raise refusal("none of its genes holds a target")
    name_t = genes.names[genes.code_t]
    n_named = pd.Series(name_t).isin(extents["gene"]).sum()
    n_inside = len(np.unique(target[name_t[target] == extents["gene"].to_numpy(object)[gene]]))
    if n_inside < MIN_AGREEING * n_named:
        raise refusal(f"only {n_inside:,} of the {n_named:,} targets that name one of its genes lie in that gene")
    inside = targets.iloc[np.unique(target)]
    if len(inside) >= MIN_JUDGED and (inside["end"] - inside["start"]).median() < MAX_EXON_TARGET and not _abut(inside):
        n_on_exons = len(np.unique(overlaps(inside, annotation.all_exons)[0]))
        if n_on_exons < MIN_AGREEING * len(inside):
            raise refusal(f"only {n_on_exons:,} of the {len(inside):,} targets in its genes touch an exon")


def _abut(targets: pd.DataFrame) -> bool:
    """Small bins, and amplicons that tile whole genes, mostly lie in introns on any build."""
    return bool(np.mean(targets["start"].to_numpy()[1:] <= targets["end"].to_numpy()[:-1] + 1) > 0.9)


def exon_ranges(numbers: list[int]) -> str:
    """Such as 2-4+7."""
    ordered = np.unique(numbers)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if len(ordered) else []
    return "+".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def annotate_calls(calls: pd.DataFrame, exons: pd.DataFrame) -> pd.DataFrame:
    """With `genes`, `transcripts` and `exons`, which list the same genes in the same order."""
    extents = transcripts(exons)
    call, exon = overlaps(calls, exons)
    numbers: dict[tuple[int, str], list[int]] = {}
    for i, gene, number in zip(call.tolist(), exons["gene"].iloc[exon], exons["exon"].iloc[exon], strict=True):
        numbers.setdefault((i, gene), []).append(number)
    listed: list[list[tuple[str, str, str]]] = [[] for _ in range(len(calls))]
    call, gene = overlaps(calls, extents)
    for i, name, transcript in zip(
        call.tolist(), extents["gene"].iloc[gene], extents["transcript"].iloc[gene], strict=True
    ):
        listed[i].append((name, transcript, exon_ranges(numbers[i, name]) if (i, name) in numbers else "intron"))
    names = ("genes", "transcripts", "exons")
    return calls.assign(**{name: [",".join(hit[n] for hit in hits) for hits in listed] for n, name in enumerate(names)})
