"""A count matrix in text: the ways in which it is saved, and the faults that it can have."""

import gc
import gzip
import hashlib
import os
import re
import stat
import threading

import numpy as np
import pandas as pd
import pytest

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.errors import CovmodelError, InputError
from covmodel.inputs import target_parsing
from covmodel.inputs.cohort import read_cohort
from covmodel.inputs.counts import row_parser, text_rows
from covmodel.io import text as text_files
from covmodel.simulate.cohort import simulate
from tests.support.cohorts import SHARED, needs_shared
from tests.support.inputs import CLEAN, CLEAN_COUNTS, CLEAN_TARGETS, HEADER, contents, counts_of, write_file


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut files into chunks of a line or two."""
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 61)
    monkeypatch.setattr(text_rows, "CHUNK_BYTES_PER_COLUMN", 0)


R_TABLE = (
    '"contig" "start" "end" "name" "A" "B"\n'
    '"7" "chrX" 5 9 "x" 1 2\n"1" "chr10" 1e+05 100200 "ten" 12 NA\n"30" "chr2" 7 7 "two" 0 1234\n'
)

SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "commas": CLEAN.replace("\t", ","),
    "padded": CLEAN.replace("\t", " , "),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(";12;", ";12,0;"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "quoted": "".join('"' + line.replace("\t", '","') + '"\n' for line in CLEAN.splitlines()),
    "synonyms": CLEAN.replace("contig\tstart\tend\tname", "Chrom\tSTART\tStop\tGene"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n\t\t\t\t\t\n"),
    "title and comments": "Run 7, counts\n@HD\tVN:1.6\n" + CLEAN + "# done\n#1\t1\t2\tout\t3\t4\n",
    "trailing columns": CLEAN.replace("\n", "\t\t\n"),
    "trailing tab in rows": HEADER + CLEAN.removeprefix(HEADER).replace("\n", "\t\n"),
    "trailing tab in header": CLEAN.replace("B\n", "B\t\n"),
    "row labels": "".join(f"{row or ''}\t{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "spaces": CLEAN.replace("\t\n", "\tNA\n").replace("\t", " "),
    "aligned": CLEAN.replace("\t\n", "\tnan\n").replace("\t", "   "),
    "header typed with spaces": "A title\n" + HEADER.replace("\t", " ") + "# a remark\n" + CLEAN.removeprefix(HEADER),
    "title like a header": "contig start end name A B\n" + CLEAN,
    "write.table": R_TABLE,
    "write.table with tabs": R_TABLE.replace(" ", "\t").replace('"', ""),
    "write.csv": '"",' + R_TABLE.replace(" ", ","),
    "write.csv, read and written again": '"X",' + R_TABLE.replace(" ", ","),
    "write.table through a spreadsheet": R_TABLE.replace(" ", ";").replace('"B"', '"B";'),
    "floats": CLEAN.replace("\t12\t", "\t12.0\t").replace("100000", "1e+05").replace("1234", "1.234E+03"),
    "gatk-sv": "#Chr\tStart\tEnd\tname\tA\tB\nchrX\t4\t9\tx\t1\t2\nchr10\t99999\t100200\tten\t12\t\n"
    "chr2\t6\t7\ttwo\t0\t1234\n",
}


@pytest.fixture(params=["general", "compiled"])
def parser(request, monkeypatch):
    """Run a test with each parser. Small files would otherwise never reach the compiled one."""
    if request.param == "compiled":
        monkeypatch.setattr(row_parser, "COMPILED_FROM_CELLS", 0)


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_cohort(tmp_path, form, parser):
    path = write_file(tmp_path, SAVED_AS[form])
    cohort = read_cohort(path)
    assert contents(cohort) == (CLEAN_TARGETS, ["A", "B"], CLEAN_COUNTS)
    assert cohort.checksums == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}


@pytest.mark.parametrize("form", SAVED_AS)
def test_chunk_borders_do_not_matter(tmp_path, form, small_chunks):
    assert contents(read_cohort(write_file(tmp_path, SAVED_AS[form]), threads=2)) == (
        CLEAN_TARGETS,
        ["A", "B"],
        CLEAN_COUNTS,
    )


@pytest.mark.parametrize(
    "form", ["clean", "semicolons and decimal commas", "quoted", "empty rows", "row labels", "12.0", "write.table"]
)
def test_common_forms_need_only_the_compiled_parser(tmp_path, monkeypatch, form):
    monkeypatch.setattr(row_parser, "COMPILED_FROM_CELLS", 0)
    monkeypatch.delattr(row_parser.RowParser, "general")
    content = SAVED_AS.get(form) or re.sub(r"\t(\d+)\b", r"\t\1.0", CLEAN)
    assert contents(read_cohort(write_file(tmp_path, content))) == (CLEAN_TARGETS, ["A", "B"], CLEAN_COUNTS)


def test_the_two_parsers_agree_on_mangled_rows(tmp_path, monkeypatch):
    def outcome(path, compiled_from):
        monkeypatch.setattr(row_parser, "COMPILED_FROM_CELLS", compiled_from)
        try:
            return contents(read_cohort(path))
        except InputError as error:
            return str(error)

    rng = np.random.default_rng(1)
    accepted = 0
    for delimiter in "\t,;" * 70:
        body = list('1 5 9 10 "g" 120\n1 15 19 "7" h 3.0\n'.replace(" ", delimiter))
        for place in rng.integers(len(body), size=rng.integers(1, 3)):
            body[place] = rng.choice(["", *'0.,;\t\n" #x', "00", '""']) + body[place] * rng.integers(2)
        path = write_file(tmp_path, "contig start end A name B\n".replace(" ", delimiter) + "".join(body))
        found = outcome(path, 0)
        assert found == outcome(path, np.inf), path.read_text()
        accepted += not isinstance(found, str)
    assert 20 < accepted < 190


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1\t5\t9\tx\t1", "has 5 columns, but the header names 6"),
        ("1\t5\t9\tx\t1\t2\t3", "has 7 columns"),
        ("1\t5\t9\tx\t1\t-1", "'B' is -1, which is negative"),
        ("1\t5\t9\tx\t\t-1", "'B' is -1, which is negative"),
        ("1\t5\t9\tx\tabc\t2", "'A' is 'abc', not a number"),
        ("1\t5\t9\tx\t1\t-", "empty cell for a no-call"),
        ("1\t5\t9\tx\t1\tinf", "not a number"),
        ("Total\t5\t9\t\t1\t2", "not a contig's name"),
        ("chrX.\t5\t9\t\t1\t2", "not a contig's name"),
        *((f"{contig}\t5\t9\t\t1\t2", "not a contig's name") for contig in ("#REF!", "#N/A", "NA", "chr X", "1E+00")),
        ("1\t5\t9\tx\t1\t41.73", "mean depths"),
        ("1\t5\t9\tx\t1\t1,234", "thousands separator"),
        ("1\t5\t9\tx\t1\t1.000", "thousands separator"),
        ("1\t5\t1.23E+08\tx\t1\t2", "rounded"),
        ("1\t5\t9\tx\t1\t1000000001", "limit of 1,000,000,000"),
        ("1\t5\t9\tx\t1\t99999999999999999999", "limit of 1,000,000,000"),
        ("1\t9\t5\tx\t1\t2", "1:9-5 is reversed"),
        ("1\t9\t8\tx\t0\t2", "1:9-8 has zero length"),
        ("1\t0\t8\tx\t1\t2", "1-based"),
        ("1\t\t8\tx\t1\t2", "start is empty"),
        ("1\t5\t3000000000\tx\t1\t2", "not a position"),
        ("\t5\t9\tx\t1\t2", "contig is empty"),
        ("1\t5\t9\t\xe9\t1\t2", "not UTF-8"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_cause(tmp_path, small_chunks, parser, row, cause):
    good = "1\t1\t2\tok\t3\t4\n" * 9
    path = write_file(tmp_path, f"title\n{HEADER}{good}\n{row}\n{good}1\t1\t2\tlater\t-5\t4\n".encode("latin-1"))
    if "zero length" in cause:  # checked last, since it takes the counts
        write_file(tmp_path, path.read_text().replace("-5", "5"))
    with pytest.raises(InputError, match=cause) as error:
        read_cohort(path, threads=2, scratch=tmp_path / "scratch")
    assert str(error.value).startswith(f"{path}, line 13: ")
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no targets"),
        (HEADER + "\n\t\t\n", "no targets"),
        ("contig\tstart\tend\tname\n1\t1\t2\tx\n", "line 1: there are no samples"),
        (CLEAN.replace("contig", "Chromosom"), "line 1: 'Chromosom.* does not name the columns"),
        (CLEAN.replace("B", "A"), "line 1: the sample name 'A' is repeated"),
        (CLEAN.replace("\tA\t", "\t\t"), "line 2: column 5 holds a value, but has no name"),
        (CLEAN.replace("\tB", "\tstop"), "both mean end"),
        (CLEAN.replace("\tB", "\tGC"), "If the column is a sample, rename it"),
        (CLEAN.replace("1234", "0x10"), "line 4: .*not a number"),
        ("#" + CLEAN, "whether starts are 0-based"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated or corrupt"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "truncated or corrupt"),
        (b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 50, "truncated or corrupt"),
        (CLEAN.encode("utf-16"), "binary or UTF-16"),
        (b"PK\x03\x04\x00\x00", "binary"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"counts\.tsv.*{cause}"):
        read_cohort(write_file(tmp_path, content))


@pytest.mark.parametrize(("name", "cause"), [("absent.tsv", "cannot be opened"), (".", "holds no input files")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_cohort(tmp_path / name)


@pytest.mark.parametrize(("limit", "value"), [("MAX_SAMPLES", 1), ("MAX_TARGETS", 2), ("MAX_LINE_BYTES", 20)])
def test_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"limit of {value} "):
        read_cohort(write_file(tmp_path, CLEAN))


def test_too_many_targets_are_refused_before_they_are_parsed(tmp_path, monkeypatch, small_chunks):
    monkeypatch.setattr(limits, "MAX_TARGETS", 5000)
    monkeypatch.setattr(target_parsing, "PROJECTED_AFTER_BYTES", 0)
    done = []
    with pytest.raises(InputError, match="limit of 5,000 targets"):
        read_cohort(write_file(tmp_path, HEADER + "1\t1\t2\tok\t3\t4\n" * 50_000), progress=done.append)
    # Of the 1,150 chunks that are within the limit. Python 3.14 reads further ahead, which delays the projection.
    assert len(done) < 300


@pytest.mark.parametrize("extra", [[], ['"open']])
def test_names_come_back_unchanged(tmp_path, extra):
    names = ["007", "1.0", "NA", "x", "a b", 'say "hi"', "it's", "<img src=x>", "../a/b", "=1+1", "a,b;c", "é", *extra]
    rows = [["1", "1", "2", name, *"1" * len(names)] for name in names]
    lines = ["\t".join(row) for row in [["contig", "start", "end", "name", *names], *rows]]
    cohort = read_cohort(write_file(tmp_path, "\n".join(lines)))
    assert cohort.samples["sample"].tolist() == names
    assert cohort.targets["name"].tolist() == sorted(names)


def test_stray_quotes_swallow_no_row(tmp_path):
    cohort = read_cohort(write_file(tmp_path, HEADER + '1\t1\t2\t"a\t1\t2\n1\t3\t4\tb"\t3\t4\n'))
    assert contents(cohort) == ([["1", 1, 2, '"a'], ["1", 3, 4, 'b"']], ["A", "B"], [[1, 2], [3, 4]])


def test_annotations_are_not_samples(tmp_path):
    cohort = read_cohort(write_file(tmp_path, "chr,start,end,gene,Length,GC,A,strand\n1,1,50,G,50,0.4,7,+\n"))
    assert contents(cohort) == ([["1", 1, 50, "G"]], ["A"], [[7]])
    assert cohort.targets["gc"].tolist() == [0.4]
    assert "not samples: Length, GC, strand" in cohort.notes[0]


def test_whole_numbers_that_cannot_be_counts_are_not_samples(tmp_path):
    frame = simulate(3, 600).counts().assign(empty=0, weak=np.random.default_rng(1).poisson(1.5, 600), blank=None)
    length = frame["end"] - frame["start"]
    genes = frame.groupby("name")
    others = {
        "Laenge": length + 500,
        "Nr": frame.index + 1,
        "Ex": genes.cumcount() + 1,
        "Gid": genes.ngroup() * 71 + 9,
        "Mitte": frame["start"] + length // 2,
        "Tube": 1 + frame.index % 2,
        "Build": 37,
    }
    frame.assign(**others).sample(frac=1, axis=1, random_state=1).to_csv(tmp_path / "counts.csv", index=False)
    cohort = read_cohort(tmp_path / "counts.csv")
    names = cohort.samples["sample"].tolist()
    assert sorted(names) == sorted(frame.columns[4:])
    assert counts_of(cohort).tolist() == frame[names].fillna(MISSING).to_numpy().tolist()
    assert all(name in cohort.notes[-1] for name in others)


def test_contigs_are_in_genome_order_with_one_spelling(tmp_path):
    contigs = ["HLA-A*01:01", "chrM", "chr10", "chr1", "chrY", "1.0", "chr2", "chr1_KI270706v1_random"]
    rows = "".join(f"{contig}\t{1 + row}\t99\t\t{row}\t0\n" for row, contig in enumerate(contigs))
    cohort = read_cohort(write_file(tmp_path, HEADER + rows))
    order = ["chr1", "chr1", "chr2", "chr10", "chrY", "chrM", "chr1_KI270706v1_random", "HLA-A*01:01"]
    assert cohort.targets["contig"].tolist() == order
    assert [row[0] for row in counts_of(cohort)] == [3, 5, 6, 2, 4, 1, 7, 0]


def test_harmless_oddities_of_published_panels(tmp_path):
    cohort = read_cohort(write_file(tmp_path, HEADER + "1\t9\t8\t\t0\t0\nchrM\t0\t16571\t\t5\t6\n"))
    assert contents(cohort)[0] == [["1", 9, 8, ""], ["chrM", 1, 16571, ""]]
    assert "zero length and no reads: 1" in cohort.notes[0]


def test_a_shuffled_matrix_of_many_chunks_in_threads(tmp_path):
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 5000, (1500, 500))
    frame = pd.DataFrame(counts).assign(contig="1", start=np.arange(1, 1501), end=2000)
    frame.take(rng.permutation(1500)).to_csv(tmp_path / "counts.csv", index=False)
    done = []
    cohort = read_cohort(tmp_path / "counts.csv", threads=3, progress=done.append)
    assert counts_of(cohort).tolist() == counts.tolist()
    assert done == sorted(done)
    assert len(done) > 3
    assert done[-1] == 1


def test_reads_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "counts.tsv")
    threading.Thread(target=write_file, args=(tmp_path, SAVED_AS["gzip"]), daemon=True).start()
    assert counts_of(read_cohort(tmp_path / "counts.tsv")).tolist() == CLEAN_COUNTS


def test_scratch_is_private_and_goes_with_the_cohort(tmp_path):
    path = write_file(tmp_path, CLEAN)
    with read_cohort(path, scratch=tmp_path) as cohort:
        assert cohort.scratch.parent == tmp_path
        assert stat.S_IMODE(cohort.scratch.stat().st_mode) == 0o700
        assert list(cohort.scratch.iterdir()) == [cohort.store.path]
    assert not cohort.scratch.exists()
    scratch = read_cohort(path).scratch
    gc.collect()
    assert not scratch.exists()
    with pytest.raises(CovmodelError, match="scratch folder"):
        read_cohort(path, scratch=path)


@needs_shared
@pytest.mark.parametrize("name", ["exome-4", "exome-90", "panel-76", "sex-169"])
def test_real_cohorts_agree_with_pandas(name):
    folder = SHARED / "data" / name
    extras = {kind: folder / f"{kind}.tsv" for kind in ("targets", "samples") if (folder / f"{kind}.tsv").exists()}
    cohort = read_cohort(folder / "counts.tsv.gz", **extras)
    expected = pd.read_csv(folder / "counts.tsv.gz", sep="\t", dtype={"contig": str})
    found = pd.DataFrame(counts_of(cohort), columns=cohort.samples["sample"].tolist(), index=cohort.targets["name"])
    assert sorted(found.itertuples()) == sorted(expected.iloc[:, 3:].itertuples(index=False, name=None))
    assert cohort.targets["gc"].notna().all() == ("targets" in extras)
