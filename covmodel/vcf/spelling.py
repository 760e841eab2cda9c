"""Lines of text from rows of numbers that stand for words. A cohort has few words, and uses them very often."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from covmodel.core.kernels import compiled

STRIDE = 16  # bytes that one instruction copies


@dataclass(frozen=True)
class Vocabulary:
    letters: np.ndarray  # with STRIDE to spare at the end
    bounds: np.ndarray

    @classmethod
    def of(cls, words: Iterable[str]) -> Self:
        encoded = [word.encode() for word in words]
        return cls(np.frombuffer(b"".join([*encoded, bytes(STRIDE)]), np.uint8), np.cumsum([0, *map(len, encoded)]))

    def __add__(self, other: Self) -> Self:
        letters = np.concatenate([self.letters[:-STRIDE], other.letters])
        return type(self)(letters, np.concatenate([self.bounds[:-1], self.bounds[-1] + other.bounds]))

    def spell(self, first_j: np.ndarray, word_js: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each line's first word and its others to their text, and where each line starts."""
        return _spell(self.letters, self.bounds, first_j, word_js)


@intrinsic
def _copy_stride(_typing_context: Any, _destination: Any, _source: Any) -> Any:
    """Between addresses. Numba's own loop over the bytes takes three times as long."""

    def generate(context: Any, builder: Any, _signature: Any, addresses: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in addresses)
        cgutils.raw_memcpy(builder, *pointers, context.get_constant(numba.intp, STRIDE), 1)

    return numba.void(numba.intp, numba.intp), generate


@compiled
def _spell(
    letters: np.ndarray, bounds: np.ndarray, first_j: np.ndarray, word_js: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    start_j, size, lengths = np.empty(len(first_j), np.int64), 0, bounds[1:] - bounds[:-1]
    for j in range(len(first_j)):
        start_j[j] = size
        size += lengths[first_j[j]] + 1
        for s in range(word_js.shape[1]):
            size += lengths[np.uintp(word_js[j, s])]
    text = np.empty(size + STRIDE, np.uint8)
    into, source = np.intp(text.ctypes.data), np.intp(letters.ctypes.data)
    for j in range(len(first_j)):
        at = start_j[j]
        for s in range(-1, word_js.shape[1]):
            word = np.uintp(first_j[j] if s < 0 else word_js[j, s])
            low, length = bounds[word], lengths[word]
            _copy_stride(into + at, source + low)  # the next word covers what lies past this one's end
            for i in range(STRIDE, length):
                text[at + i] = letters[low + i]
            at += length
        text[at] = ord("\n")
    return text[:size], start_j
