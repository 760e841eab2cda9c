"""What a run found, as DataFrames and as a folder."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from covmodel.cohort import ScratchFolder
from covmodel.contigs import canonical_contig
from covmodel.errors import InputError
from covmodel.evidence import NO_COPY, EvidenceStore
from covmodel.genotypes import batches, genotype
from covmodel.io.atomic import whole_folder
from covmodel.io.tsv import read_tsv, tsv_bytes
from covmodel.layout import Coordinates
from covmodel.model import Model

TABLES = ("calls", "samples", "targets", "sites", "ploidy", "factors")
MAX_SAVED_GENOTYPES = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The tables are those of docs/outputs.md, and `run` is run.json."""

    calls: pd.DataFrame
    samples: pd.DataFrame
    targets: pd.DataFrame
    sites: pd.DataFrame
    ploidy: pd.DataFrame
    factors: pd.DataFrame
    model: Model
    run: dict[str, Any]
    evidence: EvidenceStore
    blind_spots_file: Path
    scratch: ScratchFolder | None = field(default=None)  # holds the last two until they are saved

    def __repr__(self) -> str:
        return f"Result({(self.calls['filter'] == 'PASS').sum():,} PASS calls in {len(self.samples):,} samples)"

    @property
    def notes(self) -> list[str]:
        """What a reader of the calls should know."""
        return self.run["notes"]

    @cached_property
    def blind_spots(self) -> pd.DataFrame:
        return read_tsv(self.blind_spots_file)

    def power(self) -> pd.DataFrame:
        """Targets x samples: the chance that a one-copy deletion of that target alone would have been a PASS call."""
        percent_ts = self.evidence.array("power").read(np.arange(len(self.targets)))
        power_ts = np.where(percent_ts == NO_COPY, np.nan, percent_ts * ~self.samples["failed"].to_numpy() / 100)
        return pd.DataFrame(power_ts, columns=self.samples["sample"].to_list())

    def genotype(self, intervals: pd.DataFrame | None = None) -> pd.DataFrame:
        """Every sample's copy number over each interval (contig, start, end), by default each of `sites`."""
        return pd.concat(self.genotype_batches(intervals), ignore_index=True)

    def genotype_batches(self, intervals: pd.DataFrame | None = None) -> Iterator[pd.DataFrame]:
        """The same table in parts, for when it would not fit in memory."""
        if intervals is None:
            intervals = self.sites[["site", "contig", "start", "end"]]
        first_j, stop_j = self._rows_of(intervals)
        names, failed_s = self.samples["sample"].array, self.samples["failed"].to_numpy()
        for batch in batches(len(intervals), len(names)):
            found = genotype(first_j[batch], stop_j[batch], store=self.evidence, failed_s=failed_s)
            interval, sample = np.indices(found.cn_js.shape).reshape(2, -1)
            yield (
                intervals.iloc[batch]
                .iloc[interval]
                .assign(
                    sample=names.take(sample),
                    cn=pd.arrays.IntegerArray(found.cn_js.ravel(), found.cn_js.ravel() < 0),
                    ploidy=found.ploidy_js.ravel(),
                    quality=found.quality_js.ravel().astype(np.float64).round(1),
                    ratio=found.ratio_js.ravel().astype(np.float64).round(3),
                    targets=found.targets_js.ravel(),
                )
            )

    def _rows_of(self, intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """From the first to the last target whose middle lies in each interval, or else that overlaps it."""
        if missing := {"contig", "start", "end"} - set(intervals.columns):
            raise InputError(f"The intervals lack {', '.join(sorted(missing))}. Give contig, start and end.")
        places = Coordinates(self.targets)
        bounds = np.searchsorted(places.contig_t, np.arange(len(places.names) + 1))
        index = {name: i for i, name in enumerate(places.names)}
        key_t, middle_t = places.contig_t.astype(np.int64) << 32, (places.start_t + places.end_t) // 2
        reach_t = np.maximum.accumulate(key_t + places.end_t) - key_t
        rows = np.zeros((2, len(intervals)), np.int64)
        for j, (contig, start, end) in enumerate(intervals[["contig", "start", "end"]].itertuples(index=False)):
            i = index.get(canonical_contig(str(contig)))
            if i is None or not 0 < start <= end:
                fault = (
                    "no target lies on that contig" if i is None else "it must run from a start of 1 or more to its end"
                )
                raise InputError(f"Cannot genotype {contig}:{start}-{end}: {fault}.")
            low = bounds[i] + np.searchsorted(reach_t[bounds[i] : bounds[i + 1]], start)
            high = bounds[i] + np.searchsorted(places.start_t[bounds[i] : bounds[i + 1]], end, side="right")
            inside = low + np.flatnonzero((middle_t[low:high] >= start) & (middle_t[low:high] <= end))
            rows[:, j] = (inside[0], inside[-1] + 1) if len(inside) else (low, max(low, high))
        return rows[0], rows[1]

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the folder, which appears whole or not at all."""
        started = time.perf_counter()
        with whole_folder(Path(out), overwrite) as folder:
            for name in TABLES:
                (folder / f"{name}.tsv").write_bytes(tsv_bytes(getattr(self, name)))
            if len(self.sites) * len(self.samples) <= MAX_SAVED_GENOTYPES:
                (folder / "genotypes.tsv").write_bytes(tsv_bytes(self.genotype()))
            _link_or_copy(self.blind_spots_file, folder / "blind_spots.tsv")
            shutil.copytree(self.evidence.path, folder / "evidence", copy_function=_link_or_copy)
            self.model.save(folder / "model")
            self.run["seconds"]["save"] = round(time.perf_counter() - started, 3)
            (folder / "run.json").write_text(json.dumps(self.run, indent=2) + "\n")

    @classmethod
    def load(cls, out: str | os.PathLike[str]) -> Self:
        """Open a folder that `save` or `covmodel run` wrote."""
        folder = Path(out).absolute()
        if not (folder / "run.json").is_file():
            raise InputError(f"{out} is not a covmodel result: it has no run.json. Give the OUT of `covmodel run`.")
        tables: dict[str, Any] = {name: read_tsv(folder / f"{name}.tsv") for name in TABLES}
        return cls(
            **tables,
            model=Model.load(folder / "model"),
            run=json.loads((folder / "run.json").read_text()),
            evidence=EvidenceStore(folder / "evidence"),
            blind_spots_file=folder / "blind_spots.tsv",
        )


def _link_or_copy(source: str | Path, destination: str | Path) -> None:
    """These files are large and are never changed, so a link will do wherever the file system allows one."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
