"""Type paralogues: SMN1 and SMN2 in real exomes and a real panel, and a simulated pair that bwa aligns.

It needs bwa and samtools.
"""

import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COVMODEL, argument_parser, measure_command, print_table, read_table, run_script, work_folder

GENOME_BASES = 1_500_000
OTHER_STARTS = 10_000 + 4_000 * np.arange(300)
EXON_BASES = 150
EXON_OFFSETS = 1_000 + 1_200 * np.arange(10)
GENE_BASES = 13_000
GENE_START = 1_300_000
PSEUDOGENE_START = 1_400_000  # it lies on the other strand
POLYMORPHIC = 0.15  # the share of the differences at which some copies have the other gene's base
POLYMORPHISM_FREQUENCY = 0.1
CONVERTED = 0.1  # the share of copies in which one to three exons have the other gene's sequence
GENOTYPES = {(2, 2): 50, (1, 2): 10, (2, 1): 10, (3, 2): 5, (2, 3): 5, (1, 3): 5, (3, 1): 5, (0, 2): 3, (2, 0): 3}
GENOTYPES |= {(1, 1): 2, (0, 4): 1, (4, 0): 1}
READ_LENGTH = 100
ERROR_RATE = 0.003
NOISE = 0.05  # of a target's log depth
N_FACTORS = 3
LETTERS = np.frombuffer(b"ACGT", np.uint8)


def text(bases: np.ndarray) -> str:
    """Return the letters of bases that are coded 0 to 3."""
    return LETTERS[bases].tobytes().decode()


def other_strand(bases: np.ndarray) -> np.ndarray:
    """Return the reverse complement."""
    return 3 - bases[::-1]


def write_design(folder: Path, divergence: float, rng: np.random.Generator) -> np.ndarray:
    """Write the genome, its targets and the file of the pair. Return both genes' bases, on the first one's strand."""
    genome = rng.integers(4, size=GENOME_BASES)
    gene = genome[GENE_START : GENE_START + GENE_BASES]
    pseudogene = (gene + (rng.random(GENE_BASES) < divergence) * rng.integers(1, 4, GENE_BASES)) % 4
    genome[PSEUDOGENE_START : PSEUDOGENE_START + GENE_BASES] = other_strand(pseudogene)
    (folder / "genome.fa").write_text(f">chr1\n{text(genome)}\n")
    subprocess.run(["bwa", "index", folder / "genome.fa"], check=True, stderr=subprocess.DEVNULL)
    # As in most kits, the pseudogene has no targets.
    targets = [(start, f"OTHER{t // 10}_{t % 10 + 1}") for t, start in enumerate(OTHER_STARTS)]
    targets += [(GENE_START + offset, f"GENE_{exon + 1}") for exon, offset in enumerate(EXON_OFFSETS)]
    (folder / "targets.bed").write_text("".join(f"chr1\t{at}\t{at + EXON_BASES}\t{name}\n" for at, name in targets))
    regions = {"GENE": GENE_START, "PSEUDOGENE": PSEUDOGENE_START}
    lines = [f"PAIR\t{name}\tchr1\t{start + 1}\t{start + GENE_BASES}\n" for name, start in regions.items()]
    (folder / "paralogs.tsv").write_text("group\tgene\tcontig\tstart\tend\n" + "".join(lines))
    return np.array([gene, pseudogene])


def one_copy(genes: np.ndarray, member: int, polymorphic: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the bases of one copy of a gene, with its polymorphisms and any conversion."""
    is_other = np.zeros(GENE_BASES, bool)
    is_other[polymorphic] = rng.random(len(polymorphic)) < POLYMORPHISM_FREQUENCY
    if rng.random() < CONVERTED:
        start = rng.choice(EXON_OFFSETS) - 500
        is_other[start : start + 1_200 * rng.integers(1, 4)] = True
    return np.where(is_other, genes[1 - member], genes[member])


def fastq_of(copy: np.ndarray, pairs_of_exons: np.ndarray, rng: np.random.Generator) -> str:
    """Return interleaved pairs of reads from around the exons of one copy."""
    centres = np.repeat(EXON_OFFSETS + EXON_BASES // 2, pairs_of_exons)
    lengths = rng.normal(260, 40, len(centres)).clip(READ_LENGTH, 500).astype(int)
    starts = (centres - lengths / 2 + rng.normal(0, 70, len(centres))).astype(int)
    records = []
    for start, length in zip(starts, lengths, strict=True):
        fragment = (copy[start : start + length] + (rng.random(length) < ERROR_RATE) * rng.integers(1, 4)) % 4
        name = rng.integers(2**60)
        for strand in rng.permutation([fragment, other_strand(fragment)]):
            records.append(f"@{name}\n{text(strand[:READ_LENGTH])}\n+\n{'F' * READ_LENGTH}\n")
    return "".join(records)


def simulate(folder: Path, n_samples: int, depth: float, divergence: float, seed: int) -> None:
    """Write the samples' BAM files and their true copies. Only the pair's reads need the aligner."""
    rng = np.random.default_rng(seed)
    (folder / "bams").mkdir(parents=True, exist_ok=True)
    genes = write_design(folder, divergence, rng)
    differences = np.flatnonzero(genes[0] != genes[1])
    polymorphic = differences[rng.random(len(differences)) < POLYMORPHIC]
    n_targets = len(OTHER_STARTS) + len(EXON_OFFSETS)
    bias_t = rng.normal(0, 0.35, n_targets)
    loading_tk = rng.normal(0, 0.08, (n_targets, N_FACTORS))
    shares = np.array(list(GENOTYPES.values())) / sum(GENOTYPES.values())
    truth = []
    for number, copies in enumerate(rng.choice(list(GENOTYPES), n_samples, p=shares)):
        sample = f"S{number + 1:03}"
        log_t = bias_t + loading_tk @ rng.normal(size=N_FACTORS) + rng.normal(0, NOISE, n_targets)
        mean_t = depth * np.exp(rng.normal(0, 0.2) + log_t)
        # The mean is of reads from two copies, so that one copy has a quarter as many pairs.
        fastq = "".join(
            fastq_of(one_copy(genes, member, polymorphic, rng), rng.poisson(mean_t[len(OTHER_STARTS) :] / 4), rng)
            for member in np.repeat([0, 1], copies)
        )
        align = ["bwa", "mem", "-p", "-R", f"@RG\\tID:g\\tSM:{sample}", folder / "genome.fa", "-"]
        sam = subprocess.run(align, input=fastq, text=True, check=True, capture_output=True).stdout
        places = np.repeat(OTHER_STARTS, rng.poisson(mean_t[: len(OTHER_STARTS)]))
        places += rng.normal(25, 70, len(places)).astype(int)
        fields = f"60\t{READ_LENGTH}M\t*\t0\t0\t{'A' * READ_LENGTH}\t*\tRG:Z:g\n"
        sam += "".join(f"other\t0\tchr1\t{place}\t{fields}" for place in places)
        subprocess.run(["samtools", "sort", "-o", folder / "bams" / f"{sample}.bam"], input=sam, text=True, check=True)
        truth += [(sample, "GENE", copies[0]), (sample, "PSEUDOGENE", copies[1])]
    pd.DataFrame(truth, columns=["sample", "gene", "true_cn"]).to_csv(folder / "truth.tsv", sep="\t", index=False)


def typed_in(folder: Path, *arguments: object) -> pd.DataFrame:
    """Run covmodel, and return its paralogs.tsv."""
    measure_command([*COVMODEL, "run", *arguments, "-o", folder / "out", "--overwrite"])
    return read_table(folder / "out" / "paralogs.tsv")


def scored(name: str, typed: pd.DataFrame) -> dict[str, object]:
    """Return a row of the results, given a table with `cn` and `true_cn`."""
    n_right = (typed["cn"] == typed["true_cn"]).sum()
    n_unknown = typed["cn"].isna().sum()
    return {"Data": name, "Right": n_right, "No-call": n_unknown, "Wrong": len(typed) - n_right - n_unknown}


def real_exomes(shared: Path, folder: Path) -> list[dict[str, object]]:
    """Score 12 exomes against the same people's genomes."""
    if not folder.exists():
        run_script(shared, "smn.py", folder)
    truth = read_table(shared / "data" / "smn-12" / "copies.tsv")
    truth = truth.melt("sample", ["smn1", "smn2"], var_name="gene", value_name="true_cn")
    truth["gene"] = truth["gene"].str.upper()
    typed = typed_in(folder, folder / "bams", "--targets", folder / "targets.bed").merge(truth)
    return [scored(f"12 exomes, {gene}", own) for gene, own in typed.groupby("gene")]


def real_panel(shared: Path, folder: Path) -> list[dict[str, object]]:
    """Score a panel's counts by the depths of exon 7 in both genes, since its truth is not known."""
    path = shared / "data" / "panel-76" / "counts.tsv.gz"
    typed = typed_in(folder, path)
    counts = read_table(path)
    exon_7 = typed.drop_duplicates("gene").merge(counts, on=["contig", "start", "end"]).set_index("gene")
    reads = exon_7[typed["sample"].unique()].T
    ratio = reads["SMN2"] / reads["SMN1"]
    cn = typed.pivot(index="sample", columns="gene", values="cn")
    even = cn[ratio.between(1 / 1.15, 1.15)]
    lacking = cn[ratio < 0.2]
    return [
        scored("panel-76, even depths", pd.DataFrame({"cn": even["SMN2"] - even["SMN1"], "true_cn": 0})),
        scored("panel-76, SMN2 under a fifth", pd.DataFrame({"cn": lacking["SMN2"], "true_cn": 0})),
    ]


def simulated_pair(folder: Path, n_samples: int, depth: float, divergence: float, seed: int) -> dict[str, object]:
    """Score the copies of both genes of the simulated pair."""
    if not (folder / "truth.tsv").exists():
        simulate(folder, n_samples, depth, divergence, seed)
    options = ["--targets", folder / "targets.bed", "--paralogs", folder / "paralogs.tsv"]
    typed = typed_in(folder, folder / "bams", *options, "--reference", folder / "genome.fa")
    name = f"Simulated, {divergence:.1%} apart, {depth:g} reads a target, seed {seed}"
    return scored(name, typed.merge(read_table(folder / "truth.tsv")))


def main() -> None:
    """Print how many copy numbers are right."""
    parser = argument_parser(__doc__)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--depths", type=float, nargs="+", default=[200, 60], help="reads at a typical target")
    parser.add_argument("--divergences", type=float, nargs="+", default=[0.01, 0.003], help="shares of the bases")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    with work_folder(args.work) as work:
        rows = real_exomes(args.shared, work / "smn-12") + real_panel(args.shared, work / "smn-panel")
        for divergence, depth, seed in product(args.divergences, args.depths, args.seeds):
            folder = work / f"pair-{args.samples}-{depth:g}-{divergence:g}-{seed}"
            rows.append(simulated_pair(folder, args.samples, depth, divergence, seed))
    print_table(rows)


if __name__ == "__main__":
    main()
