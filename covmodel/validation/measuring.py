"""An assay's sensitivity on its own samples, in which events are planted by thinning reads."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.core.arrays import changes
from covmodel.data.cohort import Cohort
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.inputs.cohort import cohort_from_array
from covmodel.io.atomic import whole_folder
from covmodel.io.tsv import tsv_bytes
from covmodel.result import Result
from covmodel.simulate.cohort import STRAY_COPIES, overlapping, plant_events
from covmodel.workspace import Workspace

ROUNDS = 5
MAX_CELLS = 100_000_000
EVENTS_PER_SAMPLE, TARGETS_PER_EVENT = 8, 200  # in a round. Many more would fail the sample, or shift its depth.
KEPT = {"DEL": 1, "DUP": 2 / 3}  # of the reads outside the events
SIZES = {"1": 1, "2": 2, "3 to 4": 4, "5 to 10": 10}
CALL = ["sample", "contig", "start", "end", "type", "cn", "quality", "genes"]
Z = 1.96


@dataclass(frozen=True)
class Validation:
    """The tables are those of docs/validation.md."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]

    def save(self, out: str | os.PathLike[str]) -> None:
        with whole_folder(Path(out)) as folder:
            for name, table in self.tables.items():
                (folder / f"{name}.tsv").write_bytes(tsv_bytes(table))
            (folder / "notes.txt").write_text("".join(f"{note}\n" for note in self.notes), encoding="utf-8")


def validate(
    cohort: Cohort,
    model: Model,
    *,
    truth: pd.DataFrame | None = None,
    replicates: Sequence[tuple[str, str]] = (),
    against: Model | None = None,
    rounds: int = ROUNDS,
    seed: int = 1,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Validation:
    """`truth` has the columns sample, contig, start, end and type. `settings` go to `Workspace`."""
    if np.prod(cohort.store.shape) > MAX_CELLS or rounds < 1:
        raise InputError(f"Validation takes 1 or more rounds, and {MAX_CELLS:,} counts at most. Use fewer samples.")
    named = [*(truth["sample"] if truth is not None else ()), *(name for pair in replicates for name in pair)]
    for name in set(named) - set(cohort.samples["sample"]):
        raise InputError(f"The counts have no sample {name!r}, which the known events or the replicates name.")
    models = {"": model} | ({"_before": against} if against else {})
    plain = {suffix: Workspace(cohort, model=each, **settings).call() for suffix, each in models.items()}
    result = plain[""]
    is_learned_s = np.any([each.samples["learned"] for each in plain.values()], axis=0)
    is_used_s = ~is_learned_s & ~result.samples["failed"].to_numpy()
    if not is_used_s.any():
        raise InputError("Every sample failed, or is one that the model has learned. Validate on other samples.")

    counts_ts, planted, calls = cohort.store.read(np.arange(cohort.store.shape[0])), [], []
    for number, kind in enumerate([*KEPT] * rounds):
        rng = np.random.default_rng([seed, number])
        events = _choose_events(result, is_used_s, kind, rng)
        with _planted(cohort, counts_ts, events, kind, rng) as thinned:
            for suffix, each in models.items():
                passing = _passing(Workspace(thinned, model=each, **settings).call())
                events[f"found{suffix}"] = _are_found(events, passing)
                calls += [] if suffix else [passing.assign(round=number + 1)]
        planted.append(events.drop(columns=["column", "first", "ploidy"]).assign(round=number + 1))
        if progress:
            progress((number + 1) / len(KEPT) / rounds)

    tables = {"planted": pd.concat(planted, ignore_index=True), "planted_calls": pd.concat(calls, ignore_index=True)}
    others = _passing(result)
    if truth is not None:
        known = _as_spelt(truth.reset_index(drop=True), result.targets)
        tables["known"] = known.assign(
            **{f"found{key}": _are_found(known, _passing(each)) for key, each in plain.items()}
        )
        others = others.drop(index=overlapping(known, others)["call"].unique())
    tables["sensitivity"] = _sensitivity(tables["planted"], tables.get("known"))
    n_others_s = others["sample"].value_counts().reindex(result.samples["sample"], fill_value=0).to_numpy()
    tables["samples"] = result.samples[["sample", "status", "depth", "noise", "learned"]].assign(
        used=is_used_s, other_calls=n_others_s
    )
    if replicates:
        tables["replicates"] = pd.DataFrame(_agreement(_passing(result), *pair) for pair in replicates)
    if against:
        tables["changes"] = _changes(plain["_before"], result)
    notes = [f"Model {each.checksum}{suffix.replace('_', ', ')}" for suffix, each in models.items()]
    if not is_used_s.all():
        notes.append(
            f"Events were planted in {is_used_s.sum():,} samples. The others failed, or a model had learned them."
        )
    return Validation(tables, notes)


def _passing(result: Result) -> pd.DataFrame:
    return result.calls.loc[result.calls["filter"] == "PASS", CALL].reset_index(drop=True)


def _are_found(events: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    return events.index.isin(overlapping(events, calls)["event"])


def _as_spelt(known: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    spelling = {canonical_contig(name): name for name in targets["contig"].unique()}
    return known.assign(contig=[spelling.get(canonical_contig(str(name)), str(name)) for name in known["contig"]])


def _choose_events(result: Result, is_used_s: np.ndarray, kind: str, rng: np.random.Generator) -> pd.DataFrame:
    """Anywhere in a gene, however poorly covered, but not on one of the sample's own CNVs."""
    targets, ratios = result.targets, result.copy_ratios
    run_t = np.cumsum(result.genes.opens_t | changes(ratios.region_t))

    def ploidy_at(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        ploidy = ratios.normal_rs[ratios.region_t[row], column]
        # Thinning the rest cannot double a single copy at this depth, and the mitochondrion is not called.
        return (
            ploidy
            * is_used_s[column]
            * (ploidy > (kind == "DUP"))
            * (targets["status"].to_numpy()[row] != "mitochondrial")
        )

    per_sample = int(np.clip(len(targets) // TARGETS_PER_EVENT, 1, EVENTS_PER_SAMPLE))
    chosen = plant_events(run_t, ploidy_at, len(is_used_s), per_sample, False, rng)[["column", "first", "targets"]]
    column, first, length = chosen.to_numpy().T
    events = chosen.assign(
        sample=result.samples["sample"].array.take(column),
        contig=targets["contig"].array.take(first),
        start=targets["start"].to_numpy()[first],
        end=targets["end"].to_numpy()[first + length - 1],
        type=kind,
        gene=result.genes.names[result.genes.code_t[first]],
        ploidy=ploidy_at(first, column),
    )
    own = _passing(result).assign(type=kind)
    return events[~_are_found(events, own)].reset_index(drop=True)[
        [*events.columns[3:8], "targets", "gene", "column", "first", "ploidy"]
    ]


def _planted(
    cohort: Cohort, counts_ts: np.ndarray, events: pd.DataFrame, kind: str, rng: np.random.Generator
) -> Cohort:
    kept_ts = np.full(counts_ts.shape, KEPT[kind], np.float32)
    for column, first, length, ploidy in events[["column", "first", "targets", "ploidy"]].to_numpy():
        kept_ts[first : first + length, column] *= max(ploidy + (1 if kind == "DUP" else -1), STRAY_COPIES) / ploidy
    thinned_ts = np.ma.array(rng.binomial(counts_ts.clip(0), kept_ts.clip(0, 1)), mask=counts_ts < 0)
    places = cohort.targets[["contig", "start", "end"]]
    thinned = cohort_from_array(thinned_ts, places, cohort.samples["sample"].tolist(), scratch=cohort.scratch.parent)
    return replace(thinned, targets=cohort.targets, samples=cohort.samples, provenance=cohort.provenance)


def _sensitivity(planted: pd.DataFrame, known: pd.DataFrame | None) -> pd.DataFrame:
    size = pd.cut(planted["targets"], [0, *SIZES.values()], labels=list(SIZES))
    groups: list[tuple[str, pd.DataFrame, Any]] = [
        ("all", planted, ""),
        ("targets", planted, size),
        ("gene", planted[planted["gene"] != ""], planted["gene"]),
    ]
    rows = []
    for by, events, key in groups + ([("known", known, "")] if known is not None else []):
        found = [name for name in events.columns if name.startswith("found")]
        grouped = events.assign(group=key).groupby(["type", "group"], observed=True)
        rows.append(
            grouped[found].sum().assign(events=grouped.size()).reset_index().astype({"group": str}).assign(by=by)
        )
    table = pd.concat(rows, ignore_index=True)
    n, share = table["events"], table["found"] / table["events"]
    # Wilson's interval
    middle, half = (
        (share + Z**2 / (2 * n)) / (1 + Z**2 / n),
        Z * np.sqrt(share * (1 - share) / n + (Z / n / 2) ** 2) / (1 + Z**2 / n),
    )
    table = table[["by", "group", "type", "events", *found]]
    return table.assign(sensitivity=share.round(3), low=(middle - half).abs().round(3), high=(middle + half).round(3))


def _agreement(calls: pd.DataFrame, one: str, other: str) -> dict[str, object]:
    left, right = (calls[calls["sample"] == name].assign(sample="").reset_index(drop=True) for name in (one, other))
    n_calls, n_shared = len(left) + len(right), int(_are_found(left, right).sum() + _are_found(right, left).sum())
    share = round(n_shared / n_calls, 3) if n_calls else np.nan
    return {"sample": one, "replicate": other, "calls": n_calls, "in_both": n_shared, "agreement": share}


def _changes(before: Result, after: Result) -> pd.DataFrame:
    old, new = _passing(before), _passing(after)
    pairs = overlapping(new, old)
    same = pairs[pairs["cn"] == pairs["cn_called"]]["event"]
    differs_s = (before.samples["status"] != after.samples["status"]).to_numpy()
    statuses = "status: " + before.samples["status"] + " to " + after.samples["status"]
    parts = [
        old[~_are_found(old, new)].assign(change="lost"),
        new[~new.index.isin(pairs["event"])].assign(change="gained"),
        new[new.index.isin(pairs["event"]) & ~new.index.isin(same)].assign(change="other copy number"),
        after.samples.loc[differs_s, ["sample"]].assign(change=statuses[differs_s]),
    ]
    return pd.concat(parts, ignore_index=True).astype(dict.fromkeys(["start", "end", "cn"], "Int64"))[["change", *CALL]]
