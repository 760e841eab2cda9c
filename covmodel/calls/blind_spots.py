"""Where a negative result cannot be trusted: the targets whose deletion would probably have been missed.

The table can have a line for every sample and gene, so the workers format it, in parts of whole genes.
"""

from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import Sized, Sums, stretches
from covmodel.core.kernels import compiled
from covmodel.data.columns import BLIND_SPOTS
from covmodel.data.evidence import NO_COPY, EvidenceStore
from covmodel.genome.genes import Genes

# A target is callable in a sample if its deletion would be called with this chance. It is the usual bar for power.
CALLABLE_PERCENT = 80
PHRASES_PER_LINE = 4  # see `_phrases`


@dataclass(frozen=True)
class _Part(Sized):
    """The table's lines for some adjacent genes, and how much of those genes is callable."""

    text: np.ndarray  # bytes
    callable_s: np.ndarray  # each sample's callable targets
    targets_s: np.ndarray  # its targets that have a copy to lose
    share_t: np.ndarray  # for each target, the share of the samples in which it is callable


@dataclass(frozen=True)
class _Written(Sums):
    """The sums of the parts that are in the file so far."""

    n_bytes: int
    callable_s: np.ndarray
    targets_s: np.ndarray


def write_blind_spots(
    pool: Pool, store: EvidenceStore, targets: pd.DataFrame, genes: Genes, samples: pd.DataFrame, path: Path
) -> Future:
    """Start to write blind_spots.tsv, in genome order.

    The future gives the share of each sample's targets that are callable, and the share of each target's samples.
    """
    header = ("\t".join(column.name for column in BLIND_SPOTS.columns) + "\n").encode()
    path.write_bytes(header)
    zeros_s = np.zeros(len(samples), np.int64)
    written = pool.share(_Written(n_bytes=len(header), callable_s=zeros_s, targets_s=zeros_s))

    places = targets[["contig", "start", "end"]].assign(gene=genes.names[genes.code_t], opens_gene=genes.opens_t)
    names = pool.share(_format_fields(samples["sample"], ending="\t"))
    failed_s = samples["failed"].to_numpy()
    cuts = _cuts_between_genes(genes, store.array("power").chunk_rows)
    shares = []
    for (first, stop), home in zip(pairwise(cuts), pool.homes(), strict=False):
        part = pool.submit_at(home, _format_part, places[first:stop], store=store, names=names, failed_s=failed_s)
        written = pool.submit(_append, path, part, written)
        shares.append(pool.submit(attrgetter("share_t"), part))
    return pool.submit(_callable_shares, written, *shares)


def _cuts_between_genes(genes: Genes, chunk_rows: int) -> np.ndarray:
    """Return the row of the first gene that starts in each chunk of the evidence, and then the number of rows."""
    gene_starts = np.flatnonzero(genes.opens_t)
    is_first_in_chunk = np.diff(gene_starts // chunk_rows, prepend=-1) > 0
    return np.append(gene_starts[is_first_in_chunk], len(genes.opens_t))


def _append(path: Path, part: _Part, before: _Written) -> _Written:
    """Write a part after those before it. Its place is given, so Dask may run this again without harm."""
    with open(path, "r+b") as file:
        file.seek(before.n_bytes)
        file.write(part.text.data)
    return before + _Written(n_bytes=len(part.text), callable_s=part.callable_s, targets_s=part.targets_s)


def _callable_shares(total: _Written, *shares_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the callable share of each sample and of each target."""
    return total.callable_s / total.targets_s.clip(1), np.concatenate(shares_t)


def _format_part(places: pd.DataFrame, *, store: EvidenceStore, names: pa.Array, failed_s: np.ndarray) -> _Part:
    """Return the lines for some whole genes. The index of `places` holds their rows."""
    percent_ts = store.read_power(places.index.to_numpy())
    gene_first, gene_stop = stretches(places["opens_gene"].to_numpy())
    callable_s, targets_s, share_t = _count_callable(percent_ts, failed_s)

    phrase_n4 = np.empty((len(gene_first) * len(names), PHRASES_PER_LINE), np.int32)
    n_lines = _list_lines(percent_ts, failed_s, gene_first, gene_stop, phrase_n4)
    text = _phrases(names, places, gene_first, gene_stop).take(phrase_n4[:n_lines].ravel())
    return _Part(text=_bytes_of(text), callable_s=callable_s, targets_s=targets_s, share_t=share_t)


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


def _bytes_of(strings: pa.Array) -> np.ndarray:
    """Return the strings end to end, which is how Arrow already holds them."""
    _, offsets, characters = strings.buffers()
    n_bytes = np.frombuffer(offsets, np.int32)[len(strings)]
    return np.frombuffer(characters, np.uint8, n_bytes)


# The loops over samples keep to 32-bit integers and avoid branches, so that they vectorize.
@compiled
def _count_callable(percent_ts: np.ndarray, failed_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `callable_s`, `targets_s` and `share_t` of a `_Part`. A target's share leaves out failed samples."""
    n_targets, n_samples = percent_ts.shape
    callable_s = np.zeros(n_samples, np.int32)
    targets_s = np.zeros(n_samples, np.int32)
    share_t = np.empty(n_targets)
    for t in range(n_targets):
        percent_s = percent_ts[t]
        n_callable = np.int32(0)
        n_judged = np.int32(0)
        for s in range(n_samples):
            has_copy = percent_s[s] != NO_COPY
            is_callable = (percent_s[s] >= CALLABLE_PERCENT) & ~failed_s[s]
            callable_s[s] += is_callable
            targets_s[s] += has_copy
            n_callable = np.int32(n_callable + is_callable)
            n_judged = np.int32(n_judged + (has_copy & ~failed_s[s]))
        share_t[t] = n_callable / max(int(n_judged), 1)
    return callable_s, targets_s, share_t


@compiled
def _list_lines(
    percent_ts: np.ndarray, failed_s: np.ndarray, gene_first: np.ndarray, gene_stop: np.ndarray, phrase_n4: np.ndarray
) -> int:
    """Write the positions in `_phrases` for each gene and sample with a blind target, and return how many there are."""
    n_targets, n_samples = percent_ts.shape
    starts_offset = n_samples
    ends_offset = starts_offset + n_targets
    tallies_offset = ends_offset + n_targets
    n_blind_s = np.zeros(n_samples, np.int32)
    first_blind_s = np.zeros(n_samples, np.int32)
    last_blind_s = np.zeros(n_samples, np.int32)
    n_lines = 0
    for gene in range(len(gene_first)):
        for t in range(gene_first[gene], gene_stop[gene]):
            percent_s = percent_ts[t]
            for s in range(n_samples):
                is_blind = (percent_s[s] != NO_COPY) & ((percent_s[s] < CALLABLE_PERCENT) | failed_s[s])
                first_blind_s[s] = np.int32(t) if n_blind_s[s] == 0 else first_blind_s[s]
                last_blind_s[s] = np.int32(t) if is_blind else last_blind_s[s]
                n_blind_s[s] += is_blind
        for s in range(n_samples):
            if n_blind_s[s]:
                phrase_n4[n_lines, 0] = s
                phrase_n4[n_lines, 1] = starts_offset + first_blind_s[s]
                phrase_n4[n_lines, 2] = ends_offset + last_blind_s[s]
                phrase_n4[n_lines, 3] = tallies_offset + gene_first[gene] + n_blind_s[s] - 1
                n_lines += 1
                n_blind_s[s] = 0
    return n_lines
