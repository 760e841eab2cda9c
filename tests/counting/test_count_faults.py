"""Bad files, reruns, references and workers."""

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


def reads(seed=0, depth=100):
    return capture_reads(TARGETS, depth, np.random.default_rng(seed))


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(tmp_path / "targets.bed", TARGETS)
    return lambda files, out="counts.tsv.gz", **options: count_reads(files, out, targets="targets.bed", **options)


def total(sample):
    return read_counts("counts.tsv.gz")[sample].sum()


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def rewrite(path, change):
    """Valid blocks around faulty content."""
    content = change(gzip.decompress(path.read_bytes()))
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(content)


FAULTS = {
    "truncated": (cut_in_half, "truncated or damaged"),
    "no end marker": (lambda path: path.write_bytes(path.read_bytes()[:-28]), "truncated or damaged"),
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


@pytest.mark.parametrize("change", ["nothing", "content", "recipe", "targets", "tally"])
def test_stale_counts_are_never_reused(count, tmp_path, change):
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
    assert (counted.n_reused, total("A")) == (change == "nothing", change in ("nothing", "tally"))


def test_a_file_that_changes_meanwhile_is_refused(count, tmp_path, monkeypatch):
    tally_reads = task.tally_reads
    monkeypatch.setattr(task, "tally_reads", lambda *given: (tally_reads(*given), write_bam("A.bam", []))[0])
    with pytest.raises(InputError, match="changed while"):
        count(write_bam(tmp_path / "A.bam", reads()))


def test_a_cohort_of_another_assay_is_refused_early(count, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MISMATCHES_TO_STOP", 2)
    files = [write_bam(tmp_path / f"{name}.bam", reads(), name) for name in "ABCD"]
    with pytest.raises(InputError, match="counted so far: 2"):
        count(files, assay="amplicon")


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
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(job, "write_matrix", fill)
    with pytest.raises(CovmodelError, match="No space left"):
        count(write_bam(tmp_path / "A.bam", reads()))
    assert [path.suffix for path in tmp_path.glob("counts*/*")] == [".tally"]
    assert not (tmp_path / "counts.tsv.gz").exists()


@pytest.fixture
def cram(tmp_path):
    write_reference(tmp_path / "genome.fa")
    return write_cram(write_bam(tmp_path / "A.bam", reads(), "A"), tmp_path / "genome.fa", tmp_path / "A.cram")


@pytest.mark.parametrize("spoil", [cut_in_half, flip_a_byte, lambda path: path.write_bytes(path.read_bytes()[:-38])])
def test_a_damaged_cram_is_refused(count, cram, spoil):
    spoil(cram)
    with pytest.raises(InputError, match=r"A\.cram: it is truncated or damaged"):
        count(cram)


def test_a_wrong_reference_is_refused(count, cram, tmp_path):
    wrong = {"checksums of chr1 differ": CONTIGS, "builds differ": {"1": 5000}, "lacks its contig chr1": {"chr9": 50}}
    for index, (message, contigs) in enumerate(wrong.items()):
        write_reference(tmp_path / f"{index}.fa", contigs, seed=1)
        with pytest.raises(InputError, match=rf"A\.cram: .*{message}"):
            count(cram, reference=f"{index}.fa")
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
