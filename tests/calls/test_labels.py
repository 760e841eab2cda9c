"""Calls that follow a technical label are filtered, and those that relatives share are not."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Result, Workspace, cohort_from_array, read_cohort
from covmodel.calls.label_shifts import chance_of_shared_shift
from tests.support.cohorts import Truth, events, plant
from tests.support.commands import command, refusal

N_SAMPLES = 100
# Eight runs of twelve barcodes, and then a family of four that was sequenced alone.
RUNS = [f"R{sample // 12}" for sample in range(N_SAMPLES)]
BARCODES = [f"{sample % 12:03}" if sample < 96 else "" for sample in range(N_SAMPLES)]
DROPOUT_ROW = 25  # at half depth with barcode 3
WEAK_ROW = 115  # at 0.8 with barcode 5, and lower in one of its samples
REAL = [
    *((sample, 52, 56, 1) for sample in range(96, 100)),  # the family
    *((sample, 142, 146, 3) for sample in range(12, 17)),  # five relatives in a full run
    (3, 21, 29, 1),  # across the dropout
    (17, WEAK_ROW, WEAK_ROW + 1, 0),  # far beyond the barcode's effect
]


def unclipped_counts(truth):
    mean_ts = np.exp(truth.log_bias) * np.maximum(truth.copies, 0.005) / 2
    return truth.rng.poisson(mean_ts * truth.rng.gamma(1 / truth.dispersion, truth.dispersion))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    truth = Truth({"1": 100, "2": 100, "3": 100}, N_SAMPLES, depth=1500)
    plant(truth, REAL)
    truth.log_bias[DROPOUT_ROW, 3:96:12] += np.log(0.5)
    truth.log_bias[WEAK_ROW, 5:96:12] += np.log(0.8)
    truth.log_bias[WEAK_ROW, 5] += np.log(0.65)
    matrix = truth.targets.join(pd.DataFrame(unclipped_counts(truth), columns=truth.names))
    matrix.to_csv(folder / "counts.tsv", sep="\t", index=False)
    sheet = pd.DataFrame({"sample": truth.names, "Run": RUNS, "Bar;code <b>": BARCODES})
    sheet.to_csv(folder / "sheet.tsv", sep="\t", index=False)
    inputs = f"{folder}/counts.tsv --samples {folder}/sheet.tsv"
    command(f"run {inputs} --labels 'run,bar;code <b>' -o {folder}/out --threads 1")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return Result.load(folder / "out")


def test_calls_that_follow_a_label_name_it(result):
    calls = result.events[result.events["targets"] == 1].set_index(["first", "sample"])["filter"]
    assert calls[WEAK_ROW, "s5"] == "follows_bar_code_b"
    assert len(calls[DROPOUT_ROW]) >= 5
    assert calls[DROPOUT_ROW].str.contains("follows_bar_code_b").all()


def test_real_cnvs_pass_though_their_carriers_share_a_run(result):
    assert events(result) == set(REAL)


def test_the_others_with_the_label_are_not_normal_there(result):
    target = result.targets.iloc[[WEAK_ROW]][["contig", "start", "end"]]
    genotypes = result.genotype(target)
    concerned = genotypes.loc[genotypes["reason"] == "follows_label", "sample"]
    assert list(concerned) == [f"s{sample}" for sample in range(5, 96, 12) if sample != 17]
    assert set(result.no_calls.query("reason == 'follows_label'")["targets"]) == {1}


def test_the_table_of_samples_keeps_the_labels_as_text(result):
    assert list(result.samples["label_run"]) == RUNS
    assert list(result.samples["label_bar_code_b"]) == BARCODES
    assert any("4 of 100" in note for note in result.notes)


def test_a_batch_of_one_run_is_compared_with_the_model(result, folder):
    matrix = pd.read_csv(folder / "counts.tsv", sep="\t")
    counts_ts = matrix.iloc[:, 40:50].to_numpy(copy=True)
    counts_ts[205] //= 2
    counts_ts[252:256, :3] //= 2
    names = list("abcdefghij")
    with cohort_from_array(counts_ts, matrix.iloc[:, :4], names, labels={"run": dict.fromkeys(names, 9)}) as cohort:
        batch = Workspace(cohort, threads=1, model=result.model).call()
    filters = batch.events.groupby("first")["filter"].agg(list)
    assert filters[205] == ["follows_run"] * 10
    assert filters[252] == ["PASS"] * 3


@pytest.mark.parametrize("n_witnesses", [2, 3, 4, 5])
def test_the_chance_is_that_of_all_ways_to_deal_the_labels(n_witnesses):
    shift_s = np.sort(np.random.default_rng(n_witnesses).normal(size=12))[::-1]
    dealings = np.array(list(combinations(range(12), n_witnesses)))
    median_n = shift_s[dealings[:, n_witnesses // 2]]
    for members, median in zip(dealings[::7], median_n[::7], strict=True):
        chance = chance_of_shared_shift(shift_s[members], np.delete(shift_s, members))
        assert chance == pytest.approx(np.mean(median_n >= median))


def test_spellings_and_blanks(folder, tmp_path):
    (tmp_path / "sheet.csv").write_text("sample,Run ID,批次\ns0,a1,x\ns1,A1,\ns2,NA,y\ns3,b,y\n", encoding="utf-8")
    with read_cohort(folder / "counts.tsv", samples=tmp_path / "sheet.csv", labels=["run_id", "RUN ID,批次"]) as cohort:
        labels = cohort.labels.head(5).to_dict("list")
    assert labels == {"run_id": ["a1", "a1", "", "b", ""], "label": ["x", "", "y", "y", ""]}


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("sample\trun\ns0\ta\n", "lane", "no column 'lane'. Choose from sample, run"),
        ("sample\trun\ns0\ta\ns0\tb\n", "run", "line 3.*'b' here, but 'a' further up"),
        ("sample\tRun\tRUN\ns0\ta\tb\n", "run", "2 columns called 'run'"),
        ("f\ts0\t0\t0\t1\t1\n", "run", "has no header"),
        ("sample\trun\ns0\ta\n", ",", "names no column"),
    ],
)
def test_faulty_labels_are_refused(folder, tmp_path, text, labels, message):
    (tmp_path / "sheet.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cohort(folder / "counts.tsv", samples=tmp_path / "sheet.txt", labels=labels)


@pytest.mark.parametrize("name", ["call", "update"])
def test_labels_need_a_sample_sheet(folder, tmp_path, name):
    assert "--samples" in refusal(f"{name} {folder}/counts.tsv --model {folder}/out --labels run -o {tmp_path}/out")
