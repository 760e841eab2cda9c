"""What the targets' coordinates and annotations say: regions of one ploidy, the genome build, covariates."""

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.errors import InputError
from covmodel.genome.builds import BUILDS
from covmodel.genome.contigs import canonical_contig

# Regions. Each chromosome after these has its own.
SCRAPS, PAR, X, Y, FIRST_AUTOSOME = range(5)
MIN_CONTIG_TARGETS = 1000  # for a contig without a number to count as a chromosome
CHROMOSOME_SPAN, CHROMOSOME_TARGETS = 5_000_000, 200  # either shows that targets stand for more than one locus
LOCUS_GAP, LOCUS_SPAN = 500_000, 2_500_000
MIN_CHROMOSOME_TARGETS = 16
MIN_CONTRARY_VOTES = 3


class Coordinates:
    """The targets' places, as arrays."""

    def __init__(self, targets: pd.DataFrame) -> None:
        spelling_t, spellings = pd.factorize(targets["contig"])
        contig_of_spelling, names = pd.factorize(np.array([canonical_contig(name) for name in spellings], object))
        self.names: list[str] = list(names)
        self.contig_t = contig_of_spelling[spelling_t]
        self.start_t, self.end_t = targets["start"].to_numpy(np.int64), targets["end"].to_numpy(np.int64)
        self.is_x, self.is_y, self.is_mitochondrial = (self._on(name) for name in ("X", "Y", "MT"))

    def _on(self, name: str) -> np.ndarray:
        return self.contig_t == (self.names.index(name) if name in self.names else -1)

    @property
    def is_autosomal(self) -> np.ndarray:
        return ~(self.is_x | self.is_y | self.is_mitochondrial)

    def loci(self, rows: np.ndarray) -> np.ndarray:
        """Numbers these rows of one contig by locus: a stretch without a wide gap, and no longer than a gene can be."""
        locus_t, first = np.zeros(len(rows), np.int64), 0
        for i in range(1, len(rows)):
            start = self.start_t[rows[i]]
            opens = start - self.start_t[rows[i - 1]] > LOCUS_GAP or start - self.start_t[rows[first]] > LOCUS_SPAN
            locus_t[i], first = locus_t[i - 1] + opens, i if opens else first
        return locus_t

    def spans_chromosome(self, chosen_t: np.ndarray) -> bool:
        start = self.start_t[chosen_t]
        return len(start) >= CHROMOSOME_TARGETS or (len(start) > 0 and np.ptp(start) >= CHROMOSOME_SPAN)

    def par_by_build(self, genome: str | None) -> dict[str, np.ndarray]:
        """For each build that the targets may be on, which of them are pseudoautosomal."""
        if genome is not None and genome not in BUILDS:
            raise InputError(f"The genome is {genome!r}. Choose one of {', '.join(BUILDS)}.")
        ends = np.maximum.reduceat(self.end_t, np.flatnonzero(changes(self.contig_t)))
        fitting = [name for name, build in BUILDS.items() if build.holds(dict(zip(self.names, ends, strict=True)))]
        if genome and fitting and genome not in fitting:
            raise InputError(
                f"The genome is given as {genome}, but some targets lie past the end of their chromosome in it. "
                f"They fit {' or '.join(fitting)}. Correct --genome, or leave it out."
            )
        middle_t = (self.start_t + self.end_t) // 2
        names = [genome] if genome else fitting or list(BUILDS)
        return {name: BUILDS[name].in_par(self.is_x, self.is_y, middle_t) for name in names}

    def regions(self, par_t: np.ndarray) -> np.ndarray:
        large = np.bincount(self.contig_t) >= MIN_CONTIG_TARGETS
        own = np.array([name.isdecimal() for name in self.names]) | large
        region_t = np.where(own, FIRST_AUTOSOME + np.cumsum(own) - 1, SCRAPS)[self.contig_t]
        return np.select([par_t, self.is_x, self.is_y, self.is_mitochondrial], [PAR, X, Y, SCRAPS], region_t)

    def whole_chromosomes(self, region_t: np.ndarray, usable_t: np.ndarray) -> np.ndarray:
        """For each region, whether a change in all its targets means a change of ploidy."""
        whole_r = np.zeros(max(region_t.max() + 1, FIRST_AUTOSOME), bool)
        for region in range(X, len(whole_r)):
            chosen_t = (region_t == region) & usable_t
            whole_r[region] = region == Y or (
                chosen_t.sum() >= MIN_CHROMOSOME_TARGETS and self.spans_chromosome(chosen_t)
            )
        return whole_r


def choose_builds(
    par_by_build: dict[str, np.ndarray], all_builds: dict[str, np.ndarray], rows: np.ndarray, votes: np.ndarray
) -> list[str]:
    """The builds whose PARs agree best with the rows' votes (1 pseudoautosomal, -1 not)."""
    against = {name: int((np.where(par_t[rows], -votes, votes) > 0).sum()) for name, par_t in all_builds.items()}
    best, best_allowed = min(against.values()), min(against[name] for name in par_by_build)
    if best_allowed >= best + MIN_CONTRARY_VOTES:
        raise InputError(
            f"The genome is given as {', '.join(par_by_build)}, but the depth of {best_allowed - best} targets "
            f"near its pseudoautosomal borders fits {min(against, key=lambda name: against[name])}. "
            "Correct --genome, or leave it out."
        )
    return [name for name in par_by_build if against[name] == best_allowed]
