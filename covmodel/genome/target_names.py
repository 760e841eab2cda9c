"""The one rule that finds genes and exon numbers in a target's name, whoever made the kit.

A name is cut at commas and semicolons, and then into fields. What is left without places, accessions, numbers and
words such as `exon` are its genes. So all of these name BRCA1:

    BRCA1_12                                        by hand
    BRCA1.chr17.41197694.41197819                   Illumina
    ref|BRCA1,ref|NM_007294,ens|ENST00000357654     Agilent
    BRCA1;NM_007294.4                               Twist
    672(BRCA1)_1a                                   IDT
    GENE_ID=BRCA1;Pool=2                            Ion
"""

import re
import string
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_CACHED_PARTS = 1024  # by judgement: a part recurs in the targets of one gene, which are neighbours

# The page's script uses these two, so they must suit JavaScript too.
# The 2 of BRCA1-2 is a field, since some labs number their amplicons so. BRCA1-AS1 is another gene.
FIELD_BORDER = r"[_:|\s]|[-.](?=\d+(?:[_:|\s]|$))"
# No gene has a thousand exons, so a longer number is an identifier.
EXON_NUMBER = r"(?:exon|ex|cds|e)?[-._]?(\d{1,3})"

# Arrow applies these to whole columns, so they must suit RE2 too.
_PLACE = (
    r"_(?:exon|cds|utr[35]|intron)_\d+_\d+_chr\w+_\d+_[fr]"  # UCSC's, which counts along the contig and from 0
    r"|(?i:chr(?:\d+|[XY]|MT?))[-.:_]\d{3,}(?:[-.:_]+\d{3,})?"
    r"|\b(?:chr)?(?:\d\d?|[XY]|MT?):\d+-\d+"
)
_WORDS = (
    "exons?|ex|introns?|int|ivs|[35]?utr|promoter|amplicon|amp|tile|probe|bait|target|region|pool|snp|userdefined"
    "|cex|ref|entg|ens|ccds|mrna|mirna|hgnc"
)
_FILLER = rf"(?i:(?:{_WORDS})(?:[-.]?\d[-.\d]*[a-z]?)?|[-.\d]+[a-z]?|bin|nan?|none|null|unknown)"
_REFSEQ = "(?:N[CGMPR]|X[MPR])"  # XG is a gene
_LATER_ACCESSIONS = rf"(?:[,;](?:(?:ref\||ens\||ccds\|)?(?:{_REFSEQ}_|ENS[GT]|CCDS|AMPL)|mRNA\|[A-Z]+)[.\d]+)+([,;]|$)"
_NUMBERED_END = r"_(?:exon|ex)?\d+(,|$)"

_FIELD_BORDER = re.compile(FIELD_BORDER)
_BARE_EXON = re.compile(EXON_NUMBER)
_ANY_PLACE = re.compile(_PLACE)
_ANY_FILLER = re.compile(_FILLER)
_GENE_BORDER = re.compile("[+&/]")
_ACCESSION = re.compile(
    rf"(?<![A-Z0-9])(?:{_REFSEQ}(?:[-_]\d+|\d{{6,}})|ENS[EGPT]\d+|CCDS\d+|LRG_\d+(?:t\d+)?|rs\d\d+|AMPL\d+"
    r"|(?:HGNC|ClinID)[-:_]\d+|uc\d{3}[a-z]{3}|(?<=mRNA\|)[A-Z]+\d+|^\d+$)(?:\.\d+)?",
    re.IGNORECASE,
)
_VENDORS_PART = re.compile(r'[\w.(\[-][-\w.;:|()\[\]=+&/@" ]*')
_KEY_AND_VALUE = re.compile(r'\s*(?P<key>[\w ]+?)(?:=| ")(?P<value>.*)')
_GENE_KEY = re.compile(r"(?:hgnc|gene)s?[_ ]?(?:id|name|symbol)?|symbol", re.IGNORECASE)
_NAME_KEY = re.compile(r"name|id", re.IGNORECASE)
# Where a field starts without a sign of its own, as in BRCA1-ex2, BRCA1.E2 and BRCA1ex2.
_HIDDEN_BORDER = re.compile(
    rf"(?i:-(?=(?:{_WORDS}|cds)(?![a-z])|e\d)|\.(?=[a-z]))|(?<=[A-Z0-9]{{2}})(?=[Ee]x(?:on)?\d)"
)
_FIELD = re.compile(r'[^-._:|\s()\[\]"](?:[^_:|\s()\[\]"]*[^-._:|\s()\[\]"])?')
_ONE_FIELD = re.compile(r"[A-Za-z][-.A-Za-z0-9]*(?<![-.])")
_FILLER_AFTER_GENE = re.compile(r"(?:e|part)\d[-\d]*[a-z]?|part|cds[-.\d]*", re.IGNORECASE)  # CDS1 is also a gene
_SYMBOL = re.compile(r"[A-Z](?:[-A-Z0-9]|orf){2,}")
_NAMED_EXON = re.compile(rf"(?=[a-z]){EXON_NUMBER}[a-z]?(?:_(?P<next>\d*).*)?", re.IGNORECASE)


class Mention(NamedTuple):
    """A gene in a target's name."""

    gene: str
    exon: int | None


def mentions(name: str) -> list[Mention]:
    """Return the genes in a name. If it has none, its accessions stand for them."""
    parts = [part.strip() for part in name.split(",")]
    found = [mention for part in parts for mention in _read_part(part)]
    if not found:
        found = [mention for part in parts for mention in _read_accession(part)]
    return list(dict.fromkeys(found))


def gene_lists(names: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each name's index among the distinct lists of genes, and those lists, with commas between the genes."""
    # A genome has millions of names, so what differs within a gene is cut off in bulk, and only the rest is read.
    stem_t, distinct = _stems(pa.chunked_array(pa.array(names, pa.large_string())).combine_chunks())
    is_one_word = pc.match_substring_regex(distinct, "^[A-Za-z][A-Za-z0-9]*$")
    is_more_than_gene = pc.match_substring_regex(distinct, rf"^{_FILLER}$|[Ee]x(?:on)?\d")
    is_plain = pc.and_not(is_one_word, is_more_than_gene).to_numpy(zero_copy_only=False)
    lists = distinct.to_numpy(zero_copy_only=False)
    if is_plain.all():
        return stem_t, lists
    for i in np.flatnonzero(~is_plain).tolist():
        lists[i] = ",".join({mention.gene: None for mention in mentions(lists[i])})
    code_of_stem, distinct_lists = pd.factorize(lists)
    return code_of_stem[stem_t], np.asarray(distinct_lists, object)


def _stems(names: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return each name's index among what is left of names without places, later accessions and exon numbers."""
    # A search of all the text at once is far quicker than a pattern on each name, and most kits need neither pattern.
    text = bytes(names.buffers()[-1] or b"")
    unplaced = names
    if b":" in text or b"chr" in text.lower():
        unplaced = pc.replace_substring_regex(names, _PLACE, "")
        text = bytes(unplaced.buffers()[-1] or b"")
    if any(sign in text for sign in (b"|", b";", b",NM_", b",ENST", b",CCDS")):
        unplaced = pc.replace_substring_regex(unplaced, _LATER_ACCESSIONS, r"\1")

    # Names that differ only in the digits at their end are of one kind, and the slower patterns see each kind once.
    unnumbered = pc.ascii_rtrim(unplaced, string.digits)
    is_numbered_t = pc.and_(pc.ends_with(unnumbered, "_"), pc.not_equal(unnumbered, unplaced))
    zero, nothing = pa.array(["0", ""], names.type)
    renumbered = pc.binary_join_element_wise(unnumbered, zero, nothing)
    kind_t, kinds = _factorize(pc.if_else(is_numbered_t, renumbered, unplaced))
    stems = pc.replace_substring_regex(kinds, _NUMBERED_END, r"\1")
    has_cut_accession = pc.match_substring_regex(stems, f"(?:{_REFSEQ}|LRG)(?:,|$)")
    if pc.any(has_cut_accession).as_py():
        return _factorize(pc.if_else(has_cut_accession.take(kind_t), unplaced, stems.take(kind_t)))
    stem_of_kind, distinct = _factorize(stems)
    return stem_of_kind[kind_t], distinct


def _factorize(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    coded = texts.dictionary_encode()
    return coded.indices.to_numpy().astype(np.int64), coded.dictionary


def fields_of(gene: str) -> list[str]:
    """Return the fields of a gene's name, in upper case."""
    return _FIELD_BORDER.split(gene.upper())


def holds(mentioned: str, gene: str) -> bool:
    """Tell whether a gene that was asked for is one or more whole fields of one that a name mentions.

    So BRCA1 is found in `brca1_old`, and not in `BRCA10`.
    """
    if mentioned == gene:
        return True
    gene_fields = "_".join(fields_of(gene))
    mentioned_fields = "_".join(fields_of(mentioned))
    return f"_{gene_fields}_" in f"_{mentioned_fields}_"


def exon_numbers(name: str, gene: str) -> list[int]:
    """Return the numbers of a gene's exons in a name. A merged target may have several."""
    return [mention.exon for mention in mentions(name) if mention.exon is not None and holds(mention.gene, gene)]


def exon_number(name: str) -> int | None:
    """Return the exon number of a name that mentions just one exon."""
    found = mentions(name)
    return found[0].exon if len(found) == 1 else None


@lru_cache(maxsize=MAX_CACHED_PARTS)
def _read_part(part: str) -> list[Mention]:
    """Return the genes in a name without commas. One that no vendor would write is kept as it was typed."""
    if not part or part.upper() in ("N/A", "#N/A"):
        return []
    if _is_bare_gene(part):
        return [Mention(gene=part, exon=None)]  # as what follows would find, more slowly
    if not _VENDORS_PART.fullmatch(part):
        suffix = re.search(rf"[_:|]{EXON_NUMBER}$", part, re.IGNORECASE)
        if suffix is None:
            return [Mention(gene=part, exon=None)]
        return [Mention(gene=part[: suffix.start()], exon=int(suffix[1]))]

    labelled = []
    others = []
    for segment in part.split(";"):
        pair = _KEY_AND_VALUE.fullmatch(segment)
        if pair is None:
            others.append(segment)
        elif _GENE_KEY.fullmatch(pair["key"]):
            labelled.extend(_read_segment(pair["value"]))
        elif _NAME_KEY.fullmatch(pair["key"]):
            others.append(pair["value"])
    return labelled or [mention for segment in others for mention in _read_segment(segment)]


def _is_bare_gene(part: str) -> bool:
    """Tell whether a name is one field that is no filler, and holds no place, accession or hidden border."""
    if not _ONE_FIELD.fullmatch(part) or "chr" in part.lower():
        return False
    return not (_ANY_FILLER.fullmatch(part) or _ACCESSION.search(part) or _HIDDEN_BORDER.search(part))


@lru_cache(maxsize=MAX_CACHED_PARTS)
def _read_segment(segment: str) -> list[Mention]:
    """Return the genes in a name without commas, semicolons and keys."""
    text = _ACCESSION.sub("_", _ANY_PLACE.sub("_", segment))
    text = _HIDDEN_BORDER.sub("_", text)
    return [mention for piece in _GENE_BORDER.split(text) for mention in _read_fields(piece)]


def _read_fields(text: str) -> list[Mention]:
    """Return a gene for each run of fields that are no filler, with the exon that the filler after it tells."""
    genes: list[str] = []
    fillers: list[list[str]] = [[]]  # before the first gene, and after each
    gene_start = 0
    for field in _FIELD.finditer(text):
        continues_gene = bool(genes) and not fillers[-1]
        if _ANY_FILLER.fullmatch(field[0]) or (genes and _FILLER_AFTER_GENE.fullmatch(field[0])):
            fillers[-1].append(field[0])
        elif continues_gene and "|" not in text[gene_start : field.start()]:
            genes[-1] = text[gene_start : field.end()]
        elif not genes or continues_gene or _SYMBOL.fullmatch(field[0]):
            gene_start = field.start()
            genes.append(field[0])
            fillers.append([])
        else:
            fillers[-1].append(field[0])
    # A name that starts with a serial number ends with one too.
    is_serial = any(field.isdecimal() for field in fillers[0])
    exons = [_exon_in("_".join(after), is_serial) for after in fillers[1:]]
    return [Mention(gene=gene, exon=exon) for gene, exon in zip(genes, exons, strict=True)]


def _exon_in(filler: str, is_serial: bool) -> int | None:
    """Return the exon number in what follows a gene, unless it may as well be another number."""
    named = _NAMED_EXON.fullmatch(filler)
    if named:
        number = int(named[1])
        may_be_range = named["next"] == str(number + 1)
        return None if may_be_range else number
    bare = _BARE_EXON.fullmatch(filler)
    return int(bare[1]) if bare and not is_serial else None


def _read_accession(part: str) -> list[Mention]:
    """Return the first accession in a name without commas, as if it were a gene."""
    accession = _ACCESSION.search(part)
    if accession is None:
        return []
    rest = _ANY_PLACE.sub("", part[accession.end() :])
    return [Mention(gene=accession[0], exon=_exon_in(rest.strip("_:|"), is_serial=False))]
