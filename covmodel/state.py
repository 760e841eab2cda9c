"""What a sweep starts from: a block's fixed facts and its state, and the parameters that all blocks share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from covmodel.arrays import F32, Array, Columns, Sized, changes
from covmodel.blocks.block import HeldBlock
from covmodel.blocks.device import array_module, to_host
from covmodel.calling.hmm import Chain
from covmodel.calling.ploidy import BroadEvents
from covmodel.calling.transitions import STAY_IN_SITE, Sites, copy_priors
from covmodel.em.params import Cells, Memory, Priors, SampleParams, TargetParams
from covmodel.em.targets import Regression, TargetFit, update_targets

NEUTRAL_COPIES = 0.005  # a posterior mean this close to the ploidy is the ploidy


@dataclass(frozen=True)
class Facts(Columns):
    region_t: np.ndarray
    usable_t: np.ndarray
    stay_t: np.ndarray
    window_t: np.ndarray
    covariate_tb: np.ndarray
    lacking_tg: np.ndarray
    memory: Memory | None


@dataclass(frozen=True)
class Departures(Columns):
    """The few cells whose expected copy number is not their ploidy."""

    target: Array
    sample: Array
    copies: Array

    @classmethod
    def of(cls, copies_ts: Array, ploidy_ts: Array) -> Self:
        xp = array_module(copies_ts)
        flat = xp.flatnonzero(xp.abs(copies_ts - ploidy_ts) > NEUTRAL_COPIES)
        target, sample = xp.divmod(flat, copies_ts.shape[1])
        return cls(target.astype(np.int32), sample.astype(np.int32), copies_ts.ravel()[flat])


@dataclass(frozen=True)
class BlockState(Sized):
    """On the block's device, but for the sites. `take` and `join` are for the host."""

    params: TargetParams
    departures: Departures
    sites: Sites
    suspect_t: Array  # varies more than noise explains, so it must not shape the samples' factors

    @property
    def doubtful_t(self) -> np.ndarray:
        return to_host(self.suspect_t) | self.sites.inside_t

    def on_host(self) -> Self:
        return type(self)(
            self.params.apply(to_host), self.departures.apply(to_host), self.sites, to_host(self.suspect_t)
        )

    def take(self, chosen_t: np.ndarray) -> Self:
        kept = self.departures[chosen_t[self.departures.target]]
        departures = replace(kept, target=(np.cumsum(chosen_t) - 1)[kept.target])
        return type(self)(self.params[chosen_t], departures, self.sites[chosen_t], self.suspect_t[chosen_t])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        firsts = np.cumsum([0, *(len(part.suspect_t) for part in parts)])
        shifted = [replace(part.departures, target=part.departures.target + firsts[i]) for i, part in enumerate(parts)]
        return cls(
            TargetParams.join([part.params for part in parts]),
            Departures.join(shifted),
            Sites.join([part.sites for part in parts]),
            np.concatenate([part.suspect_t for part in parts]),
        )

    def rebased(self, change_pp: np.ndarray, noise_scale: float) -> Self:
        return replace(self, params=self.params.rebased(change_pp, noise_scale))


@dataclass(frozen=True)
class Shared(Sized):
    samples: SampleParams
    earlier: SampleParams  # before their last step
    priors: Priors
    normal_ploidy_rs: np.ndarray  # by sex
    broad: BroadEvents
    ploidy_rs: np.ndarray  # with aneuploidies
    rates: np.ndarray
    tail_s: np.ndarray  # degrees of freedom of the emissions
    withheld: np.ndarray  # rows that had a factor to themselves, and so no longer shape any


class BlockView:
    """A block's cells as dense arrays on its device."""

    def __init__(self, block: HeldBlock, facts: Facts, state: BlockState, shared: Shared) -> None:
        self.xp = xp = array_module(block.counts_ts)
        self.facts, self.state, self.shared = facts, state, shared
        self.params = state.params.apply(xp.asarray)
        self.ploidy_ts = xp.asarray(shared.ploidy_rs.astype(F32))[xp.asarray(facts.region_t)]
        mosaics = shared.broad[shared.broad.is_mosaic]
        low, high = np.searchsorted(block.rows, mosaics.first), np.searchsorted(block.rows, mosaics.stop)
        self._mosaics = [
            (slice(low[i], high[i]), int(mosaics.sample[i]), F32(mosaics.ratio[i])) for i in np.flatnonzero(high > low)
        ]
        self.cells = Cells(block.counts_ts, self.with_mosaics(self.copies()), xp.asarray(facts.covariate_tb))
        teaches_t = facts.usable_t & ~state.sites.inside_t & ~np.isin(block.rows, shared.withheld)
        self.teaches_t = (xp.asarray(teaches_t) & ~xp.asarray(state.suspect_t)).astype(F32)

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.shared.samples, self.shared.priors, self.cells.counts_ts)

    def fit(self, targets: slice) -> TargetFit:
        memory = self.facts.memory and self.facts.memory[targets].apply(self.xp.asarray)
        return update_targets(self.cells[targets], self.params[targets], self.regression, memory)

    def copies(self) -> Array:
        copies_ts, departures = self.ploidy_ts.copy(), self.state.departures.apply(self.xp.asarray)
        copies_ts[departures.target, departures.sample] = departures.copies
        return copies_ts

    def with_mosaics(self, values_ts: Array, targets: slice = slice(0, None)) -> Array:
        """Scale in place by the copy ratios of mosaic segments. `values_ts` holds the given targets."""
        for span, sample, ratio in self._mosaics:
            values_ts[max(span.start - targets.start, 0) : max(span.stop - targets.start, 0), sample] *= ratio
        return values_ts

    def chain(self) -> tuple[Chain, np.ndarray, np.ndarray]:
        """With, for each of its priors, the samples' ploidies and whether it is that of rare events."""
        sites, xp = self.state.sites, self.xp
        region_t = self.facts.region_t
        opens_t = changes(region_t, sites.loss_t, sites.gain_t)
        listed = list(
            zip(*(column_t[opens_t].tolist() for column_t in (region_t, sites.loss_t, sites.gain_t)), strict=True)
        )
        kinds = {key: j for j, key in enumerate(dict.fromkeys(listed))}
        keys, kind_j = np.array(list(kinds)), np.array([kinds[key] for key in listed])
        ploidy_js = self.shared.ploidy_rs[keys[:, 0].astype(np.int64)]
        prior_jcs = copy_priors(ploidy_js, keys[:, 1], keys[:, 2], self.shared.rates)
        stay_t = np.where(sites.continues_t & (self.facts.stay_t > 0), F32(STAY_IN_SITE), self.facts.stay_t)
        chain = Chain(xp.asarray(stay_t), xp.asarray(kind_j[np.cumsum(opens_t) - 1]), xp.asarray(prior_jcs))
        return chain, ploidy_js, keys[:, 1] + keys[:, 2] == 0
