"""CPU time of `covmodel count` on one core, beside samtools, on a simulated capture BAM. Needs Linux and samtools."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table, work_folder

CONTIGS, TARGETS_EACH, SPACING, WIDTH = 10, 2_000, 5_000, 160
READ_LENGTH, ON_TARGET, DUPLICATES, POORLY_MAPPED = 150, 0.8, 0.1, 0.03
REPEATS = 3  # the median run counts


def simulate(folder: Path, n_reads: int) -> None:
    """Reads of a random genome, with an aligner's tags and four levels of quality, so that they compress as usual."""
    random, length = np.random.default_rng(1), (TARGETS_EACH + 1) * SPACING
    centres = SPACING * np.arange(1, TARGETS_EACH + 1)
    names = [f"chr{number + 1}" for number in range(CONTIGS)]
    command = ["samtools", "view", "-b", "-o", folder / "reads.bam", "-"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as samtools,
        open(folder / "genome.fa", "w") as fasta,
        open(folder / "targets.bed", "w") as bed,
    ):
        samtools.stdin.write("@HD\tVN:1.6\tSO:coordinate\n@RG\tID:lane1\tSM:S1\n")
        samtools.stdin.writelines(f"@SQ\tSN:{name}\tLN:{length}\n" for name in names)
        for name in names:
            bases = letters(random, "ACGT", length)
            fasta.write(f">{name}\n{bases}\n")
            bed.writelines(f"{name}\t{centre - WIDTH // 2}\t{centre + WIDTH // 2}\n" for centre in centres)
            n = n_reads // CONTIGS
            near = random.choice(centres, n) + random.normal(-READ_LENGTH / 2, 90, n).astype(int)
            starts = np.sort(np.where(random.random(n) < ON_TARGET, near, random.integers(1, length - 500, n)))
            flags = random.choice([99, 147, 83, 163], n) + 1024 * (random.random(n) < DUPLICATES)
            mapqs = 60 * (random.random(n) > POORLY_MAPPED)
            qualities = letters(random, "F" * 45 + "::,,#", n * READ_LENGTH)
            columns = starts, flags, mapqs, *random.integers(1000, 32000, (2, n)), random.integers(200, 400, n)
            samtools.stdin.writelines(
                f"A00123:45:HXXDSXX:1:{1101 + row % 500}:{x}:{y}\t{flag}\t{name}\t{start}\t{mapq}\t{READ_LENGTH}M\t=\t"
                f"{start + insert - READ_LENGTH}\t{insert}\t{bases[start - 1 : start - 1 + READ_LENGTH]}\t"
                f"{qualities[row * READ_LENGTH : (row + 1) * READ_LENGTH]}\t"
                f"NM:i:0\tMD:Z:{READ_LENGTH}\tMC:Z:{READ_LENGTH}M\tAS:i:{READ_LENGTH}\tXS:i:{x % 40}\tRG:Z:lane1\n"
                for row, (start, flag, mapq, x, y, insert) in enumerate(
                    zip(*map(np.ndarray.tolist, columns), strict=True)
                )
            )
    subprocess.run(
        ["samtools", "view", "-C", "-T", "genome.fa", "-o", "reads.cram", "reads.bam"], cwd=folder, check=True
    )
    subprocess.run(["samtools", "view", "-bH", "-o", "empty.bam", "reads.bam"], cwd=folder, check=True)
    subprocess.run(["samtools", "index", "reads.bam"], cwd=folder, check=True)


def letters(random: np.random.Generator, alphabet: str, n: int) -> str:
    return (
        np.frombuffer(alphabet.encode(), np.uint8)[random.integers(len(alphabet), size=n, dtype=np.uint8)]
        .tobytes()
        .decode()
    )


def measure(command: str, folder: Path) -> tuple[float, float]:
    """CPU seconds with child processes, and peak MB."""
    core = {min(os.sched_getaffinity(0))}
    words = command.replace("covmodel", "-m covmodel", 1).split()
    process = subprocess.Popen(
        [sys.executable, *words] if words[0] == "-m" else words,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reads", type=int, default=5_000_000)
    parser.add_argument("--work", type=Path, help="keep inputs here, and reuse inputs already there")
    args = parser.parse_args()
    os.environ["REF_PATH"] = os.devnull  # or an older samtools may ask a public server for a CRAM's reference
    commands = [
        "samtools view -c reads.bam",
        "samtools bedcov -c targets.bed reads.bam",
        "covmodel count reads.bam --targets targets.bed -o bam.tsv.gz --overwrite",
        "covmodel count empty.bam --targets targets.bed -o empty.tsv.gz --overwrite",  # start-up alone
        "samtools view -c -T genome.fa reads.cram",
        "covmodel count reads.cram --targets targets.bed -o cram.tsv.gz --overwrite",
    ]
    with work_folder(args.work) as work:
        folder = work / f"reads-{args.reads}"
        if not (folder / "reads.bam.bai").exists():
            folder.mkdir(exist_ok=True)
            simulate(folder, args.reads)
        # In turn, so that a drift in the machine's speed touches all alike.
        seconds, megabytes = np.median([[measure(line, folder) for line in commands] for _ in range(REPEATS)], axis=0).T
        bam, cram = (pd.read_csv(folder / name, sep="\t", skiprows=1) for name in ("bam.tsv.gz", "cram.tsv.gz"))
        pd.testing.assert_frame_equal(bam, cram)
        size = (folder / "reads.bam").stat().st_size
    print(f"{args.reads:,} reads in {size / 1e6:.0f} MB of BAM; {bam['S1'].sum():,} counted on {len(bam):,} targets.\n")
    print_table(
        [
            {
                "Command": f"`{line}`",
                "CPU seconds": f"{cpu:.2f}",
                "Ratio": f"{cpu / seconds[0]:.2f}",
                "Peak MB": f"{mb:.0f}",
            }
            for line, cpu, mb in zip(commands, seconds, megabytes, strict=True)
        ]
    )


if __name__ == "__main__":
    main()
