"""What the genotypes of a child and its parents show. Axis j lists the sites that any of them has.

A child *lacks* a parent's alleles where both are homozygous, for different alleles. That is rare everywhere with the
true parent. It is common everywhere with another person, and in one stretch with a disomy or a deletion.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np

from covmodel.alleles import sites
from covmodel.alleles.linkage import Beta, Stretches, find_stretches
from covmodel.alleles.sites import BASE_BITS, HET, HOM_ALT, HOM_REF, UNKNOWN, X_NUMBER, Y_NUMBER
from covmodel.core.arrays import changes

# The share of a bin's telling sites at which a parent's alleles are lacking. All are by judgement.
STATES = (Beta(0.3, 10), Beta(10, 0.3), Beta(0.4, 0.8))
INHERITED, DISOMY, UNRELATED = range(3)
MIN_DISOMY_BASES = 5_000_000
MAX_GAP_BASES = 35_000_000  # a disomy is carried over the longest centromere
MIN_DISOMY_LOG_ODDS = 14.0
# Of the loci at which one of two people has two alternative alleles, the share at which the other has none. Measured in
# two trios' exomes: up to 0.025 for a parent, and about 0.2 for an unrelated person. An uncle has half of that.
MAX_PARENTS_SHARE = 0.06
LOCUS_BASES = 100_000
MIN_LACKING_LOCI = 5  # by judgement: a few are errors, or deletions
MIN_FITTING_LOCI = 60  # derived: an unrelated person would show about 12 that are lacking
# For the parent of origin. By judgement: one site may be an error.
MIN_ORIGIN_SITES = 2
MIN_ORIGIN_SHARE = 0.9


class Parentage(Enum):
    """Whether a parent's alleles fit the child's."""

    FITS = auto()
    EXCLUDED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Trio:
    """The firm genotypes of a child and of its parents, father first. One without sites is unknown everywhere."""

    place_j: np.ndarray
    child_j: np.ndarray
    parent_2j: np.ndarray

    @classmethod
    def of(cls, child_i: np.ndarray, father_i: np.ndarray, mother_i: np.ndarray) -> Self:
        """Return the genotypes at all their sites but those of Y."""
        key_j = np.sort(np.concatenate([child_i["key"], father_i["key"], mother_i["key"]]))
        key_j = key_j[changes(key_j) & (sites.contigs_of(key_j >> BASE_BITS) != Y_NUMBER)]
        return cls(
            place_j=key_j >> BASE_BITS,
            child_j=sites.genotypes_at(child_i, key_j),
            parent_2j=np.array([sites.genotypes_at(father_i, key_j), sites.genotypes_at(mother_i, key_j)]),
        )

    def lacks(self, parent: int) -> np.ndarray:
        """Tell where the child has neither allele of a parent."""
        child_j = self.child_j
        parent_j = self.parent_2j[parent]
        return ((child_j == HOM_ALT) & (parent_j == HOM_REF)) | ((child_j == HOM_REF) & (parent_j == HOM_ALT))

    def without(self, parent: int) -> Stretches:
        """Return the long stretches in which the child has nothing from a parent: a disomy, or a deletion."""
        parent_j = self.parent_2j[parent]
        other_j = self.parent_2j[1 - parent]
        # The child has an allele that only this parent could give.
        gave_j = (self.child_j == HET) & np.isin(other_j, (HOM_REF, HOM_ALT)) & (parent_j != UNKNOWN)
        gave_j &= parent_j != other_j
        # The other parent must have what the child has in its place, or the site may just be missing from one VCF.
        lacks_j = self.lacks(parent) & ~self.lacks(1 - parent) & (other_j != UNKNOWN)
        telling = np.flatnonzero(gave_j | lacks_j)
        found = find_stretches(self.place_j[telling], lacks_j[telling], STATES, MAX_GAP_BASES)
        is_long = found.last - found.first >= MIN_DISOMY_BASES
        return found[(found.state == DISOMY) & is_long & (found.log_odds >= MIN_DISOMY_LOG_ODDS)]

    def parentage(self, parent: int, left_out: Stretches) -> Parentage:
        """Judge a parent by the autosomes, outside some stretches.

        A VCF that leaves sites out makes alleles seem lacking in one direction only, so both must show it.
        """
        is_used_j = sites.contigs_of(self.place_j) != X_NUMBER
        for first, last in zip(left_out.first, left_out.last, strict=True):
            is_used_j &= (self.place_j < first) | (self.place_j > last)
        child_j = self.child_j[is_used_j]
        parent_j = self.parent_2j[parent, is_used_j]
        locus_j = self.place_j[is_used_j] // LOCUS_BASES
        verdicts = []
        for one_j, other_j in ((child_j, parent_j), (parent_j, child_j)):
            n_loci = changes(locus_j[(one_j == HOM_ALT) & (other_j != UNKNOWN)]).sum()
            n_lacking = changes(locus_j[(one_j == HOM_ALT) & (other_j == HOM_REF)]).sum()
            if n_lacking > MAX_PARENTS_SHARE * n_loci and n_lacking >= MIN_LACKING_LOCI:
                verdicts.append(Parentage.EXCLUDED)
            else:
                verdicts.append(Parentage.FITS if n_loci >= MIN_FITTING_LOCI else Parentage.UNKNOWN)
        if Parentage.FITS in verdicts:
            return Parentage.FITS
        return Parentage.UNKNOWN if Parentage.UNKNOWN in verdicts else Parentage.EXCLUDED

    def lost_from(self, first_n: np.ndarray, last_n: np.ndarray) -> np.ndarray:
        """Return for each of some deletions the parent whose copy is gone, or -1 if the sites do not tell."""
        low_n = np.searchsorted(self.place_j, first_n)
        high_n = np.searchsorted(self.place_j, last_n, side="right")
        lacks_2j = np.array([self.lacks(0), self.lacks(1)])
        before_2j = np.cumsum(np.pad(lacks_2j & ~lacks_2j[::-1], ((0, 0), (1, 0))), axis=1)
        lacking_2n = before_2j[:, high_n] - before_2j[:, low_n]
        most_n = lacking_2n.max(axis=0)
        is_told_n = (most_n >= MIN_ORIGIN_SITES) & (most_n >= MIN_ORIGIN_SHARE * lacking_2n.sum(axis=0))
        return np.where(is_told_n, lacking_2n.argmax(axis=0), -1)
