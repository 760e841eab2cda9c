"""Bad files, reruns, references and workers."""

import errno
import gzip
import os
import socket
import subprocess
import sys

import numpy as np
import pysam
import pytest

from covmodel import CovmodelError, InputError, read_cohort
from covmodel.blocks.cluster.connection import connect
from covmodel.counting import job, task
from covmodel.counting.job import count_reads
from covmodel.counting.sums import sum_reads
from tests.support.bams import (
    CONTIGS,
    Read,
    capture_reads,
    exons,
    read_counts,
    write_bam,
    write_bed,
    write_cram,
    write_reference,
)

TARGETS = exons(20)


def reads(seed=0):
    return capture_reads(TARGETS, 100, np.random.default_rng(seed))


@pytest.fixture
def count(tmp_path, monkeypatch):
    """Work in the test's folder, and return a function that counts files on `TARGETS`."""
    monkeypatch.chdir(tmp_path)
    write_bed(tmp_path / "targets.bed", TARGETS)

    def count_on_targets(files, out="counts.tsv.gz", **options):
        return count_reads(files, out, targets="targets.bed", **options)

    return count_on_targets


def total(sample):
    return read_counts("counts.tsv.gz")[sample].sum()


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def cut_off_end_marker(path):
    marker_bytes = 38 if path.suffix == ".cram" else 28
    path.write_bytes(path.read_bytes()[:-marker_bytes])


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def rewrite(path, change):
    """Change a BAM file's content, and compress it into valid blocks again."""
    content = change(gzip.decompress(path.read_bytes()))
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(content)


# For each fault, how to give it to a file, and what the message must say.
FAULTS = {
    "truncated": (cut_in_half, "truncated or damaged"),
    "no end marker": (cut_off_end_marker, "truncated or damaged"),
    "corrupt": (flip_a_byte, "truncated or damaged"),
    "half a read": (lambda path: rewrite(path, lambda data: data[:-20]), "ends within a read"),
    "bad record": (lambda path: rewrite(path, lambda data: data + b"\xff" * 99), "not valid BAM"),
    "empty": (lambda path: path.write_bytes(b""), "not a BAM or CRAM file"),
    "text": (lambda path: path.write_text("@HD\tVN:1.6\n"), "not a BAM or CRAM file"),
    "absent": (lambda path: path.unlink(), "No such file"),
    "unaligned": (lambda path: write_bam(path, [], "B", {}), "not aligned"),
    "unsorted": (lambda path: write_bam(path, reads(), "B", sort=False), "samtools sort"),
    "two samples": (lambda path: write_bam(path, [], "B", more_header="@RG\tID:h\tSM:X\n"), "name 2 samples"),
    "other build": (lambda path: write_bam(path, [], "B", {"1": 1_999_999}), "builds differ"),
    "no groups": (lambda path: write_bam(path, [Read("chr1", 5, has_group=False)], "B"), "lack a read group"),
    "named gc": (lambda path: write_bam(path, [], "GC"), "would pass for a column"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_named_and_a_rerun_goes_on(count, tmp_path, fault):
    files = [write_bam(tmp_path / f"{name}.bam", reads(seed), name) for seed, name in enumerate("ABC")]
    spoil, message = FAULTS[fault]
    spoil(files[1])
    with pytest.raises(InputError, match=rf"(?s)B\.bam: .*{message}.*counted so far: 2"):
        count(files, threads=2)
    assert not (tmp_path / "counts.tsv.gz").exists()
    write_bam(files[1], reads(1), "B")
    assert count(files).n_reused == 2
    assert [total(name) for name in "ABC"] == [len(reads(seed)) for seed in range(3)]
    assert not list(tmp_path.glob("*.counting"))


def test_every_file_is_named_if_none_can_be_counted(count):
    with pytest.raises(InputError, match=r"A\.bam: No such file.*\nB\.bam: No such file"):
        count(["A.bam", "B.bam"])
    with pytest.raises(InputError, match="No BAM or CRAM files were given"):
        count([])


@pytest.mark.parametrize(
    ("change", "n_reused", "n_counted"),
    [("nothing", 1, 1), ("content", 0, 0), ("recipe", 0, 0), ("targets", 0, 0), ("tally", 0, 1)],
)
def test_stale_counts_are_never_reused(count, tmp_path, change, n_reused, n_counted):
    def write(start):  # uncompressed, so that the size stays
        write_bam(tmp_path / "raw.bam", [Read("chr1", start)], "A")
        pysam.view("-u", "--no-PG", "-o", "A.bam", "raw.bam", catch_stdout=False)
        os.utime("A.bam", (1e9, 1e9))

    write(9900)
    with pytest.raises(InputError, match=r"B\.bam"):
        count(["A.bam", "B.bam"])
    if change == "content":
        write(5000)
    if change == "targets":
        write_bed(tmp_path / "targets.bed", exons(20, spacing=11_000))
    if change == "tally":
        cut_in_half(next(tmp_path.glob("*.counting/*")))
    counted = count(["A.bam"], min_mapq=61 if change == "recipe" else None)
    assert counted.n_reused == n_reused
    assert total("A") == n_counted


def test_a_file_that_changes_meanwhile_is_refused(count, tmp_path, monkeypatch):
    def sum_and_change(*arguments):
        sums = sum_reads(*arguments)
        write_bam("A.bam", [])
        return sums

    monkeypatch.setattr(task, "sum_reads", sum_and_change)
    with pytest.raises(InputError, match="changed while"):
        count(write_bam(tmp_path / "A.bam", reads()))


def test_sample_names(count, tmp_path):
    names = ["007", "=1+1", 'a "b" <c>/d', "NA", None]
    files = [write_bam(tmp_path / f"file{index}.bam", reads(), name) for index, name in enumerate(names)]
    assert "file4.bam: no read group" in count(files).notes[0]
    with read_cohort("counts.tsv.gz") as cohort:
        assert cohort.samples["sample"].tolist() == [*names[:-1], "file4"]
    assert total("file4") == len(reads())
    write_bam(files[1], [], "007")
    with pytest.raises(InputError, match=r"file1\.bam: .*'007' is repeated.*file0\.bam.*--name-by-file"):
        count(files, "other.tsv")
    assert count(files[:2], "other.tsv", name_by_file=True).samples == ["file0", "file1"]


def test_nothing_is_overwritten_unasked(count, tmp_path):
    bam = write_bam(tmp_path / "A.bam", reads())
    (tmp_path / "counts.tsv.gz").write_text("mine")
    with pytest.raises(CovmodelError, match="--overwrite"):
        count(bam)
    for out in (bam, "targets.bed"):
        with pytest.raises(CovmodelError, match="one of the inputs"):
            count(bam, out, overwrite=True)
    assert (tmp_path / "counts.tsv.gz").read_text() == "mine"


def test_a_full_disk_leaves_no_matrix(count, tmp_path, monkeypatch):
    def fill(stream, *_, **__):
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(job, "write_matrix", fill)
    with pytest.raises(CovmodelError, match="No space left"):
        count(write_bam(tmp_path / "A.bam", reads()))
    assert [path.suffix for path in tmp_path.glob("counts*/*")] == [".tally"]
    assert not (tmp_path / "counts.tsv.gz").exists()


@pytest.fixture
def cram(tmp_path):
    write_reference(tmp_path / "genome.fa")
    bam = write_bam(tmp_path / "A.bam", reads(), "A")
    return write_cram(bam, tmp_path / "genome.fa", tmp_path / "A.cram")


@pytest.mark.parametrize("spoil", [cut_in_half, flip_a_byte, cut_off_end_marker])
def test_a_damaged_cram_is_refused(count, cram, spoil):
    spoil(cram)
    with pytest.raises(InputError, match=r"A\.cram: it is truncated or damaged"):
        count(cram)


@pytest.mark.parametrize(
    ("contigs", "message"),
    [(CONTIGS, "checksums of chr1 differ"), ({"1": 5000}, "builds differ"), ({"chr9": 50}, "lacks its contig chr1")],
)
def test_another_genomes_reference_is_refused(count, cram, tmp_path, contigs, message):
    write_reference(tmp_path / "other.fa", contigs, seed=1)
    with pytest.raises(InputError, match=rf"A\.cram: .*{message}"):
        count(cram, reference="other.fa")


def test_a_reference_must_be_a_fasta_file(count, cram):
    for name in ("absent.fa", "targets.bed"):
        with pytest.raises(InputError, match=f"{name}: .*FASTA"):
            count(cram, reference=name)
    count(cram, reference="genome.fa")
    assert total("A") == len(reads())


def test_a_cram_needs_no_reference_and_asks_no_server(count, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        write_reference(tmp_path / "genome.fa")
        bam = write_bam(tmp_path / "A.bam", [*reads(), Read("chr2", 5)], "A")
        for name, several_contigs in (("one.cram", 0), ("several.cram", 1)):
            write_cram(bam, "genome.fa", name, f"--output-fmt-option=multi_seq_per_slice={several_contigs}")
            header = pysam.view("-H", "--no-PG", name).replace(f"UR:{tmp_path}", f"UR:{url}")
            assert url in header
            (tmp_path / "header.sam").write_text(header)
            pysam.reheader("-P", "--in-place", "header.sam", name)
        (tmp_path / "genome.fa").unlink()
        monkeypatch.setenv("REF_PATH", f"{url}/%s")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        files = [bam, "one.cram", "several.cram"]
        count(files, name_by_file=True)
        with connect(workers=1) as client:
            count(files, "workers.tsv.gz", name_by_file=True, client=client)
        assert total("one") == total("several") == len(reads())
        assert (tmp_path / "workers.tsv.gz").read_bytes() == (tmp_path / "counts.tsv.gz").read_bytes()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

        # The server would have noticed: a reader that decodes the bases does call it.
        server.settimeout(60)
        with subprocess.Popen([sys.executable, "-c", "import pysam; pysam.view('one.cram')"]) as reader:
            try:
                server.accept()[0].close()
            finally:
                reader.kill()
