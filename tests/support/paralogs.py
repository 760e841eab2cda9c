"""BAM files with the reads of two near-identical genes, placed as an aligner would place them."""

from dataclasses import dataclass

import numpy as np
import pysam

from tests.support.bams import write_bed

READ_LENGTH = 60
EXON_BASES = 150
OTHER_STARTS = 20_000 + 1_500 * np.arange(120)
DEPTH = 200  # reads of two copies at a target


@dataclass(frozen=True)
class Design:
    """Two genes on one contig. Offsets count from a gene's first base."""

    contigs: dict
    contig: str
    names: tuple
    starts: tuple
    sequences: tuple
    exons: tuple  # the offset of each

    def write_targets(self, path, members=(0, 1)):
        targets = [("chr1", at, at + EXON_BASES - 1, f"G{t // 5}_{t % 5 + 1}") for t, at in enumerate(OTHER_STARTS)]
        for member in members:
            for number, offset in enumerate(self.exons, 1):
                start = self.starts[member] + offset
                targets.append((self.contig, start, start + EXON_BASES - 1, f"{self.names[member]}_{number}"))
        return write_bed(path, targets)

    def write_sample(self, path, copies, seed):
        """Write a sample's reads. `copies` has those of both genes, for all exons or for each."""
        rng = np.random.default_rng(seed)
        depth = DEPTH * rng.lognormal(0, 0.2)
        reads = []
        for at in OTHER_STARTS:
            places = at + rng.integers(-50, EXON_BASES, rng.poisson(depth * rng.lognormal(0, 0.03)))
            reads += [("chr1", place, 60, "A" * READ_LENGTH) for place in places.tolist()]
        for exon, of_exon in zip(self.exons, np.broadcast_to(copies, (len(self.exons), 2)), strict=True):
            for member, n_copies in enumerate(of_exon):
                for offset in (exon + rng.integers(-50, EXON_BASES, rng.poisson(depth * n_copies / 2))).tolist():
                    both = [sequence[offset : offset + READ_LENGTH] for sequence in self.sequences]
                    is_ambiguous = both[0] == both[1]
                    aligned_to = rng.integers(2) if is_ambiguous else member
                    reads.append((self.contig, self.starts[aligned_to] + offset, 0, both[member]))
        header = {"SQ": [{"SN": name, "LN": length} for name, length in self.contigs.items()]}
        with pysam.AlignmentFile(path, "wb", header=header | {"RG": [{"ID": "g", "SM": path.stem}]}) as bam:
            record = pysam.AlignedSegment(bam.header)
            record.query_name = "r"
            record.cigarstring = f"{READ_LENGTH}M"
            record.set_tag("RG", "g")
            for contig, place, mapq, bases in sorted(reads):
                record.reference_name = contig
                record.reference_start = place - 1
                record.mapping_quality = mapq
                record.query_sequence = bases
                bam.write(record)
        return path


def random_bases(length, seed):
    return np.random.default_rng(seed).choice(np.frombuffer(b"ACGT", np.uint8), length).tobytes().decode()


def smn_design():
    """Return SMN1 and SMN2 as GRCh38 has them, with seven exons, and with c.840 in the middle of the last."""
    at = 20_075
    bases = random_bases(21_000, seed=1)
    return Design(
        contigs={"chr1": 248_956_422, "chr5": 181_538_259},
        contig="chr5",
        names=("SMN1", "SMN2"),
        starts=(70_951_946 - at, 70_076_526 - at),
        sequences=tuple(bases[:at] + base + bases[at + 1 :] for base in "CT"),
        exons=(2_000, 5_000, 8_000, 11_000, 14_000, 17_000, 20_000),
    )


def pair_design(reference):
    """Return a gene and its pseudogene, which differ twice in each of six exons, and write their genome."""
    gene = random_bases(7_000, seed=2)
    exons = tuple(range(700, 6_700, 1_000))
    letters = list(gene)
    for offset in np.add.outer(exons, [40, 110]).ravel():
        letters[offset] = "ACGT"["CGTA".index(gene[offset])]
    pseudogene = "".join(letters)
    second = random_bases(10_000, seed=3) + gene + random_bases(13_000, seed=4) + pseudogene + random_bases(3_000, 5)
    reference.write_text(f">chr1\n{random_bases(220_000, seed=6)}\n>chr7\n{second}\n")
    return Design(
        contigs={"chr1": 220_000, "chr7": len(second)},
        contig="chr7",
        names=("PMS2", "PMS2CL"),
        starts=(10_001, 30_001),
        sequences=(gene, pseudogene),
        exons=exons,
    )
