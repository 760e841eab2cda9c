"""The record of a sample's sites, their places, and the targets that they lie on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.genome.regions import Coordinates

# On such records, `take` and `compress` are many times as fast as an index.
# `key` is the contig's number, the position and the alternative base, so that it sorts in genome order. The reads are
# 0 if the VCF gives none. `row` is the site's target, once that has been looked up. Results store this record.
SITE = np.dtype([("key", "i8"), ("row", "i4"), ("ref_reads", "u2"), ("alt_reads", "u2"), ("genotype", "i1")])
BASE_BITS = 2
POSITION_BITS = 32
# A genotype is the number of alternative alleles. A sample has no site where it is known or taken to have none.
UNKNOWN, HOM_REF, HET, HOM_ALT = -1, 0, 1, 2
X_NUMBER = 101
Y_NUMBER = 102
NO_NUMBER = -1

# All of these are by judgement.
MIN_READS = 10  # with fewer, a heterozygote often shows just one allele
MIN_HET_SHARE = 0.2  # of the reads with the rarer allele. With less, the site is often an artefact.
MAX_HOM_SHARE = 0.1
TARGET_MARGIN = 50  # bases on each side of a target, which have its reads and seldom hold a breakpoint


def contig_number(canonical: str) -> int:
    """Return the number by which sites name a chromosome, or NO_NUMBER for any other contig."""
    if canonical.isdecimal() and 0 < int(canonical) < X_NUMBER:
        return int(canonical)
    return {"X": X_NUMBER, "Y": Y_NUMBER}.get(canonical, NO_NUMBER)


def contig_name(number: int) -> str:
    """Return the canonical name of a chromosome."""
    return {X_NUMBER: "X", Y_NUMBER: "Y"}.get(number, str(number))


def place_of(number: np.ndarray | int, position: np.ndarray | int) -> np.ndarray:
    """Return one number for a contig and a position."""
    return (np.asarray(number, np.int64) << POSITION_BITS) + position


def places(site_i: np.ndarray) -> np.ndarray:
    """Return the place of each site."""
    return site_i["key"] >> BASE_BITS


def contigs_of(place_i: np.ndarray) -> np.ndarray:
    """Return the contig's number for each place."""
    return place_i >> POSITION_BITS


def positions_of(place_i: np.ndarray) -> np.ndarray:
    """Return the position of each place on its contig."""
    return place_i & (2**POSITION_BITS - 1)


def autosomal(site_i: np.ndarray) -> np.ndarray:
    """Return those of some sorted sites that lie on neither X nor Y."""
    return site_i[: np.searchsorted(places(site_i), place_of(X_NUMBER, 0))]


def reads_of(site_i: np.ndarray) -> np.ndarray:
    """Return the reads of both alleles together."""
    return site_i["ref_reads"].astype(np.int32) + site_i["alt_reads"]


def firm_genotypes(site_i: np.ndarray) -> np.ndarray:
    """Return the genotypes, with UNKNOWN for any that its own reads do not bear out."""
    genotype_i = site_i["genotype"]
    reads_i = reads_of(site_i)
    is_firm_i = np.where(
        genotype_i == HET,
        np.minimum(site_i["ref_reads"], site_i["alt_reads"]) >= MIN_HET_SHARE * reads_i,
        site_i["ref_reads"] <= MAX_HOM_SHARE * reads_i,
    )
    return np.where((is_firm_i & (reads_i >= MIN_READS)) | (reads_i == 0), genotype_i, np.int8(UNKNOWN))


def genotypes_at(site_i: np.ndarray, key_j: np.ndarray) -> np.ndarray:
    """Return a sample's firm genotypes at some keys."""
    if not len(site_i):
        return np.full(len(key_j), UNKNOWN, np.int8)
    nearest_j = site_i.take(np.searchsorted(site_i["key"], key_j), mode="clip")
    return np.where(nearest_j["key"] == key_j, firm_genotypes(nearest_j), np.int8(HOM_REF))


@dataclass(frozen=True)
class TargetMap:
    """The places of some targets with their margins, by their first. Axis n lists those that lie on chromosomes."""

    first_n: np.ndarray
    reach_n: np.ndarray  # the last place of this target or of any earlier one
    row_n: np.ndarray  # of the target that reaches so far

    @classmethod
    def of(cls, targets: Coordinates) -> Self:
        """Return the map of some targets."""
        number_t = np.array([contig_number(name) for name in targets.names])[targets.contig_t]
        first_t = place_of(number_t, (targets.start_t - TARGET_MARGIN).clip(0))
        last_t = place_of(number_t, targets.end_t + TARGET_MARGIN)
        order = np.argsort(first_t, kind="stable")
        reach_n = np.maximum.accumulate(last_t[order])
        furthest_n = np.maximum.accumulate(np.arange(len(order)) * (last_t[order] == reach_n))
        return cls(first_n=first_t[order], reach_n=reach_n, row_n=order[furthest_n].astype(np.int32))

    def rows_of(self, place_i: np.ndarray) -> np.ndarray:
        """Return the target of each place, or -1 if it has none."""
        n = np.searchsorted(self.first_n, place_i, side="right") - 1
        return np.where((n >= 0) & (place_i <= self.reach_n[n]), self.row_n[n], -1)

    def on_targets(self, site_i: np.ndarray) -> np.ndarray:
        """Return the sites that lie on targets, with their rows."""
        row_i = self.rows_of(places(site_i))
        kept_i = site_i.compress(row_i >= 0)
        kept_i["row"] = row_i[row_i >= 0]
        return kept_i
