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
    result = Result.load(folder)
    if unknown := set(samples) - set(result.samples["sample"]):
        raise InputError(f"{folder} has no sample {min(unknown)!r}. Its samples.tsv lists the names.")
    for i, table in enumerate(result.genotype_batches(intervals)):
        sys.stdout.buffer.write(tsv_bytes(table[table["sample"].isin(samples)] if samples else table, header=i == 0))
