"""A file that is read by its index, or by several workers, gives just what a plain read of it gives."""

import gzip
import shutil
from dataclasses import astuple

import numpy as np
import pysam
import pytest

from covmodel import InputError
from covmodel.blocks.cluster.connection import connect
from covmodel.core.log import RunLog
from covmodel.counting import assay
from covmodel.counting.index import Landmarks
from covmodel.counting.job import count_reads
from tests.support.bams import (
    DUPLICATE,
    REVERSE,
    SECONDARY,
    UNMAPPED,
    Read,
    amplicon_reads,
    capture_reads,
    exons,
    genome_reads,
    write_bam,
    write_bed,
)

CONTIGS = {"chr2": 1_700_000, "chrY": 900_000, "chr1": 1_700_000}  # chrY has no reads
KIT = exons(40, "chr2", spacing=40_000) + exons(40, "chr1", spacing=40_000)
FEW = [KIT[0], KIT[20], ("chr2", KIT[20][2] + 100, KIT[20][2] + 200), KIT[39], ("chrY", 5000, 5100), KIT[60]]
INDEXES = ["bam.bai", "bam.csi", "cram.crai"]
JUMPED = "that its index led to"
READ_AGAIN = "read again whole"


@pytest.fixture(autouse=True)
def small_spans(monkeypatch):
    """Make these small files look large."""
    monkeypatch.setattr("covmodel.counting.route.SPAN_BYTES", 3000)
    monkeypatch.setattr("covmodel.counting.job.SPAN_BYTES", 3000)
    monkeypatch.setattr("covmodel.counting.route.MIN_JUMP_BYTES", 500)
    monkeypatch.setattr("covmodel.counting.index.LEAD_BYTES", 1000)


def mixed_reads(seed, kit=KIT):
    """Return reads of many kinds, some of which are longer than a block, and span many windows of an index."""
    rng = np.random.default_rng(seed)
    kinds = [{}] * 12 + [{"flag": DUPLICATE}, {"mapq": 5}, {"flag": UNMAPPED}, {"cigar": "10M50000D10M"}]
    reads = capture_reads(kit, 150, rng) + genome_reads(1500, rng, {"chr1": 1_600_000, "chr2": 1_600_000})
    reads = [read._replace(**kinds[kind]) for read, kind in zip(reads, rng.integers(16, size=len(reads)), strict=True)]
    reads += [Read("chr2", start, cigar="30000M") for start in (790_000, 839_900, 840_000)]
    return [*reads, Read("chr1", 840_000, flag=SECONDARY, has_bases=False)]


def write(path, reads, index=None):
    """Write a BAM whose small blocks cut through its records, or a CRAM of small containers, and perhaps an index."""
    plain = write_bam(path.with_name("plain"), reads, "S1", CONTIGS)
    if path.suffix == ".cram":
        options = ["--output-fmt-option=no_ref=1", "--output-fmt-option=seqs_per_slice=100"]
        pysam.view("-C", *options, "-o", str(path), str(plain), catch_stdout=False)
    else:
        content = gzip.decompress(plain.read_bytes())
        with pysam.BGZFile(str(path), "wb") as file:
            for start in range(0, len(content), 3001):
                file.write(content[start : start + 3001])
                file.flush()
    if index:
        pysam.index(*(["-c"] if index.endswith("csi") else []), str(path))
    return path


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Return a folder with a.bam and a.cram, their indexes, and those of another sample, b."""
    folder = tmp_path_factory.mktemp("samples")
    for seed, name in enumerate("ab"):
        reads = mixed_reads(seed)
        write(folder / f"{name}.cram", reads, "crai")
        pysam.index("-c", str(write(folder / f"{name}.bam", reads, "bai")))
    return folder


def count(file, targets=FEW, **options):
    """Return the matrix and the notes of one file, and the log."""
    bed = write_bed(file.with_name("targets.bed"), targets)
    with RunLog().recording() as log:
        counted = count_reads(file, file.with_name("counts.tsv"), targets=bed, overwrite=True, **options)
    return (counted.path.read_text(), counted.notes), log.text


def copy_file(samples, index, folder):
    """Copy the sample a, in the format that has such an index, but without the index."""
    name = f"a.{index.partition('.')[0]}"
    shutil.copy(samples / name, folder)
    return folder / name


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize(
    "options",
    [{}, {"padding": 0, "threads": 3}, {"padding": 9000, "trust_assay": True}, {"assay": "genome", "bin_size": 60}],
)
def test_an_index_changes_nothing_but_what_is_read(samples, tmp_path, index, options):
    file = copy_file(samples, index, tmp_path)
    expected, log = count(file, **options)
    assert JUMPED not in log
    shutil.copy(samples / f"a.{index}", tmp_path)
    found, log = count(file, **options)
    assert found == expected
    assert JUMPED in log or index == "bam.csi"  # whose bins are too wide for so small a file


def test_a_csi_index_is_followed(samples, tmp_path):
    file = tmp_path / "a.bam"
    pysam.view("-u", "-o", str(file), str(samples / "a.bam"), catch_stdout=False)  # large enough for narrow bins
    expected, _ = count(file, [KIT[60]])
    pysam.index("-c", str(file), str(tmp_path / "a.csi"))
    found, log = count(file, [KIT[60]])
    assert found == expected
    assert JUMPED in log


@pytest.mark.parametrize("index", INDEXES)
def test_a_bad_index_gives_the_same_counts(samples, tmp_path, index):
    file = copy_file(samples, index, tmp_path)
    expected, _ = count(file)
    stored = (samples / f"a.{index}").read_bytes()
    own = stored if index == "bam.bai" else gzip.decompress(stored)
    rng = np.random.default_rng(0)
    spoilt = [b"", own[: len(own) // 2]]
    for _ in range(4):
        data = np.frombuffer(own, np.uint8).copy()
        data[rng.integers(len(data), size=len(data) // 300)] ^= 1
        spoilt.append(data.tobytes())
    if index != "bam.bai":
        spoilt = [*map(gzip.compress, spoilt), stored[:50]]
    for data in [*spoilt, (samples / f"b.{index}").read_bytes()]:
        (tmp_path / f"a.{index}").write_bytes(data)
        assert count(file)[0] == expected


@pytest.mark.parametrize("kind", ["bam", "cram"])
def test_an_index_that_leads_past_the_reads_is_found_out(samples, tmp_path, monkeypatch, kind):
    expected, _ = count(copy_file(samples, kind, tmp_path))
    before = Landmarks.before
    monkeypatch.setattr(Landmarks, "before", lambda self, place_n: before(self, place_n.clip(0, 2**40) + 150_000))
    found, log = count(samples / f"a.{kind}")
    assert found == expected
    assert READ_AGAIN in log


@pytest.mark.parametrize("index", ["bam.bai", "cram.crai"])
def test_reads_that_were_added_after_the_index_are_seen(samples, tmp_path, index):
    file = copy_file(samples, index, tmp_path)
    shutil.copy(samples / f"a.{index}", tmp_path)
    more = write(tmp_path / f"more{file.suffix}", [Read("chr2", KIT[20][1])])
    with pysam.AlignmentFile(str(more)) as opened:
        first_records = opened.tell()
    if file.suffix == ".bam":
        with pysam.BGZFile(str(more), "rb") as content:
            content.seek(first_records)
            records = content.read()
        with pysam.BGZFile(str(file), "ab") as content:
            content.write(records)
    else:
        file.write_bytes(file.read_bytes() + more.read_bytes()[first_records:])
    with pytest.raises(InputError, match="not sorted"):
        count(file)


@pytest.mark.parametrize("index", ["bam.bai", "cram.crai"])
def test_a_truncated_file_is_refused_despite_its_index(samples, tmp_path, index):
    file = copy_file(samples, index, tmp_path)
    shutil.copy(samples / f"a.{index}", tmp_path)
    data = file.read_bytes()
    for spoilt in (data[:-3000], data[:-3000] + data[-38:]):
        file.write_bytes(spoilt)
        with pytest.raises(InputError, match="truncated or damaged"):
            count(file)


@pytest.mark.parametrize("index", ["bam.bai", "cram.crai"])
@pytest.mark.parametrize(("true_assay", "words"), [("genome", "not enriched"), ("amplicon", "--assay amplicon")])
def test_an_index_hides_no_other_assay(tmp_path, index, true_assay, words):
    reads = amplicon_reads(KIT, 50)
    if true_assay == "genome":
        reads = genome_reads(10_000, np.random.default_rng(0), CONTIGS)
    file = write(tmp_path / f"a.{index.partition('.')[0]}", reads, index)
    assert JUMPED in count(file, trust_assay=True)[1]

    # A run that trusts the assay, and fails for another file, leaves a tally that this one must not take.
    with pytest.raises(InputError, match="absent"):
        bed = tmp_path / "targets.bed"
        count_reads([file, "absent.bam"], tmp_path / "counts.tsv", targets=bed, overwrite=True, trust_assay=True)
    with pytest.raises(InputError, match=words):
        count(file)


def test_a_read_that_begins_far_before_its_amplicon_counts(samples):
    (matrix, _), log = count(samples / "a.bam", [("chr2", 815_001, 815_002)], assay="amplicon", trust_assay=True)
    reads = [read for read in mixed_reads(0) if read.contig == "chr2" and read.mapq >= 30 and read.flag != UNMAPPED]
    lengths = {"50M": 50, "30000M": 30_000, "10M50000D10M": 50_020}
    expected = sum(read.start <= 815_002 and read.start + lengths[read.cigar] > 815_001 for read in reads)
    assert int(matrix.split()[-1]) == expected > 1
    assert JUMPED not in log


def test_workers_share_a_file(samples, tmp_path, monkeypatch):
    files = [copy_file(samples, "bam", tmp_path), copy_file(samples, "cram", tmp_path), samples / "a.cram"]
    with monkeypatch.context() as patch:
        patch.setattr("covmodel.counting.route.SPAN_BYTES", 2**30)
        expected, _ = count(files[0], KIT)
    with connect(workers=1, threads=2) as client:
        for file in files:
            for options in ({}, {"threads": 3}, {"client": client}):
                found, log = count(file, KIT, **options)
                assert found == expected
                assert READ_AGAIN not in log


def test_a_misplaced_cut_is_found_out(samples, tmp_path, monkeypatch):
    file = copy_file(samples, "bam", tmp_path)
    expected, _ = count(file, KIT)
    monkeypatch.setattr("covmodel.counting.decode.find_record", lambda *_: 7)
    found, log = count(file, KIT, threads=2)
    assert found == expected
    assert READ_AGAIN in log


def test_spans_that_are_out_of_order_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("covmodel.counting.route.SPAN_BYTES", 1)  # each container is a span, and is sorted
    reads = [Read("chr1", 5)] * 200 + [Read("chr2", 5)] * 200
    bam = write_bam(tmp_path / "a.bam", reads, "S1", CONTIGS, sort=False)
    pysam.view("-C", "--output-fmt-option=no_ref=1", "-o", str(tmp_path / "a.cram"), str(bam), catch_stdout=False)
    with pytest.raises(InputError, match="not sorted"):
        count(tmp_path / "a.cram", threads=2)


@pytest.mark.parametrize("version", ["2.1", "3.0", "3.1"])
@pytest.mark.parametrize("layout", ["slices_per_container=3", "multi_seq_per_slice=1"])
def test_each_kind_of_cram_counts_as_its_bam(tmp_path, version, layout):
    reads = capture_reads(FEW, 100, np.random.default_rng(0))
    reads += [Read("chr2", KIT[20][1], flag=REVERSE, cigar="5S20M3D20M2I")]
    if version != "2.1":  # which cannot tell that a read has no bases
        reads += [Read("chr2", KIT[20][1], has_bases=False)]
    bam = write_bam(tmp_path / "a.bam", reads, "S1", CONTIGS)
    options = [f"--output-fmt-option={one}" for one in ("no_ref=1", "seqs_per_slice=70", f"version={version}", layout)]
    pysam.view("-C", *options, "-o", str(tmp_path / "a.cram"), str(bam), catch_stdout=False)
    assert count(tmp_path / "a.cram")[0] == count(bam)[0]


def test_stacks_match_a_plain_count():
    rng = np.random.default_rng(0)
    starts = np.sort(np.r_[rng.integers(1, 100_000, 15_000), rng.integers(1, 100_000, 200).repeat(9)])
    five_prime_n = starts + 149 * (starts % 2)
    n_deep = 0
    n_stacked = 0
    for tile in np.unique(five_prime_n // assay.TILE_BASES):
        _, height_i = np.unique(five_prime_n[five_prime_n // assay.TILE_BASES == tile], return_counts=True)
        n_reads = height_i.sum()
        if n_reads >= assay.DEEP_TILE_READS:
            n_deep += n_reads
            n_stacked += n_reads * (height_i.max() >= max(assay.STACK_READS, assay.STACK_SHARE * n_reads))
    assert 0 < n_stacked < n_deep < len(starts)
    assert astuple(assay.count_stacks(five_prime_n)) == (len(starts), n_deep, n_stacked)
