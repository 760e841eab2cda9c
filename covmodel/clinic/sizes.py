"""From what size a deletion, and a duplication, would have been found anywhere in each of a patient's genes.

A gene is a row of *units*: its exons, and any of its targets that lie on none. Axis u lists those of all genes, and n
the targets that they span. All genes are worked on at once, since there may be thousands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.core.arrays import spans
from covmodel.data.findings import Findings
from covmodel.data.waves import read_waves
from covmodel.genome.regions import Coordinates
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.stretch_power import Gains, pass_deviates
from covmodel.hmm.transitions import MAX_STAY, NO_CHANGE, stay_chances

MAX_EXONS = 50  # by judgement: beyond this, only the whole gene is tried
MIN_DEVIATE = NormalDist().inv_cdf(CALLABLE_PERCENT / 100)
CHANGES = {"deletion": -1, "duplication": 1}


class Unit(NamedTuple):
    """An exon, by the rows of its targets. It has none if `first` is `stop`."""

    first: int
    stop: int
    is_whole: bool  # whether the deletion of any one of its targets would have been found


@dataclass(frozen=True)
class Size:
    """The least event that would have been found anywhere in a gene."""

    exons: int | None  # how many adjacent ones, or None if not even the loss or gain of all is sure to be found
    is_whole_gene: bool

    def meets(self, min_exons: int) -> bool:
        """Tell whether every event of this many exons would have been found, or that of a shorter gene."""
        if self.exons is None:
            return False
        # A gene of one exon is whole at 1, although the event of a part of that exon may be missed.
        return self.exons <= min_exons and not (self.is_whole_gene and min_exons == 1)


def least_sizes(
    findings: Findings, column: int, genes: Sequence[Sequence[Unit]], is_usable_t: np.ndarray, is_sure_t: np.ndarray
) -> dict[str, list[Size]]:
    """Return the sizes for each kind of event and each gene, whose units are in genome order.

    Only a usable target gives evidence. The deletion of a sure one is found alone.
    """
    n_units_g = np.array([len(units) for units in genes], np.int64)
    first_u, stop_u, is_whole_u = np.array([unit for units in genes for unit in units], np.int64).reshape(-1, 3).T
    stretches = _Stretches(findings, column, np.unique(spans(first_u, stop_u)), is_usable_t, is_sure_t)
    # In the rows that were read, a unit without a target takes no room between its neighbours.
    high_u = np.searchsorted(stretches.rows, stop_u)
    low_u = np.where(stop_u > first_u, np.searchsorted(stretches.rows, first_u), len(stretches.rows))
    high_u = np.where(stop_u > first_u, high_u, 0)
    sizes = {}
    for kind, change in CHANGES.items():
        if change < 0:
            is_single_u = is_whole_u.astype(bool)
        else:
            each = np.arange(len(stretches.rows))
            missed_before = np.r_[0, np.cumsum(~stretches.are_found(each, each + 1, change))]
            is_single_u = (high_u > low_u) & (missed_before[high_u] == missed_before[low_u])
        sizes[kind] = _search(stretches, change, n_units_g, low_u, high_u, is_single_u)
    return sizes


class _Stretches:
    """The evidence that one sample's events would give, in some sorted rows."""

    def __init__(
        self, findings: Findings, column: int, rows: np.ndarray, is_usable_t: np.ndarray, is_sure_t: np.ndarray
    ) -> None:
        self.rows = rows
        store = findings.evidence
        self._column = column
        self._waves = read_waves(store)
        self._rates_c = findings.own_model.rates_c
        self._is_sure_n = is_sure_t[rows]
        cells = store.cells(rows, np.full(len(rows), column))
        ploidy_n = store.baseline("ploidy_rs")[findings.copy_ratios.region_t[rows], column].astype(np.int64)
        is_usable_n = is_usable_t[rows] & (ploidy_n > 0) & (ploidy_n < N_STATES - 1)
        cells.count_n[~is_usable_n] = -1
        tail = store.baseline("tail_s")[column]
        self._gains = {
            change: Gains.of(cells, ploidy_n.clip(1, N_STATES - 2), change, tail) for change in CHANGES.values()
        }
        self._usable_before = np.r_[0, np.cumsum(is_usable_n)]
        places = Coordinates(findings.targets.iloc[rows])
        self._stay_n = stay_chances(np.arange(len(rows)), places.contig_t, places.start_t, places.end_t)[: len(rows)]

    def are_found(self, low_j: np.ndarray, high_j: np.ndarray, change: int) -> np.ndarray:
        """Tell for some ranges of rows whether an event over each would pass as surely as one at a callable target."""
        low_j = np.minimum(low_j, high_j)

        def total(values_n: np.ndarray, skip: int = 0) -> np.ndarray:
            before = np.r_[0, np.cumsum(values_n, dtype=np.float64)]
            return before[high_j] - before[np.minimum(low_j + skip, high_j)]

        rate = self._rates_c[NO_CHANGE + change]
        # The chain must enter the event, keep to it, and leave it. Tuned: a call's quality also counts the events with
        # nearly the same ends, which makes up for the cost of one of those.
        log_ends = np.log(rate) + np.log1p(-MAX_STAY)
        log_prior_j = log_ends + total(np.log(self._stay_n + (1 - self._stay_n) * rate), skip=1)
        n_usable_j = self._usable_before[high_j] - self._usable_before[low_j]
        inflation_j = self._waves.inflation(np.full(len(low_j), self._column), n_usable_j)
        gains = self._gains[change]
        deviate_j = pass_deviates(log_prior_j, total(gains.mean_n), total(gains.variance_n), inflation_j)
        return (deviate_j >= MIN_DEVIATE) | ((total(self._is_sure_n) > 0) & (change < 0))


def _search(
    stretches: _Stretches,
    change: int,
    n_units_g: np.ndarray,
    low_u: np.ndarray,
    high_u: np.ndarray,
    is_single_u: np.ndarray,
) -> list[Size]:
    """Return each gene's size, by growing a window from each unit. It is found if it, or any part of it, is."""
    gene_u = np.repeat(np.arange(len(n_units_g)), n_units_g)
    n_left_u = np.cumsum(n_units_g)[gene_u] - np.arange(len(gene_u))

    def all_of_gene(flag_u: np.ndarray) -> np.ndarray:
        return np.bincount(gene_u, ~flag_u, len(n_units_g)) == 0

    is_single_g = all_of_gene(is_single_u)
    exons_g = is_single_g.astype(np.int64)
    is_found_u = is_single_u | stretches.are_found(low_u, high_u, change)
    whole_low_g = np.full(len(n_units_g), len(stretches.rows))
    whole_high_g = np.zeros(len(n_units_g), np.int64)
    np.minimum.at(whole_low_g, gene_u, low_u)
    np.maximum.at(whole_high_g, gene_u, high_u)
    is_whole_found_g = stretches.are_found(whole_low_g, whole_high_g, change) | ~all_of_gene(~is_found_u)
    for size in range(2, MAX_EXONS + 1):
        is_open_g = (exons_g == 0) & (n_units_g >= size)
        if not is_open_g.any():
            break
        fits_u = n_left_u >= size
        low_u = np.minimum(low_u, np.roll(low_u, -1))
        high_u = np.maximum(high_u, np.roll(high_u, -1))
        is_found_u = fits_u & (is_found_u | np.roll(is_found_u, -1))
        tried = np.flatnonzero(fits_u & ~is_found_u & is_open_g[gene_u])
        is_found_u[tried] = stretches.are_found(low_u[tried], high_u[tried], change)
        is_whole_found_g |= ~all_of_gene(~is_found_u)
        exons_g[is_open_g & all_of_gene(is_found_u | ~fits_u)] = size
    exons_g = np.where((exons_g == 0) & is_whole_found_g, n_units_g, exons_g)
    is_whole_g = (exons_g == n_units_g) & ~is_single_g
    pairs = zip(exons_g.tolist(), is_whole_g.tolist(), strict=True)
    return [Size(exons=exons or None, is_whole_gene=is_whole) for exons, is_whole in pairs]
