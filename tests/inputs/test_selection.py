"""The selection of targets and samples, and of the files in folders and lists."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.io.paths import expand_inputs
from tests.support.inputs import STORED_COUNTS, STORED_FRAME, counts_of, write_file


@st.composite
def intervals(draw):
    contig = draw(st.sampled_from("12"))
    start = draw(st.integers(1, 20))
    return contig, start, start + draw(st.integers(0, 9))


def bases_of(interval):
    contig, start, end = interval
    return {(contig, base) for base in range(start, end + 1)}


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
    assert cohort.targets["name"].tolist() == STORED_FRAME["name"][rows].tolist()
    view = pickle.loads(pickle.dumps(cohort.store))
    assert view.shape == (len(rows), 3)
    assert view.path == (saved / "counts").absolute()
    np.testing.assert_array_equal(view.read(np.arange(len(rows))), STORED_COUNTS[rows])


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(intervals(), min_size=1, max_size=8), st.lists(intervals(), min_size=1, max_size=8))
def test_regions_keep_the_targets_that_share_a_base(tmp_path_factory, targets, regions):
    folder = tmp_path_factory.mktemp("regions")
    regions = [*regions, targets[0]]  # a file that matches nothing is refused
    rows = "".join(f"{contig},{start},{end},1\n" for contig, start, end in targets)
    counts = write_file(folder, "contig,start,end,A\n" + rows)
    bed = write_file(folder, "".join(f"{contig}\t{start - 1}\t{end}\n" for contig, start, end in regions), "r.bed")
    covered = set().union(*map(bases_of, regions))
    expected = sorted(list(target) for target in targets if bases_of(target) & covered)
    assert read_cohort(counts, regions=bed).targets.iloc[:, :3].to_numpy().tolist() == expected


@pytest.mark.parametrize(("given", "kept"), [("C,D", [0, 1]), ("007, B", [2]), (["B"], [0, 2]), ("names.csv", [1])])
def test_excluded_samples(saved, given, kept):
    Path("names.csv").write_text('\ufeffSample\r\n007\tlow depth\r\n\r\n"C,D"\r\n')
    cohort = read_cohort(saved, exclude_samples=given)
    assert cohort.samples["sample"].tolist() == STORED_FRAME.columns[5:][kept].tolist()
    assert counts_of(cohort).tolist() == STORED_COUNTS[:, kept].tolist()
    assert counts_of(cohort).flags.c_contiguous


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
    Path("in/all.txt").write_text('\ufeff# run 7\r\n"a b.tsv"\r\n\r\n./bam\r\ncohort.zarr,')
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
