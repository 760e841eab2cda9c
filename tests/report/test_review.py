"""Reviewing calls in report.html: verdicts, links, and the facts that the patient's page has too."""

import csv
import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from covmodel import Result
from tests.support.browser import press, rows, search
from tests.support.commands import command
from tests.support.family import PATIENT, family_folder, family_result

GENES, INHERITANCE, VERDICT = 1, 10, 12


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


@pytest.fixture
def page(show, result):
    page = show(result)
    yield page
    page.evaluate("localStorage.clear()")


def reload(page):
    page.reload()
    page.wait_for_selector("main")


def saved(page, button, path):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return path


def mark_the_sons_deletion(page):
    page.fill("#reviewer", "Dr <i>X")
    search(page, PATIENT, "G1x1")
    press(page, "#call-table tbody tr:has-text('DEL') button")
    page.keyboard.press("a")
    page.keyboard.press("n")
    page.keyboard.type("=a rare <b>case")  # its letters must not mark the call
    page.keyboard.press("Escape")
    expect(page.locator("#call")).to_be_hidden()


def test_verdicts_survive_a_reload_and_reach_a_colleague(page, tmp_path):
    mark_the_sons_deletion(page)
    reload(page)
    assert sorted(row[VERDICT] for row in rows(page)) == ["", "Artefact ✎"]
    path = saved(page, "#save-verdicts", tmp_path / "verdicts.json")

    page.evaluate("localStorage.clear()")
    reload(page)
    assert [row[VERDICT] for row in rows(page)] == ["", ""]
    (tmp_path / "other.json").write_text('{"covmodel_review": 1, "verdicts": [{"verdict": "real"}]}')
    page.set_input_files("#verdict-file", tmp_path / "other.json")
    expect(page.locator("#review-status")).to_contain_text("Nothing was changed")
    page.set_input_files("#verdict-file", path)
    expect(page.locator("#review-status")).to_contain_text("Loaded 1 verdict")
    page.select_option("[name=verdict]", "artefact")
    press(page, "#call-table tbody button")
    assert page.input_value("#note") == "=a rare <b>case"
    assert "by Dr <i>X" in page.text_content("#verdict-facts")

    # A later verdict is not undone by loading the earlier one again.
    page.click("#verdicts [value=real]")
    page.set_input_files("#verdict-file", path)
    expect(page.locator("#verdicts [value=real]")).to_have_attribute("aria-pressed", "true")


def test_verdicts_reach_the_patients_page_and_later_runs(page, result, tmp_path, tmp_path_factory):
    mark_the_sons_deletion(page)
    path = saved(page, "#save-verdicts", tmp_path / "verdicts.json")
    result.report(PATIENT, ["G1x1"], tmp_path / "report", reviewed=path)
    text = " ".join((tmp_path / "report/report.html").read_text().split())
    assert "Reviewed by Dr &lt;i&gt;X: an artefact. =a rare &lt;b&gt;case" in text

    # In a run of other samples, the same name may be another person's.
    counts = family_folder(tmp_path_factory) / "counts.tsv"
    command(f"run --reviewed {path} {counts} --exclude-samples other30 -o {tmp_path}/later")
    calls = Result.load(tmp_path / "later").calls
    assert set(calls["verdict"]) == {""}
    assert calls.query("earlier_verdicts != ''")[["sample", "earlier_verdicts"]].to_numpy().tolist() == [
        [PATIENT, "1 artefact"]
    ]
    assert json.loads(path.read_text())["genome"] == "GRCh38"


def test_the_address_holds_the_filters_and_the_call_and_back_works(page):
    n_calls = len(rows(page))
    page.type("[name=sample]", "daughter")
    page.select_option("[name=kind]", "DEL")
    press(page, "#call-table tbody button")
    page.keyboard.press("ArrowRight")
    title = page.text_content("#call-title")
    reload(page)
    assert page.text_content("#call-title") == title
    assert (page.input_value("[name=sample]"), page.input_value("[name=kind]")) == ("daughter", "DEL")

    page.go_back()
    expect(page.locator("#call")).to_be_hidden()
    page.go_forward()
    expect(page.locator("#call")).to_be_visible()
    for _ in range(3):
        page.go_back()
    expect(page.locator("[name=sample]")).to_have_value("")
    assert len(rows(page)) == n_calls
    page.goto(f"{page.url.partition('#')[0]}#call=1:1-2:DEL:nobody")
    expect(page.locator("#address-fault")).to_contain_text("does not have the call")


def test_the_page_has_the_patients_genes_exons_and_inheritance(show, result):
    unnamed = replace(result, targets=result.targets.assign(name=""))
    page = show(unnamed)
    (call,) = unnamed.report(PATIENT, ["G1x4"])["genes"][0]["calls"]
    search(page, PATIENT, "G1x4")
    (row,) = rows(page)
    assert (row[GENES], row[INHERITANCE]) == (f"G1x4 exons {call['exons'][0]}", call["inheritance"])
    assert "Not among" not in page.text_content("#caveats")
    press(page, "#call-table tbody button")
    assert page.text_content(".readout").startswith("G1x4_3, ")
    assert not page.locator("#call .mother").count()
    page.keyboard.press("p")
    assert page.locator("#call figure > svg .mother").count() >= page.locator("#call figure > svg .point").count() > 0


def test_a_download_keeps_names_as_text(show, result, tmp_path):
    names = dict(zip(["mother", "father", "daughter"], ["24.10", "1E5", "SEPT9"], strict=True))
    renamed = {name: getattr(result, name).replace({"sample": names}) for name in ("calls", "samples", "ploidy")}
    page = show(replace(result, **renamed))
    text = saved(page, "#download", tmp_path / "calls.csv").read_text(encoding="utf-8-sig")
    table = list(csv.DictReader(text.splitlines()))
    assert {"'24.10", "'1E5", "'SEPT9"} < {row["sample"] for row in table}
    assert "'3-6" in {row["exons"] for row in table}
    assert {row["contig"] for row in table} == {"1", "X"}
