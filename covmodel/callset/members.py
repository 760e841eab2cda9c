"""The results that are to be merged. Each is a *member*, and holds one batch or, if it is an earlier merge, several."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covmodel.callset.targets import TargetLists, covered_targets
from covmodel.data.batch_list import run_checksum
from covmodel.data.evidence import EvidenceStore
from covmodel.data.merged_evidence import Batch, Kits, MergedEvidence
from covmodel.data.result_folder import Frames, read_tables
from covmodel.errors import InputError
from covmodel.io.atomic import RUN_NAME
from covmodel.io.records import DAMAGE

MAX_BATCHES = 20_000  # by judgement: a batch a day for fifty years


@dataclass(frozen=True)
class Member:
    """One given result. Its `frames` lack the targets, which are one of the `TargetLists`."""

    folder: Path
    run: dict[str, Any]
    evidence: EvidenceStore
    frames: Frames
    target_list: int
    batches: tuple[Batch, ...]  # with the numbers that their kits have in this result
    has_kt: np.ndarray


@dataclass(frozen=True)
class Members:
    """All given results, and where their targets and samples lie in the merged one."""

    each: list[Member]
    target_lists: TargetLists
    targets: pd.DataFrame
    rows_of_members: list[np.ndarray]
    batches: tuple[Batch, ...]  # in the order in which they were called
    origins: list[tuple[int, int]]  # for each of those, its member, and its place among that member's batches
    kits: Kits

    @property
    def sample_order(self) -> np.ndarray:
        """For each sample of the merged result, its place among those of all members, one member after another."""
        sizes = [batch.n_samples for member in self.each for batch in member.batches]
        first_column = np.cumsum([0, *sizes])
        first_batch = np.cumsum([0, *(len(member.batches) for member in self.each)])
        numbers = [first_batch[member] + place for member, place in self.origins]
        return np.concatenate([np.arange(first_column[number], first_column[number + 1]) for number in numbers])


def read_members(folders: Sequence[Path], progress: Callable[[float], None]) -> Members:
    """Read the results. Nothing that is returned depends on their order."""
    if not 0 < len(folders) <= MAX_BATCHES:
        raise InputError(f"{len(folders):,} results were given. Give 1 to {MAX_BATCHES:,}.")
    target_lists = TargetLists()
    members: list[Member] = []
    for folder in sorted(folders, key=_age):
        progress(len(members) / len(folders))
        members.append(_read_member(folder, target_lists, members))
    targets, rows_of_lists = target_lists.united()
    rows_of_members = [rows_of_lists[member.target_list] for member in members]

    def age(origin: tuple[int, int]) -> tuple[str, str]:
        batch = members[origin[0]].batches[origin[1]]
        return batch.called_at, batch.checksum

    origins = sorted(((m, place) for m, member in enumerate(members) for place in range(len(member.batches))), key=age)
    kit_by_targets: dict[bytes, int] = {}
    n_of_name: Counter[str] = Counter()
    batches = []
    for m, place in origins:
        batch = members[m].batches[place]
        has_t = np.zeros(len(targets), bool)
        has_t[rows_of_members[m]] = members[m].has_kt[batch.kit]
        kit = kit_by_targets.setdefault(has_t.tobytes(), len(kit_by_targets))
        name = batch.folder.name
        n_of_name[name] += 1
        batches.append(replace(batch, kit=kit, name=name if n_of_name[name] == 1 else f"{name} ({n_of_name[name]})"))

    has_kt = np.array([np.frombuffer(key, bool) for key in kit_by_targets])
    kits = Kits(
        has_kt=has_kt,
        covers_kt=np.array([has_t if has_t.all() else covered_targets(targets, has_t) for has_t in has_kt]),
        chunk_rows=batches[0].store.array("counts").chunk_rows,
    )
    return Members(
        each=members,
        target_lists=target_lists,
        targets=targets,
        rows_of_members=rows_of_members,
        batches=tuple(batches),
        origins=origins,
        kits=kits,
    )


def _age(folder: Path) -> tuple[str, str]:
    """Return what sorts results by their first batch. A folder that is no result is refused when it is read."""
    with suppress(*DAMAGE):
        run = json.loads((folder / RUN_NAME).read_bytes())
        first = run["batches"][0] if "batches" in run else {"checksum": run_checksum(folder), **run}
        return first.get("called_at", ""), first["checksum"]
    return "", ""


def _read_member(folder: Path, target_lists: TargetLists, earlier: list[Member]) -> Member:
    saved = read_tables(folder)
    frames = dict(saved.frames)
    targets = frames.pop("targets")
    if isinstance(saved.evidence, MergedEvidence):
        batches = saved.evidence.batches
        has_kt = saved.evidence.kits.has_kt
    else:
        own = Batch(
            name=folder.name,
            folder=folder.resolve(),
            checksum=run_checksum(folder),
            called_at=saved.run.get("called_at", ""),
            n_samples=len(frames["samples"]),
            kit=0,
            store=saved.evidence,
        )
        batches = (own,)
        has_kt = np.ones((1, len(targets)), bool)
    # Most batches have the same annotation, which is large, and is then held once.
    for name in frames.keys() & {"exons", "aliases"}:
        known = {id(member.frames[name]): member.frames[name] for member in earlier if name in member.frames}
        frames[name] = next((table for table in known.values() if table.equals(frames[name])), frames[name])
    n_samples_k = np.bincount([batch.kit for batch in batches], [batch.n_samples for batch in batches])
    return Member(
        folder=folder,
        run=saved.run,
        evidence=saved.evidence,
        frames=frames,
        target_list=target_lists.add(targets, n_samples_k @ has_kt),
        batches=batches,
        has_kt=has_kt,
    )
