"""Time and memory with ten times the samples, ten times the targets, and 20,000 samples, beside the 200 exomes."""

from harness import argument_parser, exome_cohort, passing_calls, print_table, read_table, run_covmodel, work_folder

from covmodel.simulate.events import overlapping

SHAPES = ((200, 191_786), (2_000, 191_786), (200, 1_917_860), (20_000, 10_000))


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    with work_folder(args.work) as work:
        out, cohorts = work / "scale-out", {shape: exome_cohort(args.shared, work, *shape) for shape in SHAPES}
        base_counts = cohorts[SHAPES[0]] / "counts.tsv.gz"
        run_covmodel(base_counts, out)  # compiles the kernels
        measured, base_costs = {}, []
        for shape, cohort in cohorts.items():
            cost = run_covmodel(cohort / "counts.tsv.gz", out)
            truth = read_table(cohort / "truth.tsv")
            recall = overlapping(truth, passing_calls(out))["event"].nunique() / len(truth)
            measured[shape] = cost, recall, sum(path.stat().st_size for path in out.rglob("*")) / 1e9
            base_costs.append(run_covmodel(base_counts, out))  # between the others, as the machine's speed drifts

    base = sorted(base_costs, key=lambda cost: cost.cpu_seconds)[len(base_costs) // 2]
    measured[SHAPES[0]] = base, *measured[SHAPES[0]][1:]
    print_table(
        [
            {
                "Samples x targets": f"{n_samples:,} x {n_targets:,}",
                "CPU seconds": f"{cost.cpu_seconds:.0f} ({cost.cpu_seconds / base.cpu_seconds:.1f} times)",
                "Wall seconds": f"{cost.wall_seconds:.0f} ({cost.wall_seconds / base.wall_seconds:.1f} times)",
                "CPU microseconds per cell": f"{1e6 * cost.cpu_seconds / n_samples / n_targets:.2f}",
                "Peak memory, GB": f"{cost.peak_gb:.1f}",
                "OUT, GB": f"{out_gb:.1f}",
                "Events with a PASS call": f"{recall:.3f}",
            }
            for (n_samples, n_targets), (cost, recall, out_gb) in measured.items()
        ]
    )


if __name__ == "__main__":
    main()
