"""Adds up the blocks' curvatures in a wide cohort. Each group of samples has a running sum on a worker of its own."""

from functools import reduce
from operator import add

from covmodel.blocks.block import sample_groups
from covmodel.blocks.pool import FAN_IN, Future, Pool
from covmodel.em.curvatures import CurvatureSums, CurvatureTerms


class GroupSums:
    """The running sums. They take a few blocks at a time, in the blocks' order, so that rounding is repeatable."""

    def __init__(self, pool: Pool, n_samples: int) -> None:
        self._pool = pool
        self._groups = sample_groups(n_samples)
        self._homes = pool.spread(len(self._groups))
        self._sums: list[Future] = [None] * len(self._groups)
        self._waiting: list[list[Future]] = []  # for each block that is not in the sums yet, each group's terms

    def add(self, terms: Future) -> None:
        """Add the next block's CurvatureTerms."""
        self._waiting.append([self._pool.submit(CurvatureTerms.of_samples, terms, group) for group in self._groups])
        if len(self._waiting) == FAN_IN:
            self._take_waiting()

    def totals(self) -> list[Future]:
        """Return the future of each group's CurvatureSums."""
        if self._waiting:
            self._take_waiting()
        return self._sums

    def _take_waiting(self) -> None:
        rows = zip(self._homes, self._sums, *self._waiting, strict=True)
        self._sums = [self._pool.submit_at(home, _with_terms, *parts) for home, *parts in rows]
        self._waiting = []


def _with_terms(sums: CurvatureSums | None, *terms: CurvatureTerms) -> CurvatureSums:
    added = reduce(add, terms).summed()
    return added if sums is None else sums + added
