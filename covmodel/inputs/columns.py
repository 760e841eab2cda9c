"""What each column of a count matrix or target table means, going by its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.genome.loci import LOCUS

COORDINATES = ("contig", "start", "end")
FRACTIONS = ("gc", "mappability", "duplicated")
BED_NAME_COLUMN = 3  # counted from 0, as the BED format has it
LOCUS_COLUMNS = 2  # `contig:start-end` is looked for in the first column, and after a column of row names
MAX_CACHED_NAMES = 64  # by judgement: the files of single samples repeat a few names, and every format looks at them

# A column's role is what it tells about a target. These are the names of each role, as `column_key` spells them.
# Of two columns that could name the target, the one that is listed earlier does.
# R turns the punctuation at the start of `#chr` or `'start'` into `X.`, and old Bioconductor calls a contig a space.
_SYNONYMS = {
    "contig": "contig contigname chr chrom chromosome seqname seqnames xchr xchrom space",
    "start": "start chromstart begin startpos startposition ampliconstart xstart",
    "end": "end chromend stop endpos endposition ampliconend xend",
    "name": "name names targetname target targetid targeta gene genes genename genesymbol symbol geneid hgncsymbol "
    "exon exonid amplicon ampliconid region interval probe bait id locus attributes",
    "gc": "gc gccontent gcfraction fractiongc gcpercent percentgc pctgc gcpct gcbias",
    "mappability": "mappability mapability mapp",
    "duplicated": "duplicated segmentalduplicationcontent segmentalduplication segdup segdups",
}
_ROLE_OF_KEY = {key: role for role, keys in _SYNONYMS.items() for key in keys.split()}
# A column with one of these names gives the gene, if another column names the target.
_GENE_KEYS = ("gene", "genes", "genename", "genesymbol", "symbol", "geneid", "hgncsymbol", "attributes")
# Columns that describe the target, and that covmodel has no use for.
_UNUSED_ANNOTATION = re.compile(
    r"(target|exon|region|interval|amplicon|bin|gene)?(length|len|width|size|number|index)|strand|score|transcript(id)?"
    r"|annotation|description|comments?|remarks?|notes?|pool|total|sum|mean|median|average|depth|log2|unnamed:\d+"
    r"|indexlevel\d+|(n|num|numberof)(probe|bait|exon|base|read|amplicon)s|(gc|n|at)(count|bases)|(mean|median)?mapq"
    r"|(entrez|hgnc|omim|mim)(gene)?(id)?|pos|position|mid|midpoint|tile|tier"
    r"|improperpairs[\dxy]*|(total|average|mean|median)(coverage|depth|reads|counts?)|ontarget|duplicationrate|reptiming"
    r"|(thick|tx|cds|gene|exon|insert)(start|end)|itemrgb|block(count|sizes|starts)|(exon)?rank|exon(no|num|count)"
    r"|(primer)?pool(id|no|number)?|(cyto)?band|refseq(id)?|ensembl(gene)?(id)?|bases(covered)?|rownames?|rowid"
)
# What R and its packages call a column of row names that was saved and read again. Elsewhere, X may be a sample.
_ROW_NAMES = re.compile(r"X(\.\d+)?|V1|\.\.\.\d+|rn|row|")
_PUNCTUATION = re.compile(r"[\s_.#%()'-]")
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
            if role in (*COORDINATES, "locus") or (role == "name" and index <= BED_NAME_COLUMN):
                expected.add(index)
        others = [name for index, name in enumerate(self.names) if name and index not in expected]
        notes = []
        if others:
            notes.append(f"these columns are annotations, not samples: {', '.join(others)}.")
        if self.zero_based:
            notes.append("the header or the name is that of a BED or GATK-SV file, so starts were read as 0-based.")
        return notes


@lru_cache(maxsize=MAX_CACHED_NAMES)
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


def locus_column(cells: Sequence[str]) -> int | None:
    """Return the column in which a row gives its target as `contig:start-end`, or None if it does not."""
    for index, cell in enumerate(cells[:LOCUS_COLUMNS]):
        locus = LOCUS.fullmatch(cell)
        if locus and locus["end"]:
            return index
    return None


def is_locus_row(cells: list[str]) -> bool:
    """Tell whether a row gives its target as `contig:start-end`, and has more columns after that."""
    index = locus_column(cells)
    return index is not None and index + 1 < len(cells)


def is_bed_row(cells: list[str]) -> bool:
    """Tell whether a row starts with a contig and two positions."""
    return len(cells) >= len(COORDINATES) and bool(cells[0]) and all(map(_POSITION.fullmatch, cells[1:3]))


def is_bed_name(path: str) -> bool:
    """Tell whether a file is named as a BED, be it compressed or not."""
    return bool(re.search(r"\.bed(\.b?gz)?$", path, re.IGNORECASE))


def sample_columns(names: Sequence[str]) -> Iterator[int]:
    """Yield the columns whose names do not describe a target."""
    first = _count_row_name_columns(names)
    for index, name in enumerate(names[first:], first):
        key = column_key(name)
        if name and key not in _ROLE_OF_KEY and not _UNUSED_ANNOTATION.fullmatch(key):
            yield index


def _count_row_name_columns(names: Sequence[str]) -> int:
    """Return how many columns of row names stand before a first column that describes the target."""
    for index, name in enumerate(names):
        if not _ROW_NAMES.fullmatch(name):
            return index if column_key(name) in _ROLE_OF_KEY else 0
    return 0


def find_columns(
    names: Sequence[str], where: str, named_as_bed: bool = False, first_row: Sequence[str] = ()
) -> Columns:
    """Return the meaning of a header's columns. A file that is named as a BED is 0-based whatever its header.

    If the header names no coordinates, the `first_row` below it may show a column of `contig:start-end`.
    """
    _check_sample_count(len(names) - len(_SYNONYMS), where)  # before any work on each name
    locus = None if has_coordinate_columns(names) else locus_column(first_row)
    if locus is not None:
        return _locus_columns(names, locus, first_row, where)
    samples = list(sample_columns(names))
    roles = _find_roles(names, set(range(len(names))).difference(samples), where)
    for role in COORDINATES:
        if role not in roles:
            raise InputError(f"{where}: there is no {role} column. Give the columns contig, start and end.")
    zero_based = named_as_bed or _is_zero_based(names[roles["contig"]], names[roles["start"]], where)
    return Columns(names=names, roles=roles, samples=samples, zero_based=zero_based)


def _locus_columns(names: Sequence[str], locus: int, first_row: Sequence[str], where: str) -> Columns:
    """Return the columns of a table that gives its targets as `contig:start-end`, which is always 1-based."""
    samples = [index for index in sample_columns(names) if index > locus]
    roles = _find_roles(names, set(range(len(names))).difference([locus, *samples]), where)
    if not names[locus] and roles.get("name") == locus + 1 and first_row[locus + 1].isdecimal():
        raise InputError(
            f"{where}: the rows have one column more than the header, and {names[locus + 1]!r} stands above numbers. "
            "Give each column its name."
        )
    shown_names = list(names)
    shown_names[locus] = names[locus] or "the row's name"
    return Columns(names=shown_names, roles=roles | {"locus": locus}, samples=samples, zero_based=False)


def _find_roles(names: Sequence[str], indices: set[int], where: str) -> dict[str, int]:
    """Return the column of each role that one of these columns has."""
    keys = {index: column_key(names[index]) for index in sorted(indices)}
    candidates: dict[str, list[int]] = {}
    for index, key in keys.items():
        if key in _ROLE_OF_KEY:
            candidates.setdefault(_ROLE_OF_KEY[key], []).append(index)
    for role in (*COORDINATES, *FRACTIONS):
        # ExomeDepth's manual copies `space` to a column `chromosome`, and keeps both.
        found = [repr(names[index]) for index in candidates.get(role, []) if keys[index] != "space"]
        if len(found) > 1:
            raise InputError(f"{where}: the columns {' and '.join(found)} both mean {role}. Rename or remove one.")

    def preference(index: int) -> int:
        return list(_ROLE_OF_KEY).index(keys[index])

    roles = {role: min(found, key=preference) for role, found in candidates.items()}
    genes = [index for index in candidates.get("name", []) if keys[index] in _GENE_KEYS]
    if genes and roles["name"] not in genes:
        roles["gene"] = min(genes, key=preference)
    return roles


def _is_zero_based(contig_name: str, start_name: str, where: str) -> bool:
    """Tell whether the names of these two columns are those of a BED or of GATK-SV, even after R has read them."""
    is_marked = contig_name.startswith(("#", "'"))
    contig_key = column_key(contig_name)
    if column_key(start_name) == "chromstart" or contig_key in ("xchr", "xchrom"):
        return True
    if is_marked and contig_key in ("chr", "chrom"):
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
