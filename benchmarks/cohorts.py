"""Run every cohort in data/ with the defaults, and with its GC where it has that."""

from pathlib import Path

from harness import (
    argument_parser,
    passing_calls,
    print_table,
    read_run,
    read_table,
    run_covmodel,
    targets_option,
    work_folder,
)


def measure(cohort: Path, out: Path) -> dict[str, object]:
    """Run one cohort, and return its row of the table."""
    cost = run_covmodel(cohort / "counts.tsv.gz", out, *targets_option(cohort))
    run = read_run(out)
    flagged = read_table(out / "samples.tsv").query("status != 'PASS'")
    flags = [f"{status}: {' '.join(names)}" for status, names in flagged.groupby("status")["sample"]]
    return {
        "Cohort": cohort.name,
        "Samples x targets": f"{run['samples']} x {run['targets']:,}",
        "Seconds": f"{cost.wall_seconds:.1f}",
        "Factors": run["factors"],
        "Converged": "yes" if run["converged"] else "no",
        "PASS calls": len(passing_calls(out)),
        "All calls": len(read_table(out / "calls.tsv")),
        "Flagged samples": "; ".join(flags) or "none",
    }


def main() -> None:
    """Print a row for each cohort."""
    parser = argument_parser(__doc__)
    args = parser.parse_args()
    cohorts = sorted(path.parent for path in args.shared.glob("data/*/counts.tsv.gz"))
    if not cohorts:
        parser.error(f"{args.shared} holds no data/*/counts.tsv.gz")
    with work_folder(args.work) as work:
        print_table([measure(cohort, work / cohort.name) for cohort in cohorts])


if __name__ == "__main__":
    main()
