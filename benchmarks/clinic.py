"""Inheritance in trios, the worth of a negative gene, and `validate` beside an independent count."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import argument_parser, print_table, read_table
from saved_models import result_of

from covmodel import cohort_from_frame, validate
from covmodel.simulate.cohort import simulate
from covmodel.simulate.events import overlapping

GENE_TARGETS = 3  # the cohorts name no genes, so runs of this many targets stand for them
EVENTS_PER_TRIO = 8


def read_frame(shared: Path, cohort: str) -> tuple[pd.DataFrame, list[str]]:
    source = shared / "data" / cohort
    frame = read_table(source / "counts.tsv.gz")
    names = list(frame.columns[4:])
    if (source / "targets.tsv").exists():
        frame = frame.merge(read_table(source / "targets.tsv")[["contig", "start", "end", "gc"]], how="left")
    frame = frame[frame["contig"].str.removeprefix("chr").str.isdecimal()][:4035].reset_index(drop=True)
    place = frame.groupby("contig").cumcount()
    return frame.assign(name="G" + frame["contig"] + "x" + (place // GENE_TARGETS).astype(str)), names


def thinned(frame: pd.DataFrame, names: list[str], events: list[tuple], rng: np.random.Generator, base: float = 1):
    """`events` are of a sample, a first row, a length and a type. Gives the counts and the truth."""
    kept_ts, truth = np.full((len(frame), len(names)), float(base)), []
    for sample, first, length, kind in events:
        kept_ts[first : first + length, names.index(sample)] = base * (0.5 if kind == "DEL" else 1.5)
        truth.append((sample, *frame.loc[first, ["contig", "start"]], frame["end"][first + length - 1], kind, length))
    counts = pd.DataFrame(rng.binomial(frame[names].to_numpy(), kept_ts), columns=names)
    columns = ["sample", "contig", "start", "end", "type", "targets"]
    return frame.drop(columns=names).join(counts), pd.DataFrame(truth, columns=columns)


def trios(frame: pd.DataFrame, names: list[str], seed: int) -> pd.DataFrame:
    rng, events, origins = np.random.default_rng(seed), [], []
    parents = pd.DataFrame(rng.permutation(names).reshape(-1, 3), columns=["child", "father", "mother"])
    covered = frame[names].median(axis=1).rolling(10).min().shift(-9) >= 60
    firsts = np.flatnonzero(covered & (frame["contig"] == frame["contig"].shift(-9)))[::12]
    for trio in parents.itertuples():
        for first, origin in zip(
            rng.choice(firsts, EVENTS_PER_TRIO, False), ["", "", "father", "mother"] * 2, strict=True
        ):
            event = first, rng.choice([3, 5, 10] if not origin else [1, 2, 3, 5, 10]), rng.choice(["DEL", "DUP"])
            events += [(trio.child, *event)] + ([(getattr(trio, origin), *event)] if origin else [])
            origins += ["inherited", "parent"] if origin else ["de novo"]
    frame, truth = thinned(frame, names, events, rng, base=2 / 3)
    result = result_of(frame, names)
    result.add_inheritance(parents)
    pairs = overlapping(truth, result.calls.query("filter == 'PASS'")).sort_values("quality")
    return truth.assign(origin=origins, read=pairs.groupby("event")["inheritance"].last()).fillna({"read": "no call"})


def report_trios(shared: Path) -> None:
    simulation = simulate(300, 6000, depth=300, events_per_sample=0)
    simulated = simulation.counts().assign(gc=simulation.targets["gc"]).query("contig not in ['X', 'Y']")
    found = {
        "100 simulated trios": trios(simulated, list(simulation.samples["sample"]), 1),
        "exome-90, 3 x 30 trios": pd.concat(trios(*read_frame(shared, "exome-90"), seed) for seed in (1, 2, 3)),
    }
    rows = []
    for name, table in found.items():
        for origin in ("de novo", "inherited"):
            read = table[table["origin"] == origin]["read"].replace(["maternal", "paternal", "either"], "inherited")
            shares = {
                label: f"{(read == label).mean():.1%}" for label in ("de_novo", "inherited", "unknown", "no call")
            }
            rows.append({"Cohort": name, "Truly": origin, "Events": len(read)} | shares)
    print_table(rows)


def report_negatives(shared: Path) -> None:
    rows = []
    for cohort in ("exome-22", "exome-90", "panel-76", "amplicon-236"):
        (frame, names), rng = read_frame(shared, cohort), np.random.default_rng(1)
        result, genes = result_of(frame, names), frame.groupby("name").indices
        # Only genes with some power can read negative, so the others need not be asked for.
        hopeful = result.power().groupby(frame["name"]).min() >= 0.5
        asked = {
            name: list(rng.permutation(hopeful.index[hopeful[name]])[:30]) for name in names[:50] if hopeful[name].any()
        }
        negative = {
            name: [gene["gene"] for gene in result.report(name, own)["genes"] if gene["result"] == "negative"]
            for name, own in asked.items()
        }
        row = {"Cohort": cohort}
        for label, most in (("One target", 1), (f"1 to {GENE_TARGETS} targets", GENE_TARGETS)):
            found = []
            for turn in range(4):
                events = []
                for name, gene in [(own, gene) for own in asked for gene in negative[own][turn::4][:4]]:
                    length = min(rng.integers(1, most + 1), len(genes[gene]))
                    events.append((name, rng.choice(genes[gene][: len(genes[gene]) - length + 1]), length, "DEL"))
                planted, truth = thinned(frame, names, events, rng)
                hits = overlapping(truth, result_of(planted, names).calls.query("filter == 'PASS'"))["event"]
                found += list(truth.index.isin(hits))
            row[label] = f"{np.mean(found):.1%} of {len(found)}"
        rows.append(row)
    print_table(rows)


def report_validation(shared: Path) -> None:
    (frame, names), rng = read_frame(shared, "panel-76"), np.random.default_rng(1)
    model, new = result_of(frame, names[::2]).model, names[1::2]
    with cohort_from_frame(frame.drop(columns=names[::2])) as cohort:
        tables = validate(cohort, model, rounds=25).tables
    used, genes, rows = tables["samples"].query("used")["sample"].tolist(), frame.groupby("name").indices, []
    for length in (1, 2):
        found = []
        for _ in range(25):  # one event a sample: eight single targets would make its tails heavier
            places = [(name, genes[gene]) for name in used for gene in rng.choice(list(genes), 1)]
            events = [
                (name, rng.choice(own[: len(own) - length + 1]), length, "DEL") for name, own in places if len(own) > 1
            ]
            planted, truth = thinned(frame, names, events, rng)
            found += list(
                truth.index.isin(
                    overlapping(truth, result_of(planted, new, model).calls.query("filter == 'PASS'"))["event"]
                )
            )
        row = tables["sensitivity"].query(f"by == 'targets' and type == 'DEL' and group == '{length}'").iloc[0]
        stated = f"{row['sensitivity']:.3f} ({row['low']:.3f} to {row['high']:.3f})"
        rows.append(
            {"Deleted targets": length, "validate": stated, "Independent": f"{np.mean(found):.3f} of {len(found)}"}
        )
    print_table(rows)


if __name__ == "__main__":
    folder = argument_parser(__doc__).parse_args().shared
    for report in (report_trios, report_negatives, report_validation):
        report(folder)
