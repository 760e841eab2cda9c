"""Intervals that are written as `contig:start-end`, in a file or by hand."""

import re
from typing import NamedTuple

from covmodel.core.limits import MAX_POSITION

_POSITION = r"(?:\d(?:\.\d+)?e\+\d\d|\d+)"  # R writes a round number such as 100000 as 1e+05
# Readers give this pattern to Arrow for whole columns, so it must suit RE2 too. Without an end, it is one base.
LOCUS = re.compile(rf"(?P<contig>[^\s,]+):(?P<start>{_POSITION})(?:-(?P<end>{_POSITION}))?", re.ASCII)


class Locus(NamedTuple):
    """An interval, 1-based and inclusive. Its contig is spelt as it was given."""

    contig: str
    start: int
    end: int


def tidy_loci(text: str) -> str:
    """Return typed intervals without what people and genome browsers add: spaces, other dashes and digit groups."""
    if ":" not in text:
        return text.strip()
    text = re.sub(r"\s*:\s*", ":", text.strip())
    text = re.sub(r"\s*(-|\N{EN DASH}|\.\.(?!/))\s*", "-", text)
    return re.sub(r"(?<=[:-])\d{1,3}(,\d{3})+(?![\d:])", lambda number: number[0].replace(",", ""), text)


def parse_locus(text: str) -> Locus | None:
    """Return the interval that someone typed, or None if the text is not one. `chr1:100-` reaches the contig's end.

    The caller checks that it does not end before it starts.
    """
    tidy = tidy_loci(text)
    match = LOCUS.fullmatch(f"{tidy}{MAX_POSITION}" if tidy.endswith("-") else tidy)
    if match is None:
        return None
    start = _position(match["start"])
    end = _position(match["end"]) if match["end"] else start
    return Locus(contig=match["contig"], start=start, end=end)


def _position(digits: str) -> int:
    """Return the number, but no more than one past the last position that a target can have."""
    return int(min(float(digits), MAX_POSITION + 1))
