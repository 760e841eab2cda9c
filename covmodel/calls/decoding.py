"""The last pass over the blocks. It writes the evidence, and turns the HMM's messages into segments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covmodel.blocks.block import Block
from covmodel.calls.blind_spots import write_power
from covmodel.calls.merging import with_long_events
from covmodel.core.arrays import F32, Columns, Sums, changes
from covmodel.core.device import to_host
from covmodel.data.evidence import NO_COPY, EvidenceStore
from covmodel.data.no_calls import NoCalls
from covmodel.data.waves import write_waves
from covmodel.em.params import TargetParams
from covmodel.em.targets import TargetInformation
from covmodel.fit.block_state import BlockState, SharedParams, TargetProperties
from covmodel.fit.block_view import BlockView, block_chain
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.candidates import Candidates
from covmodel.hmm.emissions import Evidence
from covmodel.hmm.forward_backward import decode
from covmodel.hmm.power import deletion_power
from covmodel.hmm.scan import PartialScan, Scanned
from covmodel.hmm.segments import PartialSegments, Segments
from covmodel.hmm.transitions import CommonCnvs
from covmodel.hmm.windows import assign_windows

# A region is summed in windows of this many targets, which a GPU takes side by side. It is tuned for speed.
SUMMED_TARGETS = 256


@dataclass(frozen=True)
class FinalTargets(Columns):
    """The targets' parameters after the last pass."""

    params: TargetParams
    information: TargetInformation
    common: CommonCnvs
    leak_t: np.ndarray


@dataclass(frozen=True)
class Decoding:
    """What the last pass gives, besides the evidence that it writes."""

    segments: Segments
    targets: FinalTargets
    sums_r2s: np.ndarray  # for each region and sample: the weights, and the weighted copy ratios
    no_calls: NoCalls


@dataclass(frozen=True)
class _Found(Sums):
    """What neighbouring blocks' results add up to."""

    segments: PartialSegments
    scan: PartialScan
    sums_r2s: np.ndarray
    targets: tuple[FinalTargets, ...]  # of each block


def decode_cohort(
    fit: FinishedFit, store: EvidenceStore, misleading_t: np.ndarray, progress: Callable[[float], None]
) -> Decoding:
    """Decode every block, and find the long events. A misleading target is given no power."""
    pool = fit.problem.pool
    blocks = fit.problem.all_blocks
    decoded = blocks.map_with_messages(
        decode_block, fit.block_states, fit.shared, store=store, misleading=pool.share(np.flatnonzero(misleading_t))
    )
    found = pool.follow_sum(decoded, len(blocks.blocks), progress)
    targets = FinalTargets.join(found.targets)
    store.write_leaks(targets.leak_t)
    write_waves(store, fit.shared.waves)

    segments, no_calls = with_long_events(found.segments.closed(), found.scan.closed(), fit, store, targets.common)
    return Decoding(segments=segments, targets=targets, no_calls=no_calls, sums_r2s=found.sums_r2s.astype(np.float64))


def decode_block(
    block: Block,
    properties: TargetProperties,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: SharedParams,
    store: EvidenceStore,
    misleading: np.ndarray,
) -> _Found:
    """Update a block's targets once more, write its evidence and power, and find its segments."""
    view = BlockView(block.load(), properties, state, shared)
    rows = block.rows
    information: list[TargetInformation] = []
    params, evidence = view.fit_all(lambda _, fit: information.append(fit.information))
    store.write(int(rows[0]), evidence)

    sums_r2s = _sums_by_region(view, evidence)
    view.with_mosaics(evidence.expected_ts)

    chain = block_chain(properties, state.common, shared)
    decoded = decode(evidence, chain, shared.tail_s, forward_cs, backward_cs)
    percent_ts = to_host(deletion_power(evidence, view.ploidy_ts, decoded.loss_odds_ts, shared.tail_s))
    percent_ts[np.isin(rows, misleading)] = 0
    np.copyto(percent_ts, NO_COPY, where=(shared.ploidy_rs == 0)[properties.region_t])
    write_power(store, int(rows[0]), percent_ts)

    candidates = Candidates.of(rows, evidence, chain, decoded.cells, shared.tail_s)
    segments = PartialSegments.of(int(rows[0]), int(rows[-1]), candidates)
    scanned = Scanned(rows=rows, evidence=evidence, ploidy_ts=view.ploidy_ts, copies_ts=decoded.copies_ts)
    targets = FinalTargets(
        params=params.apply(to_host),
        information=TargetInformation.join(information).apply(to_host),
        common=state.common,
        leak_t=to_host(view.leak_t),
    )
    return _Found(segments=segments, scan=PartialScan.of(scanned, shared.waves), sums_r2s=sums_r2s, targets=(targets,))


def _sums_by_region(view: BlockView, evidence: Evidence) -> np.ndarray:
    """Return a block's part of `Decoding.sums_r2s`."""
    region_t = view.properties.region_t
    window_t = assign_windows(region_t, SUMMED_TARGETS)
    sums_w2s = view.window_sums(evidence, window_t).sums_w2s
    region_w = region_t[changes(window_t)]
    sums_r2s = np.zeros((len(view.shared.ploidy_rs), *sums_w2s.shape[1:]), F32)
    for region in np.unique(region_w):
        sums_r2s[region] = sums_w2s[region_w == region].sum(axis=0)
    return sums_r2s
