"""Saved stores, selections, folders and list files."""

import errno
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from covmodel.blocks import store as blocks
from covmodel.cli.store import store
from covmodel.core import limits
from covmodel.errors import CovmodelError, InputError
from covmodel.inputs.cohort import cohort_from_frame, read_cohort
from covmodel.io.paths import expand_inputs

FRAME = pd.DataFrame(
    [
        ["chr1", 1001, 2000, "a", 0.5, 1, 2, 3],
        ["chr1", 1500, 1600, "b", np.nan, 4, 5, 6],
        ["chr1", 3001, 4000, "", 0.1, 7, 8, 9],
        ["chrX", 1001, 2000, "d", 0.2, 10, 11, 12],
        ["HLA-A*01:01", 1, 50, "e", 0.3, 13, 14, 15],
    ],
    columns=["contig", "start", "end", "name", "gc", "007", "B", "C,D"],
)
COUNTS = FRAME.iloc[:, 5:].to_numpy()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(blocks, "CHUNK_CELLS", 6)
    cohort_from_frame(FRAME, sex={"007": "F", "B": "M"}).save("cohort.zarr")
    return Path("cohort.zarr")


def counts_of(cohort):
    return cohort.store.read(np.arange(len(cohort.targets)))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_store_is_opened_in_place_and_never_changed(saved):
    before, original = snapshot(saved), cohort_from_frame(FRAME, sex={"007": "F", "B": "M"})
    with read_cohort(saved) as cohort:
        assert cohort.store.path == (saved / "counts").absolute() and not list(cohort.scratch.iterdir())
        pd.testing.assert_frame_equal(cohort.targets, original.targets)
        pd.testing.assert_frame_equal(cohort.samples, original.samples)
        assert cohort.fingerprint == original.fingerprint
        np.testing.assert_array_equal(counts_of(cohort), COUNTS)
    FRAME.iloc[:, :3].assign(E=[5, 1, 9, 3, 7]).to_csv("more.csv", index=False)
    with read_cohort([saved, "more.csv"]) as cohort:
        assert cohort.samples["declared_sex"].tolist() == ["XX", "XY", "unknown", "unknown"]
    assert snapshot(saved) == before
    np.testing.assert_array_equal(zarr.open_group(saved, mode="r")["counts"][:], COUNTS)


def test_a_store_of_format_1_still_opens():
    """Never write this fixture again: users keep their stores."""
    cohort = read_cohort(Path(__file__).parents[1] / "fixtures" / "format-1.zarr")
    assert cohort.targets.iloc[:, :4].to_numpy().tolist() == FRAME.iloc[:, :4].to_numpy().tolist()
    assert cohort.samples.to_numpy().tolist() == [["007", "XX"], ["B", "XY"], ["C,D", "unknown"]]
    np.testing.assert_array_equal(counts_of(cohort), COUNTS)


def test_targets_and_samples_apply_on_top(saved):
    FRAME.iloc[:, :3].assign(name="new", gc=[0.9, 0.8, None, None, None]).to_csv("targets.csv", index=False)
    Path("samples.csv").write_text('sample,sex\nB,XXY\n"C,D",F\n')
    cohort = read_cohort(saved, targets="targets.csv", samples="samples.csv")
    assert cohort.targets["name"].tolist() == ["a", "b", "new", "d", "e"]
    assert cohort.targets["gc"].tolist() == [0.9, 0.8, 0.1, 0.2, 0.3]
    assert cohort.samples["declared_sex"].tolist() == ["XX", "XXY", "XX"]


def test_the_fingerprint_follows_every_part_of_the_content(saved):
    frames = [FRAME, FRAME.rename(columns={"B": "b"}), FRAME.assign(B=[2, 8, 5, 11, 14])]
    frames += [FRAME.assign(**change) for change in ({"end": FRAME["end"] + 1}, {"gc": 0.5}, {"name": "x"})]
    cohorts = [*map(cohort_from_frame, frames), read_cohort(saved)]
    cohorts += [read_cohort(saved, regions="X"), read_cohort(saved, exclude_samples="B")]
    assert len({cohort.fingerprint for cohort in cohorts}) == len(cohorts)
    assert read_cohort(saved, regions="chrX:1-9999").fingerprint == cohorts[-2].fingerprint


def test_any_missing_or_shortened_file_is_refused(saved):
    files = snapshot(saved)
    assert len(files) == 7
    for path, content in files.items():
        for damage in (path.unlink, lambda path=path, content=content: path.write_bytes(content[:-2])):
            damage()
            with pytest.raises(InputError, match=r"cohort\.zarr: the store is (damaged|incomplete)"):
                read_cohort(saved)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda about: about["covmodel"].update(format=2), "has format 2.*Upgrade"),
        (lambda about: about["covmodel"]["provenance"].update(recipe={"padding": 1}), "damaged"),
        (lambda about: about.clear(), "not a covmodel store"),
    ],
)
def test_a_newer_edited_or_foreign_store_is_refused(saved, change, message):
    group = json.loads((saved / "zarr.json").read_text())
    change(group["attributes"])
    (saved / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(InputError, match=message):
        read_cohort(saved)


def test_a_changed_byte_never_gives_wrong_counts(saved):
    chunk = saved / "counts" / "c.0.0"
    content = chunk.read_bytes()
    for index in range(len(content)):
        chunk.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with pytest.raises(CovmodelError):
            counts_of(read_cohort(saved))


def test_saving_replaces_nothing_and_leaves_nothing_half_written(saved, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cohort = read_cohort(saved)
    with pytest.raises(CovmodelError, match="never replaces"):
        cohort.save(saved)
    monkeypatch.setattr(blocks.MatrixStore, "write", fill_disk)
    with pytest.raises((OSError, CovmodelError), match="No space"):
        cohort.save("new.zarr")
    assert os.listdir() == ["cohort.zarr"]


def test_the_store_command_saves_a_selection(saved, capsys):
    app = typer.Typer()
    app.command()(store)
    app(["cohort.zarr", "-o", "small.zarr", "--regions", "1", "--exclude-samples", "B"], standalone_mode=False)
    assert "Stored 2 samples x 3 targets in small.zarr" in capsys.readouterr().out
    shutil.rmtree(saved)
    np.testing.assert_array_equal(counts_of(read_cohort("small.zarr")), COUNTS[:3, [0, 2]])
    assert os.listdir() == ["small.zarr"]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"regions": "x"}, [3]),
        ({"regions": "HLA-A*01:01"}, [4]),
        ({"regions": "HLA-A*01:01:5-6,chrX"}, [3, 4]),
        ({"regions": "chr1:2,000-3,000"}, [0]),
        ({"regions": "chr1: 2001 - 3001"}, [2]),
        ({"regions": ["1:1600", "X:2000-"]}, [0, 1, 3]),
        ({"regions": "edges.bed"}, [2]),
        ({"regions": "1", "exclude_regions": Path("edges.bed")}, [0, 1]),
        ({"exclude_regions": "1,X"}, [4]),
    ],
)
def test_regions(saved, options, rows):
    Path("edges.bed").write_text("1\t2000\t3001\nX\t0\t1000\nY\t0\t5000\n")
    cohort = read_cohort(saved, **options)
    assert cohort.targets["name"].tolist() == FRAME["name"][rows].tolist()
    view = pickle.loads(pickle.dumps(cohort.store))
    assert view.shape == (len(rows), 3) and view.path == (saved / "counts").absolute()
    np.testing.assert_array_equal(view.read(np.arange(len(rows))), COUNTS[rows])


INTERVALS = st.lists(st.tuples(st.sampled_from("12"), st.integers(1, 20), st.integers(0, 9)), min_size=1, max_size=8)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(INTERVALS, INTERVALS)
def test_regions_keep_the_targets_that_share_a_base(tmp_path_factory, targets, regions):
    folder, regions = tmp_path_factory.mktemp("regions"), [*regions, targets[0]]
    (folder / "c.csv").write_text("contig,start,end,A\n" + "".join(f"{c},{s},{s + n},1\n" for c, s, n in targets))
    (folder / "r.bed").write_text("".join(f"{c}\t{s - 1}\t{s + n}\n" for c, s, n in regions))
    bases = {(c, base) for c, s, n in regions for base in range(s, s + n + 1)}
    expected = sorted([c, s, s + n] for c, s, n in targets if any((c, s + i) in bases for i in range(n + 1)))
    assert read_cohort(folder / "c.csv", regions=folder / "r.bed").targets.iloc[:, :3].to_numpy().tolist() == expected


@pytest.mark.parametrize(("given", "kept"), [("C,D", [0, 1]), ("007, B", [2]), (["B"], [0, 2]), ("names.csv", [1])])
def test_excluded_samples(saved, given, kept):
    Path("names.csv").write_text('\ufeffSample\r\n007\tlow depth\r\n\r\n"C,D"\r\n')
    cohort = read_cohort(saved, exclude_samples=given)
    assert cohort.samples["sample"].tolist() == FRAME.columns[5:][kept].tolist()
    assert counts_of(cohort).tolist() == COUNTS[:, kept].tolist() and counts_of(cohort).flags.c_contiguous


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": "1,2"}, "--regions: '2' matches no target"),
        ({"regions": ""}, "matches no target"),
        ({"exclude_regions": "1:2001-3000"}, "--exclude-regions: '1:2001-3000' matches no target"),
        ({"exclude_regions": "absent.bed"}, "'absent.bed' matches no target"),
        ({"regions": "1:9-5"}, "reversed"),
        ({"regions": "X", "exclude_regions": "X"}, "leaves no target"),
        ({"exclude_samples": "07"}, "no sample is called '07'.*'007'"),
        ({"exclude_samples": ["007,B", "C,D"]}, "leaves no sample"),
    ],
)
def test_selections_that_match_nothing(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_cohort(saved, **options)


def test_folders_and_lists(saved, monkeypatch):
    names = ["in/b.tsv", "in/a b.tsv", "in/.hidden", "in/README.md", "in/sex.tsv", "in/deeper/c.tsv"]
    for name in [*names, "bam/x.BAM", "bam/x.BAM.bai", "bam/y.cram", "bam/y.cram.crai", "bam/kit.bed"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("contig\tstart\tend\n")
    assert expand_inputs(["in", saved], ignore=["in/sex.tsv"]) == [Path("in/a b.tsv"), Path("in/b.tsv"), saved]
    Path("in/all.txt").write_text('\ufeff# run 7\r\n"a b.tsv"\r\n\r\nbam\r\n'.replace("bam", "./bam") + "cohort.zarr,")
    assert list(map(str, expand_inputs("in/all.txt"))) == ["in/a b.tsv", "bam/x.BAM", "bam/y.cram", "cohort.zarr"]
    Path("a b.tsv").touch()
    with pytest.raises(InputError, match=r"line 2: .* both beside the list and in the current folder"):
        expand_inputs("in/all.txt")
    Path("gone.list").write_text("in/b.tsv\nin/gone.tsv\n")
    with pytest.raises(InputError, match=r"gone\.list, line 2: there is no file"):
        expand_inputs("gone.list")
    monkeypatch.setattr(limits, "MAX_SAMPLES", 1)
    with pytest.raises(InputError, match="bam: the cohort is past the limit"):
        expand_inputs("bam")
