"""Where a negative result cannot be trusted: the targets whose deletion would probably have been missed."""

from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.arrays import Sums, runs
from covmodel.blocks.kernels import compiled
from covmodel.blocks.pool import Future, Pool
from covmodel.blocks.store import replace_file
from covmodel.evidence import NO_COPY, EvidenceStore
from covmodel.genes import Genes

CALLABLE_PERCENT = 80
HEADER = b"sample\tgene\tcontig\tstart\tend\tblind_targets\ttargets\n"


@dataclass(frozen=True)
class Coverage(Sums):
    callable_s: np.ndarray
    targets_s: np.ndarray
    shares_t: list[np.ndarray]  # of callable samples, part by part


def write_blind_spots(
    pool: Pool, store: EvidenceStore, targets: pd.DataFrame, genes: Genes, samples: pd.DataFrame, path: Path
) -> Future:
    """Start to write the table, in genome order. The future is the callable share of each sample and each target."""
    starts, size = np.flatnonzero(genes.opens_t), store.array("power").chunk_rows
    cuts = np.append(starts[np.diff(starts // size, prepend=-1) > 0], len(targets))
    places = targets[["contig", "start", "end"]].assign(gene=genes.names[genes.code_t], opens=genes.opens_t)
    names, failed_s = pool.share(_fields("\t", samples["sample"])), samples["failed"].to_numpy()
    parts = (
        pool.submit(
            _write_part, places[low:high], path.with_suffix(f".{i}"), store=store, names=names, failed_s=failed_s
        )
        for i, (low, high) in enumerate(pairwise(cuts))
    )
    return pool.submit(_join, path, len(cuts) - 1, pool.merged(parts))


def _join(path: Path, n_parts: int, total: Coverage) -> tuple[np.ndarray, np.ndarray]:
    parts = (path.with_suffix(f".{i}").read_bytes() for i in range(n_parts))
    replace_file(path, chain([HEADER], parts))
    return total.callable_s / total.targets_s.clip(1), np.concatenate(total.shares_t)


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


def _write_part(
    places: pd.DataFrame, path: Path, *, store: EvidenceStore, names: pa.Array, failed_s: np.ndarray
) -> Coverage:
    """Each line is four pieces of text that are formatted once: an exome has 20,000 lines for every sample."""
    percent_ts = store.array("power").read(places.index.to_numpy())
    starts, stops = runs(places["opens"].to_numpy())
    piece_n4, callable_s, targets_s = (
        np.empty((len(starts) * len(names), 4), np.int32),
        *np.zeros((2, len(names)), np.int32),
    )
    share_t = np.empty(len(places))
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
    replace_file(path, [memoryview(characters)[: np.frombuffer(offsets, np.int32)[len(text)]]] if n_lines else [])
    return Coverage(callable_s, targets_s, [share_t])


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
            share_t[t] = seen / max(judged, 1)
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
