"""Where a negative result cannot be trusted: the targets whose deletion would probably have been missed."""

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
from covmodel.data.evidence import NO_COPY, EvidenceStore
from covmodel.genome.genes import Genes

CALLABLE_PERCENT = 80
HEADER = b"sample\tgene\tcontig\tstart\tend\tblind_targets\ttargets\n"


@dataclass(frozen=True)
class _Part(Sized):
    text: np.ndarray
    callable_s: np.ndarray
    targets_s: np.ndarray
    share_t: np.ndarray  # of the samples, for which a target is callable


@dataclass(frozen=True)
class _Written(Sums):
    n_bytes: int
    callable_s: np.ndarray
    targets_s: np.ndarray


def write_blind_spots(
    pool: Pool, store: EvidenceStore, targets: pd.DataFrame, genes: Genes, samples: pd.DataFrame, path: Path
) -> Future:
    """Start to write the table, in genome order. The future is the callable share of each sample and each target."""
    starts, size = np.flatnonzero(genes.opens_t), store.array("power").chunk_rows
    cuts = np.append(starts[np.diff(starts // size, prepend=-1) > 0], len(targets))
    places = targets[["contig", "start", "end"]].assign(gene=genes.names[genes.code_t], opens=genes.opens_t)
    names, failed_s = pool.share(_fields("\t", samples["sample"])), samples["failed"].to_numpy()
    path.write_bytes(HEADER)
    written = pool.share(_Written(len(HEADER), *np.zeros((2, len(samples)), np.int64)))
    shares = []
    for (low, high), home in zip(pairwise(cuts), pool.homes(), strict=False):
        part = pool.submit_at(home, _format_part, places[low:high], store=store, names=names, failed_s=failed_s)
        written = pool.submit(_append, path, part, written)
        shares.append(pool.submit(attrgetter("share_t"), part))
    return pool.submit(_callable_shares, written, *shares)


def _append(path: Path, part: _Part, before: _Written) -> _Written:
    """At a given place, so that it does no harm if Dask runs this again."""
    with open(path, "r+b") as file:
        file.seek(before.n_bytes)
        file.write(part.text.data)
    return before + _Written(len(part.text), part.callable_s, part.targets_s)


def _callable_shares(total: _Written, *shares_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return total.callable_s / total.targets_s.clip(1), np.concatenate(shares_t)


def _fields(ending: str, *columns: Any) -> pa.Array:
    """Each row's values as they stand in a line of the table, followed by `ending`."""
    texts = []
    for column in columns:
        text = pa.array(column).cast(pa.string())
        if column.dtype.kind != "i":
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(pc.match_substring_regex(text, '["\t\r\n]'), quoted, text)
        texts.append(text)
    joined = pc.binary_join_element_wise(pc.binary_join_element_wise(*texts, "\t"), ending, "")
    return joined.combine_chunks() if isinstance(joined, pa.ChunkedArray) else joined


def _format_part(places: pd.DataFrame, *, store: EvidenceStore, names: pa.Array, failed_s: np.ndarray) -> _Part:
    """Each line is four pieces of text that are formatted once: an exome has 20,000 lines for every sample."""
    percent_ts = store.array("power").read(places.index.to_numpy())
    starts, stops = stretches(places["opens"].to_numpy())
    piece_n4, share_t = np.empty((len(starts) * len(names), 4), np.int32), np.empty(len(places))
    callable_s, targets_s = np.zeros((2, len(names)), np.int32)
    n_lines = _list_blind(percent_ts, failed_s, starts, stops, piece_n4, callable_s, targets_s, share_t)
    place_t = np.arange(len(places)) - np.repeat(starts, stops - starts)
    pieces = [
        names,
        _fields("\t", places["gene"], places["contig"], places["start"]),
        _fields("\t", places["end"]),
        _fields("\n", place_t + 1, np.repeat(stops - starts, stops - starts)),
    ]
    text = pa.concat_arrays(pieces).take(piece_n4[:n_lines].ravel())
    _, offsets, characters = text.buffers()
    n_bytes = np.frombuffer(offsets, np.int32)[len(text)]
    return _Part(np.frombuffer(characters, np.uint8, n_bytes), callable_s, targets_s, share_t)


@compiled
def _list_blind(
    percent_ts: np.ndarray,
    failed_s: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    piece_n4: np.ndarray,
    callable_s: np.ndarray,
    targets_s: np.ndarray,
    share_t: np.ndarray,
) -> int:
    (n_targets, n_samples), n_lines = percent_ts.shape, 0
    count_s, first_s, last_s = (
        np.zeros(n_samples, np.int32),
        np.zeros(n_samples, np.int32),
        np.zeros(n_samples, np.int32),
    )
    for g in range(len(starts)):
        for t in range(starts[g], stops[g]):
            percent_s, seen, judged = percent_ts[t], np.int32(0), np.int32(0)
            for s in range(n_samples):
                present, is_callable = percent_s[s] != NO_COPY, (percent_s[s] >= CALLABLE_PERCENT) & ~failed_s[s]
                callable_s[s] += is_callable
                targets_s[s] += present
                seen, judged = np.int32(seen + is_callable), np.int32(judged + (present & ~failed_s[s]))
            share_t[t] = seen / max(int(judged), 1)
            for s in range(n_samples):
                blind = (percent_s[s] != NO_COPY) & ((percent_s[s] < CALLABLE_PERCENT) | failed_s[s])
                first_s[s] = np.int32(t) if count_s[s] == 0 else first_s[s]
                last_s[s] = np.int32(t) if blind else last_s[s]
                count_s[s] += blind
        for s in range(n_samples):
            if count_s[s]:
                piece_n4[n_lines, 0], piece_n4[n_lines, 1] = s, n_samples + first_s[s]
                piece_n4[n_lines, 2] = n_samples + n_targets + last_s[s]
                piece_n4[n_lines, 3] = n_samples + 2 * n_targets + starts[g] + count_s[s] - 1
                n_lines, count_s[s] = n_lines + 1, 0
    return n_lines
