"""Make the tutorial's data: `python simulate_bams.py FOLDER` writes bams/, targets.bed and genome.fa there.

They are 24 samples of a 30-gene capture panel on a made-up chromosome. S07 lacks one copy of exons 2 to 4 of GENE12.
"""

import sys
from pathlib import Path

import numpy as np
import pysam

# A panel that is small enough to be made and called in seconds.
N_SAMPLES = 24
N_GENES = 30
EXONS_PER_GENE = 6
N_EXONS = N_GENES * EXONS_PER_GENE
EXON_BASES = 150
EXON_SPACING = 8000
CHROMOSOME_BASES = EXON_SPACING * (N_EXONS + 1)
READ_LENGTH = 75
DEPTH = 120  # reads in a typical exon

CARRIER = "S07"
DELETED_EXONS = ["GENE12_2", "GENE12_3", "GENE12_4"]


def main(folder: Path) -> None:
    """Write all the files into a folder that has none of them."""
    (folder / "bams").mkdir(parents=True)
    rng = np.random.default_rng(1)
    names = exon_names()
    start_t = EXON_SPACING * np.arange(1, N_EXONS + 1)  # 0-based, as in BED and pysam
    write_targets(folder / "targets.bed", start_t, names)
    write_genome(folder / "genome.fa", rng)

    # Exons differ in how well they are captured, and in how they respond to one factor that varies between samples.
    efficiency_t = rng.lognormal(0, 0.3, N_EXONS)
    loading_t = rng.normal(0, 0.15, N_EXONS)
    for number in range(1, N_SAMPLES + 1):
        sample = f"S{number:02}"
        copies_t = np.full(N_EXONS, 2)
        if sample == CARRIER:
            copies_t[np.isin(names, DELETED_EXONS)] = 1
        depth = DEPTH * rng.lognormal(0, 0.2)
        factor = rng.normal()
        mean_t = depth * efficiency_t * np.exp(loading_t * factor) * copies_t / 2
        read_starts = np.repeat(start_t, rng.poisson(mean_t))
        read_starts += rng.integers(-READ_LENGTH, EXON_BASES, len(read_starts))
        write_bam(folder / "bams" / f"{sample}.bam", sample, np.sort(read_starts))


def exon_names() -> list[str]:
    """Return GENE1_1, GENE1_2 and so on."""
    names = []
    for gene in range(1, N_GENES + 1):
        for exon in range(1, EXONS_PER_GENE + 1):
            names.append(f"GENE{gene}_{exon}")
    return names


def write_targets(path: Path, start_t: np.ndarray, names: list[str]) -> None:
    """Write the exons as a BED file."""
    with open(path, "x") as bed:
        for start, name in zip(start_t, names, strict=True):
            bed.write(f"chr1\t{start}\t{start + EXON_BASES}\t{name}\n")


def write_genome(path: Path, rng: np.random.Generator) -> None:
    """Write and index one chromosome of random bases."""
    bases = "".join(rng.choice(list("ACGT"), CHROMOSOME_BASES))
    with open(path, "x") as fasta:
        fasta.write(f">chr1\n{bases}\n")
    pysam.faidx(str(path))


def write_bam(path: Path, sample: str, read_starts: np.ndarray) -> None:
    """Write a read at each of some sorted positions. Counting never looks at the bases, so all are N."""
    header = {"SQ": [{"SN": "chr1", "LN": CHROMOSOME_BASES}], "RG": [{"ID": "1", "SM": sample}]}
    sam_line = f"read\t0\tchr1\t1\t60\t{READ_LENGTH}M\t*\t0\t0\t{'N' * READ_LENGTH}\t*\tRG:Z:1"
    with pysam.AlignmentFile(path, "wb", header=header) as bam:
        read = pysam.AlignedSegment.fromstring(sam_line, bam.header)
        for start in read_starts.tolist():
            read.reference_start = start
            bam.write(read)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
