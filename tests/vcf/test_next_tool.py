"""What the next tool gets from a VCF: exons, inheritance, and a file that it can read."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.awkward import awkward_result, bcftools, needs_bcftools, read_vcf, rewrite
from tests.support.family import PATIENT, family_result

HTSJDK = Path("/usr/share/java/htsjdk.jar")
needs_htsjdk = pytest.mark.skipif(
    not (HTSJDK.exists() and shutil.which("javac")), reason="libhtsjdk-java or a JDK is not installed"
)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return family_result(tmp_path_factory)


@pytest.fixture(scope="module")
def patients_file(family, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    family.export(folder, ["vcf"], [PATIENT])
    (path,) = (folder / "vcf").glob("*.gz")
    return path


def carriers(path):
    """Yield the record, sample and fields of each call in a VCF."""
    _, samples, records = read_vcf(path)
    for record in records:
        for sample, own in zip(samples, record.fields, strict=True):
            if "1" in own["GT"]:
                yield record, sample, own


def test_exons_and_inheritance_are_those_of_the_table(family, patients_file):
    calls = family.calls[family.calls["filter"] == "PASS"].set_index(["sample", "contig", "start"])
    for path in (family.vcf_file, patients_file):
        origins = set()
        for record, sample, own in carriers(path):
            call = calls.loc[sample, record.contig, record.pos + 1]
            for column in ("genes", "transcripts", "exons"):
                assert record.info[column.upper()] == call[column]
            assert own["INH"] == (call["inheritance"] or ".")
            assert own["INHQ"] == f"{call['inheritance_quality']:g}".replace("nan", ".")
            assert float(record.info["FREQUENCY"]) == call["frequency"]
            origins.add(own["INH"])
        assert {"de_novo", "maternal", "paternal"} <= origins


def test_notes_on_inheritance_are_a_list(family, tmp_path):
    rewrite(family, tmp_path / "a.vcf.gz", calls=family.events.assign(inheritance_note="one;another"))
    assert {own["INHNOTE"] for _, _, own in carriers(tmp_path / "a.vcf.gz")} == {"one,another"}


@needs_bcftools
def test_bcftools_finds_the_de_novo_calls(family):
    found = bcftools("query", "-i", 'FMT/INH="de_novo"', "-f", "[%EXONS\n]", family.vcf_file)
    assert sorted(found.split()) == sorted(family.calls["exons"][family.calls["inheritance"] == "de_novo"])


@needs_htsjdk
def test_htsjdk_reads_every_call(family, patients_file):
    paths = [awkward_result().vcf_file, family.vcf_file, patients_file]
    program = Path(__file__).with_name("ListCarriers.java")
    done = subprocess.run(["java", "-cp", HTSJDK, program, *paths], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    expected = [f"{record.id} {record.info['END']} {own['CN']}" for path in paths for record, _, own in carriers(path)]
    assert done.stdout.splitlines() == expected
