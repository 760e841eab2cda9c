"""Why a part of a gene could not be judged, as report.json names it and in the words of a patient's page."""

import numpy as np

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.data.no_calls import DESCRIPTIONS, Reason

NO_DOUBT = ""
NOT_COVERED = Reason.NO_TARGET.word
FAILED_SAMPLE = "failed_sample"
CONTAMINATED = "contaminated"
FILTERED_CALL = "filtered_call"
LOW_POWER = "low_power"
ANEUPLOIDY = "aneuploidy"
OVERLAPPING_CALL = "overlapping_call"
MASKED = "masked_target"

DOUBTS = {
    FAILED_SAMPLE: "The sample failed.",
    CONTAMINATED: "The sample is contaminated.",
    ANEUPLOIDY: "The sample has an unusual number of copies of this chromosome.",
    OVERLAPPING_CALL: "A PASS call reaches over these bases, though it was found on other targets.",
    **{reason.word: description for reason, description in DESCRIPTIONS.items() if reason != Reason.NO_TARGET},
    FILTERED_CALL: "There are signs of a CNV here, but they gave no PASS call.",
    LOW_POWER: "The reads here are too few, too noisy or too poorly mapped to rule out a deletion.",
    MASKED: "No sample could be called here: the target has too few reads, or changed since the model was made.",
    NOT_COVERED: DESCRIPTIONS[Reason.NO_TARGET],
}


def target_doubts(
    *,
    percent_t: np.ndarray,
    masked_t: np.ndarray,
    reason_t: np.ndarray,
    filtered_rows: np.ndarray,
    aneuploid_t: np.ndarray,
    failed: bool,
    contaminated: bool,
) -> np.ndarray:
    """Return for each target the gravest reason not to take it for normal, or NO_DOUBT."""
    doubt_t = np.full(len(percent_t), NO_DOUBT, object)
    doubt_t[percent_t < CALLABLE_PERCENT] = LOW_POWER
    doubt_t[masked_t] = MASKED
    doubt_t[filtered_rows] = FILTERED_CALL
    for reason in DESCRIPTIONS:
        doubt_t[reason_t == reason] = reason.word
    doubt_t[aneuploid_t] = ANEUPLOIDY
    if contaminated:
        doubt_t[:] = CONTAMINATED
    if failed:
        doubt_t[:] = FAILED_SAMPLE
    return doubt_t
