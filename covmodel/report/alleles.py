"""What plots show of small variants: the share of each site's reads that have the alternative allele."""

from dataclasses import dataclass

import numpy as np

from covmodel.alleles.sites import HET, MIN_READS, UNKNOWN, reads_of
from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import Columns, changes, spans
from covmodel.data.allele_store import AlleleStore, by_group
from covmodel.report.windows import Windows

SHARE_STEPS = 200  # the page has a byte for each of its points
NO_SITE = 255


@dataclass(frozen=True)
class AlleleShares(Columns):
    """One sample's sites by their rows. Within a row the most telling is first: a heterozygous one, and a deep one."""

    row_i: np.ndarray
    share_i: np.ndarray  # 1/2 or 1, by the genotype, if the VCF has no reads

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Return the share of the most telling site in each of some rows, or NaN."""
        first = self[changes(self.row_i)]
        place = np.searchsorted(first.row_i, rows)
        return np.where(np.append(first.row_i, -1)[place] == rows, np.append(first.share_i, np.nan)[place], np.nan)


def read_shares(store: AlleleStore, sample: int) -> AlleleShares:
    """Return those of a sample's sites that have enough reads, or no count of them."""
    site_i = store.read(sample)
    site_i = site_i.compress((site_i["genotype"] != UNKNOWN) & ~np.isin(reads_of(site_i), range(1, MIN_READS)))
    reads_i = reads_of(site_i)
    share_i = np.where(reads_i > 0, site_i["alt_reads"] / reads_i.clip(1), site_i["genotype"] / 2)
    rank_i = (site_i["row"].astype(np.int64) << 21) + ((site_i["genotype"] != HET) << 20) - reads_i
    order = np.argsort(rank_i, kind="stable")
    return AlleleShares(row_i=site_i["row"][order], share_i=share_i[order])


def read_allele_points(pool: Pool, store: AlleleStore, windows: Windows, sample_j: np.ndarray) -> Future:
    """Return the future of a byte for each point of the page's plots."""
    groups = list(by_group(sample_j))
    parts = [pool.submit(_read_part, windows[own], sample_j[own], store) for own in groups]
    return pool.submit(_join, windows.points_j, np.concatenate([np.zeros(0, np.int64), *groups]), *parts)


def _read_part(windows: Windows, sample_j: np.ndarray, store: AlleleStore) -> np.ndarray:
    """Return the points of some plots that are sorted by sample."""
    shares = [read_shares(store, s).at(windows[sample_j == s].rows()) for s in np.unique(sample_j).tolist()]
    return np.nan_to_num(np.rint(np.concatenate(shares) * SHARE_STEPS), nan=NO_SITE).astype(np.uint8)


def _join(points_j: np.ndarray, order: np.ndarray, *parts: np.ndarray) -> dict[str, object]:
    stop_j = points_j.cumsum()
    share_n = np.empty(points_j.sum(), np.uint8)
    share_n[spans((stop_j - points_j)[order], stop_j[order])] = np.concatenate([share_n[:0], *parts])
    return {"share": share_n, "steps": SHARE_STEPS, "no_site": NO_SITE}
