"""The `genotype` command."""

import sys
from typing import Annotated

from typer import Argument

from covmodel.cli import shared_options as shared
from covmodel.errors import InputError
from covmodel.genome.loci import Locus, parse_locus


def genotype(
    results: shared.Results,
    regions: Annotated[
        list[str] | None, Argument(metavar="CONTIG:START-END", help="1-based, inclusive. Default: every site.")
    ] = None,
    sample: shared.OnlySamples = None,
) -> None:
    """Print each sample's copy number over some intervals."""
    loci = [_require_locus(text) for text in regions or []]

    import pandas as pd

    from covmodel.io.tsv import tsv_bytes
    from covmodel.result import Result

    intervals = pd.DataFrame(loci) if loci else None
    tables = Result.load(results).genotype_batches(intervals, sample or None)
    for number, table in enumerate(tables):
        sys.stdout.buffer.write(tsv_bytes(table, header=number == 0))


def _require_locus(text: str) -> Locus:
    locus = parse_locus(text)
    if locus is None:
        raise InputError(f"{text!r} is not an interval. Write it like chr17:41,196,312-41,277,500.")
    return locus
