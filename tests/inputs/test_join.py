"""Several matrices, joined by columns."""

import pytest

from covmodel.blocks.store import MISSING
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from tests.support.inputs import CLEAN, CLEAN_TARGETS, contents, write_file


def test_matrices_join_whatever_their_order_and_spelling(tmp_path):
    other = write_file(tmp_path, "chrom,start,end,C\n10,100000,100200,20\nX,5,9,30\n2,7,7,10\n", "other.csv")
    cohort = read_cohort([write_file(tmp_path, CLEAN), other])
    assert contents(cohort) == (CLEAN_TARGETS, ["A", "B", "C"], [[0, 1234, 10], [12, MISSING, 20], [1, 2, 30]])
    assert read_cohort([other, tmp_path / "counts.tsv"]).targets["name"].tolist() == ["two", "ten", "x"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            "C\n2,7,7,1\n10,100000,100201,1\nX,5,9,1",
            r"b\.csv, line 3.*10:100000-100201 here.*counts\.tsv, line 3\. Count",
        ),
        ("C\n2,7,7,1\n10,100000,100200,1", r"b\.csv: .*no more targets here, but chrX:5-9"),
        ("C\n2,6,7,1\n10,99999,100200,1\nX,4,9,1", r"b\.csv, line 2.*2:6-7.*All targets are off by one"),
        ("B\n2,7,7,1", r"b\.csv, line 1: the sample name 'B' is repeated.*counts\.tsv"),
    ],
)
def test_matrices_that_do_not_join(tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        read_cohort([write_file(tmp_path, CLEAN), write_file(tmp_path, "contig,start,end," + other, "b.csv")])
