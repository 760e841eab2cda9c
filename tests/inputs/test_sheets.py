"""The tables that come beside the counts: targets, samples and known events."""

import os

import numpy as np
import pytest

from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.inputs.known_events import read_known_events
from covmodel.inputs.sample_sheet import read_parents
from tests.support.inputs import write_file
from tests.support.workbooks import write_workbook

COUNTS = "contig,start,end,name,007,NA,a b\nchrM,5,9,,1,2,3\nchr1,11,20,own,4,5,6\n"


@pytest.fixture
def read(tmp_path):
    """Return a function that reads a cohort, given the text of each of its files."""

    def read(counts=COUNTS, **texts):
        for kind, content in {"counts": counts, **texts}.items():
            write_file(tmp_path, content, kind)
        return read_cohort(tmp_path / "counts", **{kind: tmp_path / kind for kind in texts})

    return read


def test_targets_are_matched_by_coordinates(read):
    cohort = read(targets="Chrom;Start;End;Name;GC\nMT;5;9;mito;0,25\n2;1;9;extra;0,9\n1;11;20;other;0,5\n")
    assert cohort.targets.iloc[:, :5].to_numpy().tolist() == [
        ["chr1", 11, 20, "own", 0.5],
        ["chrM", 5, 9, "mito", 0.25],
    ]
    assert len(cohort.checksums) == 2
    assert not cohort.notes


def test_annotate_intervals(read):
    cohort = read(
        targets="@HD\tVN:1.6\n"
        + "@SQ\tSN:1\tLN:99\n" * 5000
        + "CONTIG\tSTART\tEND\tGC_CONTENT\tMAPPABILITY\tSEGMENTAL_DUPLICATION_CONTENT\n"
        + "1\t11\t20\t0.396\t0.5\t0.000000\nMT\t5\t9\tNaN\t1\t0.75\n"
    )
    np.testing.assert_array_equal(
        cohort.targets[["gc", "mappability", "duplicated"]], [[0.396, 0.5, 0], [np.nan, 1, 0.75]]
    )


def test_repeated_intervals_each_get_a_name(read):
    cohort = read(
        "contig,start,end,A\n1,1,5,1\n1,1,5,2\n1,1,5,3\n", targets="contig,start,end,name\n1,1,5,b\n1,1,5,a\n"
    )
    assert cohort.targets["name"].tolist() == ["a", "b", "b"]


def test_an_unknown_gc_column_is_noted(read):
    assert "not used: G+C" in read(targets="contig,start,end,G+C\n1,11,20,0.5\nM,5,9,0.5\n").notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,11,20,0.5", "targets: it lacks the target chrM:5-9 of .*counts, line 2. Give"),
        ("1,10,20,0.5\nM,4,9,0.5\n2,1,5,0.1", "All targets are off by one"),
        ("1,11,20,0.5\nM,5,9,45", "targets, line 3: gc is 45.*percentage"),
        ("1,11,20,high", "targets, line 2: gc is 'high'"),
        ("1,11,20,0.5\nM,5,9,0.5\n2,5,4,0.5", "targets, line 4: .*zero length"),
    ],
)
def test_bad_target_tables(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(targets="contig,start,end,gc\n" + rows)


@pytest.mark.parametrize(
    "sheet",
    [
        "sample\tsex\n007\tXX\nNA\tXY\na b\t\nextra\tXX\n",
        "# a PED file\nF1 007 0 0 2 1\nF1  NA\t0 007 1 -9\nF2\ta b\t0\t0\t0\t0\n",
        "#FID\tIID\tPAT\tMAT\tSEX\tPHENO\nF\t007\t0\t0\t2\t0\nF\tNA\t0\t0\t1.0\t0\nF\ta b\t0\t0\t-9\t0\n",
        '"sex" "sample"\n"1" "F" "007"\n"2" "M" "NA"\n"3" NA "a b"\n',
        "# checked by hand, twice\n#Sample,Sex\n007,F\n# next run, in May\nNA,M\n#Sample,Sex\na b,\n",
        "F\ta b\t0\t0\tNA\t1\nF\t007\t0\t0\t2\t1\nF\tNA\t0\t0\tmale\t1\n",
        "F,007,0,0,2,1\r\nF,NA,0,0,1,1\r\nF,a b,0,0,other,1\r\n",
        "sample\tsex\n007\tf\nNA\t46,XY\na b\n007\tXX",
        '\ufeffSamples\r\n\r\nRun;Sample ID;Gender;\r\n"a\r\nb";007;Female;\r\n;;;\r\n2;"NA"; MALE ;\r\n3;a b;NA;\r\n',
    ],
)
def test_sample_sheets(read, sheet):
    cohort = read(samples=sheet)
    assert cohort.samples.to_numpy().tolist() == [["007", "XX"], ["NA", "XY"], ["a b", "unknown"]]
    assert not cohort.notes


def test_karyotypes_and_absent_samples(read):
    cohort = read(samples="sample,sex\n007,xxy\nNA,XO\n")
    assert cohort.samples["declared_sex"].tolist() == ["XXY", "X0", "unknown"]
    assert "lacks 1 of the 3 samples (a b)" in cohort.notes[0]


def test_a_sheet_without_sex_is_noted(read):
    cohort = read(samples="sample,batch\n007,A\n")
    assert set(cohort.samples["declared_sex"]) == {"unknown"}
    assert len(cohort.notes) == 1
    assert "no sex column" in cohort.notes[0]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("sample,sex\n007,F\nNA,1\n", "line 3: sex is '1', a code that differs"),
        ("sample,sex\n007,mael\n", "line 2: sex is 'mael'"),
        ("sample,sex\n007,F\n\n007,M\n", "line 4: sample '007' is XY here, but XX"),
        ("sample,sex\n007,F,3\n", "line 2: the row has 3 columns"),
        ("007,F\n", "line 1: there is no header"),
    ],
)
def test_bad_sample_sheets(read, sheet, message):
    with pytest.raises(InputError, match=f"samples, {message}"):
        read(samples=sheet)


def test_parents_come_from_a_ped_file_or_a_sheet(tmp_path):
    ped = write_file(tmp_path, "F kid dad mum 1 2\nF dad 0 0 1 1\nF half 0 mum 2 1\n", "family.ped")
    sheet = write_file(tmp_path, "Mother,Sample,Father\nmum,kid,dad\nNA,dad,\nmum,half,.\n", "family.csv")
    for path in (ped, sheet):
        assert read_parents(path).iloc[:, :3].to_numpy().tolist() == [["kid", "dad", "mum"], ["half", "", "mum"]]
    assert read_parents(write_file(tmp_path, "sample,sex\nkid,F\n")).empty


@pytest.mark.parametrize(
    "text",
    [
        "#family\tsample\tmother\tfather\tsex\tphenotype\nF\tkid\tmum\tdad\t1\t2\nF mum 0 0 2 1\n",
        "# FID IID MID PID SEX PHENO\nF\tkid\tmum\tdad\t1\t2\nF\tmum\t0\t0\t2\t1\n",
        "sex mother father id\n1 mum dad kid\n2 0 0 mum\n",
        "# each sample has a father and a mother\nF kid dad mum 1 2\nF mum 0 0 2 1\n",
        "# sample, father, mother\nF\tkid\t\tdad\tmum\t1\t2\nF\tmum\t\t0\t0\t2\t1\n",
        "F\tkid\tdad\tmum\t1\t2\nF\tmum\t\t\t2\t1\n",
    ],
)
def test_the_columns_of_a_ped_file_are_read_by_their_header(tmp_path, text):
    parents = read_parents(write_file(tmp_path, text, "family.ped"))
    assert parents.to_numpy().tolist() == [["kid", "dad", "mum", "XY", "unknown", "XX"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kid dad mum 1 2\ndad 0 0 1 1\n", "line 2: 'dad 0 0 1 1' is not a row of a PED file"),
        ("F kid dad mum 1 2\nF dad 0\n", "line 2: 'F dad 0' is not a row of a PED file"),
        ("Familie Kind Mutter Vater Geschlecht\nF kid mum dad 1\n", "line 1: .* no header"),
        ("F kid dad mum 1 2\nF dad kid 0 1 1\n", "their own ancestor"),
    ],
)
def test_a_ped_file_that_may_mean_something_else_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_parents(write_file(tmp_path, text, "family.ped"))


def test_a_workbook_may_hold_the_samples_or_the_known_events(tmp_path):
    rows = [["Run 7"], [], [None, "Sample", "Sex", "Chr", "Start", "End", "Type"], [None, "007", "F", 1, 5.0, 9, "DEL"]]
    path = write_workbook(tmp_path, {"Sheet": rows})
    cohort = read_cohort(write_file(tmp_path, COUNTS), samples=path)
    assert cohort.samples["declared_sex"][0] == "XX"
    assert read_known_events(path).to_numpy().tolist() == [["007", "1", 5, 9, "DEL"]]


def test_a_ped_file_from_a_pipe_gives_both_sex_and_parents(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, b"F 007 dad mum 2 2\n")
    os.close(writing)
    cohort = read_cohort(write_file(tmp_path, COUNTS), samples=f"/dev/fd/{reading}")
    os.close(reading)
    assert cohort.samples["declared_sex"][0] == "XX"
    assert cohort.parents.iloc[0, :3].tolist() == ["007", "dad", "mum"]


def test_known_events_from_r(tmp_path):
    path = write_file(tmp_path, '"sample" "chr" "start" "end" "type"\n"1" "A" "X" 1e+05 100200 "deletion"\n')
    assert read_known_events(path).to_numpy().tolist() == [["A", "X", 100_000, 100_200, "DEL"]]


@pytest.mark.parametrize("row", ["kid,kid,mum", "kid,dad,dad", "first,other,mum"])
def test_impossible_parents_are_refused(tmp_path, row):
    with pytest.raises(InputError, match="line 3: the parents of"):
        read_parents(write_file(tmp_path, f"sample,father,mother\nfirst,dad,mum\n{row}\n"))


def test_known_events_are_found_by_their_column_names(tmp_path):
    path = write_file(tmp_path, "SV type;Chrom;Start;Stop;Sample ID\nloss;chr1;5.0;9;007\nDUP;X;1;1;B\n")
    assert read_known_events(path).to_numpy().tolist() == [["007", "chr1", 5, 9, "DEL"], ["B", "X", 1, 1, "DUP"]]


@pytest.mark.parametrize("row", ["A,1,9,5,DEL", "A,1,5,9.5,DEL", "A,1,5,9,INV", "A,1,5,2147483648,DEL"])
def test_bad_known_events(tmp_path, row):
    with pytest.raises(InputError, match="line 2: give a start and an end"):
        read_known_events(write_file(tmp_path, f"sample,contig,start,end,type\n{row}\n"))
