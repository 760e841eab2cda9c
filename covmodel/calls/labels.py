"""Finds the places where calls follow a technical label, and makes them no-calls in the samples that have it.

Only the places of calls that could pass are tested. A *place* is such a call's targets, or a piece of a long call's.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from covmodel.calls.events import Events
from covmodel.calls.label_shifts import chance_of_shared_shift, explains, shared_shift, witnesses
from covmodel.core.arrays import Columns, changes, spans, stretches
from covmodel.core.stats import row_quantile
from covmodel.data.evidence import EvidenceStore
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.fit.finished import FinishedFit
from covmodel.hmm.power import PASS_QUALITY

NO_VALUE = -1
# By judgement: at most this share of the places of real CNVs is taken for a label's effect, over all labels.
FALSE_ALARM_RATE = 0.01
PIECE_TARGETS = 32  # by judgement: a longer call is tested in pieces, which bounds a task's memory
MAX_STAND_INS = 100  # by judgement: a model's normal noise says little about rarer depths than one in so many


@dataclass(frozen=True)
class _Pieces(Columns):
    """The calls, cut to places."""

    sample: np.ndarray
    first: np.ndarray
    stop: np.ndarray
    sign: np.ndarray  # -1 for a loss, and 1 for a gain


@dataclass(frozen=True)
class _Cohort:
    """What every task needs."""

    store: EvidenceStore
    region_t: np.ndarray
    ploidy_rs: np.ndarray  # without aneuploidies
    value_ns: np.ndarray  # for each label, a number for each sample's value, or NO_VALUE
    is_witness_s: np.ndarray
    # A batch may have one value of a label throughout. The saved model's samples are then the rest of the cohort, and
    # these quantiles of normal noise stand in for them. They cannot where the model has a common CNV.
    stand_in_n: np.ndarray
    has_stand_ins_t: np.ndarray


def find_label_effects(
    fit: FinishedFit, events: Events, samples: pd.DataFrame, store: EvidenceStore
) -> dict[str, NoCalls]:
    """Return the no-calls that each of the cohort's labels causes. `samples` tells which failed or are duplicates."""
    labels = fit.problem.cohort.labels
    pool = fit.problem.pool
    cohort = pool.share(_describe_cohort(fit, samples, store))
    pieces = _cut_into_pieces(events[events.quality >= PASS_QUALITY])
    lows, highs = stretches(changes(pieces.first // store.array("counts").chunk_rows))
    tasks = [pool.submit(_test_places, cohort, pieces[low:high]) for low, high in zip(lows, highs, strict=True)]
    parts = pool.gather(tasks)
    return {word: NoCalls.join([NoCalls.none(), *(part[n] for part in parts)]) for n, word in enumerate(labels.columns)}


def _describe_cohort(fit: FinishedFit, samples: pd.DataFrame, store: EvidenceStore) -> _Cohort:
    labels = fit.problem.cohort.labels
    against = fit.problem.against
    n_stand_ins = min(against.model.training.n_samples, MAX_STAND_INS) if against else 0
    return _Cohort(
        store=store,
        region_t=fit.survey.region_t,
        ploidy_rs=fit.shared.normal_ploidy_rs,
        value_ns=np.array([pd.factorize(values.mask(values == ""))[0] for _, values in labels.items()]),
        is_witness_s=(~samples["failed"] & (samples["same_as"] == "")).to_numpy(),
        stand_in_n=np.array([NormalDist().inv_cdf((rank + 0.5) / n_stand_ins) for rank in range(n_stand_ins)]),
        has_stand_ins_t=~against.model.common.inside_t if against else np.zeros(len(fit.survey.region_t), bool),
    )


def _cut_into_pieces(events: Events) -> _Pieces:
    """Return the events sorted by place. Long ones are cut at the same rows in all samples, and so share places."""
    is_long = events.stop - events.first > PIECE_TARGETS
    low = events.first // PIECE_TARGETS
    high = np.where(is_long, (events.stop - 1) // PIECE_TARGETS, low) + 1
    event = np.repeat(np.arange(len(low)), high - low)
    cut = spans(low, high) * PIECE_TARGETS
    pieces = _Pieces(
        sample=events.sample[event],
        first=np.maximum(events.first[event], cut),
        stop=np.where(is_long[event], np.minimum(events.stop[event], cut + PIECE_TARGETS), events.stop[event]),
        sign=np.where(events.is_loss[event], -1, 1),
    )
    return pieces[np.lexsort((pieces.sign, pieces.stop, pieces.first))]


# The rest runs on the workers.


def _test_places(cohort: _Cohort, pieces: _Pieces) -> list[NoCalls]:
    """Return each label's no-calls at some neighbouring places."""
    rows = np.unique(spans(pieces.first, pieces.stop))
    log_ratio_ts, noise_t = _read_log_ratios(cohort, rows)
    found: list[list[NoCalls]] = [[NoCalls.none()] for _ in cohort.value_ns]
    for low, high in zip(*stretches(changes(pieces.first, pieces.stop, pieces.sign)), strict=True):
        first = pieces.first[low]
        stop = pieces.stop[low]
        place = slice(*np.searchsorted(rows, [first, stop]))
        # By the median, one target's dropout does not explain a longer deletion.
        log_ratio_st = log_ratio_ts[place].T
        shift_s = np.where(np.isnan(log_ratio_st).all(axis=1), np.nan, pieces.sign[low] * row_quantile(log_ratio_st))
        stand_in_n = cohort.stand_in_n * np.median(noise_t[place]) if cohort.has_stand_ins_t[first:stop].all() else []
        for own, value_s in zip(found, cohort.value_ns, strict=True):
            concerned = _samples_concerned(cohort, value_s, shift_s, pieces.sample[low:high], np.asarray(stand_in_n))
            if concerned:
                extent = {"first": np.full(len(concerned), first), "stop": np.full(len(concerned), stop)}
                own.append(NoCalls.of(Reason.FOLLOWS_LABEL, sample=np.array(concerned), **extent))
    return [NoCalls.join(own) for own in found]


def _read_log_ratios(cohort: _Cohort, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' log copy ratios, which are NaN where masked, and each row's typical standard deviation."""
    evidence = cohort.store.read(rows)
    expected_ts = evidence.expected_ts * cohort.ploidy_rs[cohort.region_t[rows]] / 2
    is_known_ts = (evidence.counts_ts >= 0) & (expected_ts > 0)
    # Half a read gives a count of 0 a log.
    log_ratio_ts = np.log((evidence.counts_ts.clip(0) + 0.5) / (expected_ts + 0.5))
    variance_ts = np.where(is_known_ts, evidence.dispersion_ts + 1 / (expected_ts + 0.5), np.nan)
    return np.where(is_known_ts, log_ratio_ts, np.nan), np.sqrt(row_quantile(variance_ts))


def _samples_concerned(
    cohort: _Cohort, value_s: np.ndarray, shift_s: np.ndarray, callers: np.ndarray, stand_in_n: np.ndarray
) -> list[int]:
    """Return the samples whose depth at a place follows their value of one label."""
    is_counted_s = cohort.is_witness_s & ~np.isnan(shift_s)
    callers = callers[(value_s[callers] != NO_VALUE) & (shift_s[callers] > 0)]
    tested_values = np.unique(value_s[callers])
    concerned = []
    for value in tested_values:
        is_member_s = value_s == value
        own_callers = callers[is_member_s[callers]]
        call_shift = shift_s[own_callers].min()
        witness_m = witnesses(shift_s[is_member_s & is_counted_s], call_shift)
        shift = shared_shift(witness_m)
        if not explains(shift, call_shift):
            continue
        chance = chance_of_shared_shift(witness_m, np.r_[shift_s[~is_member_s & is_counted_s], stand_in_n])
        if chance * len(cohort.value_ns) * len(tested_values) <= FALSE_ALARM_RATE:
            # A call far beyond the label's effect stands.
            is_member_s[own_callers] = explains(shift, shift_s[own_callers])
            concerned += np.flatnonzero(is_member_s).tolist()
    return concerned
