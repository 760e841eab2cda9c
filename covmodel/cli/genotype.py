"""The work behind `genotype`."""

import re
import sys
from pathlib import Path

import pandas as pd

from covmodel.errors import InputError
from covmodel.io.tsv import tsv_bytes
from covmodel.result import Result

REGION = re.compile(r"\s*(\S+):(\d[\d,]{0,14})-(\d[\d,]{0,14})\s*")


def parse_region(text: str) -> tuple[str, int, int]:
    if not (match := REGION.fullmatch(text)):
        raise InputError(f"{text!r} is not an interval. Write it like chr17:41,196,312-41,277,500.")
    return match[1], int(match[2].replace(",", "")), int(match[3].replace(",", ""))


def print_genotypes(folder: Path, regions: list[str], samples: list[str]) -> None:
    intervals = pd.DataFrame(map(parse_region, regions), columns=["contig", "start", "end"]) if regions else None
    for i, table in enumerate(Result.load(folder).genotype_batches(intervals, samples or None)):
        sys.stdout.buffer.write(tsv_bytes(table, header=i == 0))
