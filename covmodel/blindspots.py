"""Where a negative result cannot be trusted: the targets whose deletion would probably have been missed."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.arrays import Sums, runs
from covmodel.blocks.kernels import compiled
from covmodel.blocks.pool import Future, Pool
from covmodel.evidence import NO_COPY, EvidenceStore
from covmodel.genes import Genes
from covmodel.io.tsv import tsv_bytes

CALLABLE_PERCENT = 80


@dataclass(frozen=True)
class Coverage(Sums):
    callable_s: np.ndarray
    targets_s: np.ndarray


def write_blind_spots(
    pool: Pool, store: EvidenceStore, targets: pd.DataFrame, genes: Genes, samples: pd.DataFrame, path: Path
) -> Future:
    """Start to write the table, in genome order. The future is the callable share of each sample and each target."""
    starts, size = np.flatnonzero(genes.opens_t), store.array("power").chunk_rows
    cuts = np.append(starts[np.diff(starts // size, prepend=-1) > 0], len(targets))
    places = targets[["contig", "start", "end"]].assign(gene=genes.names[genes.code_t], opens=genes.opens_t)
    names, failed_s = pool.share(pa.array(samples["sample"], pa.string())), samples["failed"].to_numpy()
    parts = [
        pool.submit(
            _write_part, places[low:high], path.with_suffix(f".{i}"), store=store, names=names, failed_s=failed_s
        )
        for i, (low, high) in enumerate(pairwise(cuts))
    ]
    return pool.submit(_join, path, *parts)


def _join(path: Path, *parts: tuple[Coverage, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    with open(path, "wb") as joined:
        joined.writelines(path.with_suffix(f".{i}").read_bytes() for i in range(len(parts)))
    coverages, shares_t = zip(*parts, strict=True)
    total = sum(coverages[1:], coverages[0])
    return total.callable_s / total.targets_s.clip(1), np.concatenate(shares_t)


def _write_part(
    places: pd.DataFrame, path: Path, *, store: EvidenceStore, names: pa.Array, failed_s: np.ndarray
) -> tuple[Coverage, np.ndarray]:
    percent_ts = store.array("power").read(places.index.to_numpy())
    present_ts = percent_ts != NO_COPY
    callable_ts = (percent_ts >= CALLABLE_PERCENT) & ~failed_s
    blind_ts = present_ts & ~callable_ts
    starts, stops = runs(places["opens"].to_numpy())
    blind_gs, first_gs, last_gs = (np.empty((len(starts), len(failed_s)), np.int32) for _ in range(3))
    _summarize(blind_ts, starts, stops, blind_gs, first_gs, last_gs)
    gene, sample = np.nonzero(blind_gs)

    def of_gene(column: str) -> pa.Array:
        return pa.array(places[column].iloc[starts], pa.string()).take(gene)

    columns = {
        "sample": names.take(sample),
        "gene": of_gene("gene"),
        "contig": of_gene("contig"),
        "start": places["start"].to_numpy()[first_gs[gene, sample]],
        "end": places["end"].to_numpy()[last_gs[gene, sample]],
        "blind_targets": blind_gs[gene, sample],
        "targets": (stops - starts)[gene],
    }
    path.write_bytes(tsv_bytes(pa.table(columns), header=bool(places.index[0] == 0)))
    share_t = callable_ts.sum(axis=1) / (present_ts & ~failed_s).sum(axis=1).clip(1)
    return Coverage(callable_ts.sum(axis=0), present_ts.sum(axis=0)), share_t


@compiled
def _summarize(
    blind_ts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    count_gs: np.ndarray,
    first_gs: np.ndarray,
    last_gs: np.ndarray,
) -> None:
    for g in range(len(starts)):
        count, first, last = count_gs[g], first_gs[g], last_gs[g]
        count[:], first[:], last[:] = 0, 0, 0
        for t in range(starts[g], stops[g]):
            for s in range(len(count)):
                blind = blind_ts[t, s]
                first[s] = t if count[s] == 0 else first[s]
                last[s] = t if blind else last[s]
                count[s] += blind
