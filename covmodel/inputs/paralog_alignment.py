"""Aligns the genes of a group in the reference, to find what they share and where they differ.

The first gene is cut into tiles. Exact words show where another gene has each tile, and Biopython aligns it there. So
a gene may lack whole stretches, as a pseudogene does. Axis n lists the bases of the first gene.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from Bio.Align import PairwiseAligner
from Bio.Seq import reverse_complement

from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.loci import Locus
from covmodel.genome.paralogs import Difference, Group, Part
from covmodel.io.fasta import open_fasta
from covmodel.io.text import FilePath

UNALIGNED = -1
# All of these are by judgement.
TILE_BASES = 500
FLANK_BASES = 100  # a tile is aligned with these on either side, so that its own ends are not clipped
WORD_BASES = 20
MAX_WORD_PLACES = 4  # a word that a gene has more often is of a repeat
MIN_ALIGNED_BASES = 350  # longer than an Alu repeat, which unrelated stretches share
MIN_IDENTITY = 0.9  # reads of copies that differ more are aligned where they belong
MAX_DRIFT_BASES = 20  # a longer insertion or deletion begins a new part
CLEAN_BASES = 5  # a difference this near to an insertion or deletion is left out, as reads align in several ways there
# The scores of BWA-MEM.
SCORES = {"match_score": 1, "mismatch_score": -4, "open_gap_score": -7, "extend_gap_score": -1}


def align_members(name: str, regions: dict[str, Locus], reference: FilePath) -> Group | None:
    """Return the group of some genes, given their regions by their names, or None if they share nothing."""
    first, *others = _sequences(regions, reference)
    sequences = [first]
    is_reverse = [False]
    for other in others:
        turned = reverse_complement(other)
        is_reverse.append(_count_shared_words(first, turned) > _count_shared_words(first, other))
        sequences.append(turned if is_reverse[-1] else other)
    index_nm = np.column_stack([np.arange(len(first)), *(_counterparts(first, other) for other in sequences[1:])])
    index_nm = index_nm[(index_nm != UNALIGNED).all(axis=1)]
    if len(index_nm) < MIN_ALIGNED_BASES:
        return None

    start_m = np.array([region.start for region in regions.values()])
    end_m = np.array([region.end for region in regions.values()])
    position_nm = np.where(is_reverse, end_m - index_nm, start_m + index_nm)
    letters = [np.array(list(sequence))[index_n] for sequence, index_n in zip(sequences, index_nm.T, strict=True)]
    letter_nm = np.column_stack(letters)
    return Group(
        name=name,
        genes=tuple(regions),
        contigs=tuple(region.contig for region in regions.values()),
        is_reverse=tuple(is_reverse),
        parts=tuple(
            Part(tuple(position_nm[own].min(axis=0).tolist()), tuple(position_nm[own].max(axis=0).tolist()))
            for own in _steady_stretches(index_nm)
        ),
        differences=tuple(
            Difference(positions=tuple(position_nm[n].tolist()), bases="".join(letter_nm[n]))
            for n in _clean_differences(index_nm, letter_nm)
        ),
    )


def _sequences(regions: dict[str, Locus], reference: FilePath) -> list[str]:
    sequences = []
    with open_fasta(Path(reference).resolve()) as fasta:
        name_by_key = {canonical_contig(name): name for name in reversed(fasta.references)}
        for gene, region in regions.items():
            name = name_by_key.get(region.contig)
            if name is None or region.end > fasta.get_reference_length(name):
                raise InputError(
                    f"{reference} does not have the region of {gene}, {region.contig}:{region.start}-{region.end}. "
                    "Give --paralogs the regions of that genome build."
                )
            sequences.append(fasta.fetch(name, region.start - 1, region.end).upper())
    return sequences


def _words(sequence: str) -> Iterator[tuple[int, str]]:
    words = (sequence[n : n + WORD_BASES] for n in range(len(sequence) - WORD_BASES + 1))
    return ((n, word) for n, word in enumerate(words) if "N" not in word)


def _count_shared_words(one: str, other: str) -> int:
    return len({word for _, word in _words(one)} & {word for _, word in _words(other)})


def _counterparts(first: str, other: str) -> np.ndarray:
    """Return the index in `other` of each base of `first`, or UNALIGNED."""
    places_by_word = defaultdict(list)
    for n, word in _words(other):
        places_by_word[word].append(n)
    aligner = PairwiseAligner(mode="local", **SCORES)
    index_n = np.full(len(first), UNALIGNED)
    for tile_start in range(0, len(first), TILE_BASES):
        # The last tile reaches further back, so that it is long enough to be judged.
        start = max(min(tile_start, len(first) - TILE_BASES) - FLANK_BASES, 0)
        tile = first[start : tile_start + TILE_BASES + FLANK_BASES]
        shifts: Counter[int] = Counter()
        for n, word in _words(tile):
            if len(places := places_by_word.get(word, ())) <= MAX_WORD_PLACES:
                shifts.update(place - n for place in places)
        if shifts:
            [(shift, _)] = shifts.most_common(1)
            low = max(shift - FLANK_BASES, 0)
            found_n = _align(aligner, tile, other[low : shift + len(tile) + FLANK_BASES])
            own_n = found_n[tile_start - start :][:TILE_BASES]
            index_n[tile_start : tile_start + TILE_BASES] = np.where(own_n == UNALIGNED, UNALIGNED, low + own_n)
    # A base that two places of the first gene claim belongs to neither.
    is_ambiguous_n = np.bincount(index_n + 1)[index_n + 1] > 1
    return np.where(is_ambiguous_n, UNALIGNED, index_n)


def _align(aligner: PairwiseAligner, tile: str, window: str) -> np.ndarray:
    """Return the index in `window` of each base of a tile. All are UNALIGNED unless the two are nearly the same."""
    alignment = aligner.align(tile, window)[0]
    counts = alignment.counts()
    n_aligned = counts.identities + counts.mismatches
    index_n = np.full(len(tile), UNALIGNED)
    if n_aligned >= MIN_ALIGNED_BASES and counts.identities >= MIN_IDENTITY * n_aligned:
        for in_tile, in_window in zip(*alignment.aligned, strict=True):
            index_n[slice(*in_tile)] = np.arange(*in_window)
    return index_n


def _steady_stretches(index_nm: np.ndarray) -> Iterator[slice]:
    """Yield the stretches of aligned bases along which all genes keep in step."""
    lead_nm = index_nm - index_nm[:, :1]
    follows_gap_n = np.diff(index_nm[:, 0], prepend=0) > MAX_DRIFT_BASES
    first = 0
    while first < len(index_nm):
        has_drifted_n = np.abs(lead_nm[first + 1 :] - lead_nm[first]).max(axis=1) > MAX_DRIFT_BASES
        stop = first + 1 + int(np.append(has_drifted_n | follows_gap_n[first + 1 :], True).argmax())
        yield slice(first, stop)
        first = stop


def _clean_differences(index_nm: np.ndarray, letter_nm: np.ndarray) -> np.ndarray:
    """Return the aligned bases at which the genes differ, and near which none has an insertion or a deletion."""
    differs_n = (letter_nm != letter_nm[:, :1]).any(axis=1) & np.isin(letter_nm, list("ACGT")).all(axis=1)
    found = np.flatnonzero(differs_n)
    found = found[(found >= CLEAN_BASES) & (found < len(index_nm) - CLEAN_BASES)]
    return found[(index_nm[found + CLEAN_BASES] - index_nm[found - CLEAN_BASES] == 2 * CLEAN_BASES).all(axis=1)]
