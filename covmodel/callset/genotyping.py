"""Genotypes every batch at every record of the merged VCF, unless an earlier merge has done so.

An *extent* is a record's range of one kit's rows. A sample's column there follows from its own batch alone, so it is
kept for later merges, as its position in `noncarrier_columns`. Each batch has a matrix of its kit's extents by its
samples. Axis e lists a kit's extents, j the records or sites, and n a batch's PASS calls.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Future
from covmodel.blocks.store import MatrixStore
from covmodel.callset.members import Member, Members
from covmodel.core.arrays import Sized, changes, stretches
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import people_of
from covmodel.data.genotypes import Genotyper
from covmodel.data.interval_genotypes import Intervals
from covmodel.data.merged_evidence import ABSENT, MergedEvidence
from covmodel.data.no_call_lookup import on_one_axis
from covmodel.data.no_calls import Reason
from covmodel.genome.target_index import TargetIndex
from covmodel.io.arrow_text import positions
from covmodel.io.records import read_record, write_record
from covmodel.vcf import text
from covmodel.vcf.cohort import TASK_GENOTYPES
from covmodel.vcf.parts import RecordArrays, noncarrier_positions
from covmodel.version import __version__

TASK_CELLS = 4_000_000  # extents x samples, by judgement. It bounds a task's memory.
ROW_BITS = 32  # as in `on_one_axis`


@dataclass(frozen=True)
class _Extents:
    """The distinct extents of one kit, each as one number, in order."""

    key_e: np.ndarray
    made_by: str  # genotypes of another release are made again


@dataclass(frozen=True)
class _BatchJob:
    """What the tasks of one batch share."""

    evidence: EvidenceStore
    failed_s: np.ndarray
    person_s: np.ndarray
    first_n: np.ndarray
    stop_n: np.ndarray
    sample_n: np.ndarray
    extent_of_site_n: np.ndarray  # or ABSENT
    earlier: MatrixStore | None
    store: MatrixStore


@dataclass(frozen=True)
class _Counted(Sized):
    """How many people have a genotype at some extents, and the calls whose carrier has one at their site."""

    n_people_e: np.ndarray
    genotyped_calls: np.ndarray


@dataclass(frozen=True)
class _AllBatches:
    """The genotypes of all batches, and what stands in where a kit has no target."""

    stores: list[MatrixStore]
    kit_b: list[int]
    untargeted_rs: np.ndarray


@dataclass(frozen=True)
class MergedPart:
    """The `Part` of a merged VCF."""

    records: slice
    extent_kj: np.ndarray
    region_j: np.ndarray
    batches: _AllBatches

    def read(self) -> np.ndarray:
        """Return the genotypes of all batches, side by side."""
        position_js = self.batches.untargeted_rs[self.region_j]
        wanted = []
        for extent_j in self.extent_kj:
            targeted = np.flatnonzero(extent_j != ABSENT)
            wanted.append((targeted, *np.unique(extent_j[targeted], return_inverse=True)))
        low = 0
        for store, kit in zip(self.batches.stores, self.batches.kit_b, strict=True):
            targeted, extents, place = wanted[kit]
            position_js[targeted, low : low + store.shape[1]] = store.read(extents)[place]
            low += store.shape[1]
        return position_js


class Genotyping:
    """Has the workers genotype all batches, into the folder of the merged evidence.

    `records` and `passing` are as `find_records` gives them.
    """

    def __init__(
        self,
        courier: Courier,
        members: Members,
        evidence: MergedEvidence,
        samples: pd.DataFrame,
        records: pd.DataFrame,
        passing: pd.DataFrame,
    ) -> None:
        self._evidence = evidence
        self._failed_s = samples["failed"].to_numpy()
        self._person_s = people_of(samples)
        self._region_j = evidence.baseline("region_t")[records["first"].to_numpy()]
        self._keys_k, self._extent_kj = _find_extents(members, records)
        for kit, key_e in enumerate(self._keys_k):
            write_record(_extents_file(evidence, kit), _Extents(key_e=key_e, made_by=_made_by()))
        founders = np.flatnonzero(records["rank"] == 0)
        self._extent_of_site_kj = self._extent_kj[:, founders[np.argsort(records["site_row"].to_numpy()[founders])]]

        column_n = positions(passing["sample"], samples["sample"])
        order = np.argsort(column_n, kind="stable")
        calls = passing[["first", "stop", "site_row"]].assign(column=column_n).iloc[order]
        bounds = np.searchsorted(column_n[order], evidence.first_columns)
        self._calls_b = [calls.iloc[bounds[b] : bounds[b + 1]] for b in range(len(evidence.batches))]
        self._stores: list[MatrixStore] = []
        self._tasks = list(self._start(courier, members))

    def tallies(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield for each batch, once it is done, how many people carry each site, and how many can be called there."""
        n_sites = self._extent_of_site_kj.shape[1]
        for batch, calls in zip(self._evidence.batches, self._calls_b, strict=True):
            counted = [task.result() for task in self._tasks.pop(0)]
            n_people_e = np.concatenate([*(each.n_people_e for each in counted), [0]])  # ABSENT picks the last
            lacks_genotype_n = np.ones(len(calls), bool)
            for each in counted:
                lacks_genotype_n[each.genotyped_calls] = False
            site_n = calls["site_row"].to_numpy()
            _, once = np.unique(on_one_axis(site_n, self._person_s[calls["column"]]), return_index=True)
            callable_j = n_people_e[self._extent_of_site_kj[batch.kit]]
            callable_j += np.bincount(site_n[once[lacks_genotype_n[once]]], minlength=n_sites)
            yield np.bincount(site_n[once], minlength=n_sites), callable_j

    def parts(self) -> list[MergedPart]:
        """Return the parts of the VCF. They can be read once `tallies` has ended."""
        ploidy_rs = self._evidence.baseline("ploidy_rs")
        untargeted_rs = text.no_call_positions(np.array(Reason.NO_TARGET), ploidy_rs)
        batches = _AllBatches(
            stores=self._stores,
            kit_b=[batch.kit for batch in self._evidence.batches],
            untargeted_rs=np.where(self._failed_s, text.first_positions(text.FAILED, ploidy_rs), untargeted_rs).astype(
                np.int16
            ),
        )
        lows, highs = stretches(changes(np.arange(len(self._region_j)) * len(self._failed_s) // TASK_GENOTYPES))
        own = [slice(low, high) for low, high in zip(lows.tolist(), highs.tolist(), strict=True)]
        return [MergedPart(part, self._extent_kj[:, part], self._region_j[part], batches) for part in own]

    def _start(self, courier: Courier, members: Members) -> Iterator[list[Future]]:
        """Yield the tasks of each batch, one for each chunk of its matrix."""
        evidence = self._evidence
        plans: dict[tuple[int, int] | int, tuple[Future, bool]] = {}
        for number, (batch, (m, place)) in enumerate(zip(evidence.batches, members.origins, strict=True)):
            member = members.each[m]
            key_e = self._keys_k[batch.kit]
            plan_name = (m, batch.kit) if isinstance(member.evidence, MergedEvidence) else batch.kit
            if plan_name not in plans:
                earlier_e = _earlier_rows(member, place, key_e)
                plans[plan_name] = (courier.share(np.stack([key_e, earlier_e])), bool((earlier_e != ABSENT).any()))
            plan, has_earlier = plans[plan_name]

            # A power of two can be cut into tiles of any size.
            chunk_rows = 1 << max(TASK_CELLS // batch.n_samples, 8).bit_length() - 1
            shape = (max(len(key_e), 1), batch.n_samples)
            folder = _matrix_folder(evidence, number)
            store = MatrixStore.create_tiled(folder, shape, chunk_rows, dtype="int16", shuffle="shuffle")
            self._stores.append(store)
            earlier = MatrixStore.open(_matrix_folder(member.evidence, place)) if has_earlier else None
            job = courier.share(self._job(number, earlier, store))
            yield [
                courier.pool.submit(_genotype_chunk, job, plan, low) for low in range(0, len(key_e), store.chunk_rows)
            ]

    def _job(self, number: int, earlier: MatrixStore | None, store: MatrixStore) -> _BatchJob:
        batch = self._evidence.batches[number]
        calls = self._calls_b[number]
        low, high = self._evidence.first_columns[number : number + 2]
        own_row_t = self._evidence.own_row_kt[batch.kit]
        return _BatchJob(
            evidence=batch.store,
            failed_s=self._failed_s[low:high],
            person_s=self._person_s[low:high] - low,
            first_n=own_row_t[calls["first"]],
            stop_n=own_row_t[calls["stop"] - 1] + 1,
            sample_n=calls["column"].to_numpy() - low,
            extent_of_site_n=self._extent_of_site_kj[batch.kit, calls["site_row"]],
            earlier=earlier,
            store=store,
        )


def _extents_file(evidence: EvidenceStore, kit: int) -> Path:
    return evidence.path / f"extents_{kit}.npz"


def _matrix_folder(evidence: EvidenceStore, batch: int) -> Path:
    return evidence.path / f"genotypes_{batch}"


@cache
def _made_by() -> str:
    return f"{__version__} {zlib.crc32(''.join(text.noncarrier_columns()).encode())}"


def _find_extents(members: Members, records: pd.DataFrame) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the keys of each kit's extents, and each record's extent in each kit, or ABSENT."""
    index = TargetIndex(members.targets)
    intervals = Intervals.of_events(records)
    keys_k = []
    extent_kj = np.full((len(members.kits.has_kt), len(records)), ABSENT)
    for has_t, extent_j in zip(members.kits.has_kt, extent_kj, strict=True):
        first_j, stop_j = intervals.rows_in_kit(index, has_t)
        key_e, extent_j[stop_j > first_j] = np.unique(
            on_one_axis(first_j, stop_j)[stop_j > first_j], return_inverse=True
        )
        keys_k.append(key_e)
    return keys_k, extent_kj


def _earlier_rows(member: Member, place: int, key_e: np.ndarray) -> np.ndarray:
    """Return each extent's row in the matrix that a member has of one of its batches, or ABSENT."""
    if isinstance(member.evidence, MergedEvidence):
        earlier = read_record(_extents_file(member.evidence, member.batches[place].kit), _Extents)
        if earlier.made_by == _made_by():
            return pd.Index(earlier.key_e).get_indexer(pd.Index(key_e))
    return np.full(len(key_e), ABSENT)


# The rest runs on the workers.


def _genotype_chunk(job: _BatchJob, plan_2e: np.ndarray, low: int) -> _Counted:
    """Write one chunk of a batch's matrix, given the extents' keys and their rows in an earlier one."""
    key_e, earlier_e = plan_2e[:, low : low + job.store.chunk_rows]
    position_es = np.empty((len(key_e), len(job.failed_s)), np.int16)
    is_new_e = earlier_e == ABSENT
    if job.earlier:
        position_es[~is_new_e] = job.earlier.read(earlier_e[~is_new_e])
    if is_new_e.any():
        new = np.flatnonzero(is_new_e)
        arrays = _record_arrays(job, key_e[new])
        own = slice(len(new))
        for group, genotypes in arrays.genotyper.genotype_all(arrays.first_j[own], arrays.stop_j[own], totals=False):
            position_es[new[group]] = noncarrier_positions(arrays, group, genotypes)
    job.store.write(low, position_es)

    has_genotype_es = text.have_genotypes().take(position_es)
    for repeat in np.flatnonzero(job.person_s != np.arange(len(job.person_s))):
        has_genotype_es[:, job.person_s[repeat]] |= has_genotype_es[:, repeat]
        has_genotype_es[:, repeat] = False
    here = np.flatnonzero((job.extent_of_site_n >= low) & (job.extent_of_site_n < low + len(key_e)))
    return _Counted(
        n_people_e=np.count_nonzero(has_genotype_es, axis=1),
        genotyped_calls=here[has_genotype_es[job.extent_of_site_n[here] - low, job.person_s[job.sample_n[here]]]],
    )


def _record_arrays(job: _BatchJob, key_e: np.ndarray) -> RecordArrays:
    """Return some extents as records without carriers, followed by one for each extent of the batch's own calls."""
    call_key_n = on_one_axis(job.first_n, job.stop_n)
    order = np.argsort(call_key_n, kind="stable")
    low_j, high_j = stretches(changes(call_key_n[order]))
    first_j, stop_j = np.divmod(np.r_[key_e, call_key_n[order[low_j]]], 1 << ROW_BITS)
    genotyper = Genotyper.open(job.evidence, job.failed_s)
    return RecordArrays(
        genotyper=genotyper,
        ploidy_rs=genotyper.ploidy_rs,
        region_j=genotyper.region_t[first_j],
        first_j=first_j,
        stop_j=stop_j,
        founder_j=np.arange(len(first_j)),
        low_j=np.pad(low_j, (len(key_e), 0)),
        high_j=np.pad(high_j, (len(key_e), 0)),
        sample_n=job.sample_n[order],
        person_s=job.person_s,
    )
