"""What a run found, as DataFrames and as a folder."""

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from covmodel.blocks.files import UNFINISHED
from covmodel.clinic.exons import require_same_build
from covmodel.clinic.families import inheritance
from covmodel.clinic.patient import Patient
from covmodel.cohort import ScratchFolder
from covmodel.display import result_html
from covmodel.errors import InputError
from covmodel.evidence import EvidenceStore
from covmodel.genes import Genes
from covmodel.genotypes import NO_CALL, Genotyper, Genotypes
from covmodel.intervals import TargetIndex
from covmodel.io.annotation import read_annotation
from covmodel.io.atomic import MULTIQC_NAME, VCF_NAME, whole_folder
from covmodel.io.bgzf import index_of
from covmodel.io.multiqc import write_multiqc
from covmodel.io.sample_sheet import read_parents
from covmodel.io.text import FilePath
from covmodel.io.tsv import read_tsv, tsv_bytes
from covmodel.model import Model
from covmodel.ratios import CopyRatios, read_power
from covmodel.report import write_report

if TYPE_CHECKING:
    import xarray

TABLES = ("calls", "samples", "targets", "sites", "ploidy", "factors")
MAX_SAVED_GENOTYPES = 500_000
TABLE_GENOTYPES = 100_000  # in each of `genotype_batches`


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
    vcf_file: Path
    scratch: ScratchFolder | None = field(default=None)  # holds the last three until they are saved
    exons: pd.DataFrame | None = None  # of the annotation, if one was given

    def _repr_html_(self) -> str:
        return result_html(self)

    def __repr__(self) -> str:
        return f"Result({(self.calls['filter'] == 'PASS').sum():,} PASS calls in {len(self.samples):,} samples)"

    @property
    def notes(self) -> list[str]:
        """What a reader of the calls should know."""
        return self.run["notes"]

    @cached_property
    def blind_spots(self) -> pd.DataFrame:
        return read_tsv(self.blind_spots_file)

    @cached_property
    def genes(self) -> Genes:
        return Genes(self.targets)

    @cached_property
    def copy_ratios(self) -> CopyRatios:
        return CopyRatios.open(self.evidence, self.calls, self.samples, self.targets)

    def sample_columns(self, names: str | Iterable[str] | None = None) -> np.ndarray:
        """Where these samples stand in `samples` and in the evidence, in that order. By default, all."""
        known = self.samples["sample"]
        wanted = set(known if names is None else [names] if isinstance(names, str) else names)
        if unknown := wanted - set(known):
            raise InputError(f"The result has no sample {min(unknown, key=str)!r}. Its samples.tsv lists the names.")
        return np.flatnonzero(known.isin(wanted))

    def to_xarray(self) -> "xarray.Dataset":
        """The evidence, by target and sample. Chunks are read when their values are asked for."""
        from covmodel.export.dataset import dataset

        return dataset(self)

    def export(
        self, out: str | os.PathLike[str], formats: str | Iterable[str], samples: str | Iterable[str] | None = None
    ) -> None:
        """Write a new folder in some of the formats vcf, bed, seg, ratios, tracks, xlsx, genes and plink."""
        from covmodel.export.folder import export

        export(self, Path(out), [formats] if isinstance(formats, str) else list(formats), self.sample_columns(samples))

    def add_inheritance(self, parents: pd.DataFrame) -> None:
        """Give `calls` its columns of inheritance. `parents` has the columns child, father and mother."""
        found = inheritance(self, parents).reindex(self.calls.index)
        self.calls["inheritance"], self.calls["inheritance_quality"] = (
            found["inheritance"].fillna(""),
            found["inheritance_quality"],
        )

    def report(
        self,
        sample: str,
        genes: Iterable[str],
        out: FilePath | None = None,
        *,
        annotation: FilePath | None = None,
        ped: FilePath | None = None,
    ) -> dict[str, Any]:
        """One patient's findings in these genes. Given `out`, it also writes them there, as a page and as JSON."""
        result, exons = replace(self, calls=self.calls.copy()), self.exons
        if annotation:
            require_same_build(given := read_annotation(annotation), self.targets, self.run["genome"])
            exons = given.exons
        if ped:
            result.add_inheritance(read_parents(ped).query("child == @sample"))
        patient = Patient(result, sample, exons)
        findings = patient.describe([genes] if isinstance(genes, str) else genes)
        if out:
            from covmodel.clinic.page import write_patient

            write_patient(patient, findings, Path(out))
        return findings

    def power(self) -> pd.DataFrame:
        """Targets x samples: the chance that a one-copy deletion of that target alone would have been a PASS call."""
        power_ts = read_power(self.evidence, self.samples["failed"].to_numpy(), np.arange(len(self.targets)))
        return pd.DataFrame(power_ts, columns=self.samples["sample"].to_list())

    def genotype(
        self, intervals: pd.DataFrame | None = None, samples: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Every sample's copy number over each interval (contig, start, end), by default each of `sites`."""
        return pd.concat(self.genotype_batches(intervals, samples), ignore_index=True)

    def genotype_batches(
        self, intervals: pd.DataFrame | None = None, samples: str | Iterable[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """The same table in parts, for when it would not fit in memory."""
        if intervals is None:
            intervals = self.sites[["site", "contig", "start", "end"]]
        columns, (first_j, stop_j) = self.sample_columns(samples), TargetIndex(self.targets).rows(intervals)
        region_j = self.copy_ratios.region_t.take(first_j, mode="clip")
        genotyper = Genotyper.open(self.evidence, self.samples["failed"].to_numpy())
        batches, step = genotyper.batches(first_j, stop_j), max(1, TABLE_GENOTYPES // max(1, len(columns)))
        inner_sums = genotyper.inner_sums([(first_j[j], stop_j[j]) for j in batches], genotyper.chunk_sums)
        ploidy_rs = self.evidence.baseline("ploidy_rs")[:, columns]
        for batch, inner in zip(batches, inner_sums, strict=True):
            found = genotyper.genotype(first_j[batch], stop_j[batch], *inner, totals=True)
            found = found.apply(lambda values: values[..., columns])
            for low in range(0, max(1, len(found.cn_js)), step):
                part = slice(low, low + step)
                region = region_j[batch][part]
                yield _genotype_table(
                    intervals.iloc[batch].iloc[part],
                    self.samples["sample"].iloc[columns],
                    found[part],
                    ploidy_rs[region],
                    self.copy_ratios.normal_rs[np.ix_(region, columns)],
                )

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the folder, which appears whole or not at all."""
        started = time.perf_counter()
        with whole_folder(Path(out), overwrite) as folder:
            for name in TABLES:
                (folder / f"{name}.tsv").write_bytes(tsv_bytes(getattr(self, name)))
            if self.exons is not None:
                (folder / "exons.tsv").write_bytes(tsv_bytes(self.exons))
            if len(self.sites) * len(self.samples) <= MAX_SAVED_GENOTYPES:
                (folder / "genotypes.tsv").write_bytes(tsv_bytes(self.genotype()))
            for file in (self.blind_spots_file, self.vcf_file, index_of(self.vcf_file)):
                _link_or_copy(file, folder / file.name)
            write_multiqc(self.samples, folder / MULTIQC_NAME)
            unfinished = shutil.ignore_patterns(UNFINISHED)
            shutil.copytree(self.evidence.path, folder / "evidence", ignore=unfinished, copy_function=_link_or_copy)
            write_report(self, folder / "report.html")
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
            vcf_file=folder / VCF_NAME,
            exons=read_tsv(folder / "exons.tsv") if (folder / "exons.tsv").exists() else None,
        )


def _genotype_table(
    intervals: pd.DataFrame, names: pd.Series, found: Genotypes, ploidy_js: np.ndarray, normal_js: np.ndarray
) -> pd.DataFrame:
    interval, sample = np.indices(found.cn_js.shape).reshape(2, -1)
    count_js, expected_js, targets_js = found.totals_jns.astype(np.float64).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio_js = count_js / (expected_js * normal_js / 2)
    return intervals.iloc[interval].assign(
        sample=names.array.take(sample),
        cn=pd.arrays.IntegerArray(found.cn_js.ravel().astype(np.int64), found.cn_js.ravel() == NO_CALL),
        ploidy=ploidy_js.ravel(),
        quality=found.quality_js.ravel().astype(np.float64).round(1),
        ratio=ratio_js.ravel().round(3),
        targets=targets_js.ravel().astype(np.int32),
    )


def _link_or_copy(source: str | Path, destination: str | Path) -> None:
    """These files are large and are never changed, so a link will do wherever the file system allows one."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
