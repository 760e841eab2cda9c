"""A file is read in spans, which any worker can read by itself. These records are shared by all that does so.

Places here have the contigs numbered as in the file, so those of a sorted file never fall.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

PAST_ALL_PLACES = 2**63 - 1

# Takes some mapped reads, which follow one another in the file, as an array of `decode.READ`. It must not keep them.
ReadTaker = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Span:
    """The reads from one offset in a file up to another. Each read belongs to just one of the spans that tile it."""

    start: int
    stop: int
    until: int = PAST_ALL_PLACES  # once a read begins past this place, the rest of the span is not needed


class Extent(NamedTuple):
    """How much of a span was read."""

    n_bytes: int
    is_whole: bool


class SpanReader(Protocol):
    """An open BAM or CRAM file."""

    def read(self, span: Span, take: ReadTaker) -> Extent:
        """Give the mapped reads of a span to `take`, in chunks that depend on the file and the span alone."""
