"""Where a sample of unknown sex cannot be called, and which of its calls on X hold for either sex."""

import numpy as np

from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.finished import FinishedFit
from covmodel.genome import regions
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.segments import Segments
from covmodel.survey.sex import AMBIGUOUS_SHARE

# By judgement: between a call's depth and its copy number. A man's weak duplication lies further from three copies.
MAX_COPIES_OFF = 0.3


def survey_no_calls(fit: FinishedFit, segments: Segments) -> NoCalls:
    """Return the survey's no-calls, without the calls at half, or one and a half times, the depth of the rest of X.

    Only two Xs give those depths. So these calls do not depend on knowing the sex, as the others there do.
    """
    no_calls = fit.survey.no_calls
    unknown = no_calls[no_calls.reason == Reason.UNKNOWN_SEX]
    spared = _calls_of_two_xs(fit, segments)
    # Each call lies inside one no-call of its sample. It ends that one, and another begins after it.
    sample = np.r_[unknown.sample, spared.sample]
    first = np.r_[unknown.first, spared.stop]
    stop = np.r_[unknown.stop, spared.first]
    first = first[np.lexsort((first, sample))]
    stop = stop[np.lexsort((stop, sample))]
    left = NoCalls.of(Reason.UNKNOWN_SEX, sample=np.sort(sample), first=first, stop=stop)
    return no_calls.replacing(Reason.UNKNOWN_SEX, left[first < stop])


def _calls_of_two_xs(fit: FinishedFit, segments: Segments) -> Segments:
    """Return the confident calls of one or three copies on X, in samples of unknown sex whose X is mostly normal."""
    survey = fit.survey
    is_x_t = survey.region_t == regions.X
    on_x = segments[is_x_t[segments.first] & (segments.quality >= PASS_QUALITY)]
    called_s = np.bincount(on_x.sample, on_x.targets, fit.problem.n_samples)
    is_mostly_normal_s = called_s < AMBIGUOUS_SHARE * (is_x_t & fit.problem.usable_t).sum()
    is_chosen_s = survey.sex.unknown_s & is_mostly_normal_s & (survey.sex.x_ploidy_s == 2)
    is_whole = np.abs(2 * on_x.count / on_x.expected - on_x.cn) <= MAX_COPIES_OFF
    return on_x[is_chosen_s[on_x.sample] & (on_x.ploidy == 2) & np.isin(on_x.cn, (1, 3)) & is_whole]
