"""Whether the sizes that a patient's report rules out are found when planted, and how a pathogenic loss is ranked."""

from pathlib import Path

import numpy as np
import pandas as pd
from clinic import REAL_COHORTS, Event, read_frame, thinned
from frames import are_found, result_of, sample_names
from harness import argument_parser, print_table, read_table

from covmodel import Result, Workspace, cohort_from_frame
from covmodel.genome.intervals import overlaps
from covmodel.inputs.dosage import read_dosage
from covmodel.simulate.events import overlapping

GENE_TARGETS = 10
MIN_DEPTH = 30  # the median count of a well-covered target, as for the spike-ins
MAX_GAP = 100_000
BACKGROUND = 2 / 3  # the share of the reads that is kept, so that a duplication can keep all
ROUNDS = 8
GENES_PER_ROUND = 3  # in each sample
KINDS = {"deletion": "DEL", "duplication": "DUP"}
RANKED_SAMPLES = 50
RANKED_SIZES = [1, 2, 3, 5, 10]


def with_runs_as_genes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a count matrix in which each run of ten well-covered targets is named as a gene, and no other target."""
    is_covered = frame[sample_names(frame)].median(axis=1) >= MIN_DEPTH
    is_joined = (frame["contig"] == frame["contig"].shift()) & (frame["start"] - frame["end"].shift() < MAX_GAP)
    stretch = (~is_covered | ~is_joined | ~is_covered.shift(fill_value=False)).cumsum()
    gene = (stretch.groupby(stretch).cumcount() % GENE_TARGETS == 0).cumsum()
    is_whole = gene.groupby(gene).transform("size") == GENE_TARGETS
    return frame.assign(name=("G" + gene.astype(str)).where(is_whole, ""))


def reports_of(frame: pd.DataFrame, result: Result) -> pd.DataFrame:
    """Return each sound sample's result in each gene at a claim of three exons, and the sizes that it rules out."""
    genes = [name for name in frame["name"].unique() if name]
    rows = []
    for sample in result.samples.query("not failed")["sample"]:
        for gene in result.report(sample, genes, min_exons=3)["genes"]:
            sizes = {kind: found["exons"] for kind, found in (gene["found_from"] or {}).items()}
            rows.append({"sample": sample, "gene": gene["gene"], "result": gene["result"], **sizes})
    return pd.DataFrame(rows)


def found_when_planted(frame: pd.DataFrame, reports: pd.DataFrame, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Plant events of just the least size that was ruled out, anywhere in their genes. Tell whether each is called."""
    first_of = frame.reset_index().groupby("name")["index"].first()
    found = []
    for _ in range(ROUNDS):
        chosen = reports.dropna(subset=kind).sample(frac=1, random_state=rng).groupby("sample").head(GENES_PER_ROUND)
        events = []
        for sample, gene, size in chosen[["sample", "gene", kind]].astype({kind: int}).to_numpy().tolist():
            first = first_of[gene] + rng.integers(GENE_TARGETS - size + 1)
            events.append(Event(sample=sample, first=first, length=size, kind=KINDS[kind]))
        planted, truth = thinned(frame, events, rng, BACKGROUND)
        found.extend(are_found(truth, result_of(planted, sample_names(frame)).calls))
    return np.array(found)


def size_row(shared: Path, cohort: str, seed: int) -> dict[str, object]:
    """Return how many genes of a cohort read negative, and how many of the events that were ruled out are found."""
    rng = np.random.default_rng(seed)
    frame = with_runs_as_genes(read_frame(shared, cohort))
    names = sample_names(frame)
    whole = reports_of(frame, result_of(frame, names))
    thin = reports_of(frame, result_of(thinned(frame, [], rng, BACKGROUND)[0], names))
    row = {
        "Cohort": cohort,
        "Negative at 3 exons": f"{(whole['result'] == 'negative').mean():.1%}",
        "With 2/3 of the reads": f"{(thin['result'] == 'negative').mean():.1%}",
    }
    for kind in KINDS:
        found = found_when_planted(frame, thin, kind, rng)
        row[f"Ruled-out {kind}s found"] = f"{found.mean():.1%} of {len(found):,}"
    return row


def ranking_row(shared: Path, seed: int) -> dict[str, object]:
    """Plant a loss in a gene that ClinGen scores 3 in some samples of panel-76, and return how they are ranked."""
    rng = np.random.default_rng(seed)
    lists = shared / "data" / "annotation"
    dosage = sorted(lists.glob("ClinGen*GRCh37*"))
    frame = read_table(shared / "data" / "panel-76" / "counts.tsv.gz").assign(name="")
    names = sample_names(frame)
    sound = result_of(frame, names).samples.query("not failed")["sample"]
    genes = read_dosage(lists / "ClinGen_haploinsufficiency_gene_GRCh37.bed").sensitive.query("contig != 'chrX'")
    gene_n, row_n = overlaps(genes, frame)
    is_covered_n = frame[names].median(axis=1).to_numpy()[row_n] >= MIN_DEPTH
    rows_by_gene = [rows.to_numpy() for _, rows in pd.Series(row_n[is_covered_n]).groupby(gene_n[is_covered_n])]
    events = []
    for sample in rng.choice(sound, RANKED_SAMPLES, replace=False):
        rows = rows_by_gene[rng.integers(len(rows_by_gene))]
        size = min(rng.choice(RANKED_SIZES), len(rows))
        low = rng.integers(len(rows) - size + 1)
        events.append(Event(sample=sample, first=rows[low], length=rows[low + size - 1] - rows[low] + 1, kind="DEL"))
    planted, truth = thinned(frame, events, rng)
    with cohort_from_frame(planted) as cohort:
        calls = Workspace(cohort, dosage=dosage, population=lists / "population_cnv_grch37.txt.gz").call().calls
    passing = calls.query("filter == 'PASS'")
    best = overlapping(truth, passing).groupby("event")["rank"].min()
    return {
        "Seed": seed,
        "Planted": len(truth),
        "Called": len(best),
        "Ranked first": (best == 1).sum(),
        "PASS calls in a sample": f"{len(passing) / len(sound):.1f}",
        "Of high priority, besides": f"{((passing['priority'] == 'high').sum() - len(best)) / len(sound):.2f}",
    }


def main() -> None:
    """Print both tables."""
    parser = argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print_table([size_row(args.shared, cohort, args.seed) for cohort in REAL_COHORTS])
    print()
    print_table([ranking_row(args.shared, args.seed + offset) for offset in range(3)])


if __name__ == "__main__":
    main()
