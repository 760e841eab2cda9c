"""What keeps a call from passing, and what calls for caution.

Each function gives its reasons by name, as one flag for each row. To add a reason, add an entry here, and describe
it in `covmodel.data.columns` or in the docs that it links to.
"""

from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from covmodel.calls.events import Events
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.hmm.power import PASS_QUALITY

Reasons: TypeAlias = dict[str, np.ndarray]

# Both are the defaults of GATK's FilterIntervals.
MIN_MAPPABILITY = 0.9
MAX_DUPLICATED = 0.5


def call_filters(events: Events, failed_s: np.ndarray, no_calls: NoCalls) -> Reasons:
    """Return the reasons in the column `filter` of calls.tsv. A call with none of them is PASS."""
    forbidden = no_calls.forbid_calls(events.sample, events.first, events.stop, events.cn)
    by_alleles = {} if events.is_contradicted is None else {"alleles_disagree": events.is_contradicted}
    return {
        "low_quality": events.quality < PASS_QUALITY,
        "failed_sample": failed_s[events.sample],
        **{reason.word: flag for reason, flag in forbidden.items()},
        **by_alleles,
    }


def naming_labels(filters: Reasons, events: Events, by_label: dict[str, NoCalls]) -> Reasons:
    """Return the filters with one such as `follows_barcode` for each label, in place of that for all labels."""
    general = Reason.FOLLOWS_LABEL.word
    if general not in filters:
        return filters
    named = {f"follows_{word}": own.covers(events.sample, events.first, events.stop) for word, own in by_label.items()}
    # A call may lie mostly in the no-calls of several labels together, and of no single one.
    is_unnamed = filters[general] & ~has_any(named)
    return filters | named | {general: is_unnamed | named.get(general, False)}


def target_cautions(targets: pd.DataFrame) -> Reasons:
    """Return the reasons why a target's depth can mislead."""
    return {
        "low_mappability": (targets["mappability"] < MIN_MAPPABILITY).to_numpy(),
        "duplicated_in_genome": (targets["duplicated"] > MAX_DUPLICATED).to_numpy(),
    }


def has_any(reasons: Reasons) -> np.ndarray:
    """Tell for each row whether any of the reasons holds."""
    return np.logical_or.reduce(list(reasons.values()))


def spell_out(reasons: Reasons, otherwise: str, separator: str = ";") -> ExtensionArray:
    """Return for each row the names of its reasons, joined, or `otherwise` if it has none."""
    code = np.sum([flag * 2**bit for bit, flag in enumerate(reasons.values())], axis=0)
    place, codes = pd.factorize(code)
    texts = [separator.join(name for bit, name in enumerate(reasons) if each >> bit & 1) or otherwise for each in codes]
    return pd.Series([*texts, otherwise]).array.take(place)  # the last keeps the type of a column without rows
