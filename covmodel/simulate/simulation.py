"""A simulated cohort, whose counts are drawn a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from covmodel.simulate.events import PlantedEvents, overlapping

TARGET_COLUMNS = ["contig", "start", "end", "name"]  # those that a matrix of counts starts with
CHUNK_CELLS = 1_000_000  # by judgement: a few tens of MB for each thread. A change alters the cohort of every seed.
STRAY_COPIES = 0.005  # by judgement: the mismapped reads where there is no copy
NOISE_LOG_SPREAD = 0.25  # of the samples' noise scales. By judgement: the noisiest has some three times the least.

# One seed gives separate streams of random numbers: one for the cohort's design, and one for each chunk's counts.
DESIGN_STREAM = 0
COUNTS_STREAM = 1


class CountSource(Protocol):
    """The assay and the samples of a simulation, which turn copy numbers into counts."""

    def ploidy(self, rows: slice) -> np.ndarray:
        """Return a new array of the normal copy numbers in some rows, as targets x samples."""

    def draw(self, rows: slice, copies_ts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return random counts for some rows, given their copy numbers."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Simulation:
    """A cohort with known CNVs. Its counts are drawn on demand, and are the same every time.

    Attributes
    ----------
    targets
        A row for each target, with `contig`, `start`, `end`, `name` and `gc`.
    samples
        A row for each sample, with `sample` and `sex`.
    events
        The planted events, which `truth` gives as a table of intervals.
    source
        What turns copy numbers into counts.
    seed
        The seed of all random numbers.
    recipe
        The recipe of counting that the written counts state, if any.
    """

    targets: pd.DataFrame
    samples: pd.DataFrame
    events: PlantedEvents
    source: CountSource
    seed: int
    recipe: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Simulation: {len(self.samples):,} samples x {len(self.targets):,} targets, {self.n_events:,} events>"

    @property
    def truth(self) -> pd.DataFrame:
        """The planted events, with `sample`, `contig`, `start`, `end`, `type`, `cn` and their number of `targets`.

        Coordinates are 1-based and inclusive.
        """
        events = self.events.table
        first_n = events["first"].to_numpy()
        last_n = first_n + events["targets"].to_numpy() - 1
        return pd.DataFrame(
            {
                "sample": self.samples["sample"].array.take(events["column"].to_numpy()),
                "contig": self.targets["contig"].array.take(first_n),
                "start": self.targets["start"].array.take(first_n),
                "end": self.targets["end"].array.take(last_n),
                "type": events["type"],
                "cn": events["cn"],
                "targets": events["targets"],
            }
        )

    @property
    def n_events(self) -> int:
        """The number of planted events."""
        return len(self.events.table)

    def counts(self) -> pd.DataFrame:
        """Draw the whole matrix in memory.

        Returns
        -------
        DataFrame
            The columns `contig`, `start`, `end` and `name`, and then one of counts for each sample.
        """
        counts_ts = np.concatenate([self.draw(rows) for rows in self.chunks()])
        counts = pd.DataFrame(counts_ts, columns=list(self.samples["sample"]))
        return pd.concat([self.targets[TARGET_COLUMNS], counts], axis=1)

    def score(self, calls: pd.DataFrame) -> tuple[int, int]:
        """Compare calls with the truth. A call matches an event of its sample and type that it overlaps.

        Parameters
        ----------
        calls
            A table with `sample`, `contig`, `start`, `end` and `type`, such as some rows of `Result.calls`.

        Returns
        -------
        n_found : int
            The number of planted events that some call matches.
        n_unplanted : int
            The number of calls that match no planted event.
        """
        pairs = overlapping(self.truth, calls.reset_index(drop=True))
        return pairs["event"].nunique(), len(calls) - pairs["call"].nunique()

    def chunks(self) -> Iterator[range]:
        """Yield the ranges of rows that are drawn together."""
        n_targets = len(self.targets)
        n_rows = max(1, CHUNK_CELLS // len(self.samples))
        for first in range(0, n_targets, n_rows):
            yield range(first, min(first + n_rows, n_targets))

    def draw(self, chunk: range) -> np.ndarray:
        """Return the counts of one of `chunks`, as targets x samples. Several threads may draw at once."""
        rows = slice(chunk.start, chunk.stop)
        copies_ts = self.source.ploidy(rows)
        self.events.apply(copies_ts, chunk)
        rng = np.random.default_rng([self.seed, COUNTS_STREAM, chunk.start])
        return self.source.draw(rows, np.maximum(copies_ts, STRAY_COPIES), rng)


def draw_sexes(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Choose half of the samples at random, and tell for each sample whether it is one of those males."""
    return rng.permutation(n_samples) % 2 == 1


def sample_table(is_male_s: np.ndarray) -> pd.DataFrame:
    """Return the names and the sexes of simulated samples."""
    names = [f"S{index + 1:04d}" for index in range(len(is_male_s))]
    return pd.DataFrame({"sample": names, "sex": np.where(is_male_s, "XY", "XX")})


def normal_copies(is_x: np.ndarray, is_y: np.ndarray, is_male: np.ndarray) -> np.ndarray:
    """Return the copy number that cells have without an event. The arguments broadcast against one another."""
    x_copies = np.where(is_male, 1, 2)
    y_copies = np.where(is_male, 1, 0)
    return np.select([is_x, is_y], [x_copies, y_copies], default=2)
