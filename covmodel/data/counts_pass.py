"""One pass over all counts, which takes their digest, and may copy them on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from isal import isal_zlib

from covmodel.blocks.runner import Runner

ADLER_MODULUS = 65_521  # of both sums of Adler-32 (RFC 1950)
ADLER_SUM_BITS = 16
MIN_TASKS = 10  # by judgement, so that progress shows

Write = Callable[[int, np.ndarray], Any]  # is given some consecutive rows of counts, after the index of the first


class Counts(Protocol):
    """Counts on disk, with a row for each target and a column for each sample. Workers can be sent this handle."""

    @property
    def path(self) -> Path:
        """The folder that holds them."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of targets and samples."""

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some sorted rows, as a new array of int32."""


@dataclass(frozen=True)
class Digest:
    """Two checksums of some counts as little-endian int32. The digests of consecutive rows can be added."""

    crc: int = 0
    adler: int = 1
    n_bytes: int = 0

    @classmethod
    def of(cls, counts_ts: np.ndarray) -> Self:
        """Return the digest of some rows."""
        data = np.ascontiguousarray(counts_ts, dtype="<i4").data
        return cls(crc=isal_zlib.crc32(data), adler=isal_zlib.adler32(data), n_bytes=data.nbytes)

    def __add__(self, later: Self) -> Self:
        # Adler-32 holds one plus the sum of the bytes, below the sum of all the values that this has had.
        own_high, own_low = divmod(self.adler, 1 << ADLER_SUM_BITS)
        later_high, later_low = divmod(later.adler, 1 << ADLER_SUM_BITS)
        low = (own_low + later_low - 1) % ADLER_MODULUS
        high = (own_high + later_high + later.n_bytes * (own_low - 1)) % ADLER_MODULUS
        return type(self)(
            crc=isal_zlib.crc32_combine(self.crc, later.crc, later.n_bytes),
            adler=(high << ADLER_SUM_BITS) | low,
            n_bytes=self.n_bytes + later.n_bytes,
        )

    def __str__(self) -> str:
        return f"{self.crc:08x}{self.adler:08x}"


def pass_over(
    counts: Counts,
    stripe_rows: int,
    runner: Runner,
    write: Write | None = None,
    progress: Callable[[float], None] | None = None,
) -> tuple[str, list[Any]]:
    """Read all counts in stripes of some rows. Return their digest, and what `write` returned for each stripe."""
    n_rows = counts.shape[0]
    stripes = range(0, n_rows, stripe_rows)
    shares = list(_shares(stripes, max(MIN_TASKS, runner.n_tasks)))
    digest = Digest()
    written = []
    for share_digest, share_written in runner.map(partial(_read_stripes, counts, write), shares):
        digest += share_digest
        written += share_written
        if progress:
            progress(len(written) / len(stripes))
    return str(digest), written


def _shares(stripes: range, n_wanted: int) -> Iterator[range]:
    size = -(-len(stripes) // n_wanted)
    for first in range(0, len(stripes), size):
        yield stripes[first : first + size]


def _read_stripes(counts: Counts, write: Write | None, stripes: range) -> tuple[Digest, list[Any]]:
    digest = Digest()
    written = []
    for first in stripes:
        stop = min(first + stripes.step, counts.shape[0])
        counts_ts = counts.read(np.arange(first, stop))
        digest += Digest.of(counts_ts)
        written.append(write(first, counts_ts) if write else None)
    return digest, written
