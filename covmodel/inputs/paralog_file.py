"""The file of `--paralogs`, which names the genes of each group and gives their regions."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from covmodel.core.log import get_logger
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.loci import Locus, parse_locus
from covmodel.genome.paralogs import MAX_MEMBERS, Group
from covmodel.genome.regions import Coordinates
from covmodel.inputs.columns import is_bed_name
from covmodel.inputs.small_table import SmallTable, columns_named, parse_position, read_small_table
from covmodel.io.grids import Row
from covmodel.io.text import FilePath

logger = get_logger(__name__)

# By judgement: far above any known group, and any panel's number of them.
MAX_GENE_BASES = 1_000_000
MAX_GENES = 1000

# The names that each column may have, as `heading_key` spells them. Of several, the one listed earlier is used.
_SYNONYMS = {
    "group": ("group", "groupname", "family", "locusname"),
    "gene": ("gene", "genename", "symbol", "member", "name"),
    "contig": ("contig", "chr", "chrom", "chromosome"),
    "start": ("start", "chromstart", "begin"),
    "end": ("end", "chromend", "stop"),
    "region": ("region", "locus", "position", "coordinates"),
}
_BED_COLUMNS = {"contig": 0, "start": 1, "end": 2, "gene": 3, "group": 4}


@dataclass(frozen=True)
class Member:
    """One row of the file."""

    gene: str
    region: Locus  # its contig is canonical
    row: Row


def read_paralogs(path: FilePath, reference: FilePath | None) -> list[Group]:
    """Return the groups of a file, with the parts and the differences that aligning their genes shows."""
    table = read_small_table(path, _find_columns, "group, gene, contig, start and end", _is_bed_row)
    for note in table.notes:
        logger.warning("%s: %s", table.path, note)
    members_by_group = _members_by_group(table)
    if reference is None:
        raise InputError("--paralogs needs --reference, in which covmodel finds the bases that tell the genes apart.")

    from covmodel.inputs.paralog_alignment import align_members  # its libraries are slow to import

    groups = []
    for name, members in members_by_group.items():
        group = align_members(name, {member.gene: member.region for member in members}, reference)
        if group is None:
            raise table.error(
                members[0].row,
                f"the genes of {name!r} share no stretch that is nearly the same in {reference}. "
                "Check their regions, and that those are of the same genome build.",
            )
        logger.info("The genes of %s differ at %d bases.", name, len(group.differences))
        groups.append(group)
    return groups


def targeted_paralogs(groups: list[Group], targets: pd.DataFrame) -> tuple[list[Group], list[str]]:
    """Return the groups cut down to some sorted targets, and a note on each that has none."""
    places = Coordinates(targets)
    targeted = {group.name: group.on_targets(places) for group in groups}
    notes = [
        f"No target lies where the paralogues {name} are alike, so they are not typed."
        for name, group in targeted.items()
        if group is None
    ]
    return [group for group in targeted.values() if group], notes


def _members_by_group(table: SmallTable) -> dict[str, list[Member]]:
    """Return the members of each group, once they are known to make sense."""
    if not 0 < len(table.rows) <= MAX_GENES:
        raise InputError(f"{table.path}: it lists {len(table.rows):,} genes. Give 2 to {MAX_GENES:,}.")
    for row in table.above:
        if not row.is_comment and sum(parse_position(cell) is not None for cell in row.cells) >= 2:
            raise table.error(row, "this gene lies above the header. Move the header to the top.")
    by_group = defaultdict(list)
    for row in table.rows:
        group, member = _read_row(table, row)
        by_group[group].append(member)
    for one, other in combinations([member for members in by_group.values() for member in members], 2):
        here, there = one.region, other.region
        is_shared = here.contig == there.contig and here.start <= there.end and there.start <= here.end
        if is_shared or one.gene.upper() == other.gene.upper():
            raise table.error(
                other.row, f"{other.gene!r} overlaps or repeats line {one.row.line}. Give each gene one region apart."
            )
    for name, members in by_group.items():
        if not 2 <= len(members) <= MAX_MEMBERS:
            which = f"the group {name!r}" if name else "the group without a name"
            raise table.error(
                members[0].row,
                f"{which} has {len(members)} genes, and needs 2 to {MAX_MEMBERS}. Name each gene's group.",
            )
    return {name or members[0].gene: members for name, members in by_group.items()}


def _read_row(table: SmallTable, row: Row) -> tuple[str, Member]:
    """Return a row's group and its member."""
    columns = table.columns or _BED_COLUMNS
    cells = {meaning: row.cells[column] for meaning, column in columns.items() if column < len(row.cells)}
    if "contig" in cells:
        start = parse_position(cells.get("start", ""))
        end = parse_position(cells.get("end", ""))
        counts_from_0 = not table.columns or is_bed_name(table.path)
        region = None if start is None or end is None else Locus(cells["contig"], start + counts_from_0, end)
    else:
        region = parse_locus(cells["region"])
    if not cells.get("gene") or region is None or not region.contig or not 0 < region.start <= region.end:
        raise table.error(row, "give the gene's name, its contig, and its start and end in whole bases.")
    if region.end - region.start >= MAX_GENE_BASES:
        raise table.error(row, f"the region is longer than the limit of {MAX_GENE_BASES:,} bases. Give just the gene.")
    region = region._replace(contig=canonical_contig(region.contig))
    return cells.get("group", ""), Member(gene=cells["gene"], region=region, row=row)


def _find_columns(cells: list[str]) -> dict[str, int]:
    """Return the meanings of a header's cells. It must name the gene, and its place in one of two ways."""
    columns = columns_named(cells, _SYNONYMS)
    if columns.keys() >= {"gene", "contig", "start", "end"}:
        return columns
    if columns.keys() >= {"gene", "region"}:
        return {meaning: columns[meaning] for meaning in ("group", "gene", "region") if meaning in columns}
    return {}


def _is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 3 and all(parse_position(cell) is not None for cell in cells[1:3])
