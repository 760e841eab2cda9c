"""What it costs to merge 20 batches of 100 exomes, beside calling them, and then to add one more batch."""

import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
from harness import (
    COVMODEL,
    Cost,
    argument_parser,
    exome_cohort,
    measure_command,
    print_table,
    read_run,
    read_table,
    run_covmodel,
    work_folder,
)
from isal import igzip
from pyarrow import csv

N_BATCHES = 20
BATCH_SAMPLES = 100
N_TARGET_COLUMNS = 4


def cut_into_batches(cohort: Path, folder: Path) -> list[Path]:
    """Write a matrix for each batch, unless that is done, and return their files."""
    files = [folder / f"{number:02}.tsv.gz" for number in range(N_BATCHES + 1)]
    if not files[-1].exists():
        types = csv.ConvertOptions(column_types={"contig": pa.string()})
        table = csv.read_csv(
            cohort / "counts.tsv.gz", parse_options=csv.ParseOptions(delimiter="\t"), convert_options=types
        )
        options = csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
        folder.mkdir(exist_ok=True)
        for number, file in enumerate(files):
            first = N_TARGET_COLUMNS + number * BATCH_SAMPLES
            with open(file, "wb") as raw:
                text = pa.BufferOutputStream()
                csv.write_csv(
                    table.select([*range(N_TARGET_COLUMNS), *range(first, first + BATCH_SAMPLES)]), text, options
                )
                raw.write(igzip.compress(text.getvalue()))
    return files


def call_batches(files: list[Path]) -> list[Cost]:
    """Run the first batch, and call the others against its model, each into a folder beside its file."""
    outs = [file.with_name(file.name.removesuffix(".tsv.gz")) for file in files]
    run_covmodel(files[0], outs[0])  # compiles the kernels
    costs = [run_covmodel(files[0], outs[0])]
    return costs + [
        run_covmodel(file, out, "--model", outs[0], verb="call") for file, out in zip(files[1:], outs[1:], strict=True)
    ]


def merge(results: list[Path], out: Path) -> dict[str, object]:
    """Merge some results on one thread, so that the seconds of its stages are CPU seconds, and return its row."""
    costs = []
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        cost = measure_command([*COVMODEL, "merge", *results, "-o", out, "--threads", 1], cores=[0])
        costs.append((cost, read_run(out)["seconds"]))
    cost, seconds = sorted(costs, key=lambda pair: pair[0].cpu_seconds)[1]
    return {
        "CPU seconds": f"{cost.cpu_seconds:.1f}",
        "Of those, for the VCF": f"{seconds['vcf']:.1f}",
        "Peak memory, GB": f"{cost.peak_gb:.2f}",
        "Stages": json.dumps(seconds),
    }


def main() -> None:
    """Print a row for calling, for merging, and for adding a batch."""
    args = argument_parser(__doc__).parse_args()
    with work_folder(args.work) as work:
        folder = work / "batches"
        # A child's peak memory starts from that of its parent, so the large matrix is cut in a process of its own.
        with ProcessPoolExecutor(1) as other:
            cohort = exome_cohort(args.shared, work, (N_BATCHES + 1) * BATCH_SAMPLES)
            files = other.submit(cut_into_batches, cohort, folder).result()
        calling = call_batches(files)[:N_BATCHES]
        *results, last = (folder / f"{number:02}" for number in range(N_BATCHES + 1))
        merged = merge(results, folder / "all")
        added = merge([folder / "all", last], folder / "more")
        called = dict.fromkeys(merged, "") | {
            "CPU seconds": f"{sum(cost.cpu_seconds for cost in calling):.0f}",
            "Peak memory, GB": f"{max(cost.peak_gb for cost in calling):.2f}",
        }
        rows = {"Calling 20 batches": called, "Merging them": merged, "Adding one more": added}
        print_table([{"Step": name} | row for name, row in rows.items()])
        print(f"\nThe 20 batches have {len(read_table(folder / 'all/sites.tsv')):,} sites.")


if __name__ == "__main__":
    main()
