"""Simulated references, targets and BAM files."""

from array import array
from typing import NamedTuple

import numpy as np
import pandas as pd
import pysam

CONTIGS = {"chr1": 2_000_000, "chr2": 1_000_000}
READ_LENGTH = 50


class Read(NamedTuple):
    contig: str
    start: int  # 1-based
    flag: int = 0
    mapq: int = 60
    cigar: str = f"{READ_LENGTH}M"
    has_bases: bool = True
    has_group: bool = True


def write_bam(path, reads, sample="S1", contigs=CONTIGS, *, sort=True, more_header=""):
    """`sample` None leaves the header without a read group. No index is made."""
    text = "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in contigs.items())
    header = pysam.AlignmentHeader.from_text(text + (f"@RG\tID:g\tSM:{sample}\n" if sample else "") + more_header)
    order = list(contigs)
    with pysam.AlignmentFile(path, "wb", header=header, format_options=["level=1"]) as bam:
        templates = {}
        for read in sorted(reads, key=lambda read: (order.index(read.contig), read.start)) if sort else reads:
            if (record := templates.get(read[2:])) is None:
                record = templates[read[2:]] = _record(read, header, bool(sample))
            record.reference_id, record.reference_start = order.index(read.contig), read.start - 1
            bam.write(record)
    return path


def _record(read, header, has_groups):
    record = pysam.AlignedSegment(header)
    record.query_name, record.flag, record.mapping_quality, record.cigarstring = "r", read.flag, read.mapq, read.cigar
    if read.has_bases:
        record.query_sequence = "A" * record.infer_query_length()
    # A tag of each kind lies before the read group, and some hold its name.
    tags = [("XA", "RGZ"), ("XB", array("h", [18258, 90])), ("XI", 70_000), ("XS", 300), ("XC", 1), ("XF", 0.5)]
    record.set_tags(tags + [("RG", "g")] * (has_groups and read.has_group))
    return record


def write_cram(bam, reference, path, *options):
    pysam.view("-C", "-T", str(reference), *options, "-o", str(path), str(bam), catch_stdout=False)
    return path


def write_reference(path, contigs=CONTIGS, seed=0, gaps=()):
    """Random bases, some in lower case. Gaps are (contig, start, end), 1-based. Gives the sequences."""
    random, sequences = np.random.default_rng(seed), {}
    for name, length in contigs.items():
        bases = random.choice(np.frombuffer(b"ACGTacgt", np.uint8), length)
        for contig, start, end in gaps:
            if contig == name:
                bases[start - 1 : end] = ord("N")
        sequences[name] = bases.tobytes().decode()
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    return sequences


def write_bed(path, targets):
    """`targets` are (contig, start, end, optional name), 1-based."""
    lines = ("\t".join(map(str, (contig, start - 1, end, *name))) for contig, start, end, *name in targets)
    path.write_text("\n".join(lines) + "\n")
    return path


def exons(n, contig="chr1", spacing=10_000, per_gene=5):
    return [
        (contig, spacing * (row + 1), spacing * (row + 1) + 149, f"GENE{row // per_gene + 1}_{row % per_gene + 1}")
        for row in range(n)
    ]


def capture_reads(targets, depths, random):
    """Reads that begin around each target, as many as `depths` says on average."""
    return [
        Read(contig, position, flag)
        for (contig, start, end, *_), n in zip(targets, random.poisson(depths, len(targets)), strict=True)
        for position, flag in zip(
            random.integers(start - 100, end + 50, n).tolist(), random.choice([0, 16], n).tolist(), strict=True
        )
    ]


def amplicon_reads(targets, depth, flag=0):
    """So many pairs from the two ends of each target."""
    return [
        read
        for contig, start, end, *_ in targets
        for read in [Read(contig, start, flag), Read(contig, end - READ_LENGTH + 1, flag | 16)] * depth
    ]


def genome_reads(n, random, contigs=CONTIGS):
    return [
        Read(name, start)
        for name, length in contigs.items()
        for start in random.integers(1, length - READ_LENGTH, n * length // sum(contigs.values())).tolist()
    ]


def read_counts(path):
    return pd.read_csv(path, sep="\t", skiprows=1, dtype={"contig": str, "name": str})
