"""Has the workers read the files of `--variants` into a spool for each sample."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.alleles.sites import SITE, UNKNOWN
from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import changes, stretches
from covmodel.core.display import listed
from covmodel.core.files import whole_file
from covmodel.errors import InputError
from covmodel.genome.builds import CHROMOSOMES, build_of_lengths, builds_named_in
from covmodel.genome.contigs import canonical_contig
from covmodel.io.named_path import NamedPath
from covmodel.io.paths import expand_variants
from covmodel.io.text import FilePath

# By judgement: each part of a file decompresses all of it, which costs as much as to parse some samples.
MIN_PART_SAMPLES = 32


@dataclass(frozen=True)
class VariantHeader:
    """What is known of a file before its records are read."""

    path: NamedPath
    samples: list[str]
    lengths: dict[str, int]  # of the chromosomes, by their canonical names
    build: str | None
    checksum: str


@dataclass(frozen=True)
class Spool:
    """One sample's sites in one file: some ranges of the records of `SITE` that a task has written."""

    path: Path
    ranges: list[range]


@dataclass(frozen=True)
class VariantFiles:
    """The files of a run."""

    headers: list[VariantHeader]

    @classmethod
    def open(cls, paths: FilePath | Iterable[FilePath], names: Sequence[str], pool: Pool) -> Self:
        """Read the headers. Refuse files that hold none of the cohort's samples, or that differ in their build."""
        files = cls(pool.gather(pool.map(_read_header, map(NamedPath.of, expand_variants(paths)))))
        theirs = [name for header in files.headers for name in header.samples]
        if set(theirs).isdisjoint(names):
            raise InputError(
                f"No sample of --variants has the name of one in the counts. The VCFs have {listed(theirs)}, and the "
                f"counts {listed(names)}. `bcftools reheader --samples` renames them."
            )
        files.require_build(files.build, {}, "another VCF is")
        return files

    @property
    def build(self) -> str | None:
        """The genome build, if any header shows it."""
        return next((header.build for header in self.headers if header.build), None)

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each file."""
        return {header.path.absolute: header.checksum for header in self.headers}

    def require_build(self, build: str | None, lengths: dict[str, int], whose: str) -> None:
        """Refuse a file that is not on this build, or whose chromosomes have other lengths than these."""
        for header in self.headers:
            has_other_length = any(header.lengths.get(canonical_contig(name), n) != n for name, n in lengths.items())
            if has_other_length or (build and header.build not in (None, build)):
                raise InputError(
                    f"{header.path} is on {header.build or 'another genome'}, but {whose} on "
                    f"{build or 'a different one'}. Give variants that were called on the counts' genome build."
                )

    def spool(
        self, names: Sequence[str], in_family_s: np.ndarray, contigs: Sequence[str], folder: Path, pool: Pool
    ) -> list[list[Spool]]:
        """Read the records, and return each sample's spools. A file with many samples is shared out by those."""
        column_of = {name: column for column, name in enumerate(names)}
        most_parts = math.ceil(len(pool.thread_homes()) / len(self.headers))
        tasks: list[Future] = []
        for header in self.headers:
            own = [name for name in header.samples if name in column_of]
            n_parts = min(most_parts, math.ceil(len(own) / MIN_PART_SAMPLES))
            for part in range(n_parts):
                in_family = {name: bool(in_family_s[column_of[name]]) for name in own[part::n_parts]}
                tasks.append(pool.submit(_spool, header.path, in_family, contigs, folder / f"{len(tasks)}.sites"))
        spools: list[list[Spool]] = [[] for _ in names]
        for by_name in pool.gather(tasks):
            for name, spool in by_name.items():
                spools[column_of[name]].append(spool)
        return spools


def read_spools(spools: Sequence[Spool]) -> np.ndarray:
    """Return one sample's sites, sorted. Of those that are listed twice, the first with a genotype is kept."""
    pieces = [
        np.fromfile(spool.path, SITE, len(records), offset=records.start * SITE.itemsize)
        for spool in spools
        for records in spool.ranges
    ]
    site_i = np.concatenate([np.zeros(0, SITE), *pieces])
    if not (np.diff(site_i["key"]) > 0).all():
        site_i = site_i.take(np.argsort(2 * site_i["key"] + (site_i["genotype"] == UNKNOWN), kind="stable"))
        site_i = site_i.compress(changes(site_i["key"]))
    return site_i


def _read_header(path: NamedPath) -> VariantHeader:
    from covmodel.inputs.variants.htslib import VariantFile  # pysam is slow to import

    with ExitStack() as stack:
        file = VariantFile(path, stack)
        checksum = hashlib.file_digest(stack.enter_context(open(os.fspath(path), "rb")), "sha256").hexdigest()
    lengths = {canonical_contig(name): length for name, length in file.contig_lengths.items()}
    lengths = {name: lengths[name] for name in CHROMOSOMES if name in lengths}
    named = builds_named_in(" ".join(re.findall(r"^##reference=(?:.*/)?(.*)", file.header, re.MULTILINE)))
    build = named[0] if len(named) == 1 and not lengths else build_of_lengths(lengths)
    return VariantHeader(path=path, samples=file.samples, lengths=lengths, build=build, checksum=checksum)


def _spool(path: NamedPath, in_family: dict[str, bool], contigs: Sequence[str], out: Path) -> dict[str, Spool]:
    """Write the sites of some of a file's samples, each batch of them by sample."""
    from covmodel.inputs.variants.htslib import VariantFile

    spools = {name: Spool(path=out, ranges=[]) for name in in_family}
    with ExitStack() as stack:
        file = VariantFile(path, stack)
        file.keep_samples(list(in_family))
        names = file.samples
        written = stack.enter_context(whole_file(out))
        n_written = 0
        for site_n, sample_n in file.batches(np.array([in_family.get(name, False) for name in names]), contigs):
            order = np.argsort(sample_n.astype(np.min_scalar_type(len(names))), kind="stable")
            written.write(site_n.take(order).tobytes())
            for low, high in zip(*stretches(changes(sample_n[order])), strict=True):
                if spool := spools.get(names[sample_n[order[low]]]):
                    spool.ranges.append(range(n_written + low, n_written + high))
            n_written += len(order)
    return spools
