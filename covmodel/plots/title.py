"""The title of a region's plot, which says in words what was found there."""

from typing import Any

import numpy as np
import pandas as pd

from covmodel.calls.notes import USUAL_SEXES
from covmodel.data.findings import PASS
from covmodel.data.no_calls import Reason
from covmodel.hmm.emissions import N_STATES

# What fits on a line of the title.
MAX_DESCRIBED_CALLS = 2
MAX_NAME_LETTERS = 60


def region_title(
    sample: pd.Series, place: str, calls: pd.DataFrame, is_blind_t: np.ndarray, reason_t: np.ndarray, has_copies: bool
) -> str:
    """Return a line for the sample and the place, one for the verdict, and one for any no-calls."""
    name = sample["sample"]
    if len(name) > MAX_NAME_LETTERS:
        name = name[:MAX_NAME_LETTERS] + "…"
    verdict = _verdict(sample, calls, is_blind_t) if has_copies else "No copy in this sample"
    lines = [f"{name}: {place.strip()}", verdict]
    no_call_reasons = reason_t[reason_t != Reason.NONE]
    if len(no_call_reasons):
        words = ", ".join(Reason(reason).word for reason in np.unique(no_call_reasons))
        lines.append(f"The counts cannot tell at {len(no_call_reasons):,} of these targets: {words}")
    return "\n".join(lines)


def _verdict(sample: pd.Series, calls: pd.DataFrame, is_blind_t: np.ndarray) -> str:
    if sample["failed"]:
        return f"FAILED SAMPLE ({sample['status']}): neither a call nor the lack of one can be trusted"
    passing = calls[calls["filter"] == PASS]
    if len(passing) > MAX_DESCRIBED_CALLS:
        verdict = f"{len(passing):,} PASS calls"
    elif len(passing):
        verdict = "; ".join(_describe(call) for call in passing.itertuples())
    elif is_blind_t.any():
        verdict = f"No PASS call, but {is_blind_t.sum():,} of these targets are blind spots"
    else:
        verdict = "No PASS call"
    if sample["sex"] not in USUAL_SEXES:
        verdict += f" (the sample is {sample['sex']}, and is called against that)"
    if sample["status"] != PASS:
        verdict += f" (sample flagged: {sample['status']})"
    return verdict


def _describe(call: Any) -> str:
    copies = f"≥{call.cn}" if call.cn == N_STATES - 1 else call.cn
    text = f"{call.type} at {call.start:,}-{call.end:,}, {call.ploidy} → {copies} copies"
    if call.fraction < 1:
        text += f" in {call.fraction:.0%} of cells"
    return f"{text}, quality {call.quality:,.0f}"
