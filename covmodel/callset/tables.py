"""The batches' tables, stacked in the order of the merged samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covmodel.calls.exons import describe_calls, with_measured
from covmodel.callset.members import Member, Members
from covmodel.callset.targets import respelt
from covmodel.data.columns import CALLS, FACTORS, FLAG, HOMOZYGOSITY, INTEGER, NUMBER, PARALOGS, PLOIDY, SAMPLES, Table
from covmodel.io.arrow_text import positions

# The calls' columns that a list has given. An empty one would say that the list has nothing there.
COLUMNS_OF_LISTS = {"dosage": ["dosage_genes", "known_region"], "population": ["population_frequency"]}


@dataclass(frozen=True)
class Stacked:
    """The tables of all batches. The calls have their `first` and `stop` rows, and still their batches' sites."""

    samples: pd.DataFrame
    calls: pd.DataFrame
    ploidy: pd.DataFrame
    factors: pd.DataFrame
    exons: pd.DataFrame | None
    paralogs: pd.DataFrame | None
    homozygosity: pd.DataFrame | None
    aliases: pd.DataFrame | None
    model: str | None  # the checksum of the model, if all batches have the same
    dropped_lists: list[str]  # the options whose columns only some batches had


def stack_tables(members: Members) -> Stacked:
    """Return the stacked tables."""
    sizes = [batch.n_samples for batch in members.batches]
    samples = _stacked(SAMPLES, [member.frames["samples"] for member in members.each]).iloc[members.sample_order]
    samples = samples.reset_index(drop=True).assign(
        batch=pd.array([batch.name for batch in members.batches], str).repeat(sizes),
        kit=np.repeat([batch.kit + 1 for batch in members.batches], sizes),
    )
    contigs = list(members.targets["contig"].unique())

    def by_sample(table: Table, frames: list[pd.DataFrame]) -> pd.DataFrame:
        stacked = _stacked(table, frames)
        if "contig" in stacked:
            stacked["contig"] = respelt(stacked["contig"], contigs)
        order = np.argsort(positions(stacked["sample"], samples["sample"]), kind="stable")
        return stacked.iloc[order].reset_index(drop=True)

    def of_members(table: Table) -> list[pd.DataFrame]:
        return [member.frames[table.name] for member in members.each if table.name in member.frames]

    exons = _fullest_annotation(members)
    calls = [
        _calls_of(members, member, rows, exons)
        for member, rows in zip(members.each, members.rows_of_members, strict=True)
    ]
    dropped = [option for option, (name, *_) in COLUMNS_OF_LISTS.items() if len({name in own for own in calls}) > 1]
    dropped_columns = [name for option in dropped for name in COLUMNS_OF_LISTS[option]]
    models = {member.run["model"] for member in members.each}
    model = models.pop() if len(models) == 1 else None
    aliases = {
        id(member.frames["aliases"]): member.frames["aliases"] for member in members.each if "aliases" in member.frames
    }
    return Stacked(
        samples=SAMPLES.in_order(samples),
        calls=by_sample(CALLS, calls).drop(columns=dropped_columns),
        ploidy=by_sample(PLOIDY, of_members(PLOIDY)),
        # The factors of two models stand for different biases.
        factors=by_sample(FACTORS, of_members(FACTORS)) if model else samples[["sample"]],
        exons=exons,
        paralogs=by_sample(PARALOGS, of_members(PARALOGS)) if of_members(PARALOGS) else None,
        homozygosity=by_sample(HOMOZYGOSITY, of_members(HOMOZYGOSITY)) if of_members(HOMOZYGOSITY) else None,
        aliases=pd.concat(aliases.values()).drop_duplicates(ignore_index=True) if aliases else None,
        model=model,
        dropped_lists=dropped,
    )


def _stacked(table: Table, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of some frames. A column that one of them lacks is empty there, or false, or 0."""
    stacked = pd.concat(frames, ignore_index=True)
    for field in table.arrow_types(stacked):
        if field.type != NUMBER and not all(field.name in frame for frame in frames):
            blank = {FLAG: False, INTEGER: 0}.get(field.type, "")
            stacked[field.name] = stacked[field.name].fillna(blank).astype(type(blank))
    return table.in_order(stacked)


def _fullest_annotation(members: Members) -> pd.DataFrame | None:
    """Return the exons of the annotation that has the most, or None if no batch had one."""
    tables = [member.frames["exons"] for member in members.each if "exons" in member.frames]
    return max(reversed(tables), key=len, default=None)


def _calls_of(members: Members, member: Member, rows: np.ndarray, exons: pd.DataFrame | None) -> pd.DataFrame:
    """Return a member's calls in the merged rows, and with the genes of the merged annotation."""
    calls = member.frames["calls"]
    if exons is not None and (member.frames.get("exons") is not exons or "consequence" not in calls):
        calls = describe_calls(calls, with_measured(exons, members.target_lists.table(member.target_list)))
    own = member.frames["call_rows"]
    return calls.assign(first=rows[own["first"]], stop=rows[own["stop"] - 1] + 1)
