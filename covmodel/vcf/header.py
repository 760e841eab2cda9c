"""The header of a VCF, which declares its contigs, alleles, filters and fields."""

import re
from collections.abc import Iterable
from functools import cache

import pandas as pd

from covmodel.data.no_calls import DESCRIPTIONS
from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.genome.contigs import canonical_contig
from covmodel.hmm.emissions import N_STATES
from covmodel.io.names import percent_encoded
from covmodel.version import __version__

ContigLengths = dict[str, int | None]

# These characters are percent-encoded, because the format does not allow them there.
_NOT_IN_SAMPLE = re.compile(r"[\0-\x1f]")
_NOT_IN_CONTIG = re.compile(r"[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]|^[*=#]")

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
    "SVLEN": ("A", "Integer", "Bases from POS to END"),
    "SVTYPE": (1, "String", "DEL or DUP, for tools that do not read ALT"),
    "SVCLAIM": ("A", "String", "D: the evidence is read depth"),
    "IMPRECISE": (0, "Flag", "Depth does not show the breakpoints"),
    "CIPOS": (".", "Integer", "Range of the first breakpoint, relative to POS"),
    "CIEND": (".", "Integer", "Range of the second breakpoint, relative to END"),
    "SITE": (1, "String", "The site that groups this extent with similar ones"),
    "CARRIERS": (1, "Integer", "Samples of the cohort with a PASS call in the site"),
    "FREQUENCY": (1, "Float", "Their share of the samples that could be called there"),
    "GENES": (".", "String", "From the names of the targets"),
    "CAUTION": (".", "String", "Why the depth of some targets may mislead"),
}
FORMAT_FIELDS = {
    "GT": (1, "String", "Genotype. It holds the ALT allele only for a PASS call of this extent"),
    "CN": (1, "Float", f"Total copies. {N_STATES - 1} means that many or more"),
    "CNQ": (1, "Float", "Phred-scaled chance that CN is wrong"),
    "FT": (1, "String", "PASS for a call, or why the genotype is missing"),
    "QS": (1, "Float", "Phred-scaled chance that there is no CNV at any of the targets"),
    "QSS": (1, "Float", "Phred-scaled chance that the call starts at another target"),
    "QSE": (1, "Float", "Phred-scaled chance that the call ends at another target"),
    "NP": (1, "Integer", "Targets in the call, without masked ones"),
    "RATIO": (1, "Float", "Observed over expected reads"),
    "FRACTION": (1, "Float", "Share of cells that have CN copies. Under 1 for a mosaic"),
}


@cache
def contig_name(name: str) -> str:
    """Return a contig's name as a VCF may spell it."""
    return percent_encoded(name, _NOT_IN_CONTIG)


def contig_lengths(targets: pd.DataFrame, genome: str | None) -> ContigLengths:
    """Return the length of each contig that has targets, in genome order.

    A length is known only for a chromosome of a known build, and only if all of its targets fit within it.
    """
    build_lengths = dict(zip(CHROMOSOMES, BUILDS[genome].lengths, strict=True)) if genome else {}
    last_bases = targets.groupby("contig", sort=False, observed=True)["end"].max()
    lengths: ContigLengths = {}
    for contig, last_base in last_bases.items():
        length = build_lengths.get(canonical_contig(str(contig)), 0)
        lengths[str(contig)] = length if length >= last_base else None
    return lengths


def header_bytes(samples: Iterable[str], lengths: ContigLengths, genome: str | None, *extra_lines: str) -> bytes:
    """Return the whole header, down to the line that names the samples."""
    lines = ["##fileformat=VCFv4.4", f"##source=covmodel {__version__}"]
    if genome:
        lines.append(f"##reference={genome}")
    lines.extend(extra_lines)
    for contig, length in lengths.items():
        length_field = f",length={length}" if length else ""
        lines.append(f"##contig=<ID={contig_name(contig)}{length_field}>")
    for kind, descriptions in (("ALT", ALLELES), ("FILTER", FILTERS)):
        for key, description in descriptions.items():
            lines.append(f'##{kind}=<ID={key},Description="{description}">')
    for kind, fields in (("INFO", INFO_FIELDS), ("FORMAT", FORMAT_FIELDS)):
        for key, (number, value_type, description) in fields.items():
            lines.append(f'##{kind}=<ID={key},Number={number},Type={value_type},Description="{description}">')
    names = "\t".join(percent_encoded(name, _NOT_IN_SAMPLE) for name in samples)
    lines.append(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n")
    return "\n".join(lines).encode()
