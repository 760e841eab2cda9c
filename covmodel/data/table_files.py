"""A result's tables as files. The workers turn them into text, some rows at a time."""

from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Future
from covmodel.io.tsv import tsv_bytes

# Both are by judgement.
PART_FIELDS = 1_000_000  # some 10 MB of text
MIN_SENT_FIELDS = 100_000  # a smaller table is written in less time than it takes to hand it over


def write_table(courier: Courier, frame: pd.DataFrame, paths: list[Path]) -> list[Future]:
    """Start to write the same table into some new files. They are whole once the futures are done."""
    if frame.size < MIN_SENT_FIELDS:
        text = tsv_bytes(frame)
        for path in paths:
            path.write_bytes(text)
        return []
    n_rows = max(1, PART_FIELDS // len(frame.columns))
    parts = (courier.submit(_text, frame.iloc[low : low + n_rows], low == 0) for low in range(0, len(frame), n_rows))
    return [courier.write(parts, paths)]


def _text(rows: pd.DataFrame, has_header: bool) -> np.ndarray:
    return np.frombuffer(tsv_bytes(rows, header=has_header), np.uint8)
