"""What a block's task is given: its targets' fixed properties, its state, and the parameters that all blocks share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sized
from covmodel.core.device import array_module, to_host
from covmodel.data.no_calls import NoCalls
from covmodel.em.params import Priors, SampleParams, SavedTargets, TargetParams
from covmodel.hmm.broad import BroadEvents, Shifts
from covmodel.hmm.transitions import CommonCnvs
from covmodel.hmm.waves import Waves

# An expected copy number this close to the ploidy is not stored. It would move a mean by a quarter of a percent.
NEUTRAL_COPIES = 0.005


@dataclass(frozen=True)
class TargetProperties(Columns):
    """What is known of a block's targets before the fit, and stays as it is."""

    region_t: np.ndarray  # see covmodel.genome.regions
    usable_t: np.ndarray
    stay_t: np.ndarray  # the HMM's chance of keeping the state of the target before
    window_t: np.ndarray  # of the search for broad events
    covariate_tb: np.ndarray
    lacking_tg: np.ndarray  # whether each of some kits lacks the target
    saved: SavedTargets | None  # what a saved model knows, if the fit has one
    saved_common: CommonCnvs | None


@dataclass(frozen=True)
class NonNeutralCopies(Columns):
    """The few cells whose expected copy number is not their ploidy."""

    target: Array
    sample: Array
    copies: Array

    @classmethod
    def none(cls) -> Self:
        """Return the record of a block in which every cell is neutral."""
        return cls(target=np.zeros(0, np.int32), sample=np.zeros(0, np.int32), copies=np.zeros(0, F32))

    @classmethod
    def of(cls, copies_ts: Array, ploidy_ts: Array) -> Self:
        """Pick those cells from a block's expected copy numbers."""
        xp = array_module(copies_ts)
        flat = xp.flatnonzero(copies_ts != ploidy_ts)
        flat = flat[xp.abs(copies_ts.ravel()[flat] - ploidy_ts.ravel()[flat]) > NEUTRAL_COPIES]
        target, sample = xp.divmod(flat, copies_ts.shape[1])
        return cls(target=target.astype(np.int32), sample=sample.astype(np.int32), copies=copies_ts.ravel()[flat])


@dataclass(frozen=True)
class BlockState(Sized):
    """What a block keeps from one sweep to the next. All but `common` lies on the block's device."""

    params: TargetParams
    copies: NonNeutralCopies
    common: CommonCnvs
    suspect_t: Array  # varies more than noise explains, so it must not shape the samples' factors

    @property
    def may_be_common_t(self) -> np.ndarray:
        """Whether the search for common CNVs should look at each target."""
        return to_host(self.suspect_t) | self.common.inside_t

    def on_host(self) -> Self:
        """Return the state with all its arrays in the host's memory."""
        return type(self)(
            params=self.params.apply(to_host),
            copies=self.copies.apply(to_host),
            common=self.common,
            suspect_t=to_host(self.suspect_t),
        )

    def part(self, targets: slice) -> Self:
        """Return the state of some adjacent targets."""
        kept = self.copies[(self.copies.target >= targets.start) & (self.copies.target < targets.stop)]
        return type(self)(
            params=self.params[targets],
            copies=replace(kept, target=kept.target - targets.start),
            common=self.common[targets],
            suspect_t=self.suspect_t[targets],
        )

    def take(self, chosen_t: np.ndarray) -> Self:
        """Return the state of the targets that a mask picks. The state must be on the host."""
        kept = self.copies[chosen_t[self.copies.target]]
        new_row_t = np.cumsum(chosen_t) - 1
        return type(self)(
            params=self.params[chosen_t],
            copies=replace(kept, target=new_row_t[kept.target]),
            common=self.common[chosen_t],
            suspect_t=self.suspect_t[chosen_t],
        )

    def moved_to(self, new_row_t: np.ndarray) -> Self:
        """Return the state with each target in its new row. The state must be on the host."""
        order = np.argsort(new_row_t)
        return type(self)(
            params=self.params[order],
            copies=replace(self.copies, target=new_row_t[self.copies.target]),
            common=self.common[order],
            suspect_t=self.suspect_t[order],
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the states of several sets of targets, one after another. They must be on the host."""
        firsts = np.cumsum([0, *(len(part.suspect_t) for part in parts)])
        copies = [replace(part.copies, target=part.copies.target + firsts[i]) for i, part in enumerate(parts)]
        return cls(
            params=TargetParams.join([part.params for part in parts]),
            copies=NonNeutralCopies.join(copies),
            common=CommonCnvs.join([part.common for part in parts]),
            suspect_t=np.concatenate([part.suspect_t for part in parts]),
        )

    def rebased(self, change_pp: np.ndarray, noise_scale: float) -> Self:
        """Return the same fit, after the driver has changed the factors' basis and the samples' noise scale."""
        return replace(self, params=self.params.rebased(change_pp, noise_scale))


@dataclass(frozen=True)
class SharedParams(Sized):
    """The parameters of the samples and of the whole cohort. The driver holds them, and sends them with each sweep."""

    samples: SampleParams
    earlier: SampleParams  # before their last step
    priors: Priors
    normal_ploidy_rs: np.ndarray  # by sex
    broad: BroadEvents
    shifts: Shifts
    waves: Waves
    ploidy_rs: np.ndarray  # with aneuploidies
    rates_c: np.ndarray  # of rare events, by their change of copy number
    response: float  # of the depth to copies; see covmodel.hmm.response
    tail_s: np.ndarray  # degrees of freedom of the emissions
    withheld: np.ndarray  # rows that had a factor to themselves, and so no longer shape any
    no_calls: NoCalls  # besides those that all samples have at a doubtful site

    @classmethod
    def first(
        cls,
        samples: SampleParams,
        priors: Priors,
        ploidy_rs: np.ndarray,
        rates_c: np.ndarray,
        response: float,
        tail_s: np.ndarray,
    ) -> Self:
        """Return the parameters that a fit starts from, with no broad event and no target withheld."""
        return cls(
            samples=samples,
            earlier=samples,
            priors=priors,
            normal_ploidy_rs=ploidy_rs,
            broad=BroadEvents.none(),
            shifts=Shifts.none(),
            waves=Waves.none(len(tail_s)),
            ploidy_rs=ploidy_rs,
            rates_c=rates_c,
            response=response,
            tail_s=tail_s,
            withheld=np.zeros(0, np.int64),
            no_calls=NoCalls.none(),
        )

    @property
    def n_factors(self) -> int:
        """The number of bias factors."""
        return self.samples.factor_sk.shape[1]

    def with_samples(self, **values: np.ndarray) -> Self:
        """Return the parameters with some fields of `samples` replaced."""
        return replace(self, samples=replace(self.samples, **values))
