"""The rows of the count matrix, and the stretch of the genome that each takes its reads from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.core import limits
from covmodel.core.arrays import spans
from covmodel.counting.header import Contig
from covmodel.counting.options import Recipe
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, contig_rank

CONTIG_STRIDE = 2**32  # a place in the genome is its contig's number times this, plus its position


@dataclass(frozen=True)
class Windows:
    """Sorted places, with both ends included. Only amplicons overlap."""

    contigs: tuple[str, ...]  # canonical
    lengths: np.ndarray  # of the contigs
    first_t: np.ndarray
    last_t: np.ndarray

    @property
    def contig_t(self) -> np.ndarray:
        return self.first_t // CONTIG_STRIDE

    def take(self, rows: np.ndarray) -> "Windows":
        return Windows(self.contigs, self.lengths, self.first_t[rows], self.last_t[rows])


def make_plan(
    intervals: pd.DataFrame | None, source: object, contigs: dict[str, Contig], bam: Path, recipe: Recipe
) -> tuple[pd.DataFrame, Windows]:
    """The targets (contig, start, end, name), unpadded and spelt as in `bam`, and their windows."""
    if intervals is None:
        intervals = _chromosomes(contigs)
    codes, spellings = pd.factorize(intervals["contig"])
    spelling = {canonical_contig(name): name for name in spellings}
    keys = sorted(spelling, key=contig_rank)
    number = {key: index for index, key in enumerate(keys)}
    contig_t = np.array([number[canonical_contig(name)] for name in spellings], np.int64)[codes]
    # A contig that the reads' genome lacks has no end to check.
    known = [contigs.get(key, Contig(spelling[key], limits.MAX_POSITION)) for key in keys]
    lengths = np.array([contig.length for contig in known], np.int64)
    _check_fit(intervals, np.where(np.array(keys) == "MT", limits.MAX_POSITION, lengths)[contig_t], source, bam)

    first_t, last_t = (contig_t * CONTIG_STRIDE + intervals[end].to_numpy(np.int64) for end in ("start", "end"))
    name_t = intervals["name"].to_numpy(object)
    order = np.lexsort((pd.factorize(name_t, sort=True)[0], last_t, first_t))
    first_t, last_t, name_t = _merge(first_t[order], last_t[order], name_t[order], recipe.assay == "amplicon")
    if recipe.bin_size:
        first_t, last_t, name_t = _bins(first_t, last_t, name_t, recipe.bin_size)
    targets = pd.DataFrame(
        {
            "contig": np.array([contig.name for contig in known], object)[first_t // CONTIG_STRIDE],
            "start": first_t % CONTIG_STRIDE,
            "end": last_t % CONTIG_STRIDE,
            "name": name_t,
        }
    )
    if recipe.padding:
        first_t, last_t = _pad(first_t, last_t, lengths, recipe.padding)
    return targets, Windows(tuple(keys), lengths, first_t, last_t)


def _chromosomes(contigs: dict[str, Contig]) -> pd.DataFrame:
    """Without alternate, decoy and unplaced contigs, where names tell them apart."""
    keys = [key for key in contigs if key.isdecimal() or key in ("X", "Y") or "1" not in contigs]
    return pd.DataFrame([(key, 1, contigs[key].length, "") for key in keys], columns=["contig", "start", "end", "name"])


def _check_fit(intervals: pd.DataFrame, length_t: np.ndarray, source: object, bam: Path) -> None:
    if len(beyond := np.flatnonzero(intervals["end"].to_numpy() > length_t)):
        target = intervals.iloc[beyond[0]]
        raise InputError(
            f"{source}: the target {target['contig']}:{target['start']}-{target['end']} lies past the end of that "
            f"contig, which has {length_t[beyond[0]]:,} bases in {bam} (such targets: {len(beyond):,}). "
            "The targets are probably of another genome build. Give those of the build that the reads were aligned to."
        )


def _merge(first_t: np.ndarray, last_t: np.ndarray, name_t: np.ndarray, only_equal: bool) -> tuple[np.ndarray, ...]:
    """Overlapping targets become one, which has the first name among them. Abutting ones stay apart."""
    if only_equal:
        is_new = (np.diff(first_t) != 0) | (np.diff(last_t) != 0)
    else:
        is_new = first_t[1:] > np.maximum.accumulate(last_t)[:-1]
    opens = np.flatnonzero(np.r_[True, is_new])
    named = np.minimum.reduceat(np.where(name_t == "", len(name_t), np.arange(len(name_t))), opens)
    return first_t[opens], np.maximum.reduceat(last_t, opens), np.append(name_t, "")[named]


def _bins(first_t: np.ndarray, last_t: np.ndarray, name_t: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    n_bins_t = (last_t - first_t) // size + 1
    if n_bins_t.sum() > limits.MAX_TARGETS:
        raise InputError(
            f"Bins of {size:,} bases make {n_bins_t.sum():,} targets, past the limit of {limits.MAX_TARGETS:,}. "
            "Give a larger --bin-size."
        )
    row = np.repeat(np.arange(len(first_t)), n_bins_t)
    first = first_t[row] + size * spans(np.zeros_like(n_bins_t), n_bins_t)
    return first, np.minimum(first + size - 1, last_t[row]), name_t[row]


def _pad(first_t: np.ndarray, last_t: np.ndarray, lengths: np.ndarray, padding: int) -> tuple[np.ndarray, np.ndarray]:
    """Pads end at the contig's ends, and halfway to a neighbour, so that no base is in two windows."""
    contig_t = first_t // CONTIG_STRIDE
    origin_t = contig_t * CONTIG_STRIDE
    first = np.maximum(first_t - padding, origin_t + 1)
    last = np.maximum(last_t, np.minimum(last_t + padding, origin_t + lengths[contig_t]))
    left = np.flatnonzero(last[:-1] >= first[1:])
    last[left] = (last_t[left] + first_t[left + 1]) // 2
    first[left + 1] = last[left] + 1
    return first, last
