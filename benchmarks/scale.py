"""Time and memory with ten times the samples, ten times the targets, and 20,000 samples, beside the 200 exomes."""

from dataclasses import dataclass, replace
from pathlib import Path

from frames import are_found
from harness import (
    EXOME_TARGETS,
    Cost,
    argument_parser,
    exome_cohort,
    passing_calls,
    print_table,
    read_table,
    run_covmodel,
    work_folder,
)

BASE_SHAPE = (200, EXOME_TARGETS)  # samples and targets
SHAPES = (BASE_SHAPE, (2_000, EXOME_TARGETS), (200, 10 * EXOME_TARGETS), (20_000, 10_000))


@dataclass(frozen=True)
class Measured:
    """What one run took, found and wrote."""

    cost: Cost
    recall: float
    out_bytes: int


def measure(cohort: Path, out: Path) -> Measured:
    """Run a simulated cohort into `out`."""
    cost = run_covmodel(cohort / "counts.tsv.gz", out)
    recall = are_found(read_table(cohort / "truth.tsv"), passing_calls(out)).mean()
    out_bytes = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return Measured(cost=cost, recall=recall, out_bytes=out_bytes)


def table_row(n_samples: int, n_targets: int, measured: Measured, base: Cost) -> dict[str, object]:
    """Return the row of one shape, with its times as multiples of `base`."""
    cost = measured.cost
    return {
        "Samples x targets": f"{n_samples:,} x {n_targets:,}",
        "CPU seconds": f"{cost.cpu_seconds:.0f} ({cost.cpu_seconds / base.cpu_seconds:.1f} times)",
        "Wall seconds": f"{cost.wall_seconds:.0f} ({cost.wall_seconds / base.wall_seconds:.1f} times)",
        "CPU microseconds per cell": f"{1e6 * cost.cpu_seconds / n_samples / n_targets:.2f}",
        "Peak memory, GB": f"{cost.peak_gb:.1f}",
        "OUT, GB": f"{measured.out_bytes / 1e9:.1f}",
        "OUT, bytes a cell": f"{measured.out_bytes / n_samples / n_targets:.1f}",
        "Events with a PASS call": f"{measured.recall:.3f}",
    }


def main() -> None:
    """Print a row for each shape."""
    args = argument_parser(__doc__).parse_args()
    measured = {}
    base_costs = []
    with work_folder(args.work) as work:
        out = work / "scale-out"
        cohorts = {shape: exome_cohort(args.shared, work, *shape) for shape in SHAPES}
        base_counts = cohorts[BASE_SHAPE] / "counts.tsv.gz"
        run_covmodel(base_counts, out)  # compiles the kernels
        for shape, cohort in cohorts.items():
            measured[shape] = measure(cohort, out)
            base_costs.append(run_covmodel(base_counts, out))  # between the others, as the machine's speed drifts

    base_costs.sort(key=lambda cost: cost.cpu_seconds)
    base = base_costs[len(base_costs) // 2]
    measured[BASE_SHAPE] = replace(measured[BASE_SHAPE], cost=base)
    print_table([table_row(*shape, measured[shape], base) for shape in SHAPES])


if __name__ == "__main__":
    main()
