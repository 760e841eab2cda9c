"""Files of intervals."""

import pytest

from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.inputs.intervals import read_intervals
from tests.support.cohorts import SHARED, needs_shared

FORMATS = SHARED / "data" / "formats"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kit.bed", "chr2\t0\t9\tb c\nchr1\t10\t20\t\n"),
        (
            "kit.txt",
            'My kit\nbrowser position chr1:1-9\ntrack name="a, b; c" x=1\nchr1 10  20\ntrack y\nchr2\t0\t9\tb c\t0\n',
        ),
        ("kit.bed", "#chrom\tstart\tend\tname\nchr2\t0\t9\tb c\nchr1\t10\t20\t\n"),
        ("kit.bed", "Chr,Start,End,Gene\r\nchr2,0,9,b c\r\nchr1,10,20,\r\n"),
        ("kit.tsv", "contig\tstart\tend\tname\nchr2\t1\t9\tb c\nchr1\t11\t20\t\n"),
        ("kit.txt", "Target\tgc_bias\tGene\nchr2:1-9\t0.5\tb c\nchr1:11-20\t0.4\t\n"),
        ("kit.txt", '"chr" "start" "end" "gene"\n"1" "chr2" 1 9 "b c"\n"2" "chr1" 11 2e+01 ""\n'),
        ("kit", "@SQ\tSN:chr1\tLN:99\nchr2\t1\t9\t+\tb c\nchr1\t11\t20\t-\t\n"),
        ("kit.interval_list", "chr2\t1\t9\t+\tb c\nchr1\t11\t20\t-\n"),
    ],
)
def test_intervals(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_intervals(tmp_path / name).to_numpy().tolist() == [["chr1", 11, 20, ""], ["chr2", 1, 9, "b c"]]


def test_a_list_of_loci(tmp_path):
    (tmp_path / "kit.list").write_text("chr2:1-9\nchr1:7\n")
    assert read_intervals(tmp_path / "kit.list").to_numpy().tolist() == [["chr1", 7, 7, ""], ["chr2", 1, 9, ""]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t5\t9\t+\tname\n", "line 1: this is partly like a BED"),
        ("@HD\tVN:1.6\n1\t5\t9\tname\n", "line 2: this is partly like a BED"),
        ("1\t5\t9\n1\t9\t9\n", "line 2: .*zero length"),
        ("1\t5\t9\n1\t9\n", "line 2: column 3 is empty"),
        ("1\t1 500\t1 700\n", "line 1: .* does not name the columns"),
        ("chr1\t\t900\nchr1\t5\t9\n", "line 1: .* does not name the columns"),
        ("chr1 100 2OO\nchr1 5 9\n", "line 1: .* does not name the columns"),
        ("Chromosom\tVon\tBis\n1\t5\t9\n", "line 1: .* does not name the columns"),
    ],
)
def test_bad_intervals(tmp_path, text, message):
    (tmp_path / "kit").write_text(text)
    with pytest.raises(InputError, match=message):
        read_intervals(tmp_path / "kit")


@needs_shared
def test_real_intervals():
    assert read_intervals(FORMATS / "bed/agilent.bed").iloc[0, :3].tolist() == ["chr1", 69091, 70008]
    assert len(read_intervals(FORMATS / "bed/baits-funky.bed")) == 63
    cohort = read_cohort(FORMATS / "xhmm/DATA.RD.txt", targets=FORMATS / "xhmm/EXOME.interval_list")
    assert cohort.targets["name"][0] == "88"
    (counts,) = FORMATS.glob("gatk/denoise-*.hdf5")
    cohort = read_cohort(counts, targets=FORMATS / "gatk/denoise-read-counts-wgs-annotated-intervals.tsv")
    assert cohort.targets["gc"][0] == 0.3962
