"""How much the page may hold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The most that each part of the report holds. The page tells its reader what a limit has left out.

    The defaults are by judgement. They keep the report of any cohort small enough for a browser.

    Parameters
    ----------
    calls
        Rows of the table of calls, and also of no-calls.
    gene_characters
        Characters in the lists of genes of all calls together.
    points
        Points of all plots together.
    rows
        Targets, and also genes.
    blind_bits
        Pairs of a sample and a target, or a gene, for which the page knows whether it is a blind spot.
    spread_samples
        Samples from which the plots' bands are drawn.
    """

    calls: int = 100_000
    gene_characters: int = 5_000_000
    points: int = 800_000
    rows: int = 250_000
    blind_bits: int = 64_000_000
    spread_samples: int = 64
