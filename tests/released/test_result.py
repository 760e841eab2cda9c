"""The result folder that 0.1.0 wrote opens whole, and works in everything that takes a result."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest
from matplotlib.figure import Figure

from covmodel import Result, plots
from covmodel.report import write_report
from tests.support.commands import command

pytestmark = pytest.mark.usefixtures("released_files")

TABLES = ["calls", "samples", "targets", "sites", "ploidy", "factors", "blind_spots", "exons"]
FORMATS = ["vcf", "bed", "seg", "xlsx", "ratios", "tracks", "genes", "plink"]
N_CALLS = 19


def read_table(source):
    return pd.read_csv(source, sep="\t", dtype={"contig": str})


def assert_holds(table, stored):
    """Check that a table has every column and value of a stored one. It may have further columns."""
    as_read = read_table(io.StringIO(table[stored.columns].to_csv(sep="\t", index=False)))
    pd.testing.assert_frame_equal(as_read, stored, check_dtype=False)


@pytest.mark.parametrize("name", TABLES)
def test_every_table_opens_whole(name):
    assert_holds(getattr(Result.load("result"), name), read_table(f"result/{name}.tsv"))


def test_the_run_and_its_model_open_whole():
    result = Result.load("result")
    stored = json.loads(Path("result/run.json").read_text())
    assert result.run.items() >= stored.items()
    assert result.notes == stored["notes"]
    assert result.model.checksum == stored["model"]


def test_the_evidence_opens_whole():
    result = Result.load("result")
    counts = read_table("counts.tsv.gz")
    dataset = result.to_xarray()
    is_autosomal_t = counts["contig"].isin(["1", "2", "3"]).to_numpy()
    names = list(counts.columns[4:-1])  # the last sample is empty
    stored_ts = dataset["counts"].sel(sample=names).to_numpy()
    np.testing.assert_array_equal(stored_ts[is_autosomal_t], counts.loc[is_autosomal_t, names])
    is_deleted_t = counts["name"].isin(["G1x2_3", "G1x2_4", "G1x2_5", "G1x2_6"]).to_numpy()
    ratio_t = dataset["copy_ratio"].sel(sample="S01").to_numpy()
    assert ratio_t[is_deleted_t].mean() == pytest.approx(0.5, abs=0.05)
    assert result.power().shape == (576, 20)
    assert result.power()["S01"].min() >= 0.8  # samples.tsv gives her a `callable` of 1


def test_it_can_be_saved_again():
    result = Result.load("result")
    result.save("again")
    again = Result.load("again")
    for name in TABLES:
        assert_holds(getattr(again, name), read_table(f"result/{name}.tsv"))
    assert again.model.checksum == result.model.checksum
    assert len(list(pysam.VariantFile("again/calls.vcf.gz"))) == len(list(pysam.VariantFile("result/calls.vcf.gz")))


def test_a_new_run_may_replace_it_and_finds_the_planted_events():
    command("run counts.tsv.gz --samples family.ped --annotation genes.gtf --genome GRCh38 -o result --overwrite")
    calls = Result.load("result").calls.query("filter == 'PASS'")
    found = set(zip(calls["sample"], calls["genes"], calls["exons"], calls["cn"], strict=True))
    assert found >= {("S01", "G1x2", "3-6", 1), ("S05", "G1x6", "4-8", 3), ("S08", "GXx1", "3-7", 0)}
    assert calls.query("sample == 'S01' and genes == 'G1x2'")["inheritance"].item() == "maternal"


def test_genotypes_at_its_sites_are_those_that_it_stored():
    stored = read_table("result/genotypes.tsv")
    printed = read_table(io.StringIO(command("genotype result")))
    columns = ["site", "contig", "start", "end", "sample", "cn", "ploidy"]
    # Site 7 is one amplicon among four that overlap it, and 0.1.0 genotyped it over all five.
    is_plain = stored["site"] != "site7"
    pd.testing.assert_frame_equal(printed.loc[is_plain, columns], stored.loc[is_plain, columns])
    assert printed.query("site == 'site7' and sample == 'S09'")["cn"].item() == 1


def test_genotypes_over_an_interval():
    printed = command("genotype result chr1:4,204,000-4,210,149 --sample S01 --sample S02")
    assert list(read_table(io.StringIO(printed))["cn"]) == [1, 2]
    result = Result.load("result")
    intervals = pd.DataFrame({"contig": ["X"], "start": 3_604_000, "end": 3_612_149})
    table = result.genotype(intervals)
    assert table.set_index("sample")["cn"][["S07", "S08", "S10"]].tolist() == [2, 0, 1]
    pd.testing.assert_frame_equal(pd.concat(result.genotype_batches(intervals), ignore_index=True), table)


def test_every_export():
    command(f"export result {' '.join(FORMATS)} -o exported")
    assert len(read_table("exported/calls.seg")) == N_CALLS
    assert len(pd.read_excel("exported/calls.xlsx")) == N_CALLS
    assert len(Path("exported/calls.cnv").read_text().splitlines()) == 1 + N_CALLS
    assert "1\t4203999\t4210149\t" in Path("exported/calls.bed").read_text()
    assert len(read_table("exported/copy_ratios.tsv.gz")) == 576
    assert read_table("exported/genes.tsv.gz").set_index("gene").loc["G1x6", "S05"] == 3
    assert len(list(pysam.VariantFile("exported/vcf/S08.vcf.gz"))) == 2
    assert Path("exported/tracks/S01.bedgraph.gz").stat().st_size > 1000


def test_an_export_of_some_samples():
    command("export result seg -o by_command --sample S07 --sample S08")
    Result.load("result").export("by_python", ["seg"], ["S07", "S08"])
    assert len(read_table("by_command/calls.seg")) == 5
    assert Path("by_python/calls.seg").read_text() == Path("by_command/calls.seg").read_text()


@pytest.mark.parametrize("options", ["", "--annotation genes.gtf --ped family.ped"])
def test_a_patients_report(options):
    Path("asked.txt").write_text("G1x2\nG1x6\n")
    command(f"report result --sample S01 --genes asked.txt -o patient {options}")
    findings = json.loads(Path("patient/report.json").read_text())
    outcomes = {gene["gene"]: gene["result"] for gene in findings["genes"]}
    assert outcomes == {"G1x2": "cnv_found", "G1x6": "negative"}
    assert list(findings["genes"][0])[:2] == ["gene", "result"]  # scripts search the text for this pair
    assert "maternal" in Path("patient/report.html").read_text()
    files = {"annotation": "genes.gtf", "ped": "family.ped"} if options else {}
    assert Result.load("result").report("S01", ["G1x2", "G1x6"], **files)["genes"] == findings["genes"]


@pytest.mark.parametrize(
    ("place", "out", "signature"),
    [("G1x2", "gene.png", b"\x89PNG"), ("1:4,204,000-4,210,149", "region.pdf", b"%PDF"), ("X", "x.png", b"\x89PNG")],
)
def test_the_plot_command(place, out, signature):
    command(f"plot result --sample S01 {place} -o {out}")
    assert Path(out).read_bytes().startswith(signature)


def test_the_plots_and_the_cohorts_report():
    result = Result.load("result")
    axes = Figure().subplots(5)
    plots.plot_region(result, "S01", "G1x2", axes[0])
    plots.plot_convergence(result, axes[1])
    plots.plot_factors(result, axes[2])
    plots.plot_noise(result, axes[3])
    plots.plot_sex(result, axes[4])
    assert all(ax.has_data() for ax in axes)
    write_report(result, Path("cohort.html"))
    assert Path("cohort.html").stat().st_size > 20_000
    assert "19 of 20 PASS" in result._repr_html_()


def test_it_has_no_no_calls():
    table = Result.load("result").no_calls
    assert table.empty
    assert list(table.columns) == ["sample", "contig", "start", "end", "targets", "genes", "reason"]
