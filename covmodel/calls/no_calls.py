"""Gathers the places where a sample cannot be called, from all the stages that can find one."""

import numpy as np

from covmodel.calls.decoding import Decoding
from covmodel.calls.unknown_sex import survey_no_calls
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.finished import FinishedFit
from covmodel.survey.subject import spread_rows


def list_no_calls(fit: FinishedFit, decoding: Decoding) -> NoCalls:
    """Return all of a cohort's no-calls."""
    doubtful_sites = NoCalls.of_targets(decoding.targets.common.doubt_t, fit.survey.places.contig_t)
    barely_counted = _barely_counted(fit, decoding)
    by_survey = survey_no_calls(fit, decoding.segments)
    return NoCalls.join([doubtful_sites, barely_counted, by_survey, fit.shared.no_calls, decoding.no_calls])


def _barely_counted(fit: FinishedFit, decoding: Decoding) -> NoCalls:
    """Return no-calls for the samples that lack most counts, and have most of the others on one chromosome.

    A CNV of those few targets would pass for the sample's depth.
    """
    weight_rs = decoding.sums_r2s[:, 0]
    is_barely_counted_s = 2 * weight_rs.max(axis=0) > weight_rs.sum(axis=0)
    if is_barely_counted_s.any():
        counts_ts = fit.problem.cohort.store.read(spread_rows(fit.problem.usable_t))
        is_barely_counted_s &= (counts_ts < 0).mean(axis=0) > 0.5
    samples = np.flatnonzero(is_barely_counted_s)
    stop = np.full(len(samples), len(fit.problem.usable_t))
    return NoCalls.of(Reason.UNCLEAR_DEPTH, sample=samples, first=np.zeros(len(samples)), stop=stop)
