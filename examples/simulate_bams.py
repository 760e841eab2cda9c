"""Make the tutorial's data: `python simulate_bams.py FOLDER` writes bams/, targets.bed and genome.fa there.

They are 24 samples of a 30-gene capture panel on a made-up chromosome. S07 lacks one copy of exons 2 to 4 of GENE12.
"""

import sys
from pathlib import Path

import numpy as np
import pysam

N_SAMPLES, N_GENES, N_EXONS, DEPTH = 24, 30, 6, 120
SPACING, WIDTH, READ_LENGTH = 8000, 150, 75
CARRIER, DELETED = "S07", ["GENE12_2", "GENE12_3", "GENE12_4"]


def main(folder: Path) -> None:
    (folder / "bams").mkdir(parents=True)
    random = np.random.default_rng(1)
    names = [f"GENE{gene + 1}_{exon + 1}" for gene in range(N_GENES) for exon in range(N_EXONS)]
    starts, length = SPACING * np.arange(1, len(names) + 1), SPACING * (len(names) + 1)
    with open(folder / "targets.bed", "x") as bed, open(folder / "genome.fa", "x") as fasta:
        bed.writelines(f"chr1\t{start}\t{start + WIDTH}\t{name}\n" for start, name in zip(starts, names, strict=True))
        fasta.write(f">chr1\n{''.join(random.choice(list('ACGT'), length))}\n")
    pysam.faidx(str(folder / "genome.fa"))
    efficiency, bias = random.lognormal(0, 0.3, len(names)), random.normal(0, 0.15, len(names))
    for sample in (f"S{number + 1:02}" for number in range(N_SAMPLES)):
        copies = np.where(np.isin(names, DELETED) & (sample == CARRIER), 1, 2)
        depths = DEPTH * random.lognormal(0, 0.2) * efficiency * np.exp(bias * random.normal()) * copies / 2
        places = np.repeat(starts, random.poisson(depths))
        places += random.integers(-READ_LENGTH, WIDTH, len(places))
        header = {"SQ": [{"SN": "chr1", "LN": length}], "RG": [{"ID": "1", "SM": sample}]}
        with pysam.AlignmentFile(folder / "bams" / f"{sample}.bam", "wb", header=header) as bam:
            line = f"read\t0\tchr1\t1\t60\t{READ_LENGTH}M\t*\t0\t0\t{'N' * READ_LENGTH}\t*\tRG:Z:1"
            read = pysam.AlignedSegment.fromstring(line, bam.header)
            for place in np.sort(places).tolist():
                read.reference_start = place
                bam.write(read)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
