"""Small variants for a simulated cohort, and the VCFs that callers write of them."""

import numpy as np

from covmodel.genome.builds import BUILDS

FORMATS = """##fileformat=VCFv4.2
##FILTER=<ID=RefCall,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">
##FORMAT=<ID=RO,Number=1,Type=Integer,Description="">
##FORMAT=<ID=AO,Number=A,Type=Integer,Description="">
"""
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"


class People:
    """One variant on each target of a `Truth`. Change `alleles` or `copies`, each targets x samples x 2 chromosomes.

    The first chromosome is the father's.
    """

    def __init__(self, truth, seed=0):
        self.rng = np.random.default_rng(seed)
        self.truth = truth
        shape = (*truth.copies.shape, 2)
        self.alleles = self.rng.random(shape) < self.rng.uniform(0.1, 0.9, (shape[0], 1, 1))
        self.copies = np.stack([truth.copies >= 2, truth.copies >= 1], axis=2).astype(float)
        self.mixed = {}  # for a sample: another one, and its share of the reads

    def beget(self, child, father, mother):
        self.alleles[:, child] = self.alleles[:, [father, mother], 0]

    def set_copies(self, sample, first, stop, paternal, maternal):
        """Plant an event, in the counts too."""
        self.copies[first:stop, sample] = paternal, maternal
        self.truth.copies[first:stop, sample] = paternal + maternal

    def reads(self, depth=60):
        """Draw the reads with the reference's base, and those with the other."""
        total_ts = self.copies.sum(axis=2)
        share_ts = (self.alleles * self.copies).sum(axis=2) / total_ts.clip(0.01)
        for sample, (other, share) in self.mixed.items():
            share_ts[:, sample] += share * (share_ts[:, other] - share_ts[:, sample])
        reads_ts = self.rng.poisson(depth * total_ts / 2)
        alt_ts = self.rng.binomial(reads_ts, share_ts.clip(0.002, 0.998))
        return reads_ts - alt_ts, alt_ts

    def write(self, path, reads, samples=None, style="AD", build="GRCh38"):
        """Write a VCF of the sites at which any of some samples has a variant. `style` is AD, RO, GT or gVCF."""
        samples = range(len(self.truth.names)) if samples is None else samples
        lengths = BUILDS[build].length_by_name if build else {}
        lines = [FORMATS, *(f"##contig=<ID=chr{name},length={length}>\n" for name, length in lengths.items())]
        lines.append(COLUMNS + "\t".join(self.truth.names[sample] for sample in samples) + "\n")
        fields, cell = {
            "AD": ("GT:AD", "{}:{},{}"),
            "RO": ("GT:RO:AO", "{}:{}:{}"),
            "GT": ("GT", "{}"),
            "gVCF": ("GT:AD", "{}:{},{},0"),
        }[style]
        alleles = "A\tG,<NON_REF>" if style == "gVCF" else "A\tG"
        ref_ts, alt_ts = (each[:, samples].tolist() for each in reads)
        for target, ref_s, alt_s in zip(self.truth.targets.itertuples(), ref_ts, alt_ts, strict=True):
            genotypes = [genotype(ref, alt) for ref, alt in zip(ref_s, alt_s, strict=True)]
            if any("1" in each for each in genotypes):
                cells = "\t".join(map(cell.format, genotypes, ref_s, alt_s))
                lines.append(f"chr{target.contig}\t{target.start + 70}\t.\t{alleles}\t50\tPASS\t.\t{fields}\t{cells}\n")
        path.write_text("".join(lines))
        return path


def genotype(ref, alt):
    if not ref + alt:
        return "./."
    share = alt / (ref + alt)
    return "0/0" if share < 0.12 else "0/1" if share < 0.88 else "1/1"
