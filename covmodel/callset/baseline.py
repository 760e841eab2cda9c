"""The small arrays of a merged result's evidence: what each sample was called against, its waves and its no-calls."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from covmodel.callset.members import Members
from covmodel.data.evidence import BASELINE_NAME
from covmodel.data.merged_evidence import KITS_NAME, MergedEvidence
from covmodel.data.no_calls import EVERY_SAMPLE, NoCalls
from covmodel.data.waves import read_waves, write_waves
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.genome.regions import Coordinates, count_regions
from covmodel.hmm.waves import Waves
from covmodel.io.records import write_record

SEX_REGIONS = (regions.PAR, regions.X, regions.Y)


def create_evidence(members: Members, path: Path) -> MergedEvidence:
    """Write the arrays into a new folder, and return the evidence of all batches."""
    order = members.sample_order
    stores = [member.evidence for member in members.each]
    region_t, ploidy_rs = _regions_and_ploidies(members)
    tail_s = np.concatenate([store.baseline("tail_s") for store in stores])
    path.mkdir()
    np.savez(path / BASELINE_NAME, region_t=region_t, ploidy_rs=ploidy_rs[:, order], tail_s=tail_s[order])
    write_record(path / KITS_NAME, members.kits)
    evidence = MergedEvidence(path, batches=members.batches)
    write_waves(evidence, Waves.join([read_waves(store) for store in stores])[order])
    evidence.write_no_calls(_no_calls(members, np.argsort(order)))
    return evidence


def _regions_and_ploidies(members: Members) -> tuple[np.ndarray, np.ndarray]:
    """Return the merged targets' regions, and the ploidies of all members' samples, one member after another."""
    par_t = np.zeros(len(members.targets), bool)
    for member, rows in zip(members.each, members.rows_of_members, strict=True):
        par_t[rows] |= member.evidence.baseline("region_t") == regions.PAR
    region_t = Coordinates(members.targets).regions(par_t).astype(np.int32)

    ploidies = []
    for member, rows in zip(members.each, members.rows_of_members, strict=True):
        own_region_t = member.evidence.baseline("region_t")
        differing = rows[np.isin(region_t[rows], SEX_REGIONS) & (own_region_t != region_t[rows])]
        if len(differing):
            target = members.targets.iloc[differing[0]]
            raise InputError(
                f"{member.folder} and another batch disagree on how many copies a man has at {target['contig']}:"
                f"{target['start']}. They may be on different genome builds. If not, call both again with --genome."
            )
        own_rs = member.evidence.baseline("ploidy_rs")
        ploidy_rs = np.full((count_regions(region_t), own_rs.shape[1]), 2, own_rs.dtype)
        ploidy_rs[: regions.FIRST_AUTOSOME] = own_rs[: regions.FIRST_AUTOSOME]
        own_region_r = np.full(len(ploidy_rs), -1)
        own_region_r[region_t[rows]] = own_region_t
        ploidy_rs[own_region_r >= 0] = own_rs[own_region_r[own_region_r >= 0]]
        ploidies.append(ploidy_rs)
    return region_t, np.hstack(ploidies)


def _no_calls(members: Members, column_n: np.ndarray) -> NoCalls:
    """Return the no-calls, given the merged column of each sample of one member after another.

    One that held for every sample of a batch stays so only if all batches have it. Otherwise each sample gets its own.
    """
    of_members = []
    for member, rows in zip(members.each, members.rows_of_members, strict=True):
        own = member.evidence.no_calls
        of_members.append(replace(own, first=rows[own.first], stop=rows[own.stop - 1] + 1))
    shared = set.intersection(*(set(_keys(own[own.sample == EVERY_SAMPLE])) for own in of_members))
    first, stop, reason = np.array(sorted(shared), np.int64).reshape(-1, 3).T
    parts = [NoCalls.of(reason, sample=EVERY_SAMPLE, first=first, stop=stop)]

    sizes = [len(member.frames["samples"]) for member in members.each]
    for own, columns in zip(of_members, np.split(column_n, np.cumsum(sizes)[:-1]), strict=True):
        of_one = own[own.sample != EVERY_SAMPLE]
        of_all = own[own.sample == EVERY_SAMPLE]
        of_all = of_all[np.array([key not in shared for key in _keys(of_all)], bool)]
        repeated = of_all[np.arange(len(of_all)).repeat(len(columns))]
        parts.append(replace(of_one, sample=columns[of_one.sample]))
        parts.append(replace(repeated, sample=np.tile(columns, len(of_all))))
    return NoCalls.join(parts)


def _keys(no_calls: NoCalls) -> list[tuple[int, int, int]]:
    return list(zip(no_calls.first.tolist(), no_calls.stop.tolist(), no_calls.reason.tolist(), strict=True))
