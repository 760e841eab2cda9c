"""The text of blind_spots.tsv, from the evidence. It may have a line for every sample and gene, so it is in parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Future
from covmodel.calls.blind_spots import is_blind
from covmodel.core.arrays import changes, stretches
from covmodel.data.columns import BLIND_SPOTS
from covmodel.data.evidence import NO_COPY, EvidenceStore
from covmodel.data.findings import Findings
from covmodel.io.tsv import read_tsv

# Of samples x genes. A file of so many lines takes some 40 MB, and a spreadsheet can just open it.
MAX_SAVED_LINES = 1_000_000
# These bound a part's memory, and are by judgement.
PART_CELLS = 4_000_000
MAX_PART_TARGETS = 100_000


@dataclass(frozen=True)
class _Part:
    """Some whole genes in the chosen samples."""

    store: EvidenceStore
    places: pd.DataFrame  # a row for each target, whose index holds its row in the evidence
    columns: np.ndarray
    names: pa.Array  # of the samples, each with its tab
    failed_s: np.ndarray


def write_blind_spots(courier: Courier, findings: Findings, path: Path) -> list[Future]:
    """Start to write the table, unless it could be too long to be of use. It is whole once the futures are done."""
    if findings.genes.opens_t.sum() * len(findings.samples) > MAX_SAVED_LINES:
        return []
    parts = _parts(findings, findings.sample_columns())
    return [courier.write((courier.submit(_text, part) for part in parts), [path])]


def blind_spot_text(findings: Findings, columns: np.ndarray) -> Iterator[bytes]:
    """Yield the table's text in parts, for the samples in `columns`."""
    return map(_text, _parts(findings, columns))


def blind_spot_table(findings: Findings, columns: np.ndarray) -> pd.DataFrame:
    """Return the table, for the samples in `columns`."""
    text = b"".join(blind_spot_text(findings, columns))
    return read_tsv(pa.BufferReader(text), {column.name: column.kind for column in BLIND_SPOTS.columns})


def _parts(findings: Findings, columns: np.ndarray) -> Iterator[_Part]:
    """Yield the parts in genome order. Each starts with the first gene that starts in some range of rows."""
    genes = findings.genes
    places = findings.targets[["contig", "start", "end"]].reset_index(drop=True)
    places = places.assign(gene=genes.names[genes.code_t], opens_gene=genes.opens_t)
    names = _format_fields(findings.samples["sample"].iloc[columns], ending="\t")
    failed_s = findings.failed_s[columns]
    part_rows = np.clip(PART_CELLS // max(len(columns), 1), 1, MAX_PART_TARGETS)
    gene_starts = np.flatnonzero(genes.opens_t)
    cuts = np.append(gene_starts[changes(gene_starts // part_rows)], len(places))
    for first, stop in pairwise(cuts):
        yield _Part(store=findings.evidence, places=places[first:stop], columns=columns, names=names, failed_s=failed_s)


def _text(part: _Part) -> bytes:
    """Return a line for each gene and sample with a blind target. The first part has the header too."""
    rows = part.places.index.to_numpy()
    percent_ts = part.store.read_power(rows, part.columns)
    is_blind_ts = is_blind(percent_ts) | (part.failed_s & (percent_ts != NO_COPY))
    gene_first, gene_stop = stretches(part.places["opens_gene"].to_numpy())
    phrase_n4 = _list_lines(is_blind_ts, gene_first)
    lines = _phrases(part.names, part.places, gene_first, gene_stop).take(phrase_n4.ravel())
    header = "\t".join(column.name for column in BLIND_SPOTS.columns) + "\n" if rows[0] == 0 else ""
    return header.encode() + _bytes_of(lines)


def _list_lines(is_blind_ts: np.ndarray, gene_first: np.ndarray) -> np.ndarray:
    """Return each line's four positions in `_phrases`. Axis j is genes."""
    n_targets, n_samples = is_blind_ts.shape
    # NumPy reduces the rows of a gene much faster when each sample's lie side by side.
    is_blind_st = np.ascontiguousarray(is_blind_ts.T)
    target_t = np.arange(n_targets, dtype=np.int32)
    n_blind_js = np.add.reduceat(is_blind_st, gene_first, axis=1, dtype=np.int32).T
    last_js = np.maximum.reduceat(is_blind_st * target_t, gene_first, axis=1).T
    first_js = n_targets - np.maximum.reduceat(is_blind_st * (n_targets - target_t), gene_first, axis=1).T
    gene, sample = np.nonzero(n_blind_js)
    tally = gene_first[gene] + n_blind_js[gene, sample] - 1
    phrase_n4 = np.stack([sample, first_js[gene, sample], last_js[gene, sample], tally], axis=1)
    return phrase_n4 + np.r_[0, n_samples + n_targets * np.arange(3)]


def _phrases(names: pa.Array, places: pd.DataFrame, gene_first: np.ndarray, gene_stop: np.ndarray) -> pa.Array:
    """Return all the text that lines are made of, so that nothing is formatted again for each sample.

    A line takes one phrase from each of four lists, which are laid end to end. The first has one for each sample, and
    the others have one for each target. Together they give the columns of `BLIND_SPOTS`, in order.
    """
    gene_size = gene_stop - gene_first
    number_in_gene_t = np.arange(len(places)) - np.repeat(gene_first, gene_size) + 1
    starts = _format_fields(places["gene"], places["contig"], places["start"], ending="\t")
    ends = _format_fields(places["end"], ending="\t")
    tallies = _format_fields(number_in_gene_t, np.repeat(gene_size, gene_size), ending="\n")
    return pa.concat_arrays([names, starts, ends, tallies])


def _format_fields(*columns: Any, ending: str) -> pa.Array:
    """Return each row's values between tabs, and followed by `ending`. Text is quoted only where it must be."""
    texts = []
    for column in columns:
        text = pa.array(column).cast(pa.string())
        if column.dtype.kind != "i":
            # The last argument of Arrow's join is the separator.
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(pc.match_substring_regex(text, '["\t\r\n]'), quoted, text)
        texts.append(text)
    fields = pc.binary_join_element_wise(*texts, "\t")
    ended = pc.binary_join_element_wise(fields, ending, "")
    return ended.combine_chunks() if isinstance(ended, pa.ChunkedArray) else ended


def _bytes_of(strings: pa.Array) -> memoryview:
    """Return the strings end to end, which is how Arrow already holds them."""
    _, offsets, characters = strings.buffers()
    n_bytes = np.frombuffer(offsets, np.int32)[len(strings)]
    return memoryview(characters)[:n_bytes]
