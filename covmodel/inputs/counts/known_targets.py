"""The targets of a cohort's first file, with their text. The files of other samples repeat it, and need no parsing."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class KnownTargets:
    """Rows of text without their counts, and the targets that they were parsed into."""

    meaning: Hashable  # all that decides how such text is parsed
    text: bytes
    offset_t: np.ndarray  # where each row starts in the text
    targets: pa.Table  # in the order of the file

    @classmethod
    def of(cls, meaning: Hashable, texts: Sequence[bytes], parts: Sequence[pa.Table]) -> Self:
        """Return the targets of a file's chunks."""
        text = b"".join(texts)
        line_feed_t = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        offset_t = np.append(0, line_feed_t[:-1] + 1)
        return cls(meaning=meaning, text=text, offset_t=offset_t, targets=pa.concat_tables(parts))

    def find(self, meaning: Hashable, text: bytes, first_row: int, n_rows: int) -> pa.Table | None:
        """Return the targets of some rows, if the known ones from `first_row` on have the very same text."""
        if meaning != self.meaning or not 0 <= first_row < len(self.offset_t):
            return None
        if not self.text.startswith(text, self.offset_t[first_row]):
            return None
        return self.targets.slice(first_row, n_rows)
