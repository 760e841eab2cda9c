"""No-calls reach the user with their reasons, in every table, page and export."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from covmodel import Result, plots
from covmodel.calls.inheritance import with_inheritance
from covmodel.cli.summary import summarize
from covmodel.data.columns import NO_CALLS
from covmodel.data.no_call_lookup import touches
from covmodel.data.no_calls import DESCRIPTIONS, EVERY_SAMPLE, Reason
from tests.support.awkward import read_vcf, rewrite
from tests.support.commands import command
from tests.support.doubted import doubted_result, no_calls_of
from tests.support.family import DAUGHTER, FAILED, FATHER, MOTHER, NAMES, PATIENT, SHALLOW, SON

ROWS = [
    (EVERY_SAMPLE, 60, 63, Reason.UNCLEAR_BASELINE),
    (MOTHER, 42, 46, Reason.BATCH_EFFECT),  # where she carries her son's duplication
    (FATHER, 15, 16, Reason.BIAS_OR_CNV),  # the end of the son's de novo deletion
    (DAUGHTER, 12, 14, Reason.FOLLOWS_LABEL),
    (DAUGHTER, 13, 15, Reason.FOLLOWS_LABEL),
    (DAUGHTER, 15, 16, Reason.FOLLOWS_LABEL),
    (DAUGHTER, 16, 17, Reason.NO_WHOLE_COPIES),
    (DAUGHTER, 920, 936, Reason.UNKNOWN_SEX),  # Y
    (SON, 290, 310, Reason.UNCLEAR_DEPTH),  # on two contigs
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return doubted_result(tmp_path_factory, ROWS)


def test_the_table_joins_what_touches_and_parts_contigs(result, tmp_path):
    table = result.no_calls
    assert table[["sample", "contig", "targets", "genes", "reason"]].to_numpy().tolist() == [
        ["", "1", 3, "G1x6", "unclear_baseline"],
        ["mother", "1", 4, "G1x4", "batch_effect"],
        ["father", "1", 1, "G1x1", "bias_or_cnv"],
        ["daughter", "1", 4, "G1x1", "follows_label"],
        ["daughter", "1", 1, "G1x1", "no_whole_copies"],
        ["daughter", "Y", 16, "GYx0,GYx1", "unknown_sex"],
        [PATIENT, "1", 10, "G1x29", "unclear_depth"],
        [PATIENT, "2", 10, "G2x0", "unclear_depth"],
    ]
    assert table.loc[3, ["start", "end"]].tolist() == [result.targets["start"][12], result.targets["end"][15]]
    pd.testing.assert_frame_equal(replace(result, exons=None).no_calls, table)
    assert "2 unclear_depth" in summarize(result, None)

    result.save(tmp_path / "out")
    result.save(tmp_path / "out", overwrite=True)
    pd.testing.assert_frame_equal(NO_CALLS.read(tmp_path / "out" / "no_calls.tsv"), table)
    pd.testing.assert_frame_equal(Result.load(tmp_path / "out").no_calls, table)


def test_touching_matches_a_dense_reference():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 90, 12)
    no_calls = no_calls_of(np.c_[rng.integers(-1, 4, 12), first, first + rng.integers(1, 9, 12), np.ones(12, int)])
    inside_ts = no_calls.cells(np.arange(100), np.arange(4))
    first_j, stop_j = np.sort(rng.integers(0, 100, (2, 300)), axis=0)
    expected_js = [inside_ts[low:high].any(axis=0) for low, high in zip(first_j, stop_j, strict=True)]
    np.testing.assert_array_equal(touches(no_calls, np.arange(4), first_j[:, None], stop_j[:, None]), expected_js)


def test_a_genotype_says_why_it_is_empty(result):
    start_t = result.targets["start"]
    end_t = result.targets["end"]
    regions = f"1:{start_t[12]}-{end_t[15]} 1:{start_t[202]}-{end_t[205]}"
    printed = command(f"genotype {result.evidence.path.parent} {regions}")
    table = pd.read_csv(io.StringIO(printed), sep="\t")
    assert (table["cn"].isna() == table["reason"].notna()).all()
    reason_js = table["reason"].fillna("").to_numpy().reshape(2, -1)
    assert list(reason_js[0, [MOTHER, FATHER, DAUGHTER, FAILED]]) == ["", "", "follows_label", "failed_sample"]
    assert reason_js[1, SHALLOW] == "no_data"
    assert table["quality"][DAUGHTER] == 0


def test_the_vcf_names_the_reason_in_place_of_a_normal_genotype(result, tmp_path):
    rewrite(result, tmp_path / "calls.vcf.gz")
    header, _, records = read_vcf(tmp_path / "calls.vcf.gz")
    fields = next(record for record in records if record.pos == result.targets["start"][12] - 1).fields
    assert fields[DAUGHTER] == {"GT": "./.", "CN": ".", "CNQ": ".", "FT": "follows_label"}
    assert fields[MOTHER]["GT"] == "0/0"
    for reason in DESCRIPTIONS:
        assert any(line.startswith(f"##FILTER=<ID={reason.word},") for line in header)


def test_a_parent_in_a_no_call_is_neither_normal_nor_a_carrier(result):
    parents = pd.DataFrame({"child": [PATIENT], "father": "father", "mother": "mother"})
    calls = with_inheritance(result, parents).join(result.call_rows)
    origins = calls[calls["sample"] == PATIENT].set_index("first")["inheritance"]
    assert list(origins[[12, 42, 72]]) == ["unknown", "unknown", "paternal"]


def test_a_patients_page_says_where_and_why(result, tmp_path):
    genes = result.report("daughter", ["G1x1", "G1x6", "GYx0", "G1x8"], tmp_path / "page")["genes"]
    assert [gene["result"] for gene in genes] == ["incomplete", "incomplete", "incomplete", "negative"]
    explained = {why["reason"]: why["exons"] for why in genes[0]["why_not_judged"]}
    assert explained == {"follows_label": ["5-8"], "no_whole_copies": ["4"]}
    text = " ".join((tmp_path / "page" / "report.html").read_text().split())
    assert f"At exons 5-8: {DESCRIPTIONS[Reason.FOLLOWS_LABEL]}" in text
    assert DESCRIPTIONS[Reason.UNCLEAR_BASELINE] in text


def test_a_plot_names_the_reason(result):
    ax = plots.plot_region(result, "mother", "G1x6", Figure().subplots())
    assert "blind spots\nThe counts cannot tell at 3 of these targets: unclear_baseline" in ax.get_title("left")
    assert "No-call: unclear_baseline" in ax.get_legend_handles_labels()[1]


def test_exports_do_not_pass_a_no_call_for_normal(result, tmp_path):
    result.export(tmp_path / "out", ["genes", "xlsx", "bed"], NAMES[:2])
    genes = pd.read_csv(tmp_path / "out" / "genes.tsv.gz", sep="\t").set_index("gene")
    assert genes.loc["G1x1", ["mother", "father"]].fillna(-1).tolist() == [2, -1]
    assert genes.loc["G1x6", ["mother", "father"]].isna().all()
    assert list(NO_CALLS.read(tmp_path / "out" / "no_calls.tsv")["sample"]) == ["", "mother", "father"]
    assert len(pd.read_excel(tmp_path / "out" / "calls.xlsx", "no_calls")) == 3
