"""CPU time of `covmodel count` on one core, beside samtools, on a simulated capture BAM. Needs Linux and samtools."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import COVMODEL, Cost, argument_parser, measure_command, print_table, work_folder

CONTIGS = [f"chr{number + 1}" for number in range(10)]
TARGETS_PER_CONTIG = 2_000
SPACING = 5_000  # bases from one target to the next
WIDTH = 160
CENTRES = SPACING * np.arange(1, TARGETS_PER_CONTIG + 1)
CONTIG_LENGTH = (TARGETS_PER_CONTIG + 1) * SPACING

READ_LENGTH = 150
ON_TARGET = 0.8  # these three are shares of the reads
DUPLICATES = 0.1
POORLY_MAPPED = 0.03
PAIRED_FLAGS = [99, 147, 83, 163]  # of proper pairs, for either mate on either strand
DUPLICATE_FLAG = 1024
BASE_QUALITIES = "F" * 45 + "::,,#"  # four levels, so that the reads compress as usual

REPEATS = 3  # the median run counts
COMMANDS = [
    "samtools view -c reads.bam",  # the others' times are given as multiples of this one's
    "samtools bedcov -c targets.bed reads.bam",
    "covmodel count reads.bam --targets targets.bed -o bam.tsv.gz --overwrite",
    "covmodel count empty.bam --targets targets.bed -o empty.tsv.gz --overwrite",  # start-up alone
    "samtools view -c -T genome.fa reads.cram",
    "covmodel count reads.cram --targets targets.bed -o cram.tsv.gz --overwrite",
]


def random_text(rng: np.random.Generator, alphabet: str, length: int) -> str:
    """Return letters that are drawn at random from `alphabet`."""
    codes = np.frombuffer(alphabet.encode(), np.uint8)
    chosen = rng.integers(len(alphabet), size=length, dtype=np.uint8)
    return codes[chosen].tobytes().decode()


def sam_lines(rng: np.random.Generator, contig: str, bases: str, n_reads: int) -> Iterator[str]:
    """Yield the sorted reads of one contig, with a sequencer's names and an aligner's tags."""
    near_targets = rng.choice(CENTRES, n_reads) + rng.normal(-READ_LENGTH / 2, 90, n_reads).astype(int)
    is_on_target = rng.random(n_reads) < ON_TARGET
    anywhere = rng.integers(1, CONTIG_LENGTH - 500, n_reads)
    starts = np.sort(np.where(is_on_target, near_targets, anywhere))
    flags = rng.choice(PAIRED_FLAGS, n_reads) + DUPLICATE_FLAG * (rng.random(n_reads) < DUPLICATES)
    mapqs = 60 * (rng.random(n_reads) > POORLY_MAPPED)
    all_qualities = random_text(rng, BASE_QUALITIES, n_reads * READ_LENGTH)
    xs, ys = rng.integers(1000, 32000, (2, n_reads))
    inserts = rng.integers(200, 400, n_reads)

    reads = np.column_stack([starts, flags, mapqs, xs, ys, inserts]).tolist()
    for row, (start, flag, mapq, x, y, insert) in enumerate(reads):
        name = f"A00123:45:HXXDSXX:1:{1101 + row % 500}:{x}:{y}"
        alignment = f"{flag}\t{contig}\t{start}\t{mapq}\t{READ_LENGTH}M"
        mate = f"=\t{start + insert - READ_LENGTH}\t{insert}"
        sequence = bases[start - 1 : start - 1 + READ_LENGTH]
        qualities = all_qualities[row * READ_LENGTH : (row + 1) * READ_LENGTH]
        tags = f"NM:i:0\tMD:Z:{READ_LENGTH}\tMC:Z:{READ_LENGTH}M\tAS:i:{READ_LENGTH}\tXS:i:{x % 40}\tRG:Z:lane1"
        yield f"{name}\t{alignment}\t{mate}\t{sequence}\t{qualities}\t{tags}\n"


def simulate(folder: Path, n_reads: int) -> None:
    """Write a random genome, its targets, its reads as BAM and as CRAM, and a BAM file without reads."""
    rng = np.random.default_rng(1)
    to_bam = ["samtools", "view", "-b", "-o", folder / "reads.bam", "-"]
    with (
        subprocess.Popen(to_bam, stdin=subprocess.PIPE, text=True) as samtools,
        open(folder / "genome.fa", "w") as fasta,
        open(folder / "targets.bed", "w") as bed,
    ):
        samtools.stdin.write("@HD\tVN:1.6\tSO:coordinate\n@RG\tID:lane1\tSM:S1\n")
        samtools.stdin.writelines(f"@SQ\tSN:{contig}\tLN:{CONTIG_LENGTH}\n" for contig in CONTIGS)
        for contig in CONTIGS:
            bases = random_text(rng, "ACGT", CONTIG_LENGTH)
            fasta.write(f">{contig}\n{bases}\n")
            bed.writelines(f"{contig}\t{centre - WIDTH // 2}\t{centre + WIDTH // 2}\n" for centre in CENTRES)
            samtools.stdin.writelines(sam_lines(rng, contig, bases, n_reads // len(CONTIGS)))
    for line in (
        "samtools view -C -T genome.fa -o reads.cram reads.bam",
        "samtools view -bH -o empty.bam reads.bam",
        "samtools index reads.bam",  # last, because the index marks a finished folder
    ):
        subprocess.run(line.split(), cwd=folder, check=True)


def measure(line: str, folder: Path) -> Cost:
    """Return the cost of one of `COMMANDS` on one core."""
    words = line.split()
    if words[0] == "covmodel":
        words = [*COVMODEL, *words[1:]]
    return measure_command(words, cores=[min(os.sched_getaffinity(0))], folder=folder)


def print_costs(costs: dict[str, list[Cost]]) -> None:
    """Print the median costs of each command."""
    base_seconds = median(cost.cpu_seconds for cost in costs[COMMANDS[0]])
    rows = []
    for line, repeats in costs.items():
        seconds = median(cost.cpu_seconds for cost in repeats)
        peak_gb = median(cost.peak_gb for cost in repeats)
        row = {
            "Command": f"`{line}`",
            "CPU seconds": f"{seconds:.2f}",
            "Ratio": f"{seconds / base_seconds:.2f}",
            "Peak MB": f"{1000 * peak_gb:.0f}",
        }
        rows.append(row)
    print_table(rows)


def main() -> None:
    """Print the costs, after checking that BAM and CRAM give the same counts."""
    parser = argument_parser(__doc__, needs_shared=False)
    parser.add_argument("--reads", type=int, default=5_000_000)
    args = parser.parse_args()
    os.environ["REF_PATH"] = os.devnull  # or an older samtools may ask a public server for a CRAM's reference
    with work_folder(args.work) as work:
        folder = work / f"reads-{args.reads}"
        if not (folder / "reads.bam.bai").exists():
            folder.mkdir(exist_ok=True)
            simulate(folder, args.reads)
        costs = {line: [] for line in COMMANDS}
        for _ in range(REPEATS):  # in turn, so that a drift in the machine's speed touches all alike
            for line in COMMANDS:
                costs[line].append(measure(line, folder))
        counts = pd.read_csv(folder / "bam.tsv.gz", sep="\t", skiprows=1)
        pd.testing.assert_frame_equal(counts, pd.read_csv(folder / "cram.tsv.gz", sep="\t", skiprows=1))
        megabytes = (folder / "reads.bam").stat().st_size / 1e6
    n_counted = counts["S1"].sum()
    print(f"{args.reads:,} reads in {megabytes:.0f} MB of BAM; {n_counted:,} counted on {len(counts):,} targets.\n")
    print_costs(costs)


if __name__ == "__main__":
    main()
