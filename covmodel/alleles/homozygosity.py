"""Runs of homozygosity, and what the heterozygous sites of X say of the sex chromosomes."""

import numpy as np

from covmodel.alleles import sites
from covmodel.alleles.linkage import FALSE_HETS, OUTBRED_HETS, Stretches, find_stretches
from covmodel.alleles.sites import HET, UNKNOWN, X_NUMBER, Y_NUMBER, firm_genotypes, place_of
from covmodel.genome.builds import BUILDS

# All of these are by judgement.
MIN_RUN_BASES = 2_000_000  # shorter runs are in everybody
MAX_GAP_BASES = 5_000_000  # no run is carried over a longer gap, as between a panel's genes
MIN_RUN_LOG_ODDS = 14.0
MIN_PAR_SITES = 10
MAX_PAR_HETS = 0.1  # the share of them, with one copy. The first PAR recombines too often for a long run.
MIN_Y_SITES = 10  # a woman has a few, from reads of X
MIN_X_LOCI = 10  # heterozygous in someone with one X, before the VCF is taken for another person's
MIN_X_HETS = 0.35
X_LOCUS_BASES = 2_000_000

# What is the first pseudoautosomal region in all builds, and what lies between the two in all.
_FIRST_PARS, _SECOND_PARS = zip(*(build.pars[:2] for build in BUILDS.values()), strict=True)
IN_PAR = (max(start for _, start, _ in _FIRST_PARS), min(end for _, _, end in _FIRST_PARS))
BETWEEN_PARS = (max(end for _, _, end in _FIRST_PARS), min(start for _, start, _ in _SECOND_PARS))


def runs_of_homozygosity(site_i: np.ndarray) -> Stretches:
    """Return the long stretches without heterozygous sites, whatever their copy number."""
    genotype_i = firm_genotypes(site_i)
    place_i = sites.places(site_i)
    is_used_i = (genotype_i != UNKNOWN) & (sites.contigs_of(place_i) != Y_NUMBER)
    found = find_stretches(place_i[is_used_i], genotype_i[is_used_i] == HET, (OUTBRED_HETS, FALSE_HETS), MAX_GAP_BASES)
    return found[
        (found.state == 1) & (found.last - found.first >= MIN_RUN_BASES) & (found.log_odds >= MIN_RUN_LOG_ODDS)
    ]


def has_one_sex_chromosome(site_i: np.ndarray) -> bool:
    """Tell whether a sample with one X has no Y: its pseudoautosomal region has one copy, and Y next to no sites."""
    in_par_i = _firm_between(site_i, X_NUMBER, *IN_PAR)
    is_homozygous = len(in_par_i) >= MIN_PAR_SITES and (in_par_i["genotype"] == HET).mean() <= MAX_PAR_HETS
    return bool(is_homozygous) and len(_firm_between(site_i, Y_NUMBER, *BETWEEN_PARS)) < MIN_Y_SITES


def has_two_xs(site_i: np.ndarray) -> bool:
    """Tell whether X is heterozygous along its length."""
    on_x_i = _firm_between(site_i, X_NUMBER, *BETWEEN_PARS)
    is_het_i = on_x_i["genotype"] == HET
    n_loci = len(np.unique(sites.places(on_x_i[is_het_i]) // X_LOCUS_BASES))
    return n_loci >= MIN_X_LOCI and bool(is_het_i.mean() >= MIN_X_HETS)


def _firm_between(site_i: np.ndarray, contig: int, start: int, end: int) -> np.ndarray:
    low, high = np.searchsorted(sites.places(site_i), place_of(contig, np.array([start, end])))
    return site_i[low:high][firm_genotypes(site_i[low:high]) != UNKNOWN]
