"""The PASS calls as the three files that PLINK's analysis of CNVs reads."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.export.selection import Selection
from covmodel.genome.contigs import canonical_contig
from covmodel.io.names import percent_encoded
from covmodel.io.tsv import tsv_bytes

# PLINK's codes.
CHROMOSOME_CODES = {str(number): number for number in range(1, 23)} | {"X": 23, "Y": 24}
SEX_CODES = {"XY": 1, "XX": 2}
UNKNOWN = 0  # of a chromosome, a sex or a parent
UNKNOWN_PHENOTYPE = -9

_NOT_IN_ID = re.compile(r"""[\s"]|^0$""")


def write_plink(selection: Selection, folder: Path) -> None:
    """Write calls.fam, calls.cnv and calls.cnv.map. Calls on contigs that PLINK has no code for are left out."""
    segments = _segments(selection.passing, _ids(selection))
    (folder / "calls.fam").write_bytes(fam_text(selection))
    (folder / "calls.cnv").write_bytes(tsv_bytes(segments))
    (folder / "calls.cnv.map").write_text(_marker_map(segments))


def fam_text(selection: Selection) -> memoryview:
    """Return the content of a .fam file."""
    return tsv_bytes(_people(selection.samples, _ids(selection)), header=False)


def _ids(selection: Selection) -> dict[str, str]:
    return {name: percent_encoded(name, _NOT_IN_ID) for name in selection.names}


def _people(samples: pd.DataFrame, ids: dict[str, str]) -> pd.DataFrame:
    """Return the table of the .fam file. It lacks the failed samples, which would count as having no CNV."""
    samples = samples[~samples["failed"]]
    columns = {
        "FID": samples["sample"].map(ids),
        "IID": samples["sample"].map(ids),
        "father": UNKNOWN,
        "mother": UNKNOWN,
        "sex": samples["sex"].map(SEX_CODES).fillna(UNKNOWN).astype(int),
        "phenotype": UNKNOWN_PHENOTYPE,
    }
    return pd.DataFrame(columns)


def _segments(calls: pd.DataFrame, ids: dict[str, str]) -> pd.DataFrame:
    """Return the table of the .cnv file."""
    codes = [CHROMOSOME_CODES.get(canonical_contig(name), UNKNOWN) for name in calls["contig"]]
    calls = calls.assign(chromosome=codes)
    calls = calls[calls["chromosome"] != UNKNOWN]
    # PLINK reads 0 and 1 as deletions, and 3 and 4 as duplications, whatever the ploidy.
    deletion_type = calls["cn"].clip(0, 1)
    duplication_type = (calls["cn"] - calls["ploidy"] + 2).clip(3, 4)
    columns = {
        "FID": calls["sample"].map(ids),
        "IID": calls["sample"].map(ids),
        "CHR": calls["chromosome"],
        "BP1": calls["start"],
        "BP2": calls["end"],
        "TYPE": np.where(calls["type"] == "DEL", deletion_type, duplication_type),
        "SCORE": calls["quality"],
        "SITES": calls["targets"],
    }
    return pd.DataFrame(columns)


def _marker_map(segments: pd.DataFrame) -> str:
    """Return the text of the .cnv.map file, which has a marker at each segment's ends and just after it."""
    markers: set[tuple[int, int]] = set()
    for bases in (segments["BP1"], segments["BP2"], segments["BP2"] + 1):
        markers.update(zip(segments["CHR"], bases, strict=True))
    return "".join(f"{chromosome}\tp{chromosome}-{base}\t0\t{base}\n" for chromosome, base in sorted(markers))
