"""Lay simulated targets out on GRCh37, as the exons of genes or as abutting bins.

The sizes of genes, exons and introns are set by judgement, to resemble a human exome's.
"""

import numpy as np
import pandas as pd

from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.genome.centromeres import MEGABASE, SATELLITES

FIRST_AUTOSOMAL_BASE = 100_001  # by judgement: clear of the telomere
BIN_LENGTH = 1000  # as `covmodel count` makes them by default

# A small panel has a tenth of its targets on each sex chromosome, up to these. By judgement: enough to tell sex.
SEX_TARGETS = {"X": 20, "Y": 10}
TARGETS_PER_SEX_TARGET = 10

MIN_GENE_EXONS = 3
MAX_GENE_EXONS = 18
MIN_EXON_BASES = 80
EXON_BASES_LIMIT = 280  # all exons are shorter
MEDIAN_INTRON_BASES = 2000
INTRON_LOG_SPREAD = 0.8
GC_BETA_SHAPES = (12, 13)  # a mean of 0.48, and a standard deviation of 0.1
GC_DECIMALS = 4  # as `covmodel count` writes it


def _spans() -> dict[str, tuple[int, int]]:
    """Return the first and the last base at which each chromosome may have a target."""
    spans = {}
    for name, length in zip(CHROMOSOMES, BUILDS["GRCh37"].lengths, strict=True):
        spans[name] = (FIRST_AUTOSOMAL_BASE, length // MEGABASE * MEGABASE)
    # These lie outside the pseudoautosomal regions of every build.
    spans["X"] = (2_800_001, 153_900_000)
    spans["Y"] = (2_800_001, 28_000_000)
    return spans


SPANS = _spans()


def lay_out_targets(n_targets: int, tiled: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Return sorted targets that do not overlap, with the columns contig, start, end, name and gc."""
    parts = []
    for contig, n_on_contig in _targets_by_contig(n_targets).items():
        if n_on_contig:
            parts.append(_bins(contig, n_on_contig) if tiled else _exons(contig, n_on_contig, rng))
    targets = pd.concat(parts, ignore_index=True)
    targets["gc"] = rng.beta(*GC_BETA_SHAPES, n_targets).round(GC_DECIMALS)
    return targets


def _targets_by_contig(n_targets: int) -> dict[str, int]:
    """Share the targets out in proportion to length, but with enough on X and Y for a small panel to tell sex."""
    lengths = {contig: high - low for contig, (low, high) in SPANS.items()}
    on_sex_contigs = {}
    for contig, enough in SEX_TARGETS.items():
        by_length = n_targets * lengths[contig] // sum(lengths.values())
        on_sex_contigs[contig] = max(by_length, min(n_targets // TARGETS_PER_SEX_TARGET, enough))

    # Rounding the borders between autosomes, and not their shares, keeps the total exact.
    autosomes = [contig for contig in SPANS if contig not in SEX_TARGETS]
    n_autosomal = n_targets - sum(on_sex_contigs.values())
    bases_so_far = np.cumsum([lengths[contig] for contig in autosomes])
    borders = n_autosomal * bases_so_far // bases_so_far[-1]
    on_autosomes = dict(zip(autosomes, np.diff(borders, prepend=0).tolist(), strict=True))
    return on_autosomes | on_sex_contigs


def _bins(contig: str, n_bins: int) -> pd.DataFrame:
    """Return abutting bins in the middle of a contig. They are made shorter if they would not fit."""
    low, high = SPANS[contig]
    length = min(BIN_LENGTH, (high - low) // n_bins)
    n_spare_bins = (high - low) // length - n_bins
    start_t = low + length * (n_spare_bins // 2 + np.arange(n_bins))
    return pd.DataFrame({"contig": contig, "start": start_t, "end": start_t + length - 1, "name": "."})


def _satellites(contig: str) -> list[tuple[int, int]]:
    """Return the parts of a contig's span that have no genes, and whose targets would be masked as a centromere."""
    low, high = SPANS[contig]
    own = [(start, end) for name, start, end in SATELLITES["GRCh37"] if name == contig]
    clipped = [
        (max(int(start * MEGABASE), low), min(int(end * MEGABASE) + EXON_BASES_LIMIT, high)) for start, end in own
    ]
    return [(start, stop) for start, stop in clipped if start < stop]


def _exons(contig: str, n_exons: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the exons of genes that are evenly spread over a contig. They are made shorter if they would not fit."""
    low, high = SPANS[contig]
    satellites = _satellites(contig)
    high -= sum(stop - start for start, stop in satellites)
    gene_sizes = rng.integers(MIN_GENE_EXONS, MAX_GENE_EXONS + 1, n_exons)  # more genes than are needed
    gene_t = np.repeat(np.arange(n_exons), gene_sizes)[:n_exons]
    n_genes = gene_t[-1] + 1

    shrinkage = 1 + EXON_BASES_LIMIT * n_exons // (high - low)
    length_t = rng.integers(MIN_EXON_BASES, EXON_BASES_LIMIT, n_exons) // shrinkage

    # Introns take at most half of the room that the exons leave. The rest lies between the genes.
    room = high - low - length_t.sum()
    intron_t = rng.lognormal(np.log(MEDIAN_INTRON_BASES), INTRON_LOG_SPREAD, n_exons)
    intron_t *= min(1, room / 2 / intron_t.sum())
    between_genes = room - intron_t.sum()

    gaps_before_t = np.cumsum(intron_t) + between_genes * (gene_t + 0.5) / n_genes
    exon_bases_before_t = np.cumsum(length_t) - length_t
    start_t = low + gaps_before_t.astype(int) + exon_bases_before_t
    for start, stop in satellites:
        start_t[start_t + length_t > start] += stop - start
    names = [f"GENE{contig}G{gene + 1}" for gene in gene_t]
    return pd.DataFrame({"contig": contig, "start": start_t, "end": start_t + length_t - 1, "name": names})
