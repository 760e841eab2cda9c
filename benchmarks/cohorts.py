"""Run every cohort in data/ with the defaults, and with its GC where it has that."""

import json
from pathlib import Path

from harness import argument_parser, passing_calls, print_table, read_table, run_covmodel, targets_option, work_folder


def measure(cohort: Path, out: Path) -> dict[str, object]:
    cost = run_covmodel(cohort / "counts.tsv.gz", out, *targets_option(cohort))
    samples, run = read_table(out / "samples.tsv"), json.loads((out / "run.json").read_text())
    flagged = samples[samples.status != "PASS"].groupby("status")["sample"].agg(" ".join)
    return {
        "Cohort": cohort.name,
        "Samples x targets": f"{len(samples)} x {len(read_table(out / 'targets.tsv')):,}",
        "Seconds": f"{cost.wall_seconds:.1f}",
        "Factors": run["factors"],
        "Converged": "yes" if run["converged"] else "no",
        "PASS calls": len(passing_calls(out)),
        "All calls": len(read_table(out / "calls.tsv")),
        "Flagged samples": "; ".join(f"{status}: {names}" for status, names in flagged.items()) or "none",
    }


def main() -> None:
    parser = argument_parser(__doc__)
    args = parser.parse_args()
    cohorts = sorted(path.parent for path in args.shared.glob("data/*/counts.tsv.gz"))
    if not cohorts:
        parser.error(f"{args.shared} holds no data/*/counts.tsv.gz")
    with work_folder(args.work) as work:
        print_table([measure(cohort, work / cohort.name) for cohort in cohorts])


if __name__ == "__main__":
    main()
