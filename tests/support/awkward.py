"""One small result with what an output format can get wrong, and ways to read a VCF."""

import gzip
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from covmodel.blocks.pool import Pool
from covmodel.vcf.cohort import genotype_records, write_vcf
from tests.support.cohorts import Truth, layout

needs_bcftools = pytest.mark.skipif(not shutil.which("bcftools"), reason="bcftools is not installed")

# Sample names that mean something to HTML, a spreadsheet, a file system or a VCF, and then plain ones.
MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [MARKUP, "=1+1", "../up", "Case", "case", "007", 'say "hi"', "a,b;c:d", "é", "bell\a", "50%2F", "#1", "NUL"]
NAMES += ["x" * 300, "s15.sorted"]
NAMES += [f"s{index}" for index in range(15, 32)]
ODD_CONTIG = "un,(placed)1"

# Samples that are unusual.
TRISOMIC = 6
MOSAIC = 8
XXY = 9
EMPTY = 30
GAPPY = 31  # has no-calls

# The first row of X's first PAR, of the rest of X, of Y and of the odd contig.
PAR = 600
X = 620
Y = 740
ODD = 756

# Each event's sample, first row, row after its last, and copy number.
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
    (11, PAR + 4, PAR + 10, 1),  # in a man
    (12, X + 30, X + 36, 1),
    (13, X + 30, X + 36, 0),
    (15, X + 60, X + 66, 2),
    (17, Y + 10, Y + 16, 0),
    (1, ODD + 2, ODD + 8, 1),
}
MOSAIC_COPIES = 1.6
VCF_FIXED_COLUMNS = 9


@dataclass
class Record:
    """One line of a VCF."""

    contig: str
    pos: int
    id: str
    alt: str
    quality: float
    info: dict  # a flag's value is empty
    columns: list  # each sample's text
    fields: list  # each sample's values, by their keys in FORMAT


@cache
def awkward_result():
    """Return the result of a run on the awkward cohort. Tests share it, and must not change it."""
    karyotypes = ["XX", "XY"] * (len(NAMES) // 2)
    karyotypes[XXY] = "XXY"
    truth = Truth(_awkward_targets(), len(NAMES), depth=600, karyotypes=karyotypes)
    truth.copies[PAR:X] = [len(karyotype) for karyotype in karyotypes]
    for sample, first, stop, cn in sorted(PLANTED):
        truth.copies[first:stop, sample] = MOSAIC_COPIES if sample == MOSAIC else cn
    counts = truth.counts().astype(float)
    counts[:, EMPTY] = 0
    counts[60:68, GAPPY] = np.nan
    counts[129] = 0  # a masked target, just before an event
    return truth.run(counts, names=NAMES, genome="GRCh38", block_targets=64)


def _awkward_targets():
    autosomes = layout({"1": 200, "2": 200, "3": 200})
    par = layout({"X": 20}, first=200_000)
    others = layout({"X": 120, "Y": 16, ODD_CONTIG: 10})
    targets = pd.concat([autosomes, par, others], ignore_index=True)
    targets.loc[:9, ["start", "end"]] -= 2_999_999  # the first gene starts at the contig's first base
    targets.loc[60:69, "name"] = "=A;B c%"
    return targets


def rewrite(result, path, genome="GRCh38", aligned_lengths=None, **changes):
    """Write a result's VCF again, with other calls or sites. Return each site's number of callable samples."""
    tables = {"calls": result.events, "sites": result.site_events, "samples": result.samples, "targets": result.targets}
    tables |= changes
    pool = Pool(None, 1)
    genotyped = genotype_records(pool, result.evidence, path.parent, **tables)
    findings = replace(result, calls=tables["calls"], targets=tables["targets"], vcf_file=path)
    write_vcf(pool, genotyped, findings, genome=genome, aligned_lengths=aligned_lengths or {})
    return genotyped.callable_per_site


def bcftools(*arguments):
    """Run bcftools, require that it succeeds without a warning, and return its output."""
    done = subprocess.run(["bcftools", *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert done.stderr == ""
    assert done.returncode == 0
    return done.stdout


def read_vcf(path):
    """Return a VCF's header lines, its samples and its records."""
    lines = gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]
    header = [line for line in lines if line.startswith("#")]
    samples = [unquote(name) for name in header[-1].split("\t")[VCF_FIXED_COLUMNS:]]
    records = [_parse_record(line) for line in lines[len(header) :]]
    return header, samples, records


def _parse_record(line):
    contig, pos, name, _, alt, quality, _, info_text, keys, *columns = line.split("\t")
    info = {}
    for entry in info_text.split(";"):
        key, _, value = entry.partition("=")
        info[key] = value
    fields = [dict(zip(keys.split(":"), column.split(":"), strict=False)) for column in columns]
    return Record(
        contig=unquote(contig),
        pos=int(pos),
        id=name,
        alt=alt,
        quality=float(quality),
        info=info,
        columns=columns,
        fields=fields,
    )


def carried(samples, records):
    """Return the calls that some records hold, in the form that `listed` gives."""
    calls = []
    for record in records:
        for sample, own in zip(samples, record.fields, strict=True):
            if "1" in own["GT"]:
                end = int(record.info["END"])
                calls.append((sample, record.contig, record.pos, end, record.alt, int(own["CN"]), float(own["QS"])))
    return sorted(calls)


def listed(calls):
    """Return the sample, contig, POS, end, ALT, copy number and quality of each PASS call in a table."""
    passing = []
    for call in calls[calls["filter"] == "PASS"].itertuples():
        pos = max(call.start - 1, 1)  # a VCF gives the base before the event, if there is one
        passing.append((call.sample, call.contig, pos, call.end, f"<{call.type}>", call.cn, call.quality))
    return sorted(passing)
