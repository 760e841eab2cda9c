"""What the page holds. Each part has a limit, and what a limit leaves out is put in words for the reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.blocks.store import MatrixStore
from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.core.arrays import changes, stretches
from covmodel.data.findings import Findings
from covmodel.genome.genes import EXON_SUFFIX
from covmodel.report.cells import read_cells
from covmodel.report.health import sample_health
from covmodel.report.packing import columns, texts
from covmodel.report.windows import choose_windows

SPREAD_STEPS, NO_SPREAD = 64, 255  # for the cohort's ratios, as one byte each
RANKING = "PASS calls come first, the rarest before the common, and then the highest quality."


@dataclass(frozen=True)
class Limits:
    calls: int = 100_000
    gene_characters: int = 5_000_000  # of all calls together
    points: int = 800_000  # of all plots together
    rows: int = 250_000  # of targets, and of genes
    blind_bits: int = 64_000_000
    spread_samples: int = 64


class Content:
    def __init__(self, result: Findings, limits: Limits) -> None:
        self.result, self.limits = result, limits
        self.genes, self.ratios = result.genes, result.copy_ratios
        self.omitted: list[str] = []

    def build(self) -> dict[str, Any]:
        result, names = self.result, pd.Index(self.result.samples["sample"])
        calls = self._ranked_calls()
        first_j, stop_j = (result.call_rows.loc[calls.index, name].to_numpy() for name in ("first", "stop"))
        calls = calls.assign(sample=names.get_indexer(calls["sample"]), first=first_j, stop=stop_j)
        plots = self._plots(calls)
        all_calls_s = np.bincount(names.get_indexer(result.calls["sample"]), minlength=len(names))
        left_out_s = all_calls_s - np.bincount(calls["sample"], minlength=len(names))
        sweeps = pd.DataFrame(result.run["sweeps"], columns=["change", "factors"], dtype=np.float64)
        return {
            "run": {name: result.run[name] for name in ("version", "genome", "factors", "converged", "notes")}
            | {
                "tolerance": result.run["options"]["tolerance"],
                "inputs": [Path(path).name for path in result.run["inputs"]],
            },
            "totals": {
                "targets": len(result.targets),
                "calls": len(result.calls),
                "passing": int((result.calls["filter"] == "PASS").sum()),
                "statuses": result.targets["status"].value_counts().to_dict(),
            },
            "sweeps": columns(sweeps),
            "samples": columns(sample_health(result).assign(left_out=left_out_s)),
            "ploidy": result.evidence.baseline("ploidy_rs"),
            "exon_suffix": EXON_SUFFIX.removeprefix("(?i)"),
            "calls": columns(calls),
            "plots": plots,
            **self._places(plots["rows"]),
            "blind": self._blind_spots(),
            "omitted": self.omitted,
        }

    def _ranked_calls(self) -> pd.DataFrame:
        calls = self.result.calls
        passes_j = (calls["filter"] == "PASS").to_numpy()
        frequency_j, quality_j = (calls[name].to_numpy(np.float64) for name in ("frequency", "quality"))
        kept, dropped = np.split(np.lexsort((-quality_j, frequency_j * passes_j, ~passes_j)), [self.limits.calls])
        if len(dropped):
            self.omitted.append(f"The table lacks {_count(passes_j[dropped])}. {RANKING} calls.tsv has them all.")
        calls = calls.iloc[kept].reset_index(drop=True)
        length_j = calls["genes"].str.len().to_numpy(np.int64)
        by_length = np.argsort(length_j)
        unlisted_j = np.isin(
            np.arange(len(calls)), by_length[length_j[by_length].cumsum() > self.limits.gene_characters]
        )
        if unlisted_j.any():
            self.omitted.append(
                f"The genes of the longest calls ({unlisted_j.sum():,} in all) are not listed, so every search by "
                "gene shows those calls. calls.tsv has their genes."
            )
        return calls.assign(genes=calls["genes"].where(~unlisted_j, ""), unlisted=unlisted_j)

    def _plots(self, calls: pd.DataFrame) -> dict[str, Any]:
        targets, ratios, limits = self.result.targets, self.ratios, self.limits
        first_j, stop_j, sample_j = (calls[name].to_numpy() for name in ("first", "stop", "sample"))
        passes_j = (calls["filter"] == "PASS").to_numpy()
        stretch_t = changes(pd.factorize(targets["contig"])[0], ratios.region_t)
        room = limits.points if len(targets) <= limits.rows else min(limits.points, limits.rows)
        windows = choose_windows(first_j, stop_j, passes_j, self.genes.opens_t, stretch_t, room)
        drawn = len(windows.low_j)
        if drawn < len(calls):
            self.omitted.append(
                f"The table has no plot for {_count(passes_j[drawn:])}. {RANKING} Each shows the command for it."
            )
        sound = np.flatnonzero(~self.result.samples["failed"].to_numpy())
        cohort = sound[np.linspace(0, len(sound) - 1, min(len(sound), limits.spread_samples)).round().astype(np.int64)]
        cells = read_cells(self.result, windows.rows(), np.repeat(sample_j[:drawn], windows.points_j), cohort)
        spread_tn = np.nan_to_num(np.rint(cells.spread_tn * SPREAD_STEPS).clip(0, NO_SPREAD - 1), nan=NO_SPREAD)
        return {
            "low": windows.low_j,
            "step": windows.step_j,
            "offset": np.r_[0, windows.points_j.cumsum()],
            "normal": ratios.normal_rs[ratios.region_t[first_j[:drawn]], sample_j[:drawn]],
            "count": cells.count_j,
            "expected": cells.expected_j,
            "rows": cells.row_t,
            "spread": spread_tn.astype(np.uint8),
            "spread_steps": SPREAD_STEPS,
            "no_spread": NO_SPREAD,
            "cohort": len(cohort),
        }

    def _places(self, plotted: np.ndarray) -> dict[str, Any]:
        """Targets and genes: all, or else those that the plots show."""
        targets, (starts, stops) = self.result.targets, stretches(self.genes.opens_t)
        ends = np.maximum.reduceat(targets["end"].to_numpy(), starts)
        all_targets, all_genes = len(targets) <= self.limits.rows, len(starts) <= self.limits.rows
        listed = targets if all_targets else targets.iloc[plotted]
        chosen = slice(None) if all_genes else np.unique(np.searchsorted(stops, plotted, side="right"))
        starts, stops, ends = starts[chosen], stops[chosen], ends[chosen]
        genes = targets[["contig", "start"]].iloc[starts]
        genes = genes.assign(end=ends, first=starts, stop=stops, region=self.ratios.region_t[starts])
        return {
            "targets": {
                "rows": None if all_targets else plotted,
                "start": listed["start"].to_numpy(),
                "length": (listed["end"] - listed["start"]).to_numpy() + 1,
                "names": texts(listed["name"]),
            },
            "genes": columns(genes) | {"names": self.genes.names[self.genes.code_t[starts]].tolist(), "all": all_genes},
        }

    def _blind_spots(self) -> dict[str, Any] | None:
        power, limits = self.result.evidence.array("power"), self.limits
        n_targets, n_samples = power.shape
        most = min(limits.rows, limits.blind_bits // n_samples)
        if n_targets <= most:
            return {"by": "target", "bits": _blind_bits(power, np.ones(n_targets, bool))}
        if self.genes.opens_t.sum() <= most:
            self.omitted.append(
                "Blind spots are shown by gene, without the targets that they cover. blind_spots.tsv has their extents."
            )
            return {"by": "gene", "bits": _blind_bits(power, self.genes.opens_t)}
        self.omitted.append("Blind spots are shown only as a share of each sample. blind_spots.tsv lists them all.")
        return None


def _count(passes_j: np.ndarray) -> str:
    counts = {"PASS": passes_j.sum(), "filtered": (~passes_j).sum()}
    return " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) + " calls"


def _blind_bits(power: MatrixStore, opens_t: np.ndarray) -> np.ndarray:
    """A bit for each run of targets and sample: whether any has too little power. The page adds failed samples."""
    run_t, n_samples = np.cumsum(opens_t) - 1, power.shape[1]
    bits_gs = np.zeros((run_t[-1] + 1, -(-n_samples // 8)), np.uint8)
    for low in range(0, len(run_t), power.chunk_rows):
        rows = np.arange(low, min(low + power.chunk_rows, len(run_t)))
        # As an unsigned byte, NO_COPY is above any power.
        bits_ts = np.packbits(
            power.read(rows).astype(np.int8, copy=False).view(np.uint8) < CALLABLE_PERCENT, axis=1, bitorder="little"
        )
        starts, _ = stretches(opens_t[rows])
        merged_gs = bits_ts if len(starts) == len(rows) else np.bitwise_or.reduceat(bits_ts, starts)
        bits_gs[run_t[low] : run_t[low] + len(starts)] |= merged_gs
    return bits_gs
