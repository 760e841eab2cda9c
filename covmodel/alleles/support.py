"""What the sites on a call's targets say for or against it. Axis j lists one sample's calls, all on two copies.

One copy has no heterozygous sites. With more copies of one chromosome than of the other, as in a gain or a mosaic,
such sites have more reads of one allele. That a VCF has no site in a call says nothing, as it may not cover the place.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.alleles.linkage import FALSE_HETS, OUTBRED_HETS
from covmodel.alleles.sites import HET, MIN_READS, UNKNOWN, autosomal, firm_genotypes, reads_of
from covmodel.core.arrays import Columns, changes, spans
from covmodel.core.stats import MAD_TO_SD

# All of these are by judgement.
ODD_SITES = 0.03  # the share of heterozygous sites whose reads may fall in any way
MIN_SCATTER = 0.003  # of the share of one allele, beyond a binomial's and in units of its variance for one read
MIN_SCATTER_SITES = 30
FIRST_SCATTER = 0.01
MIN_SHARE = 0.03  # of the rarer allele. Errors give about this much.
MIN_HOMOZYGOUS = 0.01  # the share of the genome that is in runs of homozygosity too short to be found


@dataclass(frozen=True)
class Support(Columns):
    """The evidence on some calls."""

    log_odds: np.ndarray  # of the call against two plain copies, were the sites sure to be the place's own
    hets: np.ndarray


def weigh_calls(
    site_i: np.ndarray, homozygous_share: float, first_j: np.ndarray, stop_j: np.ndarray, copies_j: np.ndarray
) -> Support:
    """Return the evidence of a sample's sites, which have their rows. `copies_j` is not whole for a mosaic."""
    site_i = site_i.take(np.argsort(site_i["row"], kind="stable"))
    genotype_i = firm_genotypes(site_i)
    het_rows_i = site_i["row"][genotype_i == HET]

    def within(rows_i: np.ndarray) -> np.ndarray:
        return np.searchsorted(rows_i, stop_j) - np.searchsorted(rows_i, first_j)

    # The sites of one target share their reads, so it is targets that are counted.
    hits_j = within(het_rows_i[changes(het_rows_i)])
    rows_i = site_i["row"][genotype_i != UNKNOWN]
    targets_j = within(rows_i[changes(rows_i)])
    one_copy_j = FALSE_HETS.log_likelihoods(hits_j, targets_j)
    in_run = max(homozygous_share, MIN_HOMOZYGOUS)
    two_copies_j = np.logaddexp(
        np.log(in_run) + one_copy_j, np.log1p(-min(in_run, 0.99)) + OUTBRED_HETS.log_likelihoods(hits_j, targets_j)
    )
    log_odds_j = np.where(copies_j == 1, one_copy_j - two_copies_j, 0)
    uneven = np.flatnonzero(copies_j > 1)
    log_odds_j[uneven] = _imbalance_log_odds(site_i, first_j[uneven], stop_j[uneven], copies_j[uneven])
    return Support(log_odds=log_odds_j, hets=within(het_rows_i))


def _imbalance_log_odds(
    site_i: np.ndarray, first_j: np.ndarray, stop_j: np.ndarray, copies_j: np.ndarray
) -> np.ndarray:
    """Return the log odds that the heterozygous sites of each call are as uneven as its copies make them."""
    het_i = site_i.compress((site_i["genotype"] == HET) & (reads_of(site_i) >= MIN_READS))
    centre, scatter = _usual_shares(autosomal(het_i))
    low_j = np.searchsorted(het_i["row"], first_j)
    high_j = np.searchsorted(het_i["row"], stop_j)
    cell_n = het_i[spans(low_j, high_j)]
    call_n = np.repeat(np.arange(len(low_j)), high_j - low_j)
    reads_n = reads_of(cell_n)
    share_n = cell_n["alt_reads"] / reads_n
    sharing_n = np.searchsorted(het_i["row"], cell_n["row"], side="right") - np.searchsorted(
        het_i["row"], cell_n["row"]
    )

    def density(share: np.ndarray) -> np.ndarray:
        """Return the density of the observed shares. The arcsine of a share's root has the same variance at any."""
        mean = share * centre / (share * centre + (1 - share) * (1 - centre))
        variance_n = (1 / reads_n + scatter) / 4
        gap_n = np.arcsin(np.sqrt(share_n)) - np.arcsin(np.sqrt(mean))
        normal_n = np.exp(-(gap_n**2) / (2 * variance_n)) / np.sqrt(2 * np.pi * variance_n)
        return (1 - ODD_SITES) * normal_n + ODD_SITES / (np.pi / 2)

    def log_odds(rarer_j: np.ndarray) -> np.ndarray:
        rarer_n = rarer_j.clip(MIN_SHARE)[call_n]
        odds_n = (density(rarer_n) + density(1 - rarer_n)) / 2 / density(np.full(len(call_n), 0.5))
        return np.bincount(call_n, np.log(odds_n) / np.sqrt(sharing_n), len(low_j))

    # One chromosome keeps its one copy. With four or more in all, both may have gained.
    of_one_j = log_odds(np.minimum(1, copies_j - 1) / copies_j)
    of_both_j = log_odds(np.minimum(2 / copies_j, 0.5))
    return np.where(copies_j > 3, np.logaddexp(of_one_j, of_both_j) - np.log(2), of_one_j)


def _usual_shares(het_i: np.ndarray) -> tuple[float, float]:
    """Return the typical share of the alternative allele, and how much more it varies than a binomial's."""
    if len(het_i) < MIN_SCATTER_SITES:
        return 0.5, FIRST_SCATTER
    reads_i = reads_of(het_i)
    share_i = het_i["alt_reads"] / reads_i
    centre = float(np.median(share_i).clip(0.4, 0.6))
    inflation = (MAD_TO_SD * np.median(np.abs(share_i - centre) * np.sqrt(4 * reads_i))) ** 2
    return centre, max(float((inflation - 1) / np.median(reads_i)), MIN_SCATTER)
