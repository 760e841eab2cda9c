"""The words of a VCF: its header, a record's fixed columns, and a sample's column."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from typing import Any

import pandas as pd

from covmodel.data.genotypes import NO_CALL
from covmodel.hmm.emissions import N_STATES
from covmodel.io.names import percent_encoded
from covmodel.version import __version__

_NOT_IN_SAMPLE = re.compile(r"[\0-\x1f]")
_NOT_IN_CONTIG = re.compile(r"[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]|^[*=#]")
_NOT_IN_INFO = re.compile(r"[\0-\x20:;=%]")

_ALLELES = {"DEL": "Fewer copies than the sample's ploidy", "DUP": "More copies than the sample's ploidy"}
_FILTERS = {
    "PASS": "A call of quality 10 or more, in a sample that did not fail",
    "other_call": "The sample has a PASS call here, in another record",
    "uncalled": "The depth fits another copy number than the ploidy, but gave no PASS call",
    "failed_sample": "The sample failed quality control",
}
_INFO = {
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
_FORMAT = {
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
_KEYS = ":".join(_FORMAT)
_CALL_COLUMN = "\t%s:%d:%.10g:PASS:%.10g:%.10g:%.10g:%d:%g:%g"
_CALL_FIELDS = ("cn", "cn_quality", "quality", "start_quality", "end_quality", "targets", "ratio", "fraction")

# The axes of `other_columns`: circumstance, ploidy, copy number from NO_CALL on, and quality.
PLAIN, OVERLAPPED, FAILED = range(3)
OTHER_SHAPE = (3, N_STATES, N_STATES + 1, 100)


@cache
def contig_name(name: str) -> str:
    return percent_encoded(name, _NOT_IN_CONTIG)


def header(samples: Iterable[str], lengths: dict[str, int | None], genome: str | None, *notes: str) -> bytes:
    lines = [
        "##fileformat=VCFv4.4",
        f"##source=covmodel {__version__}",
        *[f"##reference={genome}"] * bool(genome),
        *notes,
    ]
    lines += [f"##contig=<ID={contig_name(name)}{f',length={size}' if size else ''}>" for name, size in lengths.items()]
    for kind, described in (("ALT", _ALLELES), ("FILTER", _FILTERS)):
        lines += [f'##{kind}=<ID={key},Description="{text}">' for key, text in described.items()]
    for kind, typed in (("INFO", _INFO), ("FORMAT", _FORMAT)):
        lines += [
            f'##{kind}=<ID={key},Number={n},Type={of},Description="{text}">' for key, (n, of, text) in typed.items()
        ]
    names = "\t".join(percent_encoded(name, _NOT_IN_SAMPLE) for name in samples)
    return "\n".join([*lines, f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n"]).encode()


def fixed_columns(records: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Each record's columns up to FORMAT, as the text before its frequency and the text after."""
    names = "contig pos id type quality end cipos ciend site carriers genes caution"
    for contig, pos, name, kind, quality, end, cipos, ciend, site, carriers, genes, caution in _rows(
        records, names.split()
    ):
        yield (
            f"{contig_name(contig)}\t{pos}\t{name}\tN\t<{kind}>\t{quality:.10g}\tPASS\t"
            f"END={end};SVLEN={end - pos};SVTYPE={kind};SVCLAIM=D;IMPRECISE;CIPOS={cipos};CIEND={ciend};"
            f"SITE={site};CARRIERS={carriers};FREQUENCY=",
            (f";GENES={percent_encoded(genes, _NOT_IN_INFO)}" if genes else "")
            + (f";CAUTION={caution.replace(';', ',')}" if caution else "")
            + f"\t{_KEYS}",
        )


def call_columns(calls: pd.DataFrame) -> list[str]:
    """Each starts with its tab."""
    return [
        (_CALL_COLUMN % (_alleles(row[0], row[1]), *row[1:])).replace("nan", ".")
        for row in _rows(calls, ["ploidy", *_CALL_FIELDS])
    ]


def other_columns() -> list[str]:
    """Every column that a sample without a call can have. Fields at the end may be left out, which keeps them short."""
    columns = []
    for circumstance, ploidy, cn in product(*map(range, OTHER_SHAPE[:2]), range(NO_CALL, N_STATES)):
        missing = "/".join("." * max(ploidy, 1))
        if circumstance == FAILED:
            form = f"{missing}:.:.:failed_sample"
        elif circumstance == OVERLAPPED:
            form = f"{missing}:{'.:.' if cn in (NO_CALL, ploidy) else f'{cn}:?'}:other_call"
        elif cn == NO_CALL or ploidy == 0:
            form = missing
        else:
            form = f"{'/'.join('0' * ploidy)}:{cn}:?" if cn == ploidy else f"{missing}:{cn}:?:uncalled"
        columns += [f"\t{form}".replace("?", str(quality)) for quality in range(OTHER_SHAPE[3])]
    return columns


@cache
def _alleles(ploidy: int, cn: int) -> str:
    """The simplest that give the total. Two extra copies may lie on one chromosome or two, so the rest is unknown."""
    changed, rest = (ploidy - cn, "0") if cn < ploidy else (1, "0" if cn == ploidy + 1 else ".")
    return "/".join(rest * (ploidy - changed) + "1" * changed)


def _rows(table: pd.DataFrame, names: list[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(table[name].tolist() for name in names), strict=True)
