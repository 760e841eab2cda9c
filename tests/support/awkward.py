"""One small result with what an output format can get wrong, and ways to read a VCF."""

import gzip
import shutil
import subprocess
from functools import cache
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from tests.support.cohorts import Truth, layout

needs_bcftools = pytest.mark.skipif(not shutil.which("bcftools"), reason="bcftools is not installed")
MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [MARKUP, "=1+1", "../up", "Case", "case", "007", 'say "hi"', "a,b;c:d", "é", "bell\a", "50%2F", "#1", "NUL"]
NAMES += ["x" * 300, "s15.sorted", *(f"s{i}" for i in range(15, 32))]
ODD_CONTIG = "un,(placed)1"
TRISOMIC, MOSAIC, XXY, EMPTY, GAPPY = 6, 8, 9, 30, 31
X, Y, ODD = 620, 740, 756  # first rows. The 20 before X are in its first PAR.
PLANTED = {
    (0, 0, 4, 1),  # from the first base of a contig
    (1, 60, 68, 1),
    (2, 60, 68, 0),
    (3, 60, 66, 1),  # the same site
    (4, 130, 136, 3),
    (5, 130, 136, 4),
    (TRISOMIC, 400, 600, 3),
    (TRISOMIC, 452, 458, 2),
    (7, 520, 526, 3),
    (MOSAIC, 200, 400, 1),
    (10, 300, 306, 1),
    (11, 604, 610, 1),  # a man's PAR
    (12, X + 30, X + 36, 1),
    (13, X + 30, X + 36, 0),
    (15, X + 60, X + 66, 2),
    (17, Y + 10, Y + 16, 0),
    (1, ODD + 2, ODD + 8, 1),
}


@cache
def awkward_result():
    par = layout({"X": 20}, first=200_000)
    targets = pd.concat([layout({"1": 200, "2": 200, "3": 200}), par, layout({"X": 120, "Y": 16, ODD_CONTIG: 10})])
    targets = targets.reset_index(drop=True)
    targets.loc[:9, ["start", "end"]] -= 2_999_999
    targets.loc[60:69, "name"] = "=A;B c%"
    karyotypes = ["XX", "XY"] * 16
    karyotypes[XXY] = "XXY"
    truth = Truth(targets, 32, depth=600, karyotypes=karyotypes)
    truth.copies[600:X] = [len(karyotype) for karyotype in karyotypes]
    for sample, first, stop, cn in sorted(PLANTED):
        truth.copies[first:stop, sample] = 1.6 if sample == MOSAIC else cn
    counts = truth.counts().astype(float)
    counts[:, EMPTY], counts[60:68, GAPPY], counts[129] = 0, np.nan, 0
    return truth.run(counts, names=NAMES, genome="GRCh38", block_targets=64)


def bcftools(*arguments):
    done = subprocess.run(["bcftools", *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def read_vcf(path):
    """The header's lines, the samples, and the records."""
    lines = gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]
    header = [line for line in lines if line.startswith("#")]
    records = []
    for line in lines[len(header) :]:
        contig, pos, name, _, alt, quality, _, info, keys, *columns = line.split("\t")
        info = dict(field.partition("=")[::2] for field in info.split(";"))
        fields = [dict(zip(keys.split(":"), column.split(":"), strict=False)) for column in columns]
        place = {"contig": unquote(contig), "pos": int(pos), "id": name, "alt": alt, "quality": float(quality)}
        records.append(SimpleNamespace(**place, info=info, columns=columns, fields=fields))
    return header, [unquote(name) for name in header[-1].split("\t")[9:]], records


def carried(samples, records):
    """The calls that some records hold, in the terms of calls.tsv."""
    return sorted(
        (name, record.contig, record.pos, int(record.info["END"]), record.alt, int(own["CN"]), float(own["QS"]))
        for record in records
        for name, own in zip(samples, record.fields, strict=True)
        if "1" in own["GT"]
    )


def listed(calls):
    passing = calls[calls["filter"] == "PASS"].itertuples()
    return sorted((c.sample, c.contig, max(c.start - 1, 1), c.end, f"<{c.type}>", c.cn, c.quality) for c in passing)
