"""Tell when reads plainly come from another assay than the one that they are counted for.

Every threshold here is set by judgement, far from what each assay should give, and was tried on simulated reads only.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covmodel.core.kernels import compiled, scalar
from covmodel.counting.plan import Windows

ENOUGH_READS = 1000  # fewer, as in a blank, show nothing

# The reads of an amplicon all begin at its primers. To find such stacks, the genome is cut into tiles.
TILE_BASES = 128  # about one short amplicon
DEEP_TILE_READS = 20
STACK_READS = 8  # a stack has at least so many reads at one base
STACK_SHARE = 0.2  # and at least this share of its tile's, so that deep capture has none
MIN_STACKED_SHARE = 0.1  # of the reads in deep tiles, for amplicons
OPEN_TILES = 128  # that are counted at a time. They span more bases than the reads of any ordinary amplicon.
OWNER, READS, TALLEST = range(3)  # the columns of a base or a tile: which it is, its reads, and its tallest stack

# A genome's bin is crowded if it has more reads than so many times its share, plus a margin for chance.
CROWDED_FOLD = 4
CROWDED_MARGIN_READS = 10

MIN_ENRICHMENT = 2.0  # of the median target over its contig, where a whole genome has 1
MIN_READS_PER_TARGET = 5  # a contig with fewer is too sparse to show enrichment
MAX_TARGETED_SHARE = 0.1  # of a contig. Past that, even a perfect capture has little enrichment.


class Mismatch(NamedTuple):
    """How a file's reads differ from those of the stated assay."""

    message: str
    could_be_failed_library: bool = False


@dataclass(frozen=True)
class Stacks:
    """How many reads begin in stacks. The figures of disjoint chunks of reads add."""

    n_reads: int = 0
    n_in_deep_tiles: int = 0
    n_in_stacked_tiles: int = 0  # these are deep too

    def __add__(self, other: "Stacks") -> "Stacks":
        return Stacks(
            n_reads=self.n_reads + other.n_reads,
            n_in_deep_tiles=self.n_in_deep_tiles + other.n_in_deep_tiles,
            n_in_stacked_tiles=self.n_in_stacked_tiles + other.n_in_stacked_tiles,
        )

    def scaled_to(self, n_reads: int) -> "Stacks":
        """Return the figures of `n_reads` reads, of which these are a sample."""
        factor = n_reads / max(self.n_reads, 1)
        return Stacks(
            n_reads=n_reads,
            n_in_deep_tiles=round(factor * self.n_in_deep_tiles),
            n_in_stacked_tiles=round(factor * self.n_in_stacked_tiles),
        )


def count_stacks(five_prime_n: np.ndarray) -> Stacks:
    """Return how many reads begin in stacks, given the place of each one's 5' end."""
    base_ij = np.zeros((OPEN_TILES * TILE_BASES, 2), np.int64)
    tile_ij = np.zeros((OPEN_TILES, 3), np.int64)
    n_in_deep_tiles, n_in_stacked_tiles = _count_in_tiles(five_prime_n, base_ij, tile_ij)
    return Stacks(n_reads=len(five_prime_n), n_in_deep_tiles=n_in_deep_tiles, n_in_stacked_tiles=n_in_stacked_tiles)


@compiled
def _count_in_tiles(five_prime_n: np.ndarray, base_ij: np.ndarray, tile_ij: np.ndarray) -> tuple[int, int]:
    """Return how many reads lie in deep tiles, and how many in those with a stack.

    The places are nearly in order, so each base and tile takes over the row of one that lies far behind.
    """
    n_deep = 0
    n_stacked = 0
    for index in range(len(five_prime_n)):
        place = five_prime_n[index]
        base = place % (OPEN_TILES * TILE_BASES)
        height = 1 + base_ij[base, READS] * (base_ij[base, OWNER] == place)
        base_ij[base, OWNER] = place
        base_ij[base, READS] = height

        tile = base // TILE_BASES
        if tile_ij[tile, OWNER] != place // TILE_BASES:
            n_deep, n_stacked = _with_tile(n_deep, n_stacked, tile_ij[tile, READS], tile_ij[tile, TALLEST])
            tile_ij[tile, OWNER] = place // TILE_BASES
            tile_ij[tile, READS] = 0
            tile_ij[tile, TALLEST] = 0
        tile_ij[tile, READS] += 1
        tile_ij[tile, TALLEST] = max(tile_ij[tile, TALLEST], height)
    for tile in range(OPEN_TILES):
        n_deep, n_stacked = _with_tile(n_deep, n_stacked, tile_ij[tile, READS], tile_ij[tile, TALLEST])
    return n_deep, n_stacked


@scalar
def _with_tile(n_deep: int, n_stacked: int, n_reads: int, tallest: int) -> tuple[int, int]:
    """Return the reads in deep tiles and in stacked ones, with those of one more tile."""
    is_deep = n_reads >= DEEP_TILE_READS
    has_stack = tallest >= STACK_READS and tallest >= STACK_SHARE * n_reads
    return n_deep + n_reads * is_deep, n_stacked + n_reads * (is_deep and has_stack)


def find_mismatch(
    assay: str, windows: Windows, reads_t: np.ndarray, reads_by_contig: np.ndarray, stacks: Stacks
) -> Mismatch | None:
    """Return the first sign that a file is of another assay, if there is any.

    `reads_t` counts the reads in each window, and `reads_by_contig` all those on each of the windows' contigs.
    """
    if stacks.n_reads < ENOUGH_READS:
        return None
    if assay != "amplicon" and stacks.n_in_stacked_tiles > stacks.n_reads / 2:
        return Mismatch(message="most reads begin in stacks at a few bases, as amplicons do. Use --assay amplicon")
    if assay == "genome":
        if _reads_crowd_into_few_bins(windows, reads_t):
            return Mismatch(
                message="most reads lie in a few bins, as after capture. Use --assay capture with --targets"
            )
        return None

    enrichment = _median_enrichment(windows, reads_t, reads_by_contig)
    if enrichment is not None and enrichment < MIN_ENRICHMENT:
        return Mismatch(
            message=(
                f"its targets are not enriched: the median has {enrichment:.1f} times the depth of its chromosome. "
                "Check that the targets are of this kit and genome build, or use --assay genome for a whole genome"
            ),
            could_be_failed_library=True,
        )
    if assay == "amplicon" and _lacks_stacks(stacks):
        return Mismatch(message="its reads begin all over, and not in stacks at primers. Use --assay capture")
    return None


def _lacks_stacks(stacks: Stacks) -> bool:
    """Tell whether a file is deep enough to show stacks, and has hardly any."""
    if stacks.n_in_deep_tiles < ENOUGH_READS:
        return False
    return stacks.n_in_stacked_tiles / stacks.n_in_deep_tiles < MIN_STACKED_SHARE


def _reads_crowd_into_few_bins(windows: Windows, reads_t: np.ndarray) -> bool:
    """Tell whether most reads lie in bins that have far more than an even share of their contig's."""
    contig_t = windows.contig_t
    contig_reads_t = _sum_by_contig(windows, reads_t)[contig_t]
    contig_bases_t = _sum_by_contig(windows, windows.width_t)[contig_t]
    even_t = windows.width_t * contig_reads_t / contig_bases_t
    is_crowded_t = reads_t > CROWDED_FOLD * even_t + CROWDED_MARGIN_READS
    return bool(reads_t[is_crowded_t].sum() > max(reads_t.sum() / 2, ENOUGH_READS))


def _median_enrichment(windows: Windows, reads_t: np.ndarray, reads_by_contig: np.ndarray) -> float | None:
    """Return the median of the targets' depths over their contigs', or None unless most targets can show it."""
    contig_t = windows.contig_t
    targets_by_contig = np.bincount(contig_t, minlength=len(windows.contigs))
    has_reads = reads_by_contig >= MIN_READS_PER_TARGET * targets_by_contig
    is_mostly_untargeted = _sum_by_contig(windows, windows.width_t) < MAX_TARGETED_SHARE * windows.lengths
    can_show_t = (has_reads & is_mostly_untargeted)[contig_t]
    if can_show_t.mean() <= 0.5:
        return None
    reads_per_base = reads_by_contig / windows.lengths
    even_t = windows.width_t * reads_per_base[contig_t]
    return float(np.median(reads_t[can_show_t] / even_t[can_show_t]))


def _sum_by_contig(windows: Windows, value_t: np.ndarray) -> np.ndarray:
    return np.bincount(windows.contig_t, weights=value_t, minlength=len(windows.contigs))
