"""Brings the samples' small variants to bear on their calls."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covmodel.alleles.sites import TargetMap
from covmodel.alleles.support import Support, weigh_calls
from covmodel.calls.events import Events
from covmodel.core.arrays import Columns
from covmodel.data.allele_store import AlleleStore, by_group, sample_groups
from covmodel.data.evidence import ALLELES_NAME, EvidenceStore
from covmodel.fit.finished import FinishedFit
from covmodel.genome.regions import Coordinates
from covmodel.hmm.segments import PHRED, Segments
from covmodel.survey.masks import PARALOG

# By judgement: the share of true calls whose sites look like those of two copies, as where a similar gene adds reads.
# So the sites can take no more than 17 from a quality.
MISLEADING_SITES = 0.02
CONTRADICTING_LOG_ODDS = -9.0  # by judgement: about five targets in a row that are heterozygous in a deletion


@dataclass(frozen=True)
class _Calls(Columns):
    """What the workers need of some calls."""

    sample: np.ndarray
    first: np.ndarray
    stop: np.ndarray
    copies: np.ndarray
    homozygous_share: np.ndarray


def write_allele_evidence(fit: FinishedFit, targets: pd.DataFrame, evidence: EvidenceStore) -> None:
    """Give the evidence of some targets the sites that lie on them, if the run has any."""
    alleles = fit.survey.alleles
    if alleles and alleles.fits_targets:
        (evidence.path / ALLELES_NAME).mkdir()
        pool = fit.problem.pool
        groups = sample_groups(fit.problem.n_samples)
        sent = pool.share(TargetMap.of(Coordinates(targets)))
        pool.gather(pool.map(_copy_on_targets, groups, source=alleles.store, copy=evidence.alleles, targets=sent))


def with_firmer_mosaics(fit: FinishedFit, evidence: EvidenceStore, long: Segments) -> Segments:
    """Return long events with their sites in the mosaics' qualities, which are yet to decide which are calls."""
    if not fit.survey.alleles:
        return long
    log_odds = np.nan_to_num(_weigh(fit, evidence, long).log_odds) * (long.fraction < 1)
    return replace(long, quality=_moved(long.quality, log_odds))


def with_alleles(fit: FinishedFit, evidence: EvidenceStore, events: Events) -> Events:
    """Return the events with what their sites say, in their qualities too unless `with_firmer_mosaics` did that."""
    if not fit.survey.alleles:
        return events
    support = _weigh(fit, evidence, events)
    is_focal_mosaic = (events.fraction < 1) & ~np.isnan(events.start_quality)
    quality = _moved(events.quality, np.nan_to_num(support.log_odds) * ~is_focal_mosaic)
    return replace(
        events,
        quality=quality,
        cn_quality=np.minimum(events.cn_quality, quality),
        allele_support=PHRED * _bounded(support.log_odds),
        het_sites=support.hets,
        is_contradicted=support.log_odds < CONTRADICTING_LOG_ODDS,
    )


def _bounded(log_odds: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.logaddexp(np.log1p(-MISLEADING_SITES) + log_odds, np.log(MISLEADING_SITES))


def _moved(quality: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return qualities after more evidence. The odds of a CNV are the inverse of the chance of none, less 1."""
    with np.errstate(divide="ignore"):
        log_before = quality / PHRED + np.log(-np.expm1(-quality.clip(0) / PHRED))
    return np.where(log_odds == 0, quality, PHRED * np.logaddexp(0, log_before + _bounded(log_odds)))


def _weigh(fit: FinishedFit, evidence: EvidenceStore, calls: Events | Segments) -> Support:
    """Have the workers weigh the calls that sites can speak on. The others get NaN."""
    alleles = fit.survey.alleles
    assert alleles is not None
    # A mosaic's fraction is measured, and a whole call's copies are its copy number.
    copies = calls.ploidy + (calls.cn - calls.ploidy) * calls.fraction
    is_paralog = fit.survey.status_t[calls.first] == PARALOG
    weighed = np.flatnonzero(
        alleles.speaks_on_calls_s[calls.sample] & (calls.ploidy == 2) & (copies >= 1) & ~is_paralog
    )
    asked = _Calls(
        sample=calls.sample,
        first=calls.first,
        stop=calls.stop,
        copies=copies,
        homozygous_share=alleles.samples.homozygous_share_s[calls.sample],
    )
    groups = [weighed[own] for own in by_group(calls.sample[weighed])]
    pool = fit.problem.pool
    support = Support(log_odds=np.full(len(copies), np.nan), hets=np.full(len(copies), np.nan))
    answers = pool.gather(pool.map(_weigh_group, [asked[own] for own in groups], store=evidence.alleles))
    for own, answer in zip(groups, answers, strict=True):
        support.log_odds[own] = answer.log_odds
        support.hets[own] = answer.hets
    return support


def _weigh_group(calls: _Calls, *, store: AlleleStore) -> Support:
    """Weigh some calls that are sorted by sample."""
    parts = []
    for sample in np.unique(calls.sample).tolist():
        own = calls[calls.sample == sample]
        parts.append(weigh_calls(store.read(sample), own.homozygous_share[0], own.first, own.stop, own.copies))
    return Support.join(parts)


def _copy_on_targets(group: range, *, source: AlleleStore, copy: AlleleStore, targets: TargetMap) -> None:
    copy.write(group, [targets.on_targets(source.read(sample)) for sample in group])
