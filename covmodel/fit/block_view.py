"""A block's cells as dense arrays, which a task builds from the block's compact state."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from covmodel.blocks.block import MIN_TILE_TARGETS, HeldBlock, tiles
from covmodel.blocks.store import MISSING
from covmodel.core.arrays import F32, Array, changes, spans
from covmodel.core.device import array_module, to_host
from covmodel.em.cells import LEAST_COPIES
from covmodel.em.params import Cells, TargetParams
from covmodel.em.regression import Regression, RoughRegression
from covmodel.em.samples import COVARIATE_PRECISION, DEPTH_PRECISION
from covmodel.em.targets import TargetFit, update_targets
from covmodel.fit.block_state import BlockState, SharedParams, TargetProperties
from covmodel.genome import regions
from covmodel.hmm.emissions import Evidence
from covmodel.hmm.transitions import STAY_IN_COMMON_CNV, Chain, CommonCnvs, copy_priors
from covmodel.hmm.windows import WindowSums


class BlockView:
    """A block, its state and the shared parameters, as dense arrays on the block's device."""

    def __init__(self, block: HeldBlock, properties: TargetProperties, state: BlockState, shared: SharedParams) -> None:
        xp = array_module(block.counts_ts)
        self.xp = xp
        self.properties = properties
        self.state = state
        self.shared = shared
        self.params = state.params.apply(xp.asarray)
        self.ploidy_ts = xp.asarray(shared.ploidy_rs.astype(F32))[xp.asarray(properties.region_t)]

        mosaics = shared.broad[shared.broad.is_mosaic]
        low = np.searchsorted(block.rows, mosaics.first)
        high = np.searchsorted(block.rows, mosaics.stop)
        self._mosaics = [
            (slice(low[i], high[i]), int(mosaics.sample[i]), F32(mosaics.ratio[i])) for i in np.flatnonzero(high > low)
        ]
        least_leak_t = F32(1 - shared.response) * (properties.region_t >= regions.FIRST_AUTOSOME)
        self.leak_t = xp.asarray(np.maximum(state.common.leak_t, least_leak_t))
        copies_ts = self.with_mosaics(self._with_leaks(self.copies()))

        # The cells of a shift take its depth, unless it has a whole copy number and the HMM has found that.
        target, shift = self._cells_of_shifts(block.rows)
        sample = shared.shifts.places.sample[shift]
        self._shifted = (xp.asarray(target), xp.asarray(sample))
        shown = shared.shifts.ratio[shift] * shared.normal_ploidy_rs[properties.region_t[target], sample]
        decoded = copies_ts[self._shifted]
        is_found = xp.asarray(~shared.shifts.is_fractional[shift]) & (decoded.round() != self.ploidy_ts[self._shifted])
        copies_ts[self._shifted] = xp.where(is_found, decoded, xp.asarray(shown.astype(F32)))
        self.cells = Cells(
            counts_ts=block.counts_ts, copies_ts=copies_ts, covariate_tb=xp.asarray(properties.covariate_tb)
        )
        # A target that may hold a CNV of many samples must not shape the samples' factors.
        trains_t = properties.usable_t & ~state.common.inside_t & ~np.isin(block.rows, shared.withheld)
        self.trains_t = (xp.asarray(trains_t) & ~xp.asarray(state.suspect_t)).astype(F32)

    def _cells_of_shifts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target and the shift of each cell that lies in one. A common CNV explains its own targets."""
        places = self.shared.shifts.places
        low = np.searchsorted(rows, places.first)
        high = np.searchsorted(rows, places.stop)
        target = spans(low, high)
        shift = np.repeat(np.arange(len(low)), high - low)
        # A shift may lie within another, and a cell must be written only once. The inner one comes later.
        cell = target * len(self.shared.tail_s) + places.sample[shift]
        kept = len(cell) - 1 - np.unique(cell[::-1], return_index=True)[1]
        kept = kept[~self.state.common.inside_t[target[kept]]]
        return target[kept], shift[kept]

    @cached_property
    def unshifted(self) -> Cells:
        """The cells with all shifts masked. A sample's depth, factors and noise would take up part of its own."""
        if not len(self._shifted[0]):
            return self.cells
        counts_ts = self.cells.counts_ts.copy()
        counts_ts[self._shifted] = MISSING
        return replace(self.cells, counts_ts=counts_ts)

    def copies(self) -> Array:
        """Return each cell's expected copy number, without mosaics."""
        copies_ts = self.ploidy_ts.copy()
        others = self.state.copies.apply(self.xp.asarray)
        copies_ts[others.target, others.sample] = others.copies
        return copies_ts

    def _with_leaks(self, copies_ts: Array) -> Array:
        """Turn copy numbers, in place, into those that the depth shows, and return them.

        A cell without a copy stays as it is, so that its stray reads have no weight in the fit.
        """
        leaky = self.xp.flatnonzero(self.leak_t)
        own_ts = copies_ts[leaky]
        copies_ts[leaky] += self.leak_t[leaky, None] * (2 - own_ts) * (own_ts >= LEAST_COPIES)
        return copies_ts

    def with_mosaics(self, values_ts: Array) -> Array:
        """Scale an array of the block's cells, in place, by the copy ratios of mosaics, and return it."""
        for span, sample, ratio in self._mosaics:
            values_ts[span, sample] *= ratio
        return values_ts

    @cached_property
    def regression(self) -> Regression:
        """The samples' side of the targets' regressions."""
        return Regression(self.shared.samples, self.shared.priors, self.cells.counts_ts)

    def fit(self, targets: slice) -> TargetFit:
        """Update some of the targets given the copy numbers, and predict each of their cells from the others."""
        saved = self.properties.saved
        if saved is not None:
            saved = saved[targets].apply(self.xp.asarray)
        return update_targets(self.cells[targets], self.params[targets], self.regression, saved)

    def fit_all(
        self, each_tile: Callable[[slice, TargetFit], None] | None = None, least: int = MIN_TILE_TARGETS
    ) -> tuple[TargetParams, Evidence]:
        """Return what `fit` gives for all targets. `each_tile` sees each tile's whole fit, which is not kept."""
        counts_ts = self.cells.counts_ts
        expected_ts = self.xp.empty(counts_ts.shape, F32)
        dispersion_ts = self.xp.empty(counts_ts.shape, F32)
        params = []
        for tile in tiles(counts_ts, least):
            fit = self.fit(tile)
            expected_ts[tile] = fit.expected_ts
            dispersion_ts[tile] = fit.dispersion_ts
            params.append(fit.params)
            if each_tile:
                each_tile(tile, fit)
        evidence = Evidence(
            counts_ts=counts_ts, expected_ts=expected_ts, dispersion_ts=dispersion_ts, leak_t=self.leak_t
        )
        return TargetParams.join(params), evidence

    def window_sums(self, evidence: Evidence, window_t: np.ndarray) -> WindowSums:
        """Return the copy ratios summed by window, over the targets of whole chromosomes outside common CNVs."""
        region_t = self.properties.region_t
        counted_t = (region_t >= regions.X) & ~self.state.common.inside_t
        covariate_tb = self.properties.covariate_tb
        precision_b = np.r_[DEPTH_PRECISION, np.full(covariate_tb.shape[1] - 1, COVARIATE_PRECISION)]
        design_tu = np.c_[covariate_tb / np.sqrt(precision_b, dtype=F32), to_host(self.params.coefficient_tp)[:, 1:]]
        return WindowSums.of(evidence, self.shared.normal_ploidy_rs, region_t, window_t, counted_t, design_tu)


class RoughView(BlockView):
    """A view whose fit is a quicker one, for a large cohort's first look at its targets."""

    @cached_property
    def regression(self) -> Regression:
        """The samples' side of the targets' regressions."""
        return RoughRegression(self.shared.samples, self.shared.priors, self.cells.counts_ts)


def block_chain(properties: TargetProperties, common: CommonCnvs, shared: SharedParams) -> Chain:
    """Return the HMM's transitions along a block."""
    columns = (properties.region_t, common.loss_t, common.gain_t)
    opens_t = changes(*columns)
    # Stretches with the same region and allele frequencies share one prior.
    keys = list(zip(*(column_t[opens_t].tolist() for column_t in columns), strict=True))
    numbers = {key: j for j, key in enumerate(dict.fromkeys(keys))}
    kind_t = np.array([numbers[key] for key in keys])[np.cumsum(opens_t) - 1]
    region_j, loss_j, gain_j = np.array(list(numbers)).T

    ploidy_js = shared.ploidy_rs[region_j.astype(np.int64)]
    prior_jcs = copy_priors(ploidy_js, loss_j, gain_j, shared.rates_c)
    stay_t = properties.stay_t
    stay_t = np.where(common.continues_t & (stay_t > 0), F32(STAY_IN_COMMON_CNV), stay_t)
    return Chain(
        stay_t=stay_t,
        kind_t=kind_t,
        prior_jcs=prior_jcs,
        ploidy_js=ploidy_js,
        is_rare_j=loss_j + gain_j == 0,
    )
