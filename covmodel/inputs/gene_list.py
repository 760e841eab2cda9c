"""The genes and regions that were requested for a patient, from a plain list or a table such as PanelApp's."""

import re
import unicodedata
from dataclasses import dataclass

from covmodel.core.display import listed
from covmodel.errors import InputError
from covmodel.genome.builds import BUILDS, builds_named_in
from covmodel.genome.loci import Locus, parse_locus, tidy_loci
from covmodel.inputs.small_table import (
    BLANKS,
    SmallTable,
    columns_named,
    heading_key,
    parse_position,
    quoted,
    read_small_table,
)
from covmodel.io.grids import Row
from covmodel.io.text import FilePath

ANY_BUILD = ""  # stands for the build of positions whose list names none

# The names that each column may have, as `heading_key` spells them. Of several, the one listed earlier is used.
_GENE_HEADINGS = (
    *("genesymbol", "genesymbols", "hgncsymbol", "hgncgenesymbol", "approvedsymbol", "approvedgenesymbol", "symbol"),
    *("symbols", "hugosymbol", "gene", "genes", "genename", "genenames", "externalgenename", "genelist"),
)
_SYNONYMS = {
    "gene": _GENE_HEADINGS,
    "name": ("entityname", "entitysymbol", "iscaid", "regionname", "name"),
    "kind": ("entitytype", "type"),
    "locus": ("genomiclocation", "location", "coordinates", "locus", "region"),
    "contig": ("positionchromosome", "chromosome", "chrom", "chr", "contig"),
    "start": ("start",),
    "end": ("end", "stop"),
    **{f"{build}{end}": (f"position{build}{end}".lower(),) for build in BUILDS for end in ("start", "end")},
}
_R_HEADERS = (["x"], ["V1"])  # what R calls a column that has no name

_SEPARATOR = re.compile(r"[,;|]|/(?=[A-Za-z]\w)")
_ASIDE = re.compile(r"\([^()]*\)|\s#.*")
_DATE = re.compile(  # such as 2-Sep, for SEPT2
    r"\d{1,2}[-./][^\W\d]{3,4}([-./]\d+)?|(?i:mar|sep|oct|nov|dec|feb|apr)-\d\d|\d+[-./]\d\d?[-./]\d+"
)


@dataclass(frozen=True)
class ListedRegion:
    """A region that was requested, with its place on each build that the list gives one for."""

    name: str
    loci: dict[str, Locus]  # by build, or by ANY_BUILD

    def locus(self, genome: str | None) -> Locus | None:
        """Return its place on a build, or None if the list does not tell. An unknown build may be the list's only."""
        if genome is None and len(self.loci) == 1:
            return next(iter(self.loci.values()))
        return self.loci.get(genome or ANY_BUILD) or self.loci.get(ANY_BUILD)


@dataclass(frozen=True)
class GeneList:
    """What a list asks for, in its order, and notes on the parts of it that cannot be judged."""

    genes: list[str]
    regions: list[ListedRegion]
    notes: list[str]


def read_gene_list(path: FilePath) -> GeneList:
    """Read all the names in a plain list, or those in a table's column of genes."""
    table = read_small_table(path, _find_columns, "the column gene (or give nothing but the genes)", _is_plain_row)
    found = GeneList(genes=[], regions=[], notes=list(table.notes))
    _note_rows_above(table, found)
    named_builds = builds_named_in(" ".join(cell for row in table.above for cell in row.cells))
    build = named_builds[0] if len(named_builds) == 1 else ANY_BUILD
    repeats = []
    unread = []
    for row in table.rows:
        n_entries = len(found.genes) + len(found.regions)
        if table.cell(row, "kind").casefold() == "str":
            repeats.append(table.cell(row, "name") or table.cell(row, "gene"))
            continue
        if not row.is_comment:
            _add_row(table, row, build, found)
        if len(found.genes) + len(found.regions) == n_entries:
            unread.append(f"line {row.line} ({quoted(row)})")
    if repeats:
        found.notes.append(f"Read depth cannot show repeat expansions, so these were not judged: {', '.join(repeats)}.")
    if unread:
        found.notes.append(f"Rows of the gene list that name no gene or start with # were left out: {listed(unread)}.")
    if not found.genes and not found.regions:
        raise InputError(" ".join([f"{table.path}: no row names a gene or a region. List some.", *found.notes]))
    return found


def _find_columns(cells: list[str]) -> dict[str, int]:
    """Return the meanings of a header's cells."""
    filled = [cell for cell in cells if cell]
    if filled in _R_HEADERS:
        return {"gene": cells.index(filled[0])}
    columns = columns_named(cells, _SYNONYMS)
    has_places = "locus" in columns or {"contig", "start", "end"} <= columns.keys()
    return columns if "gene" in columns or "name" in columns or has_places else {}


def _add_row(table: SmallTable, row: Row, build: str, found: GeneList) -> None:
    """Add a row's genes, or else its region."""
    if not table.headings:
        for cell in row.filled:
            _add_names(table, row, cell, build, found)
        return
    kind = table.cell(row, "kind").casefold()
    name = _value(table, row, "name")
    genes = _value(table, row, "gene")
    if not genes and kind == "gene":
        genes = name
    if genes and kind != "region":
        _add_names(table, row, genes, build, found)
        return
    loci = _loci(table, row, build)
    if loci or kind == "region" or name.startswith("ISCA-"):
        places = [f"{locus.contig}:{locus.start}-{locus.end}" for locus in loci.values()]
        found.regions.append(ListedRegion(name=name or genes or next(iter(places), f"line {row.line}"), loci=loci))
    elif "gene" not in table.columns:
        _add_names(table, row, name, build, found)


def _value(table: SmallTable, row: Row, meaning: str) -> str:
    """Return a cell, or nothing for any of the usual ways to write that it is blank."""
    cell = table.cell(row, meaning)
    return "" if cell.casefold() in BLANKS else cell


def _add_names(table: SmallTable, row: Row, cell: str, build: str, found: GeneList) -> None:
    """Add the genes and typed regions in one cell."""
    if fault := _fault(cell):
        raise table.error(row, fault)
    if "(" in cell:
        found.notes.append(f"The words in brackets on line {row.line} of the gene list were not read: {cell!r}.")
    for phrase in _phrases(cell):
        for word in phrase:
            if (locus := _typed_locus(word)) is None:
                found.genes.append(word)
            else:
                found.regions.append(ListedRegion(name=word, loci={build: _checked(table, row, locus)}))


def _phrases(cell: str) -> list[list[str]]:
    """Return the words of each part of a cell, without asides and what a word processor or a web page adds."""
    visible = "".join(letter for letter in unicodedata.normalize("NFKC", cell) if unicodedata.category(letter) != "Cf")
    text = re.sub("[\N{HYPHEN}-\N{EM DASH}]", "-", _ASIDE.sub(" ", visible))
    if re.search(r":\s*\d", text):
        text = tidy_loci(text)
    phrases = []
    for part in _SEPARATOR.split(text):
        words = [word.strip("\"'*.\N{BULLET}\N{DAGGER}") for word in part.split()]
        phrases.append([word for word in words if word not in ("", "-")])
    return phrases


def _fault(cell: str) -> str | None:
    """Return why a cell cannot be taken for genes, or None if it can."""
    advice = "Give nothing but genes, or a table with a header in which their column is called gene."
    for phrase in _phrases(cell):
        for word in phrase:
            if _DATE.fullmatch(word):
                return f"{word!r} looks like a gene that a spreadsheet turned into a date. Type it again, as text."
            is_name = any(letter.isalpha() for letter in word) and not word.startswith("#")
            if not (is_name or _typed_locus(word)) or heading_key(word) in _GENE_HEADINGS:
                return f"{word!r} is not the name of a gene. {advice}"
        if len(phrase) > 1 and any(word.isalpha() and not word.isupper() for word in phrase):
            return f"{' '.join(phrase)!r} is not the name of a gene. {advice}"
    return None


def _is_plain_row(cells: list[str]) -> bool:
    """Tell whether a row starts a list without a header, and is not its title."""
    phrases = [phrase for cell in cells for phrase in _phrases(cell)]
    return any(len(phrase) == 1 or "".join(phrase).isupper() for phrase in phrases) or not any(map(_fault, cells))


def _note_rows_above(table: SmallTable, found: GeneList) -> None:
    """Note the titles above a table. Refuse genes there, as in a list that was sorted with its header."""
    titles = [row for row in table.above if not row.is_comment]
    column = table.columns.get("gene", 0)
    for row in titles:
        cell = "".join(row.cells[column : column + 1])
        if table.headings and cell.isupper() and cell.isalnum():
            raise table.error(row, f"{cell!r} lies above the header. Move the header to the top, or put # before it.")
    if titles:
        found.notes.append(f"These lines above the gene list were taken for its title: {listed(map(quoted, titles))}.")


def _typed_locus(word: str) -> Locus | None:
    """Return the interval in a word like chr1:5-9. An identifier like HGNC:1100 has none."""
    return parse_locus(word) if "-" in word.partition(":")[2] else None


def _loci(table: SmallTable, row: Row, build: str) -> dict[str, Locus]:
    """Return a row's place on each build that it has one for. `build` is that of columns which name none."""
    loci = {}
    if typed := _typed_locus(tidy_loci(table.cell(row, "locus"))):
        loci[build] = _checked(table, row, typed)
    contig = _value(table, row, "contig").removesuffix(".0")
    for prefix in (ANY_BUILD, *BUILDS):
        texts = [_value(table, row, f"{prefix}{end}") for end in ("start", "end")]
        if not any(texts):
            continue
        start, end = map(parse_position, texts)
        if not contig or start is None or end is None:
            raise table.error(row, "give the region a chromosome, and a start and an end in whole bases.")
        loci[prefix or build] = _checked(table, row, Locus(contig=contig, start=start, end=end))
    return loci


def _checked(table: SmallTable, row: Row, locus: Locus) -> Locus:
    """Return a locus that starts at base 1 or later, or refuse a reversed one."""
    if locus.end < locus.start:
        raise table.error(row, "the region is reversed. Give the lower position first.")
    return locus._replace(start=max(locus.start, 1))
