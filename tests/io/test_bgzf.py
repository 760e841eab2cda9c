"""Blocked gzip, and the index of a VCF."""

import gzip

import numpy as np
import pysam
import pytest

from covmodel.io import bgzf


def test_bytes_that_do_not_compress_fit_their_blocks(tmp_path):
    noise = np.random.default_rng(0).bytes(200_000)
    with open(tmp_path / "a.gz", "wb") as file:
        bgzf.write_blocks(file, noise)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == noise


@pytest.mark.parametrize(("end", "suffix"), [(2**29 - 1, ".tbi"), (2**29, ".csi"), (2**31 - 2, ".csi")])
def test_the_index_suits_the_positions_and_finds_a_record_by_its_end(tmp_path, end, suffix):
    path = tmp_path / "a.vcf.gz"
    short = "a\t5\tshort\tN\t<DEL>\t.\t.\tEND=9"
    long = f"a\t7\tlong\tN\t<DEL>\t.\t.\tEND={end}"
    with open(path, "wb") as file:
        bgzf.write_blocks(file, b"##fileformat=VCFv4.4\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
        bgzf.write_blocks(file, f"{short}\n{long}\n".encode())
        file.write(bgzf.END_OF_FILE)
    bgzf.index_vcf(path, end)
    assert bgzf.index_of(path).suffix == suffix
    with pysam.TabixFile(str(path), index=str(bgzf.index_of(path))) as indexed:
        assert list(indexed.fetch("a", 8, 9)) == [short, long]
        assert list(indexed.fetch("a", end - 1, end)) == [long]
