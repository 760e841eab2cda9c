"""What keeps results from being merged: a sample that is in two of them, or two genome builds."""

from itertools import combinations

import numpy as np
import pandas as pd

from covmodel.callset.members import Member, Members
from covmodel.data.findings import PASS
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.errors import InputError
from covmodel.genome import regions
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.genes import Genes
from covmodel.genome.intervals import overlaps
from covmodel.genome.regions import Coordinates

# All of these are by judgement.
COMPARED_TARGETS = 128  # adjacent ones, so that little is read
# With fewer targets or reads, two people could have the same counts by chance.
MIN_COMPARED_TARGETS = 16
MIN_COMPARED_READS = 500
MIN_SHARED_GENES = 3  # one or two may differ in their place because a kit names them wrongly
MIN_AGREEING_SHARE = 0.5  # of the genes or targets that two kits share. Between builds, nearly all have moved.


def require_distinct_names(members: Members) -> None:
    """Refuse a sample's name that two results have."""
    names = pd.concat([member.frames["samples"]["sample"] for member in members.each], keys=range(len(members.each)))
    repeated = names[names.duplicated(keep=False)]
    if len(repeated):
        name = repeated.iloc[0]
        one, other = (members.each[m].folder for m in repeated[repeated == name].index.get_level_values(0)[:2])
        n_others = repeated.nunique() - 1
        others = f", and {n_others:,} more are repeated" if n_others else ""
        raise InputError(
            f"The sample {name!r} is in both {one} and {other}{others}. "
            "It would count twice. Give each batch once, whether alone or within an earlier merge. If it is a repeated "
            "control, call the later batch with --exclude-samples. If they are two people, give them two names."
        )


def require_distinct_counts(evidence: MergedEvidence, targets: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Refuse two samples of different batches that have the same counts under two names."""
    has_kt = evidence.kits.has_kt
    is_plain_t = (targets["status"] == PASS).to_numpy() & (evidence.baseline("region_t") >= regions.FIRST_AUTOSOME)
    kit_s = samples["kit"].to_numpy() - 1
    is_sound_s = ~samples["failed"].to_numpy()
    groups = [(has_kt.all(axis=0), is_sound_s)]
    if (is_plain_t & groups[0][0]).sum() < COMPARED_TARGETS:
        groups += [(has_t, is_sound_s & (kit_s == kit)) for kit, has_t in enumerate(has_kt)]
    for has_t, is_compared_s in groups:
        rows = np.flatnonzero(is_plain_t & has_t)[:COMPARED_TARGETS]
        counts_ts = evidence.array("counts").read(rows, np.flatnonzero(is_compared_s))
        counts_st = counts_ts[(counts_ts >= 0).all(axis=1)].T
        if counts_st.shape[1] < MIN_COMPARED_TARGETS:
            continue
        compared = samples[is_compared_s].assign(counts=[row.tobytes() for row in counts_st])
        compared = compared[counts_st.sum(axis=1) >= MIN_COMPARED_READS].drop_duplicates(["counts", "batch"])
        twins = compared[compared.duplicated("counts", keep=False)]
        if len(twins):
            one, other = twins[twins["counts"] == twins["counts"].iloc[0]].to_dict("records")[:2]
            raise InputError(
                f"The sample {one['sample']!r} of the batch {one['batch']!r} and {other['sample']!r} of "
                f"{other['batch']!r} have the same counts, so one sample has two names. "
                "Call the later batch again with --exclude-samples."
            )


def common_build(members: Members) -> tuple[str | None, dict[str, int], list[str]]:
    """Return the genome build if any result knows it, the contigs' lengths, and a note if the builds are unchecked."""
    knowing = {member.run["genome"]: member for member in members.each if member.run["genome"]}
    if len(knowing) > 1:
        (build, one), (other_build, other) = list(knowing.items())[:2]
        raise _mixed_builds(one, other, f"the first is on {build}, and the second on {other_build}")
    lengths: dict[str, tuple[int, Member]] = {}
    for member in members.each:
        for contig, length in member.run.get("contig_lengths", {}).items():
            known, one = lengths.setdefault(contig, (length, member))
            # Versions of one build differ in their mitochondrion.
            if known != length and contig != "MT":
                raise _mixed_builds(one, member, f"their contig {contig} has {known:,} and {length:,} bases")

    by_list = {member.target_list: member for member in sorted(members.each, key=lambda each: bool(each.run["genome"]))}
    notes = []
    for one, other in combinations(by_list.values(), 2):
        if not (one.run["genome"] and other.run["genome"]) and not _are_on_one_build(members, one, other):
            notes = ["The kits are taken to be on one genome build, which could not be checked. Call with --genome."]
    return next(iter(knowing), None), {contig: length for contig, (length, _) in lengths.items()}, notes


def _are_on_one_build(members: Members, one: Member, other: Member) -> bool:
    """Tell whether the targets of two results show that, and refuse them if they show the opposite."""
    tables = [members.target_lists.table(member.target_list) for member in (one, other)]
    fitting = [
        {member.run["genome"]} if member.run["genome"] else set(Coordinates(table).fitting_builds())
        for member, table in zip((one, other), tables, strict=True)
    ]
    if all(fitting) and not set.intersection(*fitting):
        builds = [" or ".join(sorted(own)) for own in fitting]
        raise _mixed_builds(one, other, f"the first fits {builds[0]}, and the second {builds[1]}")

    genes, other_genes = map(_gene_extents, tables)
    n_shared = genes["gene"].isin(other_genes["gene"]).sum()
    n_agreeing = len(np.unique(overlaps(genes, other_genes, same=("gene",))[0]))
    starts, other_starts = (table[["start"]].assign(contig=table["contig"].map(canonical_contig)) for table in tables)
    share_targets = len(starts.merge(other_starts.drop_duplicates())) >= MIN_AGREEING_SHARE * min(map(len, tables))
    if n_shared >= MIN_SHARED_GENES and n_agreeing < MIN_AGREEING_SHARE * n_shared and not share_targets:
        cause = f"of the {n_shared:,} genes that both name, only {n_agreeing:,} lie at the same place"
        raise _mixed_builds(one, other, cause)
    return n_shared >= MIN_SHARED_GENES or share_targets


def _gene_extents(targets: pd.DataFrame) -> pd.DataFrame:
    """Return the genes that have several targets. A name that only one target has is mostly a serial number."""
    genes = Genes(targets)
    named = targets.assign(gene=genes.names[genes.code_t], contig=targets["contig"].map(canonical_contig))
    by_gene = named[named["gene"] != ""].groupby(["gene", "contig"], as_index=False)
    extents = by_gene.agg(start=("start", "min"), end=("end", "max"), targets=("end", "size"))
    return extents[extents["targets"] > 1]


def _mixed_builds(one: Member, other: Member, cause: str) -> InputError:
    return InputError(
        f"{one.folder} and {other.folder} are on different genome builds: {cause}. Merge the results of one build."
    )
