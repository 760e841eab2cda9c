"""Inheritance in trios, the worth of a negative gene, and `validate` beside an independent count."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from frames import are_found, result_of, sample_names, with_gc
from harness import argument_parser, print_table, read_table

from covmodel import Model, Result, cohort_from_frame, validate
from covmodel.calls.inheritance import with_inheritance
from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping

REAL_COHORTS = ("exome-22", "exome-90", "panel-76", "amplicon-236")
MAX_TARGETS = 4035  # of each real cohort
GENE_TARGETS = 3  # the cohorts name no genes, so stretches of this many targets stand for them
COPY_RATIOS = {"DEL": 0.5, "DUP": 1.5}

TRIO_CARRIERS = [None, None, "father", "mother"] * 2  # the parent who has each event of a child, if any
DE_NOVO_SIZES = [3, 5, 10]
INHERITED_SIZES = [1, 2, 3, 5, 10]
MAX_SIZE = 10
MIN_TRIO_DEPTH = 60

MAX_PATIENTS = 50
MAX_ASKED_GENES = 30
NEGATIVE_ROUNDS = 4
NEGATIVES_PER_ROUND = 4  # for each patient
VALIDATION_ROUNDS = 25


class Event(NamedTuple):
    """An event to plant, by its first row and its number of targets."""

    sample: str
    first: int
    length: int
    kind: str


def read_frame(shared: Path, cohort: str) -> pd.DataFrame:
    """Return the first autosomal targets of a real cohort's count matrix, named after made-up genes."""
    source = shared / "data" / cohort
    frame = with_gc(read_table(source / "counts.tsv.gz"), source)
    is_autosomal = frame["contig"].str.removeprefix("chr").str.isdecimal()
    frame = frame[is_autosomal].head(MAX_TARGETS).reset_index(drop=True)
    gene_number = frame.groupby("contig").cumcount() // GENE_TARGETS
    return frame.assign(name="G" + frame["contig"] + "x" + gene_number.astype(str))


def thinned(
    frame: pd.DataFrame, events: list[Event], rng: np.random.Generator, background: float = 1.0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the matrix thinned to show the events, and their table. Elsewhere it keeps `background` of its reads."""
    names = sample_names(frame)
    kept_ts = np.full((len(frame), len(names)), background)
    truth = []
    for event in events:
        stop = event.first + event.length
        kept_ts[event.first : stop, names.index(event.sample)] = background * COPY_RATIOS[event.kind]
        row = {
            "sample": event.sample,
            "contig": frame["contig"][event.first],
            "start": frame["start"][event.first],
            "end": frame["end"][stop - 1],
            "type": event.kind,
        }
        truth.append(row)
    counts = pd.DataFrame(rng.binomial(frame[names].to_numpy(), kept_ts), columns=names)
    columns = ["sample", "contig", "start", "end", "type"]
    return frame.drop(columns=names).join(counts), pd.DataFrame(truth, columns=columns)


def deletion_in_gene(sample: str, gene_rows: np.ndarray, length: int, rng: np.random.Generator) -> Event:
    """Return a deletion of `length` targets at a random place inside a gene."""
    first = rng.choice(gene_rows[: len(gene_rows) - length + 1])
    return Event(sample=sample, first=first, length=length, kind="DEL")


def trio_places(frame: pd.DataFrame) -> np.ndarray:
    """Return rows, well apart, from which the largest event would lie on one contig and on well covered targets."""
    depth = frame[sample_names(frame)].median(axis=1)
    least_depth_ahead = depth.rolling(MAX_SIZE).min().shift(1 - MAX_SIZE)
    stays_on_contig = frame["contig"] == frame["contig"].shift(1 - MAX_SIZE)
    return np.flatnonzero((least_depth_ahead >= MIN_TRIO_DEPTH) & stays_on_contig)[:: MAX_SIZE + 2]


def call_trios(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Plant events in random trios, and return each one's true `origin` and the inheritance that was `called`."""
    rng = np.random.default_rng(seed)
    names = sample_names(frame)
    parents = pd.DataFrame(rng.permutation(names).reshape(-1, 3), columns=["child", "father", "mother"])
    places = trio_places(frame)
    events = []
    origins = []
    for trio in parents.itertuples():
        firsts = rng.choice(places, len(TRIO_CARRIERS), replace=False)
        for first, carrier in zip(firsts, TRIO_CARRIERS, strict=True):
            length = rng.choice(INHERITED_SIZES if carrier else DE_NOVO_SIZES)
            event = Event(sample=trio.child, first=first, length=length, kind=rng.choice(["DEL", "DUP"]))
            if carrier:
                events += [event, event._replace(sample=getattr(trio, carrier))]
                origins += ["inherited", "parent"]
            else:
                events.append(event)
                origins.append("de novo")
    planted, truth = thinned(frame, events, rng, background=2 / 3)
    calls = with_inheritance(result_of(planted, names), parents)
    pairs = overlapping(truth, calls.query("filter == 'PASS'")).sort_values("quality")
    of_best_call = pairs.groupby("event")["inheritance"].last()
    return truth.assign(origin=origins, called=of_best_call).fillna({"called": "no call"})


def report_trios(shared: Path) -> None:
    """Print how de novo and inherited events are called, in simulated samples and in real ones."""
    simulation = simulate(300, 6000, depth=300, events_per_sample=0)
    simulated = simulation.counts().assign(gc=simulation.targets["gc"]).query("contig not in ['X', 'Y']")
    real = read_frame(shared, "exome-90")
    tables = {
        "100 simulated trios": call_trios(simulated, seed=1),
        "exome-90, 3 x 30 trios": pd.concat(call_trios(real, seed) for seed in (1, 2, 3)),
    }
    rows = []
    for cohort, table in tables.items():
        for origin in ("de novo", "inherited"):
            called = table.loc[table["origin"] == origin, "called"]
            called = called.replace(["maternal", "paternal", "either"], "inherited")
            row = {"Cohort": cohort, "Truly": origin, "Events": len(called)}
            for label in ("de_novo", "inherited", "unknown", "no call"):
                row[label] = f"{(called == label).mean():.1%}"
            rows.append(row)
    print_table(rows)


def negative_genes(frame: pd.DataFrame, result: Result, rng: np.random.Generator) -> dict[str, list[str]]:
    """Ask for random genes in each patient's report, and return those that it calls negative."""
    # Only genes with some power can read negative, so the others need not be asked for.
    has_power = result.power().groupby(frame["name"]).min() >= 0.5
    negatives = {}
    for name in sample_names(frame)[:MAX_PATIENTS]:
        if not has_power[name].any():
            continue
        asked = rng.permutation(has_power.index[has_power[name]])[:MAX_ASKED_GENES]
        findings = result.report(name, list(asked))
        negatives[name] = [gene["gene"] for gene in findings["genes"] if gene["result"] == "negative"]
    return negatives


def found_in_negatives(
    frame: pd.DataFrame, negatives: dict[str, list[str]], max_length: int, rng: np.random.Generator
) -> list[bool]:
    """Plant deletions in genes that were negative, and tell for each whether it is called."""
    gene_rows = frame.groupby("name").indices
    found = []
    for number in range(NEGATIVE_ROUNDS):
        events = []
        for name, genes in negatives.items():
            for gene in genes[number::NEGATIVE_ROUNDS][:NEGATIVES_PER_ROUND]:
                length = min(rng.integers(1, max_length + 1), len(gene_rows[gene]))
                events.append(deletion_in_gene(name, gene_rows[gene], length, rng))
        planted, truth = thinned(frame, events, rng)
        found.extend(are_found(truth, result_of(planted, sample_names(frame)).calls))
    return found


def report_negatives(shared: Path) -> None:
    """Print the share of deletions that would have been found in genes that a report calls negative."""
    rows = []
    for cohort in REAL_COHORTS:
        frame = read_frame(shared, cohort)
        rng = np.random.default_rng(1)
        negatives = negative_genes(frame, result_of(frame, sample_names(frame)), rng)
        row = {"Cohort": cohort}
        for label, max_length in (("One target", 1), (f"1 to {GENE_TARGETS} targets", GENE_TARGETS)):
            found = found_in_negatives(frame, negatives, max_length, rng)
            row[label] = f"{np.mean(found):.1%} of {len(found)}"
        rows.append(row)
    print_table(rows)


def found_independently(
    frame: pd.DataFrame, model: Model, held_out: list[str], used: list[str], length: int, rng: np.random.Generator
) -> list[bool]:
    """Plant deletions in the `used` samples without the code of `validate`, and tell for each whether it is called."""
    gene_rows = frame.groupby("name").indices
    found = []
    for _ in range(VALIDATION_ROUNDS):
        # One event for each sample, because eight single targets would make its tails heavier.
        genes = [rng.choice(list(gene_rows), 1).item() for _ in used]
        events = []
        for name, gene in zip(used, genes, strict=True):
            if len(gene_rows[gene]) > 1:
                events.append(deletion_in_gene(name, gene_rows[gene], length, rng))
        planted, truth = thinned(frame, events, rng)
        found.extend(are_found(truth, result_of(planted, held_out, model).calls))
    return found


def report_validation(shared: Path) -> None:
    """Print the sensitivity that `validate` states for half of a panel's samples, beside an independent count."""
    frame = read_frame(shared, "panel-76")
    training = sample_names(frame)[::2]
    held_out = sample_names(frame)[1::2]
    model = result_of(frame, training).model
    with cohort_from_frame(frame.drop(columns=training)) as cohort:
        tables = validate(cohort, model, rounds=VALIDATION_ROUNDS).tables
    used = tables["samples"].query("used")["sample"].tolist()
    by_size = tables["sensitivity"].query("by == 'targets' and type == 'DEL'").set_index("group")

    rng = np.random.default_rng(1)
    rows = []
    for length in (1, 2):
        stated = by_size.loc[str(length)]
        found = found_independently(frame, model, held_out, used, length, rng)
        row = {
            "Deleted targets": length,
            "validate": f"{stated['sensitivity']:.3f} ({stated['low']:.3f} to {stated['high']:.3f})",
            "Independent": f"{np.mean(found):.3f} of {len(found)}",
        }
        rows.append(row)
    print_table(rows)


def main() -> None:
    """Print the three tables."""
    shared = argument_parser(__doc__).parse_args().shared
    report_trios(shared)
    report_negatives(shared)
    report_validation(shared)


if __name__ == "__main__":
    main()
