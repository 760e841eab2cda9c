"""A result in the formats of other tools."""

import gc
import gzip
import json
import re
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from covmodel import CovmodelError, InputError, Result
from covmodel.blocks.store import MatrixStore
from covmodel.cli.commands import app
from covmodel.cli.export import Format
from covmodel.data.cohort import ScratchFolder
from covmodel.data.columns import SAMPLES
from covmodel.data.evidence import EvidenceStore
from covmodel.export import ratios, workbook
from covmodel.export.folder import WRITERS
from covmodel.io.names import file_stems
from tests.support.awkward import (
    EMPTY,
    GAPPY,
    MARKUP,
    NAMES,
    TRISOMIC,
    X,
    Y,
    awkward_result,
    bcftools,
    carried,
    listed,
    needs_bcftools,
    read_vcf,
)
from tests.support.cohorts import passing


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    out = tmp_path_factory.mktemp("saved") / "out"
    awkward_result().save(out)
    return out


@pytest.fixture(scope="module")
def result(saved):
    return Result.load(saved)


@pytest.fixture(scope="module")
def exported(result, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "new"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ratios, "MATRIX_CELLS", 5000)
        patch.setattr(ratios, "TRACK_CELLS", 10_000)
        result.export(out, Format)
    assert list(out.parent.iterdir()) == [out]
    return out


@pytest.fixture(scope="module")
def stems(exported):
    table = pd.read_csv(exported / "files.tsv", sep="\t", dtype=str, keep_default_na=False)
    return dict(zip(table["sample"], table["file"], strict=True))


def test_each_sample_has_a_vcf_of_its_calls(result, exported, stems):
    assert list(stems) == NAMES
    assert len(list((exported / "vcf").iterdir())) == 2 * len(NAMES)
    for name, stem in stems.items():
        header, samples, records = read_vcf(exported / "vcf" / f"{stem}.vcf.gz")
        assert samples == [name]
        assert carried(samples, records) == listed(result.calls[result.calls["sample"] == name])
        assert all(record.quality == float(record.fields[0]["QS"]) for record in records)
        assert f"##sampleStatus={result.samples['status'][NAMES.index(name)]}" in header


@needs_bcftools
def test_bcftools_takes_a_samples_vcf(exported, stems):
    for sample, lines in ((TRISOMIC, 2), (EMPTY, 0)):
        path = exported / "vcf" / f"{stems[NAMES[sample]]}.vcf.gz"
        assert bcftools("view", "-H", "-r", "3", path).count("\n") == lines


def test_file_names_are_plain_and_differ_on_any_file_system():
    names = [
        "a",
        "A",
        "a~1",
        "é",
        "e\u0301",
        "\u212b",
        "\u00c5",
        "..",
        "-rf",
        "a/b",
        "a\\b",
        "con.x",
        "字" * 200,
        "S-1.2",
    ]
    stems = file_stems(names)
    assert len({stem.casefold() for stem in stems}) == len(names)
    for stem in set(stems[2:-1]) - {"é"}:
        assert re.fullmatch(r"\w[\w.-]*~\d+", stem)
        assert len(stem.encode()) < 240
    assert (stems[0], stems[-3], stems[-1]) == ("a~1", "_con.x~12", "S-1.2")


def test_bed_and_seg_hold_the_pass_calls(result, exported):
    calls = passing(result)
    bed = pd.read_csv(exported / "calls.bed", sep="\t", keep_default_na=False)
    seg = pd.read_csv(exported / "calls.seg", sep="\t", keep_default_na=False)
    for name in ("calls.bed", "calls.seg"):
        assert not re.search(r"""[<>"]|\t=|\n[=#]""", (exported / name).read_text())  # no markup or formula
    expected = sorted(zip(calls["sample"], calls["contig"], calls["start"], calls["end"], strict=True))
    for columns in (
        (bed["sample"].map(unquote), bed["#chrom"].map(unquote), bed["chromStart"] + 1, bed["chromEnd"]),
        (seg["ID"].map(unquote), seg["chrom"].map(unquote), seg["loc.start"], seg["loc.end"]),
    ):
        assert sorted(zip(*columns, strict=True)) == expected
    assert bed.groupby("#chrom")["chromStart"].is_monotonic_increasing.all()
    np.testing.assert_allclose(2 ** seg["seg.mean"], calls["ratio"].clip(lower=1 / 32), rtol=1e-3)


def test_copy_ratios_are_against_the_normal_ploidy(result, exported, stems):
    matrix = pd.read_csv(exported / "copy_ratios.tsv.gz", sep="\t")
    assert list(matrix.columns) == ["contig", "start", "end", "name", *NAMES]
    ratio_ts = matrix[NAMES].to_numpy()
    means = [ratio_ts[60:68, 1], ratio_ts[460:600, TRISOMIC], ratio_ts[X:Y, 1], ratio_ts[X:Y, 0], ratio_ts[200:400, 8]]
    np.testing.assert_allclose([part.mean() for part in means], [0.5, 1.5, 1, 1, 0.8], atol=0.04)
    assert np.isnan(np.r_[ratio_ts[Y : Y + 16, 0], ratio_ts[60:68, GAPPY], ratio_ts[129], ratio_ts[:, EMPTY]]).all()
    np.testing.assert_allclose(ratio_ts, result.to_xarray()["copy_ratio"], atol=6e-4)
    for name in (MARKUP, NAMES[GAPPY]):
        track = pd.read_csv(exported / "tracks" / f"{stems[name]}.bedgraph.gz", sep="\t", header=None)
        known = matrix.dropna(subset=name)
        np.testing.assert_array_equal(track[[1, 2, 3]], known[["start", "end", name]] - [1, 0, 0])


def test_a_spreadsheet_keeps_text_as_text(result, exported, saved):
    book = openpyxl.load_workbook(exported / "calls.xlsx")
    assert [cell.value for cell in book["samples"]["A"][1:]] == [name.replace("\a", "_x0007_") for name in NAMES]
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n", "b"}
    columns = {title: list(values) for title, *values in book["calls"].iter_cols(values_only=True)}
    assert columns["quality"] == list(result.calls["quality"])
    assert "=A;B c%" in columns["genes"]
    assert list(SAMPLES.read(saved / "samples.tsv")["sample"]) == NAMES


def test_the_command_exports_some_samples(saved, exported, stems, tmp_path):
    assert set(Format) == set(WRITERS)
    done = CliRunner().invoke(app, ["export", str(saved), "VCF", "ratios", "-o", str(tmp_path), "--sample", "case"])
    assert done.exit_code == 0
    (path,) = (tmp_path / "vcf").glob("*.gz")
    assert path.read_bytes() == (exported / "vcf" / f"{stems['case']}.vcf.gz").read_bytes()
    matrix = pd.read_csv(tmp_path / "copy_ratios.tsv.gz", sep="\t")
    pd.testing.assert_frame_equal(matrix.iloc[:, 4:], pd.read_csv(exported / "copy_ratios.tsv.gz", sep="\t")[["case"]])


def test_an_export_of_one_sample_names_no_other(result, tmp_path):
    names = [f"patient{column:03}z" for column in range(len(result.samples))]
    renamed = dict(zip(result.samples["sample"], names, strict=True))
    twins = replace(
        result,
        samples=result.samples.assign(sample=names, same_as=[names[1], names[0], *[""] * (len(names) - 2)]),
        calls=result.calls.assign(sample=result.calls["sample"].map(renamed)),
    )
    twins.export(tmp_path / "one", Format, names[1])
    named = set()
    for path in filter(Path.is_file, (tmp_path / "one").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                content = b"".join(map(book.read, book.namelist()))
        named.update(re.findall(rb"patient\d+z", path.name.encode() + content))
    assert named == {names[1].encode()}
    twins.export(tmp_path / "both", "xlsx", names[:2])
    assert list(pd.read_excel(tmp_path / "both" / "calls.xlsx", "samples")["same_as"]) == [names[1], names[0]]


def test_a_result_without_calls_is_exported(result, tmp_path):
    copy = tmp_path / "out"
    replace(result, calls=result.calls[:0], sites=result.sites[:0]).save(copy)
    Result.load(copy).export(tmp_path / "new", Format, "007")
    assert (tmp_path / "new" / "calls.seg").read_text().count("\n") == 1
    assert read_vcf(tmp_path / "new" / "vcf" / "007.vcf.gz")[1:] == (["007"], [])
    assert Result.load(copy).genotype().empty


def test_refusals_leave_nothing(result, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    for arguments, cause in [(["bam"], "Choose from"), (["bed", "S14"], "no sample 'S14'"), (["bed", []], "empty")]:
        with pytest.raises(InputError, match=cause):
            result.export(tmp_path / "new", *arguments)
    with pytest.raises(CovmodelError, match="fewer samples"):
        result.export(tmp_path / "new", ["bed", "xlsx"])
    with pytest.raises(CovmodelError, match="not empty"):
        result.export(saved, "bed")
    assert not list(tmp_path.iterdir())


def test_the_dataset_reads_only_what_is_asked_for(result, monkeypatch):
    rows = []
    read = MatrixStore.read

    def recording_read(store, some_rows, *columns):
        rows.extend(some_rows)
        return read(store, some_rows, *columns)

    monkeypatch.setattr(MatrixStore, "read", recording_read)
    monkeypatch.setattr(MatrixStore, "tile_samples", 3)
    data = result.to_xarray()
    assert data.sizes == {"target": 766, "sample": 32}
    assert not rows
    assert data["counts"].sel(sample="=1+1", target=slice(70, 79)).notnull().all()
    assert set(range(70, 80)) <= set(rows) <= set(range(64, 128))
    np.testing.assert_array_equal(data["power"][::-7, [5, 2]], result.power().to_numpy()[::-7, [5, 2]])
    np.testing.assert_allclose(data["counts"] / data["expected"], data["copy_ratio"], rtol=1e-6)
    by_sex = data["counts"].isel(target=data["contig"] == "X").mean("target").groupby("sex").mean()
    assert by_sex.sel(sex="XX") > 1.4 * by_sex.sel(sex="XY")


def test_the_dataset_outlives_an_unsaved_result(result, tmp_path):
    scratch = ScratchFolder(tmp_path)
    store = EvidenceStore(shutil.copytree(result.evidence.path, scratch.path / "evidence"))
    counts = replace(result, evidence=store, scratch=scratch).to_xarray()["counts"]
    del scratch
    gc.collect()
    assert counts[5, 5] > 0


def test_the_multiqc_table_holds_no_markup(result, saved):
    text = (saved / "covmodel_mqc.json").read_text()
    rows = {unquote(name): row for name, row in json.loads(text)["data"][0].items()}
    assert "<" not in text
    assert [rows[name]["calls"] for name in NAMES] == list(result.samples["calls"])


@pytest.mark.skipif(not shutil.which("multiqc"), reason="MultiQC is not installed")
def test_multiqc_shows_the_table(result, saved, tmp_path):
    subprocess.run(["multiqc", "--no-version-check", "--no-ai", "--strict", "-o", tmp_path, saved], check=True)
    (path,) = (tmp_path / "multiqc_data").glob("*covmodel*.txt")
    table = pd.read_csv(path, sep="\t", dtype={"Sample": str}, keep_default_na=False)
    shown_calls = table["calls"].set_axis(table["Sample"].map(unquote))
    assert shown_calls.to_dict() == result.samples.set_index("sample")["calls"].to_dict()
    page = (tmp_path / "multiqc_report.html").read_text()
    assert 'id="covmodel_samples' in page
    assert "<img src=x" not in page
