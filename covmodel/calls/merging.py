"""Makes one list of the HMM's segments and the long events, so that one event is one call.

A *piece* is a segment as the HMM found it. The HMM has the last word on short events. A long event takes the place of
the pieces that it was cut into.
"""

from dataclasses import replace

import numpy as np

from covmodel.blocks.courier import Courier
from covmodel.calls.allele_support import with_firmer_mosaics
from covmodel.calls.judging import Judged, judge_events
from covmodel.calls.long_events import Baseline, LongEvents, find_long_events
from covmodel.core.arrays import changes, spans, stretches
from covmodel.data.evidence import EvidenceStore
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.places import SAMPLE_SHIFT, Places
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.segments import PHRED, Segments
from covmodel.hmm.transitions import CommonCnvs

MARGIN_TARGETS = 32  # by judgement: enough for an event to reach beyond the part of it that drew attention
# Tuned for speed: two pieces this near each other, or nearer than they are long, may be one event.
NEAR_TARGETS = 4
# Tuned for speed: a lone piece is looked at again only if it is this long, and its ratio this far from whole copies.
MIN_ODD_TARGETS = 4
MIN_ODD_COPIES = 0.15
# In standard deviations, with the waves. By judgement: a depth that is further off is not passed over in silence.
MIN_DOUBTED_Z = 4.5
MIN_DOUBTED_TARGETS = 12  # by judgement: the depth of fewer is too unsure to overrule a PASS piece
MIN_LISTED_QUALITY = 3.0  # by judgement: as likely real as not
SAME_EXTENT_SHARE = 0.8  # by judgement: a piece with this share of an event's targets, and no others, is that event
# These bound a task's memory and are tuned for speed.
CHUNKS_PER_TASK = 8
CELLS_PER_TASK = 500_000


def with_long_events(
    pieces: Segments, hits: Places, fit: FinishedFit, store: EvidenceStore, common: CommonCnvs
) -> tuple[Segments, NoCalls]:
    """Return all segments, and the stretches whose depth fits no whole copies but that are not called as mosaics."""
    shared = fit.shared
    pieces = _taken(pieces, np.lexsort((pieces.first, pieces.sample)))
    pieces = _tempered(pieces, shared.waves.inflation(pieces.sample, pieces.targets))
    seeds = Places.join([hits, shared.shifts.places, _doubtful_pieces(pieces)])
    baseline = Baseline(
        start_t=fit.survey.places.start_t,
        end_t=fit.survey.places.end_t,
        region_t=fit.survey.region_t,
        is_common_t=common.inside_t,
        ploidy_rs=shared.ploidy_rs,
        mosaics=shared.broad[shared.broad.is_mosaic],
        tail_s=shared.tail_s,
        rates_c=shared.rates_c,
        waves=shared.waves,
    )
    pool = fit.problem.pool
    sent = Courier(pool, store.path.parent).share(baseline)
    tasks = _cut_into_tasks(_neighbourhoods(seeds, fit.survey.chain_t), store.array("counts").chunk_rows)
    results = pool.gather(pool.submit(find_long_events, own, store=store, baseline=sent) for own in tasks)
    found = [events for events in results if events is not None]
    if not found:
        return pieces, NoCalls.none()
    events = LongEvents.join(found)
    events = events[np.lexsort((events.segments.first, events.segments.sample))]
    n_learned = int(shared.samples.trains_s.sum())
    if fit.problem.against:
        n_learned += fit.problem.model.training.n_samples
    judged = judge_events(events, shared, int(fit.problem.usable_t.sum()), n_learned)
    return merge_events(pieces, replace(judged, segments=with_firmer_mosaics(fit, store, judged.segments)))


def _taken(pieces: Segments, rows: np.ndarray) -> Segments:
    """Return some of the pieces. On their columns of two axes, `take` is several times as fast as an index."""
    return pieces.apply(lambda column: column.take(rows, axis=0))


def _tempered(pieces: Segments, inflation: np.ndarray) -> Segments:
    """Return some segments with their evidence divided by an inflation. Their prior odds stay."""
    each = np.arange(len(inflation))
    log_prior_odds = pieces.prior_nc[each, pieces.cn] - pieces.prior_nc[each, pieces.ploidy]
    log_no_cnv = np.minimum(-pieces.quality / PHRED, -1e-9)
    log_odds = np.log(-np.expm1(log_no_cnv)) - log_no_cnv
    log_odds -= (log_odds - log_prior_odds).clip(0) * (1 - 1 / inflation)
    return replace(
        pieces, quality=PHRED * np.logaddexp(0, log_odds), likelihood_nc=pieces.likelihood_nc / inflation[:, None]
    )


def _doubtful_pieces(pieces: Segments) -> Places:
    """Return the places of the sorted pieces that may be part of something else, with any next piece that is near."""
    length = pieces.stop - pieces.first
    gap = np.roll(pieces.first, -1) - pieces.stop
    has_next = ~np.roll(changes(pieces.sample), -1) & (gap <= np.maximum(length + np.roll(length, -1), NEAR_TARGETS))
    is_odd = (pieces.targets >= MIN_ODD_TARGETS) & (
        np.abs(2 * pieces.count / pieces.expected - pieces.cn) > MIN_ODD_COPIES
    )
    reach = np.where(has_next, np.maximum(np.roll(pieces.stop, -1), pieces.stop), pieces.stop)
    return Places.of(pieces.sample, pieces.first, reach)[has_next | is_odd]


def _neighbourhoods(seeds: Places, chain_t: np.ndarray) -> Places:
    """Return the seeds with their margins, merged, and cut wherever no event can carry on."""
    margin = np.maximum(MARGIN_TARGETS, (seeds.stop - seeds.first) // 2)
    padded = Places.of(seeds.sample, (seeds.first - margin).clip(0), (seeds.stop + margin).clip(0, len(chain_t)))
    merged = padded.merged()
    chain_first, chain_stop = stretches(changes(chain_t))
    low = np.searchsorted(chain_first, merged.first, side="right") - 1
    high = np.searchsorted(chain_first, merged.stop)
    parts = merged[np.repeat(np.arange(len(low)), high - low)]
    chain = spans(low, high)
    return Places.of(
        parts.sample, np.maximum(parts.first, chain_first[chain]), np.minimum(parts.stop, chain_stop[chain])
    )


def _cut_into_tasks(neighbourhoods: Places, chunk_rows: int) -> list[Places]:
    """Return groups of neighbourhoods that lie in a few chunks of the evidence, and have a bounded number of cells."""
    ordered = neighbourhoods[np.argsort(neighbourhoods.first, kind="stable")]
    cells_upto = np.cumsum(ordered.stop - ordered.first)
    starts, stops = stretches(changes(ordered.first // chunk_rows // CHUNKS_PER_TASK, cells_upto // CELLS_PER_TASK))
    return [ordered[start:stop] for start, stop in zip(starts, stops, strict=True)]


def merge_events(pieces: Segments, events: Judged) -> tuple[Segments, NoCalls]:
    """Return the calls that sorted pieces and long events make together, and the no-calls of unsure mosaics."""
    events = events[~_repeats_outer(events.segments)]
    is_mosaic = events.segments.fraction < 1
    long = _tempered(events.segments, np.where(is_mosaic, 1, events.inflation))
    owner = pieces.places.owners(long.places)
    pieces = _tempered(pieces, np.append(events.inflation, 1)[owner])
    owned = np.flatnonzero(owner >= 0)
    n_events = len(long.cn)

    is_like_owner = pieces.cn[owned] == long.cn[owner[owned]]
    best_quality = np.zeros(n_events)
    np.maximum.at(best_quality, owner[owned], pieces.quality[owned] * is_like_owner)
    length = pieces.stop[owned] - pieces.first[owned]
    share = length / (long.stop - long.first)[owner[owned]]
    has_twin = np.bincount(owner[owned], is_like_owner & (share >= SAME_EXTENT_SHARE), n_events) > 0
    has_twin &= np.bincount(owner[owned], minlength=n_events) == 1
    is_within_piece = long.places.share_within(pieces.places[owner < 0]) >= 0.5

    # An event is at least as sure as any of its pieces, which may have had the prior of a common CNV.
    long = replace(long, quality=np.where(is_mosaic, long.quality, np.maximum(long.quality, best_quality)))
    is_called = np.where(is_mosaic, long.quality >= PASS_QUALITY, ~has_twin & (long.quality >= MIN_LISTED_QUALITY))
    is_called &= ~is_within_piece
    # A short event that the HMM is sure of may well have an odd depth by chance.
    is_explained = is_within_piece | ((best_quality >= PASS_QUALITY) & (long.targets < MIN_DOUBTED_TARGETS))
    is_unsure = is_mosaic & ~is_called & ~is_explained
    is_doubted = is_unsure & (events.z > MIN_DOUBTED_Z)
    is_listed = is_unsure & (long.quality >= MIN_LISTED_QUALITY)

    is_replaced = np.append(is_called | is_listed, False)[owner]
    doubted = long[is_doubted]
    no_calls = NoCalls.of(Reason.NO_WHOLE_COPIES, sample=doubted.sample, first=doubted.first, stop=doubted.stop)
    return Segments.join([_taken(pieces, np.flatnonzero(~is_replaced)), long[is_called | is_listed]]), no_calls


def _repeats_outer(long: Segments) -> np.ndarray:
    """Tell which of some sorted events lie within another that has the same copy number, and so add nothing to it."""
    end = (long.sample.astype(np.int64) << SAMPLE_SHIFT) + long.stop
    is_outer = end > np.r_[-1, np.maximum.accumulate(end)[:-1]]
    outer = np.flatnonzero(is_outer)[np.cumsum(is_outer) - 1]
    return ~is_outer & (long.cn == long.cn[outer]) & (long.fraction[outer] == 1)
