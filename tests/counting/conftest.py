import pytest

from covmodel.counting.job import count_reads
from tests.support.bams import CONTIGS, read_counts, write_bam, write_bed


@pytest.fixture(autouse=True)
def local_references(tmp_path, monkeypatch):
    """Keep htslib from asking a public server for a reference, while the tests write their CRAM files."""
    monkeypatch.setenv("REF_PATH", str(tmp_path))


class Lab:
    """Counts reads in a test's folder. `last` is what `count_reads` last returned."""

    def __init__(self, folder):
        self.folder = folder
        self.last = None

    def count_files(self, files, targets=None, **options):
        """Return the matrix of some files."""
        bed = write_bed(self.folder / "targets.bed", targets) if targets else None
        self.last = count_reads(files, self.folder / "counts.tsv.gz", targets=bed, overwrite=True, **options)
        return read_counts(self.last.path)

    def count(self, reads, targets=None, contigs=CONTIGS, **options):
        """Return the matrix of one sample, S1, whose reads are written to a.bam."""
        bam = write_bam(self.folder / "a.bam", reads, "S1", contigs)
        return self.count_files(bam, targets, **options)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
