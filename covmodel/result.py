"""A run's findings, with all that users do with them. The work is done by the writers, which take plain `Findings`."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Pool
from covmodel.calls.blind_spot_table import blind_spot_table, write_blind_spots
from covmodel.calls.no_call_table import no_call_table, untargeted_table
from covmodel.core.cores import cpu_count
from covmodel.core.display import listed, summary_table, tally
from covmodel.data.batch_list import describe_batches
from covmodel.data.columns import BLIND_SPOTS, GENOTYPES, NO_CALLS, UNTARGETED
from covmodel.data.findings import PASS, Findings
from covmodel.data.genotype_table import genotype_tables
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.data.ratios import read_power
from covmodel.data.result_folder import list_checksums, read_findings, write_findings, write_run
from covmodel.data.table_files import write_table
from covmodel.export.filters import Filters
from covmodel.export.multiqc import write_multiqc
from covmodel.inputs.gene_list import GeneList
from covmodel.io.atomic import MULTIQC_NAME, whole_folder
from covmodel.io.text import FilePath
from covmodel.report.document import start_page
from covmodel.report.limits import Limits
from covmodel.review.sources import Files, Sources

if TYPE_CHECKING:
    import xarray
    from distributed import Client

MAX_SAVED_GENOTYPES = 500_000  # some 30 MB; a larger genotypes.tsv is made on demand


class Result(Findings):
    """What a run found. Get one from `Workspace.call`, `merge` or `Result.load`.

    Attributes
    ----------
    calls, samples, targets, sites, ploidy, factors : pandas.DataFrame
        The tables of the same names in a result folder.
    exons : pandas.DataFrame or None
        The annotation's exons, if the run had an annotation.
    paralogs : pandas.DataFrame or None
        The copies of SMN1, SMN2 and other near-identical genes, if the targets cover any.
    homozygosity : pandas.DataFrame or None
        The runs of homozygosity and the uniparental disomies, if the run had small variants.
    aliases : pandas.DataFrame or None
        The other symbols by which the genes can be found, if the run had HGNC's table.
    model : Model or None
        The model that the run fitted, updated or called against. A merged result has none.
    run : dict
        The content of run.json.
    log : str
        The content of run.log.
    """

    @classmethod
    def of(cls, findings: Findings) -> Self:
        """Return plain findings as a result."""
        return cls(**{field.name: getattr(findings, field.name) for field in fields(Findings)})

    @classmethod
    def load(cls, out: str | os.PathLike[str]) -> Self:
        """Open a result folder, of this release or an earlier one.

        Parameters
        ----------
        out
            A folder that `save` or `covmodel run` wrote. It must stay in place while the result is in use. Its tables
            are read as they were written, whatever has been done to the .tsv files since.

        Returns
        -------
        Result

        Raises
        ------
        InputError
            If the folder is no result, is damaged, or was written by a newer release.
        """
        return cls.of(read_findings(out))

    def save(
        self,
        out: str | os.PathLike[str],
        overwrite: bool = False,
        *,
        client: "Client | None" = None,
        threads: int | None = None,
    ) -> None:
        """Write the result folder, which appears whole or not at all.

        Parameters
        ----------
        out
            A new or empty folder.
        overwrite
            Whether to replace an earlier result there. A folder that holds an input, a changed file or any other
            file is never replaced.
        client
            A Dask client, whose workers write the large files. They must see the evidence, and the place of `out`.
        threads
            How many threads write them without a client. By default, the cores that this process may use.
        """
        started = time.perf_counter()
        with whole_folder(Path(out), overwrite, self.run.get("inputs", ())) as folder:
            pool = Pool(client, threads or cpu_count())
            with watched(pool, self.evidence.path, folder):
                self._write_files(pool, folder)
                checksums = list_checksums(folder, pool)
            seconds = self.run["seconds"] | {"save": round(time.perf_counter() - started, 3)}
            run = self.run | {"seconds": seconds}
            if isinstance(self.evidence, MergedEvidence):
                run["batches"] = describe_batches(self.evidence.batches, Path(out))
            write_run(run, checksums, folder)

    def _write_files(self, pool: Pool, folder: Path) -> None:
        """Write all but run.json. The driver writes the small files while the workers are at the large ones."""
        courier = Courier(pool, folder / "parcels")
        courier.folder.mkdir()
        page = start_page(self, self.no_calls, Limits(), courier)
        writing = [courier.write([page], [folder / "report.html"])]
        writing += write_blind_spots(courier, self, folder / BLIND_SPOTS.file_name)
        pool.start()
        writing += write_findings(self, folder, courier)
        writing += write_table(courier, self.no_calls, [folder / NO_CALLS.file_name])
        if len(self.sites) * len(self.samples) <= MAX_SAVED_GENOTYPES:
            writing += write_table(courier, self.genotype(), [folder / GENOTYPES.file_name])
        write_multiqc(self.samples, folder / MULTIQC_NAME)
        if isinstance(self.evidence, MergedEvidence):
            from covmodel.callset.page import quality_page  # Jinja is slow to import

            (folder / "qc.html").write_bytes(quality_page(self))
            if (untargeted := untargeted_table(self)) is not None:
                writing += write_table(courier, untargeted, [folder / UNTARGETED.file_name])
        pool.gather(writing)
        shutil.rmtree(courier.folder)

    @property
    def notes(self) -> list[str]:
        """What a reader of the calls should know, as the command's summary shows it."""
        return self.run["notes"]

    @cached_property
    def blind_spots(self) -> pd.DataFrame:
        """The table of each sample's genes in which a deletion could have been missed."""
        return self.blind_spots_of()

    def blind_spots_of(self, samples: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Return some samples' rows of `blind_spots`, without making the whole table.

        Parameters
        ----------
        samples
            The samples' names. By default, all.

        Returns
        -------
        pandas.DataFrame
            The columns of blind_spots.tsv.
        """
        return blind_spot_table(self, self.sample_columns(samples))

    @cached_property
    def no_calls(self) -> pd.DataFrame:
        """The table of the places where the counts cannot tell a sample's copy number, each with its reason."""
        return no_call_table(self)

    def power(self) -> pd.DataFrame:
        """Return the chance that the loss of one copy of a single target would have been a PASS call.

        Returns
        -------
        pandas.DataFrame
            A row for each target and a column for each sample. It is NaN where a sample has no copy to lose.
        """
        power_ts = read_power(self.evidence, self.failed_s, np.arange(len(self.targets)))
        return pd.DataFrame(power_ts, columns=self.samples["sample"].to_list())

    def genotype(
        self, intervals: pd.DataFrame | None = None, samples: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Return each sample's copy number over each interval, whether it has a call there or not.

        Parameters
        ----------
        intervals
            A table with `contig`, `start` and `end`, 1-based and inclusive. By default, the result's sites.
        samples
            The samples' names. By default, all.

        Returns
        -------
        pandas.DataFrame
            A row for each interval and sample, with the columns of genotypes.tsv.
        """
        return pd.concat(self.genotype_batches(intervals, samples), ignore_index=True)

    def genotype_batches(
        self, intervals: pd.DataFrame | None = None, samples: str | Iterable[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield the table of `genotype` in parts, for when it would not fit in memory.

        Parameters
        ----------
        intervals, samples
            As for `genotype`.

        Yields
        ------
        pandas.DataFrame
        """
        return genotype_tables(self, intervals, self.sample_columns(samples))

    def to_xarray(self) -> "xarray.Dataset":
        """Return the evidence by target and sample. It is read from disk only when values are asked for.

        Returns
        -------
        xarray.Dataset
            With the variables `counts`, `expected`, `copy_ratio` and `power`.
        """
        from covmodel.export.dataset import dataset  # xarray is slow to import

        return dataset(self)

    def export(
        self,
        out: str | os.PathLike[str],
        formats: str | Iterable[str],
        samples: str | Iterable[str] | None = None,
        *,
        min_quality: float = 0,
        min_targets: int = 0,
        min_size: int = 0,
        max_size: int | None = None,
        min_frequency: float = 0,
        max_frequency: float = 1,
        rare: bool = False,
    ) -> None:
        """Write the result in the formats of other tools.

        Parameters
        ----------
        out
            A new or empty folder.
        formats
            Any of `vcf`, `bed`, `seg`, `xlsx`, `ratios`, `tracks`, `genes`, `parquet`, `plink` and `regenie`.
        samples
            The samples' names. By default, all.
        min_quality, min_targets
            Keep only the calls that have this quality and this many targets, or more.
        min_size, max_size
            Keep only those of so many bases.
        min_frequency, max_frequency
            Keep only those whose site has such a frequency.
        rare
            Keep only those that pass the recommended filter for rare CNVs.
        """
        from covmodel.export.folder import export  # a run does not need its libraries

        filters = Filters(
            min_quality=min_quality,
            min_targets=min_targets,
            min_size=min_size,
            max_size=max_size,
            min_frequency=min_frequency,
            max_frequency=max_frequency,
            rare=rare,
        )
        wanted = [formats] if isinstance(formats, str) else list(formats)
        export(self, Path(out), wanted, self.sample_columns(samples), filters)

    def report(
        self,
        sample: str,
        genes: Iterable[str] | GeneList,
        out: FilePath | None = None,
        *,
        annotation: FilePath | None = None,
        ped: FilePath | None = None,
        min_exons: int = 1,
        family: bool = False,
        template: FilePath | None = None,
        dosage: Files = None,
        population: Files = None,
        aliases: FilePath | None = None,
        reviewed: Files = None,
    ) -> dict[str, Any]:
        """Return one patient's findings in the genes that were asked for.

        Parameters
        ----------
        sample
            The patient's name in `samples`.
        genes
            The genes' names, or the genes and regions that `covmodel.inputs.gene_list.read_gene_list` gives.
        out
            If given, a new folder to write report.html, report.json and follow_up.bed into.
        annotation
            A GTF or GFF3 file, in place of the run's.
        ped
            A PED file, for the inheritance of the patient's calls.
        min_exons
            The size of deletion that the test claims to find. A gene is negative if any such would have been found.
        family
            Whether to report on the patient's parents and siblings too.
        template
            A Jinja template for the page, in place of covmodel's.
        dosage
            ClinGen's lists of dosage-sensitive genes and regions. These four take the place of the run's.
        population
            Tables or VCF files of the frequencies of CNVs.
        aliases
            HGNC's table of symbols.
        reviewed
            Files of verdicts, as the cohort's report saves them.

        Returns
        -------
        dict
            The content of report.json.
        """
        from covmodel.clinic.case import open_case

        sources = Sources.read(dosage=dosage, population=population, aliases=aliases, reviewed=reviewed)
        case = open_case(self, sample, annotation=annotation, ped=ped, sources=sources, with_relatives=family)
        described = case.describe([genes] if isinstance(genes, str) else genes, min_exons)
        if out:
            from covmodel.clinic.page import write_case

            write_case(case, described, Path(out), template)
        return described

    def __repr__(self) -> str:
        return f"Result({(self.calls['filter'] == PASS).sum():,} PASS calls in {len(self.samples):,} samples)"

    def _repr_html_(self) -> str:
        passing = self.calls[self.calls["filter"] == PASS]
        unusual = self.samples[self.samples["status"] != PASS]
        named = unusual["sample"] + " (" + unusual["status"] + ")"
        fit = f"{self.run['factors']} factors, {'converged' if self.run['converged'] else 'NOT converged'}"
        rows = {
            **({"Batches": tally(self.samples["batch"])} if "batch" in self.samples else {"Fit": fit}),
            "Samples": f"{len(self.samples) - len(unusual):,} of {len(self.samples):,} PASS",
            "Failed": listed(named[unusual["failed"]]),
            "Flagged": listed(named[~unusual["failed"]]),
            "Targets": tally(self.targets["status"]),
            "PASS calls": tally(passing["type"]),
            "Filtered calls": f"{len(self.calls) - len(passing):,}",
            "No-calls": tally(self.no_calls["reason"]),
        }
        return summary_table("Result", rows, self.notes)


@contextmanager
def watched(pool: Pool, reads: Path, writes: Path) -> Iterator[None]:
    """Watch the hosts that write a result. After a fault, none of their tasks is left to write into the folder."""
    try:
        if pool.client is None:
            yield
        else:
            from covmodel.blocks.cluster.watch import Watch  # Dask is slow to import

            with Watch(pool.client, pool.tag, reads, writes, "cpu").stage():
                yield
    except BaseException:
        pool.cancel()
        raise
