"""One block's part of an EM sweep. These are pure functions, so any worker may run them again."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from covmodel.blocks.block import Block, tiles
from covmodel.core.arrays import F32, Array, Sized, Sums
from covmodel.core.device import to_host
from covmodel.em.priors import PriorSums, prior_sums
from covmodel.em.samples import SampleSums, sample_gain, sample_sums
from covmodel.em.targets import TargetFit
from covmodel.fit.block_state import BlockState, NonNeutralCopies, SharedParams, TargetProperties
from covmodel.fit.block_view import BlockView, RoughView, block_chain
from covmodel.fit.pca_tasks import start_from_samples
from covmodel.fit.suspects import suspect_targets
from covmodel.genome.regions import FIRST_AUTOSOME
from covmodel.hmm.emissions import Evidence
from covmodel.hmm.forward_backward import Decoded, decode
from covmodel.hmm.outliers import outlier_copies
from covmodel.hmm.response import ResponseSums
from covmodel.hmm.tails import Misfits
from covmodel.hmm.transfer import transfer_matrix
from covmodel.hmm.windows import WindowSums

# The least targets in a tile that gives sums for each sample. Tuned for speed: adding up the tiles then costs little.
SUMMED_TARGETS = 128


@dataclass(frozen=True)
class Scores(Sums):
    """How well the model fits the cells of the training samples, and how often the HMM began an event in them."""

    log_likelihood: float  # of the leave-one-out predictions, relative to a perfect fit
    cells: int
    draws_c: np.ndarray


@dataclass(frozen=True)
class SweepSums(Sums):
    """All that the driver needs from the blocks to update the shared parameters."""

    samples: SampleSums
    priors: PriorSums
    misfits: Misfits
    response: ResponseSums
    scores: Scores


@dataclass(frozen=True)
class BlockSweep(Sized):
    """What a sweep gives for one block. The state and the window sums stay on the worker."""

    state: BlockState
    windows: WindowSums | None
    sums: SweepSums | Scores | None


def sweep_block(
    block: Block,
    properties: TargetProperties,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: SharedParams,
    inertia: float,
    with_sums: bool,
    with_windows: bool,
) -> BlockSweep:
    """Update a block's targets, predict its cells, and update their copy numbers.

    The old copy numbers keep the share `inertia`. The result has `SweepSums` if `with_sums`, and else only `Scores`.
    """
    view = BlockView(block.load(), properties, state, shared)

    # Targets and predictions.
    tile_sums = _TileSums(view)
    params, evidence = view.fit_all(tile_sums.add, SUMMED_TARGETS) if with_sums else view.fit_all()
    windows = view.window_sums(evidence, properties.window_t) if with_windows else None
    view.with_mosaics(evidence.expected_ts)

    # Copies.
    decoded = decode(evidence, block_chain(properties, state.common, shared), shared.tail_s, forward_cs, backward_cs)
    copies_ts = decoded.copies_ts
    if inertia:
        copies_ts = copies_ts + F32(inertia) * (view.copies() - copies_ts)

    new_state = BlockState(
        params=params,
        copies=NonNeutralCopies.of(copies_ts, view.ploidy_ts),
        common=state.common,
        suspect_t=suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors),
    )
    scores = _scores(evidence, decoded, shared)
    if not with_sums:
        return BlockSweep(state=new_state, windows=windows, sums=scores)
    sums = SweepSums(
        samples=tile_sums.samples,
        priors=tile_sums.priors,
        misfits=Misfits.of(replace(evidence, counts_ts=view.unshifted.counts_ts), view.ploidy_ts, decoded.copies_ts),
        response=_response_sums(view, evidence, new_state.copies),
        scores=scores,
    )
    return BlockSweep(state=new_state, windows=windows, sums=sums)


class _TileSums:
    """Adds up what each tile of targets says about the samples and the priors."""

    samples: SampleSums
    priors: PriorSums

    def __init__(self, view: BlockView) -> None:
        self._view = view
        self._earlier = view.shared.earlier.apply(view.xp.asarray)

    def add(self, tile: slice, fit: TargetFit) -> None:
        """Add the next tile's sums."""
        view = self._view
        trains_t = view.trains_t[tile]
        linked_t = view.properties.stay_t[tile] > 0
        cells = view.unshifted[tile]
        samples = sample_sums(cells, fit, view.params[tile], self._earlier, trains_t, linked_t, view.regression)
        priors = prior_sums(fit, trains_t)
        is_first = tile.start == 0
        self.samples = samples if is_first else self.samples + samples
        self.priors = priors if is_first else self.priors + priors


def _response_sums(view: BlockView, evidence: Evidence, copies: NonNeutralCopies) -> ResponseSums:
    """Return what a block's rare autosomal events say about the assay's response."""
    cells = evidence.cells(copies.target, copies.sample).apply(to_host)
    copies = copies.apply(to_host)
    is_counted_t = (view.properties.region_t >= FIRST_AUTOSOME) & ~view.state.common.inside_t
    counted = np.flatnonzero(is_counted_t[copies.target])
    return ResponseSums.of(cells[counted], copies.sample[counted], copies.copies[counted], len(view.shared.tail_s))


def _scores(evidence: Evidence, decoded: Decoded, shared: SharedParams) -> Scores:
    """Return the scores of a block's training samples, or of all its samples if none in the cohort trains."""
    trains_s = shared.samples.trains_s
    scored_s = trains_s if trains_s.any() else np.ones_like(trains_s)
    cells_s = to_host((evidence.counts_ts >= 0).sum(axis=0, dtype=np.int32))
    return Scores(
        log_likelihood=float(decoded.log_likelihood_s @ scored_s),
        cells=int(cells_s @ scored_s.astype(np.int64)),
        draws_c=decoded.draws_cs @ scored_s,
    )


def transfer_block(block: Block, properties: TargetProperties, state: BlockState, *, shared: SharedParams) -> Array:
    """Return the HMM's transfer matrix across a block in the coming sweep. That needs a fit only near its ends."""

    def likelihoods_of(targets: slice) -> Array:
        piece = block[np.arange(targets.start, targets.stop)].load()
        view = BlockView(piece, properties[targets], state.part(targets), shared)
        _, evidence = view.fit_all()
        view.with_mosaics(evidence.expected_ts)
        return evidence.likelihoods(shared.tail_s)

    return transfer_matrix(likelihoods_of, block_chain(properties, state.common, shared))


def project_block(block: Block, properties: TargetProperties, *, shared: SharedParams) -> BlockSweep:
    """Start a block's targets from the samples' factors, and update them roughly, without the HMM."""
    held = block.load()
    view = RoughView(held, properties, start_from_samples(held, properties, shared=shared), shared)
    params, evidence = view.fit_all()
    windows = view.window_sums(evidence, properties.window_t)
    view.with_mosaics(evidence.expected_ts)
    state = BlockState(
        params=params,
        copies=NonNeutralCopies.of(outlier_copies(evidence, view.ploidy_ts), view.ploidy_ts),
        common=view.state.common,
        suspect_t=suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors),
    )
    return BlockSweep(state=state, windows=windows, sums=None)


def block_windows(block: Block, properties: TargetProperties, state: BlockState, *, shared: SharedParams) -> WindowSums:
    """Return a block's copy ratios, summed by window."""
    view = BlockView(block.load(), properties, state, shared)
    _, evidence = view.fit_all()
    return view.window_sums(evidence, properties.window_t)


def trial_gain(
    block: Block,
    properties: TargetProperties,
    old: BlockState,
    new: BlockState,
    *,
    shared: SharedParams,
    step_su: np.ndarray,
) -> np.ndarray:
    """Return what a trial step of each sample gains in a block, for the line search.

    The objective is the one behind a sweep's sample sums: its new targets, and the copy numbers that it began with.
    """
    view = BlockView(block.load(), properties, replace(old, params=new.params), shared)
    gains = (
        sample_gain(view.unshifted[tile], view.params[tile], view.trains_t[tile], shared.samples, step_su)
        for tile in tiles(view.ploidy_ts)
    )
    return reduce(add, gains)
