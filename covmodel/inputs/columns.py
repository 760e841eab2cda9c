"""What each column of a count matrix or target table means, going by its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from covmodel.core import limits
from covmodel.errors import InputError

COORDINATES = ("contig", "start", "end")
FRACTIONS = ("gc", "mappability", "duplicated")
BED_NAME_COLUMN = 3  # counted from 0, as the BED format has it

# A column's role is what it tells about a target. These are the names of each role, as `column_key` spells them.
# Of two columns that could name the target, the one that is listed earlier does.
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
_ROLE_OF_KEY = {key: role for role, keys in _SYNONYMS.items() for key in keys.split()}
# Columns that describe the target, and that covmodel has no use for.
_UNUSED_ANNOTATION = re.compile(
    r"(target|exon|region|interval|amplicon|bin|gene)?(length|len|width|size|number|index)|strand|score|transcript(id)?"
    r"|annotation|description|comments?|remarks?|notes?|pool|total|sum|mean|median|average|depth|log2|unnamed:\d+"
    r"|indexlevel\d+|(n|num|numberof)(probe|bait|exon|base|read|amplicon)s|(gc|n|at)(count|bases)|(mean|median)?mapq"
    r"|(entrez|hgnc|omim|mim)(gene)?(id)?|pos|position|mid|midpoint|tile|tier"
)
_PUNCTUATION = re.compile(r"[\s_.#%()-]")
_POSITION = re.compile(r"\d[\d,.]*([eE]\+?\d+)?")


@dataclass(frozen=True)
class Columns:
    """Which columns of a table describe the targets, and which hold samples. Columns are counted from 0."""

    names: Sequence[str]
    roles: dict[str, int]  # the column of contig, start and end (or of a locus), and of any name and fractions
    samples: list[int]
    zero_based: bool  # whether starts count from 0, as in BED

    @property
    def sample_names(self) -> list[str]:
        """The names of the columns that hold samples."""
        return [self.names[index] for index in self.samples]

    def notes(self) -> list[str]:
        """Return notes on how a matrix was read. They list the annotations, since a sample could be called `GC`."""
        expected = set(self.samples)
        for role, index in self.roles.items():
            if role in COORDINATES or (role == "name" and index <= BED_NAME_COLUMN):
                expected.add(index)
        others = [name for index, name in enumerate(self.names) if name and index not in expected]
        notes = []
        if others:
            notes.append(f"these columns are annotations, not samples: {', '.join(others)}.")
        if self.zero_based:
            notes.append("the header or the name is that of a BED or GATK-SV file, so starts were read as 0-based.")
        return notes


def column_key(name: str) -> str:
    """Return a column's name in lower case and without punctuation."""
    return _PUNCTUATION.sub("", name.casefold())


def has_coordinate_columns(names: Sequence[str]) -> bool:
    """Tell whether a header names a contig, a start and an end."""
    lacking = set(COORDINATES)
    for name in names:
        lacking.discard(_ROLE_OF_KEY.get(column_key(name), ""))
        if not lacking:
            return True
    return False


def is_bed_row(cells: list[str]) -> bool:
    """Tell whether a row starts with a contig and two positions."""
    return len(cells) >= len(COORDINATES) and bool(cells[0]) and all(map(_POSITION.fullmatch, cells[1:3]))


def is_bed_name(path: str) -> bool:
    """Tell whether a file is named as a BED, be it compressed or not."""
    return bool(re.search(r"\.bed(\.b?gz)?$", path, re.IGNORECASE))


def sample_columns(names: Sequence[str]) -> Iterator[int]:
    """Yield the columns whose names do not describe a target."""
    for index, name in enumerate(names):
        key = column_key(name)
        if name and key not in _ROLE_OF_KEY and not _UNUSED_ANNOTATION.fullmatch(key):
            yield index


def find_columns(names: Sequence[str], where: str, named_as_bed: bool = False) -> Columns:
    """Return the meaning of a header's columns. A file that is named as a BED is 0-based whatever its header."""
    _check_sample_count(len(names) - len(_SYNONYMS), where)  # before any work on each name
    samples = list(sample_columns(names))
    others = sorted(set(range(len(names))).difference(samples))
    roles = _find_roles(names, others, where)
    zero_based = named_as_bed or _is_zero_based(names[roles["contig"]], names[roles["start"]], where)
    return Columns(names=names, roles=roles, samples=samples, zero_based=zero_based)


def _find_roles(names: Sequence[str], indices: list[int], where: str) -> dict[str, int]:
    """Return the column of each role that one of these columns has."""
    candidates: dict[str, list[int]] = {}
    for index in indices:
        role = _ROLE_OF_KEY.get(column_key(names[index]))
        if role is not None:
            candidates.setdefault(role, []).append(index)
    for role in (*COORDINATES, *FRACTIONS):
        found = [repr(names[index]) for index in candidates.get(role, [])]
        if len(found) > 1:
            raise InputError(f"{where}: the columns {' and '.join(found)} both mean {role}. Rename or remove one.")
        if not found and role in COORDINATES:
            raise InputError(f"{where}: there is no {role} column. Give the columns contig, start and end.")

    def preference(index: int) -> int:
        return list(_ROLE_OF_KEY).index(column_key(names[index]))

    return {role: min(found, key=preference) for role, found in candidates.items()}


def _is_zero_based(contig_name: str, start_name: str, where: str) -> bool:
    """Tell whether the names of these two columns are those of a BED or of GATK-SV."""
    if column_key(start_name) == "chromstart" or contig_name.casefold() in ("#chr", "#chrom"):
        return True
    if contig_name.startswith("#"):
        raise InputError(
            f"{where}: a header that starts with {contig_name!r} leaves open whether starts are 0-based, as in BED. "
            "Name the column 'contig' if they are 1-based, or '#chrom' if they are 0-based."
        )
    return False


def check_sample_names(names: Sequence[str], where: str, seen: dict[str, str]) -> None:
    """Refuse blank and repeated names, and add the others to `seen`, which tells where each sample was found."""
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
