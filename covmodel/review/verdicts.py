"""Brings reviewers' verdicts to the calls that they were given on, and to other calls at the same sites."""

import hashlib

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.inputs.reviews import CALL_FIELDS, VERDICTS
from covmodel.review.known_cnvs import same_cnvs

OWN_COLUMNS = {"verdict": "verdict", "note": "verdict_note", "reviewer": "reviewer"}  # of a review, and of the calls


def run_name(findings: Findings) -> str:
    """Return what tells these samples from those of another run. Names alone would not, as labs reuse such as S1."""
    samples = findings.samples
    described = [f"{name}\t{depth:.1f}" for name, depth in zip(samples["sample"], samples["depth"], strict=True)]
    return hashlib.sha256("\n".join(described).encode()).hexdigest()[:16]


def verdict_columns(findings: Findings, verdicts: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each call's own latest verdict, and a count of the verdicts on other calls of the same CNV."""
    latest = verdicts.sort_values("time", kind="stable").drop_duplicates(CALL_FIELDS, keep="last")
    calls = findings.calls
    keys = calls.assign(run=run_name(findings))[CALL_FIELDS]
    own = keys.merge(latest, how="left", on=CALL_FIELDS).set_index(calls.index)
    columns = {column: own[field].fillna("").astype(str) for field, column in OWN_COLUMNS.items()}

    given = latest[latest["verdict"] != ""]
    call_n, given_n = same_cnvs(findings, given)
    is_other_n = (keys.iloc[call_n].to_numpy() != given[CALL_FIELDS].iloc[given_n].to_numpy()).any(axis=1)
    kind_n = pd.Index(VERDICTS).get_indexer(pd.Index(given["verdict"]))[given_n]
    count_i3 = np.zeros((len(calls), len(VERDICTS)), np.int64)
    np.add.at(count_i3, (call_n, kind_n), is_other_n)
    texts = np.full(len(calls), "", object)
    for i in np.flatnonzero(count_i3.any(axis=1)):
        counted = zip(count_i3[i], VERDICTS, strict=True)
        texts[i] = ", ".join(f"{count} {verdict.replace('_', ' ')}" for count, verdict in counted if count)
    return columns | {"earlier_verdicts": pd.Series(texts, calls.index, str)}
