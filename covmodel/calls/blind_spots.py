"""Where a negative result cannot be trusted: the cells whose deletion would probably have been missed.

Whether a cell is blind depends on the no-calls, which are found after its power has been written. So a run leaves two
bits for each cell in its temporary folder, and what counts the blind spots later need not read the power again.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import Sized
from covmodel.core.files import whole_file
from covmodel.data.evidence import NO_COPY, EvidenceStore

# A target is callable in a sample if its deletion would be called with this chance. It is the usual bar for power.
CALLABLE_PERCENT = 80
TASK_CELLS = 50_000_000  # tuned for speed: a task then takes some tens of milliseconds
BYTE_ROWS = 255  # whose bits can be added without leaving a byte, which is several times faster


@dataclass(frozen=True)
class _Tally(Sized):
    """How much of some adjacent targets is callable."""

    callable_s: np.ndarray  # each sample's callable targets
    targets_s: np.ndarray  # its targets that have a copy to lose
    share_t: np.ndarray  # for each target, the share of the samples in which it is callable, without failed ones


def is_blind(percent_ts: np.ndarray) -> np.ndarray:
    """Tell which cells have a copy to lose, and too little power to show that."""
    return percent_ts.view(np.uint8) < CALLABLE_PERCENT  # as an unsigned byte, NO_COPY lies above any power


def write_power(store: EvidenceStore, first_row: int, percent_ts: np.ndarray) -> None:
    """Write the power of one or more whole chunks, and their bits."""
    power = store.array("power")
    power.write(first_row, percent_ts)
    for start in range(0, len(percent_ts), power.chunk_rows):
        path = _bits_file(store, (first_row + start) // power.chunk_rows)
        path.parent.mkdir(exist_ok=True)
        with whole_file(path) as file:
            np.save(file, _bits_of(percent_ts[start : start + power.chunk_rows]))


def read_bits(store: EvidenceStore, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each cell of a chunk is blind, and whether it has a copy. Sample s is bit s % 8 of byte s // 8.

    Failed samples count as any others. A saved result keeps no bits, so they are worked out from its power.
    """
    power = store.array("power")
    n_targets, n_samples = power.shape
    rows = np.arange(chunk * power.chunk_rows, min((chunk + 1) * power.chunk_rows, n_targets))
    path = _bits_file(store, chunk)
    blind_bits, copy_bits = np.load(path) if path.exists() else _bits_of(power.read(rows))
    no_call_bits = _packed(store.no_calls.cells(rows, np.arange(n_samples)))
    return blind_bits | (no_call_bits & copy_bits), copy_bits


def callable_shares(pool: Pool, store: EvidenceStore, failed_s: np.ndarray) -> Future:
    """Return the future of the share of each sample's targets that are callable, and of each target's samples."""
    power = store.array("power")
    chunks = range(math.ceil(power.shape[0] / power.chunk_rows))
    step = max(1, TASK_CELLS // (power.chunk_rows * len(failed_s)))
    failed = pool.share(failed_s)
    tallies = [pool.submit(_tally_chunks, store, chunks[first : first + step], failed) for first in chunks[::step]]
    return pool.submit(_shares, *tallies)


def _bits_file(store: EvidenceStore, chunk: int) -> Path:
    return store.path / "blind" / f"{chunk}.npy"


def _bits_of(percent_ts: np.ndarray) -> np.ndarray:
    return np.stack([_packed(is_blind(percent_ts)), _packed(percent_ts != NO_COPY)])


def _packed(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little")


def _tally_chunks(store: EvidenceStore, chunks: range, failed_s: np.ndarray) -> _Tally:
    blind_bits, copy_bits = np.concatenate([read_bits(store, chunk) for chunk in chunks], axis=1)
    judged_bits = copy_bits & _packed(~failed_s)
    callable_bits = judged_bits & ~blind_bits
    n_callable_t = np.bitwise_count(callable_bits).sum(axis=1)
    n_judged_t = np.bitwise_count(judged_bits).sum(axis=1)
    return _Tally(
        callable_s=_count_by_sample(callable_bits, len(failed_s)),
        targets_s=_count_by_sample(copy_bits, len(failed_s)),
        share_t=n_callable_t / n_judged_t.clip(1),
    )


def _count_by_sample(bits: np.ndarray, n_samples: int) -> np.ndarray:
    """Return in how many rows each sample's bit is set."""
    count_s = np.zeros(n_samples, np.int64)
    for start in range(0, len(bits), BYTE_ROWS):
        flags_ts = np.unpackbits(bits[start : start + BYTE_ROWS], axis=1, count=n_samples, bitorder="little")
        count_s += flags_ts.sum(axis=0, dtype=np.uint8)
    return count_s


def _shares(*tallies: _Tally) -> tuple[np.ndarray, np.ndarray]:
    callable_s = np.sum([tally.callable_s for tally in tallies], axis=0)
    targets_s = np.sum([tally.targets_s for tally in tallies], axis=0)
    return callable_s / targets_s.clip(1), np.concatenate([tally.share_t for tally in tallies])
