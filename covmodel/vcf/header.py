"""The header of a VCF, which declares its contigs, alleles, filters and fields."""

import re
from collections.abc import Iterable

from covmodel.data.no_calls import DESCRIPTIONS
from covmodel.hmm.emissions import N_STATES
from covmodel.io.names import percent_encoded
from covmodel.vcf.contigs import ContigLengths, contig_name
from covmodel.version import __version__

# These characters are percent-encoded, because the format does not allow them there.
_NOT_IN_SAMPLE = re.compile(r"[\0-\x1f]")

ALLELES = {"DEL": "Fewer copies than the sample's ploidy", "DUP": "More copies than the sample's ploidy"}
FILTERS = {
    "PASS": "A call of quality 10 or more, in a sample that did not fail and outside its no-calls",
    "other_call": "The sample has a PASS call here, in another record",
    "uncalled": "The depth fits another copy number than the ploidy, but gave no PASS call",
    "failed_sample": "The sample failed quality control",
    **{reason.word: description.removesuffix(".") for reason, description in DESCRIPTIONS.items()},
}
# Each field has its Number, Type and Description.
INFO_FIELDS = {
    "END": (1, "Integer", "Last base of the last target"),
    "SVLEN": (".", "Integer", "Bases from POS to END, negative for a deletion"),
    "SVTYPE": (1, "String", "DEL or DUP, for tools that do not read ALT"),
    "SVCLAIM": ("A", "String", "D: the evidence is read depth"),
    "IMPRECISE": (0, "Flag", "Depth does not show the breakpoints"),
    "OUTER_START": (1, "Integer", "The event may start as early as this base"),
    "INNER_START": (1, "Integer", "A mosaic may start as late as this base"),
    "INNER_STOP": (1, "Integer", "A mosaic may end as early as this base"),
    "OUTER_STOP": (1, "Integer", "The event may end as late as this base, or without it at the contig's end"),
    "SITE": (1, "String", "The site that groups this extent with similar ones"),
    "CARRIERS": (1, "Integer", "People of the cohort with a PASS call in the site"),
    "FREQUENCY": (1, "Float", "Their share of the people who could be called there"),
    "GENES": (".", "String", "From the annotation, or else from the names of the targets"),
    "TRANSCRIPTS": (".", "String", "The transcript of each of GENES. Only with an annotation"),
    "EXONS": (".", "String", "Those covered in each of TRANSCRIPTS, such as 2-4+7, or intron or other_transcript"),
    "CAUTION": (".", "String", "Why the depth of some targets may mislead"),
}
FORMAT_FIELDS = {
    "GT": (1, "String", "Genotype. It holds the ALT allele only for a PASS call of this extent"),
    "CN": (1, "Integer", f"Total copies. {N_STATES - 1} means that many or more"),
    "CNQ": (1, "Float", "Phred-scaled chance that CN is wrong"),
    "FT": (1, "String", "PASS for a call, or why the genotype is missing"),
    "QS": (1, "Float", "Phred-scaled chance that there is no CNV at any of the targets"),
    "QSS": (1, "Float", "Phred-scaled chance that the call starts at another target"),
    "QSE": (1, "Float", "Phred-scaled chance that the call ends at another target"),
    "NP": (1, "Integer", "Targets in the call, without masked ones"),
    "RATIO": (1, "Float", "Observed over expected reads"),
    "FRACTION": (1, "Float", "Share of cells that have CN copies. Under 1 for a mosaic"),
}
# Records have these after the others, if the run had a pedigree.
FAMILY_FIELDS = {
    "INH": (1, "String", "Which parent carries a child's call. With _in_part, not all of its change of copies"),
    "INHQ": (1, "Float", "Phred-scaled chance that INH is wrong"),
    "INHNOTE": (".", "String", "What is doubtful or unusual about INH"),
}


def header_bytes(samples: Iterable[str], lengths: ContigLengths, genome: str | None, *extra_lines: str) -> bytes:
    """Return the whole header, down to the line that names the samples."""
    lines = ["##fileformat=VCFv4.3", f"##source=covmodel {__version__}"]
    if genome:
        lines.append(f"##reference={genome}")
    lines.extend(extra_lines)
    for contig, length in lengths.items():
        length_field = f",length={length}" if length else ""
        lines.append(f"##contig=<ID={contig_name(contig)}{length_field}>")
    for kind, descriptions in (("ALT", ALLELES), ("FILTER", FILTERS)):
        for key, description in descriptions.items():
            lines.append(f'##{kind}=<ID={key},Description="{description}">')
    for kind, fields in (("INFO", INFO_FIELDS), ("FORMAT", FORMAT_FIELDS | FAMILY_FIELDS)):
        for key, (number, value_type, description) in fields.items():
            lines.append(f'##{kind}=<ID={key},Number={number},Type={value_type},Description="{description}">')
    names = "\t".join(percent_encoded(name, _NOT_IN_SAMPLE) for name in samples)
    lines.append(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n")
    return "\n".join(lines).encode()
