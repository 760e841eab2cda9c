"""Copy numbers, sexes and factors on the two cohorts of simulated-100, where all of them are known."""

from pathlib import Path

import numpy as np
from harness import argument_parser, passing_calls, print_table, read_run, read_table, run_covmodel, work_folder

FILE_PREFIXES = {"learning": "", "calling": "calling_"}
SEX_PLOIDY = {"X": {"XX": 2, "XY": 1}, "Y": {"XX": 0, "XY": 1}}


def score(source: Path, prefix: str, out: Path) -> dict[str, object]:
    """Return the scores of a result over all cells. A cell in a CNV is found only with its exact copy number."""
    truth = read_table(source / f"{prefix}copy_number.tsv.gz")
    sex = read_table(source / f"{prefix}samples.tsv").set_index("sample")["sex"]
    true_ts = truth[sex.index].to_numpy()
    ploidy_ts = np.full(true_ts.shape, 2)
    for contig, by_sex in SEX_PLOIDY.items():
        ploidy_ts[truth["contig"] == contig] = sex.map(by_sex)

    called_ts = ploidy_ts.copy()
    middle_t = (truth["start"] + truth["end"]) // 2
    for call in passing_calls(out).itertuples():
        is_inside_t = (truth["contig"] == call.contig) & middle_t.between(call.start, call.end)
        called_ts[is_inside_t, sex.index.get_loc(call.sample)] = call.cn

    is_right_ts = called_ts == true_ts
    called_sex = read_table(out / "samples.tsv").set_index("sample")["sex"].reindex(sex.index)
    return {
        "Cells right": f"{is_right_ts.mean():.2%}",
        "Sensitivity": f"{is_right_ts[true_ts != ploidy_ts].mean():.3f}",
        "Precision": f"{is_right_ts[called_ts != ploidy_ts].mean():.3f}",
        "Sexes right": f"{(called_sex == sex).sum()} of {len(sex)}",
        "Factors (true: 5)": read_run(out)["factors"],
    }


def main() -> None:
    """Print a row for each cohort."""
    args = argument_parser(__doc__).parse_args()
    source = args.shared / "data" / "simulated-100"
    rows = []
    with work_folder(args.work) as work:
        for cohort, prefix in FILE_PREFIXES.items():
            out = work / f"simulated-100-{cohort}"
            run_covmodel(source / f"{prefix}counts.tsv.gz", out)
            rows.append({"Cohort": cohort} | score(source, prefix, out))
    print_table(rows)


if __name__ == "__main__":
    main()
