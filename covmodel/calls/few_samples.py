"""Where a few samples show that one of them differs, but not whether it or all the others have the event."""

from dataclasses import replace

import numpy as np

from covmodel.calls.decoding import Decoding
from covmodel.calls.events import Events, list_events
from covmodel.core.arrays import spans
from covmodel.data.no_calls import Reason
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.power import PASS_QUALITY

# By judgement: two samples share the chance of one event, so a difference that is sure can give two weak calls.
MIN_PAIR_QUALITY = 1.0
# By judgement: a cohort this small is often one family, in which all but one member may have the same CNV.
MAX_FAMILY_SAMPLES = 5
MAX_INHERITED_BASES = 5_000_000  # by judgement: longer events seldom run in a family
# Derived: if all others have lost a copy, a normal sample has the ratio 2, and if they have gained one, 2/3. These are
# halfway, in logs, from those ratios to the nearest that the sample's own loss or gain of a copy, or neither, gives.
ABOVE_LOSSES = np.sqrt(2 * 1.5)
BELOW_GAINS = (np.sqrt(2 / 3 * 0.5), np.sqrt(2 / 3))


def with_unclear_baselines(fit: FinishedFit, decoding: Decoding) -> Decoding:
    """Mark the baseline as unclear at each event that may as well be the opposite event of all other samples.

    The fit has had to take one side for normal. Its model keeps the doubt, since later samples are called against
    that guess.
    """
    if fit.problem.against:
        return decoding

    trains_s = fit.shared.samples.trains_s > 0
    ploidy_rs = fit.shared.normal_ploidy_rs * trains_s
    n_others_r = (ploidy_rs > 0).sum(axis=1) - 1
    has_few_t = (n_others_r < MAX_FAMILY_SAMPLES)[fit.survey.region_t]
    events = list_events(decoding.segments[has_few_t[decoding.segments.first]], fit)
    events = events[trains_s[events.sample]]
    region_n = fit.survey.region_t[events.first]
    n_others_n = n_others_r[region_n]
    n_diploid_others_n = (ploidy_rs == 2).sum(axis=1)[region_n] - (ploidy_rs[region_n, events.sample] == 2)

    is_of_pair_n = (n_others_n == 1) & (events.quality >= MIN_PAIR_QUALITY)
    # A man's X cannot lose a copy unseen, and his gain doubles its depth, so he settles the baseline.
    may_be_family_n = (n_others_n < MAX_FAMILY_SAMPLES) & (n_diploid_others_n == n_others_n)
    unclear = events[is_of_pair_n | (may_be_family_n & _mirrors_an_inherited_cnv(events, fit))]

    doubt_t = decoding.targets.common.doubt_t.copy()
    rows = spans(unclear.first, unclear.stop)
    doubt_t[rows[doubt_t[rows] == Reason.NONE]] = Reason.UNCLEAR_BASELINE
    common = replace(decoding.targets.common, doubt_t=doubt_t)
    return replace(decoding, targets=replace(decoding.targets, common=common))


def _mirrors_an_inherited_cnv(events: Events, fit: FinishedFit) -> np.ndarray:
    """Tell which calls have the depth that a normal sample has beside carriers of one loss or one gain."""
    places = fit.survey.places
    bases_n = places.end_t[events.stop - 1] - places.start_t[events.first]
    lowest, highest = BELOW_GAINS
    is_mirrored_n = (events.ratio > ABOVE_LOSSES) | ((events.ratio > lowest) & (events.ratio < highest))
    return is_mirrored_n & (bases_n < MAX_INHERITED_BASES) & (events.quality >= PASS_QUALITY)
