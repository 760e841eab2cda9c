"""Simulated cohorts with known CNVs, on GRCh37 coordinates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covmodel.core import limits
from covmodel.errors import InputError

AUTOSOME_MB = (249, 243, 198, 191, 180, 171, 159, 146, 141, 135, 135, 133, 115, 107, 102, 90, 81, 78, 59, 63, 48, 51)
# Where targets may lie. On X and Y that is outside the pseudoautosomal regions of every build.
SPANS = {str(i + 1): (100_001, mb * 1_000_000) for i, mb in enumerate(AUTOSOME_MB)} | {
    "X": (2_800_001, 153_900_000),
    "Y": (2_800_001, 28_000_000),
}
DEPTH = 200.0
BIN_LENGTH = 1000
MAX_EVENTS = 5_000_000  # by default, since the truth is held in memory
MAX_EVENT_BINS = 1000
MAX_EVENT_EXONS = 10
EVENT_MARGIN = 10  # neutral targets between two events of a sample
COPY_CHANGES = {-2: 0.05, -1: 0.45, 1: 0.45, 2: 0.05}
STRAY_COPIES = 0.005  # mismapped reads where there is no copy
CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class Simulation:
    """A cohort whose counts are drawn on demand, and are the same every time."""

    targets: pd.DataFrame  # contig start end name gc
    samples: pd.DataFrame  # sample sex
    _events: pd.DataFrame  # column first targets cn type
    _planted_4n: NDArray  # the same but for type, in the order of `first`
    _male_s: NDArray
    _depth_s: NDArray
    _noise_s: NDArray
    _factors_ks: NDArray
    _gc_weights_gs: NDArray
    _seed: int
    recipe: dict[str, Any] | None

    @property
    def truth(self) -> pd.DataFrame:
        """The planted events: sample contig start end type cn targets, 1-based and inclusive."""
        events = self._events
        first = self.targets.iloc[events["first"]].reset_index(drop=True)
        last = self.targets.iloc[events["first"] + events["targets"] - 1].reset_index(drop=True)
        sample = self.samples["sample"].iloc[events["column"]].reset_index(drop=True)
        return pd.concat([sample, first[["contig", "start"]], last["end"], events[["type", "cn", "targets"]]], axis=1)

    @property
    def n_events(self) -> int:
        return len(self._events)

    def counts(self) -> pd.DataFrame:
        """The whole matrix in memory: contig start end name, then one column per sample."""
        counts = pd.DataFrame(np.concatenate(list(map(self.draw, self.cuts()))), columns=list(self.samples["sample"]))
        return pd.concat([self.targets.iloc[:, :4], counts], axis=1)

    def cuts(self) -> Iterator[range]:
        """The rows that are drawn together: about a million cells at a time."""
        step = max(1, CHUNK_CELLS // len(self.samples))
        return (range(low, min(low + step, len(self.targets))) for low in range(0, len(self.targets), step))

    def score(self, calls: pd.DataFrame) -> tuple[int, int]:
        """How many planted events overlap a call of their sample and type, and how many calls overlap none."""
        hits = overlapping(self.truth, calls.reset_index(drop=True))
        return hits["event"].nunique(), len(calls) - hits["call"].nunique()

    def draw(self, cut: range) -> NDArray:
        """The counts of one of `cuts()`. Threads may draw at once."""
        rows, begin = self.targets.iloc[cut.start : cut.stop], cut.start
        rng = np.random.default_rng([self._seed, 1, begin])
        gc_t = (rows["gc"].to_numpy() - 0.48) / 0.1
        log_bias_ts = (
            rng.normal(0, 0.6, (len(rows), 1))
            + rng.normal(size=(len(rows), len(self._factors_ks))) @ self._factors_ks
            + np.column_stack([gc_t, gc_t**2 - 1]) @ self._gc_weights_gs
        )
        copies_ts = self._with_events(_ploidy(rows["contig"].to_numpy()[:, None], self._male_s), begin)
        mean_ts = np.exp(log_bias_ts) * self._depth_s * np.maximum(copies_ts, STRAY_COPIES) / 2
        dispersion_ts = rng.lognormal(np.log(0.003), 0.6, (len(rows), 1)) * self._noise_s
        return rng.poisson(mean_ts * rng.gamma(1 / dispersion_ts, dispersion_ts))

    def _with_events(self, copies_ts: NDArray, begin: int) -> NDArray:
        near = self._planted_4n[
            :, slice(*self._planted_4n[1].searchsorted([begin - MAX_EVENT_BINS, begin + len(copies_ts)]))
        ]
        for column, first, length, cn in near[:, near[1] + near[2] > begin].T.tolist():
            copies_ts[max(first - begin, 0) : first - begin + length, column] = cn
        return copies_ts


def overlapping(truth: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Each `event` with each `call` of its sample and type that overlaps it, by their indices."""
    pairs = truth.reset_index(names="event").merge(
        calls.reset_index(names="call"), on=["sample", "contig", "type"], suffixes=("", "_called")
    )
    return pairs[(pairs["start_called"] <= pairs["end"]) & (pairs["end_called"] >= pairs["start"])]


def simulate(
    n_samples: int,
    n_targets: int,
    seed: int = 1,
    *,
    depth: float = DEPTH,
    n_factors: int = 4,
    events_per_sample: int | None = None,
    tiled: bool = False,
) -> Simulation:
    """Simulate negative-binomial counts with bias factors, GC bias, both sexes and planted CNVs.

    `depth` is the median count of two copies. Targets are the exons of genes, with events of 1 to 10 exons,
    or with `tiled` abutting 1 kb bins, with events of up to 1 Mb. Millions of either are made shorter, so that they
    fit. `events_per_sample` defaults to one per 5,000 targets, at least 2, and at most MAX_EVENTS in all. It is an
    upper bound: an event that finds no room in its sample is dropped.
    """
    if not 1 <= n_samples <= limits.MAX_SAMPLES or not 1 <= n_targets <= limits.MAX_TARGETS or seed < 0:
        raise InputError(
            f"Cannot simulate {n_samples:,} samples x {n_targets:,} targets with seed {seed}. "
            f"Ask for 1 to {limits.MAX_SAMPLES:,} samples, 1 to {limits.MAX_TARGETS:,} targets and a seed of 0 or more."
        )
    rng = np.random.default_rng([seed, 0])
    layout = _bins if tiled else _exons
    parts = [layout(contig, n, rng).assign(contig=contig) for contig, n in _targets_by_contig(n_targets).items() if n]
    targets = pd.concat(parts, ignore_index=True)[["contig", "start", "end", "name"]]
    targets["gc"] = rng.beta(12, 13, n_targets).round(4)
    male_s = rng.permutation(n_samples) % 2 == 1
    samples = pd.DataFrame({"sample": [f"S{i + 1:04d}" for i in range(n_samples)], "sex": np.where(male_s, "XY", "XX")})
    if events_per_sample is None:
        events_per_sample = max(2, min(n_targets // 5000, MAX_EVENTS // n_samples))

    def ploidy_at(row: NDArray, column: NDArray) -> NDArray:
        return _ploidy(targets["contig"].iloc[row].to_numpy(), male_s[column])

    run_t = pd.factorize(targets["contig" if tiled else "name"])[0]
    events = plant_events(run_t, ploidy_at, n_samples, events_per_sample, tiled, rng)
    return Simulation(
        targets,
        samples,
        events,
        np.ascontiguousarray(events.sort_values("first")[["column", "first", "targets", "cn"]].to_numpy(int).T),
        male_s,
        _depth_s=depth * rng.lognormal(0, 0.25, n_samples),
        _noise_s=rng.lognormal(0, 0.25, n_samples),
        _factors_ks=rng.normal(size=(n_factors, n_samples)) * 0.15 * 0.8 ** np.arange(n_factors)[:, None],
        _gc_weights_gs=rng.normal(size=(2, n_samples)) * [[0.08], [0.02]],
        _seed=seed,
        recipe=None,
    )


def _ploidy(contig: NDArray, male: NDArray) -> NDArray:
    return np.where(contig == "X", 2 - male, np.where(contig == "Y", male, 2))


def _targets_by_contig(n_targets: int) -> dict[str, int]:
    """Targets in proportion to length. Small panels get more on X and Y, so that they can tell sex."""
    lengths = np.array([end - start for start, end in SPANS.values()])
    sex = np.maximum(n_targets * lengths[-2:] // lengths.sum(), np.minimum(n_targets // 10, [20, 10]))
    borders = (n_targets - sex.sum()) * np.cumsum(lengths[:-2]) // lengths[:-2].sum()
    return dict(zip(SPANS, [*np.diff(borders, prepend=0), *sex], strict=True))


def _bins(contig: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    low, high = SPANS[contig]
    length = min(BIN_LENGTH, (high - low) // n)
    start = low + length * (np.arange(n) + ((high - low) // length - n) // 2)
    return pd.DataFrame({"start": start, "end": start + length - 1, "name": "."})


def _exons(contig: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Genes of 3 to 18 exons, evenly spread over the contig."""
    low, high = SPANS[contig]
    gene = np.repeat(np.arange(n), rng.integers(3, 19, n))[:n]
    length = rng.integers(80, 280, n) // (1 + 280 * n // (high - low))
    room = high - low - length.sum()
    gap = rng.lognormal(np.log(2000), 0.8, n)
    gap *= min(1, room / 2 / gap.sum())
    offset = np.cumsum(gap) + (room - gap.sum()) * (gene + 0.5) / (gene[-1] + 1)
    start = low + offset.astype(int) + np.cumsum(length) - length
    return pd.DataFrame({"start": start, "end": start + length - 1, "name": [f"GENE{contig}G{g + 1}" for g in gene]})


def plant_events(
    run_t: NDArray,
    ploidy_at: Callable[[NDArray, NDArray], NDArray],
    n_samples: int,
    per_sample: int,
    tiled: bool,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Events that stay inside a run of targets, such as a gene, and apart within a sample."""
    column = np.repeat(np.arange(n_samples), per_sample)
    first = rng.integers(len(run_t), size=len(column))
    if tiled:
        length = np.rint(MAX_EVENT_BINS ** rng.random(len(column))).astype(int)
    else:
        length = rng.integers(1, MAX_EVENT_EXONS + 1, len(column))
    run_begin, run_end = (np.searchsorted(run_t, run_t[first] + step) for step in (0, 1))
    length = np.minimum(length, run_end - run_begin)
    first = np.minimum(first, run_end - length)
    ploidy = ploidy_at(first, column)
    cn = np.maximum(ploidy + rng.choice(list(COPY_CHANGES), len(column), p=list(COPY_CHANGES.values())), 0)
    kind = np.where(cn < ploidy, "DEL", "DUP")
    events = pd.DataFrame({"column": column, "first": first, "targets": length, "cn": cn, "type": kind})
    events = events[ploidy > 0].sort_values(["column", "first"])
    reach = (events["first"] + events["targets"]).groupby(events["column"]).cummax()
    earlier_reach = reach.groupby(events["column"]).shift(fill_value=-EVENT_MARGIN)
    return events[events["first"] >= earlier_reach + EVENT_MARGIN].reset_index(drop=True)
