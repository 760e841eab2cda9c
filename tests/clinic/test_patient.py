"""One patient's report."""

import io
import json
import re
import shutil
from dataclasses import replace
from html import unescape

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from covmodel import CovmodelError
from covmodel.clinic.gene_plot import gene_plot
from covmodel.clinic.page import render_page
from covmodel.clinic.patient import Patient
from covmodel.plots.places import GENE_FLANK_TARGETS, find_rows
from tests.support.amplicons import amplicon_result
from tests.support.family import NAMES, PATIENT, covmodel, family_folder, family_result
from tests.support.reviewed import reviewed_result

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return family_folder(tmp_path_factory)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


@pytest.fixture(scope="module")
def report(folder, tmp_path_factory):
    """The folder that `covmodel report` writes for the son."""
    own = tmp_path_factory.mktemp("patient")
    asked = "\ufeffPanel 7\r\nId;Gene\r\n1;g1x2\r\n2;G1x3\r\n\r\n3;G1x5\r\n4;G1x6\r\n5;BRCA1\r\n"
    (own / "asked.csv").write_bytes(asked.encode())
    covmodel("report", folder / "out", "--sample", PATIENT, "--genes", own / "asked.csv", "-o", own / "report")
    return own / "report"


def visible_text(page):
    """Return a page's text as a browser would show it, on one line."""
    body = page.partition("<body>")[2]
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())


def test_each_requested_gene_has_a_verdict(report, result):
    content = json.loads((report / "report.json").read_text())
    assert [(gene["gene"], gene["result"], gene["not_judged"]) for gene in content["genes"]] == [
        ("g1x2", "cnv_found", []),
        ("G1x3", "incomplete", ["2", "6-7"]),
        ("G1x5", "incomplete", ["1"]),
        ("G1x6", "negative", []),
        ("BRCA1", "unknown_name", []),
    ]
    assert content["genes"][0]["calls"][0]["exons"] == ["1-4"]
    assert content["sample"] == PATIENT
    assert content["model"] == result.model.checksum


def test_the_page_puts_the_verdicts_in_words(report):
    text = visible_text((report / "report.html").read_text())
    assert "CNV found: 1, Incomplete: 2, Name not found: 1, Negative: 1. " in text
    assert "G1x2 mane2 CNV found Heterozygous duplication of exons 1-4." in text
    assert re.search(r"G1x3 mane3 Incomplete ≥ 3 exons ≥ \d exons Not judged: exons 2, 6-7.", text)
    assert re.search(r"G1x5 mane5 Incomplete ≥ 2 exons ≥ \d exons Not judged: exon 1.", text)
    assert "BRCA1 Name not found Neither the annotation nor a target has this name." in text
    assert re.search(r"3 \(normal 2\) [\d,]+ 2\.6% of the cohort de novo \(quality \d+\) High rare; de novo", text)
    assert "NC_000001.11:g.(3614149_3616000)_(4206149_4208000)dup" in text
    assert not re.search(r"[a-z]_[a-z]|PASS", text)


@pytest.mark.parametrize("name", ["report.json", "report.html"])
def test_a_report_names_no_other_sample_or_gene(report, name):
    text = re.sub('base64,[^"]*', "", (report / name).read_text())
    for other in (*NAMES[:3], "other2", "G1x1", "mane1"):
        assert other not in text


def test_users_text_stays_text_on_the_page(result):
    patient = Patient(result, PATIENT)
    content = result.report(PATIENT, ["G1x2", "G1x3", "<u>gene {{ 6 * 7 }}"])
    found, incomplete, _ = content["genes"]
    content.update(sample='<u>sample"</style>', sex="<u>sex", genome="<u>genome", model="<u>model")
    found["transcript"] = "<u>transcript"
    found["calls"][0].update(
        hgvs="<u>contig", verdict="real", verdict_note="<u>note", reviewer="<u>reviewer", caveats=["<u>caution &amp;"]
    )
    incomplete["not_judged"] = ["<u>target:1-2"]

    page = render_page([patient], content)
    assert "<u>" not in page
    fields = ["sample", "sex", "note", "reviewer", "genome", "model", "transcript", "contig", "target"]
    for field in [*fields, "gene {{ 6 * 7 }}", "caution &amp;"]:
        assert f"<u>{field}" in visible_text(page)


def test_genes_can_come_from_the_targets_names(result):
    unannotated = replace(result, exons=None)
    genes = unannotated.report(PATIENT, ["G1x1", "G1x3", "G1x6", "G1"])["genes"]
    assert [gene["result"] for gene in genes] == ["cnv_found", "incomplete", "negative", "unknown_name"]
    assert genes[1]["not_judged"] == ["4-5", "9"]
    assert unannotated.report("mother", "GYx0")["genes"][0]["result"] == "not_targeted"


@pytest.mark.parametrize(("gene", "first", "stop"), [("inner", 103, 105), ("G2x10", 300, 310), ("G2x1", 210, 220)])
def test_the_report_and_the_plot_find_the_same_targets(gene, first, stop):
    result = reviewed_result()
    assert [part.row for part in Patient(result, "s9").finder.gene(gene).parts] == list(range(first, stop))
    assert find_rows(result, gene).tolist() == list(range(first - GENE_FLANK_TARGETS, stop + GENE_FLANK_TARGETS))


def test_a_call_takes_in_only_its_own_amplicons():
    result = amplicon_result()
    own, overlapped = result.report("s1", ["G1x10", "G1x11"])["genes"]
    assert own["calls"][0]["exons"] == ["10"]
    assert overlapped["result"] == "incomplete"
    assert [(why["reason"], why["exons"]) for why in overlapped["why_not_judged"]] == [("overlapping_call", ["1-4"])]
    patient = Patient(result, "s1")
    plotted = gene_plot(patient, patient.finder.gene("G1x10")).targets
    assert [(target.label, target.call_type) for target in plotted if target.call_type] == [(10, "DEL")]
    assert [target.label for target in plotted] == list(range(1, 11))


def test_a_failed_sample_is_never_negative(result, tmp_path):
    genes = result.report("failed", [f"G2x{number}" for number in range(30)], tmp_path / "report")["genes"]
    assert {gene["result"] for gene in genes} == {"incomplete"}
    assert "This sample failed its checks" in (tmp_path / "report" / "report.html").read_text()


def test_a_report_is_of_one_patient(folder, tmp_path):
    with pytest.raises(CovmodelError, match="--sample was given 2 times"):
        covmodel("report", folder / "out", "--sample", "mother", "--sample", "father", "--genes", "a", "-o", tmp_path)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_in_a_browser(report):
    complaints = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))
        page.goto((report / "report.html").as_uri())
        assert page.text_content("h1") == f"Copy number report: {PATIENT}"
        assert page.locator(".result").all_text_contents()[::4] == ["CNV found", "Negative"]
        assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)") == [True]
        printed = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
        for number, sheet in enumerate(printed, 1):
            text = " ".join(sheet.extract_text().split())
            assert f"Page {number} of {len(printed)}" in text
            assert f"Sample {PATIENT}" in text
            assert json.loads((report / "report.json").read_text())["date"] in text
    assert complaints == []
