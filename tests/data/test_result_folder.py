"""Calls keep their targets, in memory and in a result folder, and a folder is read rightly or refused."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Result
from covmodel.data.columns import ALL_TABLES, NEWER, PLOIDY
from covmodel.data.extents import recover_rows
from tests.support.cohorts import Truth, layout, passing, plant

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "release-0.1.0" / "result"
TABLES = ["calls", "samples", "targets", "sites", "ploidy", "factors"]
AMPLICON = 104  # four others overlap it
OUTER = 202  # the next target lies inside it
REPEATED = 303  # the next target has the same coordinates
PLANTED = {(0, AMPLICON, AMPLICON + 1, 1), (1, OUTER, OUTER + 2, 1), (2, REPEATED + 1, REPEATED + 2, 0), (3, 52, 56, 3)}


@pytest.fixture(scope="module")
def result():
    targets = layout({"1": 200, "2": 200})
    targets.loc[100:109, "start"] = targets.loc[100, "start"] + 30 * np.arange(10)
    targets.loc[OUTER + 1, "start"] = targets.loc[OUTER, "start"] + 20
    targets.loc[REPEATED + 1, "start"] = targets.loc[REPEATED, "start"]
    targets["end"] = targets["start"] + 149
    targets.loc[OUTER + 1, "end"] = targets.loc[OUTER, "end"] - 1
    truth = Truth(targets, n_samples=30, depth=1000)
    plant(truth, PLANTED)
    return truth.run()


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "out"
    result.save(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "out")


def passing_rows(result):
    calls = result.events[result.events["filter"] == "PASS"]
    return {(int(call.sample[1:]), call.first, call.stop, call.cn) for call in calls.itertuples()}


def edit(path, change):
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    change(table).to_csv(path, sep="\t", index=False)


def test_calls_keep_the_targets_that_they_were_found_on(result, saved):
    assert passing_rows(result) == PLANTED
    assert passing_rows(Result.load(saved)) == PLANTED


def test_a_call_ends_where_the_furthest_of_its_targets_does(result):
    assert passing(result).set_index("sample").loc["s1", "end"] == result.targets["end"][OUTER]


@pytest.mark.parametrize("by_coordinates", [False, True])
def test_a_calls_genotype_agrees_with_it_where_targets_overlap(result, by_coordinates):
    calls = passing(result)
    genotypes = result.genotype(calls[["site", "contig", "start", "end"]] if by_coordinates else None)
    own = calls.merge(genotypes, on=["site", "sample"], suffixes=("", "_genotyped"))
    assert len(own) == len(PLANTED)
    assert own["cn_genotyped"].tolist() == own["cn"].tolist()
    assert own["targets_genotyped"].tolist() == own["targets"].tolist()


EDITS = {
    "sorted": lambda path: edit(path, lambda table: table[::-1]),
    "filtered": lambda path: edit(path, lambda table: table[1:]),
    "without a column": lambda path: edit(path, lambda table: table.iloc[:, 1:]),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-2]),
    "from a spreadsheet": lambda path: path.write_text(path.read_text().replace("\t", ";"), "utf-16"),
}


@pytest.mark.parametrize("how", EDITS)
def test_tables_are_read_as_they_were_written(folder, saved, how, caplog):
    for name in TABLES:
        EDITS[how](folder / f"{name}.tsv")
    loaded = Result.load(folder)
    assert "samples.tsv has changed" in caplog.text
    assert passing_rows(loaded) == PLANTED
    unchanged = Result.load(saved)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(unchanged, name))


@pytest.mark.parametrize("how", EDITS)
@pytest.mark.parametrize("name", [*TABLES, "exons"])
def test_an_edited_table_of_format_1_is_refused(tmp_path, name, how):
    folder = shutil.copytree(FORMAT_1, tmp_path / "out")
    EDITS[how](folder / f"{name}.tsv")
    if how == "sorted" and name in ("calls", "sites"):  # nothing rests on their order
        events = [Result.load(out).events.sort_values(["sample", "first"]) for out in (folder, FORMAT_1)]
        assert events[0].to_csv(index=False) == events[1].to_csv(index=False)
        return
    with pytest.raises(InputError, match=rf"{name}\.tsv .*is damaged or was changed"):
        Result.load(folder)


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_damaged_or_missing_file_is_refused(saved, tmp_path, is_format_1):
    folder = shutil.copytree(FORMAT_1 if is_format_1 else saved, tmp_path / "out")
    for path in [folder / "run.json", *folder.glob("*/*.*"), *folder.glob("evidence/*/zarr.json")]:
        if is_format_1 and path == folder / "evidence" / "zarr.json":  # only other programs read it
            continue
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(InputError, match="not a whole covmodel"):
            Result.load(folder)
        path.unlink()
        with pytest.raises(InputError):
            Result.load(folder)
        path.write_bytes(whole)


def test_changed_blind_spots_are_neither_read_nor_handed_on(folder, tmp_path):
    whole = (folder / "blind_spots.tsv").read_bytes()
    EDITS["cut"](folder / "blind_spots.tsv")
    loaded = Result.load(folder)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again" / "blind_spots.tsv").read_bytes() == whole
    assert len(loaded.blind_spots) == whole.count(b"\n") - 1


def test_a_result_is_not_read_on_from_the_run_that_replaced_it(folder):
    loaded = Result.load(folder)
    Truth(layout({"1": 200, "2": 200}), n_samples=30).run().save(folder, overwrite=True)
    with pytest.raises(InputError, match="was replaced"):
        loaded.genotype()


def test_a_loaded_result_is_saved_again_without_touching_its_folder(folder, tmp_path):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    loaded = Result.load(folder)
    replace(loaded, calls=loaded.calls[loaded.calls["sample"] == "s1"]).save(tmp_path / "again")
    assert passing_rows(Result.load(tmp_path / "again")) == {(1, OUTER, OUTER + 2, 1)}
    assert before == {path: path.read_bytes() for path in before}


def test_a_newer_format_is_refused(folder):
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | {"format_version": run["format_version"] + 1, "version": "9.0"}))
    with pytest.raises(InputError, match=r"written by covmodel 9\.0\. Upgrade"):
        Result.load(folder)


def test_the_rows_of_format_1_are_recovered_among_nested_and_masked_targets():
    targets = pd.DataFrame(
        {
            "contig": ["1", "1", "1", "1", "1", "2"],
            "start": [10, 10, 20, 30, 95, 10],
            "end": [50, 100, 40, 100, 120, 40],
            "status": ["PASS", "PASS", "no_reads", "PASS", "PASS", "PASS"],
        }
    )
    calls = pd.DataFrame(
        {"contig": ["1", "1", "1", "2"], "start": 10, "end": [100, 100, 120, 40], "targets": [1, 3, 3, 1]}
    )
    assert recover_rows(calls, targets).to_numpy().tolist() == [[1, 2], [0, 4], [1, 5], [5, 6]]


def test_each_file_has_its_declared_columns(saved):
    only_at_times = ("exons", "factors", "paralogs", "homozygosity", "aliases", "untargeted")
    tables = [table for table in ALL_TABLES if table.name not in only_at_times]
    for table in tables:
        header = (saved / table.file_name).read_text().partition("\n")[0].split("\t")
        assert header == [
            column.name for column in table.columns if column.only_with in (None, NEWER) or column.name == "site"
        ]


def test_a_table_cannot_be_built_with_other_columns():
    with pytest.raises(TypeError, match="copies, extra"):
        PLOIDY.build(sample=["a"], contig=["1"], ploidy=[2], extra=[0])
