"""The share of a sample's reads that come from another person. It needs no table of allele frequencies.

Where a sample has two alternative alleles, reads with the reference base are errors or the other person's. With a share
c of theirs, they are about c, c / 2 or none, by that person's genotype. Only sites with at least as many alternative
reads as reference ones are used, since callers leave many others out.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from covmodel.alleles.sites import MIN_READS, UNKNOWN, autosomal, reads_of

# The chance that the other person has 0, 1 or 2 alternative alleles, where the sample has two, and where it has one.
# Unrelated people's exomes have 0.13, 0.29 and 0.58 at the first. A parent or a child has 0, 0.28 and 0.72, and a
# mother's cells are a common contaminant. So these lie between.
GIVEN_HOM_ALT = (0.06, 0.31, 0.63)
GIVEN_HET = (0.4, 0.43, 0.17)
# The rest are by judgement.
SHARES = np.r_[np.arange(0, 0.06, 0.004), np.arange(0.06, 0.2, 0.01), np.arange(0.2, 0.501, 0.02)]
ERROR_RATES = (0.0005, 0.002, 0.005)
HET_SHARES = (0.1, 0.3, 0.45, 0.6)  # of the sites that are used. They are few in an inbred person.
ODD_SITES = 0.02  # with any share of reads, as where those of a similar gene are mixed in
REFERENCE_BIAS = 0.02  # the share of a heterozygote's reads that have the reference base exceeds a half by this
MAX_READS = 120  # deeper sites are scaled down to this, as their reads vary more than a binomial's
MIN_SITES = 20
FLAGGED_SHARE = 0.025  # labs commonly reject a sample from 2 to 5%
HARMLESS_SHARE = 0.012
MIN_LOG_ODDS = 7.0  # for a flag, against a harmless share


@dataclass(frozen=True)
class Contamination:
    """What one sample's reads show."""

    share: float  # or NaN if too few sites have reads
    is_flagged: bool


def estimate_contamination(site_i: np.ndarray) -> Contamination:
    """Return the likeliest share of another person's reads."""
    site_i = autosomal(site_i)
    reads_i = reads_of(site_i)
    is_used_i = (reads_i >= MIN_READS) & (site_i["alt_reads"] >= site_i["ref_reads"]) & (site_i["genotype"] != UNKNOWN)
    if is_used_i.sum() < MIN_SITES:
        return Contamination(share=np.nan, is_flagged=False)
    reads_i = reads_i[is_used_i]
    kept_i = np.minimum(reads_i, MAX_READS)
    # Rounding to the nearest would drop the few stray reads of every deep site. The offsets spread them evenly.
    offset_i = np.arange(len(kept_i)) * (np.sqrt(5) - 1) / 2 % 1
    ref_i = (site_i["ref_reads"][is_used_i] * kept_i / reads_i + offset_i).astype(np.int64)
    table_hnr = _log_likelihoods()
    count_nr = np.bincount(kept_i * table_hnr.shape[2] + ref_i, minlength=table_hnr[0].size)
    log_c = (table_hnr.reshape(len(table_hnr), -1) @ count_nr.astype(np.float32)).reshape(len(SHARES), -1).max(axis=1)
    share = float(SHARES[log_c.argmax()].round(3))
    log_odds = log_c.max() - log_c[SHARES <= HARMLESS_SHARE].max()
    return Contamination(share=share, is_flagged=bool(share >= FLAGGED_SHARE and log_odds >= MIN_LOG_ODDS))


@cache
def _log_likelihoods() -> np.ndarray:
    """Return the log chance of each number of reference reads, given all reads and that at most half are those.

    The first axis lists SHARES, and within each all that else is unknown.
    """
    reads_n1 = np.arange(MAX_READS + 1)[:, None]
    ref_r = np.arange(MAX_READS // 2 + 1)
    is_possible_nr = 2 * ref_r <= reads_n1
    alt_nr = (reads_n1 - ref_r).clip(0)
    log_factorials = np.r_[0, np.cumsum(np.log(np.arange(1, MAX_READS + 1)))]
    log_ways_nr = log_factorials[reads_n1] - log_factorials[ref_r] - log_factorials[alt_nr]

    def normalized(chance_nr: np.ndarray) -> np.ndarray:
        return chance_nr * is_possible_nr / (chance_nr * is_possible_nr).sum(axis=1, keepdims=True)

    def mixture(own_ref: float, weights: tuple[float, ...], share: float, error: float) -> np.ndarray:
        ref_g11 = (1 - share) * own_ref + share * np.array([1, 0.5, 0])[:, None, None]
        ref_g11 = error + ref_g11 * (1 - 2 * error) + 4 * REFERENCE_BIAS * ref_g11 * (1 - ref_g11)
        chance_gnr = np.exp(log_ways_nr + ref_r * np.log(ref_g11) + alt_nr * np.log1p(-ref_g11))
        return normalized(np.tensordot(weights, chance_gnr, axes=1))

    odd_nr = ODD_SITES * normalized(np.ones(alt_nr.shape))
    tables = []
    for share in SHARES:
        het_nr = mixture(0.5, GIVEN_HET, share, 0)
        for error in ERROR_RATES:
            hom_nr = mixture(0, GIVEN_HOM_ALT, share, error)
            tables += [(1 - ODD_SITES) * (hets * het_nr + (1 - hets) * hom_nr) + odd_nr for hets in HET_SHARES]
    return np.log(np.array(tables, np.float32).clip(1e-30))
