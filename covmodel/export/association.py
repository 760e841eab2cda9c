"""Genotypes as PLINK's bed, by site and by gene, and the files by which REGENIE joins sites into genes.

A *variant* is one row of such a file, on axis v. Its *dosage* in a sample is how many of two chromosomes have the CNV.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.data.interval_genotypes import Intervals, genotype_intervals
from covmodel.export.genes import confirmed_normal, exonic_overlaps, gene_extents
from covmodel.export.plink import CHROMOSOME_CODES, UNKNOWN, fam_text
from covmodel.export.selection import Selection
from covmodel.genome import regions
from covmodel.genome.contigs import canonical_contig
from covmodel.io.arrow_text import positions
from covmodel.io.names import percent_encoded

# These are PLINK's.
BED_MAGIC = b"\x6c\x1b\x01"
BED_CODES = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)  # for the dosages 0, 1 and 2 of the first allele, and MISSING
PAR_CODE = 25
MAX_REGENIE_CODE = 23  # which stands for X, Y and the PARs there
MISSING = 3
KINDS = {"DEL": "loss", "DUP": "gain"}
MASKS = "loss\tloss\ngain\tgain\nany\tloss,gain\n"

_NOT_IN_NAME = re.compile(r"""[\s",]""")


def write_site_genotypes(selection: Selection, folder: Path) -> None:
    """Write genotypes.bed, .bim and .fam, with a variant for each site that has a kept call."""
    _write_sites(selection, folder / "genotypes", _sites(selection))


def _write_sites(selection: Selection, stem: Path, sites: pd.DataFrame) -> None:
    findings = selection.findings
    calls = pd.concat([selection.dropped, selection.passing])
    dosage_n = np.r_[np.full(len(selection.dropped), MISSING), _dosages(selection.passing)]
    region_j = findings.copy_ratios.region_t[sites["first"].to_numpy()]
    columns = _usable_columns(selection)
    normal_rs = findings.copy_ratios.normal_rs[:, columns]

    def normals() -> Iterator[tuple[slice, np.ndarray]]:
        for part, found in genotype_intervals(findings, Intervals.of_events(sites), columns, totals=False):
            yield part, found.genotypes.cn_js == normal_rs[region_j[part]]

    carriers = pd.DataFrame({"variant": positions(calls["site"], sites["site"]), "dosage": dosage_n})
    variants = sites.assign(name=sites["site"], region=region_j)
    _write_fileset(selection, stem, variants, carriers.assign(sample=calls["sample"].array), normals())


def write_gene_burden(selection: Selection, folder: Path) -> None:
    """Write burden.bed, .bim and .fam, with a variant for each gene's kept losses, and one for its gains."""
    findings = selection.findings
    genes = _genes(findings)
    calls = selection.passing
    call_n, gene_n = exonic_overlaps(findings, calls, genes)
    is_gain_n = (calls["type"] == "DUP").to_numpy()[call_n]
    keys, variant_n = np.unique(2 * gene_n + is_gain_n, return_inverse=True)
    variants = genes.iloc[keys // 2].assign(type=pd.Series(list(KINDS)).array.take(keys % 2))
    variants = variants.assign(name=variants["name"] + "." + variants["type"].map(KINDS).astype(str))
    carriers = pd.DataFrame(
        {"variant": variant_n, "dosage": _dosages(calls)[call_n], "sample": calls["sample"].array.take(call_n)}
    )
    normals = confirmed_normal(findings, Intervals.of_user(findings, variants), _usable_columns(selection))
    _write_fileset(selection, folder / "burden", variants, carriers, normals)


def write_regenie(selection: Selection, folder: Path) -> None:
    """Write the sites' genotypes with REGENIE's codes for the chromosomes, and their annotations, sets and masks."""
    sites = _sites(selection)
    genes = _genes(selection.findings)
    for table in (sites, genes):
        table["chromosome"] = table["chromosome"].clip(upper=MAX_REGENIE_CODE)
    _write_sites(selection, folder / "regenie", sites)
    site_n, gene_n = exonic_overlaps(selection.findings, sites, genes)
    pairs = genes.iloc[gene_n].assign(
        site=sites["site"].array.take(site_n), kind=sites["type"].map(KINDS).array.take(site_n)
    )
    pairs = pairs.sort_index(kind="stable")
    sets = pairs.groupby(["name", "chromosome", "start"], sort=False)["site"].agg(",".join).reset_index()
    (folder / "regenie.annotations").write_text(_lines(pairs[["site", "name", "kind"]]), encoding="utf-8")
    (folder / "regenie.sets").write_text(_lines(sets), encoding="utf-8")
    (folder / "regenie.masks").write_text(MASKS)


def _usable_columns(selection: Selection) -> np.ndarray:
    return selection.columns[~selection.findings.failed_s[selection.columns]]


def _sites(selection: Selection) -> pd.DataFrame:
    findings = selection.findings
    sites = findings.site_events[findings.sites["site"].isin(selection.passing["site"])]
    return _in_plink_order(sites, findings.copy_ratios.region_t[sites["first"].to_numpy()])


def _genes(findings: Findings) -> pd.DataFrame:
    """Return the genes in PLINK's order. One that lies in several places has a number after its later names."""
    genes = gene_extents(findings)
    region_g = findings.copy_ratios.region_t.take(Intervals.of_user(findings, genes).first_j, mode="clip")
    genes = _in_plink_order(genes.assign(region=region_g), region_g)
    repeats = genes.groupby("gene").cumcount()
    names = [
        percent_encoded(gene, _NOT_IN_NAME) + (f"~{repeat + 1}" if repeat else "")
        for gene, repeat in zip(genes["gene"], repeats, strict=True)
    ]
    return genes.assign(name=pd.array(names, str))


def _in_plink_order(places: pd.DataFrame, region_j: np.ndarray) -> pd.DataFrame:
    """Return the places that lie on PLINK's chromosomes, with the code of their `chromosome`.

    The PARs are one of their own, since PLINK would drop a man's heterozygous genotypes on X.
    """
    contig_j, contigs = pd.factorize(places["contig"])
    code_j = np.array([CHROMOSOME_CODES.get(canonical_contig(name), UNKNOWN) for name in contigs], np.int64)[contig_j]
    code_j[(region_j == regions.PAR) & (code_j == CHROMOSOME_CODES["X"])] = PAR_CODE
    order = np.argsort(code_j, kind="stable")
    return places.assign(chromosome=code_j).iloc[order[code_j[order] != UNKNOWN]].reset_index(drop=True)


def _dosages(calls: pd.DataFrame) -> np.ndarray:
    """Return the dosage of each call. One on a man's X or Y is 2, as PLINK and REGENIE expect."""
    return np.where(calls["ploidy"] == 1, 2, (calls["cn"] - calls["ploidy"]).abs().clip(1, 2))


def _write_fileset(
    selection: Selection,
    stem: Path,
    variants: pd.DataFrame,
    carriers: pd.DataFrame,
    normals: Iterator[tuple[slice, np.ndarray]],
) -> None:
    """Write the three files. A sample that is neither a carrier nor known to be normal is missing."""
    columns = _usable_columns(selection)
    stem.with_suffix(".fam").write_bytes(fam_text(selection))
    listed = variants[["chromosome", "name"]].assign(
        morgans=0, start=variants["start"], first=variants["type"], second="REF"
    )
    stem.with_suffix(".bim").write_text(_lines(listed), encoding="utf-8")

    # Of a sample's several calls in one variant, the last is kept.
    carriers = carriers.iloc[np.lexsort((carriers["dosage"] % MISSING, carriers["variant"]))]
    variant_n = carriers["variant"].to_numpy()
    dosage_n = carriers["dosage"].to_numpy()
    sample_n = positions(carriers["sample"], selection.findings.samples["sample"].iloc[columns])
    has_copy_rs = selection.findings.copy_ratios.normal_rs[:, columns] > 0
    region_v = variants["region"].to_numpy()
    with open(stem.with_suffix(".bed"), "wb") as file:
        file.write(BED_MAGIC)
        for part, is_normal_vs in normals if len(variants) else ():
            dosage_vs = np.where(is_normal_vs & has_copy_rs[region_v[part]], np.uint8(0), np.uint8(MISSING))
            own = slice(*np.searchsorted(variant_n, [part.start, part.stop]))
            dosage_vs[variant_n[own] - part.start, sample_n[own]] = dosage_n[own]
            # Four samples share a byte, from its lowest bits on.
            code_vs = np.pad(BED_CODES[dosage_vs], ((0, 0), (0, -len(columns) % 4)))
            file.write(
                (code_vs[:, ::4] | code_vs[:, 1::4] << 2 | code_vs[:, 2::4] << 4 | code_vs[:, 3::4] << 6).tobytes()
            )


def _lines(table: pd.DataFrame) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in table.to_numpy(object).tolist())
