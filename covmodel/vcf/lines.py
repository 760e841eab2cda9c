"""The task that writes the compressed lines of some adjacent parts of the cohort's VCF.

Axis j is their records, and n is their PASS calls. A line is built as a row of positions in a list of *words*, so that
the text of a genotype is only copied, and never formatted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core.files import whole_file
from covmodel.core.kernels import compiled
from covmodel.io import bgzf
from covmodel.io.arrow_text import texts
from covmodel.vcf import text
from covmodel.vcf.contigs import ContigLengths
from covmodel.vcf.parts import Part

TEXT_GENOTYPES = 100_000  # are turned into text at a time; about a megabyte, which stays in the CPU's cache
STEP = 8  # bytes are copied at a time, even past a word's end, where the next word then overwrites them
SLACK = 2 * STEP  # the most that is copied past a word's end


@dataclass(frozen=True)
class Lines:
    """Some adjacent records, their calls and their saved genotypes, and the file that their lines go to."""

    records: pd.DataFrame
    calls: pd.DataFrame
    line_n: np.ndarray
    sample_n: np.ndarray
    lengths: ContigLengths
    parts: Sequence[Part]
    path: Path


def write_lines(lines: Lines) -> np.ndarray:
    """Write the lines, and return the address of each in their file."""
    own_words = [text.carrier_columns(lines.calls), text.fixed_columns(lines.records, lines.lengths)]
    words = pa.concat_arrays([_noncarrier_words(), *own_words, texts(["\n", " " * SLACK])])
    _, offsets, letters = words.buffers()
    start_w = np.frombuffer(offsets, np.uint64, len(words)).copy()
    steps_from = _steps(np.frombuffer(letters, np.uint8).copy())
    # This is room enough, because only the words of noncarriers and the end of a line are used more than once.
    longest_repeated = pc.max(pc.binary_length(_noncarrier_words())).as_py()
    room = np.empty(0, np.uint8)

    addresses = []
    with whole_file(lines.path) as file:
        for word_js in _lay_out(lines):
            if len(room) < (n_bytes := word_js.size * longest_repeated + letters.size):
                room = np.empty(n_bytes, np.uint8)
            start_j = np.empty(len(word_js) + 1, np.int64)
            _copy_words(word_js, start_w, steps_from, _steps(room), start_j)
            addresses.append(bgzf.write_lines(file, room[: start_j[-1]], start_j[:-1]))
    return np.concatenate(addresses)


def _lay_out(lines: Lines) -> Iterator[np.ndarray]:
    """Yield a few lines at a time, each as its words: its fixed columns, each sample's column, and its end."""
    first_carrier_word = len(_noncarrier_words())
    first_fixed_word = first_carrier_word + len(lines.calls)
    low = 0
    for part in lines.parts:
        saved_js = part.read()
        n_samples = saved_js.shape[1]
        n_lines = max(1, TEXT_GENOTYPES // n_samples)
        for position_js in np.split(saved_js, range(n_lines, len(saved_js), n_lines)):
            high = low + len(position_js)
            calls = np.arange(*np.searchsorted(lines.line_n, [low, high]))
            word_js = np.empty((high - low, 1 + n_samples + 1), np.uint32)
            word_js[:, 0] = first_fixed_word + np.arange(low, high)
            word_js[:, 1:-1] = position_js
            word_js[lines.line_n[calls] - low, 1 + lines.sample_n[calls]] = first_carrier_word + calls
            word_js[:, -1] = first_fixed_word + len(lines.records)
            yield word_js
            low = high


@cache
def _noncarrier_words() -> pa.Array:
    return texts(text.noncarrier_columns())


def _steps(letters: np.ndarray) -> np.ndarray:
    """Return a view in which each element is the STEP bytes from one letter on."""
    return np.ndarray(len(letters) - STEP + 1, np.uint64, letters.data, strides=(1,))


@compiled
def _copy_words(
    word_js: np.ndarray, start_w: np.ndarray, steps_from: np.ndarray, steps_to: np.ndarray, start_j: np.ndarray
) -> None:
    """Copy the words end to end. Write where each line starts, and then where the last one ends, into `start_j`."""
    # The indices are unsigned, so that Numba need not test their signs.
    step = np.uint64(STEP)
    place = np.uint64(0)
    start_j[0] = 0
    for j in range(word_js.shape[0]):
        for s in range(word_js.shape[1]):
            word = np.uint64(word_js[j, s])
            start = start_w[word]
            length = start_w[word + np.uint64(1)] - start
            # Nearly all words fit in two steps, which are therefore made without a test.
            steps_to[place] = steps_from[start]
            steps_to[place + step] = steps_from[start + step]
            done = step + step
            while done < length:
                steps_to[place + done] = steps_from[start + done]
                done += step
            place += length
        start_j[j + 1] = place
