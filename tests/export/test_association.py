"""The filters of an export, and the files for association tests, as PLINK and polars read them."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import polars
import pysam
import pytest
from scipy import stats

import covmodel
from covmodel import Result
from tests.support.cohorts import Truth, passing
from tests.support.commands import command, refusal
from tests.support.study import ARTEFACT, COMMON, FAILED, TRISOMIC, study_folder, study_truth

PLINK = shutil.which("plink1.9")
needs_plink = pytest.mark.skipif(not PLINK, reason="PLINK 1.9 is not installed")
TRUTH = study_truth()


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    return study_folder(tmp_path_factory) / "all"


def plink(folder, options):
    subprocess.run(
        [PLINK, *options.split(), "--out", "p", "--memory", "256"], cwd=folder, check=True, capture_output=True
    )


def dosages(folder, stem):
    """Return samples x variants, as PLINK reads them."""
    plink(folder, f"--bfile {stem} --keep-allele-order --recode A")
    table = pd.read_csv(folder / "p.raw", sep=" ", index_col="IID").iloc[:, 5:]
    return table.rename(columns=lambda name: name.rpartition("_")[0])


def site_name(first, stop):
    return "DEL_{contig}_{start}_{end}".format(**TRUTH.interval(first, stop).iloc[0])


@pytest.mark.parametrize(
    ("options", "condition"),
    [
        ("--min-quality 200", "quality >= 200"),
        ("--min-targets 6", "targets >= 6"),
        ("--min-size 8150 --max-size 10150", "5 <= targets <= 6"),
        ("--min-frequency 0.05 --max-frequency 0.2", "0.05 <= frequency <= 0.2"),
        ("--rare", "frequency < 0.03 and targets < 100"),
        ("--sample s1,s4,s5 --exclude-samples s4", "sample in ['s1', 's5']"),
    ],
)
def test_every_format_has_just_the_calls_that_the_filters_keep(merged, options, condition, tmp_path):
    calls = passing(Result.load(merged))
    kept = calls.query(condition)
    assert 0 < len(kept) < len(calls)
    command(f"export {merged} vcf bed seg xlsx parquet plink {options} -o {tmp_path}")
    expected = sorted(zip(kept["sample"], kept["end"], strict=True))
    tables = [
        pd.read_csv(tmp_path / "calls.bed", sep="\t")[["sample", "chromEnd"]],
        pd.read_csv(tmp_path / "calls.seg", sep="\t")[["ID", "loc.end"]],
        pd.read_csv(tmp_path / "calls.cnv", sep="\t")[["IID", "BP2"]],
        pd.read_excel(tmp_path / "calls.xlsx").query("filter == 'PASS'")[["sample", "end"]],
        pd.read_parquet(tmp_path / "calls.parquet").query("filter == 'PASS'")[["sample", "end"]],
    ]
    for table in tables:
        assert sorted(table.itertuples(index=False, name=None)) == expected
    files = (tmp_path / "vcf").glob("*.vcf.gz")
    assert (
        sorted((record.samples[0].name, record.stop) for file in files for record in pysam.VariantFile(file))
        == expected
    )
    assert set(pd.read_csv(tmp_path / "genotypes.bim", sep="\t", header=None)[1]) == set(kept["site"])


def test_bad_filters_are_refused_and_a_file_may_list_the_samples(merged, tmp_path):
    assert "0.01 for 1%" in refusal(f"export {merged} bed --max-frequency 5 -o {tmp_path}/out")
    assert "under the least" in refusal(f"export {merged} bed --min-size 9 --max-size 1 -o {tmp_path}/out")
    (tmp_path / "chosen.csv").write_text("\ufeffSample,age\r\ns5,40\r\n\r\ns1,50\r\n")
    command(f"export {merged} parquet --sample {tmp_path}/chosen.csv -o {tmp_path}/out")
    assert list(pd.read_parquet(tmp_path / "out/samples.parquet")["sample"]) == ["s1", "s5"]


def test_polars_reads_the_tables_with_their_types(merged, tmp_path):
    result = Result.load(merged)
    result.export(tmp_path, "parquet")
    for name in ("calls", "sites", "samples"):
        table = polars.read_parquet(tmp_path / f"{name}.parquet")
        pd.testing.assert_frame_equal(table.to_pandas(), getattr(result, name), check_dtype=False)
    calls = polars.read_parquet(tmp_path / "calls.parquet")
    assert (calls.schema["contig"], calls.schema["cn"]) == (polars.String, polars.Int64)


def test_the_gene_matrix_has_its_ploidy_and_never_calls_a_dropped_carrier_normal(merged, tmp_path):
    command(f"export {merged} genes --min-targets 5 -o {tmp_path}")
    copies, ploidy = (
        pd.read_csv(tmp_path / name, sep="\t", index_col="gene").iloc[:, 3:]
        for name in ("genes.tsv.gz", "gene_ploidy.tsv.gz")
    )
    assert list(ploidy.loc["GXx5", ["s0", "s1"]]) == [2, 1]
    change = copies - ploidy
    assert set(change.loc["GXx5"].dropna()) == {0}
    assert (change.loc["G1x1", "s1"], change.loc["G3x4", f"s{TRISOMIC}"]) == (-1, 1)
    assert np.isnan(
        change.loc["G1x2", ["s4", "s60", f"s{FAILED}"]].to_numpy(float)
    ).all()  # dropped, untargeted, failed
    assert change.loc["G1x2", "s3"] == 0


@needs_plink
def test_plink_reads_the_planted_genotypes(merged, tmp_path):
    command(f"export {merged} plink regenie -o {tmp_path}")
    by_site = dosages(tmp_path, "genotypes")
    assert list(by_site[site_name(*COMMON)]) == list(2 - np.delete(TRUTH.copies[COMMON[0]], FAILED))
    untargeted = by_site[site_name(22, 26)]
    assert (untargeted["s4"], untargeted.sum(), untargeted.isna().sum()) == (1, 1, 14)
    on_x = by_site[site_name(822, 826)]
    assert (on_x["s7"], on_x.sum()) == (2, 2)
    assert not (tmp_path / "p.hh").exists()
    by_gene = dosages(tmp_path, "burden")
    assert list(by_gene.index[by_gene["G1x1.loss"] > 0]) == ["s1", "s31", "s45", "s60"]

    pd.testing.assert_frame_equal(dosages(tmp_path, "regenie"), by_site)
    annotations = pd.read_csv(tmp_path / "regenie.annotations", sep="\t", names=["site", "gene", "kind"])
    sets = pd.read_csv(tmp_path / "regenie.sets", sep="\t", names=["gene", "chromosome", "start", "sites"])
    assert set(annotations["site"]) == set(by_site.columns)
    assert sets.set_index("gene")["sites"].to_dict() == annotations.groupby("gene")["site"].agg(",".join).to_dict()
    assert annotations.set_index("site").loc[site_name(*ARTEFACT)].tolist() == ["G2x20", "loss"]


@needs_plink
def test_a_burden_test_finds_the_planted_gene_and_is_uniform_without_one(tmp_path):
    truth = Truth({"1": 500, "2": 500, "X": 200}, 300, depth=600)
    rng = truth.rng
    carrier_gs = rng.random((120, 300)) < 0.03
    for gene, sample in zip(*np.nonzero(carrier_gs), strict=True):
        first = 10 * gene + rng.integers(7)
        truth.copies[first : first + rng.integers(3, 5), sample] -= 1
    counts = truth.counts()
    model = None
    for number, own in enumerate((slice(180), slice(180, 240), slice(240, 300))):
        with covmodel.cohort_from_array(counts[:, own], truth.targets, truth.names[own]) as cohort:
            model = covmodel.Workspace(cohort, model=model).save(tmp_path / f"b{number}").model
    merged = covmodel.merge(tmp_path.glob("b?"), tmp_path / "all")
    merged.export(tmp_path / "export", "plink", min_quality=20, max_frequency=0.05)

    def p_values(trait_s):
        pd.DataFrame({"FID": truth.names, "IID": truth.names, "trait": trait_s}).to_csv(
            tmp_path / "trait", sep=" ", index=False
        )
        plink(tmp_path, "--bfile export/burden --pheno trait --linear --allow-no-sex")
        table = pd.read_csv(tmp_path / "p.assoc.linear", sep=r"\s+").query("TEST == 'ADD'")
        return table.set_index("SNP")["P"].dropna()

    assert p_values(rng.normal(size=300) + 2 * carrier_gs[37]).idxmin() == "G1x37.loss"
    # Men have more of this trait, which must not make the genes on X stand out.
    without_effect = pd.concat([p_values(rng.normal(size=300) + np.arange(300) % 2 * 0.5) for _ in range(5)])
    assert len(without_effect) > 550
    assert stats.kstest(without_effect, "uniform").pvalue > 0.01
