"""The targets' coordinates, and their *regions*: the parts of the genome in which a sample has one ploidy."""

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes, stretches
from covmodel.errors import InputError
from covmodel.genome.builds import BUILDS
from covmodel.genome.contigs import canonical_contig

# The numbers of the regions. Saved models and results hold them, so they must not change.
SCRAPS = 0  # the mitochondrion, and all small contigs without a number
PAR = 1  # the pseudoautosomal regions
X = 2
Y = 3
FIRST_AUTOSOME = 4  # each autosome has a region of its own, from this one on

# The rest are by judgement.
MIN_CONTIG_TARGETS = 1000  # for a contig without a number to count as a chromosome
# Targets stand for a chromosome, and not for one locus, if they span this many bases or are this many.
CHROMOSOME_SPAN = 5_000_000
CHROMOSOME_TARGETS = 200
MIN_CHROMOSOME_TARGETS = 16  # fewer cannot show an aneuploidy, however far apart they lie
MAX_LOCUS_GAP_BASES = 500_000  # longer than nearly any intron
MAX_LOCUS_BASES = 2_500_000  # about the length of the longest genes


class Coordinates:
    """The places of sorted targets, as arrays.

    Attributes
    ----------
    names
        The canonical names of the contigs, in the targets' order.
    contig_t
        Each target's index in `names`.
    start_t, end_t
        Each target's first and last base.
    is_x, is_y, is_mitochondrial
        Whether each target lies on that contig.
    """

    def __init__(self, targets: pd.DataFrame) -> None:
        spelling_t, spellings = pd.factorize(targets["contig"])
        canonical = np.array([canonical_contig(name) for name in spellings], object)
        contig_of_spelling, names = pd.factorize(canonical)
        self.names: list[str] = list(names)
        self.contig_t = contig_of_spelling[spelling_t]
        self.start_t = targets["start"].to_numpy(np.int64)
        self.end_t = targets["end"].to_numpy(np.int64)
        self.is_x = self._is_on("X")
        self.is_y = self._is_on("Y")
        self.is_mitochondrial = self._is_on("MT")

    def _is_on(self, name: str) -> np.ndarray:
        if name not in self.names:
            return np.zeros(len(self.contig_t), bool)
        return self.contig_t == self.names.index(name)

    def rows_on(self, name: str) -> slice:
        """Return the rows of the contig with this canonical name. There may be none."""
        if name not in self.names:
            return slice(0, 0)
        number = self.names.index(name)
        first, stop = np.searchsorted(self.contig_t, [number, number + 1])
        return slice(first, stop)

    @property
    def is_autosomal(self) -> np.ndarray:
        """Whether each target lies on neither X, Y nor the mitochondrion."""
        return ~(self.is_x | self.is_y | self.is_mitochondrial)

    def loci(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of the locus of each of some sorted rows.

        A locus lies on one contig, has no wide gap, and is no longer than a gene can be.
        """
        start_t = self.start_t[rows]
        follows_gap_t = changes(self.contig_t[rows]) | (np.diff(start_t, prepend=0) > MAX_LOCUS_GAP_BASES)
        first, stop = stretches(follows_gap_t)
        beyond_gap_t = start_t - np.repeat(start_t[first], stop - first)
        return np.cumsum(follows_gap_t | changes(beyond_gap_t // MAX_LOCUS_BASES)) - 1

    def spans_chromosome(self, chosen_t: np.ndarray) -> bool:
        """Tell whether some targets of one contig stand for more than a single locus."""
        start_t = self.start_t[chosen_t]
        if len(start_t) >= CHROMOSOME_TARGETS:
            return True
        return len(start_t) > 0 and bool(np.ptp(start_t) >= CHROMOSOME_SPAN)

    def par_by_build(self, genome: str | None) -> dict[str, np.ndarray]:
        """Return, for each build that the targets may be on, whether each target is pseudoautosomal in it."""
        middle_t = (self.start_t + self.end_t) // 2
        return {name: BUILDS[name].in_par(self.is_x, self.is_y, middle_t) for name in self._possible_builds(genome)}

    def fitting_builds(self) -> list[str]:
        """Return the builds whose chromosomes are long enough for the targets."""
        ends = np.maximum.reduceat(self.end_t, np.flatnonzero(changes(self.contig_t)))
        end_by_contig = dict(zip(self.names, ends, strict=True))
        return [name for name, build in BUILDS.items() if build.holds(end_by_contig)]

    def _possible_builds(self, genome: str | None) -> list[str]:
        """Return the given build, or else those whose chromosomes are long enough. If none is, any may be meant."""
        if genome is not None and genome not in BUILDS:
            raise InputError(f"The genome is {genome!r}. Choose one of {', '.join(BUILDS)}.")
        fitting = self.fitting_builds()
        if genome is None:
            return fitting or list(BUILDS)
        if fitting and genome not in fitting:
            raise InputError(
                f"The genome is given as {genome}, but some targets lie past the end of their chromosome in it. "
                f"They fit {' or '.join(fitting)}. Correct --genome, or leave it out."
            )
        return [genome]

    def regions(self, par_t: np.ndarray) -> np.ndarray:
        """Return each target's region, given which targets are pseudoautosomal."""
        is_numbered = np.array([name.isdecimal() for name in self.names])
        is_chromosome = is_numbered | (np.bincount(self.contig_t) >= MIN_CONTIG_TARGETS)
        region_of_contig = np.where(is_chromosome, FIRST_AUTOSOME + np.cumsum(is_chromosome) - 1, SCRAPS)
        region_t = region_of_contig[self.contig_t]
        region_t[self.is_mitochondrial] = SCRAPS
        region_t[self.is_x] = X
        region_t[self.is_y] = Y
        region_t[par_t] = PAR
        return region_t

    def whole_chromosomes(self, region_t: np.ndarray, usable_t: np.ndarray) -> np.ndarray:
        """Tell for each region whether a change in all of its usable targets means a change of ploidy."""
        is_whole_r = np.zeros(count_regions(region_t), bool)
        is_whole_r[Y] = True
        for region in (X, *range(FIRST_AUTOSOME, len(is_whole_r))):
            chosen_t = (region_t == region) & usable_t
            is_whole_r[region] = chosen_t.sum() >= MIN_CHROMOSOME_TARGETS and self.spans_chromosome(chosen_t)
        return is_whole_r


def count_regions(region_t: np.ndarray) -> int:
    """Return the length of an array over regions. It always has room for the PARs, X and Y."""
    return max(int(region_t.max()) + 1, FIRST_AUTOSOME)
