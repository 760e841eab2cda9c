"""The last pass over the blocks, which keeps its evidence, and the steps from its messages to segments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from covmodel.arrays import F32, Sums, spans
from covmodel.blocks.block import Block
from covmodel.blocks.device import to_host
from covmodel.blocks.pool import Future
from covmodel.blockset import BlockSet
from covmodel.calling.emissions import N_STATES, log_likelihoods
from covmodel.calling.merging import Gaps, drop_mosaic_edges, merge_segments
from covmodel.calling.ploidy import window_size
from covmodel.calling.power import deletion_power
from covmodel.calling.segments import Candidates, Segments, Stretch
from covmodel.calling.transitions import Sites
from covmodel.em.params import TargetParams
from covmodel.em.targets import Strength
from covmodel.evidence import NO_COPY, EvidenceStore
from covmodel.state import BlockState, BlockView, Facts, Shared
from covmodel.survey import Survey
from covmodel.sweep import decode_tiles, fit_targets, window_sums

CHUNKS_PER_TASK = 8


@dataclass(frozen=True)
class Called:
    segments: Segments
    params: TargetParams
    strength: Strength
    sites: Sites
    sums_r2s: np.ndarray  # weights and weighted copy ratios


@dataclass(frozen=True)
class _Found(Sums):
    stretch: Stretch
    sums_r2s: np.ndarray


def call_block(
    block: Block,
    facts: Facts,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: Shared,
    store: EvidenceStore,
    misleading: np.ndarray,
) -> tuple[_Found, tuple[TargetParams, Strength, Sites]]:
    view, rows = BlockView(block.load(), facts, state, shared), block.rows
    strengths: list[Strength] = []
    params, evidence = fit_targets(view, lambda _, fit: strengths.append(fit.strength))
    store.write(int(rows[0]), evidence)
    by_region, sums_r2s = (
        window_sums(view, evidence, facts.region_t),
        np.zeros((len(shared.ploidy_rs), 2, len(shared.tail_s)), F32),
    )
    sums_r2s[by_region.window_w] = by_region.sums_w2s
    view.with_mosaics(evidence.expected_ts)

    cells, percent_ts = [], np.empty(view.ploidy_ts.shape, np.int8)
    for tile in decode_tiles(view, evidence, view.chain()[0], forward_cs, backward_cs):
        tail_s = shared.tail_s[tile.samples]
        found = Candidates.of(rows, tile.evidence, tile.ploidy_ts, tile.chain, tile.decoded, tail_s)
        cells.append(replace(found, sample=found.sample + tile.samples.start))
        percent_ts[:, tile.samples] = to_host(deletion_power(tile.evidence, tile.ploidy_ts, tile.decoded, tail_s))
    percent_ts[np.isin(rows, misleading)] = 0
    np.copyto(percent_ts, NO_COPY, where=(shared.ploidy_rs == 0)[facts.region_t])
    store.array("power").write(int(rows[0]), percent_ts)
    stretch = Stretch.of(int(rows[0]), int(rows[-1]), Candidates.join(cells))
    return _Found(stretch, sums_r2s), (params.apply(to_host), Strength.join(strengths).apply(to_host), state.sites)


def interval_sums(sample: np.ndarray, first: np.ndarray, stop: np.ndarray, *, store: EvidenceStore) -> Gaps:
    """Of one sample over each interval."""
    gap_n, totals_jc = np.repeat(np.arange(len(first)), stop - first), np.zeros((len(first), N_STATES + 3))
    if len(gap_n):
        cells = store.cells(spans(first, stop), sample[gap_n])
        logs_cn, counted = log_likelihoods(cells, store.baseline("tail_s")[sample[gap_n]])[0], cells.counts_ts >= 0
        np.add.at(totals_jc, gap_n, np.r_[logs_cn, cells.counts_ts * counted, cells.expected_ts * counted, counted].T)
    return Gaps(totals_jc[:, :N_STATES], totals_jc[:, -3], totals_jc[:, -2], totals_jc[:, -1].astype(np.int64))


def call_blocks(
    blocks: BlockSet,
    shared: Shared,
    survey: Survey,
    store: EvidenceStore,
    misleading_t: np.ndarray,
    progress: Callable[[float], None],
) -> Called:
    pool, fitted = blocks.pool, []

    def found_in(called: Future) -> Future:
        fitted.append(pool.submit(itemgetter(1), called))
        return pool.submit(itemgetter(0), called)

    misleading = pool.share(np.flatnonzero(misleading_t))
    total = pool.merged(map(found_in, blocks.sweep(call_block, shared, store=store, misleading=misleading)))
    params, strengths, sites = zip(*pool.follow(fitted, progress), strict=True)
    found = total.result()

    def gap_sums(sample: np.ndarray, first: np.ndarray, stop: np.ndarray) -> Gaps:
        order = np.argsort(first, kind="stable")
        task = first[order] // store.array("counts").chunk_rows // CHUNKS_PER_TASK
        picks = np.split(order, np.flatnonzero(np.diff(task)) + 1)
        sums = pool.gather(
            pool.submit(interval_sums, sample[pick], first[pick], stop[pick], store=store) for pick in picks
        )
        return Gaps.join(sums)[np.argsort(order)]

    merged = merge_segments(
        found.stretch.closed(), survey.chain_t, survey.places.start_t, survey.places.end_t, gap_sums
    )
    merged = drop_mosaic_edges(merged, shared.broad[shared.broad.is_mosaic], window_size(len(survey.region_t)))
    return Called(
        merged,
        TargetParams.join(params),
        Strength.join(strengths),
        Sites.join(sites),
        found.sums_r2s.astype(np.float64),
    )
