"""Time `covmodel count` beside mosdepth on simulated capture reads, on few targets, and on all cores.

It needs Linux, samtools and mosdepth. Debian's mosdepth also needs the package libhts-dev.
"""

import compileall
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import COVMODEL, Cost, argument_parser, measure_command, print_table, work_folder

import covmodel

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

FEW_TARGETS = 20  # spread evenly over the genome, so that no two share a part of the file

FORMATS = ("bam", "cram")
MOSDEPTH = {
    "bam": "mosdepth -n --fast-mode --by targets.bed mosdepth reads.bam",
    "cram": "mosdepth -n --fast-mode --by targets.bed -f genome.fa mosdepth reads.cram",
}
COUNT = "covmodel count reads.{0} --targets targets.bed -o {0}.tsv.gz --overwrite"
START_UP = "covmodel count empty.bam --targets targets.bed -o empty.tsv.gz --overwrite"
COMMANDS = [MOSDEPTH["bam"], COUNT.format("bam"), MOSDEPTH["cram"], COUNT.format("cram"), START_UP]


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
        "samtools index reads.cram",
        "samtools index reads.bam",  # last, because the index marks a finished folder
    ):
        subprocess.run(line.split(), cwd=folder, check=True)


def measure(line: str, folder: Path) -> Cost:
    """Return the cost of one of `COMMANDS` on one core."""
    words = line.split()
    if words[0] == "covmodel":
        words = [*COVMODEL, *words[1:]]
    return measure_command(words, cores=[min(os.sched_getaffinity(0))], folder=folder)


def time_call(folder: Path, kind: str, targets: str, threads: int) -> tuple[float, float]:
    """Return the CPU and wall seconds of `count_reads` in this process, which has no start-up after its first call."""
    cpu_started = time.process_time()
    started = time.perf_counter()
    out = folder / f"{kind}-{targets}-{threads}.tsv.gz"
    covmodel.count_reads(folder / f"reads.{kind}", out, targets=folder / targets, threads=threads, overwrite=True)
    return time.process_time() - cpu_started, time.perf_counter() - started


def compare_with_mosdepth(folder: Path, n_repeats: int) -> None:
    """Print the median cost of each whole command on one core."""
    costs = {line: [] for line in COMMANDS}
    for _ in range(n_repeats):  # in turn, so that a drift in the machine's speed touches all alike
        for line in COMMANDS:
            costs[line].append(measure(line, folder))
    seconds = {line: median(cost.cpu_seconds for cost in repeats) for line, repeats in costs.items()}
    rows = []
    for kind in FORMATS:
        ours = COUNT.format(kind)
        theirs = MOSDEPTH[kind]
        row = {
            "File": kind.upper(),
            "mosdepth, CPU s": f"{seconds[theirs]:.2f}",
            "covmodel, CPU s": f"{seconds[ours]:.2f}",
            "Ratio": f"{seconds[ours] / seconds[theirs]:.2f}",
            "covmodel's peak MB": f"{1000 * median(cost.peak_gb for cost in costs[ours]):.0f}",
        }
        rows.append(row)
    print_table(rows)
    print(f"\nOf covmodel's time, a file without reads takes {seconds[START_UP]:.2f} s.\n")


def compare_with_whole_read(folder: Path, n_repeats: int) -> None:
    """Print what a few targets cost by the index, and what all cores gain on one file, both without start-up."""
    n_cores = len(os.sched_getaffinity(0))
    calls = [("targets.bed", 1), ("few.bed", 1), ("targets.bed", n_cores)]
    rows = []
    for kind in FORMATS:
        seconds = [[time_call(folder, kind, *call) for call in calls] for _ in range(n_repeats)]
        (whole_cpu, whole_wall), (few_cpu, _), (shared_cpu, shared_wall) = np.median(seconds, axis=0)
        row = {
            "File": kind.upper(),
            "All targets, CPU s": f"{whole_cpu:.2f}",
            f"{FEW_TARGETS} targets, CPU s": f"{few_cpu:.3f}",
            "Share": f"1/{whole_cpu / few_cpu:.0f}",
            f"{n_cores} threads over one, wall": f"{shared_wall / whole_wall:.2f}",
            f"{n_cores} threads over one, CPU": f"{shared_cpu / whole_cpu:.2f}",
        }
        rows.append(row)
    print_table(rows)


def write_few_targets(folder: Path) -> None:
    """Write a BED file of a few of the targets."""
    lines = (folder / "targets.bed").read_text().splitlines(keepends=True)
    step = len(lines) // FEW_TARGETS
    (folder / "few.bed").write_text("".join(lines[step // 2 :: step]))


def check_counts(folder: Path) -> pd.DataFrame:
    """Return the counts of all targets, after checking that every way of counting agrees with them."""
    whole = pd.read_csv(folder / "bam.tsv.gz", sep="\t", skiprows=1)
    for kind in FORMATS:
        for path in folder.glob(f"{kind}*.tsv.gz"):
            counts = pd.read_csv(path, sep="\t", skiprows=1)
            pd.testing.assert_frame_equal(counts, whole.merge(counts[["contig", "start"]]))
    return whole


def main() -> None:
    """Print the costs, and check that BAM and CRAM give the same counts, however they are read."""
    parser = argument_parser(__doc__, needs_shared=False)
    parser.add_argument("--reads", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="of each measurement, whose median counts")
    args = parser.parse_args()
    os.environ["REF_PATH"] = os.devnull  # or an older htslib may ask a public server for a CRAM's reference
    compileall.compile_dir(Path(covmodel.__file__).parent, quiet=1)  # as an installation does
    with work_folder(args.work) as work:
        folder = work / f"reads-{args.reads}"
        if not (folder / "reads.bam.bai").exists():
            folder.mkdir(exist_ok=True)
            simulate(folder, args.reads)
        write_few_targets(folder)
        for kind in FORMATS:
            time_call(folder, kind, "few.bed", 1)  # which imports, and compiles or loads the loops
        compare_with_mosdepth(folder, args.repeats)
        compare_with_whole_read(folder, args.repeats)
        counts = check_counts(folder)
        megabytes = (folder / "reads.bam").stat().st_size / 1e6
    n_counted = counts["S1"].sum()
    print(f"\n{args.reads:,} reads in {megabytes:.0f} MB of BAM; {n_counted:,} counted on {len(counts):,} targets.")


if __name__ == "__main__":
    main()
