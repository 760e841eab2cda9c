"""Whether an assay has the sensitivity that a lab requires."""

import numpy as np
import pandas as pd

from covmodel.errors import InputError
from covmodel.validation.scoring import SIZE_CLASSES, wilson_interval

MET = "met"
NOT_SHOWN = "not shown"  # the events are too few to tell
NOT_MET = "not met"
NOUNS = {"DEL": "deletions", "DUP": "duplications"}


def checked_requirements(deletions: float | None, duplications: float | None, min_exons: int) -> dict[str, float]:
    """Return the sensitivity that is required for each type that has one."""
    required = {kind: share for kind, share in (("DEL", deletions), ("DUP", duplications)) if share is not None}
    if not all(0 < share < 1 for share in required.values()):
        raise InputError("A required sensitivity lies between 0 and 1, such as 0.95. No number of events can show 1.")
    if not 1 <= min_exons <= max(SIZE_CLASSES.values()):
        raise InputError(f"Events of 1 to {max(SIZE_CLASSES.values())} targets are planted, so give such a size.")
    return required


def requirement_table(
    required: dict[str, float], min_exons: int, planted: pd.DataFrame, known: pd.DataFrame | None
) -> pd.DataFrame:
    """Return requirements.tsv.

    Planted events must show the sensitivity by the lower end of their interval. Known events are few, so they need only
    not fall short of it.
    """
    rows = []
    for kind, share in required.items():
        own = planted[(planted["type"] == kind) & (planted["targets"] >= min_exons)]
        rows.append(
            (f"planted {NOUNS[kind]} of {min_exons} or more targets", share, len(own), own["found"].sum(), True)
        )
        if known is not None and len(own := known[known["type"] == kind]):
            rows.append((f"known {NOUNS[kind]}", share, len(own), own["found"].sum(), False))
    table = pd.DataFrame(rows, columns=["what", "required", "events", "found", "needs_proof"])
    share_n = table["found"] / table["events"]
    low_n, high_n = wilson_interval(share_n, table["events"])
    is_met_n = low_n.where(table["needs_proof"], share_n) >= table["required"]
    outcome_n = np.select([is_met_n, share_n < table["required"]], [MET, NOT_MET], NOT_SHOWN)
    return table.drop(columns="needs_proof").assign(
        sensitivity=share_n.round(3), low=low_n.round(3), high=high_n.round(3), outcome=outcome_n
    )
