"""The last pass over the blocks, which keeps its evidence, and the steps from its messages to segments."""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.arrays import F32
from covmodel.blocks.block import Block
from covmodel.blocks.device import to_host
from covmodel.blockset import BlockSet
from covmodel.calling.emissions import likelihoods
from covmodel.calling.hmm import decode
from covmodel.calling.merging import Gaps, drop_mosaic_edges, merge_segments
from covmodel.calling.ploidy import WindowSums, assign_windows, window_size
from covmodel.calling.power import deletion_power
from covmodel.calling.segments import Candidates, Segments, find_segments
from covmodel.calling.transitions import Sites
from covmodel.em.params import TargetParams
from covmodel.evidence import NO_COPY, EvidenceStore
from covmodel.genotypes import batches
from covmodel.state import BlockState, BlockView, Facts, Shared
from covmodel.survey import Survey
from covmodel.sweep import fit_targets, window_sums

SEGMENT_TASK_CELLS = 50_000


@dataclass(frozen=True)
class Called:
    segments: Segments
    params: TargetParams
    sites: Sites
    sums_r2s: np.ndarray  # weights and weighted copy ratios


def _call_block(
    block: Block,
    facts: Facts,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: Shared,
    store: EvidenceStore,
    misleading_t: np.ndarray,
) -> tuple[Candidates, TargetParams, Sites, WindowSums]:
    view = BlockView(block, facts, state, shared)
    params, plain = fit_targets(view)
    evidence, chain = replace(plain, expected_ts=view.with_mosaics(plain.expected_ts.copy())), view.chain()[0]
    decoded = decode(likelihoods(evidence, shared.tail_s)[0], chain, forward_cs, backward_cs)
    cells = Candidates.of(block.rows, evidence, view.ploidy_ts, chain, decoded, shared.tail_s)
    power_ts = to_host(deletion_power(evidence, view.ploidy_ts, decoded, shared.tail_s))
    percent_ts = (power_ts * F32(100) + F32(0.5)).astype(np.int32)
    percent_ts[misleading_t[block.rows]] = 0
    percent_ts[(shared.ploidy_rs == 0)[facts.region_t]] = NO_COPY
    store.write(int(block.rows[0]), plain.apply(to_host), percent_ts)
    return cells, params, state.sites, window_sums(view, plain)


def _gap_sums(sample: np.ndarray, first: np.ndarray, stop: np.ndarray, *, store: EvidenceStore) -> Gaps:
    sums, each = store.sums(first, stop), np.arange(len(sample))
    counts = sums.count_js[each, sample], sums.expected_js[each, sample], sums.targets_js[each, sample].astype(np.int64)
    return Gaps(sums.likelihood_jcs[each, :, sample], *counts)


def call_blocks(
    blocks: BlockSet, shared: Shared, survey: Survey, store: EvidenceStore, misleading_t: np.ndarray
) -> Called:
    pool = blocks.pool
    parts = pool.gather(blocks.sweep(_call_block, shared, store=store, misleading_t=pool.share(misleading_t)))
    cells, params, sites, windows = zip(*parts, strict=True)
    joined = Candidates.join(cells)
    n_samples = len(shared.tail_s)
    groups = np.array_split(np.arange(n_samples), min(n_samples, 1 + len(joined.row) // SEGMENT_TASK_CELLS))
    by_samples = (joined[(joined.sample >= group[0]) & (joined.sample <= group[-1])] for group in groups)
    segments = Segments.join(pool.gather(pool.map(find_segments, by_samples)))

    def gap_sums(sample: np.ndarray, first: np.ndarray, stop: np.ndarray) -> Gaps:
        order = np.argsort(first, kind="stable")
        picks = [order[batch] for batch in batches(len(order), n_samples)]
        sums = pool.gather(pool.submit(_gap_sums, sample[pick], first[pick], stop[pick], store=store) for pick in picks)
        return Gaps.join(sums)[np.argsort(order)]

    merged = merge_segments(segments, survey.chain_t, survey.places.start_t, survey.places.end_t, gap_sums)
    merged = drop_mosaic_edges(merged, shared.broad[shared.broad.is_mosaic], window_size(len(survey.region_t)))
    sums = WindowSums.merge(list(windows))
    sums_r2s = np.zeros((len(shared.ploidy_rs), 2, n_samples))
    np.add.at(sums_r2s, survey.region_t[np.searchsorted(assign_windows(survey.region_t), sums.window_w)], sums.sums_w2s)
    return Called(merged, TargetParams.join(params), Sites.join(sites), sums_r2s)
