"""The targets that a gene's name, a contig or a region stands for."""

import re

import numpy as np
import pandas as pd

from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.genes import EXON_SUFFIX
from covmodel.genome.regions import Coordinates

REGION = re.compile(r"(.+):(\d[\d,]{0,14})(?:[-\N{EN DASH}](\d[\d,]{0,14}))?")
GENE_FLANK = 5


def genes_in(name: str) -> list[str]:
    """A target that lies in several genes is named like A_3,B_7."""
    return list(dict.fromkeys(re.sub(EXON_SUFFIX, "", part) for part in name.split(",")))


def find_rows(targets: pd.DataFrame, place: str, exons: pd.DataFrame | None = None) -> np.ndarray:
    """Consecutive rows of one contig. A gene comes with a few targets on each side."""
    text, places = place.strip(), Coordinates(targets)
    is_contig, match = canonical_contig(text) in places.names, REGION.fullmatch(text)
    is_region = match is not None and canonical_contig(match[1]) in places.names
    if text and not (is_contig or is_region) and len(rows := _named_rows(targets["name"], text)):
        if len(np.unique(places.contig_t[rows])) > 1:
            extents = targets.iloc[rows].groupby("contig", sort=False).agg({"start": "min", "end": "max"})
            listed = ", ".join(f"{contig}:{start}-{end}" for contig, start, end in extents.head(5).itertuples())
            raise InputError(f"{text} lies on several contigs. Give one region, such as {listed}.")
        around = np.arange(max(rows[0] - GENE_FLANK, 0), min(rows[-1] + 1 + GENE_FLANK, len(targets)))
        return around[places.contig_t[around] == places.contig_t[rows[0]]]
    if (
        exons is not None
        and not (is_contig or is_region)
        and len(own := exons[exons["gene"].str.upper() == text.upper()])
    ):
        own = own[own["contig"] == own["contig"].iloc[0]]
        return find_rows(targets, f"{own['contig'].iloc[0]}:{own['start'].min()}-{own['end'].max()}")
    contig, start, end = text, 0, np.iinfo(np.int64).max
    if match and not is_contig:
        contig, (start, end) = match[1], (int(digits.replace(",", "")) for digits in (match[2], match[3] or match[2]))
    if canonical_contig(contig) not in places.names:
        raise InputError(
            f"No target lies in a gene or on a contig named {contig!r}. Give a gene from the names in targets.tsv, "
            "or a region like chr17:41,196,312-41,277,500."
        )
    if start > end:
        raise InputError(f"{text} ends before it starts. Swap the two positions.")
    on_contig_t = places.contig_t == places.names.index(canonical_contig(contig))
    if not len(rows := np.flatnonzero(on_contig_t & (places.start_t <= end) & (places.end_t >= start))):
        raise InputError(f"No target lies in {text}. Widen the region, and check that it is on the run's genome build.")
    return np.arange(rows[0], rows[-1] + 1)


def _named_rows(names: pd.Series, gene: str) -> np.ndarray:
    """Names such as ref|BRCA1, BRCA1_exon2a and A_3,BRCA1_7 hold the gene as one field."""
    return np.flatnonzero(_fields(names).str.contains(_fields(pd.Series([gene]))[0], regex=False))


def _fields(names: pd.Series) -> pd.Series:
    return "_" + names.str.upper().str.replace("[:|,]", "_", regex=True) + "_"
