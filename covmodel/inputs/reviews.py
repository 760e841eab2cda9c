"""The files of verdicts that the cohort's report saves. report/page/review.js writes them."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from covmodel.core.limits import MAX_POSITION
from covmodel.errors import InputError
from covmodel.io.text import FilePath

FORMAT_VERSION = 1
VERDICTS = ("real", "artefact", "to_confirm")
# `run` tells the result that a verdict was given on. An empty verdict takes an earlier one back.
FIELDS = {
    "run": str,
    "sample": str,
    "contig": str,
    "start": int,
    "end": int,
    "type": str,
    "verdict": str,
    "note": str,
    "reviewer": str,
    "time": str,
}
CALL_FIELDS = ["run", "sample", "contig", "start", "end", "type"]
MAX_BYTES = 200_000_000  # by judgement: a million verdicts


@dataclass(frozen=True)
class Review:
    """One file that has been read."""

    path: str
    checksum: str
    genome: str | None
    verdicts: pd.DataFrame  # with FIELDS


def read_review(path: FilePath) -> Review:
    """Read a file of verdicts."""
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES)
        saved = json.loads(content)
        if saved["covmodel_review"] > FORMAT_VERSION:
            raise InputError(f"{name} was saved by a newer covmodel. Upgrade covmodel to read it.")
        rows = [[verdict[field] for field in FIELDS] for verdict in saved["verdicts"]]
        if not all(map(_is_whole, rows)):
            raise ValueError("a verdict is damaged")
        verdicts = pd.DataFrame(rows, columns=list(FIELDS)).astype(FIELDS)
        genome = saved["genome"] and str(saved["genome"])
    except OSError as error:
        raise InputError(f"{name}: cannot be opened ({error.strerror}). Give a readable file.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(
            f"{name} is no whole file of verdicts. Give one that Save verdicts in a report made."
        ) from None
    return Review(path=name, checksum=hashlib.sha256(content).hexdigest(), genome=genome, verdicts=verdicts)


def _is_whole(row: list[object]) -> bool:
    has_types = all(isinstance(value, kind) for value, kind in zip(row, FIELDS.values(), strict=True))
    positions_fit = all(0 < value <= MAX_POSITION for value in row if isinstance(value, int))
    return has_types and positions_fit and row[list(FIELDS).index("verdict")] in ("", *VERDICTS)
