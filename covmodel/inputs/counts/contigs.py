"""What a count matrix tells of its contigs: their lengths, and whether 23 and 24 are X and Y."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from covmodel.errors import InputError
from covmodel.genome.contigs import NAME_BY_NUMBER, renamed_numbers, spelt_like
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.recipe import LENGTHS_KEY
from covmodel.inputs.targets import contig_names, coordinates, with_column


def settle_contigs(matrix: Matrix) -> Matrix:
    """Return the matrix with its contigs' lengths apart from its recipe, and with the usual names for X and Y."""
    return _with_named_sex_chromosomes(_with_lengths(matrix))


def _with_lengths(matrix: Matrix) -> Matrix:
    recipe = dict(matrix.provenance.recipe or {})
    if LENGTHS_KEY not in recipe:
        return matrix
    lengths = recipe.pop(LENGTHS_KEY)
    if not isinstance(lengths, dict) or not all(type(length) is int and length > 0 for length in lengths.values()):
        raise InputError(f"{matrix.name}: its {LENGTHS_KEY} are damaged. Copy its first line as it was counted.")
    return replace(matrix, provenance=replace(matrix.provenance, recipe=recipe, contig_lengths=lengths))


def _with_named_sex_chromosomes(matrix: Matrix) -> Matrix:
    keys = contig_names(matrix.targets)
    if NAME_BY_NUMBER.keys().isdisjoint(keys):
        return matrix
    contig_t, _, end_t = coordinates(matrix.targets)
    last_base_j = np.zeros(len(keys), np.int64)
    np.maximum.at(last_base_j, contig_t, end_t)
    lengths = matrix.provenance.contig_lengths
    renamed = renamed_numbers(dict(zip(keys, last_base_j.tolist(), strict=True)))
    # Counting sees the whole genome, and leaves a contig under its number only if it is an autosome.
    if not renamed or (matrix.provenance.recipe and any(number in lengths for number in renamed)):
        return matrix

    spellings = matrix.targets["contig"].chunk(0).dictionary.to_pylist()
    changes = []
    for number, name in renamed.items():
        index = keys.index(number)
        spelling = spelt_like(name, spellings[index])
        changes.append(f"{spellings[index]} is {spelling}")
        spellings[index] = spelling
    contigs = pa.DictionaryArray.from_arrays(contig_t, pa.array(spellings, pa.string()))
    named = replace(matrix, targets=with_column(matrix.targets, "contig", contigs))
    return named.with_notes([f"its contigs are read as human chromosomes: {', '.join(changes)}."])
