"""What `--variants` adds to the recall of spike-ins, and what it costs beside `bcftools view`. It needs bcftools."""

from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pysam
from accuracy import spike_in_scores
from harness import (
    PLANT_OPTIONS,
    argument_parser,
    exome_cohort,
    measure_command,
    plant_in_cohort,
    print_table,
    read_table,
    run_covmodel,
    targets_option,
    work_folder,
)

# These give a person about one variant for each five targets, of which 60% are heterozygous, as in an exome.
SITES_PER_TARGET = 0.6
FREQUENCIES = (0.35, 0.75)  # of a beta distribution
FALSE_HETS = 0.005  # the share of homozygous variants that are called as heterozygous, with reads to match
COVERAGE = 0.5  # the share of a target's reads that reach one site
SCATTER = 0.006  # of an allele's share beyond a binomial's, as in real exomes
HEADER = """##fileformat=VCFv4.2
##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth">
##INFO=<ID=FS,Number=1,Type=Float,Description="Strand bias">
##INFO=<ID=MQ,Number=1,Type=Float,Description="Mapping quality">
##INFO=<ID=QD,Number=1,Type=Float,Description="Quality by depth">
##INFO=<ID=SOR,Number=1,Type=Float,Description="Strand odds ratio">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Allele depths">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="Genotype quality">
##FORMAT=<ID=PL,Number=G,Type=Integer,Description="Likelihoods">
"""


def write_variants(counts: pd.DataFrame, planted: pd.DataFrame | None, folder: Path, seed: int) -> None:
    """Write a VCF for each sample, whose reads follow its counts and whose alleles follow any planted events."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(len(counts)), rng.poisson(SITES_PER_TARGET, len(counts)))
    sites = counts[["contig", "start", "end"]].iloc[rows].reset_index(drop=True)
    sites["position"] = rng.integers(sites["start"], sites["end"] + 1)
    frequency = rng.beta(*FREQUENCIES, len(sites))
    contigs = "".join(f"##contig=<ID={contig}>\n" for contig in counts["contig"].unique())
    folder.mkdir()
    for sample in counts.columns.drop(["contig", "start", "end", "name"], errors="ignore"):
        alleles = rng.random((2, len(sites))) < frequency
        first_copies = np.ones(len(sites))
        for event in () if planted is None else planted[planted["sample"] == sample].itertuples():
            is_inside = (sites["contig"] == event.contig) & sites["position"].between(event.start, event.end)
            first_copies[is_inside] = 0 if event.type == "DEL" else 2
        share = (alleles[0] * first_copies + alleles[1]) / (first_copies + 1)
        share[(share == 1) & (rng.random(len(sites)) < FALSE_HETS)] = 0.5
        share = (share + rng.normal(size=len(sites)) * np.sqrt(SCATTER * share * (1 - share))).clip(0.001, 0.998)
        depth = rng.binomial(counts[sample].to_numpy(int)[rows].clip(0), COVERAGE)
        alt = rng.binomial(depth, share)
        called = sites.assign(depth=depth, alt=alt)[(alt >= 2) & (alt > 0.12 * depth)]
        lines = [f"{HEADER}{contigs}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{sample}\n"]
        for contig, position, n, n_alt in called[["contig", "position", "depth", "alt"]].to_numpy().tolist():
            info = f"DP={n};FS={position % 977 / 100};MQ=60;QD={30 * n_alt / n:.2f};SOR={position % 313 / 200}"
            cell = (
                f"{'1/1' if n_alt > 0.88 * n else '0/1'}:{n - n_alt},{n_alt}:{n}:99:{30 * n_alt},0,{30 * (n - n_alt)}"
            )
            lines.append(f"{contig}\t{position}\t.\tA\tG\t{30.1 * n_alt:.1f}\tPASS\t{info}\tGT:AD:DP:GQ:PL\t{cell}\n")
        with pysam.BGZFile(str(folder / f"{sample}.vcf.gz"), "wb") as file:
            file.write("".join(lines).encode())


def recall_row(shared: Path, work: Path, cohort: str, seeds: list[int]) -> dict[str, object]:
    """Return the mean scores of a cohort's spike-ins, without and with variants."""
    scores = {"without": [], "with": []}
    for seed in seeds:
        folder = plant_in_cohort(shared, work, "spikein", cohort, seed)
        if not (folder / "vcfs").exists():
            write_variants(
                read_table(folder / "counts.tsv.gz"), read_table(folder / "truth.tsv"), folder / "vcfs", seed
            )
        for name, options in (("without", []), ("with", ["--variants", folder / "vcfs"])):
            run_covmodel(folder / "counts.tsv.gz", folder / "out", *targets_option(shared / "data" / cohort), *options)
            scores[name].append(spike_in_scores(shared, folder))
    before, after = (pd.DataFrame(own).mean() for own in scores.values())
    labels = {"recall": "Recall", "recall_1": "Single targets", "pass_recall": "PASS calls alone"}
    return {"Cohort": cohort} | {label: f"{before[name]:.3f} to {after[name]:.3f}" for name, label in labels.items()}


def cost_row(shared: Path, work: Path, n_repeats: int) -> dict[str, object]:
    """Return the CPU time that a VCF for each of 200 exomes adds to a run, and that of bcftools on the same files."""
    folder = exome_cohort(shared, work)
    counts = next(folder.glob("counts.tsv*"))
    if not (folder / "vcfs").exists():
        write_variants(read_table(counts), None, folder / "vcfs", seed=1)
    view = ["sh", "-c", 'for file in vcfs/*; do bcftools view "$file"; done']
    seconds = []
    for _ in range(n_repeats):
        options = [*targets_option(folder), "--threads", 1]
        plain = run_covmodel(counts, work / "out", *options)
        with_variants = run_covmodel(counts, work / "out", *options, "--variants", folder / "vcfs")
        seconds.append(
            (with_variants.cpu_seconds - plain.cpu_seconds, measure_command(view, folder=folder).cpu_seconds)
        )
    ours, theirs = (median(own) for own in zip(*seconds, strict=True))
    n_variants = read_table(work / "out" / "samples.tsv")["variants"].mean()
    return {
        "Variants of a sample": f"{n_variants:,.0f}",
        "--variants, CPU s": f"{ours:.1f}",
        "bcftools view, CPU s": f"{theirs:.1f}",
        "Ratio": f"{ours / theirs:.2f}",
    }


def main() -> None:
    """Print the recalls and the cost."""
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3])
    parser.add_argument("--repeats", type=int, default=3, help="of the timing, whose median counts")
    args = parser.parse_args()
    with work_folder(args.work) as work:
        if args.seeds:
            print_table([recall_row(args.shared, work, cohort, args.seeds) for cohort in PLANT_OPTIONS])
        if args.repeats:
            print()
            print_table([cost_row(args.shared, work, args.repeats)])


if __name__ == "__main__":
    main()
