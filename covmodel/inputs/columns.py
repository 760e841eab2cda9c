"""What each column of a count matrix or target table means, going by its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from covmodel.core import limits
from covmodel.errors import InputError

COORDINATES = ("contig", "start", "end")
FRACTIONS = ("gc", "mappability", "duplicated")

# Spelt as `column_key` gives them. Of two columns that could name the target, the one listed earlier does.
_SYNONYMS = {
    "contig": "contig contigname chr chrom chromosome seqname seqnames",
    "start": "start chromstart begin startpos startposition",
    "end": "end chromend stop endpos endposition",
    "name": "name names targetname target targetid gene genes genename genesymbol symbol geneid "
    "exon exonid amplicon ampliconid region interval probe bait id",
    "gc": "gc gccontent gcfraction fractiongc gcpercent percentgc pctgc gcpct",
    "mappability": "mappability mapability mapp",
    "duplicated": "duplicated segmentalduplicationcontent segmentalduplication segdup segdups",
}
_ROLES = {key: (role, rank) for role, keys in _SYNONYMS.items() for rank, key in enumerate(keys.split())}
_OTHER_ANNOTATION = re.compile(
    r"(target|exon|region|interval|amplicon|bin|gene)?(length|len|width|size|number|index)|strand|score|transcript(id)?"
    r"|annotation|description|comments?|remarks?|notes?|pool|total|sum|mean|median|average|depth|log2|unnamed:\d+"
    r"|indexlevel\d+|(n|num|numberof)(probe|bait|exon|base|read|amplicon)s|(gc|n|at)(count|bases)|(mean|median)?mapq"
    r"|(entrez|hgnc|omim|mim)(gene)?(id)?|pos|position|mid|midpoint|tile|tier"
)
_PUNCTUATION = re.compile(r"[\s_.#%()-]")
_POSITION = re.compile(r"\d[\d,.]*([eE]\+?\d+)?")


def column_key(name: str) -> str:
    """A column's name without case or punctuation."""
    return _PUNCTUATION.sub("", name.casefold())


def names_coordinates(names: list[str]) -> bool:
    return len(names) >= 3 and {_ROLES[key][0] for key in map(column_key, names) if key in _ROLES}.issuperset(
        COORDINATES
    )


def is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 3 and bool(cells[0]) and all(map(_POSITION.fullmatch, cells[1:3]))


def is_bed_name(path: str) -> bool:
    return bool(re.search(r"\.bed(\.b?gz)?$", path, re.IGNORECASE))


@dataclass(frozen=True)
class Columns:
    names: Sequence[str]
    roles: dict[
        str, int
    ]  # the column of contig, start and end (or a locus), and of name and each fraction where present
    samples: list[int]
    zero_based: bool

    def notes(self) -> list[str]:
        """Says which columns of a matrix are not samples, since a sample could be called `GC` or `Gene`."""
        plain = {index for role, index in self.roles.items() if role in COORDINATES or (role == "name" and index < 4)}
        taken = plain.union(self.samples)
        others = [name for index, name in enumerate(self.names) if name and index not in taken]
        notes = [f"these columns are annotations, not samples: {', '.join(others)}."] if others else []
        if self.zero_based:
            notes.append("the header or the name is that of a BED or GATK-SV file, so starts were read as 0-based.")
        return notes


def find_columns(names: Sequence[str], where: str, bed: bool = False) -> Columns:
    """`bed` says that the file is named as a BED, and so is 0-based whatever its header."""
    _check_sample_count(len(names) - len(_SYNONYMS), where)  # before any work on each name
    candidates: dict[str, list[tuple[int, int]]] = {}
    samples = []
    for index, name in enumerate(names):
        key = column_key(name)
        if key in _ROLES:
            role, rank = _ROLES[key]
            candidates.setdefault(role, []).append((rank, index))
        elif name and not _OTHER_ANNOTATION.fullmatch(key):
            samples.append(index)
    for role in (*COORDINATES, *FRACTIONS):
        found = [repr(names[index]) for _, index in candidates.get(role, [])]
        if len(found) > 1:
            raise InputError(f"{where}: the columns {' and '.join(found)} both mean {role}. Rename or remove one.")
        if not found and role in COORDINATES:
            raise InputError(f"{where}: there is no {role} column. Give the columns contig, start and end.")
    roles = {role: min(found)[1] for role, found in candidates.items()}
    return Columns(names, roles, samples, bed or _is_zero_based(names[roles["contig"]], names[roles["start"]], where))


def _is_zero_based(contig: str, start: str, where: str) -> bool:
    if column_key(start) == "chromstart" or contig.casefold() in ("#chr", "#chrom"):
        return True
    if contig.startswith("#"):
        raise InputError(
            f"{where}: a header that starts with {contig!r} leaves open whether starts are 0-based, as in BED. "
            "Name the column 'contig' if they are 1-based, or '#chrom' if they are 0-based."
        )
    return False


def check_sample_names(names: Sequence[str], where: str, seen: dict[str, str]) -> None:
    """Adds the names to `seen`, which tells where each sample of the cohort was found."""
    if not names:
        raise InputError(f"{where}: there are no samples. Add a column of counts for each, after contig, start, end.")
    _check_sample_count(len(seen) + len(names), where)
    for name in names:
        if not name.strip() or re.search(r"[\t\r\n\0]", name):
            raise InputError(f"{where}: the sample name {name!r} is blank, or holds a tab or line break. Rename it.")
        if name in seen:
            raise InputError(
                f"{where}: the sample name {name!r} is repeated; it is also in {seen[name]}. Rename or remove one."
            )
        seen[name] = where


def _check_sample_count(n_samples: int, where: str) -> None:
    if n_samples > limits.MAX_SAMPLES:
        raise InputError(f"{where}: the cohort is past the limit of {limits.MAX_SAMPLES:,} samples. Split it.")
