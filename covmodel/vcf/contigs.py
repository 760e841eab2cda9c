"""The contigs of a VCF: their names, and their lengths where something tells them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

import pandas as pd

from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.genome.contigs import canonical_contig
from covmodel.io.names import percent_encoded

ContigLengths = dict[str, int | None]

MITOCHONDRION_LENGTH = 16_569  # of the revised Cambridge sequence, in all three builds
HG19_CHRM_LENGTH = 16_571  # UCSC's edition of GRCh37 has an older sequence, under the name chrM

# These characters are percent-encoded, because the format does not allow them there.
_NOT_IN_CONTIG = re.compile(r"[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]|^[*=#]")


@cache
def contig_name(name: str) -> str:
    """Return a contig's name as a VCF may spell it."""
    return percent_encoded(name, _NOT_IN_CONTIG)


def contig_lengths(targets: pd.DataFrame, genome: str | None, aligned_lengths: Mapping[str, int]) -> ContigLengths:
    """Return the length of each contig that has targets, in genome order.

    It comes from the header of the alignments, whose lengths are given by canonical name, or else from the build.
    A length is never guessed: it is None if neither tells it, or if the contig's targets do not fit within it.
    """
    last_bases = targets.groupby("contig", sort=False, observed=True)["end"].max()
    lengths: ContigLengths = {}
    for contig, last_base in last_bases.items():
        name = str(contig)
        length = aligned_lengths.get(canonical_contig(name)) or _length_in_build(name, genome)
        lengths[name] = length if length >= last_base else None
    return lengths


def _length_in_build(name: str, genome: str | None) -> int:
    """Return a contig's length in a build, or 0 if it is unknown."""
    if not genome:
        return 0
    if genome == "GRCh37" and name == "chrM":
        return HG19_CHRM_LENGTH
    lengths = dict(zip(CHROMOSOMES, BUILDS[genome].lengths, strict=True), MT=MITOCHONDRION_LENGTH)
    return lengths.get(canonical_contig(name), 0)


def declared_contigs(lengths: ContigLengths, with_records: Iterable[str]) -> ContigLengths:
    """Return the contigs that a header declares.

    truvari stops at a contig without a length. So among contigs that have one, it is left out unless it has records.
    """
    if not any(lengths.values()):
        return lengths
    needed = set(with_records)
    return {contig: length for contig, length in lengths.items() if length or contig in needed}
