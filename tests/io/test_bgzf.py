"""Blocked gzip, and the index of a VCF."""

import gzip

import numpy as np
import pysam
import pytest

from covmodel.io import bgzf
from covmodel.io.tabix import index_of, write_index


def test_bytes_that_do_not_compress_fit_their_blocks(tmp_path):
    noise = np.random.default_rng(0).bytes(200_000)
    with open(tmp_path / "a.gz", "wb") as file:
        bgzf.write_blocks(file, noise)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == noise


def write_vcf(path, contig_j, pos_j, end_j):
    """Write and index some records on the contigs a and b, and return their lines. Some cross the blocks' borders."""
    lines = []
    for j, (contig, pos, end) in enumerate(zip(contig_j, pos_j, end_j, strict=True)):
        padding = "x" * (j * 7919 % 3000)
        lines.append(f"{'ab'[contig]}\t{pos}\tid{j}{padding}\tN\t<DEL>\t.\t.\tEND={end}")
    start_j = np.cumsum([0, *(len(line) + 1 for line in lines)])[:-1]
    with open(path, "wb") as file:
        bgzf.write_blocks(file, b"##fileformat=VCFv4.4\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
        address_j = bgzf.write_lines(file, "".join(f"{line}\n" for line in lines).encode(), start_j)
        address_j = np.append(address_j, bgzf.next_address(file))
        file.write(bgzf.END_OF_FILE)
    contigs = list("ab"[: len(set(contig_j))])
    write_index(path, contigs, *(np.array(values, np.int64) for values in (contig_j, pos_j, end_j)), address_j)
    return np.array(lines, object)


@pytest.mark.parametrize(("end", "suffix"), [(2**29 - 1, ".tbi"), (2**29, ".csi"), (2**31 - 2, ".csi")])
def test_the_index_suits_the_positions_and_finds_a_record_by_its_end(tmp_path, end, suffix):
    path = tmp_path / "a.vcf.gz"
    short, long = write_vcf(path, [0, 0], [5, 7], [9, end])
    assert index_of(path).suffix == suffix
    with pysam.TabixFile(str(path), index=str(index_of(path))) as indexed:
        assert list(indexed.fetch("a", 8, 9)) == [short, long]
        assert list(indexed.fetch("a", end - 1, end)) == [long]


@pytest.mark.parametrize("bits", [18, 28, 30])
def test_htslib_finds_exactly_the_records_that_touch_a_region(tmp_path, bits):
    rng = np.random.default_rng(bits)
    contig_j = np.repeat([0, 1], 150)
    # Many ends lie on, or next to, the border of a window.
    pos_j = rng.integers(1, 2 ** (bits - 13), 300) * 2**13 + rng.integers(-1, 3, 300)
    pos_j = np.sort(pos_j.reshape(2, -1)).ravel()
    end_j = pos_j + 2 ** rng.integers(0, bits, 300) - rng.integers(0, 2, 300)
    path = tmp_path / "a.vcf.gz"
    lines = write_vcf(path, contig_j, pos_j, end_j)
    with pysam.TabixFile(str(path), index=str(index_of(path))) as indexed:
        assert list(indexed.fetch("b")) == list(lines[150:])
        for j in range(0, 300, 3):
            for start in (pos_j[j] - 1, pos_j[j], end_j[j], end_j[j] + 1):
                end = start + rng.choice([0, 20_000])
                touches_j = (contig_j == contig_j[j]) & (pos_j <= end) & (end_j >= start)
                assert list(indexed.fetch("ab"[contig_j[j]], start - 1, end)) == list(lines[touches_j])


def test_a_file_without_records_has_an_index(tmp_path):
    write_vcf(tmp_path / "a.vcf.gz", [], [], [])
    with pysam.TabixFile(str(tmp_path / "a.vcf.gz")) as indexed:
        assert indexed.contigs == []
