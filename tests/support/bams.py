"""Simulated references, targets and BAM files. All coordinates are 1-based and inclusive."""

from array import array
from typing import NamedTuple

import numpy as np
import pandas as pd
import pysam

CONTIGS = {"chr1": 2_000_000, "chr2": 1_000_000}
READ_LENGTH = 50
EXON_BASES = 150

# Bits of a read's flag
PAIRED = 0x1
UNMAPPED = 0x4
MATE_UNMAPPED = 0x8
REVERSE = 0x10
FIRST_MATE = 0x40
SECONDARY = 0x100
FAILED_QC = 0x200
DUPLICATE = 0x400
SUPPLEMENTARY = 0x800

# A tag of each type lies before the read group. The first two hold the bytes "RGZ", to mislead a careless parser.
OTHER_TAGS = [("XA", "RGZ"), ("XB", array("h", [18258, 90])), ("XI", 70_000), ("XS", 300), ("XC", 1), ("XF", 0.5)]


class Read(NamedTuple):
    """A read, which counts unless a default is changed."""

    contig: str
    start: int
    flag: int = 0
    mapq: int = 60
    cigar: str = f"{READ_LENGTH}M"
    has_bases: bool = True
    has_group: bool = True


def write_bam(path, reads, sample="S1", contigs=CONTIGS, *, sort=True, more_header=""):
    """Write a BAM file without an index, and return its path. If `sample` is None, it has no read group."""
    lines = [f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in contigs.items()]
    if sample:
        lines.append(f"@RG\tID:g\tSM:{sample}\n")
    header = pysam.AlignmentHeader.from_text("".join(lines) + more_header)
    number_by_contig = {name: number for number, name in enumerate(contigs)}
    if sort:
        reads = sorted(reads, key=lambda read: (number_by_contig[read.contig], read.start))

    records = {}  # making one is slow, so reads that differ only in their place share it
    with pysam.AlignmentFile(path, "wb", header=header, format_options=["level=1"]) as bam:
        for read in reads:
            kind = (read.flag, read.mapq, read.cigar, read.has_bases, read.has_group)
            if kind not in records:
                records[kind] = _record(read, header, has_groups=bool(sample))
            record = records[kind]
            record.reference_id = number_by_contig[read.contig]
            record.reference_start = read.start - 1
            bam.write(record)
    return path


def _record(read, header, has_groups):
    record = pysam.AlignedSegment(header)
    record.query_name = "r"
    record.flag = read.flag
    record.mapping_quality = read.mapq
    record.cigarstring = read.cigar
    if read.has_bases:
        record.query_sequence = "A" * record.infer_query_length()
    record.set_tags(OTHER_TAGS)
    if has_groups and read.has_group:
        record.set_tag("RG", "g")
    return record


def write_cram(bam, reference, path, *options):
    """Convert a BAM file to CRAM, with any further options of `samtools view`, and return the new path."""
    pysam.view("-C", "-T", str(reference), *options, "-o", str(path), str(bam), catch_stdout=False)
    return path


def write_reference(path, contigs=CONTIGS, seed=0, gaps=()):
    """Write random bases, half in lower case, and return each contig's. Each gap is (contig, start, end)."""
    rng = np.random.default_rng(seed)
    sequences = {}
    for name, length in contigs.items():
        bases = rng.choice(np.frombuffer(b"ACGTacgt", np.uint8), length)
        for contig, start, end in gaps:
            if contig == name:
                bases[start - 1 : end] = ord("N")
        sequences[name] = bases.tobytes().decode()
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    return sequences


def write_bed(path, targets):
    """Write a BED file, and return its path. Each target is (contig, start, end), perhaps with a name."""
    lines = []
    for contig, start, end, *name in targets:
        lines.append("\t".join([contig, str(start - 1), str(end), *name]))
    path.write_text("\n".join(lines) + "\n")
    return path


def exons(n_exons, contig="chr1", spacing=10_000, per_gene=5):
    """Return evenly spaced targets, of which the first starts at `spacing`."""
    targets = []
    for row in range(n_exons):
        gene, exon = divmod(row, per_gene)
        start = spacing * (row + 1)
        targets.append((contig, start, start + EXON_BASES - 1, f"GENE{gene + 1}_{exon + 1}"))
    return targets


def capture_reads(targets, depth, rng):
    """Return reads that begin around each target, `depth` of them on average."""
    reads = []
    for target, n_reads in zip(targets, rng.poisson(depth, len(targets)), strict=True):
        contig, start, end, *_ = target
        positions = rng.integers(start - 100, end + 50, n_reads).tolist()
        flags = rng.choice([0, REVERSE], n_reads).tolist()
        reads += [Read(contig, position, flag=flag) for position, flag in zip(positions, flags, strict=True)]
    return reads


def amplicon_reads(targets, n_pairs, flag=0):
    """Return pairs of reads that begin at the two ends of each target."""
    reads = []
    for contig, start, end, *_ in targets:
        forward = Read(contig, start, flag=flag)
        reverse = Read(contig, end - READ_LENGTH + 1, flag=flag | REVERSE)
        reads += [forward, reverse] * n_pairs
    return reads


def genome_reads(n_reads, rng, contigs=CONTIGS):
    """Return about `n_reads` reads that are spread evenly over the contigs."""
    reads = []
    for contig, length in contigs.items():
        n_on_contig = n_reads * length // sum(contigs.values())
        starts = rng.integers(1, length - READ_LENGTH, n_on_contig).tolist()
        reads += [Read(contig, start) for start in starts]
    return reads


def read_counts(path):
    """Return the table of a matrix that covmodel counted."""
    return pd.read_csv(path, sep="\t", skiprows=1, dtype={"contig": str, "name": str})
