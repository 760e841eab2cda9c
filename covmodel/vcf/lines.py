"""The task that writes the compressed lines of one part of the cohort's VCF.

Axis j is the part's records, and n is their PASS calls. A line is built as a row of positions in a list of words,
which Arrow turns into text.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.core.files import whole_file
from covmodel.io import bgzf
from covmodel.vcf import text

TEXT_GENOTYPES = 100_000  # are turned into text at a time; about a megabyte, which stays in the CPU's cache


@dataclass(frozen=True)
class Lines:
    """A part's saved genotypes, the text that the driver has made for its records and calls, and where they go."""

    genotypes_file: Path
    fixed_columns: list[str]
    carrier_columns: list[str]
    line_n: np.ndarray
    sample_n: np.ndarray
    path: Path


def write_lines(lines: Lines) -> None:
    """Write a part's lines to its file."""
    words, word_js = _lay_out(lines)
    n_lines = max(1, TEXT_GENOTYPES // word_js.shape[1])
    with whole_file(lines.path) as file:
        for low in range(0, len(word_js), n_lines):
            bgzf.write_blocks(file, _join(words, word_js[low : low + n_lines].ravel()))


def _lay_out(lines: Lines) -> tuple[pa.Array, np.ndarray]:
    """Return the words, and each line as positions in them: its fixed columns, each sample's column, and its end."""
    own_words = pa.array([*lines.carrier_columns, *lines.fixed_columns, "\n"], pa.large_string())
    words = pa.concat_arrays([_noncarrier_words(), own_words])
    first_carrier_word = len(_noncarrier_words())
    first_fixed_word = first_carrier_word + len(lines.carrier_columns)

    position_js = np.load(lines.genotypes_file)
    n_lines, n_samples = position_js.shape
    word_js = np.empty((n_lines, 1 + n_samples + 1), np.int32)
    word_js[:, 0] = first_fixed_word + np.arange(n_lines)
    word_js[:, 1:-1] = position_js
    word_js[lines.line_n, 1 + lines.sample_n] = np.arange(first_carrier_word, first_fixed_word)
    word_js[:, -1] = len(words) - 1
    return words, word_js


@cache
def _noncarrier_words() -> pa.Array:
    return pa.array(text.noncarrier_columns(), pa.large_string())


def _join(words: pa.Array, positions: np.ndarray) -> pa.Buffer:
    """Return the words at some positions, end to end, which is how Arrow stores an array of text."""
    _, offsets, letters = words.take(positions).buffers()
    n_bytes = np.frombuffer(offsets, np.int64)[len(positions)]
    return letters.slice(0, n_bytes)
