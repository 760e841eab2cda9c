"""report.html, as a reader meets it in Chromium."""

import csv
import re
import shlex
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from covmodel import Result
from covmodel.blocks.pool import Pool
from covmodel.blocks.store import MatrixStore
from covmodel.data.no_calls import DESCRIPTIONS, EVERY_SAMPLE, Reason
from covmodel.report import write_report
from covmodel.report.cells import MIN_OTHERS, SPREAD, read_cells
from covmodel.report.content import page_content
from covmodel.report.limits import Limits
from covmodel.report.windows import MAX_PLOT_POINTS, choose_windows
from tests.support.amplicons import LAST_ROW, MIDDLE_ROW, amplicon_result
from tests.support.browser import press, rows, search
from tests.support.cohorts import Truth, events, passing
from tests.support.doubted import doubted_result
from tests.support.reviewed import (
    CLOSER,
    DOLLARS,
    EMPTY,
    FORMULA,
    MAN,
    MARKUP,
    NAMES,
    NOISY,
    PLANTED,
    SHALLOW,
    TRISOMIC,
    copy_ratios,
    reviewed_result,
)
from tests.support.study import study_folder


@pytest.fixture(scope="module")
def result():
    assert events(reviewed_result()) == PLANTED
    return reviewed_result()


def blind_spots(page, sample, place=""):
    page.fill("#sample-search", sample)
    press(page, "#sample-table tbody button")
    page.fill("#blind-search", place)
    found = rows(page, "blind-table")
    page.keyboard.press("Escape")
    return found


def test_a_saved_result_has_the_report_that_the_loaded_one_gives(show, result, tmp_path):
    result.save(tmp_path / "out")
    page = show(Result.load(tmp_path / "out"))
    again = page.text_content("main")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.wait_for_selector("main")
    assert page.text_content("main") == again
    assert f"{len(PLANTED)} PASS calls" in again


def test_the_table_filters_and_sorts(show, result):
    page = show(result)
    by_quality = passing(result).sort_values("quality", ascending=False)
    levels = [row[10] for row in rows(page)]
    assert levels == sorted(passing(result)["priority"], key=["high", "medium", "low"].index)
    press(page, "#call-table th button:text-is('Quality')")
    assert [row[0] for row in rows(page)] == by_quality["sample"].tolist()
    press(page, "#call-table th button:text-is('Targets')")
    assert [int(row[7]) for row in rows(page)] == sorted(by_quality["targets"], reverse=True)
    assert search(page, sample="S7") == ["s7"]
    assert search(page, place=MARKUP) == [MARKUP, "a;=2+2"]
    assert search(page, place="g1x10") == search(page, place="INNER") == ["007"]
    assert search(page, place="GXx3,G3x1; chr1:4,204,000-4,204,100") == [MARKUP, "a;=2+2", "s6", "s7"]
    assert search(page, place="chrX") == ["s7"]
    page.fill("[name=quality]", str(by_quality["quality"].iloc[2]))
    assert search(page) == sorted(by_quality["sample"][:3])
    page.click("[type=reset]")
    page.select_option("[name=kind]", "DEL")
    page.fill("[name=frequency]", "1")  # one carrier among these few samples is more than that
    assert search(page) == sorted([FORMULA, DOLLARS, "007"])
    page.click("[type=reset]")
    page.select_option("[name=show]", "all")
    assert len(rows(page)) == len(result.calls) > len(by_quality)


@pytest.mark.parametrize("sample", [0, 2, 3, TRISOMIC, MAN])
def test_a_plot_reads_out_the_evidence(show, result, sample):
    page = show(result)
    ratios = copy_ratios(result)
    _, first, stop, cn = next(event for event in PLANTED if event[0] == sample)
    search(page, NAMES[sample])
    page.click("#call-table tbody tr")
    assert page.locator("#call figure > svg .called").count() == stop - first
    page.focus("#call figure > svg")
    is_other_s = ~result.failed_s & (np.arange(len(NAMES)) != sample)
    for row in (first, first + 1):
        text = page.text_content(".readout")
        assert text.startswith(f"{result.targets['name'][row]}, ")
        shown = np.array(re.search(r"ratio (\S+) .* others (\S+) to ([\d.]+)", text).groups(), float)
        cohort = ratios.loc[row, is_other_s].quantile([0.05, 0.95], interpolation="nearest")
        np.testing.assert_allclose(shown, [ratios.iloc[row, sample], *cohort], atol=0.014)
        page.keyboard.press("ArrowRight")
    # The dots lie at the call's copy number on the right-hand axis.
    heights = page.locator("#call figure > svg .called").evaluate_all("dots => dots.map(dot => dot.cy.baseVal.value)")
    ticks = page.locator("#call figure > svg text[text-anchor=start]").evaluate_all(
        "ticks => ticks.slice(0, -1).map(tick => [Math.abs(tick.y.baseVal[0].value), tick.textContent])"
    )
    assert min(ticks, key=lambda tick: abs(tick[0] - np.median(heights)))[1] == str(cn)


def test_the_keyboard_steps_through_the_calls(show, result):
    page = show(result)
    names = [row[0] for row in rows(page)]
    press(page, "#call-table tbody button")
    for name in names:
        assert page.text_content("#call-title").startswith(f"{name}: ")
        words = shlex.split(page.text_content("#call code"))
        assert words[words.index("--sample") + 1] == name
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    expect(page.locator("#call-table tbody button").last).to_be_focused()


def test_a_call_leads_to_its_sample_and_back(show, result):
    page = show(result)
    press(page, "#call-table tbody tr:last-child button")
    name = page.text_content("#call dd button")
    press(page, "#call dd button")
    assert page.text_content("#sample-title") == f"Sample {name}"
    assert len(rows(page, "blind-table")) > 0
    press(page, "#sample-calls")
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert [row[0] for row in rows(page)] == [name]


def test_names_stay_text_in_the_page_and_in_the_download(show, result):
    page = show(result)
    assert sorted(row[0] for row in rows(page, "sample-table")) == sorted(NAMES)
    assert {(name, name) for name in (MARKUP, CLOSER, FORMULA, DOLLARS)} < {(row[0], row[1]) for row in rows(page)}
    assert blind_spots(page, MARKUP, CLOSER)[0][0] == CLOSER
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    with page.expect_download() as download:
        page.click("#download")
    text = download.value.path().read_text(encoding="utf-8-sig")
    table = list(csv.DictReader(text.splitlines()))
    assert {MARKUP, CLOSER, "'=1+1", "'007", "a;'=2+2"} < {row["sample"] for row in table}
    assert sorted(float(row["quality"]) for row in table) == sorted(passing(result)["quality"])
    for separator in ",;":
        for row in csv.reader(text.splitlines(), delimiter=separator):
            assert not any(field.startswith("=") for field in row)


def test_the_policy_stops_markup_and_requests(show, tab, result):
    page = show(result)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    assert page.evaluate("fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"
    page.reload()
    tab[1].clear()


@pytest.mark.parametrize("limits", [{}, {"rows": 200}, {"blind_bits": 200 * len(NAMES)}])
def test_blind_spots_are_those_of_the_table(show, result, limits):
    page = show(result, **limits)
    for sample in (SHALLOW, MAN):
        listed = result.blind_spots[result.blind_spots["sample"] == NAMES[sample]]
        counts = listed["blind_targets"] if not limits else ["One or more"] * len(listed)
        expected = [f"{n if size > 1 else 1} of {size}" for n, size in zip(counts, listed["targets"], strict=True)]
        found = blind_spots(page, NAMES[sample])
        assert expected
        assert [row[1] for row in found] == expected
        assert [row[0] for row in found if "," not in row[0]] == [gene for gene in listed["gene"] if "," not in gene]
    assert ("shown by gene" in page.text_content("#omitted")) == bool(limits)


def test_nothing_unseen_looks_clean(show, result):
    page = show(result)
    assert np.flatnonzero(result.samples["failed"]).tolist() == [NOISY, EMPTY]
    for name in (NAMES[NOISY], NAMES[EMPTY]):
        assert name in page.text_content("#flagged .bad")
        assert search(page, name) == []
        assert "Failed" in page.text_content("#caveats")
        assert [row[1] for row in blind_spots(page, name, "G2x3")] == ["All blind: the sample failed"]
    assert search(page, "s9", "G1x12") == []
    assert "Blind spots here" in page.text_content("#caveats")
    assert search(page, "s21", "G2x3") == []
    assert page.text_content("#caveats") == ""
    assert search(page, "s9", "BRCA1") == []
    assert "Name not found: BRCA1" in page.text_content("#caveats")
    for absent in ("2:3000500-3000600", "22:1-100"):
        assert search(page, "s9", absent) == []
        assert f"Not among the targets: {absent}" in page.text_content("#caveats")
    assert [row[1] for row in blind_spots(page, "s8", "GYx0")] == ["No copy in this sample"]
    assert len(blind_spots(page, "s8", "G1x10")) == 3  # with the targets that it shares with another gene
    assert [row[0] for row in blind_spots(page, "s8", "G2x10")] == ["G2x10"]
    assert [row[0] for row in blind_spots(page, "s8", "G2x1")] == ["G2x1"]


def test_a_search_finds_genes_that_only_the_annotation_names(show, result):
    _, first, stop, _ = next(event for event in PLANTED if event[0] == 1)
    start, end = result.targets["start"][[first, stop - 1]]
    exons = pd.DataFrame({"gene": ["NEW", "FAR"], "transcript": "t", "contig": ["1", "9"], "start": start, "end": end})
    page = show(replace(result, exons=exons.assign(exon=1)))
    assert search(page, place="new") == [NAMES[1]]
    assert "Not among" not in page.text_content("#caveats")
    assert search(page, place="FAR") == []
    assert "Not among the targets: FAR" in page.text_content("#caveats")


def test_each_limit_says_what_it_leaves_out(show, result):
    assert show(result).text_content("#omitted") == ""
    page = show(result, calls=7, points=50, rows=50, gene_characters=100, spread_samples=10)
    omitted = page.text_content("#omitted")
    n_filtered = len(result.calls) - len(PLANTED)
    assert f"lacks 1 PASS and {n_filtered} filtered calls" in omitted
    assert "only as a share" in omitted
    assert "longest calls (1 in all)" in omitted
    press(page, "#call-table tbody button")
    without_plot = 0
    for _ in range(7):
        without_plot += "than the page can hold plots for" in page.text_content("#call-body")
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    assert without_plot
    assert f"no plot for {without_plot} PASS calls" in omitted
    (lacking,) = set(passing(result)["sample"]) - set(search(page))
    assert search(page, lacking) == []
    assert "did not fit in this page" in page.text_content("#caveats")
    assert search(page, place="G3x7") == ["s6"]


def test_plots_keep_their_names_where_not_all_targets_are_listed(show, result):
    page = show(result, rows=400)
    search(page, "s7")
    press(page, "#call-table tbody button")
    assert page.text_content(".readout").startswith("GXx3_3, X:4,804,000-4,804,149: ")
    assert page.locator("#call text.gene.strong").all_text_contents() == ["GXx3"]


def test_a_tiny_run_without_calls_names_or_sex(show, tmp_path):
    truth = Truth({"1": 30}, 3)
    truth.targets["name"] = ""
    result = truth.run()
    run = result.run | {"converged": False}
    replace(result, calls=result.calls[:0], call_rows=result.call_rows[:0], run=run).save(tmp_path / "out")
    page = show(Result.load(tmp_path / "out"))
    assert rows(page) == []
    assert len(rows(page, "sample-table")) == 3
    assert "did not converge" in page.text_content("#tiles")
    assert "Power is low" in page.text_content("#notes")
    assert [row[0] for row in blind_spots(page, "s0", "1")] == ["Unnamed"] * 3


def test_the_page_has_each_calls_own_amplicons():
    result = amplicon_result()
    calls = page_content(result, result.no_calls, Limits(), Pool(None, 1)).values["calls"]
    passing_calls = set(zip(calls["sample"][:2], calls["first"][:2], calls["stop"][:2], strict=True))
    assert passing_calls == {(0, MIDDLE_ROW, MIDDLE_ROW + 1), (1, LAST_ROW, LAST_ROW + 1)}


def test_each_chunk_is_read_once(result, tmp_path, monkeypatch):
    reads = Counter()
    read = MatrixStore.read

    def counted(store, rows, *columns):
        reads.update((store.path.name, chunk) for chunk in np.unique(rows // store.chunk_rows))
        return read(store, rows, *columns)

    monkeypatch.setattr(MatrixStore, "read", counted)
    write_report(result, tmp_path / "report.html")
    assert set(reads.values()) == {1}
    assert {name for name, _ in reads} == {"counts", "log_expected"}  # a new result has its blind spots as bits


def test_cells_and_spread_match_the_copy_ratios(result):
    rng = np.random.default_rng(0)
    ratios = copy_ratios(result).to_numpy()
    row_j = rng.integers(len(ratios), size=3000)
    sample_j = rng.integers(len(NAMES), size=3000)
    cells = read_cells(result.copy_ratios, row_j, sample_j, np.arange(len(NAMES)))
    known = cells.count_j >= 0
    np.testing.assert_array_equal(known, ~np.isnan(ratios[row_j, sample_j]))
    np.testing.assert_allclose(cells.count_j[known] / cells.expected_j[known], ratios[row_j, sample_j][known], 1e-5)
    others = pd.DataFrame(np.where(np.arange(len(NAMES)) == sample_j[:, None], np.nan, ratios[row_j]))
    low = others.quantile(SPREAD, axis=1, interpolation="lower").T
    high = others.quantile(SPREAD, axis=1, interpolation="higher").T
    is_right = np.isclose(cells.spread_jn, low) | np.isclose(cells.spread_jn, high)
    assert (is_right.all(axis=1) == (others.count(axis=1) >= MIN_OTHERS)).all()


def test_with_few_others_the_band_is_what_the_model_expects(result):
    rows = np.arange(300, 600).repeat(10)
    cells = read_cells(result.copy_ratios, rows, np.tile(np.arange(10, 20), 300), np.arange(3))
    is_inside = (cells.ratio_j > cells.spread_jn[:, 0]) & (cells.ratio_j < cells.spread_jn[:, -1])
    assert is_inside[cells.is_modelled_j].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("room", [0, 5000, 10**6])
def test_windows_show_their_call_within_its_contig_and_the_room(room):
    rng = np.random.default_rng(room)
    first = rng.integers(40_000, size=200)
    stop = np.minimum(first + rng.choice([1, 2, 30, 9000], 200), first // 10_000 * 10_000 + 10_000)
    windows = choose_windows(
        first_j=first,
        stop_j=stop,
        passes_j=first % 2 == 0,
        opens_gene_t=rng.random(40_000) < 0.1,
        opens_region_t=np.arange(40_000) % 10_000 == 0,
        max_points=room,
    )
    assert windows.points_j.sum() <= room
    np.testing.assert_array_equal(windows.distinct_rows(40_000), np.unique(windows.rows()))
    assert (len(windows.low_j) == 200) == (room == 10**6)
    for j, shown in enumerate(np.split(windows.rows(), windows.points_j.cumsum())[:-1]):
        assert len(shown) <= MAX_PLOT_POINTS
        assert set(shown // 10_000) == {first[j] // 10_000}
        assert shown[0] <= first[j]
        assert shown[-1] + windows.step_j[j] >= stop[j]


def test_no_calls_are_listed_explained_and_blind(show, tmp_path_factory):
    no_calls = [(EVERY_SAMPLE, 60, 63, Reason.UNCLEAR_BASELINE), (0, 42, 46, Reason.BATCH_EFFECT)]
    result = doubted_result(tmp_path_factory, no_calls)
    filters = result.calls["filter"].mask(result.calls["sample"] == "mother", "batch_effect")
    page = show(replace(result, calls=result.calls.assign(filter=filters)))
    assert [row[:2] for row in rows(page, "no-call-table")] == [["Every sample", "G1x6"], ["mother", "G1x4"]]
    assert blind_spots(page, "father", "G1x6")[0][1] == "3 of 10"
    assert len(rows(page, "sample-no-call-table")) == 1

    page.select_option("[name=show]", "all")
    search(page, "mother", "G1x4")
    press(page, "#call-table tbody button")
    expect(page.locator("#call-body")).to_contain_text(DESCRIPTIONS[Reason.BATCH_EFFECT])


def test_the_plots_are_coloured_by_a_label(show, result):
    runs = [MARKUP if column % 2 else CLOSER for column in range(len(NAMES))]
    page = show(replace(result, samples=result.samples.assign(label_run=runs, label_codes=["", *NAMES[1:]])))

    def colours():
        return set(page.eval_on_selector_all("#charts .passed", "dots => dots.map(dot => getComputedStyle(dot).fill)"))

    assert len(colours()) == 2
    assert set(page.locator("#label-legend span").all_text_contents()) == {MARKUP, CLOSER}
    page.select_option("#label-choice", label="codes")
    assert len(colours()) > 10
    page.select_option("#label-choice", label="No label")
    assert len(colours()) == 1


def test_the_report_of_a_merged_result_shows_all_batches_and_what_a_kit_lacks(show, tmp_path_factory):
    result = Result.load(study_folder(tmp_path_factory) / "all")
    page = show(result)
    assert "Merged batches: 4" in page.inner_text("#tiles")
    assert search(page, place="G1x1") == ["s1", "s31", "s45", "s60"]
    search(page, sample="s60", place="1:4204000-4210149")
    assert "where a deletion could have been missed: s60" in page.inner_text("main")
