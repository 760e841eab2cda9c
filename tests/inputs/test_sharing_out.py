"""However the reading is shared out, it gives the cohort or the message that one reader would."""

import gzip
import io
import os
import threading
import zlib

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.data.counts_pass import Digest
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.inputs.counts import row_parser, sharing_out, spans, text_rows
from covmodel.inputs.counts.spool import Spool, write_piece
from covmodel.io import bgzf
from covmodel.io import text as text_files
from covmodel.io.named_path import NamedPath
from tests.inputs.test_text_matrix import SAVED_AS
from tests.support.inputs import CLEAN, CLEAN_COUNTS, HEADER, contents, counts_of, write_file

ROWS = [f"chr{1 + row // 20}\t{1 + 10 * row}\t{9 + 10 * row}\tG{row}\t{row * 997}\t{row % 7}\n" for row in range(60)]
LONG = HEADER + "".join(ROWS)


@pytest.fixture
def small_spans(monkeypatch):
    """Cut every file into spans, and every BGZF file into blocks, that are shorter than some of its lines."""
    monkeypatch.setattr(sharing_out, "MIN_SPANNED_BYTES", 1)
    monkeypatch.setattr(spans, "MIN_SPAN_BYTES", 1)
    monkeypatch.setattr(bgzf, "BLOCK_BYTES", 23)


@pytest.fixture(scope="module")
def client():
    """Give a cluster whose workers are threads of this process, so that a test can watch and patch them."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with Client(
        processes=False, n_workers=2, threads_per_worker=1, protocol="tcp://", set_as_default=False, **loopback
    ) as client:
        yield client


def as_bgzf(text):
    file = io.BytesIO()
    bgzf.write_blocks(file, text.encode())
    return file.getvalue() + bgzf.END_OF_FILE


def outcome(paths, **options):
    """Return all that a user could see of a cohort, or the message that refuses it."""
    try:
        with read_cohort(paths, **options) as cohort:
            return contents(cohort), cohort.fingerprint, cohort.checksums, cohort.notes
    except InputError as error:
        return str(error)


def write_samples(folder, n_samples, rows=ROWS):
    """Write a file for each sample, and return their paths."""
    paths = []
    for sample in range(n_samples):
        lines = [f"{row.rsplit(maxsplit=2)[0]}\t{(sample * 31 + index) ** 2}\n" for index, row in enumerate(rows)]
        text = "# a remark\n" * (sample % 3) + f"contig\tstart\tend\tname\tS{sample}\n" + "".join(lines)
        paths.append(write_file(folder, text, f"{sample:02}.tsv"))
    return paths


@pytest.mark.parametrize("form", [form for form, content in SAVED_AS.items() if isinstance(content, str)])
def test_spans_read_every_form(tmp_path, small_spans, form):
    for content in (SAVED_AS[form], as_bgzf(SAVED_AS[form])):
        path = write_file(tmp_path, content)
        assert outcome(path, threads=2) == outcome(path)


@pytest.mark.parametrize("pack", [str.encode, as_bgzf])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_spans_have_each_line_once(tmp_path, monkeypatch, small_spans, pack, ending):
    path = write_file(tmp_path, pack(LONG.replace("\n", ending).rstrip()))
    expected = outcome(path)
    monkeypatch.delattr(text_rows, "_parse_in_order")
    for span_bytes in (29, 64, 301):
        monkeypatch.setattr(spans, "MAX_SPAN_BYTES", span_bytes)
        assert outcome(path, threads=2) == expected


@pytest.mark.parametrize("pack", [str.encode, as_bgzf])
@pytest.mark.parametrize(
    "row", ["1\t5\t9\tx\t1\t-1\n", "1\t5\t9\n", "1\t5\t4\tx\t1\t1\n", "1\t5\0\n", "\ufeff1\t5\t9\tx\t1\t1\n"]
)
def test_spans_name_a_fault_by_its_line(tmp_path, small_spans, pack, row):
    path = write_file(tmp_path, pack(HEADER + "".join(ROWS[:45]) + "\n" + row + "".join(ROWS[45:])))
    message = outcome(path, threads=2)
    assert "line 48" in message
    assert message == outcome(path)


def test_spans_refuse_damage_and_too_many_targets(tmp_path, monkeypatch, small_spans):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 61)
    monkeypatch.setattr(text_rows, "CHUNK_BYTES_PER_COLUMN", 0)
    packed = as_bgzf(LONG)
    for place in range(len(packed) - 300, len(packed) - 240, 6):
        for content in (packed[:place], packed[:place] + b"?" + packed[place + 1 :]):
            path = write_file(tmp_path, content)
            assert outcome(path, threads=2) == outcome(path)
    monkeypatch.setattr(limits, "MAX_TARGETS", len(ROWS) - 1)
    assert "past the limit" in outcome(write_file(tmp_path, LONG), threads=2)


def test_later_files_reuse_the_first_ones_targets_only_if_they_are_the_same(tmp_path, monkeypatch):
    paths = write_samples(tmp_path, 9)
    expected = outcome(paths)
    monkeypatch.setattr(sharing_out, "MIN_REUSING_BYTES", 0)
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 500)
    monkeypatch.setattr(text_rows, "CHUNK_BYTES_PER_COLUMN", 0)
    parsed = set()
    parse = row_parser.parse_targets
    monkeypatch.setattr(row_parser, "parse_targets", lambda *given: parsed.add(given[-1].name) or parse(*given))
    assert outcome(paths) == expected
    assert parsed == {str(paths[0])}

    text = paths[5].read_text()
    paths[5].write_text(text.replace("\t509\t", "\t510\t"))
    assert "05.tsv, line 54: the targets differ" in outcome(paths)
    paths[5].write_text(text.replace("contig", "#chrom"))
    assert "off by one" in outcome(paths)


def test_the_earliest_fault_of_many_files_is_named(tmp_path, monkeypatch, client):
    monkeypatch.setattr(sharing_out, "MAX_SMALL_GROUPS", 2)
    paths = write_samples(tmp_path, 10)
    for index, old, new, cause in [
        (8, "\t9\t", "\tx\t", "08.tsv, line 4: end is 'x'"),
        (6, "\t9\t", "\t8\t", "06.tsv, line 2: the targets differ"),
        (6, "S6", "S1", "06.tsv, line 1: the sample name 'S1' is repeated"),
    ]:
        paths[index].write_text(paths[index].read_text().replace(old, new))
        assert cause in outcome(paths, threads=2)
    assert outcome(paths, client=client) == outcome(paths)


def test_workers_parse_join_and_save(tmp_path, monkeypatch, small_spans, client):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path, LONG, "plain.tsv")
    write_file(tmp_path, as_bgzf(HEADER + "".join(reversed(ROWS))), "blocked.tsv.gz")
    write_file(tmp_path, gzip.compress(LONG.encode()), "stream.tsv.gz")
    pd.read_csv("plain.tsv", sep="\t").to_parquet("binary.parquet")
    inputs = ["plain.tsv", "blocked.tsv.gz", "stream.tsv.gz", "binary.parquet", write_samples(tmp_path, 5)]
    expected = [outcome(paths) for paths in inputs]

    def on_a_worker(function):
        def checked(*arguments):
            assert threading.current_thread() is not threading.main_thread()
            return function(*arguments)

        return checked

    monkeypatch.setattr(row_parser.RowParser, "parse", on_a_worker(row_parser.RowParser.parse))
    monkeypatch.setattr(Digest, "of", on_a_worker(Digest.of))
    assert [outcome(paths, client=client) for paths in inputs] == expected
    read_cohort("plain.tsv", client=client).save("cohort.zarr", client=client)
    assert outcome("cohort.zarr")[:2] == expected[0][:2]


def test_the_driver_reads_what_workers_cannot_see(tmp_path, monkeypatch, small_spans, client):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write_file, args=(tmp_path, CLEAN, "pipe"), daemon=True).start()
    assert counts_of(read_cohort(tmp_path / "pipe", client=client)).tolist() == CLEAN_COUNTS
    assert "cannot be opened" in outcome(tmp_path / "absent.tsv", client=client)
    monkeypatch.setattr(NamedPath, "is_seen", lambda _: threading.current_thread() is threading.main_thread())
    assert counts_of(read_cohort(write_file(tmp_path, CLEAN), client=client)).tolist() == CLEAN_COUNTS


def test_another_file_under_the_same_path_is_not_seen(tmp_path):
    path = NamedPath.of(write_file(tmp_path, CLEAN))
    assert path.is_seen()
    os.utime(path, ns=(0, 0))
    assert not path.is_seen()


def test_annotations_are_gathered_across_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing_out, "MAX_SMALL_GROUPS", 1)
    given = [("", "", 0.1), (".", "", ""), ("", 0.4, 0.2), ("A", 0.5, 0.6), ("B", "", "")]
    for index, (name, gc, duplicated) in enumerate(given):
        text = f"contig,start,end,name,gc,duplicated,S{index}\n1,5,9,{name},{gc},{duplicated},7\n"
        write_file(tmp_path, text, f"{index}.csv")
    targets = read_cohort(tmp_path).targets
    assert targets.loc[0, ["name", "gc"]].tolist() == ["A", 0.4]
    assert targets.loc[0, "duplicated"] == pytest.approx(0.3)


def test_a_spool_gives_any_rows_of_short_and_long_pieces(tmp_path):
    rng = np.random.default_rng(1)
    counts = rng.integers(MISSING, 2**15, (40, 3000), np.int32)
    counts[17, 5] = 2**15
    pieces = [write_piece(tmp_path, part) for part in np.split(counts, [9, 9, 20, 21])]
    spool = Spool(path=tmp_path, n_samples=3000, pieces=tuple(pieces))
    order = np.roll(np.arange(40), 13)
    for rows in (np.arange(40), order, rng.permutation(40), np.array([30, 2, 2, 3, 17]), np.arange(0)):
        np.testing.assert_array_equal(spool.read(rows), counts[rows])
        np.testing.assert_array_equal(spool.reordered(order).read(rows), counts[order][rows])


def test_digests_add_up_to_that_of_the_whole():
    counts = np.random.default_rng(1).integers(MISSING, 10**9, (300, 200), np.int32)
    digest = sum(map(Digest.of, np.split(counts, [1, 130])), Digest())
    assert str(digest) == f"{zlib.crc32(counts):08x}{zlib.adler32(counts):08x}"


def test_the_compiled_parser_reads_long_rows_as_the_general_one_does(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    header = ["contig", "start", "end", *(f"S{sample}" for sample in range(60)), "name"]
    accepted = 0
    for odd_cell in ["", "NA", "123456789", "0" * 12, "7.0", '"8"', "é1", "1é", "1:", "/1", "1 2", "1\t2", "1\n2"] * 2:
        counts = rng.integers(0, 10 ** rng.integers(1, 9, (4, 60)))
        rows = [["1", str(row + 1), "99", *(f"{count:0{row}}" for count in counts[row]), "7"] for row in range(4)]
        rows[rng.integers(4)][rng.integers(3, 63)] = odd_cell
        delimiter = rng.choice(["\t", ";"])
        n_columns = rng.choice([63, 64])
        path = write_file(tmp_path, "".join(delimiter.join(row[:n_columns]) + "\n" for row in [header, *rows]))
        monkeypatch.setattr(row_parser, "COMPILED_FROM_CELLS", 0)
        found = outcome(path)
        monkeypatch.setattr(row_parser, "COMPILED_FROM_CELLS", np.inf)
        assert found == outcome(path)
        accepted += not isinstance(found, str)
    assert accepted == 12
