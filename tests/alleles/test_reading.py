"""The sites that are taken from a VCF, however it was written."""

import gzip

import numpy as np
import pysam
import pytest
from pysam import bcftools

from covmodel.alleles import sites
from covmodel.blocks.pool import Pool
from covmodel.errors import InputError
from covmodel.inputs.variants import htslib
from covmodel.inputs.variants.reading import VariantFiles, read_spools
from tests.support.variants import COLUMNS, FORMATS

RECORDS = """\
1 100 . A G 50 PASS . GT:AD 0/1:10,12 0/0:30,0
1 200 . a t . . DP=3 GT:AD 1|1:0,70000 ./.:.
1 300 . A C,G 50 PASS . GT:AD 0/2:9,1,8 1/2:0,7,7
1 400 . A AT 50 PASS . GT:AD 0/1:9,9 0/1:9,9
1 500 . A G 50 RefCall . GT:AD 0/1:9,9 0/1:9,9
1 600 . A G 2 PASS . GT:AD 0/1:9,9 0/1:9,9
1 700 . A <NON_REF> . . END=900 GT 0/0 0/0
1 950 . A *,T 50 PASS . GT:AD 0/2:5,0,6 0/0:3,0,0
chrUn_1 5 . A G 50 PASS . GT:AD 0/1:9,9 0/1:9,9
23 100 . C A 50 PASS . GT 1 0/1
""".replace(" ", "\t")
TEXT = f"{FORMATS}{COLUMNS}A\tB,2\n{RECORDS}"
# The contig, the position, the genotype, and the reads of both alleles. Only the second sample is in a family.
EXPECTED = [
    [(1, 100, 1, 10, 12), (1, 200, 2, 0, 65535), (1, 300, 1, 9, 8), (1, 950, 1, 5, 6), (101, 100, 2, 0, 0)],
    [(1, 200, -1, 0, 0), (1, 300, -1, 0, 7), (1, 300, -1, 0, 7), (1, 950, -1, 3, 0), (101, 100, 1, 0, 0)],
]


def read(paths, folder, names=("A", "B,2"), threads=1):
    pool = Pool(None, threads)
    in_family_s = np.arange(len(names)) == 1
    found = []
    for spools in VariantFiles.open(paths, names, pool).spool(names, in_family_s, ["1", "X"], folder, pool):
        site_i = read_spools(spools)
        place_i = sites.places(site_i)
        columns = [sites.contigs_of(place_i), sites.positions_of(place_i)]
        columns += [site_i[name] for name in ("genotype", "ref_reads", "alt_reads")]
        found.append(list(zip(*(column.tolist() for column in columns), strict=True)))
    return found


def bgzf(path, text):
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(text.encode())
    return path


def test_every_way_of_saving_gives_the_same_sites(tmp_path):
    (tmp_path / "plain.vcf").write_text(TEXT)
    (tmp_path / "crlf.VCF").write_bytes(TEXT.replace("\n", "\r\n").encode())
    (tmp_path / "gzip.vcf.gz").write_bytes(gzip.compress(TEXT.encode()))
    (tmp_path / "unsorted.vcf").write_text(TEXT.replace(RECORDS, "".join(RECORDS.splitlines(keepends=True)[::-1])))
    (tmp_path / "empty_rows.vcf").write_text(TEXT.replace(RECORDS, RECORDS.replace("\n", "\n\n")))
    bgzf(tmp_path / "bgzf.vcf.gz", TEXT)
    declared = (
        '##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n##INFO=<ID=END,Number=1,Type=Integer,Description="">\n'
    )
    declared += "##contig=<ID=1>\n##contig=<ID=23>\n##contig=<ID=chrUn_1>\n"
    (tmp_path / "declared.vcf").write_text(TEXT.replace("#CHROM", f"{declared}#CHROM"))
    bcftools.view("-Ob", "-o", str(tmp_path / "binary.bcf"), str(tmp_path / "declared.vcf"), catch_stdout=False)
    (tmp_path / "spools").mkdir()
    for path in [*tmp_path.glob("*.*"), tmp_path]:  # the folder has each site many times
        assert read(path, tmp_path / "spools") == EXPECTED, path


def test_batches_and_threads_change_nothing(tmp_path, monkeypatch):
    names = [f"s{number}" for number in range(70)]
    rng = np.random.default_rng(0)
    cells = rng.choice(["0/0:20,0", "0/1:9,8", "1/1:0,31"], (50, len(names)))
    lines = [f"1\t{row + 1}\t.\tA\tG\t50\t.\t.\tGT:AD\t" + "\t".join(own) + "\n" for row, own in enumerate(cells)]
    (tmp_path / "a.vcf").write_text(FORMATS + COLUMNS + "\t".join(names) + "\n" + "".join(lines))
    monkeypatch.setattr(htslib, "BATCH_ENTRIES", 1)
    found = read(tmp_path / "a.vcf", tmp_path, names[::-1], threads=2)[::-1]
    assert [[site[1] - 1 for site in own] for own in found] == [
        np.flatnonzero(own != "0/0:20,0").tolist() for own in cells.T
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no VCF"),
        (b"contig\tstart\tend\tA\n1\t1\t2\t3\n", "no VCF"),
        (TEXT.replace("B,2", "A").encode(), "repeats a sample"),
        (TEXT.replace("\t./.:.", "").encode(), "record 2 is malformed"),
        (TEXT.replace("\tGT:AD\t1|1:0,70000\t./.:.", "").encode(), "record 2 is malformed"),
        (gzip.compress(TEXT.encode() + RECORDS.encode() * 3000)[:-200], "damaged"),
    ],
    ids=["empty", "counts", "repeat", "short", "no_samples", "cut"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.vcf").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "bad.vcf", tmp_path)


def test_a_file_that_was_cut_between_blocks_is_refused(tmp_path):
    path = bgzf(tmp_path / "a.vcf.gz", TEXT)
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(InputError, match="truncated"):
        read(path, tmp_path)


def test_an_address_is_never_opened(tmp_path):
    with pytest.raises(InputError, match="cannot be opened"):
        read("http://127.0.0.1:9/a.vcf", tmp_path)
