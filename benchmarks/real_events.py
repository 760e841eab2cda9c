"""PASS calls beside the real events that are known in exome-22, genome-18 and amplicon-695."""

import json
from pathlib import Path

from harness import argument_parser, print_table, run_covmodel, run_script, work_folder


def measure(shared: Path, out: Path, cohort: str, kind: str, *options: object) -> list[dict[str, object]]:
    """Run one cohort into `out`, and return a row for each score that the shared script gives to its `kind`."""
    source = shared / "data" / cohort
    run_covmodel(source / "counts.tsv.gz", out, *options)
    scores = json.loads(run_script(shared, "truth.py", kind, source, out / "calls.tsv"))
    return [{"Run": out.name, "Measure": name.replace("_", " "), "Value": value} for name, value in scores.items()]


def main() -> None:
    """Print the scores of each cohort, and those of amplicon-695 again with its technical labels."""
    args = argument_parser(__doc__).parse_args()
    labels = ["--samples", args.shared / "data" / "amplicon-695" / "samples.tsv", "--labels", "run,barcode"]
    with work_folder(args.work) as work:
        rows = measure(args.shared, work / "exome-22", "exome-22", "known")
        rows += measure(args.shared, work / "genome-18", "genome-18", "known")
        rows += measure(args.shared, work / "amplicon-695", "amplicon-695", "amplicon")
        rows += measure(args.shared, work / "amplicon-695-labels", "amplicon-695", "amplicon", *labels)
    print_table(rows)


if __name__ == "__main__":
    main()
