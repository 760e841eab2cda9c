"""Gathers the places where a sample cannot be called, from all the stages that can find one."""

from covmodel.calls.decoding import Decoding
from covmodel.data.no_calls import NoCalls
from covmodel.fit.finished import FinishedFit


def list_no_calls(fit: FinishedFit, decoding: Decoding) -> NoCalls:
    """Return all of a cohort's no-calls."""
    doubtful_sites = NoCalls.of_targets(decoding.targets.common.doubt_t, fit.survey.places.contig_t)
    return NoCalls.join([doubtful_sites, fit.survey.no_calls, fit.shared.no_calls, decoding.no_calls])
